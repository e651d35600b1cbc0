# shellcheck shell=bash disable=SC2154,SC2016,SC2317
# What reads buildprep's variables, and what it governs: the real parsers, compilers and builders.

need_apt jq g++ make ninja-build cmake ccache fish tmux
need_cuda_12
need_cuda_13
need_venv builder setuptools wheel python-dotenv
need_conda powershell powershell
[[ -z ${LONG:-} ]] || need_flash_attn
need_conda sccache sccache
need_torch_parsers 1.13.1 3.10
for version in 2.1.2 2.6.0 2.9.1 2.16.0; do need_torch_parsers $version 3.11; done
need_release
"$support/build-stand-in" "$cache/cicc"
export CUDA_HOME=$cache/cuda-12.8 CUDA_VISIBLE_DEVICES='' NVCC_CCBIN=g++
export XDG_CACHE_HOME=.cache CCACHE_DIR=ccache

# with_variables 'OPTIONS' COMMAND..
with_variables() (
  local variables
  variables=$(eval "buildprep env $1") || exit
  eval "$variables"
  "${@:2}"
)

python_parser() { python3 "$support/torch_parser.py" "$cache/torch-$1"; }

cmake_parser() {
  cat >parse.cmake <<CMAKE
set(CUDA_VERSION $2)
include($(find "$cache/torch-$1" -name select_compute_arch.cmake))
cuda_select_nvcc_arch_flags(flags \$ENV{TORCH_CUDA_ARCH_LIST})
message("\${flags}")
CMAKE
  cmake -P parse.cmake 2>&1
}

kernel() { echo "__global__ void $1(float *x) { x[threadIdx.x] *= 2; }" >"$1.cu"; }

