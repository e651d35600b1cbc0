//! Hits, misses and bypasses.

use super::support::*;
use crate::{sandbox::Sandbox, stand_in::report};
use serde_json::json;

/// Returns the object, and whether nvcc made it.
fn compile(sandbox: &Sandbox, options: &str, flags: &str) -> (String, bool) {
    build(sandbox, &format!("--cache kept {options}"), &format!("rm -f a.o; nvcc {flags} -c a.cu")).ok();
    let was_compiled = take_compiled(sandbox) == ["a"];
    assert_eq!(cached(sandbox, "hits"), u64::from(!was_compiled));
    (sandbox.read("a.o"), was_compiled)
}

#[test]
fn a_second_build_compiles_nothing_and_each_change_that_matters_is_a_miss() {
    let sandbox = project(&[]);
    sandbox.write("a.cu", "#include \"value.h\"");
    sandbox.write("second/value.h", "one");
    let flags = "-arch=sm_80 -Ifirst -Isecond";
    assert_eq!(compile(&sandbox, "", flags), ("sm_80\n\none\n".into(), true));
    assert_eq!(compile(&sandbox, "", flags), ("sm_80\n\none\n".into(), false));
    assert_eq!(compile(&sandbox, "", &format!("{flags} -DWIDE")), ("sm_80\nWIDE\none\n".into(), true));
    for (header, value) in
        [("second/value.h", "two"), ("first/value.h", "three"), ("cuda/include/cuda_runtime.h", "four")]
    {
        sandbox.write(header, value);
        let (object, was_compiled) = compile(&sandbox, "", flags);
        assert!(was_compiled && object.contains(value), "{header}: {object}");
    }
    sandbox.write("cuda/nvvm/libdevice", "upgraded");
    assert!(compile(&sandbox, "", flags).1);
}

#[test]
fn a_trimmed_object_is_never_served_for_another_list() {
    let sandbox = project(&["a"]);
    for (list, targets, is_new) in [
        ("--arch 8.0", "sm_80", true),
        ("", "sm_75 sm_80 sm_90", true),
        ("--arch 9.0", "sm_90", true),
        ("--arch 8.6", "sm_80", false),
    ] {
        let (object, was_compiled) = compile(&sandbox, &format!("{list} --no-check"), THREE_TARGETS);
        assert_eq!((object.lines().next().unwrap(), was_compiled), (targets, is_new), "{list}");
    }
}

#[test]
fn a_damaged_entry_is_compiled_again() {
    let sandbox = project(&["a"]);
    let (object, _) = compile(&sandbox, "", "-arch=sm_80");
    let entry =
        glob::glob(sandbox.path("kept/v2/objects/*/*").to_str().unwrap()).unwrap().next().unwrap().unwrap();
    std::fs::write(entry, "damaged").unwrap();
    assert_eq!(compile(&sandbox, "", "-arch=sm_80"), (object.clone(), true));
    assert_eq!(compile(&sandbox, "", "-arch=sm_80"), (object, false));
}

#[test]
fn a_bypass_has_a_fixed_reason_and_a_detail() {
    let sandbox = project(&["a"]);
    sandbox.write("when.c", "const char *when = WHEN;");
    build(&sandbox, "--cache kept", "cc -DWHEN=__TIME__ -c when.c && nvcc --keep -c a.cu")
        .exits(0, "1 bypassed the cache: when.c uses __DATE__, __TIME__ or __TIMESTAMP__");
    assert_eq!(
        report(&sandbox)["cache"]["bypass_reasons"],
        json!({"unsupported_command": 1, "uncacheable_source": 1})
    );
}

