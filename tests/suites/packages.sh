# shellcheck shell=bash disable=SC2154
# What a release ships, tried away from the checkout. The guest suite has the .deb and a container.

need_apt jq binutils g++ make
need_release
if [[ -n ${LONG:-} ]]; then
  # Deletion needs openat2, which QEMU emulates from 9.2.
  need_conda qemu 'qemu-execve-aarch64>=10'
  need_packages aarch64
fi
dist=$repository/target/dist

# governs BINARY: it trims a real nvcc's targets, and keeps three compiles that do not fit together in its budget.
governs() (
  # Only here, so that the other tests run without nvcc.
  # shellcheck source=tests/support/kernels.sh
  source "$support/kernels.sh"
  local binary=$PWD/$1
  cd "$(mktemp -dp .)" || exit
  "$support/build-stand-in" cicc
  kernels kernel
  # shellcheck disable=SC2016
  printf 'kernel.o: a b c; nvcc %s -c kernel.cu\na b c: ; ./cicc $@.cu -o $@ 200 60 120 180 180 30\n' "$three" >Makefile
  env -i PATH="$CUDA_HOME/bin:/usr/bin:/bin" HOME="$PWD" CUDA_VISIBLE_DEVICES='' \
    "$binary" run --arch 9.0 --cpus 3 --memory 400M --job-memory 200M --report r.json -- make -j3
  is "$(reported '.peak_memory_bytes <= 400 * 1048576 and .paused_seconds > 0')" true
  is "$(targets_of kernel.o)" sm_90
)

test_each_binary_is_under_10_mib_and_needs_nothing_after_glibc_2_17() {
  for binary in "$dist"/buildprep-*-linux; do
    holds "$(stat -c %s "$binary") < 10 << 20"
    is "$(readelf -V "$binary" | grep -oP 'GLIBC_\K[\d.]+' | sort -V | tail -n 1)" 2.17
  done
}

test_asking_for_a_backtrace_changes_no_error() {
  exits 2 'cannot read missing' "$dist/buildprep-x86_64-linux" check missing
  plain=$output
  exits 2 '' env RUST_BACKTRACE=1 "$dist/buildprep-x86_64-linux" check missing
  is "$output" "$plain"
}

test_it_runs_and_loads_nvml_on_glibc_2_17() {
  need_conda glibc-2.17 --no-deps sysroot_linux-64=2.17
  old=$cache/glibc-2.17/x86_64-conda-linux-gnu/sysroot/lib64
  cc -shared -fPIC -o libnvidia-ml.so.1 "$support/nvml.c"
  on_old=("$old/ld-linux-x86-64.so.2" --library-path "$old:$PWD" "$dist/buildprep-x86_64-linux")
  has "$(NVML_FAULT=0 "${on_old[@]}" nvml)" '"status":"ok"'
  has "$("${on_old[@]}" env --cuda 12.8 --arch 9.0)" TORCH_CUDA_ARCH_LIST=9.0
}

long_test_the_arm_binary_probes_deletes_and_hands_off_under_emulation() {
  export QEMU=$cache/qemu/bin/qemu-execve-aarch64 QEMU_LD_PREFIX=$cache/qemu/aarch64-conda-linux-gnu/sysroot
  # buildprep starts copies of itself, which this kernel cannot run. QEMU hands each new program to this script.
  install /dev/stdin launch <<'LAUNCH'
#!/usr/bin/env bash
until [[ $1 == -0 ]]; do shift; done
[[ $3 != *aarch64-linux ]] || exec "$QEMU" "$@"
exec "${@:3}"
LAUNCH
  arm=("$QEMU" --execve "$PWD/launch" "$dist/buildprep-aarch64-linux")
  is "$("${arm[@]}" probe --json | jq -r .host.arch)" aarch64
  mkdir -p root/usr/share/dotnet/sdk
  "${arm[@]}" free --root root --remove dotnet
  absent root/usr/share/dotnet
  exits 7 '' "${arm[@]}" run --cuda 12.8 --profile profile -- sh -c 'exit 7'
}

test_the_deb_has_units_manuals_and_completions_and_no_scripts() {
  dpkg-deb -R "$dist"/buildprep_*_amd64.deb deb
  present deb/usr/{lib/systemd/system/buildprep.service,share/{man/man1/buildprep-swap.1.gz,bash-completion/completions/buildprep}}
  is "$(cd deb/DEBIAN && echo *)" 'conffiles control'
  governs deb/usr/bin/buildprep
}

test_pip_installs_the_wheel() {
  python3 -m venv venv
  venv/bin/pip install -q --no-index --find-links "$dist" buildprep
  exits 0 memory venv/bin/buildprep probe
  governs venv/bin/buildprep
}

long_test_cargo_and_pip_install_from_a_git_url() {
  cargo install -q --locked --debug --root . --git "file://$repository"
  exits 0 memory bin/buildprep probe
  governs bin/buildprep
  python3 -m venv venv
  MATURIN_PEP517_ARGS='--profile dev' venv/bin/pip install -q "git+file://$repository"
  exits 0 memory venv/bin/buildprep probe
  governs venv/bin/buildprep
}
