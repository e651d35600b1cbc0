//! What must hold of each parser for any bytes at all. `tests/run fuzz` searches for bytes that break it,
//! and `cargo test` replays the ones in `tests/fixtures/fuzz`.

use crate::{
    artifact::Artifact,
    compiler::{CommandLine, Mode, Trim},
    cuda::arch::{Arch, ArchRequest, Variant, normalise},
    docker::{api::Time, engine},
    host::mounts,
    reclaim::packages::{
        Database,
        plan::{Graph, Set},
    },
    sizing::grammar::Grammar,
    units::{Age, Size},
};
use std::{ffi::OsString, io::Cursor, path::Path};

type Check = fn(&[u8]);

/// Each has a folder of that name in `tests/fixtures/fuzz`.
pub const PARSERS: [(&str, Check); 7] = [
    ("nvcc", nvcc_command_line),
    ("artifact", wheel_or_binary),
    ("archs", architecture_list),
    ("sizes", size_or_age),
    ("mountinfo", mount_table),
    ("dpkg", package_database),
    ("http", docker_reply),
];

fn archs(list: &str) -> Vec<Arch> {
    list.split(' ').filter_map(Arch::parse).collect()
}

/// The first line is the wanted GPUs, and the rest is the command line.
fn nvcc_command_line(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    // An options file would have this read whichever file the fuzzer happens to name.
    if text.contains("optf") || text.contains("options-file") {
        return;
    }
    let parse = |words: &[String]| CommandLine::parse(&words.iter().map(OsString::from).collect::<Vec<_>>());
    let (wanted, command) = text.split_once('\n').unwrap_or(("9.0", &text));
    let words: Vec<String> = command.split([' ', '\n']).map(str::to_owned).collect();
    let Some(line) = parse(&words) else { return };
    assert_eq!(line.words(), words);

    let Some(offered) = line.targets(&archs("7.5 8.0 8.6 9.0 9.0a 12.0")) else { return };
    for mode in [Mode::Best, Mode::Force, Mode::Fewest] {
        let trim = Trim { wanted: archs(wanted), mode };
        let kept = trim.choose(&offered, &[], line.is_relocatable());
        let mut edited = line.clone();
        edited.set_targets(&kept);
        edited.set_threads(2, true);
        let as_nvcc_gets_it = parse(&edited.words()).expect("an edited line is understood");
        assert!(as_nvcc_gets_it.inputs().eq(line.inputs()));
        assert_eq!(as_nvcc_gets_it.targets(&[]).as_ref(), Some(&kept));
        for gpu in trim.wanted.iter().map(|arch| arch.capability) {
            let [was_served, is_served] =
                [&offered, &kept].map(|targets| targets.iter().any(|target| target.code.serves(gpu)));
            assert!(is_served || !was_served, "{gpu} lost its code");
        }
    }
}

fn wheel_or_binary(bytes: &[u8]) {
    let Ok(artifact) = Artifact::of_content(Path::new("a.obj"), &mut Cursor::new(bytes)) else { return };
    let summary = artifact.summary(&archs("8.0 9.0+ptx 10.3"));
    for gpu in &summary.gpus {
        assert!(gpu.ptx_only <= gpu.modules && gpu.modules <= summary.modules);
        assert_eq!(summary.in_words(gpu) == "no code", summary.unserved().contains(&gpu.arch));
    }
}

fn architecture_list(bytes: &[u8]) {
    use Grammar::*;
    let text = String::from_utf8_lossy(bytes);
    let members = |request: ArchRequest| {
        normalise(request.archs.into_iter().chain(request.named.into_iter().flat_map(|(_, members)| members)))
    };
    for grammar in [Torch, TorchCmake, DottedPtx, Dotted, Gencode, Numbers, Flashinfer, Cmake] {
        let Ok(request) = grammar.read(&text) else { continue };
        let as_the_grammar_allows = |arch: Arch| Arch {
            variant: if grammar.has_suffixes() { arch.variant } else { Variant::Plain },
            ptx: arch.ptx && grammar.has_ptx(),
            ..arch
        };
        // No more than fit the limit on a list's length in the wordiest grammar.
        let archs = normalise(members(request).into_iter().take(12).map(as_the_grammar_allows));
        let written = grammar.write(&archs);
        // In CMake's grammar a bare number means PTX too, which the reader of typed lists does not assume.
        if !archs.is_empty() && grammar != Cmake {
            assert_eq!(grammar.read(&written).map(members).as_ref(), Ok(&archs), "{written}");
            assert!(grammar.already_says(&written, &archs), "{written}");
        }
    }
}

