# shellcheck shell=bash disable=SC2154,SC2016,SC2317,SC2086
# What `run --arch` leaves behind, with the real pip, uv, make, ninja, CMake and nvcc.

# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
need_venv installers 'pip>=25' uv build 'setuptools>=70'
PATH=$cache/installers/bin:$PATH
unset "${!PIP_@}" "${!UV_@}"
export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1 UV_NO_CONFIG=1
two='-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90'
hopper='-gencode arch=compute_90a,code=sm_90a'

# package NAME FLAGS [DEPENDENCY]: a source folder, and its archive in the index.
package() {
  export XDG_CACHE_HOME=$PWD/caches PIP_FIND_LINKS=$PWD/index UV_FIND_LINKS=$PWD/index
  mkdir -p "$1-1" index
  (
    cd "$1-1" || exit
    kernels k
    echo "$2" >targets
    cp "$support/kernel_backend.py" .
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1\n%b' "$1" "${3:+Requires-Dist: $3\n}" >PKG-INFO
    printf '[build-system]\nrequires = []\nbuild-backend = "kernel_backend"\nbackend-path = ["."]\n' >pyproject.toml
  )
  tar czf "index/$1-1.tar.gz" "$1-1"
}

code_in() { buildprep check --json "$1" | jq -r '.artifacts[0].targets | join(" ")'; }

judged() { reported '[.artifacts[].path | split("/")[-1]] | join(" ")' | tr -d '"'; }

test_pips_cache_neither_gives_nor_takes_another_lists_wheel() {
  package demo "$two"
  run --arch H100 -- pip wheel -w hopper demo
  is "$(code_in hopper) $(reported '.artifacts[0].gpus[0] | [.arch, .share]')" 'sm_90 ["9.0",1]'
  pip wheel -w whole demo
  is "$(code_in whole)" 'sm_80 sm_90'
  run --arch A100 -- sh -c 'pip wheel -w ampere demo'
  is "$(code_in ampere)" sm_80
  exits 0 'Using cached demo-1-py3' run --arch H100 -- pip wheel -w again demo
  is "$(code_in again)" sm_90
  # pip keeps a wheel that is already in the folder, where it has one in its cache.
  exits 1 'cannot run on 9.0, since it holds only sm_80; it is from an earlier build' run --arch H100 -- pip wheel -w ampere demo
  pip cache remove demo
  prints_nothing find caches -name '*.whl'
  pip cache purge
  run --arch H100 -- pip wheel -w hopper demo
}

test_a_cache_that_the_command_names_keeps_no_trimmed_wheel_for_others() {
  package demo "$two"
  run --arch H100 -- pip wheel --cache-dir named -w a demo
  has "$(find named -name '*.whl')" named/wheels/for-gpus/for_9.0/
  run --arch H100 -- sh -c 'pip wheel --cache-dir=in-script -w b demo'
  prints_nothing find in-script -name '*.whl'
}

test_downloads_are_shared_between_lists_and_with_plain_installers() {
  package plain ''
  pip wheel -q --no-cache-dir -w served ./plain-1
  python3 -u "$support/wheel_index.py" served >requests &
  server=$!
  trap 'kill $server' EXIT
  eventually test -s requests
  index=$(head -n 1 requests)
  unset PIP_NO_INDEX PIP_FIND_LINKS UV_FIND_LINKS
  for installer in 'pip install --trusted-host 127.0.0.1' "uv pip install --python $cache/installers/bin/python"; do
    rm -rf a b c
    run --arch H100 -- $installer -i "$index" --target a plain
    downloads=$(grep -c 'GET .*whl' requests)
    run --arch A100 -- $installer -i "$index" --target b plain
    $installer -i "$index" --target c plain
    is "$(grep -c 'GET .*whl' requests)" "$downloads"
  done
}

