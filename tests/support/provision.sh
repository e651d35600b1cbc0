# shellcheck shell=bash
# Sourced by the tests and the benchmarks. Each function installs one thing if it is missing;
# everything but distribution packages goes under $cache.
cache=${BUILDPREP_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/buildprep-tests}
support=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "$cache"

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# take_turn NAME: holds a lock until this subshell ends, since suites run side by side.
take_turn() { exec 9>"$cache/$1.lock" && flock 9; }

need_apt() (
  take_turn apt
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=600 \
    install --no-install-recommends "${missing[@]}" >/dev/null
)

# once NAME COMMAND..: runs COMMAND to fill $cache/NAME, unless that same command already did.
once() (
  take_turn "$1"
  local dir=$cache/$1
  shift
  [[ $(cat "$dir.made" 2>/dev/null) == "$*" ]] && return 0
  as_root rm -rf "$dir" "$dir.made"
  "$@" >&2 9>&- || return
  echo "$*" >"$dir.made"
)

# skip REASON: ends this test, or this suite if no test is running. tests/run lists the reasons at its end.
skip() {
  echo "cannot run: $1" >&2
  [[ -z ${CI:-} && -n ${THIS_RUN:-} ]] || exit 1
  echo "$1" >>"$THIS_RUN/skipped"
  exit 77
}

# need_conda NAME SPEC..
need_conda() {
  command -v micromamba >/dev/null || skip "$1 comes from conda-forge; install micromamba"
  once "$1" micromamba create -q -y -p "$cache/$1" -c conda-forge "${@:2}"
}

make_venv() { python3 -m venv "$1" && "$1/bin/pip" install -q --no-compile "${@:2}"; }

# need_venv NAME REQUIREMENT..
need_venv() {
  python3 -c 'import ensurepip' 2>/dev/null || need_apt python3 python3-venv
  once "$1" make_venv "$cache/$1" "${@:2}"
}

need_cuda_12() {
  need_conda cuda-12.8 cuda-version=12.8 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-cccl \
    cuda-cuobjdump libcublas-dev libcusparse-dev libcusolver-dev cuda-driver-dev
}

need_cuda_13() {
  need_conda cuda-13.0 cuda-version=13.0 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-cccl
}

# The newer one reads what both toolkits write.
need_cuobjdump() { need_conda cuobjdump cuda-version=13.0 cuda-cuobjdump; }

