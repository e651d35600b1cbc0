# shellcheck shell=bash disable=SC2154,SC2016,SC2317,SC2086,SC2030,SC2031
# Remote stores: MinIO for S3, nginx for WebDAV, and a stand-in for GitHub's cache.

need_apt curl openssl python3
# shellcheck source=tests/support/kernels.sh
source "$support/kernels.sh"
# shellcheck source=tests/support/servers.sh
source "$support/servers.sh"
one='-arch=sm_80'

host_project() {
  echo '#define VALUE 1' >value.h
  for name in a b; do printf '#include "value.h"\nint %s = VALUE;\n' $name >$name.c; done
}

# on_a_fresh_machine STATUS PART OPTION..: builds the host project with no local cache. `counts` then has its figures.
on_a_fresh_machine() {
  rm -rf buildprep ./*.o
  exits "$1" "$2" run "${@:3}" -- sh -c 'cc -c a.c && cc -c b.c'
  for secret in the-secret-key the-password the-jobs-token the-signature; do lacks "$output $(cat r.json)" $secret; done
}

# The host project is also warned that no nvcc ran.
warnings() { grep warning <<<"$output" | grep -vc 'no nvcc ran' || true; }

counts() { reported '.cache | [.hits, .misses, .remote.hits, .remote.stored]'; }

# shares_and_is_never_stale URL
shares_and_is_never_stale() {
  host_project
  on_a_fresh_machine 0 'remote cache: 0 fetched, 2 stored, 0 errors' --cache "$1"
  on_a_fresh_machine 0 '' --cache "$1"
  is "$(counts)" '[2,0,2,0]'
  is "$(warnings)" 0
  # More variants of one key than a folder has slots.
  for value in {2..11}; do
    echo "#define VALUE $value" >value.h
    on_a_fresh_machine 0 'value.h has changed' --cache "$1"
  done
  for value in 1 2 11; do
    echo "#define VALUE $value" >value.h
    on_a_fresh_machine 0 '' --cache "$1"
    is "$(counts)" '[2,0,2,0]'
    cc -c a.c -o fresh && cmp a.o fresh
  done
  echo 'int other;' >a.c
  on_a_fresh_machine 0 '' --cache "$1" --cache-read-only
  is "$(counts)" '[1,1,1,0]'
}

# is_listed_and_trimmed URL
is_listed_and_trimmed() {
  entries() { buildprep cache status "$1" --json | jq .entries; }
  exits 0 'would delete 22 compiles' buildprep cache trim "$1" --max-size 0 --dry-run
  exits 0 'deleted 0 compiles' buildprep cache trim "$1" --older-than 1h
  is "$(entries "$1")" 22
  buildprep cache trim "$1" --max-size $(($(buildprep cache status "$1" --json | jq .size_bytes) - 1))B
  is "$(entries "$1")" 21
  # The newest variant is still found.
  on_a_fresh_machine 0 '1 hit' --cache "$1" --cache-read-only
  buildprep cache clear "$1"
  is "$(entries "$1")" 0
}

test_s3_shares_compiles() {
  start_minio
  shares_and_is_never_stale s3://bucket/team
  as_in_the_manual docs/remote-cache.md 'remote cache:' "$output"
  is_listed_and_trimmed s3://bucket/team
}

test_webdav_shares_compiles_and_a_plain_server_is_only_read() {
  start_nginx
  local dav=${web/\/\//\/\/tester:the-password@}/dav/team
  shares_and_is_never_stale "$dav"
  on_a_fresh_machine 0 'refuses writes' --cache "$web/plain/team"
  is "$(counts) $(warnings)" '[1,1,1,0] 1'
  on_a_fresh_machine 0 'does not accept the credentials' --cache "${dav/tester/nobody}"
  SSL_CERT_FILE=/dev/null on_a_fresh_machine 0 SSL_CERT_FILE --cache "$dav"
  is "$(counts)" '[0,2,0,0]'
  BUILDPREP_CACHE_USER=tester BUILDPREP_CACHE_PASSWORD=the-password is_listed_and_trimmed "$web/dav/team"
}

test_githubs_cache_shares_compiles_and_its_refusals_and_pauses_are_honoured() {
  start_github
  exits 3 "needs the job's token" run --cache gha:// -- true
  export "${github[@]}"
  shares_and_is_never_stale gha://
  touch refuse
  on_a_fresh_machine 0 'refuses writes' --cache gha://
  is "$(warnings)" 1
  on_a_fresh_machine 3 'a shard cannot store its share' --cache gha:// --shard 1/2
  rm refuse calls
  echo 600 >throttle
  on_a_fresh_machine 0 'asks for fewer requests' --cache gha://
  # Only the first three, which go out together.
  holds "$(wc -l <calls) <= 3"
  exits 3 'cannot be listed' buildprep cache status gha://
}

test_a_run_inside_one_that_only_reads_writes_nothing() {
  start_minio
  host_project
  BUILDPREP_CACHE=s3://bucket exits 0 '0 fetched, 0 stored' run --cache-read-only -- buildprep run -- cc -c a.c
  exits 0 '0 compiles' buildprep cache status s3://bucket
}

test_an_answer_with_no_length_is_read() {
  # nginx cannot know the length of a file that it filters.
  nginx_settings='ssi on; ssi_types *;' start_nginx
  host_project
  on_a_fresh_machine 0 '2 stored' --cache "${web/\/\//\/\/tester:the-password@}/dav/team"
  on_a_fresh_machine 0 '2 fetched' --cache "$web/plain/team"
}

test_a_file_that_is_too_large_stays_local_and_a_sign_in_page_is_no_upload() {
  nginx_settings='client_max_body_size 200k; location /dav/gated/ { return 303 /plain/page; }' start_nginx
  touch nginx/files/page
  host_project
  head -c 1000000 /dev/urandom >noise
  echo 'asm(".incbin \"noise\"");' >a.c
  export BUILDPREP_CACHE_USER=tester BUILDPREP_CACHE_PASSWORD=the-password
  on_a_fresh_machine 0 'takes no file as large' --cache "$web/dav/team"
  is "$(counts)" '[0,2,0,1]'
  on_a_fresh_machine 3 'status 303' --cache "$web/dav/gated" --shard 1/2
}

test_wrong_credentials_and_a_missing_bucket_are_named_and_fail_only_a_shard() {
  start_minio
  host_project
  AWS_SECRET_ACCESS_KEY=wrong on_a_fresh_machine 0 'does not accept the credentials' --cache s3://bucket
  as_in_the_manual docs/remote-cache.md 'warning:' "$output"
  AWS_ACCESS_KEY_ID='' AWS_SECRET_ACCESS_KEY='' on_a_fresh_machine 0 'credentials' --cache s3://bucket
  (unset AWS_ACCESS_KEY_ID && on_a_fresh_machine 0 'no credentials were found' --cache s3://bucket)
  on_a_fresh_machine 0 'the bucket does not exist' --cache s3://other
  is "$(warnings)" 1
  on_a_fresh_machine 3 'the bucket does not exist' --cache s3://other --shard 1/2
  printf '[team]\naws_access_key_id = tester\naws_secret_access_key = the-secret-key\n' >credentials
  unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
  AWS_SHARED_CREDENTIALS_FILE=credentials AWS_PROFILE=team on_a_fresh_machine 0 '2 stored' --cache s3://bucket
}

test_a_store_that_is_down_or_silent_costs_one_message() {
  start_minio
  host_project
  slow_link 3600
  on_a_fresh_machine 0 'does not answer in time' --cache s3://bucket
  is "$(counts) $(warnings)" '[0,2,0,0] 1'
  AWS_ENDPOINT_URL=http://127.0.0.1:$(free_port) on_a_fresh_machine 0 'Connection refused' --cache s3://bucket
  is "$(counts) $(warnings)" '[0,2,0,0] 1'
}

test_a_transfer_that_is_cut_by_either_end_leaves_no_wrong_entry() {
  start_minio
  local minio=$server direct=$AWS_ENDPOINT_URL
  host_project
  head -c 1000000 /dev/urandom >noise
  echo 'asm(".incbin \"noise\"");' >a.c
  cc -c a.c -o expected
  slow_link 0 200000
  buildprep run --cache s3://bucket -- cc -c a.c &
  eventually test -e stuck
  kill -KILL $!
  AWS_ENDPOINT_URL=$direct on_a_fresh_machine 0 '0 fetched, 2 stored' --cache s3://bucket
  on_a_fresh_machine 0 'does not answer in time' --cache s3://bucket
  rm stuck
  (eventually test -e stuck && kill -KILL "$minio") &
  on_a_fresh_machine 0 'cannot be read' --cache s3://bucket
  cmp a.o expected
}

test_a_build_that_is_killed_carries_on_from_the_store_with_its_timings() {
  start_minio
  kernels a b c
  ninja_project $one a b c
  setsid buildprep run --cache s3://bucket -- sh -c 'ninja a.o b.o && sleep 600' &
  has_two() { [[ $(buildprep cache status s3://bucket --json | jq .entries) == 2 ]]; }
  eventually has_two
  kill -KILL -- -$!
  rm -r buildprep ./*.o
  run --cache s3://bucket -- ninja
  is "$(counts)" '[2,1,2,1]'
  rm -r buildprep ./*.o
  run --cache s3://bucket -- ninja
  is "$(counts)" '[3,0,3,0]'
  has "$(cat buildprep/profile.json)" '"c 80"'
}

test_shards_with_one_store_take_over_a_lost_ones_files() {
  start_minio
  kernels a b c d
  ninja_project $one a b c d
  run --cache s3://bucket --shard 1/2 -- ninja
  rm -r buildprep ./*.o
  run --cache s3://bucket -- ninja
  is "$(counts)" '[4,0,4,0]'
}
