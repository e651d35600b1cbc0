# shellcheck shell=bash disable=SC2154
# It uses the image store of overlay2.sh or containerd.sh, whichever was named before it.

is_intact() {
  is "$(docker_inventory)" "$(cat /srv/inventory)"
  is "$(cat /var/lib/docker/volumes/data/_data/file)" kept
}

# The image's second layer deletes a folder of the first.
image_works() {
  is "$(in_container -v data:/data layered sh -c 'busybox cat /data/file /added; test ! -e /doomed')" $'kept\nadded'
}

is_on() { is "$(device_of /var/lib/docker) $(device_of /var/lib/containerd)" "$1 $1"; }

# checkpoints STEP: every STEPth. A move takes the same steps on either image store, and under emulation
# a checkpoint takes minutes, so there the two stores take turns.
checkpoints() {
  if [[ $(systemd-detect-virt) == kvm ]]; then
    seq 1 "$1" 99
  elif grep -q 'snapshotter": true' /etc/docker/daemon.json; then
    seq 1 $((2 * $1)) 99
  else
    seq $((1 + $1)) $((2 * $1)) 99
  fi
}

# An image with a whiteout and a volume, on the root disk, beside an empty second disk.
fill_docker() {
  second_disk
  mount_at_boot
  empty_docker
  import_image base
  docker run --name maker --network none -v data:/data base \
    sh -c 'busybox rm -r /doomed; echo added >/added; echo kept >/data/file'
  docker commit maker layered
  docker rm maker
  docker_inventory >/srv/inventory
  cp /etc/docker/daemon.json /srv/daemon.json
}

long_test_a_move_that_gains_nothing_or_cannot_work_changes_nothing() {
  fill_docker
  one_disk
  exits 0 'same filesystem' buildprep docker move /mnt
  exits 0 'no other disk' buildprep docker move auto
  second_disk
  mount_at_boot
  exits 3 'cannot hold image layers' buildprep docker move /run/elsewhere
  mkdir -p /var/lib/docker/layers
  mount --bind /srv /var/lib/docker/layers
  exits 3 'something is mounted at /var/lib/docker/layers' buildprep docker move /mnt
  umount /var/lib/docker/layers
  rmdir /var/lib/docker/layers
  install -d -m 775 -g visitor /mnt/shared
  exits 3 'another user could redirect' buildprep docker move /mnt/shared
  exits 3 'remote' env DOCKER_HOST=tcp://docker.invalid:2375 buildprep docker move /mnt
  fallocate -l "$(($(free_bytes /mnt) - 50 * MIB))" /mnt/filler
  exits 3 'name a larger disk' buildprep docker move /mnt
  rm /mnt/filler
  ctr -n k8s.io containers create --rootfs /srv pod
  exits 3 'also holds containers for k8s.io' buildprep docker move /mnt
  ctr -n k8s.io containers rm pod
  is_pristine
}

long_test_a_target_that_fills_during_the_copy_puts_everything_back() {
  fill_docker
  killed_at 2 docker move /mnt
  fill /mnt
  exits 1 'everything was put back' buildprep docker move /mnt
  rm /mnt/filler*
  is_on /dev/vda
  is_intact
  is_pristine
}

test_both_roots_move_and_move_back_with_their_running_containers() {
  fill_docker
  moves_and_restarts_containers
  does_not_stop_a_container_that_stopping_would_delete
  moves_back_and_fails_if_a_container_stays_down
}

moves_and_restarts_containers() {
  # As Azure's udev rules name its resource disk.
  mkdir -p /dev/disk/azure
  ln -s ../../vdc /dev/disk/azure/resource
  trap 'rm -r /dev/disk/azure' EXIT
  exits 0 'temporary disk' buildprep docker move auto --dry-run
  lacks "$output" 'would copy'
  exits 0 'would copy' buildprep docker move /mnt --dry-run
  docker run -d --name service --network none --stop-timeout 1 base /bin/busybox sleep 9999
  exits 3 '1 running container (service)' as_runner buildprep docker move auto
  as_runner buildprep docker move auto --stop-containers
  is_on /dev/vdc
  is "$(docker ps --format '{{.Names}}')" service
  docker rm -f service
  is_intact
  cmp /etc/docker/daemon.json /srv/daemon.json
  exits 0 'nothing to do' buildprep docker move /mnt
}

does_not_stop_a_container_that_stopping_would_delete() {
  docker run -d --rm --name scratch --network none base /bin/busybox sleep 9999
  exits 3 'scratch was started with --rm' buildprep undo --stop-containers
  docker rm -f scratch
}

moves_back_and_fails_if_a_container_stays_down() {
  mkdir /srv/gone
  docker run -d --name fragile --network none --stop-timeout 0 --mount type=bind,src=/srv/gone,dst=/gone \
    base /bin/busybox sleep 9999
  rmdir /srv/gone
  exits 1 'did not start again' buildprep undo --stop-containers
  docker rm fragile
  is_on /dev/vda
  is_intact
  is_pristine
}

long_test_after_a_reboot_docker_waits_for_a_disk_that_is_late() {
  fill_docker
  buildprep docker move /mnt
  sed -i '\| /mnt |d' /etc/fstab
  reboot_into docker_starts_only_with_its_disk
}

docker_starts_only_with_its_disk() {
  exits 1 '' systemctl start docker
  prints_nothing find /var/lib/docker /var/lib/containerd -mindepth 1
  exits 3 'mount its disk' buildprep docker move /mnt
  mount_at_boot
  systemctl start docker
  is_on /dev/vdc
  is_intact
  image_works
  buildprep undo
}

long_test_a_kill_and_a_full_target_at_a_step_of_a_move_or_of_its_undo_lose_nothing() {
  fill_docker
  local kills=0
  for point in ${POINTS:-$(checkpoints 1)}; do
    killed_at "$point" docker move /mnt || break
    kills=$((kills + 1))
    on_a_full_target docker move /mnt
    buildprep docker move /mnt
    is_on /dev/vdc
    is_intact
    killed_at "$point" undo || true
    buildprep undo
    is_intact
    killed_at "$point" docker move /mnt
    buildprep undo
    is_intact
    is_pristine
  done
  holds "kills > 0"
  buildprep undo
  image_works
}

long_test_pooling_dockers_root_takes_containerds_too() {
  fill_docker
  as_runner buildprep maximize --swap 10G --pool /var/lib/docker --reserve 5G
  is_on "$(device_of /var/lib/buildprep/pool)"
  holds "$(free_bytes /var/lib/docker) > 80 * GIB && $(swap_mib) == 10240"
  is_intact
  local kills=0
  for point in $(checkpoints 3); do
    killed_at "$point" undo || break
    kills=$((kills + 1))
    buildprep undo
    is_intact
    killed_at $((point + 8)) pool /var/lib/docker || true
    buildprep pool /var/lib/docker
    is_intact
  done
  holds "kills > 0"
  buildprep undo
  is_intact
  is_pristine
}