#[test]
fn a_miss_has_a_fixed_reason_and_names_what_differed() {
    let sandbox = project(&[]);
    sandbox.write("a.cu", "#include \"value.h\"");
    sandbox.write("value.h", "one");
    for (edit, reason, detail) in [
        (":", "new_source", "never had this source"),
        ("echo two >value.h", "header_changed", "value.h has changed"),
        ("echo >>a.cu", "source_changed", "the source has changed"),
        ("export NVCC_APPEND_FLAGS=-DWIDE", "flag_changed", "the flag -D WIDE is new"),
        ("export NVCC_APPEND_FLAGS=-DWIDE; rm -r kept/v2/objects/*", "evicted", "--cache-size"),
    ] {
        // A file that was written within the clock's last step is not trusted to stay as it is.
        build(&sandbox, "--cache kept", &format!("{edit}; touch -d '1 hour ago' a.cu value.h; nvcc -c a.cu"))
            .exits(0, detail);
        assert_eq!(report(&sandbox)["cache"]["miss_reasons"], json!({reason: 1}));
    }
    sandbox.run("cache status kept").exits(0, "last build: 1 missed the cache: its entry is gone");
}

#[test]
fn status_trim_and_clear_count_and_delete_only_entries() {
    let sandbox = project(&["a", "b"]);
    sandbox.run("cache clear cuda").exits(3, "is no cache");
    sandbox.run("cache status").exits(2, "name the cache's folder");
    build(&sandbox, "--cache kept", &library_of(&["a", "b"])).ok();
    sandbox.write("kept/v2/objects/notes", "mine");
    let entries = || sandbox.run("cache status kept --json").json()["entries"].clone();
    sandbox.run("cache trim kept --older-than 1h").exits(0, "deleted 0 compiles");
    sandbox.run("cache clear kept --dry-run").exits(0, "would delete 2 compiles");
    let bytes = sandbox.run("cache status kept --json").json()["size_bytes"].as_u64().unwrap();
    sandbox.run(&format!("cache trim kept --max-size {}B", bytes - 1)).exits(0, "deleted 1 compile,");
    assert_eq!(entries(), 1);
    sandbox.run("cache clear kept").ok();
    assert_eq!((entries(), sandbox.has("kept/v2/objects/notes")), (json!(0), true));
}

#[test]
fn a_folder_of_format_1_gives_its_timings_and_none_of_its_objects() {
    let sandbox = project(&["a", "b"]);
    let timings = r#"{"version":2,"projects":{"cmake":{"cicc":{"a 80":[100,50,1000,7200000,0]}}}}"#;
    sandbox.write(&format!("kept/v1/profiles/{:064}.json", 1), timings);
    sandbox.write(
        &format!("kept/v1/objects/{:032}/{:064}.gz", 1, 2),
        include_bytes!("../../fixtures/formats/cache-entry-v1.gz"),
    );
    build(&sandbox, "--cache kept --deadline 1h", "nvcc -arch=sm_80 -c b.cu; nvcc -arch=sm_80 -c a.cu")
        .exits(75, "about 2 h");
    sandbox.run("cache status kept").exits(0, "1 are from an earlier release");
}

#[test]
fn a_path_that_is_not_utf_8_is_named() {
    let sandbox = project(&["a"]);
    let odd = "odd=$(printf 'x\\377'); mkdir -p $odd";
    let said =
        build(&sandbox, "--cache kept", &format!("{odd}; echo 'int a;' >$odd/a.c; cc -c $odd/a.c")).ok().err;
    assert!(said.contains("it names a file that is not UTF-8"), "{said}");
    let inner = format!("{odd}; cd $odd; {} run --cache ../kept -- true", env!("CARGO_BIN_EXE_buildprep"));
    let said = build(&sandbox, "", &inner).err;
    assert!(said.contains("x\\xFF\" is not UTF-8; rename it"), "{said}");
}

#[test]
fn relocatable_objects_of_one_source_in_two_folders_are_each_compiled() {
    let sandbox = project(&["a"]);
    sandbox.write("CMakeLists.txt", "");
    build(&sandbox, "--cache kept", "for at in p q; do mkdir $at; (cd $at; nvcc -rdc=true -c ../a.cu); done")
        .ok();
    assert_eq!(cached(&sandbox, "misses"), 2);
}

#[test]
fn an_empty_tmpdir_is_none() {
    let sandbox = project(&["a"]);
    crate::sandbox::ran(command(&sandbox, "--cache kept", "nvcc -c a.cu").env("TMPDIR", "")).ok();
    assert_eq!(cached(&sandbox, "misses"), 1);
}
