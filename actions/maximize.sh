#!/usr/bin/env bash
# The step behind the action.yml at the top.
# shellcheck source=actions/common.sh
source "$(dirname "$0")/common.sh"

for name in swap swap-path remove keep free pool reserve docker-to docker-keep docker-free cuda torch config; do
  pass "$name" "--$name"
done
pass paths --path
pass project --for
pass_whole arch --arch
for name in background docker-{prune,containers,dangling,all,volumes,builders} matrix dry-run; do
  switch "$name" "--$name"
done
for name in govern containers; do
  [[ -n $(input $name) ]] || continue
  if is_on $name; then arguments+=("--$name"); else arguments+=("--$name=false"); fi
done
pass_cache ""
switch replace-swap --replace
is_on variables || arguments+=(--no-env)
run_buildprep maximize
