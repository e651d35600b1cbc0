# shellcheck shell=bash disable=SC2154
# The actions' own steps, as act runs the jobs of tests/fixtures/steps.yml.

fresh_runner() {
  publish_release
  buildprep undo
  swapoff -a
  rm -f /swapfile
  "$1"
  install_toolchains
  others_swap "$(mountpoint -q /mnt && echo /mnt)/swapfile" 64M
}

test_a_binary_that_fails_its_checksum_is_never_run() {
  publish_release
  echo >>"$release/buildprep-x86_64-linux"
  exits 1 'does not match' job main
}

test_inputs_stay_text() {
  publish_release
  # shellcheck disable=SC2016
  mkdir -p '/tmp/awkward/$(touch pwned); `touch pwned` "it'\''s"' /tmp/awkward/second
  exits 0 'dry run: 4 steps' job awkward-inputs
}

test_the_drop_ins_defaults_refuse_a_lasting_runner() {
  publish_release
  install_toolchains
  exits 1 'may outlive the job' job free-disk-space-defaults --env RUNNER_ENVIRONMENT=self-hosted
  present "${toolchains[@]}"
}

# package NAME [DEPENDENCY]: installs an empty one, whose removal script leaves a mark.
package() {
  mkdir -p "/tmp/$1/DEBIAN"
  printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\nDepends: %s\n' "$1" "${2:-dpkg}" >"/tmp/$1/DEBIAN/control"
  printf '#!/bin/sh\n# Automatically added by dh_python3\ngrep Seccomp: /proc/self/status >/tmp/%s.removed\n# End automatically added section\n' "$1" |
    install /dev/stdin "/tmp/$1/DEBIAN/prerm"
  dpkg-deb -b -Znone "/tmp/$1"
  dpkg -i "/tmp/$1.deb"
}

test_the_drop_in_passes_in_a_container_job_and_leaves_the_image_alone() {
  publish_release
  install_toolchains
  others_swap /container.swap 64M
  touch /.dockerenv
  trap 'rm /.dockerenv; swapoff /container.swap; rm /container.swap' EXIT
  exits 0 'this job runs in a container' job free-disk-space-defaults
  exits 0 'nothing goes unless named' as_runner buildprep maximize --no-env
  present "${toolchains[@]}" /usr/bin/php
  has "$(swap_files)" /container.swap
}

long_test_a_wheel_workflow_gets_its_space_and_swap_on_one_disk_and_on_two() {
  for disks in one_disk second_disk; do
    fresh_runner $disks
    job free-disk-space
    absent "${toolchains[@]}" /opt/hostedtoolcache/Python /usr/bin/php
    is "$(swap_mib)" 64
    exits 0 'outputs are true' job main
    is "$(swap_mib)" 16384
  done
  apt-get -qq check
}

long_test_set_swap_space_replaces_the_swap_and_the_defaults_keep_it() {
  fresh_runner one_disk
  package google-cloud-cli
  package google-cloud-cli-anthoscli google-cloud-cli
  job set-swap-space
  is "$(swap_mib)" 10240
  job free-disk-space-defaults
  is "$(swap_mib) $(docker images -q)" '10240 '
  # Both were removed, and their scripts ran with no filter on their system calls.
  is "$(cat /tmp/google-cloud-cli{,-anthoscli}.removed | xargs)" 'Seccomp: 0 Seccomp: 0'
  exits 0 'only Windows' job configure-pagefile
}

long_test_a_workflow_that_carries_dockers_folder_across_the_step_works_on_one_disk_and_on_two() {
  import_image carried
  for disks in one_disk second_disk; do
    fresh_runner $disks
    mv /var/lib/docker/ /srv/carried
    job maximize-build-space
    mv /srv/carried/* /var/lib/docker
    rmdir /srv/carried
    absent "${toolchains[@]}"
    is "$(swap_mib) $(stat -c %U /var/lib/docker)" '10240 runner'
    holds "$(free_bytes /) >= 5 * GIB"
    in_container carried sh -c true
  done
  holds "$(free_bytes /var/lib/docker) > 80 * GIB"
  present /pv.img /mnt/tmp-pv.img
}

long_test_the_workspace_is_pooled_by_default_with_its_content() {
  fresh_runner second_disk
  job maximize-workspace
  holds "$(head -n 1 /tmp/free-with-the-pool) > 90 * GIB && $(tail -n 1 /tmp/free-with-the-pool) > 30 * GIB"
  swapoff -a
}
