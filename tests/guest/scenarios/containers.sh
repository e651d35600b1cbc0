# shellcheck shell=bash disable=SC2154,SC2016,SC2317
# Trimming, the cache, deadlines and shards inside containers that know nothing of buildprep.

# shellcheck source=tests/guest/project.sh
source /payload/project.sh

# run OPTION.. -- COMMAND..: as a user who is in the docker group, and may use sudo.
run() { runuser -u runner -- buildprep run --arch 9.0 --cache /srv/kept --report /srv/kept/r.json "$@"; }

reported() { jq -c "$1" /srv/kept/r.json; }

counts() { reported '[.cache.hits, .cache.misses]'; }

with_a_deadline=(--for torch --profile /srv/kept/profile.json --deadline 3h)

# is_trimmed_stopped_and_cached COMMAND..: it leaves out/kernels, and `forget_layers` gives it a fresh builder.
is_trimmed_stopped_and_cached() {
  write_profile
  exits 75 '1 known to be left' run "${with_a_deadline[@]}" -- "$@"
  absent out/kernels
  run "${with_a_deadline[@]}" -- "$@"
  is "$(counts) $(targets_of out/kernels)" "[$((compiles - 1)),1] sm_90"
  forget_layers
  run -- "$@"
  is "$(counts) $(reported .built_archs) $(targets_of out/kernels)" "[$compiles,0] [\"9.0\"] sm_90"
  "$@"
  is "$(targets_of out/kernels)" 'sm_80 sm_90'
}

test_without_the_wrapper_the_options_are_refused_with_the_remedy() {
  buildprep undo
  exits 3 'govern start --containers' buildprep run --cache /tmp/kept -- docker build .
  exits 0 'would put a wrapper around runc' buildprep govern start --containers --dry-run
  absent /usr/local/sbin/runc
}

test_a_dockerfile_is_trimmed_stopped_and_cached_and_a_plain_build_has_all_its_targets() {
  prepare
  is_trimmed_stopped_and_cached docker buildx build --network none --target wheels --output out .
}

test_a_container_behind_sudo_is_reached_as_any_user_and_its_folder_keeps_no_trimmed_object_for_a_plain_build() {
  prepare
  local container=(docker run --rm "${offline[@]}" --read-only --tmpfs /tmp --user 1234 -v "$project:/src" -w /src toolchain)
  printf '#!/bin/bash\nsudo %s sh -c "make -j2; env; echo last" >said\n' "${container[*]}" | install /dev/stdin build.sh
  AWS_SECRET_ACCESS_KEY=secret run -- ./build.sh
  is "$(counts) $(targets_of kernels) $(tail -n 1 said)" "[0,$compiles] sm_90 last"
  lacks "$(cat said)" secret
  "${container[@]}" sh -c 'test ! -e /dev/.buildprep && make -j2'
  is "$(targets_of kernels)" 'sm_80 sm_90'
}

test_an_image_that_cannot_load_the_hook_starts_as_it_did() {
  prepare
  tar -cC /srv/toolchain --exclude libdl.so.2 --exclude cuda --exclude include --exclude gcc . | docker import - minimal
  exits 0 'it ran' run -- docker run --rm "${offline[@]}" minimal /bin/sh -c 'echo it ran'
}

test_an_exec_is_reached_and_a_deadline_ends_only_the_containers_that_the_build_started() {
  prepare
  docker run -d --name anothers "${offline[@]}" -v "$project:/src" -w /src toolchain sleep 9999
  write_profile
  exits 75 '' run "${with_a_deadline[@]}" -- sh -c "docker run -d --name own ${offline[*]} toolchain sleep 9999 && docker exec anothers make -j2"
  is "$(targets_of a.o) $(docker ps --format '{{.Names}}')" 'sm_90 anothers'
  run -- docker exec -w /tmp anothers nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c /src/a.cu
  is "$(reported .built_archs) $(docker exec anothers busybox date -r /tmp/a.o +%C)" '["9.0"] 19'
  docker rm -f anothers own
}

test_maximize_reaches_the_containers_of_later_steps_and_containers_start_with_buildprep_gone() {
  prepare
  write_profile
  echo 'run.profile = "/srv/kept/profile.json"' >/srv/kept/config
  as_runner buildprep maximize --remove none --cuda 12.8 --arch 9.0 --cache /srv/kept --for torch --deadline 3h --config /srv/kept/config
  has "$(runner_file env)" BUILDPREP_CACHE=/srv/kept
  local programs
  programs=$(runner_file path)
  exits 75 "stopped for the job's deadline" as_runner "$programs/docker" run --rm "${offline[@]}" -v "$project:/src" -w /src toolchain make -j2
  exits 0 "cache: 0 hit, $((compiles - 1)) missed" as_runner buildprep docker release
  is "$(targets_of a.o)" sm_90
  rm -r /var/lib/buildprep/runc
  as_runner "$programs/docker" run --rm "${offline[@]}" toolchain test ! -e /dev/.buildprep
  buildprep undo
  absent /usr/local/sbin/runc
}

long_test_podman_is_reached_with_no_wrapper_on_the_machine() {
  prepare
  buildprep undo
  import_with podman
  buildprep run --arch 9.0 --cache /srv/kept --report /srv/kept/r.json -- podman run --rm "${offline[@]}" -v "$project:/src" -w /src toolchain make -j2
  is "$(counts) $(targets_of kernels)" "[0,$compiles] sm_90"
  exits 0 'is not trimmed' buildprep run --arch 9.0 --cache /srv/kept --report /srv/kept/r.json -- podman build --network none --target build .
  is "$(reported .built_archs)" '["8.0","9.0"]'
}

long_test_bake_and_compose_are_reached_and_the_image_is_as_without_the_mark() {
  prepare
  install -Dt /usr/local/lib/docker/cli-plugins /payload/plugins/*
  trap 'rm -r /usr/local/lib/docker/cli-plugins' EXIT
  printf 'services:\n  app:\n    image: app\n    network_mode: none\n    depends_on: [db]\n    build: {context: ., target: build, network: none}\n    command: [make, -B]\n  db: {image: toolchain, network_mode: none, command: [sleep, "9999"], stop_grace_period: 1s}\n' >compose.yaml
  run -- docker buildx bake --set '*.target=wheels' --set '*.output=type=local,dest=out'
  is "$(counts) $(targets_of out/kernels)" "[0,$compiles] sm_90"
  forget_layers
  described() { docker history --no-trunc --format '{{.CreatedBy}}' app && docker inspect app --format '{{.Config.Env}}' && docker run --rm "${offline[@]}" app ls -A / /dev /tmp; }
  run -- docker compose build
  is "$(counts)" "[$compiles,0]"
  local marked
  marked=$(described)
  docker compose up --detach db
  local db
  db=$(docker compose ps -q db)
  run -- docker compose up app
  is "$(counts) $(docker compose ps -aq db)" "[$compiles,0] $db"
  docker compose down
  docker compose build
  is "$(described)" "$marked"
}
