//! The cache with the machine's real C compiler, whose objects can be compared with fresh ones byte for byte.

use super::support::cached;
use crate::{
    sandbox::{Ran, Sandbox, ran},
    stand_in::report,
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

/// Runs the script with no buildprep. What it writes is dated back, since a file of this very moment is not stored.
fn prepare(sandbox: &Sandbox, script: &str) {
    let script = format!(
        "set -e; {script}; find . -type f -mmin -1 ! -path './kept/*' -exec touch -d '1 hour ago' {{}} +"
    );
    ran(sandbox.program("sh").args(["-c", &script])).ok();
}

fn build(sandbox: &Sandbox, script: &str) -> Ran {
    ran(sandbox.command("run --no-check --cache kept --report report.json -- sh -ec").arg(script)).ok()
}

fn outcome(sandbox: &Sandbox, script: &str) -> &'static str {
    build(sandbox, script);
    ["hits", "misses", "bypassed"].into_iter().find(|key| cached(sandbox, key) == 1).unwrap_or("not seen")
}

fn two_copies(source: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("one/a.c", source);
    sandbox.write("one/inc/value.h", "static int value(void) { return 0; }\n");
    prepare(&sandbox, "cp -r one 'the other'");
    sandbox
}

fn in_folder(folder: &str, flags: &str) -> String {
    format!("cd '{folder}'; cc {flags} -I\"$PWD/inc\" -c \"$PWD/a.c\"")
}

#[test]
fn another_folder_hits_and_its_debugger_and_dependency_file_get_its_own_paths() {
    let sandbox = two_copies("#include <value.h>\nint main(void) { return value(); }\n");
    assert_eq!(outcome(&sandbox, &in_folder("one", "-gdwarf-5 -MMD")), "misses");
    prepare(&sandbox, "rm -r one");
    assert_eq!(outcome(&sandbox, &in_folder("the other", "-gdwarf-5 -MMD")), "hits");
    let debugged = |script: &str| {
        let script = format!(
            "{script}; cc a.o -o p; ./p; readelf -W --debug-dump=info,decodedline p | sed 's/(offset: [^)]*)//'"
        );
        ran(sandbox.program("sh").args(["-ec", &script])).ok().out
    };
    let served = debugged("cd 'the other'; cp a.d served.d");
    assert!(served.contains("the other/a.c"), "{served}");
    assert_eq!(served, debugged(&in_folder("the other", "-gdwarf-5")));
    assert!(sandbox.read("the other/served.d").contains("the\\ other/inc/value.h"));
}

#[test]
fn what_names_its_folder_is_not_served_to_another() {
    for (source, flags) in [
        ("const char *data = __FILE__;", ""),
        ("int length = sizeof __FILE__;", ""),
        ("int a;", "-g -gz"),
        ("#include <value.h>", "-gdwarf-4"),
        ("#include \"ROOT/one/inc/value.h\"", ""),
    ] {
        let sandbox = two_copies("");
        for folder in ["one", "the other"] {
            sandbox.write(&format!("{folder}/a.c"), source.replace("ROOT", sandbox.root().to_str().unwrap()));
        }
        prepare(&sandbox, ":");
        let outcomes = ["one", "one", "the other"].map(|folder| outcome(&sandbox, &in_folder(folder, flags)));
        assert_eq!(outcomes, ["misses", "hits", "misses"], "{source} {flags}");
        assert_eq!(report(&sandbox)["cache"]["miss_reasons"]["other_folder"], 1);
    }
}

#[test]
fn an_input_that_is_swapped_during_the_compile_is_not_stored_and_a_new_link_to_it_is() {
    for (meanwhile, first) in [
        ("mv inc old; mv new inc", "bypassed"),
        ("echo 'int b;' >>inc/h.h", "bypassed"),
        ("ln inc/h.h other", "misses"),
    ] {
        let sandbox = Sandbox::with(&[]);
        // The assembler runs after the header has been read.
        sandbox.write("tools/as", format!("#!/bin/sh\n{meanwhile}\nexec /usr/bin/as \"$@\"\n"));
        prepare(
            &sandbox,
            "chmod +x tools/as; mkdir inc new; echo 'int a;' >inc/h.h; echo 'int b;' >new/h.h; echo '#include <h.h>' >a.c",
        );
        assert_eq!(outcome(&sandbox, "cc -Btools/ -Iinc -c a.c"), first, "{meanwhile}");
    }
}

