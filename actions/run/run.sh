#!/usr/bin/env bash
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

script=$(input run) folder=$(input working-directory)
[[ -n $script ]] || fail "run is empty; give the build's command, such as: pip wheel --no-build-isolation ." 2
for name in report config; do pass "$name" "--$name"; done
[[ $(input cache) == [Ff][Aa][Ll][Ss][Ee] ]] || pass cache-size --cache-size
pass project --for
pass_whole arch --arch
key=$(input cache-key)
# GitHub forbids some characters in a name.
pass_cache "$([[ $key == default || -z $key ]] || sha256sum <<<"$key" | cut -c1-16)"
install_buildprep
cd -- "${folder:-.}" || fail "working-directory names no folder: $folder; check the project out first" 2
# With exec, the signal of a cancelled job reaches buildprep and not a shell.
exec buildprep run "${arguments[@]}" -- bash -eo pipefail -c "${script//$'\r'/}"
