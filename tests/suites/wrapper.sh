# shellcheck shell=bash disable=SC2154,SC2016,SC2317,SC2086
# The hook's way into each build system, with the real nvcc.

# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
need_venv meson meson

makefile() { printf 'a.o: a.cu\n\t%s %s --threads 4 -c a.cu\n' "$1" "$three" >Makefile; }

test_make_reaches_it_by_variable_by_path_and_through_ccache() {
  kernels a
  for nvcc in '$(CUDA_HOME)/bin/nvcc' nvcc 'ccache $(CUDA_HOME)/bin/nvcc'; do
    makefile "$nvcc"
    run --arch 'RTX 3090' -- make -B
    is "$(targets_of a.o) $(reported .built_archs)" 'sm_80 ["8.0"]'
  done
  # ccache must not have kept the trimmed object under the whole list.
  make -B
  is "$(targets_of a.o)" 'sm_75 sm_80 sm_90'
}

test_cmake_reaches_it_beside_a_launcher_and_its_folder_works_afterwards() {
  kernels a b
  printf 'cmake_minimum_required(VERSION 3.23)\nproject(p CUDA)\nadd_library(p SHARED a.cu b.cu)
set_target_properties(p PROPERTIES CUDA_ARCHITECTURES "75-real;80-real;90-real" CUDA_SEPARABLE_COMPILATION ON)\n' >CMakeLists.txt
  export CUDAFLAGS=-L$CUDA_HOME/lib
  CMAKE_CUDA_COMPILER_LAUNCHER=ccache run --arch 9.0 -- sh -c 'cmake -GNinja -B out && cmake --build out'
  is "$(targets_of out/CMakeFiles/p.dir/a.cu.o) $(targets_of out/libp.so) $(reported .built_archs)" 'sm_90 sm_90 ["9.0"]'
  run --arch 8.0 -- cmake --build out
  is "$(targets_of out/libp.so)" sm_80
  cmake --build out -t CMakeFiles/p.dir/a.cu.o
  is "$(targets_of out/CMakeFiles/p.dir/a.cu.o)" 'sm_75 sm_80 sm_90'
}

test_a_makefiles_own_default_for_nvcc_holds() {
  printf '#ifndef WIDE\n#error\n#endif\n' >a.cu
  makefile '$(NVCC)'
  sed -i '1i NVCC ?= nvcc -DWIDE' Makefile
  run --arch 8.0 -- make
  is "$(reported .built_archs)" '["8.0"]'
}

test_relocatable_code_is_trimmed_with_its_device_link_and_the_folder_names_nothing_of_buildprep() {
  echo '__device__ int f() { return 1; }' >a.cu
  echo 'extern __device__ int f(); __global__ void k(int *x) { *x = f(); }' >b.cu
  printf 'cmake_minimum_required(VERSION 3.23)\nproject(p CUDA)\nadd_library(p SHARED a.cu b.cu)
set_target_properties(p PROPERTIES CUDA_ARCHITECTURES "80-real;90-real" CUDA_SEPARABLE_COMPILATION ON)
target_link_options(p PRIVATE $<DEVICE_LINK:-Werror=all-warnings>)\n' >CMakeLists.txt
  CUDACXX=$CUDA_HOME/bin/nvcc CUDAFLAGS=-L$CUDA_HOME/lib run --arch 9.0 -- sh -c 'cmake -GNinja -B out && cmake --build out'
  is "$(targets_of out/libp.so)" sm_90
  # The toolkit itself is under buildprep-tests.
  exits 1 '' grep -rlP 'buildprep(?!-tests)' out
}

test_a_folder_that_was_configured_for_one_list_builds_for_another() {
  kernels a
  printf 'cmake_minimum_required(VERSION 3.23)\nproject(p CUDA)\nadd_library(p a.cu)\n' >CMakeLists.txt
  export CUDAFLAGS=-L$CUDA_HOME/lib
  run --arch 8.0 -- sh -c 'cmake -GNinja -B out && cmake --build out'
  run --arch 9.0 -- cmake --build out
  is "$(targets_of out/libp.a)" sm_90
}

