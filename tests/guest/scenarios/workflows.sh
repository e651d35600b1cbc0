# shellcheck shell=bash disable=SC2154,SC2016,SC2317
# The example workflows and wheel.yml, unedited, under act. The project's own scripts and other people's actions are stand-ins.

# shellcheck source=tests/guest/project.sh
source /payload/project.sh

# Each run gets the profile that `write_profile` writes, and a stand-in for GitHub's cache.
prepare_a_job() {
  prepare
  publish_release
  printf '[env]\nproject = "torch"\n[run]\nprofile = "/srv/kept/profile.json"\n' >/etc/buildprep.toml
  mkdir -p /srv/kept/github
  (cd /srv/kept/github && exec python3 /payload/github_cache.py >port) &
  servers=($!)
  trap 'kill "${servers[@]}"; rm /etc/buildprep.toml' EXIT
  eventually test -s /srv/kept/github/port
  act_options=(--env "ACTIONS_RESULTS_URL=http://127.0.0.1:$(cat /srv/kept/github/port)/" --env ACTIONS_RUNTIME_TOKEN=the-jobs-token --env ACTIONS_CACHE_SERVICE_V2=true)
}

# on_a_fresh_runner STATUS PART FILE OPTION..
on_a_fresh_runner() {
  rm -rf /home/runner/.cache/buildprep /srv/kept/artifacts
  forget_layers
  exits "$1" "$2" workflow "${@:3}" "${act_options[@]}"
}

# example_is_stopped_finished_and_cached NAME OPTION..
example_is_stopped_finished_and_cached() {
  local example=("/payload/examples/workflows/$1.yml" "${@:2}")
  write_profile
  on_a_fresh_runner 1 '1 known to be left' "${example[@]}"
  absent /srv/kept/artifacts/kernels
  on_a_fresh_runner 0 "cache: $((compiles - 1)) hit, 1 missed" "${example[@]}"
  on_a_fresh_runner 0 "cache: $compiles hit, 0 missed" "${example[@]}"
}

uploaded_targets() { targets_of /srv/kept/artifacts/kernels; }

long_test_a_failed_job_keeps_its_compiles_and_wheel_yml_builds_from_shards() {
  prepare_a_job
  local in_the_job=(--env "PATH=/srv/toolchain/cuda/bin:/usr/local/bin:/usr/bin:/bin")
  on_a_fresh_runner 1 'exit status 9' /payload/steps.yml --job failing-build "${in_the_job[@]}"
  has "$output" '0 fetched, 1 stored'
  lacks "$output" the-jobs-token
  on_a_fresh_runner 0 '' /payload/calls-wheel.yml
  lacks "$output" 'Job failed'
  has "$(grep /shard- <<<"$output")" ' stored, 0 errors'
  has "$(grep '/wheel *\]' <<<"$output")" "cache: $compiles hit, 0 missed"
  is "$(uploaded_targets)" sm_90
}

test_the_example_for_a_dockerfile_uploads_a_trimmed_wheel() {
  prepare_a_job
  on_a_fresh_runner 0 "0 fetched, $compiles stored" /payload/examples/workflows/docker-wheels.yml
  is "$(uploaded_targets)" sm_90
}

test_the_example_for_windows_is_understood() { workflow /payload/examples/workflows/windows-xformers.yml --validate --strict; }

long_test_the_example_for_a_dockerfile_finishes_across_a_deadline() {
  prepare_a_job
  example_is_stopped_finished_and_cached docker-wheels
  is "$(uploaded_targets)" sm_90
  docker buildx build --network none --target wheels --output out .
  is "$(targets_of out/kernels)" 'sm_80 sm_90'
}

long_test_the_example_for_a_container_finishes_across_a_deadline() {
  prepare_a_job
  docker tag toolchain pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel
  echo 'make -j2 && busybox install -D kernels dist/kernels && busybox chmod -R a+w . && echo the last line' >build.sh
  example_is_stopped_finished_and_cached container-build
  has "$output" '| the last line'
  is "$(uploaded_targets)" sm_90
}

long_test_the_example_for_a_node_finishes_across_a_deadline() {
  prepare_a_job
  rm -rf /home/runner/.cache/kernels
  printf '#!/bin/sh\ndocker buildx build --network none --target wheels --output dist ..\n' | install -D /dev/stdin sgl-kernel/build.sh
  example_is_stopped_finished_and_cached self-hosted-node pull_request --env RUNNER_ENVIRONMENT=self-hosted
  is "$(uploaded_targets)" sm_90
}

long_test_the_example_for_a_shared_node_takes_its_kernels_from_s3() {
  prepare_a_job
  mkdir -p /srv/kept/minio/my-bucket
  MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=the-secret-key MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
    /payload/minio server --quiet --address 127.0.0.1:9000 /srv/kept/minio &
  servers+=($!)
  eventually curl -sf -o /dev/null http://127.0.0.1:9000/minio/health/cluster
  printf '#!/bin/sh\ndocker buildx build --network none --target build --load "$@" .\n' | install -D /dev/stdin container/build.sh
  example_is_stopped_finished_and_cached shared-node-image --env RUNNER_ENVIRONMENT=self-hosted --env AWS_ENDPOINT_URL=http://127.0.0.1:9000 \
    --env AWS_EC2_METADATA_DISABLED=true --secret AWS_ACCESS_KEY_ID=tester --secret AWS_SECRET_ACCESS_KEY=the-secret-key
  is "$(jq -c '[.cache.remote.hits, .image_size_bytes > 0]' /srv/kept/artifacts/metrics.json)" "[$compiles,true]"
  targets_in_the_image() { docker run --rm "${offline[@]}" vllm:ci cat kernels >/srv/kept/kernels && targets_of /srv/kept/kernels; }
  is "$(targets_in_the_image)" sm_90
  container/build.sh --tag vllm:ci
  is "$(targets_in_the_image)" 'sm_80 sm_90'
}