test_both_parsers_of_five_torch_versions_take_the_lists() {
  for pair in 1.13.1:11.7 2.1.2:12.1 2.6.0:12.6 2.9.1:12.8 2.9.1:13.0 2.16.0:12.9 2.16.0:13.4; do
    torch=${pair%:*} cuda=${pair#*:}
    tools="--torch $torch --cuda $cuda --cpus 2 --memory 99G"
    for arch in '' "--arch ' sm_75, Ampere'" '--arch all' '--arch all --arch-policy fit --memory 4G'; do
      has "$(with_variables "${tools% --memory*} $arch" python_parser "$torch")" code=sm_80
      has "$(with_variables "${tools% --memory*} $arch --for vllm" cmake_parser "$torch" "$cuda")" code=sm_80
    done
  done
  has "$(with_variables '--torch 2.9.1 --cuda 13.0 --arch 9.0a,10.0f' python_parser 2.9.1)" code=sm_103a
  has "$(with_variables '--torch 2.9.1 --cuda 13.0 --arch 9.0a,10.0f --for vllm' cmake_parser 2.9.1 13.0)" code=sm_100f
}

test_nvcc_12_and_13_build_every_automatic_target_and_refuse_what_buildprep_refuses() {
  kernel one
  for cuda in 12.8 13.0; do
    export CUDA_HOME=$cache/cuda-$cuda
    is "$(buildprep probe --json | jq -r .cuda.version)" $cuda
    read -ra flags < <(with_variables '--torch 2.9.1 --memory 99G --cpus 1' python_parser 2.9.1)
    holds "${#flags[@]} > 4"
    "$CUDA_HOME/bin/nvcc" -w "${flags[@]}" -fatbin one.cu
  done
  exits 3 '7.0' buildprep env --torch 2.9.1 --arch 7.0
  exits 1 compute_70 "$CUDA_HOME/bin/nvcc" -gencode arch=compute_70,code=sm_70 -fatbin one.cu
}

test_the_toolkits_stub_nvml_is_named() {
  need_conda nvml-stub --no-deps cuda-nvml-dev=12.8
  ln -s "$(find "$cache/nvml-stub" -name libnvidia-ml.so -type f)" libnvidia-ml.so.1
  is "$(LD_LIBRARY_PATH=$PWD buildprep probe --json | jq -r .gpu.status)" stub_library
}

long_test_flash_attns_setup_py_gives_ninja_and_nvcc_what_was_meant() {
  printf '#!/bin/sh\n[ "$1" = --version ] && exec /usr/bin/ninja "$1"\necho "$@" >%q/call\ncp build.ninja %q\nexit 1\n' \
    "$PWD" "$PWD" | install -D /dev/stdin bin/ninja
  build=("$cache/torch/bin/python" -B setup.py -q build_ext --build-temp "$PWD/temp" --build-lib "$PWD/lib")
  exits 1 'building flash-attn' env -C "$cache/flash-attn" PATH="$PWD/bin:$PATH" FLASH_ATTENTION_FORCE_BUILD=TRUE \
    XDG_CACHE_HOME="$PWD" buildprep run --no-govern --cpus 8 --job-memory 100M --arch 8.6,9.0 -- "${build[@]}"
  jobs=$(grep -oP 'MAX_JOBS=\K\d+' <<<"$output") threads=$(grep -oP 'NVCC_THREADS=\K\d+' <<<"$output")
  holds "jobs * threads == 8"
  is "$(cat call)" "-v -j $jobs"
  for_nvcc=$(grep '^cuda_post_cflags' build.ninja)
  has "$for_nvcc" "--threads $threads"
  is "$(grep -oP 'code=\K\w+' <<<"$for_nvcc" | xargs)" 'sm_80 sm_90'
}

long_test_the_matrix_is_read_from_the_image_and_from_real_torch() {
  matrix=$(PATH=$cache/torch/bin:$PATH CUDA_VERSION=12.9.1.010 NVIDIA_PYTORCH_VERSION=25.06 buildprep env --matrix --json)
  is "$(jq -r '.MATRIX_CUDA_VERSION, .WHEEL_CUDA_VERSION, .MATRIX_TORCH_VERSION, .CXX11_ABI' <<<"$matrix" | xargs)" \
    '129 12 25.06 TRUE'
  is "$(jq -r .MATRIX_PYTHON_VERSION <<<"$matrix")" "$(python3 -c 'import sys; print(*sys.version_info[:2], sep="")')"
}

test_a_cmake_project_gets_its_jobs_and_targets_and_is_governed_through_ccache() {
  kernel one
  printf 'cmake_minimum_required(VERSION 3.23)\nproject(p CUDA)\nadd_library(p one.cu)\n' >CMakeLists.txt
  export CUDACXX=$CUDA_HOME/bin/nvcc CMAKE_CUDA_COMPILER_LAUNCHER=ccache CUDAFLAGS=-L$CUDA_HOME/lib
  printf '#!/bin/sh\necho "ninja $*" >&2\nexec /usr/bin/ninja "$@"\n' | install -D /dev/stdin bin/ninja
  PATH=$PWD/bin:$PATH
  exits 0 'building cmake' buildprep run --cpus 3 --job-memory 200M --arch 8.0,9.0a --report r.json -- \
    sh -c 'cmake -GNinja -B out && cmake --build out -v'
  has "$output" '-j 9'
  has "$output" 'code=[sm_80]'
  has "$output" 'code=[sm_90a]'
  is "$(jq '.governed and .peak_memory_bytes > 0' r.json)" true
}

heavy_kernel() { printf '#include <thrust/device_vector.h>\n#include <thrust/scan.h>\nvoid %s(thrust::device_vector<int> &v) { thrust::inclusive_scan(v.begin(), v.end(), v.begin()); }\n' "$1" >"$1.cu"; }

test_real_compiles_that_are_paused_or_redone_give_the_same_code() {
  heavy_kernel one
  nvcc="$CUDA_HOME/bin/nvcc -w --threads 2 -gencode arch=compute_80,code=sm_80 -fatbin one.cu"
  buildprep run --torch 2.8 --no-govern --report free.json -- sh -c "$nvcc -o free"
  # Room for one compile and a third, and an estimate that lets both start.
  mib=$(jq '.peak_memory_bytes * 1.33 / 1048576 + 48 | floor' free.json)
  buildprep run --torch 2.8 --memory "${mib}M" --job-memory 20M --profile new --report tight.json -- \
    sh -c "$nvcc -o first & $nvcc -o second; wait"
  is "$(jq -c '[.paused_seconds > 0, .heaviest_files[0].file]' tight.json)" '[true,"one"]'
  cmp free first
  cmp free second
}

test_peaks_are_kept_apart_under_ninja_and_pip() {
  printf 'rule cc\n command = %s $out.cu -o $out 200 60 120 180 180 30\nbuild a: cc\nbuild b: cc\nbuild c: cc\n' \
    "$cache/cicc" >build.ninja
  printf 'import os, setuptools\nassert os.system("ninja -j3") == 0\nsetuptools.setup(name="p")\n' >setup.py
  buildprep run --arch 8.0 --memory 400M --job-memory 200M --report r.json -- \
    "$cache/builder/bin/pip" wheel -q --no-index --no-build-isolation --no-deps .
  is "$(jq '.peak_memory_bytes <= 400 * 1048576 and .paused_seconds > 0' r.json) $(tail -qn1 a b c | xargs)" \
    'true done done done'
}

test_sccache_is_governed_whether_or_not_its_server_was_already_up() {
  export PATH=$cache/sccache/bin:$PATH SCCACHE_DIR=$PWD/sccache SCCACHE_SERVER_PORT=$((20000 + $$ % 9000))
  unset CARGO_INCREMENTAL
  trap 'sccache --stop-server || true' EXIT
  echo '#include <regex>
bool f(const char *text) { return std::regex_match(text, std::regex("a+")); }' >one.cpp
  for level in 1 2; do
    buildprep run --torch 2.8 --report r.json -- sccache g++ "-O$level" -c one.cpp
    is "$(jq -c '[.governed, .heaviest_files[0].stage]' r.json)" '[true,"cc1plus"]'
  done
  # A build that does not call it leaves its compiles alone.
  sccache g++ -O3 -c one.cpp &
  buildprep run --torch 2.8 --report r.json -- tail --pid $! -f /dev/null
  is "$(jq -c '[.governed, .heaviest_files]' r.json)" '[true,[]]'
}

terminal() { tmux -S "$PWD/socket" "$@"; }

shows() { terminal capture-pane -p | grep -q "$1"; }

test_a_terminal_gets_a_progress_bar_that_is_wiped_afterwards() {
  trap 'terminal kill-server' EXIT
  terminal new-session -d -x 200 'bash --norc'
  mkdir -p root/{data,run/buildprep}
  # The worker cannot begin while this is held.
  exec 8>root/run/buildprep/background.lock
  flock 8
  buildprep free --root root --path /data --background
  terminal send-keys 'buildprep wait --root root' Enter
  eventually shows '^\[.\] 0 entries'
  flock -u 8
  eventually shows 'is free on the root disk'
  lacks "$(terminal capture-pane -p)" '0 entries, '
}

test_ctrl_z_fg_and_ctrl_c_work_at_a_terminal() {
  trap 'terminal kill-server' EXIT
  state_is() { [[ $(cut -d' ' -f3 "/proc/$(cat pid)/stat" 2>/dev/null || true) == "$1" ]]; }
  printf 'rule cc\n command = echo $$$$ >pid; exec %s a.cu -o a 600000 10\nbuild a: cc\n' "$cache/cicc" >build.ninja
  terminal new-session -d -x 200 'bash --norc'
  terminal send-keys 'buildprep run -q --torch 2.8 -- ninja' Enter
  eventually test -s a
  terminal send-keys C-z
  eventually shows Stopped
  eventually grep -qi '^State:.t' "/proc/$(cat pid)/status"
  terminal send-keys fg Enter
  eventually state_is S
  terminal send-keys C-c
  eventually shows 'interrupted by user'
  eventually state_is ''
  terminal send-keys 'echo status $?' Enter
  eventually shows 'status [1-9]'
}

test_a_users_text_survives_each_shell() {
  export NVCC_APPEND_FLAGS=$'-DA=\'$(touch bad)\' "`touch bad`" \\ ;\nsecond line'
  options='--for xformers --cuda 12.8 --cpus 2 --memory 8G --arch 8.0,9.0'
  wanted=$(eval "buildprep env --json $options" | jq -r .NVCC_APPEND_FLAGS)
  has "$wanted" "$NVCC_APPEND_FLAGS --threads="
  is "$(sh -c "eval \"\$(buildprep env $options)\"; printenv NVCC_APPEND_FLAGS")" "$wanted"
  is "$(fish -c "buildprep env $options --format fish | source; printenv NVCC_APPEND_FLAGS")" "$wanted"
  is "$(HOME=$PWD DOTNET_ROOT=$cache/powershell/lib/dotnet DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 \
    POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off "$cache/powershell/bin/pwsh" -NoProfile -Command \
    "buildprep env ${options/8.0,9.0/\'8.0,9.0\'} --format powershell | Out-String | Invoke-Expression; printenv NVCC_APPEND_FLAGS")" "$wanted"
  absent bad
}

test_python_dotenv_reads_the_dotenv_format() {
  export NVCC_APPEND_FLAGS='-DA="$HOME #b" `c`'
  options=(--for xformers --cuda 12.8 --cpus 2 --memory 8G --arch '8.0,9.0')
  buildprep env "${options[@]}" --format dotenv >.env
  is "$("$cache/builder/bin/python" -c 'import dotenv, json; print(json.dumps(dotenv.dotenv_values(".env")))' | jq -S .)" \
    "$(buildprep env "${options[@]}" --json | jq -S .)"
}

test_linkers_that_wait_for_their_own_lto_children_end() {
  for n in {1..60}; do
    echo "int f$n(int *a) { int s = 0; for (int i = 0; i < *a; i++) s += a[i] % (i + $n); return s; }"
  done >a.c
  echo 'int main(void) { return 0; }' >>a.c
  gcc -O3 -flto -c a.c
  timeout 300 buildprep run --memory 2500M --cpus 1 -- \
    sh -c 'for n in 1 2 3 4; do gcc -O3 -flto -rdynamic a.o -o p$n & done; wait'
  for n in 1 2 3 4; do "./p$n"; done
}

test_a_real_compiler_that_is_refused_memory_is_named_with_its_limit() {
  python3 -c 'print("#define ROW", "1,2," * 500, "\nint table[] = {", "ROW " * 20_000, "};")' >table.c
  for flag in -v -d; do
    exits 1 "that \`ulimit $flag\` allows; raise" \
      buildprep run --report report.json -- bash -c "ulimit -c 0 $flag 200000; cc -c table.c || exit 1"
    is "$(jq -r .diagnosis.cause report.json)" out_of_memory
    has "$output" 'cc1 of table had reached'
  done
}
