# shellcheck shell=bash disable=SC2154,SC2016,SC2317
# Compiles that leave the build's own machine: the cache inside containers, and an sccache-dist server.
# The compilers are real, and the guest needs four CPUs.

# An image with g++, nvcc and buildprep, from this machine's own files.
prepare_compilers() {
  ! docker image inspect compilers &>/dev/null || return 0
  configure_docker false
  local programs=(/usr/bin/{sh,gcc,g++,as} /usr/local/bin/buildprep /usr/libexec/gcc/*/*/cc1plus) libraries
  mapfile -t libraries < <(ldd "${programs[@]}" /payload/cuda/{nvvm/,}bin/* 2>/dev/null | grep -oP '\s\K/\S+' | sort -u)
  mkdir -p /srv/compilers/{tmp,bin}
  ln -sf /usr/bin/sh /srv/compilers/bin/sh
  cp -rL --parents "${programs[@]}" "${libraries[@]}" /usr/include /usr/lib/gcc/*/*/include /srv/compilers
  # CUDA 12.8 declares these two in a way that clashes with glibc 2.41.
  sed -Ei '/__MATHCALL.*\((cos|sin)pi,/d' /srv/compilers/usr/include/*/bits/mathcalls.h
  cp -r /payload/cuda /srv/compilers/cuda
  tar -cC /srv/compilers . | docker import -c 'ENV PATH=/cuda/bin:/usr/local/bin:/usr/bin' - compilers
  mkdir -p /srv/kernel
  echo '__global__ void k(int *x) { *x = 1; }' >/srv/kernel/k.cu
}

long_test_a_cache_in_a_volume_outlives_its_container() {
  prepare_compilers
  for outcome in '0 hit, 1 missed' '1 hit, 0 missed'; do
    exits 0 "cache: $outcome" in_container -v kernels:/cache -v /srv/kernel:/src:ro -w /tmp compilers \
      buildprep run --cache /cache -- nvcc -arch=sm_80 -c /src/k.cu
  done
}

long_test_the_examples_cache_mount_outlives_a_failed_step() {
  prepare_compilers
  cp /usr/local/bin/buildprep /srv/kernel
  sed 's|pip wheel .*|sh -c "nvcc -arch=sm_80 -c k.cu \&\& test -e ready"|' /payload/examples/Dockerfile >/srv/kernel/Dockerfile
  local build=(docker buildx build --network none --progress plain --build-arg BASE=compilers /srv/kernel)
  exits 1 'cache: 0 hit, 1 missed' "${build[@]}"
  touch /srv/kernel/ready
  exits 0 'cache: 1 hit, 0 missed' "${build[@]}"
}

long_test_an_sccache_dist_server_loses_compiles_without_the_governor_and_none_with_it() {
  systemctl stop docker.socket docker containerd
  install /payload/sccache/* /usr/local/bin
  trap 'journalctl -n 20 -u scheduler -u server; tail -n 20 /tmp/sccache.log' EXIT
  local settings=/payload/examples/sccache-dist
  systemd-run -q --unit scheduler -E SCCACHE_NO_DAEMON=1 -E SCCACHE_LOG=info sccache-dist scheduler --config $settings/scheduler.toml
  systemd-run -q --unit server -E SCCACHE_NO_DAEMON=1 -E SCCACHE_LOG=info -p MemoryMax=400M -p MemorySwapMax=0 -p OOMPolicy=continue \
    sccache-dist server --config $settings/server.toml
  export SCCACHE_CONF=$settings/client.toml SCCACHE_IDLE_TIMEOUT=0 SCCACHE_LOG=info SCCACHE_ERROR_LOG=/tmp/sccache.log
  # A client that starts before the scheduler listens stays unconnected, however often its status is asked.
  has_a_server() {
    [[ $(curl -sf -H 'Accept: application/json' http://127.0.0.1:10600/api/v1/scheduler/status | jq .num_servers) == 1 ]]
  }
  eventually has_a_server
  is "$(sccache --dist-status | jq '.SchedulerStatus[1].num_servers')" 1
  kills() { awk '$1 == "oom_kill" { print $2 }' /sys/fs/cgroup/system.slice/server.service/memory.events; }
  counted() { sccache --show-stats --stats-format json | jq "$1"; }
  # compile_four FIRST: no two sources are alike, so that none is a hit.
  compile_four() {
    for number in $(seq "$1" $(($1 + 3))); do
      echo "int numbers[] = {$(seq -s, "$number" 900000)};" >"$number.cpp"
      (sccache g++ -c "$number.cpp" || true) &
    done
    wait
  }
  mkdir /srv/farm && cd /srv/farm || return
  # The first compile sends the toolchain.
  echo 'int first;' >first.cpp
  sccache g++ -c first.cpp
  is "$(counted '.stats.dist_compiles | add')" 1

  compile_four 10
  local killed
  killed=$(kills)
  holds "$killed > 0"

  sccache --zero-stats
  buildprep govern start
  compile_four 20
  buildprep govern stop --report /tmp/report.json
  is "$(kills) $(counted '.stats.dist_compiles | add')" "$killed 4"
  is "$(jq '.paused_seconds > 0' /tmp/report.json)" true
  present 2{0,1,2,3}.o
  sccache --stop-server
  systemctl stop server scheduler
}
