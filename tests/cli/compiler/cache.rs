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
    let entry = glob::glob(sandbox.path("kept/**/*.gz").to_str().unwrap()).unwrap().next().unwrap().unwrap();
    std::fs::write(entry, "damaged").unwrap();
    assert_eq!(compile(&sandbox, "", "-arch=sm_80"), (object.clone(), true));
    assert_eq!(compile(&sandbox, "", "-arch=sm_80"), (object, false));
}

#[test]
fn a_bypass_has_a_fixed_reason_and_a_detail() {
    let sandbox = project(&["a"]);
    sandbox.write("when.cu", "__TIME__");
    build(&sandbox, "--cache kept", "nvcc -c when.cu && nvcc --keep -c a.cu")
        .exits(0, "1 bypassed the cache: when.cu uses __TIME__");
    assert_eq!(
        report(&sandbox)["cache"]["bypass_reasons"],
        json!({"unsupported_command": 1, "uncacheable_source": 1})
    );
}
