# shellcheck shell=bash disable=SC2154

# A small pool is quicker to format.
small=(pool /srv/build --reserve 42G --reserve-other 58G)

two_lasting_disks() {
  second_disk
  mount_at_boot
}

fill_folder() {
  rm -rf /srv/build && mkdir -p /srv/build/{folder,.hidden} && cd /srv/build || return
  echo text >folder/file
  ln folder/file second-name
  ln -s folder/file link
  truncate -s 1G sparse
  echo end >>sparse
  mknod whiteout c 0 0
  mkfifo pipe
  cp /bin/true able
  chown 1234:5678 able
  chmod 4755 able
  setcap cap_net_raw+ep able
  setfattr -n trusted.overlay.opaque -v y folder
  setfacl -m u:visitor:rx -dm u:visitor:r folder
  chown runner: .
  cd / || return
  describe_tree /srv/build >/srv/expected
}

is_intact() { describe_tree /srv/build | diff /srv/expected -; }

test_one_disk_means_nothing_to_join() {
  one_disk
  exits 0 'one disk' buildprep pool /srv/build
  absent /srv/build
}

test_a_lasting_machine_pools_only_disks_that_last_unless_one_is_named() {
  second_disk
  exits 0 'not in /etc/fstab' buildprep pool /srv/build --dry-run
  lacks "$output" 'create a pool'
  mount_at_boot
  # As Azure's udev rules name its resource disk.
  mkdir -p /dev/disk/azure
  ln -s ../../vdc /dev/disk/azure/resource
  trap 'rm -r /dev/disk/azure' EXIT
  exits 0 'temporary disk' buildprep pool /srv/build --dry-run
  lacks "$output" 'create a pool'
  exits 0 'create a pool' buildprep pool /srv/build --dry-run --pool-image /mnt/pool.img
  exits 0 'create a pool' buildprep pool /srv/build --dry-run --disposable
}

test_a_unit_that_buildprep_did_not_write_is_never_replaced() {
  two_lasting_disks
  trap 'rm -f /etc/systemd/system/{srv-build.mount,buildprep-pool.service}' EXIT
  for unit in /etc/systemd/system/{srv-build.mount,buildprep-pool.service}; do
    echo '# Mine.' >"$unit"
    exits 3 "$unit" buildprep "${small[@]}" --dry-run
    rm "$unit"
  done
}

test_a_file_at_the_name_of_an_unfinished_image_is_never_deleted() {
  two_lasting_disks
  trap 'buildprep undo; rm -f /mnt/buildprep-pool.img' EXIT
  killed_at 2 "${small[@]}"
  echo precious >/mnt/buildprep-pool.img
  exits 3 'is in the way' buildprep "${small[@]}"
  buildprep undo
  is "$(cat /mnt/buildprep-pool.img)" precious
}

long_test_what_cannot_work_is_refused_before_any_change() {
  two_lasting_disks
  fill_folder
  exits 3 'lower --reserve' buildprep pool /srv/build --reserve 100G
  exits 3 'system folder' buildprep pool /usr
  exits 3 'pool all of /var/lib/docker' buildprep pool /var/lib/docker/overlay2
  exits 3 'another user could redirect' buildprep pool /home/visitor/build
  exits 3 'is using /srv/build/log' bash -c 'buildprep pool /srv/build 3>&- ; exit' 3>/srv/build/log
  rm /srv/build/log
  is_pristine
}

test_a_pool_spans_both_disks_and_keeps_the_content_until_its_undo() {
  two_lasting_disks
  fill_folder
  as_runner buildprep pool /srv/build --reserve 5G
  is_intact
  holds "$(free_bytes /srv/build) > 90 * GIB && $(free_bytes /) >= 5 * GIB && $(free_bytes /) < 6 * GIB"
  holds "$(du -k /srv/build/sparse | cut -f1) < 100"
  exits 0 'nothing to do' buildprep pool /srv/build
  exits 3 'already serves' buildprep pool /srv/other
  if [[ -n ${LONG:-} ]]; then reboot_into the_pool_is_back; else undo_returns_the_content_and_the_space; fi
}

the_pool_is_back() {
  systemctl is-system-running --wait || true
  mountpoint /srv/build
  is_intact
  undo_returns_the_content_and_the_space
}

undo_returns_the_content_and_the_space() {
  exits 3 'leave that folder' bash -c 'cd /srv/build; buildprep undo; exit'
  buildprep undo
  is_intact
  is_pristine
  holds "$(free_bytes /) > 40 * GIB"
}

long_test_a_kill_and_a_full_target_at_a_step_of_a_pool_or_of_its_undo_lose_no_file() {
  two_lasting_disks
  fill_folder
  local kills=0
  for point in ${POINTS:-$(seq 99)}; do
    killed_at "$point" "${small[@]}" || break
    kills=$((kills + 1))
    on_a_full_target "${small[@]}"
    buildprep "${small[@]}"
    mountpoint /srv/build
    is_intact
    killed_at "$point" undo || true
    buildprep undo
    is_intact
    killed_at "$point" "${small[@]}"
    buildprep undo
    is_intact
    is_pristine
  done
  holds "kills > 0"
  buildprep undo
}

long_test_a_write_to_the_old_copy_during_the_switch_is_kept() {
  two_lasting_disks
  fill_folder
  (until touch /srv/build.buildprep-old/late 2>/dev/null; do sleep 0.05; done) &
  exits 1 'something wrote to it after it was copied' buildprep "${small[@]}"
  is_intact
  present /srv/build.buildprep-kept-*/late
  rm -r /srv/build.buildprep-kept-*
  buildprep undo
}

long_test_the_pool_counts_once_the_old_copy_was_deleted_by_hand() {
  two_lasting_disks
  fill_folder
  for point in {14..99}; do
    killed_at "$point" "${small[@]}"
    ! mountpoint /srv/build || break
    buildprep undo
  done
  rm -r /srv/build.buildprep-old
  buildprep undo
  is_intact
  is_pristine
}

test_a_disk_that_fills_while_the_pool_is_made_leaves_no_trace() {
  two_lasting_disks
  fill_folder
  killed_at 2 "${small[@]}"
  fallocate -l "$(($(free_bytes /mnt) + 2 * GIB))" /mnt/filler
  exits 1 'No space left' buildprep "${small[@]}"
  rm /mnt/filler
  is_intact
  is_pristine
}

long_test_disks_with_different_sectors_are_joined() {
  one_disk
  # A pool never takes a loop device, so the mapper stands in front of this one.
  loop=$(losetup --find --show --sector-size 4096 /dev/vdc)
  dmsetup create large-sectors --table "0 $(blockdev --getsz "$loop") linear $loop 0"
  mkfs.ext4 -qF -E nodiscard,lazy_journal_init=1 /dev/mapper/large-sectors
  mount -o noinit_itable /dev/mapper/large-sectors /mnt
  trap 'buildprep undo; umount /mnt; dmsetup remove --retry large-sectors; losetup -d "$loop"' EXIT
  fill_folder
  buildprep "${small[@]}" --pool-image /mnt/buildprep-pool.img
  # This is all that happens at boot.
  systemctl stop buildprep-pool.service
  exits 0 'the pool keeps its size' buildprep "${small[@]}"
  is_intact
  is "$(losetup -nO LOG-SEC,DIO,BACK-FILE | awk '/pool.img/ { print $1, $2 }' | xargs)" '4096 1 4096 1'
}
