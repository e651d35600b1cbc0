#!/usr/bin/env bash
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

# On a runner that lasts, the swap is its administrator's and other jobs rely on it, so it is only added to.
if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted ]] || is_on disposable; then arguments+=(--replace); fi
run_buildprep maximize --govern=false --no-env --remove=none --swap="$(input swap-size-gb)G"
