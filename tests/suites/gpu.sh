# shellcheck shell=bash disable=SC2154
# Needs an NVIDIA GPU, nvcc, ninja and a python3 with torch. BUILDPREP names a ready binary.

command -v nvidia-smi >/dev/null || fail "skipped: this machine has no NVIDIA driver"
[[ -n ${BUILDPREP:-} ]] || need_release
unset TORCH_CUDA_ARCH_LIST MAX_JOBS
buildprep() { command "${BUILDPREP:-buildprep}" "$@"; }

test_probe_agrees_with_nvidia_smi() {
  ours=$(buildprep probe --json | python3 -c 'import json, sys
gpu = json.load(sys.stdin)["gpu"]
for d in gpu["devices"]:
    print(d["name"], d["uuid"], d["compute_capability"], d["memory_total_bytes"] >> 20, gpu["driver_version"], sep=", ")')
  is "$ours" "$(nvidia-smi --query-gpu=name,uuid,compute_cap,memory.total,driver_version --format=csv,noheader,nounits)"
  exits 1 'hides every GPU' env CUDA_VISIBLE_DEVICES= "${BUILDPREP:-buildprep}" probe --require gpu
}

test_run_builds_a_torch_extension_whose_kernel_is_right() {
  exits 0 'kernel agrees' buildprep run --profile profile --report report.json -- python3 -c '
import sys, torch, torch.utils.cpp_extension as extension
saxpy = extension.load("saxpy", [sys.argv[1]], build_directory=".").saxpy
x, y = torch.rand(2, 1_000_003, device="cuda")
torch.testing.assert_close(saxpy(2.5, x, y), 2.5 * x + y)
print("kernel", "agrees")' "$repository/tests/gpu/saxpy.cu"
  has "$(cat report.json)" '"file": "saxpy"'
  has "$(cat build.ninja)" "code=sm_$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -n 1 | tr -d .)"
}

test_check_agrees_with_what_the_driver_loads() {
  own=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -n 1 | tr -d .)
  known=$(nvcc --list-gpu-code | tr -dc '0-9\n' | sort -n)
  oldest=$(head -n 1 <<<"$known") newest=$(tail -n 1 <<<"$known") verdicts=
  codes=("sm_$own" "sm_$oldest" "sm_$newest" "compute_$own" "compute_$oldest" "compute_$newest")
  ((own < 90)) || codes+=("sm_${own}a" "compute_${own}a")
  for code in "${codes[@]}"; do
    nvcc -gencode "arch=compute_${code#*_},code=$code" "$repository/tests/gpu/launch.cu" -o "$code" &
  done
  wait
  for code in "${codes[@]}"; do
    loads=0 checks=0
    "./$code" || loads=$?
    buildprep check "$code" --arch native || checks=$?
    is "$code $checks" "$code $loads"
    verdicts+=$loads
  done
  [[ $verdicts == *0* && $verdicts == *1* ]] || fail "every build fared alike: $verdicts"
}