#[test]
fn a_tool_that_cannot_be_watched_or_a_further_output_bypasses_and_still_builds() {
    let sandbox = Sandbox::with(&[]);
    sandbox.compile("launcher.c", "static", &["-static"]);
    prepare(&sandbox, "echo 'int a(void) { return 1; }' >a.c");
    build(&sandbox, "cc -wrapper ./static,/usr/bin/env -c a.c").exits(0, "static is static or has no hook");
    for (flags, file) in
        [("--coverage", "a.gcno"), ("-fstack-usage", "a.su"), ("-Xassembler -al=list", "list")]
    {
        assert_eq!(
            (outcome(&sandbox, &format!("rm a.o; cc {flags} -c a.c")), sandbox.has(file), sandbox.has("a.o")),
            ("bypassed", true, true),
            "{flags}"
        );
    }
    assert_eq!(sandbox.run("cache status kept --json").json()["entries"], 0);
}

#[test]
fn a_precompiled_header_counts() {
    let sandbox = Sandbox::with(&[]);
    prepare(
        &sandbox,
        "echo '#define V 1' >h.h; printf '#include \"h.h\"\\nint main(void) { return V; }' >a.c",
    );
    for (edit, value) in
        [(":", 1), ("echo '#define V 2' >p.h; cc -x c-header p.h -o h.h.gch", 2), ("rm h.h.gch", 1)]
    {
        prepare(&sandbox, edit);
        build(&sandbox, &format!("cc -c a.c; cc a.o -o p; ./p || test $? = {value}"));
    }
}

#[test]
fn a_change_that_no_files_contents_show_still_gives_what_a_fresh_compile_gives() {
    let files = "mkdir -p A/one A/two A/other; cd A; echo '#define V 1' | tee one/v.h >two/v.h; echo '#define V 2' >other/v.h
        printf '#include <v.h>\\nint a = V; char *f = __FILE__;' >a.c; printf '#include <v.h>\\nint a = V;' >plain.c; ln -s one current
        printf '#pragma once\\nint q;' >x.h; ln -s x.h y.h; printf '#include \"x.h\"\\n#include \"y.h\"' >once.c";
    for (first, change, second) in [
        (
            "CPATH=$TOP/A/one cc -c plain.c",
            "cp -a A B; echo '#define V 3' >A/one/v.h",
            "cd ../B; CPATH=$TOP/A/one cc -c plain.c",
        ),
        (
            "C_INCLUDE_PATH=$PWD/one cc -I$PWD/two -I$PWD/other -c plain.c",
            ":",
            "C_INCLUDE_PATH=$PWD/one cc -I$PWD/one -I$PWD/other -c plain.c",
        ),
        (
            "cc -isystem $PWD/current -c plain.c",
            "ln -sfn two A/current",
            "cc -isystem $PWD/current -c plain.c",
        ),
        (
            "cc -Ione -ffile-prefix-map=$TOP=/x -c $PWD/a.c",
            "cp -a A B",
            "cd ../B; cc -Ione -ffile-prefix-map=$TOP=/x -c $PWD/a.c",
        ),
        ("cc -c once.c", "rm A/y.h; cp A/x.h A/y.h; touch -d 2020-01-01 A/y.h", "cc -c once.c"),
    ] {
        let sandbox = Sandbox::with(&[]);
        let in_a = |line: &str, name: &str| {
            format!("TOP=$PWD; cd A; {line} -MD -MT t -MF $TOP/{name}.d -o $TOP/{name}.o")
        };
        prepare(&sandbox, &format!("({files})"));
        assert_eq!(outcome(&sandbox, &in_a(first, "cached")), "misses", "{first}");
        prepare(&sandbox, &format!("{change}; ({})", in_a(second, "fresh")));
        assert_eq!(outcome(&sandbox, &in_a(second, "cached")), "misses", "{second}");
        build(&sandbox, "cmp cached.o fresh.o");
        let listed = |file| {
            sandbox.read(file).split_whitespace().filter(|word| *word != "\\").collect::<Vec<_>>().join(" ")
        };
        assert_eq!(listed("cached.d"), listed("fresh.d"));
    }
}

#[test]
fn two_objects_for_link_time_optimisation_are_never_the_same_one() {
    let sandbox = Sandbox::with(&[]);
    prepare(&sandbox, "echo 'static int a;' >a.c");
    let outcomes = ["x", "y", "x"].map(|name| outcome(&sandbox, &format!("cc -flto -c a.c -o {name}.o")));
    assert_eq!(outcomes, ["misses", "misses", "hits"]);
}

