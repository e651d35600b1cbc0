# shellcheck shell=bash disable=SC2154,SC2016,SC2317
# The node's governor, and builds that the kernel kills without it. None of them knows of buildprep.
# It needs a guest of four CPUs: on one, only one compile would run at a time whatever the memory.

# The kernel must not take the test itself for its victim. What the test starts is fair game.
echo -1000 >/proc/self/oom_score_adj
mortal() { choom -n 0 -- "$@"; }

# build COUNT MIB: that many compiles at once, each of which climbs to that size.
write_build_script() {
  install -D /dev/stdin /srv/image/bin/build <<'BUILD'
#!/bin/sh
cd /tmp
for file in $(seq "$1"); do
  cicc "$$-$file.cu" -o "$$-$file.log" 700 $(seq $(($2 / 5)) $(($2 / 5)) "$2") "$2" "$2" "$2" 30 &
  jobs="$jobs $!"
done
for job in $jobs; do wait "$job" || status=$?; done
exit "${status:-0}"
BUILD
}

prepare_image() {
  # The peaks that an earlier test taught the governor would replace this one's estimates.
  rm -f /var/lib/buildprep/profile.json
  [[ ! -d /srv/image ]] || return 0
  write_build_script
  install -d -m 1777 /srv/image/tmp
  cp /bin/busybox /payload/cicc /srv/image/bin
  for name in sh seq sleep; do ln -s busybox "/srv/image/bin/$name"; done
  mkdir -p /srv/context
  printf 'FROM builder\nRUN build 6 450\n' >/srv/context/Dockerfile
  empty_docker
  tar -cC /srv/image . | docker import - builder
}

governor() { buildprep govern status --json | jq -c "$1"; }

has_waiting() { (($(governor '[.builds[].waiting[]] | length'))); }

stopped_compilers() { pgrep -cx --runstates T,t cicc || true; }

# both COMMAND_LINE COMMAND_LINE: at once. It fails as either does.
both() {
  local status=0
  eval "$1" &
  eval "$2" || status=$?
  wait $! || status=$?
  return $status
}

# saves COMMAND..: the kernel kills it, and with the governor up it succeeds.
saves() {
  exits 137 '' "$@"
  buildprep govern start "${start_with[@]}"
  "$@"
  buildprep govern stop --report /tmp/report.json
  is "$(jq '.paused_seconds > 0' /tmp/report.json)" true
}
start_with=()

test_starting_twice_and_stopping_nothing_are_harmless_and_only_root_controls_it() {
  exits 0 'nothing to do' buildprep govern stop
  exits 0 'not running' buildprep govern status
  safe=$(buildprep env --json --cuda 12.8 --arch 8.0 | jq -r .MAX_JOBS)
  buildprep govern start
  pid=$(governor .pid)
  exits 0 'nothing to do' buildprep govern start
  exits 0 'other settings' buildprep govern start --redo
  exits 3 'already running' buildprep govern serve
  is "$(governor '[.running, .pid, .redo, .limits]')" "[true,$pid,false,[]]"
  has "$(buildprep status)" 'governor'
  has "$(buildprep metrics)" 'buildprep_governor_up 1'
  is "$(buildprep env --json --cuda 12.8 --arch 8.0 | jq -r .MAX_JOBS)" "$safe"
  exits 0 'is running' runuser -u visitor -- buildprep govern status
  exits 3 'needs root' runuser -u visitor -- buildprep govern stop
  buildprep undo
  is "$(governor .running)" false
  absent "/proc/$pid/cwd"
}

test_the_action_starts_it_and_its_post_step_stops_it_and_reports() {
  publish_release
  exits 0 'jobs are 1, 1 and 1' job governed
  is "$(jq -c '[.running, .redo]' /tmp/status.json) $(governor .running)" '[true,true] false'
  is "$(jq -r '.heaviest_files[0].file' /tmp/{so-far,at-the-end}.json | xargs)" '<b>*name* <b>*name*'
  has "$output" '\<b\>\*name\*'
}

long_test_a_post_step_leaves_it_running_for_another_job() {
  publish_release
  # GitHub's runner keeps a process of this name for each job.
  install /bin/bash /tmp/Runner.Worker
  /tmp/Runner.Worker -c 'while :; do sleep 1; done' &
  rm -f /tmp/at-the-end.json
  /tmp/Runner.Worker -ec "$(declare -f workflow job); job governed; exit"
  present /tmp/at-the-end.json
  is "$(governor '[.running, .pending_stop.ci_jobs, (.pending_stop.released_by | length)]')" '[true,1,1]'
  kill $!
  has_stopped() { [[ $(governor .running) == false ]]; }
  eventually has_stopped
}

test_maximize_only_warns_if_it_cannot_start_one_unasked() {
  hosted=(runuser -u visitor -- env RUNNER_ENVIRONMENT=github-hosted buildprep maximize --remove none --cuda 12.8 --arch 8.0)
  exits 0 "warning: cannot start the node's governor" "${hosted[@]}"
  has "$output" $'MAX_JOBS=1\n'
  exits 3 'needs root' "${hosted[@]}" --govern
  as_runner buildprep maximize --remove none --no-env --govern=false
  buildprep maximize --no-env
  is "$(governor .running)" false
}

