# shellcheck shell=bash

test_docker_runs_with_overlay2() {
  configure_docker false
  is "$(buildprep probe --json | jq -c '.docker | [.storage_driver, .containerd_store]')" '["overlay2",false]'
}
