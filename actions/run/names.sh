#!/usr/bin/env bash
# Names the cache's folder, its entry in GitHub's cache, and the artifacts of its shards.
# shellcheck source=actions/common.sh
source "$(dirname "$0")/../common.sh"

key=$(input cache-key) shard=$(input shard)
# GitHub forbids many characters in both kinds of name. The digest keeps apart keys that differ
# only in those, and keys of which one begins with the other.
digest=$(sha256sum <<<"$key")
plain=${key//[^A-Za-z0-9._]/-}
family=buildprep-$RUNNER_OS-$RUNNER_ARCH-${plain:0:64}-${digest:0:8}-
# Neither an entry nor an artifact can be overwritten.
own=$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT-$RANDOM$RANDOM
artifact='' shards=''
[[ -z $shard ]] || artifact=${family}shard-${shard//[^0-9]/-}-$own
if is_on merge-shards; then shards="${family}shard-*"; fi

printf '%s\n' "folder=$RUNNER_TEMP/buildprep-cache" "family=$family" "entry=$family$own" \
  "artifact=$artifact" "shards=$shards" >>"$GITHUB_OUTPUT"
