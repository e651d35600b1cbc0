#!/bin/sh
# For a self-hosted runner's ACTIONS_RUNNER_HOOK_JOB_STARTED. It runs before the checkout.
set -eu
buildprep free --workspace
buildprep docker prune
