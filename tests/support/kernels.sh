# shellcheck shell=bash disable=SC2154,SC2034
# Small CUDA projects, for the suites that run the real nvcc behind the wrapper.

need_apt jq g++ make ninja-build cmake ccache
need_cuda_12
need_cuda_13
need_release
export CUDA_HOME=$cache/cuda-12.8 CUDA_VISIBLE_DEVICES='' XDG_CACHE_HOME=. CCACHE_DIR=ccache
unset TORCH_CUDA_ARCH_LIST MAX_JOBS
PATH=$CUDA_HOME/bin:$PATH
three='-gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90'

kernels() { for name; do echo "__global__ void $name(float *x) { x[threadIdx.x] *= 2; }" >"$name.cu"; done; }

targets_of() { "$cache/cuda-12.8/bin/cuobjdump" --list-elf "$1" | grep -o 'sm_[0-9a-z]*' | sort -u | xargs; }

# run OPTION.. -- COMMAND..: leaves a report for `reported`.
run() { buildprep run --report r.json "$@"; }

reported() { jq -c "$1" r.json; }

# ninja_project FLAGS NAME..: as torch writes one, with a library of all the objects.
ninja_project() {
  local name
  {
    echo "nvcc = $CUDA_HOME/bin/nvcc"
    # shellcheck disable=SC2016
    printf 'rule cuda_compile\n command = $nvcc %s -Xcompiler -fPIC -c $in -o $out\nrule link\n command = g++ -shared *.o -o $out\n' "$1"
    for name in "${@:2}"; do echo "build $name.o: cuda_compile $name.cu"; done
    echo "build all.so: link $(printf '%s.o ' "${@:2}")"
  } >build.ninja
}
