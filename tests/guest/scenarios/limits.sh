# shellcheck shell=bash disable=SC2154,SC2016
# Real cgroups: what probe reads, and builds that the kernel kills without the governor.

# limited SWAP COMMAND..: with no privilege or capability, in 400M.
limited() {
  systemd-run -q --wait --pipe --uid visitor -p MemoryMax=400M -p "MemorySwapMax=$1" -p OOMPolicy=continue \
    -p CapabilityBoundingSet= -p NoNewPrivileges=yes -p PrivateTmp=yes -p WorkingDirectory=/tmp "${@:2}"
}

# Four compiles that each climb to 200 MiB. The last one's peak is the argument.
write_build() {
  cat >/srv/Makefile <<MAKE
all: a b c d
a b c: ; /payload/cicc \$@.cu -o \$@.log 400 40 80 120 160 200 200 200 200 50 50
d: ; /payload/cicc \$@.cu -o \$@.log 400 $(seq -s ' ' 40 40 "$1") $1 $1 50
MAKE
}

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

test_with_swap_paused_compiles_are_paged_out_and_not_redone() {
  buildprep swap 1G
  write_build 300
  # Too little swap for all four peaks.
  exits 2 Killed limited 250M make -j4 -f /srv/Makefile
  is "$(governed 250M 100M | jq -r .status)" success
  is "$(governed infinity 100M | jq -c '[.status, .paged_out > 0, .redone]')" '["success",true,0]'
  buildprep undo
}

test_a_file_that_cannot_fit_alone_is_named() {
  exits 2 'cicc of huge alone had reached' limited 0 buildprep run --job-memory 100M -- \
    sh -c '/payload/cicc huge.cu -o log 400 100 200 300 400 500 || exit 2'
  has "$output" 'ran out of memory'
}

test_a_full_disk_is_diagnosed() {
  mount -t tmpfs -o size=8M none /srv/small 2>/dev/null || { mkdir /srv/small && mount -t tmpfs -o size=8M none /srv/small; }
  exits 1 'filled up' env -C /srv/small buildprep run -- dd if=/dev/zero of=object bs=1M
  umount /srv/small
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
  exits 1 'not for lack of memory' limited 0 sh -c '
    (until [ -s ours ]; do sleep 0.1; done; /payload/cicc hog.cu -o log 100 500; touch killed) &
    buildprep run --retry-on-oom 1 -- sh -c "echo attempt | tee ours; until [ -e killed ]; do sleep 0.1; done; exit 1"'
  has "$output" Killed
  is "$(grep -c ^attempt <<<"$output")" 1
}
