# shellcheck shell=bash disable=SC2154,SC2317
# What changes a Windows system, in Wine's throwaway one.

need_apt jq procps
c=$WINEPREFIX/drive_c
key='HKLM\SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management'
exe=$repository/target/x86_64-pc-windows-gnu/debug/buildprep.exe
buildprep() { wine "$exe" "$@"; }
rm -rf "$c/Program Files"/{buildprep,Git}
# Started now, so that its services do not hold the pipes of the first test.
wineserver -p10 || true
wine wineboot &>/dev/null

test_a_pagefile_call_that_does_nothing_is_caught_by_the_read_back() {
  exits 0 'would bring C:\pagefile.sys to 64 MiB, with leave to grow to 1 GiB' \
    buildprep swap 64M --max 1G --path c: --dry-run
  exits 1 'reported success, yet the pagefile holds 0 B' buildprep swap 64M --path C: --persist
  is "$(buildprep status --json | jq -c .changes)" '[]'
  lacks "$(wine reg query "$key" /v PagingFiles)" ' 64 64'
}

test_a_pagefile_that_cannot_be_is_refused_first() {
  exits 3 'free, and the pagefile needs 15 TiB more' buildprep swap 15T
  exits 3 'no fixed NTFS drive Q:' buildprep swap 1G --path Q:
  exits 3 'only on Linux' buildprep swap 1G --zram
}

test_undo_puts_the_boot_setting_back_and_says_that_it_takes_a_reboot() {
  wine reg add "$key" /v PagingFiles /t REG_SZ /d 'D:\pagefile.sys 8192 8192' /f
  install -D "$repository/tests/fixtures/formats/ledger-v1.json" "$c/Program Files/buildprep/ledger.json"
  exits 0 'set for the next boot' buildprep status
  exits 0 'takes a reboot' buildprep undo
  has "$(wine reg query "$key" /v PagingFiles)" 'REG_MULTI_SZ    ?:\pagefile.sys'
  exits 0 'nothing to do' buildprep undo
  rm -r "$c/Program Files/buildprep"
}

test_gits_link_is_noticed_renamed_on_a_disposable_runner_and_put_back() {
  bin="$c/Program Files/Git/usr/bin"
  mkdir -p "$bin"
  touch "$bin"/{link.exe,msys-2.0.dll}
  export WINEPATH='C:\Program Files\Git\usr\bin' VCToolsInstallDir='C:\VC' VSCMD_ARG_TGT_ARCH=x64
  exits 0 "shadows MSVC's linker" buildprep maximize --remove none
  has "$output" DISTUTILS_USE_SDK=1
  present "$bin/link.exe"
  buildprep maximize --remove none --disposable
  absent "$bin/link.exe"
  buildprep undo
  is "$(cd "$bin" && echo link*)" link.exe
}

test_a_link_inside_a_tree_is_not_entered() {
  mkdir -p root/data precious
  touch precious/file root/data/file
  ln -s ../../precious root/data/link
  # Wine shows a symlink as a reparse point, and cannot delete one.
  buildprep free --root root --path /data || true
  present precious/file
  absent root/data/file
}

test_linux_commands_say_so() {
  exits 3 'only on Linux' buildprep pool 'C:\pool'
  exits 3 'only on Linux' buildprep docker prune
}

test_the_whole_build_ends_with_buildprep() {
  wine "$exe" run --cuda 12.8 -- cmd /c 'ping -n 599 127.0.0.1' &
  eventually pgrep -if '^[^ ]*ping[^ ]* +-n 599'
  wine taskkill /f /im buildprep.exe
  is_over() { ! pgrep -if 'ping[^ ]* +-n 599'; }
  eventually is_over
}

test_cmd_reads_the_variables_back() {
  { buildprep env --format cmd --cuda 12.8 --arch 8.0,9.0+ptx && echo 'set TORCH_'; } >variables.bat
  has "$(wine cmd /c variables.bat | tail -n 1)" 'TORCH_CUDA_ARCH_LIST=8.0;9.0+PTX'
}

test_the_drop_in_action_passes_its_inputs_on() {
  # The action installs this as it would the program, and calls the function above.
  printf '#!/bin/sh\n' >program
  export -f buildprep
  export exe RUNNER_TEMP=$PWD GITHUB_PATH=$PWD/path RUNNER_ARCH=X64 INPUT_BINARY=program INPUT_MINIMUM_SIZE=2GB INPUT_DISK_ROOT=D:
  # al-cheb/configure-pagefile-action, report 12.
  exits 0 'nothing to do' env RUNNER_OS=Linux bash "$repository/actions/configure-pagefile/run.sh"
  exits 1 'pagefile.sys to 2 GiB' env RUNNER_OS=Windows bash "$repository/actions/configure-pagefile/run.sh"
  has "$output" 'this runner has no D:'
}

stand_in() { for name; do cp "${exe%/*}/stand-in.exe" "$name.exe"; done; }

test_a_server_that_is_already_up_costs_the_governed_job_count() {
  stand_in sccache
  wine ./sccache.exe server -o server.log 60000 1 &
  eventually test -s server.log
  exits 0 'sccache is already running' buildprep run --cuda 12.8 --arch 8.0 --cpus 2 --job-memory 100M -- cmd /c exit
  kill $!
  has "$output" MAX_JOBS=2
}

test_a_running_program_is_spared() {
  mkdir -p root/data/{used,unused}
  stand_in root/data/used/tool
  wine root/data/used/tool.exe tool -o tool.log 60000 1 &
  eventually test -s tool.log
  output=$(buildprep free --root root --path /data/used --path /data/unused 2>&1) || true
  kill $!
  has "$output" 'tool.exe (pid'
  present root/data/used/tool.exe
}

test_ctrl_c_cancels_the_build_with_its_paused_stages() {
  stand_in make cicc
  for file in a b c; do echo "cicc $file.cu -o $file.cu.log 5000 10 40 10 40 10 40 10 40"; done >jobs.txt
  # Wine makes Ctrl-C of SIGINT, which a shell without job control has its background jobs ignore.
  set -m
  wine "$exe" run --cuda 12.8 --cpus 1 --job-memory 50M --report report.json -- ./make jobs.txt &
  eventually compgen -G '*.cu.log'
  kill -INT $!
  wait $! || true
  is "$(jq -r .status report.json)" cancelled
  is_over() { ! pgrep -f 'cicc.exe.* 5000 10 40 10 40 10 40 10 40$'; }
  eventually is_over
}