test_uv_installs_and_builds_for_each_list_and_a_stale_install_fails() {
  package demo "$two"
  uv venv -q
  install=(uv pip install --no-index demo)
  run --arch H100 -- "${install[@]}"
  is "$(judged) $(code_in .venv)" 'demo-1.dist-info sm_90'
  exits 1 'uninstall it' run --arch A100 -- "${install[@]}"
  uv pip uninstall demo
  "${install[@]}"
  is "$(code_in .venv)" 'sm_80 sm_90'
  run --arch A100 -- "${install[@]}" --reinstall
  is "$(code_in .venv)" sm_80
  exits 1 'demo-1/dist/demo-1-py3-none-linux_x86_64.whl cannot run on 7.5' run --arch T4 -- uv build --wheel demo-1
}

test_a_dependency_is_judged_if_it_was_built_and_not_if_it_was_downloaded() {
  package fast "$hopper"
  package demo "$two" fast
  exits 1 'fast-1-py3-none-linux_x86_64.whl cannot run on 8.0' run --arch A100 -- pip wheel --no-cache-dir -w out ./demo-1
  is "$(reported '[.status, .exit_code, .diagnosis.cause]')" '["failure",1,"wrong_targets"]'
  mv out/fast*.whl index
  rm index/fast-1.tar.gz
  run --arch A100 -- pip wheel -w out ./demo-1
  is "$(judged)" demo-1-py3-none-linux_x86_64.whl
  run --arch A100 -- pip install --target site ./demo-1
  is "$(judged)" demo-1.dist-info
}

test_an_installed_package_of_another_list_fails_however_it_is_asked_for() {
  package fast "$two"
  package demo "$two" fast
  uv venv -q
  run --arch H100 -- uv pip install --no-index fast
  echo fast >requirements.txt
  for words in 'install -r requirements.txt' 'sync requirements.txt' 'install demo'; do
    exits 1 'fast-1.dist-info cannot run on 8.0, since it holds only sm_90; it is from an earlier build' \
      run --arch A100 -- uv pip $words --no-index
  done
  package other "$two"
  run --arch A100 -- uv pip install --no-index other
}

test_uv_is_followed_into_the_project_that_it_names() {
  package demo "$two"
  mkdir app
  printf '[project]\nname = "app"\nversion = "1"\ndependencies = ["demo"]\n' >app/pyproject.toml
  run --arch H100 -- uv sync --no-index --project app
  for option in --project --directory; do
    exits 1 'app/.venv/lib/' run --arch A100 -- uv sync --no-index $option app
  done
}

test_a_wheel_that_left_its_kernels_out_fails() {
  package demo ''
  exits 1 'since it holds no GPU code; no nvcc ran' run --arch H100 -- python -m build -n -w demo-1
  exits 0 'warning: demo-1/dist' run --arch H100 --no-check -- python -m build -n -w demo-1
  rm demo-1/k.cu
  run --arch H100 -- python -m build -n -w demo-1
}

# follows_the_list LIBRARY COMMAND..: the folder's sources are a.cu and b.cu, and their targets sm_80 and sm_90.
follows_the_list() {
  run --arch H100 -- "${@:2}"
  is "$(code_in "$1")" sm_90
  run --arch H100 -- "${@:2}"
  is "$(reported .built_archs) $(judged)" "[] ${1##*/}"
  echo '// edited' >>b.cu
  run --arch A100 -- "${@:2}"
  is "$(code_in "$1")" sm_80
  "${@:2}"
  is "$(buildprep check --json "$1" --arch 8.0,9.0 | jq -c '[.artifacts[0].gpus[].share]')" '[1,1]'
}

test_make_compiles_again_what_was_trimmed_for_another_list() {
  kernels a b
  printf 'libk.a: a.o b.o\n\tar rc $@ $^\n%%.o: %%.cu\n\tnvcc %s -c $<\n' "$two" >Makefile
  follows_the_list libk.a make -j2
}

