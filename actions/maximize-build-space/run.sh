#!/usr/bin/env bash
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

path=$(input build-mount-path)
path=${path:-$GITHUB_WORKSPACE}
owner=$(input build-mount-path-ownership)
for group in dotnet android haskell codeql; do switch "remove-$group" "--remove=$group"; done
switch remove-docker-images --docker-all
pass pv-loop-path --pool-image
pass tmp-pv-loop-path --pool-image
# A runner that lasts keeps its administrator's swap, and its /mnt may be a disk that the cloud wipes.
if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted ]] || is_on disposable; then
  arguments+=(--replace)
  [[ -n $(input tmp-pv-loop-path) ]] || arguments+=(--pool-image=/mnt/tmp-pv.img)
fi
pass build-mount-path-ownership --owner
run_buildprep maximize --govern=false --no-env --remove=none --swap="$(input swap-size-mb)M" --pool="$path" \
  --reserve="$(input root-reserve-mb)M" --reserve-other="$(input temp-reserve-mb)M"

if [[ ! -e $path ]]; then
  # With one disk there is no pool, and later steps still expect the folder.
  sudo mkdir -p -- "$path"
  sudo chown -- "$owner" "$path"
elif is_on overprovision-lvm && mountpoint -q -- "$path"; then
  sudo fstrim -- "$path"
fi
