# shellcheck shell=bash disable=SC2154,SC2016,SC2317,SC2086
# Deadlines and shards, with the real nvcc under the real builders.

# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
need_venv setuptools pip setuptools wheel
one='-arch=sm_80'

# slow_host PATTERN: a host compiler that waits, in the calls that match, for as long as the file `slow` is there.
slow_host() {
  touch slow
  printf '#!/bin/sh\ncase "$*" in %s) touch "%s/began"; while [ -e "%s/slow" ]; do sleep 0.1; done ;; esac\nexec g++ "$@"\n' "$1" "$PWD" "$PWD" |
    install /dev/stdin host-g++
}

makefile() { printf 'all.a: %s\n\tar rc $@ $^\n%%.o: %%.cu\n\tnvcc %s $(FLAGS) -c $<\n' "$(printf '%s.o ' "$@")" $one >>Makefile; }

test_shards_are_disjoint_leave_nothing_behind_and_merge_by_copying() {
  kernels a b c d e
  ninja_project $one a b c d e
  local shares=''
  for shard in 1 2 3; do
    exits 0 "shard $shard/3 is done" run --cache kept-$shard --shard $shard/3 -- ninja -j1
    as_in_the_manual docs/deadlines-and-shards.md ': shard |this shard' "$output"
    lacks "$output" FAILED
    absent all.so
    is "$(find . -maxdepth 1 -name '*.o' | wc -l) $(reported '.cache.misses + .cache.left')" "$(reported .cache.misses) 5"
    shares+=$(reported .cache.misses)
    rm ./*.o
    cp -r kept-$shard/. kept
  done
  is "$(fold -w1 <<<"$shares" | sort | xargs)" '1 2 2'
  exits 0 '' run --cache kept -- ninja
  as_in_the_manual docs/cache.md ': cache: ' "$output"
  is "$(reported '[.cache.hits, .cache.misses]') $(nm -C all.so | grep -c ' T [a-e](float')" '[5,0] 5'
  # The shards' lessons are now one profile.
  is "$(find kept/v2/{profiles,lessons} -type f | cut -d/ -f3)" profiles
}

test_shards_under_make_get_past_its_job_count_and_a_feature_test_has_its_true_answer() {
  kernels a b c d e f g
  echo '#include <no_such_library.h>' >have_library.cu
  echo "FLAGS := \$(shell nvcc $one -c have_library.cu 2>/dev/null && echo -DHAVE_LIBRARY)" >Makefile
  makefile a b c d e f g
  local compiled=0
  for shard in 1 2; do
    exits 0 "shard $shard/2 is done" run --cache kept-$shard --shard $shard/2 -- make -B -j2
    lacks "$output" HAVE_LIBRARY
    compiled=$((compiled + $(reported .cache.misses)))
    absent all.a
  done
  is $compiled 7
}

test_a_shard_gets_past_a_pool_of_the_ninja_files_own() {
  kernels a b c d
  ninja_project $one a b c d
  sed -i 's/^rule cuda_compile$/pool compile\n depth = 1\n&\n pool = compile/' build.ninja
  for shard in 1 2; do
    rm -f ./*.o
    exits 0 'with 2 compiles in the cache' run --cache kept-$shard --shard $shard/2 -- ninja
  done
}

test_a_serial_build_is_told_that_shards_cannot_help() {
  kernels a b c d
  makefile a b c d
  exits 0 'shards cannot help this build' run --cache kept --shard 1/4 -- make
  is "$(ar t all.a | wc -l)" 4
}

test_an_error_in_any_file_that_a_shard_compiled_fails_it() {
  kernels a b
  ninja_project $one a b
  echo 'this is no C++' >host.cpp
  for flags in '' --coverage; do
    printf 'rule cxx%s\n command = g++ %s -c $in -o $out\nbuild host%s.o: cxx%s host.cpp\n' "$flags" "$flags" "$flags" "$flags" >>build.ninja
    exits 1 'host.cpp:1' run --cache kept --shard 1/2 -- ninja all.so "host$flags.o"
  done
}

test_a_shard_that_is_done_takes_what_a_slow_one_has_not_begun() {
  for folder in quick slow-one; do (mkdir $folder && cd $folder && kernels a b c d e f && ninja_project "$one -ccbin ../host-g++" a b c d e f); done
  slow_host '*cudafe1*'
  # The cache would go by a script's working folder, by any other variable, and by the contents of a file that it tests.
  sed -i 's/^case/[ -n "$BUILDPREP_TEST_SLOW" ] \&\& case/' host-g++
  rm slow && mkdir slow
  (cd slow-one && BUILDPREP_TEST_SLOW=1 run --cache ../kept --cpus 1 --shard 2/2 -- ninja) &
  eventually test -e began
  (cd quick && exits 0 'with 5 compiles in the cache; it left 1' run --cache ../kept --shard 1/2 -- ninja)
  rmdir slow
  wait $!
  is "$(jq .cache.misses slow-one/r.json)" 1
}

test_a_deadline_keeps_what_is_finished_and_the_same_command_carries_on() {
  kernels a b c
  slow_host '*_b.cudafe1*'
  ninja_project "$one -ccbin $PWD/host-g++" a b c
  run --cache kept -- ninja a.o c.o
  rm a.o
  exits 75 '1 compile in the cache and 1 known to be left' run --cache kept --deadline 4s -- ninja
  is "$(reported .status)" '"unfinished"'
  absent all.so b.o
  rm slow a.o
  run --cache kept --deadline 1h -- ninja
  is "$(reported '[.cache.hits, .cache.misses]')" '[1,1]'
  present all.so
}

test_a_compile_that_is_known_to_take_too_long_waits_until_nothing_else_is_new() {
  kernels a b
  ninja_project $one a b
  echo '{"version":2,"projects":{"torch":{"cicc":{"b 80":[100,50,1000,7200000,0]}}}}' >profile.json
  local build=(env CI_JOB_STARTED_AT="$(TZ=CET-1 date -d '2 hours ago' +%FT%T%:z)"
    buildprep run --cache kept --profile profile.json --deadline 3h --deadline-from job -- ninja)
  exits 75 '1 compile in the cache and 1 known to be left, about 2 h' "${build[@]}"
  as_in_the_manual docs/deadlines-and-shards.md 'the deadline' "$output"
  absent b.o all.so
  exits 0 '' "${build[@]}"
  present all.so
}

test_a_link_that_is_cut_leaves_no_library_and_a_lock_is_released() {
  echo 'int answer(void) { return 42; }' >a.c
  mkdir tools
  # The linker has its output open while it waits for this.
  printf '#!/bin/sh\ncase "$*" in *ltrans*) touch linking; sleep 60 ;; esac\nexec as "$@"\n' | install /dev/stdin tools/as
  gcc -flto -fPIC -c a.c
  printf 'import os, subprocess\nopen("lock", "x")\ntry: subprocess.run("gcc -flto -shared -Btools a.o -o a.so".split())\nfinally: os.remove("lock")\n' >build.py
  # A script's background job ignores SIGINT.
  exits 75 '' sh -c 'buildprep run --cache kept --deadline 8s -- python3 build.py & wait $!'
  present linking
  absent a.so lock
}

test_a_lifted_ninja_keeps_to_its_count_after_run_is_killed() {
  kernels a b c d
  slow_host '*cudafe1*'
  sed -i 's/touch "[^"]*"/echo >>begun/' host-g++
  ninja_project "$one -ccbin $PWD/host-g++" a b c d
  buildprep run --cache kept --shard 1/1 -- sh -c 'ninja -j1; touch over' &
  eventually test -e begun
  kill -KILL $!
  has_two() { [[ $(wc -l <begun) -ge 2 ]]; }
  eventually has_two
  # The one that was admitted, and one in the only slot. The others would have got as far by now.
  sleep 2
  is "$(wc -l <begun)" 2
  rm slow
  eventually test -e over
  present all.so
}

# One library of three kernels and a host file, for each builder.
write_project() {
  kernels a b c
  echo 'int host() { return 7; }' >host.cpp
  printf 'lib.so: a.o b.o c.o host.o\n\tg++ -shared $^ -o $@\n%%.o: %%.cu\n\tnvcc %s -Xcompiler -fPIC -c $<\nhost.o: host.cpp\n\tg++ -fPIC -c $<\n' $one >Makefile
  printf 'cmake_minimum_required(VERSION 3.18)\nproject(p CXX CUDA)\nadd_library(p SHARED a.cu b.cu c.cu host.cpp)\n' >CMakeLists.txt
  cat >setup.py <<PY
import subprocess
from setuptools import Extension, setup
objects = [name + ".o" for name in "abc"]
for name in objects:
    subprocess.run(["nvcc", "$one", "-Xcompiler", "-fPIC", "-c", name[0] + ".cu"], check=True)
setup(name="p", version="1", ext_modules=[Extension("p", ["host.cpp"], extra_objects=objects)])
PY
}

test_a_shard_that_configures_cmake_too_compiles_only_its_share() {
  write_project
  export CUDAFLAGS=-L$CUDA_HOME/lib CUDAARCHS=80-real CUDAHOSTCXX=/usr/bin/g++
  exits 0 'shard 1/3 is done' run --cache kept --shard 1/3 -- sh -c 'cmake -GNinja -B out && cmake --build out'
  is "$(reported .cache.left)" 2
}

# A library's machine code for the GPU, and the names that it exports.
code_of() {
  local cubin
  "$cache/cuda-12.8/bin/cuobjdump" -xelf all "$1" >/dev/null
  for cubin in *.cubin; do
    readelf -SW "$cubin" 2>/dev/null | grep -o '\.text\.[^ ]*' | xargs -rI{} readelf -x {} "$cubin" 2>/dev/null || true
  done | sort
  rm ./*.cubin
  nm -CD --defined-only "$1" | cut -c18-
}

test_builds_that_are_stopped_at_seeded_moments_end_with_the_code_of_a_plain_one() {
  RANDOM=2026
  export CUDAFLAGS=-L$CUDA_HOME/lib CUDAARCHS=80-real CUDAHOSTCXX=/usr/bin/g++
  local -A commands=([make]='make -j2' [cmake]='cmake --build out'
    [pip]="$cache/setuptools/bin/pip wheel -q --no-index --no-build-isolation --no-deps --no-cache-dir . && python3 -m zipfile -e *.whl out")
  local builder folder status milliseconds stops
  for builder in make cmake pip; do
    for folder in plain stopped; do
      mkdir -p $builder/$folder
      (cd $builder/$folder && write_project && if [[ $builder == cmake ]]; then cmake -GNinja -B out >/dev/null; fi)
    done
    (cd $builder/plain && sh -c "${commands[$builder]}" && code_of "$(find . -maxdepth 2 -name '*.so')" >../expected)
    cd $builder/stopped || exit
    # Each run may take longer than the last, so the build ends however busy the machine is.
    for ((stops = 0, status = 75, milliseconds = 200; status == 75; stops++, milliseconds += milliseconds * (RANDOM % 60) / 100)); do
      status=0
      run --no-check --cache ../kept --deadline ${milliseconds}ms -- sh -c "${commands[$builder]}" 2>log || status=$?
    done
    is "$builder $status" "$builder 0"
    holds 'stops > 2'
    is "$(code_of "$(find . -maxdepth 2 -name '*.so')")" "$(cat ../expected)"
    cd ../..
  done
}

test_a_deadline_gives_a_threads_feature_test_no_answer() {
  kernels probe
  slow_host '*probe.cu*'
  cat >configure.py <<PYTHON
import concurrent.futures, pathlib, subprocess
def probe():
    status = subprocess.run("nvcc $one -ccbin $PWD/host-g++ -c probe.cu".split()).returncode
    pathlib.Path("answer").write_text(str(status))
with concurrent.futures.ThreadPoolExecutor() as pool:
    pool.submit(probe).result()
PYTHON
  exits 75 'the deadline came' run --cache kept --deadline 4s -- python3 configure.py
  absent answer
}

test_make_removes_its_half_written_target_although_its_reader_has_gone() {
  # `true` is a tee that has died of the interrupt before make could print its message.
  printf 'table.h:\n\techo half >$@; sleep 60\n' >Makefile
  exits 75 'the deadline came' run --cache kept --deadline 3s -- bash -c 'make -s 2>&1 | true'
  absent table.h
}