test_so_does_make_where_it_deletes_the_objects() {
  kernels a b
  printf 'libk.a: a.o b.o\n\tar rc $@ $^\n%%.o: %%.cu\n\tnvcc %s -c $<\n.INTERMEDIATE: a.o b.o\n' "$two" >Makefile
  follows_the_list libk.a make -j2
}

test_so_does_ninja() {
  kernels a b
  ninja_project "$two" a b
  sed -i 's/^nvcc = .*/compiler = nvcc/; s/\$nvcc/$compiler/' build.ninja
  follows_the_list all.so ninja
}

test_so_does_ninja_where_it_trusts_its_log_over_the_files_times() {
  kernels a b
  ninja_project "$two" a b
  sed -i 's/^nvcc = .*/compiler = nvcc/; s/\$nvcc/$compiler/; s/^rule cuda_compile/&\n restat = 1/; 1i builddir = logs' build.ninja
  follows_the_list all.so ninja
}

test_so_does_cargo() {
  kernels a
  mkdir src && touch src/lib.rs
  printf '[package]\nname = "kernels"\nedition = "2021"\n[workspace]\n' >Cargo.toml
  echo 'fn main() { println!("cargo:rerun-if-changed=a.cu"); std::process::Command::new("sh").arg("compile").status().unwrap(); }' >build.rs
  echo "nvcc $two -c a.cu -o \$OUT_DIR/a.o" >compile
  run --arch H100 -- cargo build -q --offline --target-dir target
  is "$(code_in target/debug/build/*/out/a.o)" sm_90
  cargo build -q --offline --target-dir target
  is "$(code_in target/debug/build/*/out/a.o)" 'sm_80 sm_90'
}

test_so_does_make_where_it_generates_a_source_and_where_sources_are_from_1970() {
  kernels a b
  mv a.cu a.in
  touch -d '1 hour ago' a.in
  touch -d @1 b.cu
  printf 'libk.a: a.o b.o\n\tar rc $@ $^\n%%.o: %%.cu\n\tnvcc %s -c $<\na.o: a.in\n\tcp a.in a.cu && nvcc %s -c a.cu\n' "$two" "$two" >Makefile
  follows_the_list libk.a make -j2
}

test_a_library_that_one_recipe_compiles_and_links_follows_the_list() {
  kernels a
  printf 'libk.a: a.cu\n\tnvcc %s -c a.cu && ar rc $@ a.o\nhelp: ; true\n' "$two" >Makefile
  run --arch H100 -- make
  written=$(stat -c %y libk.a)
  run --arch A100 -- make help
  is "$(stat -c %y libk.a)" "$written"
  run --arch A100 -- make
  is "$(code_in libk.a)" sm_80
}

test_a_failed_check_fails_again_whatever_else_is_in_the_folder() {
  kernels a
  mkdir vendor
  nvcc $two -lib a.cu -o vendor/libother.a
  printf 'libk.a: a.cu\n\tnvcc -gencode arch=compute_80,code=sm_80 -lib a.cu -o $@\n' >Makefile
  for _ in 1 2; do exits 1 'libk.a cannot run on 9.0' run --arch H100 -- make; done
}

test_cmakes_install_is_judged_by_what_it_installed() {
  kernels a
  printf 'cmake_minimum_required(VERSION 3.23)\nproject(p CUDA)\nadd_library(p STATIC a.cu)\ninstall(TARGETS p)
set_target_properties(p PROPERTIES CUDA_ARCHITECTURES "80-real;90-real")\n' >CMakeLists.txt
  CUDAFLAGS=-L$CUDA_HOME/lib run --arch H100 -- sh -c 'cmake -G "Ninja Multi-Config" -B out && cmake --build out --config Release'
  run --arch A100 -- cmake --build out --config Debug
  exits 1 'site/lib/libp.a cannot run on 8.0' run --arch A100 -- cmake --install out --config Release --prefix site
  run --arch A100 -- cmake --install out --config Debug --prefix other
}

