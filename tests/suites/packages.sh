# shellcheck shell=bash disable=SC2154
# What a release ships, tried away from the checkout. The guest suite has the .deb and a container.

need_apt jq binutils
need_release
if [[ -n ${LONG:-} ]]; then
  # Deletion needs openat2, which QEMU emulates from 9.2.
  need_conda qemu 'qemu-execve-aarch64>=10'
  need_packages aarch64
fi
need_conda glibc-2.17 --no-deps sysroot_linux-64=2.17
dist=$repository/target/dist

test_each_binary_is_under_5_mib_and_needs_nothing_after_glibc_2_17() {
  for binary in "$dist"/buildprep-*-linux; do
    holds "$(stat -c %s "$binary") < 5 << 20"
    is "$(readelf -V "$binary" | grep -oP 'GLIBC_\K[\d.]+' | sort -V | tail -n 1)" 2.17
  done
}

test_it_runs_and_loads_nvml_on_glibc_2_17() {
  old=$cache/glibc-2.17/x86_64-conda-linux-gnu/sysroot/lib64
  cc -shared -fPIC -o libnvidia-ml.so.1 "$support/nvml.c"
  on_old=("$old/ld-linux-x86-64.so.2" --library-path "$old:$PWD" "$dist/buildprep-x86_64-linux")
  has "$(NVML_FAULT=0 "${on_old[@]}" nvml)" '"status":"ok"'
  has "$("${on_old[@]}" env --cuda 12.8 --arch 9.0)" TORCH_CUDA_ARCH_LIST=9.0
}

long_test_the_arm_binary_probes_deletes_and_hands_off_under_emulation() {
  arm=("$cache/qemu/bin/qemu-execve-aarch64" -L "$cache/qemu/aarch64-conda-linux-gnu/sysroot" "$dist/buildprep-aarch64-linux")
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
}

test_pip_installs_the_wheel() {
  python3 -m venv venv
  venv/bin/pip install -q --no-index --find-links "$dist" buildprep
  exits 0 memory venv/bin/buildprep probe
}

long_test_cargo_and_pip_install_from_a_git_url() {
  cargo install -q --locked --debug --root . --git "file://$repository"
  exits 0 memory bin/buildprep probe
  python3 -m venv venv
  MATURIN_PEP517_ARGS='--profile dev' venv/bin/pip install -q "git+file://$repository"
  exits 0 memory venv/bin/buildprep probe
}
