# shellcheck shell=bash disable=SC2154
# Only with this store can Docker's own builder export a cache.
# shellcheck disable=SC2034 # empty_docker reads it
containerd_store=true

test_docker_runs_with_the_containerd_store() {
  empty_docker
  is "$(buildprep probe --json | jq -c '.docker | [.containerd_store, .data_roots]')" \
    '[true,["/var/lib/docker","/var/lib/containerd"]]'
}

long_test_a_trimmed_buildx_cache_still_hits() {
  empty_docker
  mkdir -p /srv/context && cd /srv/context || return
  printf 'FROM scratch\nCOPY stable /\nCOPY changing /\n' >Dockerfile
  echo stable >stable
  for version in 1 2; do
    echo $version >changing
    docker buildx build -q -o type=cacheonly --cache-to type=local,dest=/srv/cache,mode=max .
  done
  exits 0 'a running export may need' buildprep docker trim-cache /srv/cache
  # The layers that are still in use are now as old as any.
  find /srv/cache -exec touch -d '30 days ago' {} +
  exits 0 'remove 3 unreachable blobs' buildprep docker trim-cache /srv/cache
  exits 0 'remove build cache' buildprep docker prune --all --older-than 0
  exits 0 'importing cache' docker buildx build --progress plain -o type=local,dest=/srv/built --cache-from type=local,src=/srv/cache .
  is "$(grep -c CACHED <<<"$output") $(cat /srv/built/changing)" '2 2'
}
