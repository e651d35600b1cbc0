//! NVML's faults, from a library that has only the versioned name, as under WSL.

use crate::sandbox::{Sandbox, ran};
use serde_json::{Value, json};

struct Driver(Sandbox);

impl Driver {
    fn new() -> Self {
        let sandbox = Sandbox::with(&[]);
        sandbox.compile("nvml.c", "libnvidia-ml.so.1", &["-shared", "-fPIC"]);
        Self(sandbox)
    }

    fn ask(&self, line: &str, fault: &str, visible: Option<&str>) -> Value {
        let mut command = self.0.command(line);
        command
            .env("LD_LIBRARY_PATH", self.0.root())
            .env("NVML_FAULT", fault)
            .env_remove("CUDA_VISIBLE_DEVICES");
        command.env("BUILDPREP_GPU_TIMEOUT", if fault == "hang" { "200ms" } else { "60s" });
        ran(command
            .env("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
            .envs(visible.map(|list| ("CUDA_VISIBLE_DEVICES", list))))
        .json()
    }
}

#[test]
fn each_fault_is_a_result_with_a_status_of_its_own() {
    let driver = Driver::new();
    for (fault, status) in [
        ("0", "ok"),
        ("empty", "no_gpu"),
        ("28", "no_gpu"),
        ("9", "no_driver"),
        ("18", "version_mismatch"),
        ("4", "no_permission"),
        ("999", "error"),
        ("crash", "error"),
        ("hang", "timeout"),
        ("unified", "unsupported_query"),
    ] {
        let gpu = &driver.ask("probe --json", fault, None)["gpu"];
        assert_eq!(gpu["status"], status, "{fault}");
        assert_eq!(gpu["detail"].is_null(), status == "ok");
    }
}

#[test]
fn a_gpu_that_tells_no_memory_or_cannot_be_opened_spoils_nothing_else() {
    let driver = Driver::new();
    let unified = &driver.ask("probe --json", "unified", None)["gpu"]["devices"][1];
    assert_eq!(json!([unified["compute_capability"], unified["memory_total_bytes"]]), json!(["9.0", null]));
    let devices = &driver.ask("probe --json", "one-forbidden", None)["gpu"]["devices"];
    assert!(devices[0]["error"].is_string() && devices[1]["memory_total_bytes"] == 64_u64 << 30);
}

#[test]
fn the_visible_gpus_make_the_list() {
    let driver = Driver::new();
    let list = |visible| {
        driver.ask("env --json --cuda 12.8 --memory 64G --cpus 2", "0", visible)["TORCH_CUDA_ARCH_LIST"]
            .clone()
    };
    assert_eq!(
        [None, Some("1"), Some("GPU-1"), Some("0,7,1")].map(list),
        ["8.0;9.0+PTX", "9.0+PTX", "8.0+PTX", "8.0+PTX"]
    );
    assert_eq!(driver.ask("probe --json", "0", Some("-1"))["gpu"]["status"], "hidden");
}
