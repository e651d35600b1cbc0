#!/bin/sh
# For a self-hosted runner's ACTIONS_RUNNER_HOOK_JOB_STARTED. It runs before the checkout.
set -eu
buildprep free --workspace
# A hook that fails fails the job, and the job may well succeed without a prune.
buildprep docker prune || echo "::warning::buildprep could not prune all of Docker's leftovers on this runner"
