#!/usr/bin/env bash
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

if [[ $RUNNER_OS != Windows ]]; then
  annotate notice "only Windows has a pagefile, so there is nothing to do"
  exit 0
fi

# As in PowerShell, a bare number is bytes.
size() { input "$1" | sed -E 's/^[0-9]+$/&B/'; }

[[ -z $(size maximum-size) ]] || arguments+=("--max=$(size maximum-size)")
drive=$(input disk-root)
if [[ -d $drive/ ]]; then
  pass disk-root --path
else
  annotate notice "this runner has no $drive, so the pagefile goes on a drive with room"
fi
arguments+=(--replace -- "$(size minimum-size)")
install_buildprep
buildprep swap "${arguments[@]}"