test_all_means_the_targets_of_the_toolkit_that_the_build_chooses() {
  kernels a
  # Only CUDA 12 has sm_70.
  CUDA_HOME=$cache/cuda-13.0 run --no-check --arch 7.0 -- "$cache/cuda-12.8/bin/nvcc" -w -arch=all -c a.cu
  is "$(targets_of a.o)" sm_70
}

test_meson_reaches_it() {
  kernels a
  echo "project('p', 'cuda')
static_library('p', 'a.cu', cuda_args: '$three'.split())" >meson.build
  LDFLAGS=-L$CUDA_HOME/lib run --arch 7.5 -- sh -c "$cache/meson/bin/meson setup out && ninja -C out"
  is "$(targets_of out/libp.a.p/a.cu.o)" sm_75
  lacks "$(reported .artifacts)" meson-private
}

test_a_ninja_file_that_names_its_own_nvcc_is_trimmed_and_follows_a_new_list() {
  kernels a
  ninja_project "$three" a
  for list in 8.0 9.0; do
    run --arch $list -- ninja
    is "$(targets_of all.so)" "sm_${list/./}"
  done
}

test_each_policy_and_a_file_for_hopper_alone() {
  kernels a
  exits 1 'a.o cannot run on 8.0' run --arch 8.0 -- nvcc -gencode arch=compute_90a,code=sm_90a -c a.cu
  is "$(targets_of a.o)" sm_90a
  run --arch 8.6,12.0 --arch-policy force -- nvcc $three -c a.cu
  is "$(targets_of a.o)" 'sm_120 sm_80'
  exits 0 'compiled for 7.5 9.0, which nobody asked for' run --arch 8.0 --arch-policy keep -- nvcc $three -c a.cu
  is "$(targets_of a.o)" 'sm_75 sm_80 sm_90'
}

test_no_valid_command_becomes_invalid_and_no_wanted_gpu_loses_its_code() {
  for toolkit in 12.8 13.0; do
    edits=$(python3 "$support/trim_cases.py" "$cache/cuda-$toolkit" "$([[ -n ${LONG:-} ]] && echo 200 || echo 8)" 40 2>warnings) || fail "$(tail -n 20 warnings)"
    holds "$edits > 50"
  done
}

test_an_inherited_list_is_only_advised_and_leaves_the_wrapper_out() {
  kernels a
  TORCH_CUDA_ARCH_LIST=9 run -- sh -c "env >variables; nvcc $three -c a.cu"
  lacks "$(cat variables)" BUILDPREP_HOOK_COMPILES
  is "$(reported .built_archs)" '["7.5","8.0","9.0"]'
  has "$(reported .advice)" 'buildprep run --arch 9.0'
}

test_threads_follow_ours_unless_the_user_has_set_them() {
  mkdir bin
  kernels a
  printf '#!/bin/sh\ncase "$*" in *a.cu*) echo "$@" >call ;; *) exec %s "$@" ;; esac\n' "$CUDA_HOME/bin/nvcc" >bin/nvcc
  chmod +x bin/nvcc
  makefile nvcc
  threads() { PATH=$PWD/bin:$PATH run --arch 8.0,9.0 -- "$@" make >&2 && grep -o -- '--threads.*' call; }
  is "$(threads)" '--threads 1'
  is "$(threads NVCC_THREADS=3)" '--threads 3'
  is "$(threads NVCC_PREPEND_FLAGS=-t2)" '--threads 2'
}

test_what_it_does_not_understand_passes_untouched() {
  kernels a
  is "$(run -q --arch 8.0 -- sh -c 'nvcc --version' 2>/dev/null)" "$(nvcc --version)"
  exits 1 'Unknown option' run --arch 8.0 -- nvcc --no-such-option a.cu
  exits 1 'expected' run --arch 8.0 -- nvcc a.cu -o
}

test_a_build_with_no_nvcc_or_no_ninja_is_pointed_out() {
  exits 0 'no nvcc ran' run --for natten -- true
  exits 0 'prebuilt wheel, or left its kernels for later; set MAMBA_FORCE_BUILD=TRUE' run --for mamba-ssm -- true
  exits 0 'ninja is not on PATH' env PATH= "$(command -v buildprep)" run --dry-run -- python setup.py build
}
