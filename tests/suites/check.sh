# shellcheck shell=bash disable=SC2154,SC2016,SC2317,SC2086,SC2046
# `check` beside cuobjdump, on what nvcc 12 and 13 write.

# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
need_apt zip gcc-mingw-w64-x86-64-win32
need_cuobjdump

gencodes() { for code; do echo "-gencode arch=compute_${code#*_},code=$code"; done; }

code_in() { buildprep check --json "$1" | jq -r '.artifacts[0].targets[]' | sort | xargs; }

# cuobjdump's lists leave the `f` suffix out, and its dump of the headers has it.
code_by_cuobjdump() {
  "$cache/cuobjdump/bin/cuobjdump" --all-fatbin "$1" |
    awk '/^Fatbin elf/ { form = "sm" } /^Fatbin ptx/ { form = "compute" } /^arch = / { sub("sm", form, $3); print $3 }' | sort -u | xargs
}

# agrees FILE CODE..
agrees() {
  is "$(code_in "$1")" "$(printf '%s\n' "${@:2}" | sort | xargs)"
  is "$(code_in "$1")" "$(code_by_cuobjdump "$1")"
}

test_cuda_12_in_every_container_plain_and_compressed() {
  kernels a
  codes=(sm_75 sm_90a compute_80)
  nvcc $(gencodes "${codes[@]}") -Xcompiler -fPIC -c a.cu --no-compress -o plain.o &
  nvcc $(gencodes "${codes[@]}") -Xcompiler -fPIC -c a.cu -Xfatbin -compress-all -o lz4.o
  wait $!
  ar rc libk.a lz4.o
  g++ -shared lz4.o -o libk.so
  strip libk.so
  echo 'int main() {}' >main.cpp
  g++ main.cpp plain.o -L"$CUDA_HOME/lib" -lcudart_static -o program
  for file in plain.o lz4.o libk.a libk.so program; do agrees $file "${codes[@]}"; done
  zip -q k.whl libk.so
  is "$(code_in k.whl)" "$(code_in libk.so)"

  # No MSVC runs here, so the same fat binary goes into a DLL under the name that MSVC's linker gives its section.
  objcopy -O binary -j .nv_fatbin lz4.o k.fatbin
  printf '.section .nv_fatb,"dr"\n.incbin "k.fatbin"\n' >k.s
  x86_64-w64-mingw32-gcc -shared k.s -o k.dll
  is "$(code_in k.dll)" "$(code_in libk.so)"
}

test_cuda_13_with_families_and_zstd() {
  kernels a
  codes=(sm_86 sm_100f sm_120a compute_90)
  "$cache/cuda-13.0/bin/nvcc" $(gencodes "${codes[@]}") -c a.cu -Xfatbin -compress-all --compress-mode=size &
  "$cache/cuda-13.0/bin/nvcc" $(gencodes "${codes[@]}") -dc a.cu -o relocatable.o
  wait $!
  for file in a.o relocatable.o; do agrees $file "${codes[@]}"; done
  exits 0 '' buildprep check a.o --arch 8.6,8.9,9.0,10.3,12.0,12.1
  exits 1 'cannot run on 8.0 8.7' buildprep check a.o --arch 8.0,8.7
}

test_the_empty_module_that_nvcc_links_in_is_not_code() {
  kernels a
  nvcc $(gencodes sm_90a) -Xcompiler -fPIC -c a.cu
  nvcc -shared a.o -L"$CUDA_HOME/lib" -o libk.so
  has "$(code_by_cuobjdump libk.so)" sm_52
  exits 1 'holds only sm_90a' buildprep check libk.so --arch 5.2
}

test_neither_is_the_device_runtime_nor_a_target_that_only_the_device_link_named() {
  echo '__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); }' >a.cu
  for toolkit in "$cache"/cuda-{12.8,13.0}; do
    "$toolkit/bin/nvcc" $(gencodes sm_80) -Xcompiler -fPIC -dc a.cu
    "$toolkit/bin/nvcc" $(gencodes sm_80 sm_90) -shared a.o -L"$toolkit/lib" -o libk.so
    has "$(code_by_cuobjdump libk.so)" sm_120
    is "$(code_in libk.so)" sm_80
  done
}

test_a_folders_links_are_followed_and_no_library_counts_twice() {
  kernels a
  nvcc $(gencodes sm_90) -c a.cu
  mkdir lib
  ln -s ../a.o lib/k.so.1
  ln -s k.so.1 lib/k.so
  ln -s gone lib/broken.so
  exits 1 'lib: 1 module, for sm_90' buildprep check lib --arch 8.0
}

test_nvidias_own_library() {
  library=$(realpath "$CUDA_HOME/lib/libcusolverMg.so")
  is "$(code_in "$library")" "$(code_by_cuobjdump "$library")"
}

long_test_torchs_own_libraries() {
  need_causal_conv1d
  for library in "$cache"/torch/lib/python*/site-packages/torch/lib/libtorch_cuda*.so; do
    is "$(code_in "$library")" "$(code_by_cuobjdump "$library")"
  done
}
