#!/usr/bin/env bash
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

run_buildprep maximize --govern=false --no-env --remove=none --swap="$(input swap-size-gb)G" --replace