test_a_container_with_a_memory_limit_is_saved() {
  prepare_image
  saves in_container --memory 400M --memory-swap 400M builder build 4 200
}

test_it_takes_the_stages_that_a_run_cannot_pause() {
  buildprep govern start --disposable
  as_runner buildprep run --cuda 12.8 -- sudo /payload/cicc roots.cu -o /tmp/roots.log 700 40 40
  buildprep govern stop --report /tmp/report.json
  is "$(jq -r '.heaviest_files[0].file' /tmp/report.json)" roots
}

test_run_knows_the_targets_of_a_containers_compiles() {
  prepare_image
  buildprep govern start --containers
  exits 0 'will not run on 8.0' buildprep run --cuda 12.8 --arch 8.0 --report /tmp/report.json -- \
    docker run --rm --pull never --network none builder cicc k.cu -o /tmp/k.log 700 10 10 -arch=compute_90
  is "$(jq -c .built_archs /tmp/report.json)" '["9.0"]'
  buildprep govern stop
}

# A container may have as much swap as memory, if there is any.
test_a_file_that_cannot_fit_alone_gets_swap_only_on_a_disposable_runner() {
  prepare_image
  too_large=(in_container --memory 300M builder build 1 400)
  buildprep govern start --containers
  exits 137 'ran out of memory' buildprep run --cuda 12.8 -- docker run --rm --pull never --network none "${too_large[@]:1}"
  has "$(buildprep govern status)" 'add swap with `buildprep swap 1G`'
  is "$(swap_mib)" 0
  buildprep govern stop
  buildprep govern start --disposable
  "${too_large[@]}"
  has "$(buildprep govern status)" 'added 1 GiB of swap, since cicc of'
  has "$(buildprep status)" '/buildprep.swap: 1 GiB, active'
  buildprep govern stop --report /tmp/report.json
  is "$(jq -c '[.containers[].stages]' /tmp/report.json)" '[1]'
  buildprep undo
  is "$(swap_mib)" 0
}

long_test_it_adds_swap_for_a_file_that_a_run_governs() {
  read -ra sizes < <(seq -s ' ' 100 100 2300)
  too_large=(mortal runuser -u runner -- env -C /tmp buildprep run --cuda 12.8 --job-memory 500M --
    /payload/cicc huge.cu -o huge.log 700 "${sizes[@]}")
  exits 137 'add swap with `buildprep swap 2G`' "${too_large[@]}"
  as_in_the_manual docs/watching.md 'nearly all the memory' "$output"
  buildprep govern start --disposable
  "${too_large[@]}"
  buildprep undo
}

test_status_tells_how_far_a_containers_ninja_is() {
  prepare_image
  mkdir -p /srv/project && cd /srv/project || return
  printf 'build /project/%s.o: cc %s.cu\n' a a b b c c >build.ninja
  install /dev/stdin ninja <<'NINJA'
#!/bin/sh
cicc a.cu -o a.log 1000 10 10 && : >a.o && cicc b.cu -o b.log 500 10 lock
exit
NINJA
  buildprep govern start
  exec 8>lock
  flock 8
  in_container -v /srv/project:/project -w /project builder ./ninja 8>&- &
  trap 'buildprep govern status' EXIT
  is_at_b() { [[ $(governor '.builds[] | [.files_done, .files_total, .seconds_left]') == '[1,3,null]' ]]; }
  eventually is_at_b
  has "$(buildprep govern status)" ': 1 of 3 files, time left not known yet'
  as_in_the_manual docs/node-governor.md 'in sight' "$(buildprep govern status)"
  flock -u 8
  wait $!
  buildprep govern stop
}

long_test_a_buildkit_step_that_exceeds_the_machine_is_saved_and_its_compilers_lose_dockers_protection() {
  prepare_image
  build=(docker buildx build --no-cache --network none /srv/context)
  exits 1 'exit code: 137' "${build[@]}"
  buildprep govern start
  "${build[@]}" &
  eventually has_waiting
  is "$(cat "/proc/$(pgrep -n cicc)/oom_score_adj")" 0
  has "$(buildprep govern status)" '  waits  cicc'
  wait $!
  buildprep govern stop
}

long_test_two_users_builds_are_saved() {
  prepare_image
  as() { mortal runuser -u "$1" -- env PATH="/srv/image/bin:$PATH" build 3 450; }
  saves both 'as visitor' 'as runner'
}

