# shellcheck shell=bash disable=SC2154
# Deletion where it takes root or a real kernel.

test_an_unprivileged_sudoer_gets_the_toolchains_removed_and_8g_of_swap() {
  one_disk
  install_toolchains
  others_swap /swapfile 64M
  exits 0 'would remove android' as_runner buildprep maximize --swap 8G --dry-run
  present "${toolchains[@]}"
  exits 0 '' as_runner buildprep maximize --swap 8G --cuda 12.8
  as_in_the_manual README.md '^buildprep: (remove|create|start|warning)|^took|^[A-Z_]+=' "$output"
  absent "${toolchains[@]}"
  present /opt/hostedtoolcache/Python/3.12/bin/tool
  is "$(swap_mib) $(swap_files)" '8192 /buildprep.swap /swapfile'
  has "$(runner_file env)" $'MAX_JOBS=1\n'
  has "$(runner_file env)" TORCH_CUDA_ARCH_LIST=
  holds "$(runner_file output | sed -n 's/^freed_bytes=//p') >= 250 * MIB"
  has "$(runner_file summary)" '| Swap | 64 MiB | 8 GiB |'
  is "$(stat -c %U /home/runner/work/_temp/env)" runner
  exits 0 'nothing to do' as_runner buildprep maximize --swap 8G
  as_runner buildprep undo
  is "$(swap_files)" /swapfile
  swapoff /swapfile
  rm /swapfile
}

test_plain_sudo_still_sees_the_runner_and_runs_none_of_its_programs_as_root() {
  install_toolchains
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nid -un >>/tmp/ran-as\necho "release 12.8, V12.8"\n' | install -D /dev/stdin /opt/own/nvcc
  as_runner env PATH=/opt/own:/usr/local/bin:/usr/bin sudo buildprep maximize
  absent "${toolchains[@]}"
  has "$(runner_file env)" MAX_JOBS=
  is "$(sort -u /tmp/ran-as)" runner
}

test_a_lasting_machine_loses_nothing_by_default() {
  install_toolchains
  exits 0 'may outlive the job' buildprep maximize
  exits 3 'needs root' runuser -u visitor -- buildprep swap 1G
  present "${toolchains[@]}"
}

test_a_bind_mount_inside_the_tree_is_not_crossed() {
  mkdir -p /srv/precious /srv/doomed/{deep/bound,other}
  touch /srv/precious/file
  mount --bind /srv/precious /srv/doomed/deep/bound
  exits 0 'something is mounted there' buildprep free --path /srv/doomed
  present /srv/precious/file
  absent /srv/doomed/other
  umount /srv/doomed/deep/bound
}

test_a_goal_stops_the_removal_or_fails_with_the_shortfall() {
  install_toolchains
  exits 0 'meets the goal' as_runner buildprep free --free 1G
  as_runner buildprep free --free "$(($(free_bytes /) / MIB + 30))M"
  absent /usr/local/.ghcup
  present /usr/local/lib/android
  exits 1 'short' as_runner buildprep free --free "$(($(free_bytes /) / MIB + 600))M"
}

test_deletion_works_on_a_full_disk() {
  mkdir -p /srv/small
  mount -t tmpfs -o size=1M,nr_inodes=40 none /srv/small
  mkdir /srv/small/junk
  touch /srv/small/junk/{1..60} || true
  buildprep free --background --path /srv/small/junk
  buildprep wait
  prints_nothing ls -A /srv/small
  umount /srv/small
}

test_swap_waits_for_the_space_that_background_deletion_frees() {
  install_toolchains
  fallocate -l 30G /usr/local/lib/android/large
  as_runner buildprep maximize --swap 16G --background
  is "$(swap_mib)" 16384
  exits 0 'freed' as_runner buildprep wait
  absent "${toolchains[@]}" /.buildprep-trash
  buildprep undo
}

test_a_workspace_is_emptied_of_dotfiles_and_roots_files() {
  as_runner mkdir .git
  mkdir -m 700 "$workspace/roots"
  touch "$workspace/roots/file"
  as_runner buildprep free --workspace
  prints_nothing ls -A "$workspace"
}

test_packages_go_after_the_lock_and_apt_still_works() {
  exits 0 'spared the package' as_runner buildprep free --package libssl3t64,make
  python3 -c 'import fcntl, time
fcntl.lockf(lock := open("/var/lib/dpkg/lock-frontend", "w"), fcntl.LOCK_EX)
open("/tmp/locked", "w"); time.sleep(9999)' &
  holder=$!
  eventually test -e /tmp/locked
  as_runner buildprep free --remove databases --package not-installed 2>/tmp/said &
  eventually grep -q 'waiting for another package manager' /tmp/said
  has "$(dpkg-query -W -f '${Status}' mysql-common)" 'ok installed'
  kill $holder
  wait $!
  has "$(dpkg-query -W -f '${Status}' libssl3t64)" 'ok installed'
  lacks "$(dpkg-query -W -f '${Status}' mysql-common)" 'ok installed'
  prints_nothing dpkg --audit
  apt-get -qq check
}

test_a_removal_that_fails_half_way_is_reported_as_a_change() {
  mkdir -p /srv/half
  touch /srv/half/{goes,stuck}
  chattr +i /srv/half/stuck
  exits 1 '"changed": true' buildprep free --path /srv/half --json
  is "$(ls /srv/half)" stuck
  chattr -i /srv/half/stuck
}
