# shellcheck shell=bash disable=SC2154,SC2317,SC2016
# The wrapper, the cache, deadlines and shards under Wine: NVIDIA's nvcc.exe and ninja.exe, with a stand-in for MSVC.

need_apt jq
need_windows_cuda
built=$repository/target/x86_64-pc-windows-gnu/debug
msvc='Visual Studio/VC/Tools/MSVC/14.40/bin/Hostx64/x64'
export CUDA_HOME=Z:$cache/windows-cuda/nvidia/cu13 CUDA_VISIBLE_DEVICES='' XDG_CACHE_HOME=.
unset TORCH_CUDA_ARCH_LIST MAX_JOBS

run() { wine "$built/buildprep.exe" run --job-memory 100M --report r.json "$@"; }

reported() { jq -c "$1" r.json; }

# A file that changed in the last two seconds is not trusted to have stayed the same through its compile.
write() { mkdir -p "$(dirname "$1")" && echo "$2" >"$1" && touch -d '1 hour ago' "$1"; }

# project FLAGS NAME..: a ninja file as torch writes one, in this folder, with the tools beside it.
project() {
  local name
  mkdir -p "$msvc" 'Visual Studio/VC/Auxiliary/Build'
  touch "$msvc"/{c1,c1xx,c2}.dll 'Visual Studio/VC/Auxiliary/Build'/vcvars{all,64}.bat
  cp "$built/stand-in.exe" "$msvc/cl.exe"
  export WINEPATH="Z:$PWD/$msvc;Z:$cache/windows-cuda/bin"
  write 'my include/value.h' 'enum { VALUE = 41 };'
  {
    echo "nvcc = $CUDA_HOME/bin/nvcc.exe"
    echo 'rule cuda_compile'
    echo " command = \$nvcc -MD -MF \$out.d --use-local-env -Xcompiler /MD \"-Imy include\" $1 -c \$in -o \$out"
    printf ' depfile = $out.d\n deps = gcc\nrule link\n command = cmd /c type $in >$out\n'
    for name in "${@:2}"; do
      write "$name.cu" "#include \"value.h\""$'\n'"__declspec(__global__) void $name(int *p) { int idle; *p = VALUE; }"
      echo "build $name.obj: cuda_compile $name.cu"
    done
    echo "build all.dll: link $(printf '%s.obj ' "${@:2}")"
  } >build.ninja
}

counts='.cache | [.hits, .misses, .bypassed]'

test_only_the_asked_for_targets_are_built() {
  project '-gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=sm_90' a
  run --arch 9.0 -- ninja
  is "$(grep -a '^\.target' a.obj | tr -d '\r')" '.target sm_90'
  is "$(reported .built_archs)" '["9.0"]'
}

test_the_cache_hits_in_another_folder_and_never_after_an_edit() {
  mkdir first second && cd first || exit
  project -arch=sm_80 a
  run --cache ../cache -- ninja
  is "$(reported "$counts")" '[0,1,0]'
  cd ../second || exit
  project -arch=sm_80 a
  exits 0 'variable "idle" was declared' run --cache ../cache -- ninja
  is "$(reported "$counts")" '[1,0,0]'
  cmp a.obj ../first/a.obj

  # ninja knows of the header only from the dependency file that came with the hit.
  echo 'enum { VALUE = 42 };' >'my include/value.h'
  run --cache ../cache -- ninja
  has "$(cat a.obj)" 'VALUE = 42'
  write 'my include/value.h' 'enum { VALUE = 41 };'
  rm a.obj
  echo upgraded >"$msvc/c2.dll"
  run --cache ../cache -- ninja
  is "$(reported "$counts")" '[0,1,0]'
}

test_a_file_that_is_only_tested_for_counts() {
  project -arch=sm_80 a
  write 'my include/value.h' $'#has optional.h\nenum { VALUE = HAS };'
  run --cache cache -- ninja
  is "$(reported "$counts")" '[0,1,0]'
  rm a.obj
  write 'my include/optional.h' ''
  run --cache cache -- ninja
  has "$(cat a.obj)" 'HAS = 1'
}

