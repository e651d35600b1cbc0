# shellcheck shell=bash disable=SC2154
# A self-hosted node, set up from the .deb and the example config. It stays so, which is why this scenario comes last.
runner_unit=actions.runner.example-project.node1.service

test_the_deb_changes_nothing_until_it_is_enabled_and_then_looks_after_the_node() {
  empty_docker
  install_toolchains
  second_disk
  mount_at_boot
  # So that the second disk has the more room, even with the swap on it.
  fallocate -l 25G /srv/filler
  rm /usr/local/bin/buildprep
  dpkg -i /payload/dist/*_amd64.deb
  is "$(systemctl is-enabled buildprep.service buildprep-{prune,metrics}.timer | sort -u)" disabled
  present /usr/share/man/man1/buildprep-docker-move.1.gz /usr/share/bash-completion/completions/buildprep
  exits 0 'nothing to do' buildprep maximize
  present "${toolchains[@]}"

  install -m 644 /payload/examples/node.toml /etc/buildprep.toml
  systemctl enable buildprep.service docker.service buildprep-{prune,metrics}.timer
  # As the runner's svc.sh writes it.
  printf '[Unit]\nAfter=network.target\n[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n' \
    >"/etc/systemd/system/$runner_unit"
  systemctl enable "$runner_unit"
  import_image before-the-move
  # An interrupted background deletion, for the next run to find.
  mkdir -m 700 /.buildprep-trash
  mkdir /.buildprep-trash/1-000000
  the_installed_binary_saves_a_build_that_the_kernel_kills
  reboot_into the_service_applies_the_config_at_boot
}

the_installed_binary_saves_a_build_that_the_kernel_kills() {
  write_build 200
  exits 2 Killed limited 0 make -j4 -f /srv/Makefile
  limited 0 /usr/bin/buildprep run --cpus 4 --job-memory 210M --profile profile -- make -j4 -f /srv/Makefile
}

has_converged() {
  systemctl start buildprep.service docker.service || fail "$(journalctl -b -u buildprep.service)"
  is "$(swap_mib) $(swap_files) $(device_of /var/lib/docker)" '32768 /mnt/buildprep.swap /dev/vdc'
  docker image inspect before-the-move >/dev/null
}

the_service_applies_the_config_at_boot() {
  has_converged
  absent /.buildprep-trash
  reboot_into the_next_boot_turns_the_same_swap_on_before_docker_or_a_runner_starts
}

the_next_boot_turns_the_same_swap_on_before_docker_or_a_runner_starts() {
  has_converged
  has "$(journalctl -b -u buildprep.service)" 'turn on the swap'
  at() { systemctl show --value -p "$1" "$2"; }
  holds "$(at ActiveEnterTimestampMonotonic buildprep) <= $(at InactiveExitTimestampMonotonic docker)"
  systemctl start "$runner_unit"
  holds "$(at ActiveEnterTimestampMonotonic buildprep) <= $(at InactiveExitTimestampMonotonic "$runner_unit")"
  the_prune_service_the_hook_and_the_metrics_work
}

the_prune_service_the_hook_and_the_metrics_work() {
  mkdir -p /var/cache/ccache
  touch /var/cache/ccache/fresh
  touch -d '90 days ago' /var/cache/ccache/stale
  systemctl start buildprep-prune.service
  is "$(ls /var/cache/ccache)" fresh
  as_runner touch .leftover
  as_runner env RUNNER_ENVIRONMENT=self-hosted /usr/share/buildprep/job-started.sh
  absent "$workspace/.leftover"
  mkdir -p /var/cache/buildx
  echo damaged >/var/cache/buildx/index.json
  exits 0 '::warning::' as_runner env RUNNER_ENVIRONMENT=self-hosted /usr/share/buildprep/job-started.sh
  rm -r /var/cache/buildx
  systemctl start buildprep-metrics.service
  metrics=$(cat /var/lib/prometheus/node-exporter/buildprep.prom)
  has "$metrics" 'buildprep_disk_free_bytes{mount="/mnt"}'
  has "$metrics" 'buildprep_last_run_success{command="free"} 1'
}
