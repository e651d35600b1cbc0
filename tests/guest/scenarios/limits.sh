# shellcheck shell=bash disable=SC2154,SC2016
# Real cgroups: what probe reads, and builds that the kernel kills without the governor.

governed() {
  limited "$1" sh -c "buildprep run --cpus 4 --job-memory $2 --profile profile --report report -- make -s -j4 -f /srv/Makefile; cat report"
}

test_probe_sees_every_cgroup_above_it_and_counts_cache_as_available() {
  systemctl set-property --runtime outer.slice MemoryMax=300M
  facts=$(systemd-run -q --wait --pipe --slice outer -p MemoryMax=1G -p CPUQuota=50% \
    sh -c 'dd if=/dev/zero of=/srv/cached bs=1M count=200 conv=fsync status=none; buildprep probe --json')
  rm /srv/cached
  is "$(jq -c '[.memory.limit_bytes, .cpu.usable]' <<<"$facts")" "[$((300 * MIB)),1]"
  available=$(jq .memory.available_bytes <<<"$facts")
  holds "$available > 240 * MIB && $available <= 300 * MIB"
}

test_a_build_that_the_kernel_kills_succeeds_under_run_without_swap() {
  write_build 200
  exits 2 Killed limited 0 make -j4 -f /srv/Makefile
  is "$(governed 0 210M | jq -c '[.status, .paused_seconds > 0]')" '["success",true]'
}

test_it_succeeds_when_compiles_need_twice_their_estimate() {
  write_build 300
  is "$(governed 0 100M | jq -c '[.status, .redone > 0]')" '["success",true]'
}

long_test_with_swap_paused_compiles_are_paged_out_and_not_redone() {
  buildprep swap 1G
  trap 'buildprep undo' EXIT
  write_build 300
  # Too little swap for all four peaks.
  exits 2 Killed limited 250M make -j4 -f /srv/Makefile
  is "$(governed 250M 100M | jq -r .status)" success
  is "$(governed infinity 100M | jq -c '[.status, .paged_out > 0, .redone]')" '["success",true,0]'
}

test_a_file_that_cannot_fit_alone_is_named() {
  exits 2 'cicc of huge alone had reached' limited 0 buildprep run --job-memory 100M -- \
    sh -c '/payload/cicc huge.cu -o log 400 100 200 300 400 500 || exit 2'
  has "$output" 'ran out of memory'
  lacks "$output" 'nearly all the memory and swap'
}

test_a_runners_service_outlives_a_compiler_that_the_kernel_kills() {
  units=(/etc/systemd/system/actions.runner.example.{plain,strict}.service)
  generator=/etc/systemd/system-generators/buildprep-order-runners
  trap 'rm -f "${units[@]}" $generator; systemctl daemon-reload' EXIT
  # Like the unit that the runner's svc.sh writes, this one has no OOMPolicy.
  printf '[Service]\nType=oneshot\nMemoryMax=60M\nMemorySwapMax=0\nExecStart=sh -c "%s"\n' \
    '/payload/cicc hog.cu -o /tmp/log 100 200; sleep 2' | tee "${units[@]}"
  echo OOMPolicy=kill >>"${units[1]}"
  systemctl daemon-reload
  exits 1 '' systemctl start actions.runner.example.plain
  is "$(systemctl show --value -p Result actions.runner.example.plain)" oom-kill

  install -D /payload/systemd/order-runners.sh $generator
  systemctl daemon-reload
  is "$(systemctl show --value -p OOMPolicy actions.runner.example.plain)" continue
  systemctl start actions.runner.example.plain
  is "$(systemctl show --value -p OOMPolicy actions.runner.example.strict)" kill
}

test_the_hook_avoids_a_noexec_folder_and_is_taken_off_where_its_file_is_out_of_reach() {
  has "$(findmnt -no OPTIONS /run)" noexec
  is "$(XDG_CACHE_HOME=/run/caches buildprep run -q -- sh -c 'dirname $LD_PRELOAD')" /var/tmp/buildprep-hooks-0
  mkdir -p /srv/jail/{usr,lib,lib64}
  for folder in usr lib lib64; do mount --bind -o ro /$folder /srv/jail/$folder; done
  trap 'umount /srv/jail/*' EXIT
  for elsewhere in 'chroot /srv/jail' 'runuser -u visitor -p --'; do
    # shellcheck disable=SC2086
    is "$(HOME=/root buildprep run -q --cuda 12.8 --job-memory 50M -- $elsewhere /usr/bin/sh -c 'echo "ran $LD_PRELOAD"' 2>&1)" 'ran '
  done
}

