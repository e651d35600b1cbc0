# shellcheck shell=bash disable=SC2154
# How the actions get their binary. A server of the test's own plays GitHub.

need_apt curl wget nodejs python3
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$repository/Cargo.toml")

# publish: a release whose binary only says that it ran.
publish() {
  local release=hub/example/buildprep/releases/download/v$version port
  mkdir -p "$release"
  printf '#!/bin/sh\necho the release ran\n' >"$release/buildprep-x86_64-linux"
  (cd "$release" && sha256sum buildprep-* >SHA256SUMS)
  python3 -u -m http.server --bind 127.0.0.1 --directory hub 0 >server.log 2>&1 &
  # shellcheck disable=SC2064 # the ID is wanted now
  trap "kill $!" EXIT
  eventually grep -q port server.log
  port=$(grep -oP 'port \K\d+' server.log)
  server=http://127.0.0.1:$port
}

# action REF TOOL [VARIABLE=VALUE..]: runs it from where a runner would unpack that ref, in a job
# that has no other tool for downloading.
action() {
  local folder=$PWD/_actions/example/buildprep/$1 tool
  rm -rf bin temp
  mkdir -p bin temp "$folder"
  cp -r "$repository"/{actions,Cargo.toml} "$folder"
  for tool in bash cat chmod dirname grep mkdir mv sed sha256sum $2; do ln -s "$(command -v "$tool")" bin; done
  env -i PATH="$PWD/bin" RUNNER_OS=Linux RUNNER_ARCH=X64 RUNNER_TEMP="$PWD/temp" GITHUB_PATH=/dev/null \
    GITHUB_SERVER_URL="$server" ACTION_REPOSITORY=example/buildprep "${@:3}" bash "$folder/actions/maximize.sh"
}

test_any_of_three_tools_fetches_the_release_and_a_missing_one_is_named() {
  publish
  for tool in curl wget node; do
    exits 0 'the release ran' action "v$version" $tool
    exits 1 'use a released tag' action "v$version" $tool ACTION_REPOSITORY=example/unreleased
  done
  exits 1 'no curl, no wget and no Node.js' action "v$version" ''
  exits 1 'no cargo' action "v$version" curl INPUT_BINARY=build
}

test_a_ref_that_is_not_the_release_is_pointed_out() {
  publish
  for ref in main 0123abc feature/branch "v${version}1"; do
    exits 0 "::warning::this action is at $ref, and runs the binary of release v$version" action "$ref" curl
  done
  for ref in "v$version" "v${version%%.*}"; do is "$(action "$ref" curl)" 'the release ran'; done
  is "$(action main curl INPUT_BINARY=release)" 'the release ran'
}
