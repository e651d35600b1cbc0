# shellcheck shell=bash disable=SC2154
# A benchmark, and no part of the suite: whole commands that turn swap on may run only in a guest.

timed() {
  local started=$EPOCHREALTIME
  "${@:2}"
  awk -v name="$1" "BEGIN { printf \"%s: %.2f s\n\", name, $EPOCHREALTIME - $started }" >/dev/ttyS1
}

with_dd() { dd if=/dev/zero of=/mnt/swap bs=1G count=32 && chmod 600 /mnt/swap && mkswap /mnt/swap && swapon /mnt/swap; }

test_time_buildprep() {
  second_disk
  install_toolchains
  timed 'buildprep --version' buildprep --version
  timed 'buildprep swap 32G' buildprep swap 32G
  is "$(swap_mib)" 32768
  buildprep undo
  timed 'buildprep maximize --swap 32G --background' buildprep maximize --disposable --swap 32G --background
  buildprep undo
}

test_time_dd() {
  second_disk
  timed 'dd, mkswap and swapon' with_dd
  is "$(swap_mib)" 32768
}
