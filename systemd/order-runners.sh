#!/bin/sh
# A systemd generator for the services of CI runners. GitHub's are named after their repositories, and
# neither Before= nor a drop-in's folder takes such a pattern.
set -eu
for unit in /etc/systemd/system/actions.runner.*.service /etc/systemd/system/gitlab-runner.service; do
  [ -f "$unit" ] || continue
  name=${unit##*/}
  mkdir -p "$1/buildprep.service.d"
  printf '[Unit]\nBefore=%s\n' "$name" >>"$1/buildprep.service.d/runners.conf"

  # By default systemd stops a whole service when the kernel kills one of its processes for memory. That
  # would cancel the job and leave the runner offline. An administrator's own policy stands: in the unit
  # it is found here, and in a drop-in it sorts after this file.
  if ! grep -q '^[[:space:]]*OOMPolicy[[:space:]]*=' "$unit"; then
    mkdir -p "$1/$name.d"
    printf '[Service]\nOOMPolicy=continue\n' >"$1/$name.d/00-buildprep.conf"
  fi
done