# The macOS wheels hold the same Python and CMake files as the Linux ones, at a tenth of the size.
unpack_torch_parsers() {
  local dir=$cache/torch-$1
  need_venv pip pip
  "$cache/pip/bin/pip" download -q --no-deps --only-binary=:all: --python-version "$2" \
    --platform macosx_14_0_arm64 -d "$dir" "torch==$1" &&
    unzip -q "$dir"/*.whl torch/version.py torch/utils/cpp_extension.py 'torch/share/cmake/*' -d "$dir" &&
    rm "$dir"/*.whl
}

# need_torch_parsers VERSION PYTHON
need_torch_parsers() { need_apt unzip && once "torch-$1" unpack_torch_parsers "$@"; }

# unpack_source VENV PACKAGE VERSION FOLDER: pip runs the package's own setup, with what that venv has.
unpack_source() {
  local dir=$cache/$4
  FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE MAMBA_SKIP_CUDA_BUILD=TRUE CAUSAL_CONV1D_SKIP_CUDA_BUILD=TRUE DS_ACCELERATOR=cpu \
    "$cache/$1/bin/pip" download -q --no-deps --no-build-isolation --no-binary "$2" -d "$dir" "$2==$3" &&
    tar -xf "$dir"/*.tar.gz --strip-components=1 -C "$dir"
}

# need_source PACKAGE VERSION [FOLDER]: a torch extension's source from PyPI, and a torch to build it with.
need_source() {
  need_venv torch torch==2.8.0 numpy packaging psutil wheel setuptools
  once "${3:-$1}" unpack_source torch "$1" "$2" "${3:-$1}"
}

need_llama_cpp_python() {
  need_venv scikit scikit-build-core
  once llama-cpp-python unpack_source scikit llama-cpp-python 0.3.38 llama-cpp-python
}

need_mamba() { need_source mamba-ssm 2.3.2.post1 mamba-ssm-2.3; }

# The source archives of 1.5.1 and before lack files that the build needs.
need_causal_conv1d() { need_source causal-conv1d 1.5.2 causal-conv1d-1.5; }

need_flash_attn() { need_source flash-attn 2.8.3.post2; }

# From its makers' source, since neither Debian nor conda-forge ships sccache-dist.
need_sccache_dist() {
  need_apt libssl-dev pkg-config
  once sccache-dist env CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16 CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
    cargo install -q --locked sccache --version 0.16.0 --no-default-features --features dist-client,dist-server --root "$cache/sccache-dist"
}

# Installing the package would start a server.
unpack_nginx() {
  need_apt libpcre2-8-0 libxml2
  as_root apt-get -qq update
  mkdir -p "$cache/nginx"
  (cd "$cache/nginx" && apt-get -qq download nginx libnginx-mod-http-dav-ext && for package in *.deb; do dpkg-deb -x "$package" .; done)
}

need_nginx() { once nginx unpack_nginx; }

need_guest() {
  need_apt mmdebstrap qemu-system-x86 e2fsprogs debian-archive-keyring
  need_venv pip pip
  once pip-wheel "$cache/pip/bin/pip" download -q -d "$cache/pip-wheel" pip
  local recipe=$support/../guest/build-image
  [[ $(cat "$cache/guest.made" 2>/dev/null) == "$(sha256sum <"$recipe")" ]] && return 0
  as_root "$recipe" "$cache/guest" >&2
  as_root chmod -R a+rX "$cache/guest"
  sha256sum <"$recipe" >"$cache/guest.made"
}

need_linters() {
  need_apt shellcheck
  need_venv lint ruff mypy pyyaml jsonschema
}

# need_cargo_tool NAME VERSION: unoptimised, since it only drives cargo.
need_cargo_tool() {
  once "$1" cargo install -q --locked --debug "$1" --version "$2" --root "$cache/$1"
  PATH=$cache/$1/bin:$PATH
}

# A private copy of the toolchain with the standard library's source, for targets that rustup lacks.
copy_toolchain() {
  local sysroot
  sysroot=$(rustc --print sysroot)
  need_conda rust-src --no-deps "rust-src=$1"
  mkdir "$cache/toolchain"
  cp -a "$sysroot/bin" "$sysroot/lib" "$cache/toolchain"
  cp -a "$cache/rust-src/lib/rustlib/src" "$cache/toolchain/lib/rustlib/"
}

# need_rust_target TARGET: changes this shell's environment so that cargo can build for it.
need_rust_target() {
  [[ ! -d $(rustc --print target-libdir --target "$1") ]] || return 0
  command -v micromamba >/dev/null || skip "Rust lacks a target; run 'rustup target add $1', or install micromamba"
  once toolchain copy_toolchain "$(rustc --version | cut -d' ' -f2)"
  export PATH=$cache/toolchain/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_abort
}

# need_packages CPU: builds what a release ships, in target/dist.
need_packages() (
  # Only once in a run, or one suite would write the files again while another reads them.
  take_turn packages
  [[ -z ${THIS_RUN:-} || ! -e $THIS_RUN/built-$1 ]] || return 0
  need_venv maturin maturin ziglang
  need_rust_target "$1-unknown-linux-gnu"
  PATH=$cache/maturin/bin:$PATH "$support/../../packaging/build" "$1" "$support/../../target/dist" >&2
  [[ -z ${THIS_RUN:-} ]] || touch "$THIS_RUN/built-$1"
)

# Puts the binary that a release ships first on PATH, or the one that BUILDPREP names.
need_release() {
  local dist=$support/../../target/dist
  [[ -n ${BUILDPREP:-} ]] || need_packages x86_64
  mkdir -p "$dist/bin"
  ln -sf "$(realpath "${BUILDPREP:-$dist/buildprep-x86_64-linux}")" "$dist/bin/buildprep"
  PATH=$dist/bin:$PATH
}

make_wine_prefix() {
  wine wineboot -i
  x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" \
    "$support/process_prng.c" -ladvapi32
  wineserver -w
}

unpack_windows_wheels() {
  need_venv pip pip
  "$cache/pip/bin/pip" install -q --no-deps --only-binary=:all: --platform win_amd64 --target "$cache/windows-cuda" "$@"
}

# NVIDIA's nvcc for Windows, and ninja.
need_windows_cuda() {
  once windows-cuda unpack_windows_wheels nvidia-{cuda-nvcc,nvvm,cuda-crt}==13.0.88 nvidia-cuda-runtime==13.0.96 ninja==1.13.0
}

need_wine() {
  # Without the preloader, a new process's heap now and then lies where Windows has its shared data, and the process fails to start.
  need_apt wine wine64 wine64-preloader gcc-mingw-w64-x86-64-win32
  export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LANG=C.UTF-8
  export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
  once wine make_wine_prefix
}
