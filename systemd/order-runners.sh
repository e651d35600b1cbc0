#!/bin/sh
# A systemd generator, which makes each GitHub runner's service wait for buildprep.service at boot.
# Those units are named after their repositories, and Before= takes no pattern.
set -eu
for unit in /etc/systemd/system/actions.runner.*.service; do
  [ -e "$unit" ] || continue
  mkdir -p "$1/buildprep.service.d"
  printf '[Unit]\nBefore=%s\n' "${unit##*/}" >>"$1/buildprep.service.d/runners.conf"
done
