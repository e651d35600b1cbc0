use crate::sandbox::Sandbox;
use serde_json::Value;

#[test]
fn the_facts_are_there_and_the_unknown_is_null() {
    let facts = Sandbox::with(&[]).run("probe --json").json();
    assert_eq!((&facts["schema"], &facts["docker"]), (&1.into(), &Value::Null));
    assert_eq!(facts["host"]["os"], std::env::consts::OS);
    let number = |pointer| facts.pointer(pointer).and_then(Value::as_u64).unwrap();
    assert!((1..=number("/memory/total_bytes")).contains(&number("/memory/available_bytes")));
    assert!(number("/cpu/usable") >= 1 && number("/disks/0/total_bytes") > 0);
    assert_eq!(facts["memory"]["commit_limit_bytes"].is_u64(), cfg!(windows));
}

#[test]
fn the_published_schema_is_the_programs_own() {
    let published: Value = serde_json::from_str(include_str!("../../docs/probe.schema.json")).unwrap();
    assert_eq!(Sandbox::with(&[]).run("probe --schema").json(), published);
}

#[test]
fn a_requirement_that_is_not_met_fails_with_both_figures() {
    let sandbox = Sandbox::with(&[]);
    sandbox.run("probe --require memory=1M --require disk=1M").exits(0, "memory");
    sandbox.run("probe --require memory=900T").exits(1, "at least 900 TiB is required, and there is");
    sandbox.run("probe --require gpu").exits(1, "GPUs: at least 1");
}