long_test_a_killed_service_leaves_nothing_paused_and_comes_back() {
  prepare_image
  cp /payload/systemd/buildprep-govern.service /run/systemd/system
  systemctl daemon-reload
  systemctl start buildprep-govern
  is_up() { [[ $(governor .running) == true ]]; }
  eventually is_up
  in_container --memory 600M --memory-swap 600M builder sh -c 'build 6 80 && build 6 200' &
  eventually has_waiting
  pid=$(governor .pid)
  # Its service is held back meanwhile, or the next governor would pause them again.
  kill -STOP "$pid"
  holds "$(stopped_compilers) > 0"
  mv /usr/local/bin/buildprep{,.held}
  kill -KILL "$pid"
  none_stopped() { (($(stopped_compilers) == 0)); }
  eventually none_stopped
  mv /usr/local/bin/buildprep{.held,}
  eventually is_up
  wait $!
  buildprep govern stop
  is "$(systemctl show --value -p ActiveState buildprep-govern)" inactive
}

long_test_run_reports_on_a_containers_compilers_and_lowers_their_priority() {
  prepare_image
  docker_run=(docker run --rm --pull never --network none --memory 400M builder build)
  exits 0 'buildprep govern start' buildprep run --cuda 12.8 --report /tmp/report.json -- "${docker_run[@]}" 1 50
  is "$(jq .governed /tmp/report.json)" false
  buildprep govern start --disposable --add-swap=false
  runuser -u runner -- buildprep run --cuda 12.8 --nice --report /tmp/runner.json -- "${docker_run[@]}" 4 200 &
  eventually has_waiting
  is "$(ps -o ni= -C cicc | sort -u | xargs)" 19
  wait $!
  is "$(jq -c '[.governed, .paused_seconds > 0, .peak_memory_bytes > 2e8, .heaviest_files[0].stage]' /tmp/runner.json)" \
    '[true,true,true,"cicc"]'
  buildprep govern stop
}

long_test_it_leaves_alone_what_is_excepted_and_what_a_run_inside_a_container_governs() {
  prepare_image
  buildprep govern start --except 'system.slice/spared.*'
  systemd-run -q --wait --unit spared -E PATH=/srv/image/bin /srv/image/bin/build 6 50
  in_container --memory 400M -v /usr:/usr:ro -v /lib64:/lib64:ro -v /lib:/lib:ro builder \
    buildprep run --cuda 12.8 --job-memory 200M -- build 3 200
  buildprep govern stop --report /tmp/report.json
  is "$(jq -c .heaviest_files /tmp/report.json)" '[]'
}

long_test_two_containers_at_once_are_saved() {
  prepare_image
  one='in_container --memory 1400M --memory-swap 1400M builder build 3 400'
  saves both "$one" "$one"
}

long_test_real_compiles_in_a_container_are_saved() {
  prepare_image
  python3 -c 'print("int numbers[] = {" + ",".join(map(str, range(900_000))) + "};")' >/srv/big.cpp
  saves in_container --memory 300M --memory-swap 300M -v /usr:/usr:ro -v /lib64:/lib64:ro -v /lib:/lib:ro -v /srv:/srv:ro builder \
    sh -c 'for n in 1 2 3 4; do (g++ -c /srv/big.cpp -o /tmp/$n.o || : >/tmp/failed) & done; wait; [ ! -e /tmp/failed ] || exit 137'
  is "$(jq -r '.heaviest_files[0].stage' /tmp/report.json)" cc1plus
}

prepare_podman() {
  loginctl enable-linger visitor
  eventually test -S "/run/user/$(id -u visitor)/bus"
  cp -aT /srv/image /home/visitor/image
  chown -R visitor: /home/visitor/image
}

long_test_rootless_podman_is_saved() {
  prepare_image
  prepare_podman
  saves mortal systemd-run -q --wait --pipe --user -M visitor@ \
    podman run --rm --network none --memory 400M --memory-swap 400M --rootfs /home/visitor/image /bin/build 4 200
}

long_test_compiles_far_over_their_estimate_are_redone_inside_a_container() {
  prepare_image
  start_with=(--redo --job-memory 40M)
  saves in_container --memory 400M --memory-swap 400M builder build 4 250
  is "$(jq '.redone > 0' /tmp/report.json)" true
}

long_test_with_swap_they_are_paged_out_and_not_redone() {
  prepare_image
  buildprep swap 1G
  start_with=(--job-memory 40M)
  saves in_container --memory 400M --memory-swap 900M builder build 4 300
  is "$(jq -c '[.paged_out > 0, .redone]' /tmp/report.json)" '[true,0]'
  buildprep undo
}

long_test_each_of_those_builds_is_saved_with_swap_too() {
  prepare_image
  prepare_podman
  buildprep swap 256M
  as() { mortal runuser -u "$1" -- env PATH="/srv/image/bin:$PATH" build 4 450; }
  saves both 'as visitor' 'as runner'
  one='in_container --memory 1400M builder build 4 400'
  saves both "$one" "$one"
  saves mortal systemd-run -q --wait --pipe --user -M visitor@ \
    podman run --rm --network none --memory 400M --memory-swap 500M --rootfs /home/visitor/image /bin/build 4 200
  buildprep govern start
  docker buildx build --no-cache --network none /srv/context
  buildprep undo
}
