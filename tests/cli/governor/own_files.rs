//! buildprep replaces only files that are its own.

use super::support::*;
use crate::sandbox::{Sandbox, ran};

#[test]
fn a_profile_option_that_names_another_programs_file_leaves_it_whole() {
    let (sandbox, trace) = (with_compiler(), r#"{"traceEvents": [{"name": "forward"}]}"#);
    sandbox.write("trace.json", trace);
    let said = ran(&mut run(&sandbox, "--profile trace.json", "./cicc a.cu -o a.log 2t 20")).err;
    assert_eq!(sandbox.read("trace.json"), trace);
    assert!(said.contains("other than a buildprep profile"), "{said}");
}

#[test]
fn metrics_replace_their_own_file_and_no_other() {
    let sandbox = Sandbox::with(&["apt.prom"]);
    std::os::unix::fs::symlink("apt.prom", sandbox.path("link.prom")).unwrap();
    for foreign in ["apt.prom", "link.prom"] {
        sandbox.run(&format!("metrics --output {foreign}")).exits(3, "other than buildprep's metrics");
        assert_eq!(sandbox.read(foreign), "apt.prom");
    }
    for _ in 0..2 {
        sandbox.run("metrics --output own.prom").ok();
    }
    assert!(sandbox.read("own.prom").contains("buildprep_governor_up"));
}