test_cls_own_compiles_are_cached_and_ninja_learns_this_folders_headers() {
  for folder in first second; do
    mkdir $folder && cd $folder || exit
    project -arch=sm_80
    write host.cpp '#include "value.h"'
    # With /GL an object is known by its path, from the top of its project.
    touch meson.build
    printf 'rule compile\n  command = cl /showIncludes /nologo /O2 /GL "-Imy include" -c $in /Fo$out\n  deps = msvc\nbuild host.obj: compile host.cpp\n' >build.ninja
    run --cache ../cache -- ninja
    cd ..
  done
  rm -r first
  cd second || exit
  is "$(reported "$counts")" '[1,0,0]'
  exits 0 'no work to do' run --cache ../cache -- ninja
  echo 'enum { VALUE = 42 };' >'my include/value.h'
  run --cache ../cache -- ninja
  has "$(cat host.obj)" 'VALUE = 42'
  exits 0 'option /Zi' run --cache ../cache -- cl /Zi '/Imy include' /c host.cpp /Fohost.obj
}

test_what_msvc_may_do_on_the_side_bypasses_the_cache() {
  project -arch=sm_80 a
  bypasses() {
    exits 0 "$1" run --cache cache -- "$CUDA_HOME/bin/nvcc" '-Imy include' -c a.cu "${@:2}"
    is "$(reported "$counts")" '[0,0,1]'
  }
  run --cache cache -- "$CUDA_HOME/bin/nvcc" '-Imy include' -c a.cu
  is "$(reported "$counts")" '[0,1,0]'
  bypasses "option /Zi" -Xcompiler /Zi
  bypasses 'debug information' -g
  _CL_=/O2 bypasses 'variable _CL_'
}

test_shards_make_a_whole() {
  project -arch=sm_80 a b
  for shard in 1/2 2/2; do
    rm -f ./*.obj
    exits 0 "shard $shard is done, with 1 compile" run --cache "cache-${shard%/*}" --shard $shard -- ninja
    is "$(compgen -G '*.obj' | wc -l)" 1
  done
  rm -f ./*.obj all.dll
  cp -r cache-2/. cache-1
  run --cache cache-1 -- ninja
  is "$(reported "$counts")" '[2,0,0]'
  is "$(grep -ac '\.entry' all.dll)" 2
}

test_a_deadline_ends_the_build_and_keeps_what_is_done() {
  project -arch=sm_80 a
  printf 'ninja\r\nping -n 598 127.0.0.1 >nul\r\necho late >late\r\n' >build.cmd
  # On a busy machine, the compile alone takes Wine 10 seconds.
  exits 75 'the deadline came with 1 compile in the cache' run --cache cache --deadline 40s -- ./build
  is "$(reported .status)" '"unfinished"'
  absent late
  if pgrep -if 'ping[^ ]* +-n 598'; then fail 'the build goes on'; fi
}

test_a_compile_that_is_refused_memory_runs_again_alone() {
  project -arch=sm_80 a b c
  touch short-of-memory
  exits 0 'was refused memory, and will be compiled again alone' run -- ninja -j3
  lacks "$output" C1060
  is "$(reported .redone)" 1
  is "$(grep -ac '\.entry' all.dll)" 3
  # The stand-in notes each of its calls. The last three are of one file, with no other's in between.
  is "$(wc -l <cl.log) $(tail -n 3 cl.log | sort -u | wc -l)" '12 1'
}

test_progress_has_its_total_from_ninja() {
  cp "$built/stand-in.exe" cicc.exe
  mkdir out
  printf 'rule cc\n command = ..\\cicc.exe $in -o $out.log 1000 10 20 10 20\nbuild a.obj: cc a.cu\nbuild b.obj: cc b.cu\n' >out/build.ninja
  touch out/{a,b}.cu
  WINEPATH="Z:$cache/windows-cuda/bin" exits 0 ' of 2 files; ' run -- ninja -C out -j1
}

test_pythons_ninja_gets_the_raised_count_and_after_a_failure_the_safe_one() {
  cp "$WINEPREFIX/drive_c/windows/system32/cmd.exe" python.exe
  printf 'rule fail\n command = cmd /c exit 1\n' >build.ninja
  printf 'build %s: fail\n' a b c d e f g h >>build.ninja
  # A ninja starts as many steps as it may before the first one fails.
  local small=(--cpus 2 --no-check)
  WINEPATH="Z:$cache/windows-cuda/bin" exits 1 'at the safe job count' run "${small[@]}" -- ./python /c ninja -j 2
  is "$(grep -c '^FAILED' <<<"$output")" $((6 + 2))
  WINEPATH="Z:$cache/windows-cuda/bin" exits 1 '' run "${small[@]}" -- cmd /c ninja -j 2
  is "$(grep -c '^FAILED' <<<"$output")" 2
}
