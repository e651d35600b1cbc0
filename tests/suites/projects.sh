# shellcheck shell=bash disable=SC2154,SC2016,SC2317
# Real projects' setup scripts and CMake files, run until they call nvcc on a file of their own.

# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
need_llama_cpp_python
if [[ -n ${LONG:-} ]]; then
  need_mamba
  need_causal_conv1d
  need_source deepspeed 0.20.3
  need_source natten 0.21.7
fi
export CPATH=$CUDA_HOME/targets/x86_64-linux/include LIBRARY_PATH=$CUDA_HOME/lib

# A toolkit and host compilers that are real for a build system's trial compiles. The project's own
# files would take hours: for those, nvcc notes its arguments and fails, and the others write nothing.
stop_at_the_first_kernel() {
  local real=$CUDA_HOME own='*Scratch* | *CompilerId* | *CMakeTmp*) ;; *" -c "*)' tool
  cp -rs "$real" toolkit
  printf '#!/bin/sh\ncase "$PWD $*" in %s echo "$* $NVCC_APPEND_FLAGS" >>%q; exit 1 ;; esac\nexec %q "$@"\n' \
    "$own" "$PWD/calls" "$real/bin/nvcc" | install /dev/stdin toolkit/bin/nvcc
  for tool in gcc g++; do
    printf '#!/bin/sh\ncase "$PWD $*" in %s until [ "$1" = -o ]; do shift; done; exec touch "$2" ;; esac\nexec /usr/bin/%s "$@"\n' \
      "$own" $tool | install -D /dev/stdin host/$tool
  done
  export CUDA_HOME=$PWD/toolkit CC=$PWD/host/gcc CXX=$PWD/host/g++ XDG_CACHE_HOME=$PWD PATH=$PWD/toolkit/bin:$PATH
}

# receives PROJECT TARGETS OPTION.. -- COMMAND..: the project is recognised, and nvcc gets just those targets.
receives() {
  stop_at_the_first_kernel
  if buildprep run "${@:3}" >log 2>&1; then fail "the build went on past its first kernel: $(cat log)"; fi
  [[ -s calls ]] || fail "nvcc got no kernel: $(tail -n 40 log)"
  has "$(cat log)" "building $1 in"
  is "$(grep -oP '(code=\[?|,)\Ksm_\w+' calls | sort -u | xargs)" "$2"
}

wheel=(wheel -v --no-build-isolation --no-deps --no-index --no-cache-dir ./source)

test_llama_cpp_python_turns_cuda_on_and_gets_the_list() {
  cp -r "$cache/llama-cpp-python" source
  receives llama-cpp-python 'sm_86 sm_89' --arch 'A10G, RTX 4090' -- "$cache/scikit/bin/pip" "${wheel[@]}"
}

test_llama_cpps_own_list_is_trimmed() {
  cp -r "$cache/llama-cpp-python/vendor/llama.cpp/." .
  receives llama-cpp sm_86 --arch 8.6 -- \
    sh -c 'cmake -B out -DGGML_CUDA=ON -DGGML_NATIVE=OFF -DGGML_CCACHE=OFF && cmake --build out -t ggml-cuda'
}

long_test_mamba_ssms_fixed_targets_and_threads_are_cut() {
  cp -r "$cache/mamba-ssm-2.3" source
  receives mamba-ssm sm_90 --arch H100 -- "$cache/torch/bin/pip" "${wheel[@]}"
  is "$(grep -oP -- '--threads[ =]\K\d+' calls | tail -n 1)" 1
  as_in_the_manual docs/targets.md . "$(cat log)"
}

long_test_causal_conv1d_keeps_the_target_that_serves_the_gpu() {
  cp -r "$cache/causal-conv1d-1.5" source
  receives causal-conv1d sm_80 --arch 8.6 -- "$cache/torch/bin/pip" "${wheel[@]}"
  as_in_the_manual README.md ': building |: each file' "$(cat log)"
}

long_test_deepspeed_gets_a_list_that_it_can_parse_and_builds_its_operators() {
  cp -r "$cache/deepspeed" source
  export DS_BUILD_OPS=0 DS_BUILD_FUSED_ADAM=1
  receives deepspeed 'sm_80 sm_90' --arch 8.0 9.0a -- "$cache/torch/bin/pip" "${wheel[@]}"
}

long_test_natten_builds_its_kernels_with_no_gpu_in_sight() {
  cp -r "$cache/natten" source
  receives natten 'sm_80' --arch A100 -- "$cache/torch/bin/pip" "${wheel[@]}"
}
