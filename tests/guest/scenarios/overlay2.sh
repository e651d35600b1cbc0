# shellcheck shell=bash
# shellcheck disable=SC2034 # empty_docker reads it
containerd_store=false

test_docker_runs_with_overlay2() {
  empty_docker
  is "$(buildprep probe --json | jq -c '.docker | [.storage_driver, .containerd_store]')" '["overlay2",false]'
}
