//! `check`, on files that nvcc 12.8 and 13.0 made.

use crate::sandbox::Sandbox;
use serde_json::json;

/// One module for sm_80 with PTX, and one for sm_90a and sm_100f.
const WHEEL: &[u8] = include_bytes!("../fixtures/fuzz/artifact/k.whl");
const HOPPER_CUBIN: &[u8] = include_bytes!("../fixtures/fuzz/artifact/hopper.cubin");

fn with_files() -> Sandbox {
    let sandbox = Sandbox::with(&["notes.txt"]);
    sandbox.write("k.whl", WHEEL);
    sandbox.write("out/k.cubin", HOPPER_CUBIN);
    sandbox
}

#[test]
fn it_exits_1_if_a_gpu_has_no_code_in_any_one_path() {
    let sandbox = with_files();
    sandbox.run("check k.whl --arch 'a100, H100'").exits(0, "1 of 2 modules (50%); none in zstd.fatbin");
    sandbox.run("check k.whl out --arch H100").exits(0, "out: 1 module, for sm_90a");
    sandbox.run("check k.whl out --arch A100").exits(1, "out cannot run on 8.0, since it holds only sm_90a");
    sandbox.run("check k.whl --arch T4").exits(1, "k.whl cannot run on 7.5");
    assert!(!sandbox.run("check out").ok().out.contains("8.0"));
}

#[test]
fn its_json_has_the_share_for_each_gpu() {
    let said = with_files().run("check k.whl --arch 9.0 --json").json();
    let gpu = json!({"arch": "9.0", "runs": true, "modules": 2, "ptx_only": 1, "share": 1.0, "files_without_code": []});
    assert_eq!(json!([said["ok"], said["artifacts"][0]["gpus"]]), json!([true, [gpu]]));
}

#[test]
fn what_it_cannot_read_is_not_taken_for_a_missing_gpu() {
    let sandbox = with_files();
    sandbox.write("half.whl", &WHEEL[..WHEEL.len() / 2]);
    for (line, said) in [
        ("missing.whl", "cannot read missing.whl"),
        ("half.whl", "downloaded whole"),
        ("notes.txt", "not a wheel"),
        ("k.whl --arch all", "name the GPUs"),
    ] {
        sandbox.run(&format!("check {line}")).exits(2, said);
    }
}
