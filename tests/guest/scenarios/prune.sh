# shellcheck shell=bash disable=SC2154

names() { docker "$@" | sort | paste -sd ' '; }
images() { names images --format '{{.Repository}}:{{.Tag}}'; }
volumes() { names volume ls -q; }
containers() { names ps -a --format '{{.Names}}'; }

# There is no BuildKit image here, so a builder is a container and a volume with buildx's names.
builder() {
  docker run -d --name "buildx_buildkit_${1}0" -v "buildx_buildkit_${1}0_state:/state" --network none \
    --restart unless-stopped deps:1 /bin/busybox sleep 9999
}

test_the_default_prune_takes_only_old_leftovers_and_orphaned_builders() {
  for name in deps:1 app:1 app:1; do import_image $name; done
  docker volume create named
  docker create --name leftover deps:1 sh
  for name in orphan own busy; do builder $name; done
  docker exec -d buildx_buildkit_busy0 /bin/busybox sleep 9999
  as_runner mkdir -p ~runner/.docker/buildx/instances
  echo '{"Name": "own", "Nodes": [{"Name": "own0"}]}' >~runner/.docker/buildx/instances/own

  exits 0 'nothing to do' buildprep docker prune
  exits 0 'would remove stopped container leftover' buildprep docker prune --older-than 0 --dry-run
  as_runner sudo buildprep docker prune &
  buildprep docker prune --older-than 0
  wait $!
  is "$(containers)" 'buildx_buildkit_busy0 buildx_buildkit_own0'
  is "$(images)" 'app:1 base:latest deps:1 layered:latest'
  is "$(volumes)" 'buildx_buildkit_busy0_state buildx_buildkit_own0_state data named'
}

test_all_and_volumes_take_everything_but_what_is_kept() {
  docker rm -f buildx_buildkit_busy0 buildx_buildkit_own0
  exits 0 'enough is free' buildprep docker prune --all --older-than 0 --free 1G
  as_runner buildprep docker prune --all --volumes --keep 'deps:*'
  is "$(images) $(volumes)" 'deps:1 buildx_buildkit_own0_state'
}

test_run_reports_an_images_size_and_says_that_docker_is_out_of_reach() {
  exits 0 'out of reach' buildprep run --image deps:1 --report /srv/report.json -- docker images
  holds "$(jq .image_size_bytes /srv/report.json) > MIB"
}

long_test_the_wheel_installs_and_runs_in_a_container() {
  mounts=(-v /usr:/usr:ro -v /usr/lib:/lib:ro -v /usr/lib64:/lib64:ro -v /payload:/payload:ro)
  # shellcheck disable=SC2016
  facts=$(in_container --memory 300m --cap-drop ALL "${mounts[@]}" deps:1 sh -c '
    python3 /payload/dist/pip.whl/pip install -q --no-index --no-compile --break-system-packages --target /tool /payload/dist/*x86_64*.whl >&2
    /tool/bin/buildprep probe --json')
  is "$(jq -c '[.host.kind, .memory.limit_bytes]' <<<"$facts")" "[\"container\",$((300 * MIB))]"
}