const EDITS: &[&str] = &[
    ":",
    "echo '#define H N' >x/h.h",
    "echo '#define H 1N' >y/h.h",
    "rm -f x/h.h",
    "mv x t; mv z x; mv t z",
    "ln -sfn vN current",
    "echo 'int versioned_N_again;' >current/v.h",
    "touch optional.h",
    "rm -f optional.h",
    "echo 'label_N:' >table.s",
    "echo '-DFLAG=N' >flags",
    "echo '-DFLAG=0 -O1 -Iz' >flags",
];

proptest! {
    #![proptest_config(Config { cases: 3, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Two copies of a project share the cache. In each round, a rival build with another flag writes the same object.
    #[test]
    fn seeded_edits_give_what_a_fresh_compile_gives(rounds in prop::collection::vec((prop::sample::select(EDITS), 0..2u8, any::<bool>()), 16)) {
        let sandbox = Sandbox::with(&[]);
        let source = "#include <h.h>\n#include <v.h>\n#define MAYBE \"optional.h\"\n#if __has_include(MAYBE)\nint optional;\n#endif\n\
            asm(\".include \\\"table.s\\\"\");\nint values[] = {H, FLAG};\n";
        sandbox.write("p/a.c", source);
        prepare(&sandbox, "cd p; mkdir x y z v0 v1; echo '#define H 7' >y/h.h; echo '#define H 8' >z/h.h; echo 'int v0;' >v0/v.h; echo 'int v1;' >v1/v.h
            ln -s v0 current; : >table.s; echo -DFLAG=0 >flags; cd ..; cp -a p q");
        let compile = "cc @flags -I$PWD/x -I$PWD/y -isystem $PWD/current -c $PWD/a.c";
        let mut hits = 0;
        for (edit, number, is_in_p) in rounds {
            let folder = if is_in_p { "p" } else { "q" };
            prepare(&sandbox, &format!("(cd {folder}; {}; {compile} -o fresh.o)", edit.replace('N', &number.to_string())));
            build(&sandbox, &format!("cd {folder}; {compile} -Dvalues=rival & {compile}; wait"));
            hits += cached(&sandbox, "hits");
            build(&sandbox, &format!("cd {folder}; {compile}; cmp a.o fresh.o"));
            prop_assert_eq!(cached(&sandbox, "hits"), 1);
        }
        prop_assert!((1..32).contains(&hits));
    }
}

#[test]
fn a_source_that_includes_standard_input_gets_it_and_is_never_served_another() {
    for path in ["/dev/stdin", "/proc/self/fd/0"] {
        let sandbox = two_copies(&format!("int main(void) {{ return\n#include \"{path}\"\n; }}"));
        for value in [1, 2] {
            build(&sandbox, &format!("echo {value} | cc -c one/a.c; cc a.o -o p; ./p || test $? = {value}"));
        }
    }
}

#[test]
fn code_that_goes_by_its_path_hits_only_in_its_own_folder() {
    let sandbox = two_copies("int f(void) { return 0; }");
    for flags in ["-finstrument-functions -finstrument-functions-exclude-file-list=one", "-flto"] {
        let outcomes = ["one", "the other", "one"].map(|folder| outcome(&sandbox, &in_folder(folder, flags)));
        assert_eq!(outcomes, ["misses", "misses", "hits"], "{flags}");
    }
}

#[test]
fn a_compile_does_not_wait_for_a_daemon_that_it_starts() {
    let sandbox = two_copies("int a;");
    sandbox.write("tools/as", "#!/bin/sh\n(until [ -e done ]; do sleep 0.1; done) &\nexec as \"$@\"");
    prepare(&sandbox, "chmod +x tools/as");
    build(&sandbox, "timeout 60 cc -Btools/ -c one/a.c; touch done");
}

#[test]
fn a_change_to_the_first_or_the_last_of_many_headers_is_a_miss() {
    let source: String = (1000..2200).map(|number| format!("#include <{number}.h>\n")).collect();
    let sandbox = two_copies(&source);
    prepare(&sandbox, "cd one/inc; seq -f %g.h 1000 2199 | xargs touch");
    for (edit, expected) in
        [("1000.h", "misses"), ("none", "hits"), ("2199.h", "misses"), ("1001.h", "misses")]
    {
        prepare(&sandbox, &format!("echo 'int a;' >one/inc/{edit}"));
        assert_eq!(outcome(&sandbox, &in_folder("one", "")), expected, "{edit}");
    }
}

/// Each compile must give what a fresh one gives, and the change between the two must show in the object.
fn assert_fresh_across(sandbox: &Sandbox, first: &str, change: &str, second: &str) {
    let mut objects = Vec::new();
    for (before, compile) in [(":", first), (change, second)] {
        prepare(sandbox, &format!("{before}; ({compile} -o {}/fresh.o)", sandbox.path("").display()));
        build(sandbox, &format!("{compile} -o {}/cached.o", sandbox.path("").display()));
        let [fresh, cached] = ["fresh.o", "cached.o"].map(|name| std::fs::read(sandbox.path(name)).unwrap());
        assert!(fresh == cached, "stale after `{change}`: {second}");
        objects.push(fresh);
    }
    assert!(objects[0] != objects[1], "`{change}` changes nothing");
}

#[test]
fn a_sysroot_counts_by_where_it_leads() {
    let sandbox = Sandbox::with(&[]);
    for number in [1, 2] {
        sandbox.write(&format!("{number}/root/usr/include/v.h"), format!("int v{number};"));
        sandbox.write(&format!("{number}/src/a.c"), "#include <v.h>");
    }
    let from = |folder| format!("cd {folder}/src; cc --sysroot=../root -c a.c");
    assert_fresh_across(&sandbox, &from(1), ":", &from(2));
    prepare(&sandbox, "ln -s 1/root a-long-name-for-the-current-root");
    let linked = "cc --sysroot=\"$PWD/a-long-name-for-the-current-root\" -c 1/src/a.c";
    assert_fresh_across(&sandbox, linked, "ln -sfn 2/root a-long-name-for-the-current-root", linked);
}

#[test]
fn what_a_script_in_the_compile_goes_by_counts() {
    let plain = "cd one; cc -B../tools/ -c ../a.c";
    let elsewhere = "cd two; cc -B../tools/ -c ../a.c";
    for (line, change, second) in [
        ("[ -s ../flag ] && z=2", "echo 1 >flag", plain),
        ("[ $(readlink ../link) = two ] && z=2", "ln -sfn two link", plain),
        ("case $PWD in */two) z=2;; esac", ":", elsewhere),
        ("case $(pwd) in */two) z=2;; esac", ":", elsewhere),
        (
            "case $(readlink -f \"$0\") in */copy/*) z=2;; esac",
            "mkdir copy; cp -r tools one a.c copy",
            "cd copy/one; cc -B../tools/ -c ../a.c",
        ),
        ("name=A; name=${name}B; z=${!name:-1}", ":", "cd one; AB=2 cc -B../tools/ -c ../a.c"),
        ("z=2", "chmod -x tools/as", plain),
    ] {
        let sandbox = Sandbox::with(&["one/none", "two/none", "flag", "setup.py"]);
        sandbox.write("a.c", "int x;");
        sandbox
            .write("tools/as", format!("#!/bin/bash\nz=1\n{line}\nexec /usr/bin/as --defsym z=$z \"$@\"\n"));
        prepare(&sandbox, ": >flag; chmod +x tools/as; ln -s one link");
        assert_fresh_across(&sandbox, plain, change, second);
    }
}

#[test]
fn a_library_that_newly_hides_one_of_the_compilers_is_a_miss() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("a.c", "int x;");
    prepare(&sandbox, "mkdir lib; cc -shared a.c -o extra.so");
    let compile = "LD_LIBRARY_PATH=$PWD/lib cc -c a.c";
    assert_eq!([outcome(&sandbox, "cc -c a.c"), outcome(&sandbox, compile)], ["misses", "hits"]);
    prepare(&sandbox, "cp $(ldd /usr/bin/as | grep -o '/[^ ]*libbfd[^ ]*') lib");
    assert_eq!(outcome(&sandbox, compile), "misses");
    assert_eq!(outcome(&sandbox, "LD_PRELOAD=$PWD/extra.so:$LD_PRELOAD cc -c a.c"), "misses");
}

#[test]
fn a_changed_value_that_is_kept_secret_is_still_a_changed_flag() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("a.c", "TYPE x;");
    prepare(&sandbox, ":");
    build(&sandbox, "cc -DTYPE=float -c a.c");
    build(&sandbox, "cc -DTYPE=double -c a.c");
    assert_eq!(report(&sandbox)["cache"]["miss_reasons"]["flag_changed"], 1);
}
