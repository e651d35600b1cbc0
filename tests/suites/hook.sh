# shellcheck shell=bash disable=SC2154,SC2016,SC2317,SC2086
# The hook beside programs that a preloaded library can harm, and beside the real compiler caches.

# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
need_conda sccache sccache

# is_unharmed COMMAND..: it prints what it does alone, as the build's command and when a shell starts it.
is_unharmed() {
  local alone
  alone=$("$@" 2>&1)
  is "$(buildprep run -q -- "$@" 2>&1)" "$alone"
  is "$(buildprep run -q -- sh -c '"$@"; exit' - "$@" 2>&1)" "$alone"
}

hello() { printf '#include <stdio.h>\n%s\nint main(void) { return puts("hello") < 0; }\n' "${1:-}" >hello.c; }

test_sanitized_programs_run() {
  export ASAN_OPTIONS=detect_leaks=0
  hello 'const char *__asan_default_options(void) { return "verbosity=0"; }'
  cc -fsanitize=address -o own-options hello.c
  is_unharmed ./own-options
  hello
  cc -fsanitize=undefined -o undefined hello.c
  is_unharmed ./undefined
  cc -fsanitize=address -o address hello.c
  cc -static -o launcher "$support/launcher.c"
  is_unharmed ./launcher ./address
}

test_32_bit_static_and_musl_programs_run() {
  need_apt libc6-dev-i386 lib32gcc-"$(cc -dumpversion)"-dev musl-tools
  hello
  cc -m32 -o narrow hello.c
  cc -static -o static hello.c
  musl-gcc -o musl hello.c
  for program in narrow static musl; do is_unharmed ./$program; done
}

test_a_musl_program_hands_nvcc_to_the_wrapper() {
  need_apt musl-tools
  kernels a
  echo 'int main(int count, char **words) { return execvp(words[1], words + 1); }' >exec.c
  musl-gcc -include unistd.h -o musl exec.c
  cc -static -o sccache "$support/launcher.c"
  run --arch 8.0 -- ./musl ./sccache "$CUDA_HOME/bin/nvcc" $three -c a.cu
  is "$(targets_of a.o)" sm_80
}

test_it_works_on_glibc_2_17() {
  need_conda glibc-2.17 --no-deps sysroot_linux-64=2.17
  local root=$cache/glibc-2.17/x86_64-conda-linux-gnu/sysroot
  kernels a
  echo 'int main(int count, char **words) { return execvp(words[1], words + 1); }' >exec.c
  cc --sysroot "$root" -B "$root/usr/lib64" -include unistd.h -o old exec.c -L "$root/lib64" \
    "-Wl,--dynamic-linker=$root/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$root/lib64"
  has "$(ldd old)" "$root/lib64/libc.so.6"
  cc -static -o sccache "$support/launcher.c"
  exits 0 '' run --arch 8.0 -- ./old ./sccache "$CUDA_HOME/bin/nvcc" $three -c a.cu
  lacks "$output" ld.so
  is "$(targets_of a.o)" sm_80
}

test_another_preload_keeps_working_and_so_does_the_hook() {
  need_apt fakeroot
  kernels a
  is "$(run -q --arch 8.0 -- fakeroot sh -c "nvcc $three -c a.cu; chown 123 a.o; stat -c %u a.o" 2>&1)" 123
  is "$(targets_of a.o)" sm_80
}

test_no_cache_keeps_a_trimmed_object_under_the_whole_command() {
  kernels a
  export SCCACHE_DIR=$PWD/sccache-store SCCACHE_SERVER_UDS=$PWD/socket PATH=$PATH:$cache/sccache/bin
  trap 'sccache --stop-server' EXIT
  mkdir links
  ln -s "$(command -v ccache)" links/nvcc
  for nvcc in 'ccache nvcc' 'sccache nvcc' links/nvcc; do
    run --arch 8.0 -- sh -c "$nvcc $three -c a.cu -o a.o"
    is "$nvcc: $(targets_of a.o)" "$nvcc: sm_80"
    $nvcc $three -c a.cu -o a.o
    is "$nvcc: $(targets_of a.o)" "$nvcc: sm_75 sm_80 sm_90"
  done
}

test_a_cache_in_front_of_a_script_of_another_name_gets_the_whole_object() {
  kernels a
  printf '#!/bin/sh\nexec nvcc "$@"\n' | install /dev/stdin my-compiler
  exits 0 'ccache had already made its key' run --arch 8.0 -- ccache ./my-compiler $three -c a.cu
  is "$(targets_of a.o)" 'sm_75 sm_80 sm_90'
}

test_valgrind_and_a_debugger_see_a_builder_start_once() {
  need_apt valgrind gdb
  printf 'all: ; @echo made\n' >Makefile
  exits 0 made timeout 120 buildprep run -- valgrind -q --tool=none --trace-children=yes make
  exits 0 'getcwd (' buildprep run -- gdb -q -batch -ex 'set breakpoint pending on' -ex 'break getcwd' -ex run make
}

test_the_real_builders_get_the_raised_count() {
  need_venv builder setuptools wheel python-dotenv
  printf 'all: ; @echo "$(filter -j%%,$(MAKEFLAGS)) $$MAX_JOBS" >seen\n' >Makefile
  printf 'import os, setuptools\nos.system(f"make -j{os.environ[%s]}")\nsetuptools.setup(name="p")\n' "'MAX_JOBS'" >setup.py
  for build in 'make -j$MAX_JOBS' "$cache/builder/bin/pip wheel -q --no-build-isolation ."; do
    rm -f seen
    run --cpus 2 --job-memory 100M --no-check -- sh -c "$build"
    is "$(cat seen)" '-j6 2'
  done
}
