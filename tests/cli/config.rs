use crate::sandbox::Sandbox;

#[test]
fn a_config_works_however_an_editor_saved_it_and_flags_beat_it() {
    let text = "\u{feff}[env]\r\ncpus = 3\r\nmemory = \" 64 gb\"\r\ncuda = '12.8'\r\n";
    let sandbox = Sandbox::with(&[]);
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        sandbox.write("config.toml", bytes);
        assert_eq!(sandbox.run("env --json --arch 8.0").json()["MAX_JOBS"], "3");
    }
    assert_eq!(sandbox.run("env --json --arch 8.0 --cpus 5").json()["MAX_JOBS"], "5");
}

#[test]
fn a_bad_config_stops_everything_and_names_its_line() {
    let sandbox = Sandbox::with(&["data/file"]);
    for (text, complaint) in [
        ("[swap]\n\nsise = '32G'".to_owned(), "line 3: unknown field `sise`"),
        ("[swap]\nsize = 32".into(), "line 2: 32 has no unit; did you mean 32G?"),
        ("#".repeat(2 << 20), "over the limit of 1 MiB"),
        (format!("a = {}", "[".repeat(500_000)), "line 1"),
    ] {
        sandbox.write("config.toml", text);
        sandbox.run("free --path /data").exits(2, complaint);
    }
    assert!(sandbox.has("data/file"));
}

#[test]
fn oversized_and_unclear_arguments_are_refused() {
    let sandbox = Sandbox::with(&[]);
    // al-cheb/configure-pagefile-action, report 5.
    sandbox.run("swap 16 --dry-run").exits(2, "did you mean 16G?");
    sandbox.run(&format!("swap {}G --dry-run", "9".repeat(9000))).exits(2, "at most 40 characters");
    sandbox.run(&format!("env --arch '{}'", "8.0 ".repeat(5000))).exits(2, "at most");
}

#[test]
fn the_packaged_config_asks_for_nothing_and_its_examples_are_valid() {
    let sandbox = Sandbox::with(&[]);
    let packaged = include_str!("../../packaging/buildprep.toml");
    sandbox.write("config.toml", packaged);
    assert_eq!(sandbox.run("maximize --json --no-env").json()["changed"], false);
    let is_setting = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let settings: Vec<_> =
        packaged.lines().map(|line| line.trim_start_matches(['#', ' '])).filter(is_setting).collect();
    assert!(settings.len() > 10);
    sandbox.write("config.toml", settings.join("\n"));
    sandbox.run("free --list").ok();
}
