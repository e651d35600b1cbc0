#!/usr/bin/env bash
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

# Its defaults delete, and nobody named what they take.
[[ ${RUNNER_ENVIRONMENT:-} == github-hosted ]] || is_on disposable ||
  fail "this runner may outlive the job, so nothing was deleted; if it does not, set disposable: true" 3

install_buildprep
switch docker-images --docker-all
if [[ $(buildprep probe --json) == *'"kind": "container"'* ]]; then
  annotate notice "this job runs in a container, where the runner's toolchains and swap are out of reach; the image's own files go only with disposable: true"
  if ! is_on disposable; then
    # The original passes here whatever it could not do, as for a user who may not reach Docker.
    run_buildprep maximize --govern=false --no-env --remove=none || annotate warning "Docker's images were not all removed; see above"
    exit 0
  fi
elif is_on swap-storage; then
  arguments+=(--swap=0 --replace)
fi

for group in android haskell tool-cache; do switch "$group" "--remove=$group"; done
if is_on dotnet; then arguments+=(--remove=dotnet); else arguments+=(--keep=dotnet); fi
switch large-packages '--package=aspnetcore-*,dotnet-*,llvm-*,php*,mongodb-*,mysql-*' \
  --package=azure-cli,google-chrome-stable,firefox,powershell,mono-devel,libgl1-mesa-dri \
  '--package=google-cloud-sdk*,google-cloud-cli*'
run_buildprep maximize --govern=false --no-env --remove=none
