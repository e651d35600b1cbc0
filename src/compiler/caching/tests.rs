//! Which compiles share a key, and which have none. The `cache` suite tries the same with the real nvcc.

use super::{
    cacheable::{Compile, LEFT_OUT},
    headers::Headers,
    keys,
};
use crate::{
    cache::{Ingredients, Key},
    compiler::command_line::tests::line,
    testing::folder_with,
};
use anyhow::Result;
use tempfile::TempDir;

const FILES: &[(&str, &str)] = &[("a.cu", "source"), ("one/x.h", "first"), ("two/y.h", "second")];

/// `~` in `flags` stands for the folder.
fn compile(folder: &TempDir, flags: &str) -> Result<Compile> {
    Compile::of(&line(&flags.replace('~', folder.path().to_str().unwrap())))
}

/// The key of a compile that reads all of `files`, in a folder of its own, and without the tools.
fn key(files: &[(&str, &str)], flags: &str) -> Key {
    let folder = folder_with(files);
    let compile = compile(&folder, &format!("-c ~/a.cu {flags}")).unwrap();
    let paths: Vec<_> =
        files.iter().map(|(name, _)| folder.path().join(name).display().to_string()).collect();
    let headers = Headers::read(format!("a.o : {}", paths.join(" \\\n")).as_bytes(), &compile).unwrap();
    let mut base_digest = Ingredients::default();
    keys::add_flags_and_source(&compile, "a.cu", &mut base_digest).unwrap();
    keys::full(base_digest.digest(), &compile, &headers)
}

#[test]
fn folders_threads_and_outputs_do_not_change_a_key() {
    for flags in ["", "-o ~/b.o", "--threads 4", "-MD -MF ~/a.d", "-I ~/unused", "-lm", "-ccbin ~/g++"] {
        assert_eq!(key(FILES, flags), key(FILES, ""), "{flags}");
    }
    for flags in ["-I ~/one", "-include ~/one/x.h", "-rdc=false -o ~/a.o", "-Xcompiler -g0,-fPIC"] {
        assert_eq!(key(FILES, flags), key(FILES, flags), "{flags}");
    }
}

#[test]
fn every_flag_that_can_change_the_object_changes_the_key() {
    let all = [
        "",
        "-O2",
        "-O3",
        "-DA -UA",
        "-UA -DA",
        "-DAB -DC",
        "-DA -DBC",
        "-arch sm_80",
        "-include ~/one/x.h",
        "-include ~/two/y.h",
        "-I ~/one -I ~/two",
        "-I ~/two -I ~/one",
        "-isystem ~/one -I ~/two",
    ];
    let distinct: std::collections::HashSet<_> =
        all.iter().map(|flags| key(FILES, flags).full_digest).collect();
    assert_eq!(distinct.len(), all.len());
}

#[test]
fn an_object_that_holds_its_paths_is_not_shared_between_folders() {
    for flags in
        ["-g", "-G", "-Xcompiler -g3", "-Xcompiler -fsanitize=address", "-ggdb", "-rdc=true -o ~/a.o"]
    {
        assert_ne!(key(FILES, flags), key(FILES, flags), "{flags}");
    }
}

#[test]
fn a_source_changes_the_recipe_and_a_header_only_the_whole_key() {
    let plain = key(FILES, "");
    assert_ne!(key(&[("a.cu", "edited"), FILES[1], FILES[2]], "").base_digest, plain.base_digest);
    for header in [("one/x.h", "edited"), ("one/renamed.h", "first")] {
        let changed = key(&[FILES[0], header, FILES[2]], "");
        assert!(
            changed.base_digest == plain.base_digest && changed.full_digest != plain.full_digest,
            "{header:?}"
        );
    }
}

#[test]
fn a_source_is_named_from_the_top_of_its_project() {
    let folder =
        folder_with(&[("py/setup.py", ""), ("cmake/CMakeLists.txt", ""), ("cmake/part/CMakeLists.txt", "")]);
    let name = |path: &str| crate::compiler::source_name::name_in_project(&folder.path().join(path));
    assert_eq!(name("py/build/../csrc/a.cu"), "csrc/a.cu");
    assert_eq!(name("cmake/part/a.cu"), "part/a.cu");
}

#[test]
fn a_compile_whose_inputs_or_outputs_are_not_all_known_is_refused_with_the_reason() {
    let folder = folder_with(FILES);
    for (flags, reason) in [
        ("~/a.cu", "one object of one source"),
        ("-c ~/a.cu ~/b.o", "one object of one source"),
        ("-c ~/one/x.h", "one object of one source"),
        ("-c ~/absent.cu", "no plain file"),
        ("-c ~/a.cu -o ~/one", "no plain file"),
        ("-c ~/a.cu -MD -MF ~/one", "dependency file"),
        ("-c ~/a.cu -MF ~/a.d", "without -MD"),
        ("-c ~/a.cu --keep", "--keep"),
        ("-c ~/a.cu -arch=native", "native"),
        ("-c ~/a.cu -Xcompiler -march=native", "-march"),
        ("-c ~/a.cu -Xcompiler -O2,-fprofile-use", "-fprofile-use"),
        ("-c ~/a.cu -Xcompiler -Wa\\,x", "-Wa"),
        ("-c ~/a.cu -Xcompiler -specs", "-specs"),
        ("-c ~/a.cu -Xcompiler @flags", "@flags"),
        ("-c ~/a.cu -Xcompiler -fnew=~/one/x.h", "-fnew"),
        ("-c ~/a.cu -fplugin=p", "-fplugin"),
        ("-c ~/a.cu -Xptxas --keep", "Xptxas --keep"),
        ("-c ~/a.cu -Xptxas ~/one/x.h", "Xptxas"),
    ] {
        let error = compile(&folder, flags).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(error.contains(reason), "{flags}: {error}");
    }
    for flags in
        ["-Xcompiler -DLIST=~/one/x.h", "-Xcompiler --param,a=1", "-Xptxas -opt-level,3", "-D native"]
    {
        assert!(compile(&folder, &format!("-c ~/a.cu {flags}")).is_ok(), "{flags}");
    }
}

#[test]
fn the_dependency_file_lies_beside_the_object_unless_it_is_named() {
    let folder = folder_with(FILES);
    let file =
        |flags: &str| compile(&folder, &format!("-c ~/a.cu -o ~/b.o {flags}")).unwrap().dependency_file;
    let expected =
        [None, Some("b.d"), Some("b.d"), Some("c")].map(|name| name.map(|name| folder.path().join(name)));
    assert_eq!(["", "-MD", "-MMD", "-MD -MF ~/c"].map(file), expected);
}

#[test]
fn only_the_link_that_stands_for_a_left_out_object_is_removed() {
    let folder = folder_with(FILES);
    for (name, target, is_ours) in [("left.o", LEFT_OUT, true), ("users.o", "elsewhere", false)] {
        std::os::unix::fs::symlink(target, folder.path().join(name)).unwrap();
        assert_eq!(compile(&folder, &format!("-c ~/a.cu -o ~/{name}")).is_ok(), is_ours);
        assert_eq!(folder.path().join(name).is_symlink(), !is_ours);
    }
}
