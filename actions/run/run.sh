#!/usr/bin/env bash
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

script=$(input run) folder=$(input working-directory)
[[ -n $script ]] || fail "run is empty; give the build's command, such as: pip wheel --no-build-isolation ." 2
for name in cache-size deadline shard report config; do pass "$name" "--$name"; done
pass project --for
pass_whole arch --arch
[[ -z $(input deadline) ]] || arguments+=(--deadline-from=job)
install_buildprep
cd -- "${folder:-.}" || fail "working-directory names no folder: $folder; check the project out first" 2
exec buildprep run "--cache=$CACHE_FOLDER" "${arguments[@]}" -- bash -eo pipefail -c "${script//$'\r'/}"