small_disk() {
  ! mountpoint -q /srv/small || umount /srv/small
  mount --mkdir -t tmpfs -o "$1" none /srv/small
}

test_each_way_to_fill_a_disk_is_diagnosed_with_that_disks_figures() {
  small_disk size=8M
  exits 1 'filled up' env -C /srv/small buildprep run -- dd if=/dev/zero of=object bs=1M
  for variable in TMPDIR HOME UV_CACHE_DIR; do
    small_disk size=8M
    exits 1 'the disk at /srv/small (' env "$variable=/srv/small" \
      buildprep run --report /tmp/report.json -- dd if=/dev/zero of=/srv/small/object bs=1M
    is "$(jq -c '[.diagnosis.cause, (.disks[] | select(.mount == "/srv/small") | .least_free_bytes)]' /tmp/report.json)" '["disk_full",0]'
  done
  small_disk size=8M,nr_inodes=100
  exits 1 'ran out of inodes' env -C /srv/small buildprep run -- touch {1..100}
}

test_memory_that_a_strict_kernel_refuses_is_diagnosed() {
  trap 'sysctl vm.overcommit_memory=0' EXIT
  sysctl vm.overcommit_memory=2
  exits 1 'probably refused memory: vm.overcommit_memory is 2' buildprep run -- \
    python3 -c 'import mmap, time; held = []
while True: held.append(mmap.mmap(-1, 50 << 20, mmap.MAP_PRIVATE)); time.sleep(0.1)'
}

# Six compiles at once, each of which keeps 20M of temporary files until it ends.
write_messy_build() {
  cat >/srv/Makefile <<'MAKE'
all: a b c d e f
%: ; /payload/cicc $@.cu -o /tmp/log 500 5 9 && { /payload/cicc $@.cu -o /tmp/log 1000 5 9 & fallocate -l 20M $$TMPDIR/$@ && wait; } && rm $$TMPDIR/$@
MAKE
}

test_a_build_that_would_fill_a_small_tmpdir_finishes() {
  write_messy_build
  small_disk size=70M
  exits 2 'No space left' env TMPDIR=/srv/small make -s -j6 -f /srv/Makefile
  small_disk size=70M
  exits 0 'the disk at /srv/small (temporary files) is short of room' env TMPDIR=/srv/small \
    buildprep run --cpus 6 --job-memory 20M -- make -s -j6 -f /srv/Makefile
  has "$output" 'set TMPDIR to a folder on /'
  as_in_the_manual docs/watching.md 'is short of room' "$output"
}

test_a_build_on_a_full_disk_waits_for_the_background_deletion() {
  write_messy_build
  second_disk
  mkdir /mnt/{old,tmp}
  fill /mnt/old
  # The worker cannot begin while this is held.
  mkdir -p /run/buildprep
  exec 8>/run/buildprep/background.lock
  flock 8
  truncate -s -8M /mnt/old/filler
  buildprep free --path /mnt/old --background 8>&-
  TMPDIR=/mnt/tmp buildprep run --cpus 6 --job-memory 20M -- make -s -j6 -f /srv/Makefile 2>/tmp/said 8>&- &
  eventually grep -q 'compiles wait for the background deletion' /tmp/said
  eventually grep -q '6 for disk space' /tmp/said
  flock -u 8
  wait $!
  buildprep wait
  one_disk
}

test_a_retry_picks_its_job_count_afresh() {
  # Any count fits by the stated figure. The first attempt shows what a compile really needs.
  exits 0 'running the build again' systemd-run -q --wait --pipe -p MemoryMax=1300M -p MemorySwapMax=0 \
    -p OOMPolicy=continue -p PrivateTmp=yes -p WorkingDirectory=/tmp \
    buildprep run --no-govern --retry-on-oom 1 --arch 8.0 --cpus 8 --job-memory 10M -- \
    sh -c 'echo jobs $MAX_JOBS; seq $MAX_JOBS | xargs -P0 -I@ /payload/cicc @.cu -o log 1000 100 200 200 200 200'
  is "$(grep ^jobs <<<"$output" | xargs)" 'jobs 8 jobs 1'
}

test_another_builds_kill_is_not_taken_for_ours() {
  exits 1 'No process was seen to be killed' limited 0 sh -c '
    (until [ -s ours ]; do sleep 0.1; done; /payload/cicc hog.cu -o log 100 500; touch killed) &
    buildprep run --retry-on-oom 1 -- sh -c "echo attempt | tee ours; until [ -e killed ]; do sleep 0.1; done; exit 1"'
  has "$output" Killed
  is "$(grep -c ^attempt <<<"$output")" 1
}