fn size_or_age(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(size) = text.parse::<Size>() {
        assert_eq!(format!(" {}\r\n", text.to_ascii_lowercase()).parse(), Ok(size));
        // Messages suggest commands with sizes in them, to one decimal place.
        let shown: Size = size.to_string().parse().expect("a size that is shown can be typed");
        assert!(shown.0.abs_diff(size.0) <= size.0 / 19, "{size}");
    }
    if let Ok(age) = text.parse::<Age>() {
        let shown: Age = age.to_string().parse().expect("an age that is shown can be typed");
        assert_eq!(shown.0.as_secs(), age.0.as_secs());
    }
}

fn mount_table(bytes: &[u8]) {
    let table = mounts::parse(bytes);
    let line_by_line: Vec<_> = bytes.split(|byte| *byte == b'\n').flat_map(mounts::parse).collect();
    assert_eq!(table, line_by_line, "one bad line must not affect another");

    let escape_as_the_kernel_does = |byte: &u8| {
        if b" \t\n\\".contains(byte) { format!("\\{byte:03o}").into_bytes() } else { vec![*byte] }
    };
    let name: Vec<u8> = bytes.iter().flat_map(escape_as_the_kernel_does).collect();
    let line = [b"1 1 8:1 ", &*name, b" ", &name, b" rw shared:1 - ext4 ", &name, b" rw"].concat();
    let [mount] = &mounts::parse(&line)[..] else { panic!("a mount is lost over its name") };
    assert_eq!((mount.point.as_os_str().as_encoded_bytes(), &*mount.filesystem), (bytes, "ext4"));
}

/// The same text stands for dpkg's file and apt's, which have no field in common but the name.
fn package_database(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let packages = Database::parse(&text, &text).packages;
    let vital: Set = (0..packages.len()).filter(|index| packages[*index].vital).collect();
    let graph = Graph::of(&packages);
    for wanted in 0..packages.len().min(8) {
        let removed = graph.choose(&Set::from([wanted]), &vital).remove;
        assert!(removed.is_disjoint(&vital));
        let is_there = |name: &String, without: &Set| {
            let mut left = packages.iter().enumerate().filter(|(index, _)| !without.contains(index));
            left.any(|(_, package)| package.name == *name || package.provides.contains(name))
        };
        let staying = (0..packages.len()).filter(|index| !removed.contains(index));
        for alternatives in staying.flat_map(|index| &packages[index].needs) {
            let is_met = |without: &Set| alternatives.iter().any(|need| is_there(&need.name, without));
            assert!(is_met(&removed) || !is_met(&Set::new()), "{alternatives:?} is no longer met");
        }
    }
}

fn docker_reply(bytes: &[u8]) {
    let read = |reply: &[u8]| {
        engine::read_reply::<serde_json::Value>(reply, Path::new("docker.sock"), "/containers/json")
    };
    for value in read(bytes).iter().flatten() {
        for time in value.as_object().into_iter().flat_map(|fields| fields.values()) {
            let time = serde_json::from_value::<Time>(time.clone())
                .expect("any value is a time, if an unreadable one");
            // Ages are worked out from these.
            assert!(crate::host::now().checked_sub(time.or(0)).is_some());
        }
    }
    // A daemon that dies half way through a list must not seem to have sent a shorter one.
    let whole =
        [format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", bytes.len()).as_bytes(), bytes].concat();
    for missing in [bytes.len(), bytes.len() / 2].into_iter().filter(|missing| *missing > 0) {
        assert!(read(&whole[..whole.len() - missing]).is_err());
    }
}

#[test]
fn every_seed_passes() {
    for (name, check) in PARSERS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fuzz").join(name);
        let seeds: Vec<_> = folder.read_dir().unwrap().map(|seed| seed.unwrap().path()).collect();
        assert!(!seeds.is_empty(), "{name}");
        for seed in seeds {
            println!("{}", seed.display());
            check(&std::fs::read(seed).unwrap());
        }
    }
}
