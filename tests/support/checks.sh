# shellcheck shell=bash
# Assertions for the suites that are written in shell. Each ends the test when it does not hold.

fail() {
  echo "assertion failed: $*" >&2
  local frame=0
  while caller $((frame++)) >&2; do :; done
  exit 1
}

# is ACTUAL EXPECTED
is() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }

# has TEXT PART
has() { [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"; }

lacks() { [[ $1 != *"$2"* ]] || fail "did not expect '$2' in: $1"; }

# prints_nothing COMMAND..: unlike `is "$(COMMAND)" ''`, this does not hold for a command that failed.
prints_nothing() {
  local printed
  printed=$("$@") || fail "'$*' exited $?"
  is "$printed" ''
}

# holds 'ARITHMETIC'
holds() { (($1)) || fail "$1"; }

present() { for path; do [[ -e $path ]] || fail "$path is missing"; done; }

absent() { for path; do [[ ! -e $path && ! -L $path ]] || fail "$path is there"; done; }

# exits STATUS PART COMMAND..: the command ends so, and says PART. Its output is left in $output.
exits() {
  local status=0
  output=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" ]] || fail "'${*:3}' exited $status, not $1: $output"
  has "$output" "$2"
}

# Sizes, times and counts become N, and a counted noun loses its plural.
without_figures() {
  sed -E 's/ *\[[=> ]*\]//; s/[0-9]+(\.[0-9]+)?( (h|min|s|[KMGT]?i?B)\b)?/N/g; s/N( N)+/N/g; s/(N [A-Za-z]+)s\b/\1/g; s/ +/ /g; s/ $//'
}

# as_in_the_manual PAGE PATTERN TEXT: each line of output that the page shows, and that matches PATTERN,
# is also a line of TEXT, but for its figures.
as_in_the_manual() {
  local shown line
  # shellcheck disable=SC2016,SC2154
  shown=$(sed -En '/^```(console|text)/,/^```$/{/^(```|\$ |\.\.\.$)/!p}' "$repository/$1" | grep -E "$2") ||
    fail "$1 shows no line like '$2'"
  while IFS= read -r line; do
    grep -qxF -e "$(without_figures <<<"$line")" <(without_figures <<<"$3") || fail "$1 shows '$line', which is not in: $3"
  done <<<"$shown"
}

# eventually COMMAND..
eventually() {
  for _ in {1..600}; do
    "$@" && return
    sleep 0.2
  done
  fail "never came true: $*"
}

# The test_* functions of a file, in order, and with LONG=1 its long_test_* too. ONLY=REGEX narrows them.
tests_in() {
  sed -En "s/^(function +)?((${LONG:+long_})?test_[^ (]*) *[({].*/\2/p" "$1" | grep -E "${ONLY:-.}" || true
}

# require_a_match FILE..: a mistyped ONLY must not pass by running nothing.
require_a_match() {
  local file
  for file; do [[ -z $(tests_in "$file") ]] || return 0; done
  echo "no test matches ONLY=${ONLY:-}; check its spelling, and set LONG=1 for a long_test" >&2
  exit 2
}

# run_test NAME: shows its output only if it fails. Call it where errexit applies, not in a condition.
run_test() {
  local log status started=$SECONDS
  log=$(mktemp)
  set +e
  (
    set -eEo pipefail
    trap 'echo "line $LINENO: $BASH_COMMAND exited $?" >&2' ERR
    "$1"
  ) >"$log" 2>&1 </dev/null
  status=$?
  set -e
  if ((status == 77)) && grep -q '^cannot run: ' "$log"; then
    echo "SKIPPED $1: $(grep -m1 -oP '^cannot run: \K.*' "$log")"
  elif ((status)); then
    echo "FAILED $1"
    tail -n 60 "$log" | sed 's/^/    /'
    failures=$((${failures:-0} + 1))
  else
    echo "ok     $1 ($((SECONDS - started)) s)"
  fi
  rm -f "$log"
}

# run_tests FILE: each in a temporary folder of its own.
run_tests() {
  local name folder
  for name in $(tests_in "$1"); do
    folder=$(mktemp -d)
    pushd "$folder" >/dev/null || return
    run_test "$name"
    popd >/dev/null || return
    rm -rf "$folder"
  done
  ((${failures:-0} == 0))
}