test_a_stamp_that_hides_another_lists_objects_fails_the_run() {
  kernels a
  printf 'libk.a: stamp\n\tar rc $@ a.o\nstamp: a.cu\n\tnvcc %s -c a.cu && touch $@\n' "$two" >Makefile
  run --arch H100 -- make
  exits 1 'libk.a cannot run on 8.0' run --arch A100 -- make
}

test_so_does_cmake_with_makefiles() {
  kernels a b
  printf 'cmake_minimum_required(VERSION 3.23)\nproject(p CUDA)\nadd_library(p STATIC a.cu b.cu)
set_target_properties(p PROPERTIES CUDA_ARCHITECTURES "80-real;90-real")\n' >CMakeLists.txt
  CUDAFLAGS=-L$CUDA_HOME/lib run --arch H100 -- cmake -B out
  follows_the_list out/libp.a cmake --build out -j2
}

test_cmake_does_not_hold_on_to_the_first_list_that_it_was_given() {
  kernels a
  printf 'cmake_minimum_required(VERSION 3.23)\nproject(p CUDA)\nadd_library(p STATIC a.cu)\n' >CMakeLists.txt
  for list in 9.0 8.0; do
    CUDAFLAGS=-L$CUDA_HOME/lib run --arch $list -- sh -c 'cmake -GNinja -B out && cmake --build out'
    is "$(targets_of out/libp.a)" "sm_${list/./}"
  done
}

test_setuptools_does_not_take_another_lists_extension_for_up_to_date() {
  kernels a b
  cat >setup.py <<PYTHON
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class WithNvcc(build_ext):
    def build_extensions(self):
        self.compiler.src_extensions.append(".cu")
        self.compiler._compile = lambda obj, src, *_: self.spawn(["nvcc", *"$two".split(), "-Xcompiler", "-fPIC", "-c", src, "-o", obj])
        super().build_extensions()

setup(name="demo", ext_modules=[Extension("k", ["a.cu", "b.cu"])], cmdclass={"build_ext": WithNvcc})
PYTHON
  for list in 9.0 8.0; do
    run --arch $list -- pip wheel --no-build-isolation -w $list .
    is "$(code_in $list)" "sm_${list/./}"
  done
  pip wheel --no-build-isolation -w whole .
  is "$(code_in whole)" 'sm_80 sm_90'

  # uv builds a source archive inside its cache, and keeps that build folder.
  rm -r build
  python -m build -q -n -s
  printf 'UV_CACHE_DIR=$PWD/own uv pip install -q --no-build-isolation --target $1 dist/*.tar.gz\n' >install.sh
  run --arch 9.0 -- sh install.sh trimmed
  sh install.sh plain
  is "$(code_in trimmed), $(code_in plain)" 'sm_90, sm_80 sm_90'
}

test_a_folder_that_was_built_for_another_gpu_without_buildprep_fails() {
  kernels a
  printf 'libk.a: a.o\n\tar rc $@ $^\na.o: a.cu\n\tnvcc %s -c a.cu\n' "$hopper" >Makefile
  make
  exits 1 'libk.a cannot run on 8.0' run --arch A100 -- make
  as_in_the_manual docs/checking.md '^buildprep: ' "$output"
}

test_a_library_for_one_gpu_may_stand_beside_one_for_all_and_a_copied_one_is_not_judged() {
  kernels a
  mkdir vendor
  nvcc -gencode arch=compute_75,code=sm_75 -lib a.cu -o vendor/libother.a
  run --arch 8.0,9.0 -- sh -c "cp vendor/libother.a . && nvcc $two -lib a.cu -o liball.a && nvcc $hopper -lib a.cu -o libfast.a"
  is "$(judged)" 'liball.a libfast.a'
  exits 1 'libnew.a cannot run on 8.0' run --arch 8.0,9.0 -- \
    sh -c "nvcc $two -lib a.cu -o liball.a && nvcc -arch=sm_90 -lib a.cu -o libnew.a"
}
