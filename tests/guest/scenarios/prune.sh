# shellcheck shell=bash disable=SC2154

names() { docker "$@" | sort | paste -sd ' '; }
images() { names images --format '{{.Repository}}:{{.Tag}}'; }
volumes() { names volume ls -q; }
containers() { names ps -a --format '{{.Names}}'; }
networks() { names network ls --filter driver=bridge --format '{{.Name}}'; }
job=builder-0a1b2c3d-0000-4000-8000-123456789abc

# There is no BuildKit image here, so a builder is a container and a volume with buildx's names.
builder() {
  docker run -d --name "buildx_buildkit_${1}0" -v "buildx_buildkit_${1}0_state:/state" --network none \
    --restart unless-stopped deps:1 /bin/busybox sleep 9999
}

test_each_prune_takes_what_it_is_asked_for_and_no_more() {
  empty_docker
  the_default_takes_only_old_leftovers_and_a_finished_jobs_builder
  all_and_volumes_spare_what_is_kept_or_needed_later
}

the_default_takes_only_old_leftovers_and_a_finished_jobs_builder() {
  for name in deps:1 app:1 app:1; do import_image $name; done
  docker volume create named
  docker volume create buildx_buildkit_kept0_state
  docker create --name leftover --label 5bedb4 --env GITHUB_ACTIONS=true deps:1 sh
  docker create --name thesis --label 104233 deps:1 sh
  docker create --name service --restart always deps:1 sh
  for name in $job unrecorded own busy; do builder "$name"; done
  docker exec -d buildx_buildkit_busy0 /bin/busybox sleep 9999
  as_runner mkdir -p ~runner/.docker/buildx/instances
  echo '{"Name": "own", "Nodes": [{"Name": "own0"}]}' >~runner/.docker/buildx/instances/own
  docker network create by-hand
  docker network create --label com.docker.compose.project=ci ci_default

  exits 0 'nothing to do' buildprep docker prune
  exits 0 'would remove stopped container leftover' buildprep docker prune --disposable --dry-run
  lacks "$output" 'would remove orphaned builder'
  exits 0 'would remove stopped container leftover' buildprep docker prune --older-than 0 --dry-run
  lacks "$output" 'would remove stopped container thesis'
  lacks "$output" 'would remove dangling image'
  as_runner sudo buildprep docker prune &
  exits 0 '--builders removes it' buildprep docker prune --older-than 0
  wait $!
  is "$(containers)" 'buildx_buildkit_busy0 buildx_buildkit_own0 buildx_buildkit_unrecorded0 service'
  is "$(images) $(networks)" 'app:1 deps:1 by-hand'
  is "$(volumes)" "$(echo buildx_buildkit_{busy,kept,own,unrecorded}0_state named)"
  buildprep docker prune --older-than 0 --builders
  is "$(volumes)" "$(echo buildx_buildkit_{busy,own}0_state named)"
}

all_and_volumes_spare_what_is_kept_or_needed_later() {
  docker rm -f buildx_buildkit_busy0 buildx_buildkit_own0
  exits 0 'enough is free' buildprep docker prune --all --older-than 0 --free 1G
  action=5bedb4:0123456789abcdef0123456789abcdef
  import_image $action
  # Once its tag has moved, Docker lists this container as it does a step of a build.
  docker run -d --name worker --network none app:1 /bin/busybox sleep 9999
  import_image app:1
  as_runner buildprep docker prune --all --volumes --keep 'deps:*'
  docker rm -f worker
  as_runner buildprep docker prune
  is "$(images) $(volumes)" "$action deps:1 buildx_buildkit_own0_state"
  is "$(containers) $(networks)" 'service by-hand'
}

long_test_an_old_image_that_was_just_pulled_stays_and_so_does_one_pinned_by_digest() {
  empty_docker
  import_image deps:1
  python3 /payload/registry.py >/tmp/digest &
  eventually test -s /tmp/digest
  docker pull localhost:5000/tagged:1
  docker pull "localhost:5000/pinned@$(cat /tmp/digest)"
  kill $!
  # The daemon forgets its events, which leaves only what is on its disk.
  systemctl restart docker
  exits 0 'nothing to do' buildprep docker prune --all
  exits 0 'nothing to do' as_runner buildprep docker prune --all --older-than 1h
  exits 0 'pinned by its digest' buildprep docker prune --older-than 0
  is "$(docker images -q | wc -l)" 3
  sleep 2
  as_runner buildprep docker prune --all --older-than 1s --keep deps
  is "$(images)" deps:1
}

test_run_reports_an_images_size_and_says_that_docker_is_out_of_reach() {
  import_image sized
  exits 0 "out of this command's reach" buildprep run --image sized --report /srv/report.json -- docker images
  holds "$(jq .image_size_bytes /srv/report.json) > MIB"
}

long_test_the_wheel_installs_and_runs_in_a_container() {
  import_image bare
  mounts=(-v /usr:/usr:ro -v /usr/lib:/lib:ro -v /usr/lib64:/lib64:ro -v /payload:/payload:ro)
  # shellcheck disable=SC2016
  facts=$(in_container --memory 300m --cap-drop ALL "${mounts[@]}" bare sh -c '
    python3 /payload/dist/pip.whl/pip install -q --no-index --no-compile --break-system-packages --target /tool /payload/dist/*x86_64*.whl >&2
    /tool/bin/buildprep probe --json')
  is "$(jq -c '[.host.kind, .memory.limit_bytes]' <<<"$facts")" "[\"container\",$((300 * MIB))]"
}
