# shellcheck shell=bash disable=SC2154,SC2016,SC2317,SC2086
# The compile cache, with the real nvcc 12 and 13.

# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
one='-arch=sm_80'

# compiles OUTCOME ARGUMENT..: nvcc with these arguments is a hit, a miss, or bypasses the cache.
compiles() {
  run --cache "${kept:-kept}" -- "$CUDA_HOME/bin/nvcc" "${@:2}" >stdout 2>stderr || fail "$(cat stderr)"
  is "$(reported '.cache | {hits, misses, bypassed} | with_entries(select(.value > 0))') ${*:2}" "{\"$1\":1} ${*:2}"
}

both_toolkits() { for cuda in 12.8 13.0; do (mkdir $cuda && cd $cuda && CUDA_HOME=$cache/cuda-$cuda "$1"); done; }

traps_of_contents() {
  mkdir first second
  printf '#include <value.h>\n#if __CUDA_ARCH__ == 900\n#include "hopper.h"\n#endif\n#ifdef __CUDACC_RDC__\n#include "rdc.h"\n#endif
#if __has_include("optional.h")\nint optional;\n#endif\nint host() { return VALUE; }\n' >a.cu
  echo '#define VALUE 1' >second/value.h
  touch hopper.h rdc.h
  echo '-Ifirst -Isecond' >options
  local flags=(-gencode 'arch=compute_80,code=sm_80' -gencode 'arch=compute_90,code=compute_90' -optf options -c a.cu)
  compiles misses "${flags[@]}"
  compiles hits "${flags[@]}" --threads 2 -o elsewhere.o -I/no/such/python
  for edit in 'echo "int h;" >hopper.h' 'echo "#define VALUE 2" >first/value.h' 'touch optional.h' 'echo -DB >>options' \
    'export NVCC_APPEND_FLAGS=-DC' 'export NVCC_PREPEND_FLAGS=-lineinfo' 'export PTXAS_FLAGS=-O1'; do
    eval "$edit"
    compiles misses "${flags[@]}"
  done
  compiles misses "${flags[@]}" -rdc=true
  compiles hits "${flags[@]}" -rdc=true
  compiles misses "${flags[@]}" -rdc=true -o other.o
  echo 'int r;' >rdc.h
  compiles misses "${flags[@]}" -rdc=true
}

test_every_change_that_could_matter_is_a_miss() { both_toolkits traps_of_contents; }

traps_that_bypass() {
  kernels a
  echo 'const char *when = __TIME__;' >when.cu
  compiles bypassed $one -c when.cu
  has "$(cat stderr)" '1 bypassed the cache: when.cu uses __DATE__, __TIME__ or __TIMESTAMP__'
  for flags in --keep '--time t.csv' '-Xcompiler --coverage' '-Xcompiler=-O2,-march=native' -arch=native; do
    compiles bypassed $one -c a.cu $flags
  done
  compiles bypassed $one -E a.cu
  prints_nothing find kept/v2/objects -type f
}

test_what_cannot_be_cached_bypasses_with_its_reason() { both_toolkits traps_that_bypass; }

test_other_tools_are_a_miss() {
  kernels a
  compiles misses $one -c a.cu
  CUDA_HOME=$cache/cuda-13.0 compiles misses $one -c a.cu
  for level in 1 2; do
    printf '#!/bin/sh\nexec g++ "$@" -O%s\n' $level | install /dev/stdin host-g++
    compiles misses $one -c a.cu -ccbin "$PWD/host-g++"
  done
}

across_folders() {
  local kept=$PWD/kept folder flags
  for folder in one 'other place'; do
    mkdir -p "$folder/inc"
    touch "$folder/setup.py"
    echo '__global__ void k() { int unused; }' >"$folder/inc/k.h"
    echo '#include <k.h>' >"$folder/a.cu"
  done
  for listing in '-MD -MF a.d' '-MMD -MP' '-MD -MT target' -g; do
    for folder in one 'other place'; do
      cd "$folder" || exit
      read -ra flags <<<"$listing"
      flags+=("$one" -I"$PWD/inc" -c "$PWD/a.cu" -o 'a.o' -Xptxas -v)
      touch a.d
      "$CUDA_HOME/bin/nvcc" "${flags[@]}" 2>real.err
      cp a.d real.d
      rm a.o
      run --cache "$kept" -- "$CUDA_HOME/bin/nvcc" "${flags[@]}" 2>stderr
      cd ..
    done
    (
      cd 'other place' || exit
      is "$listing: $(reported .cache.hits)" "$listing: 1"
      cmp a.d real.d
      has "$(cat stderr)" "$(grep -v 'Compile time' real.err | head -n 5)"
      is "$(targets_of a.o)" sm_80
    )
  done
  has "$(readelf --debug-dump=info 'other place/a.o' | grep DW_AT_comp_dir)" "$PWD/other place"
}

test_device_code_alone_is_cached() {
  kernels a
  for kind in cubin ptx fatbin; do
    compiles misses $one -$kind a.cu
    mv a.$kind first
    compiles hits $one -$kind a.cu
    cmp a.$kind first
  done
}

