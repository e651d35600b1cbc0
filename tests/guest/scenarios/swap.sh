# shellcheck shell=bash disable=SC2154

test_swap_is_made_grown_and_shrunk_on_each_filesystem() {
  for filesystem in ext4 xfs btrfs ext3; do
    second_disk $filesystem
    for mib in 64 96 32; do
      buildprep swap ${mib}M --path /mnt
      is "$(swap_mib)" $mib
      is "$(stat -c %a /mnt/buildprep.swap* | sort -u)" 600
    done
    buildprep swap 0
    is_pristine
  done
}

test_a_second_disk_is_preferred_and_the_root_keeps_a_floor() {
  second_disk
  buildprep swap 32G
  is "$(swap_files)" /mnt/buildprep.swap
  buildprep undo
  one_disk
  exits 3 'must stay so' buildprep swap "$(($(free_bytes /) / MIB - 1000))M"
  exits 3 'is free' buildprep swap 1T
  is_pristine
}

test_maximize_leaves_the_build_half_of_the_disk() {
  one_disk
  half=$(($(free_bytes /) / 2))
  exits 0 'for the build' buildprep maximize --no-env --swap 40G
  holds "$(free_bytes /) > $half - 64 * MIB && $(swap_mib) * MIB > $half - 64 * MIB"
  exits 0 'nothing to do' buildprep maximize --no-env --swap 40G
  buildprep undo
}

test_a_job_never_shrinks_a_lasting_nodes_swap() {
  trap 'buildprep undo; swapoff -a; rm -f /swapfile' EXIT
  publish_release
  others_swap /swapfile 32M
  buildprep swap 11G
  on_the_node() { as_runner env RUNNER_ENVIRONMENT=self-hosted "$@"; }
  buildprep maximize --no-env --swap 64M
  on_the_node buildprep swap 64M
  job set-swap-space --env RUNNER_ENVIRONMENT=self-hosted
  is "$(swap_mib) $(swap_files)" '11264 /buildprep.swap /swapfile'
  as_runner buildprep maximize --no-env --govern=false --remove none --swap 64M
  is "$(swap_mib)" 64
}

test_the_free_disk_space_drop_in_leaves_swap_alone_unless_told() {
  trap 'buildprep undo; swapoff -a; rm -f /swapfile' EXIT
  publish_release
  others_swap /swapfile 32M
  job free-disk-space-without-a-word-on-swap
  is "$(swap_files)" /swapfile
}

test_unfit_places_and_containers_are_refused() {
  exits 3 'is in memory' buildprep swap 64M --path /run
  mkdir -p /srv/overlay/{lower,upper,work,merged}
  mount -t overlay -o lowerdir=/srv/overlay/lower,upperdir=/srv/overlay/upper,workdir=/srv/overlay/work none /srv/overlay/merged
  exits 3 'cannot hold a swap file' buildprep swap 64M --path /srv/overlay/merged
  umount /srv/overlay/merged
  echo precious >/srv/file
  exits 3 "not buildprep's" buildprep swap 64M --path /srv/file
  install -d -m 775 -g visitor /srv/shared
  exits 3 'another user could redirect' buildprep swap 64M --path /srv/shared
  exits 3 'inside a container' env KUBERNETES_SERVICE_HOST=x buildprep swap 64M
  is "$(swap_mib) $(cat /srv/file)" '0 precious'
}

test_zram_comes_and_goes() {
  buildprep swap 128M --zram
  has "$(swap_files)" /dev/zram
  exits 0 'nothing to do' buildprep swap 128M --zram
  buildprep undo
  is "$(swap_mib)" 0
}

test_concurrent_runs_take_turns() {
  buildprep swap 64M &
  buildprep swap 64M
  wait $!
  is "$(swap_mib)" 64
  buildprep undo
}

test_a_kill_at_every_step_is_mended_by_a_rerun_and_by_an_undo() {
  others_swap /swapfile 32M
  for point in {1..99}; do
    killed_at "$point" swap 64M --replace || break
    holds "$(swap_mib) >= 32"
    buildprep swap 64M --replace
    is "$(swap_mib) $(swap_files)" '64 /buildprep.swap'
    absent /swapfile
    killed_at "$point" undo || true
    buildprep undo
    killed_at "$point" swap 64M --replace
    buildprep undo
    is "$(swap_mib) $(swap_files) $(echo /buildprep*)" '32 /swapfile /buildprep*'
  done
  holds "point > 8"
  buildprep undo
  swapoff /swapfile
  rm /swapfile
  is_pristine
}

long_test_a_swapoff_that_memory_cannot_absorb_is_refused() {
  buildprep swap 2G
  mkdir -p /srv/memory
  mount -t tmpfs -o size=3G none /srv/memory
  dd if=/dev/zero of=/srv/memory/held bs=1M count=2000 status=none
  exits 3 'memory and other swap can take' buildprep swap 0
  is "$(swap_mib)" 2048
  umount /srv/memory
  buildprep undo
}
