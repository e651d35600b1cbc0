# shellcheck shell=bash disable=SC2154
# The actions' own steps, with the `with:` blocks of tests/fixtures/steps.yml.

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
  exits 1 'does not match' step main
}

test_inputs_stay_text() {
  publish_release
  # shellcheck disable=SC2016
  mkdir -p '/tmp/awkward/$(touch pwned); `touch pwned` "it'\''s"' /tmp/awkward/second
  exits 0 'dry run: 3 steps' step awkward-inputs
  absent "$workspace/pwned"
  has "$(runner_file path)" /buildprep/bin
}

test_the_drop_ins_defaults_refuse_a_lasting_runner() {
  publish_release
  install_toolchains
  exits 3 'may outlive the job' as_runner env RUNNER_ENVIRONMENT=self-hosted bash /payload/steps/free-disk-space-defaults.sh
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
  exits 0 '::notice::this job runs in a container' step free-disk-space-defaults
  exits 0 'nothing goes unless named' as_runner buildprep maximize --no-env
  present "${toolchains[@]}" /usr/bin/php
  has "$(swap_files)" /container.swap
}

long_test_a_wheel_workflow_gets_its_space_and_swap_on_one_disk_and_on_two() {
  for disks in one_disk second_disk; do
    fresh_runner $disks
    step free-disk-space
    absent "${toolchains[@]}" /opt/hostedtoolcache/Python /usr/bin/php
    is "$(swap_mib)" 64
    step main
    is "$(swap_mib)" 16384
    is "$(runner_file output | grep -cE '^(freed_bytes|free_bytes|swap_bytes|variables|MAX_JOBS)=')" 5
  done
  apt-get -qq check
}

long_test_set_swap_space_replaces_the_swap_and_the_defaults_keep_it() {
  fresh_runner one_disk
  package google-cloud-cli
  package google-cloud-cli-anthoscli google-cloud-cli
  step set-swap-space
  is "$(swap_mib)" 10240
  step free-disk-space-defaults
  is "$(swap_mib) $(docker images -q)" '10240 '
  # Both were removed, and their scripts ran with no filter on their system calls.
  is "$(cat /tmp/google-cloud-cli{,-anthoscli}.removed | xargs)" 'Seccomp: 0 Seccomp: 0'
  exits 0 'only Windows' step configure-pagefile
}

long_test_a_workflow_that_carries_dockers_folder_across_the_step_works_on_one_disk_and_on_two() {
  import_image carried
  for disks in one_disk second_disk; do
    fresh_runner $disks
    mv /var/lib/docker/ "$workspace/docker"
    step maximize-build-space
    mv "$workspace"/docker/* /var/lib/docker
    rmdir "$workspace/docker"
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
  as_runner touch checked-out
  step maximize-workspace
  as_runner test -e checked-out -a -w .
  holds "$(free_bytes "$workspace") > 90 * GIB && $(free_bytes /) > 30 * GIB"
  buildprep undo
  swapoff -a
}