test_what_only_the_tools_see_is_in_the_key() {
  printf '#define FEATURE "feature.h"\n#if __has_include(FEATURE)\nint feature;\n#endif\nasm(".include \\"table.s\\"");\nint NAME;\n' >a.cu
  echo 'old:' >table.s
  printf '#!/bin/sh\nexec g++ $MORE "$@"\n' | install /dev/stdin host-g++
  local flags=("$one" -ccbin "$PWD/host-g++" -Xcompiler '-Wa\,--noexecstack' -c a.cu)
  for edit in : 'echo new: >table.s' 'touch feature.h' 'export MORE=-DNAME=other'; do
    eval "$edit"
    compiles misses "${flags[@]}"
    compiles hits "${flags[@]}"
  done
}

test_clang_still_refuses_a_stale_precompiled_header_and_keeps_its_colours() {
  need_apt clang bsdutils
  echo 'typedef int T;' >p.h
  echo 'int v = sizeof(T); int f(void) { int unused; return 1; }' >a.c
  clang -x c-header p.h -o p.pch
  TERM=xterm exits 0 $'\e[0;1;35mwarning' run --cache kept -- script -qec 'clang -Wall -include-pch p.pch -c a.c' /dev/null
  exits 0 'warning: unused variable' run --cache kept -- clang -Wall -include-pch p.pch -c a.c
  is "$(reported .cache.hits)" 1
  echo 'typedef long T;' >p.h
  exits 1 'has been modified' run --cache kept -- clang -Wall -include-pch p.pch -c a.c
  absent a.o
}

test_clang_is_cached_across_folders_with_debug_information() {
  need_apt clang
  for folder in one other; do
    mkdir -p $folder/inc
    echo 'inline int value() { return 0; }' >$folder/inc/value.h
    printf '#include <value.h>\n#include <vector>\nint main() { return value(); }\n' >$folder/a.cpp
    (cd $folder && run --cache ../kept -- clang++ -g -MD -I"$PWD/inc" -c "$PWD/a.cpp")
  done
  rm -r one
  cd other || exit
  is "$(reported .cache.hits)" 1
  clang++ a.o -o program
  has "$(addr2line -e program "$(nm program | awk '$3 == "_Z5valuev" { print $1 }')")" "$PWD/inc/value.h"
  lacks "$(cat a.d)" /one/
}

test_it_hits_across_folders_with_the_real_dependency_file_and_warnings() { both_toolkits across_folders; }

test_a_damaged_entry_a_failure_or_an_edit_during_the_compile_gives_no_wrong_object() {
  kernels a
  compiles misses $one -c a.cu
  truncate -s -20 kept/v2/objects/*/*
  compiles misses $one -c a.cu
  compiles hits $one -c a.cu
  echo 'not C++' >bad.cu
  for _ in 1 2; do exits 2 'bad.cu(1): error' run --cache kept -- nvcc $one -c bad.cu; done

  printf '#include "value.h"\nint value = VALUE;\n' >b.cu
  echo '#define VALUE 1' >value.h
  printf '#!/bin/sh\ncase "$*" in *cudafe1*) [ -e edited ] || echo "#define VALUE 2" | tee edited >value.h ;; esac\nexec g++ "$@"\n' |
    install /dev/stdin host-g++
  compiles bypassed $one -c b.cu -ccbin "$PWD/host-g++"
  compiles misses $one -c b.cu -ccbin "$PWD/host-g++"
}

test_a_cache_that_cannot_be_written_costs_only_the_compile() {
  kernels a
  exits 0 'could not be kept' run --cache kept -- sh -c "rm -r kept/v2/objects; touch kept/v2/objects; nvcc $one -c a.cu"
  is "$(targets_of a.o)" sm_80
}

test_ccache_never_answers_for_it() {
  kernels a
  CCACHE_RECACHE=1 run --cache kept -- ccache nvcc $one -c a.cu
  is "$(reported .cache.misses) $(ccache --print-stats | awk '{ sum += $2 * ($1 ~ /miss|hit|recache/) } END { print sum }')" '1 0'
}

# The program's output shows every input, so a stale object cannot pass for a fresh one.
test_seeded_edits_give_what_a_fresh_compile_gives() {
  RANDOM=2026
  mkdir x y
  printf '#include <h.h>\n#include <stdio.h>\n#include "own.h"\nint main() { printf("%%d %%d %%d %%d", H, OWN, FLAG, 0); }\n' >a.cu
  echo '#define H 0' >y/h.h
  echo '#define OWN 0' >own.h
  local folders='-Ix -Iy' flag=0 hits=0 misses=0
  for _ in $(seq "$([[ -n ${LONG:-} ]] && echo 200 || echo 14)"); do
    value=$((RANDOM % 2))
    case $((RANDOM % 6)) in
      0) sed -i "s/FLAG, ./FLAG, $value/" a.cu ;;
      1) echo "#define OWN $value" >own.h && touch -d 2020-01-01 own.h ;;
      2) if ((value)); then echo '#define H 7' >x/h.h; else rm -f x/h.h; fi ;;
      3) if ((value)); then folders='-Iy -Ix'; else folders='-Ix -Iy'; fi ;;
      4) flag=$value ;;
    esac
    export NVCC_APPEND_FLAGS=-DFLAG=$flag
    run -q --cache kept -- nvcc $one $folders -c a.cu
    hits=$((hits + $(reported .cache.hits)))
    misses=$((misses + $(reported .cache.misses)))
    g++ a.o -L"$CUDA_HOME/lib" -lcudart_static -ldl -lrt -o cached
    g++ -x c++ $folders -DFLAG=$flag a.cu -o fresh
    is "$(./cached)" "$(./fresh)"
  done
  holds "hits >= 3 && misses >= 3"
}
