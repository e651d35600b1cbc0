# shellcheck shell=bash
# Sourced by each action. Inputs arrive only as INPUT_* variables, so no shell ever parses one.
set -euo pipefail
source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
arguments=()
# A reusable workflow can use these actions only from a checkout, and so must say whose they are.
ACTION_REPOSITORY=${BUILDPREP_REPOSITORY:-${ACTION_REPOSITORY:-}}

# annotate LEVEL TEXT, escaped so that an input cannot start a workflow command of its own.
annotate() {
  local text=${2//%/%25}
  text=${text//$'\r'/%0D}
  echo "::$1::${text//$'\n'/%0A}"
}

fail() {
  annotate error "$1"
  exit "${2:-1}"
}

# input NAME: its value, without the spaces and line ends around it.
input() {
  local variable=INPUT_${1//-/_}
  variable=${variable^^}
  local value=${!variable:-}
  value=${value#"${value%%[![:space:]]*}"}
  printf '%s' "${value%"${value##*[![:space:]]}"}"
}

is_on() {
  local value
  value=$(input "$1")
  case ${value,,} in
    true) return 0 ;;
    false | '') return 1 ;;
    *) annotate warning "$1 is neither true nor false, and counts as false: $value" && return 1 ;;
  esac
}

# pass INPUT FLAG: one argument for each line of the input.
pass() {
  local line
  while IFS=$' \t\r' read -r line; do
    [[ -z $line ]] || arguments+=("$2=$line")
  done <<<"$(input "$1")"
}

# pass_whole INPUT FLAG: one argument, however many lines the input has.
pass_whole() { [[ -z $(input "$1") ]] || arguments+=("$2=$(input "$1")"); }

# switch INPUT ARGUMENT..
switch() { if is_on "$1"; then arguments+=("${@:2}"); fi; }

# pass_cache NAME: `true` stands for GitHub's own cache, and anything else but `false` for folders or URLs.
pass_cache() {
  local value
  value=$(input cache)
  case ${value,,} in
    true) arguments+=("--cache=gha://$1") ;;
    false) ;;
    *) pass cache --cache ;;
  esac
  switch cache-read-only --cache-read-only
  pass deadline --deadline
  [[ -z $(input deadline) ]] || arguments+=(--deadline-from=job)
  pass shard --shard
}

have() { command -v "$1" >/dev/null; }

# A container: job may have neither curl nor wget, but the runner mounts its own Node.js there.
choose_fetcher() {
  local node script='
    const [url, file] = process.argv.slice(1);
    fetch(url).then(async (reply) => {
      if (!reply.ok) throw new Error(url + " gives status " + reply.status);
      require("fs").writeFileSync(file, Buffer.from(await reply.arrayBuffer()));
    });'
  if have curl; then
    fetch() { curl --fail --silent --show-error --location --retry 3 --output "$2" "$1"; }
    return
  elif have wget; then
    fetch() { wget -q -O "$2" "$1"; }
    return
  fi
  for node in node /__e/node*/bin/node; do
    if "$node" -e fetch 2>/dev/null; then
      node_command=("$node" -e "$script")
      fetch() { "${node_command[@]}" "$1" "$2"; }
      return
    fi
  done
  fail "cannot download buildprep: this job has no curl, no wget and no Node.js 18 or later; install one, or set binary to a path"
}

# The runner unpacks an action in a folder named OWNER/REPOSITORY/REF. Unlike github.action_ref,
# that is right inside another action too.
warn_unless_released() {
  local ref=${source_folder##*/"$ACTION_REPOSITORY"/}
  [[ $ref == "$source_folder" || v$1. == "$ref".* ]] ||
    annotate warning "this action is at $ref, and runs the binary of release v$1; set binary: build to run $ref itself, or binary: release to accept that"
}

download() {
  local name=$1 version release expected actual
  version=$(sed -n 's/^version = "\(.*\)".*/\1/p' "$source_folder/Cargo.toml")
  release=$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/v$version
  [[ -n $(input binary) ]] || warn_unless_released "$version"
  choose_fetcher
  { fetch "$release/SHA256SUMS" "$2.part" && expected=$(<"$2.part") && fetch "$release/$name" "$2.part"; } ||
    fail "cannot download $release/$name; use a released tag of a public repository, or set binary: build"
  actual=$(sha256sum <"$2.part")
  grep -qE "^${actual%% *} [ *]$name\$" <<<"$expected" ||
    fail "$name does not match the release's checksum, and was not run; try again, or set binary: build"
  mv -f "$2.part" "$2"
}

# Puts buildprep on PATH, for this step and the later ones.
install_buildprep() {
  local folder=$RUNNER_TEMP/buildprep/bin suffix='' name wanted
  [[ $RUNNER_OS != Windows ]] || suffix=.exe
  local program=$folder/buildprep$suffix
  case $RUNNER_OS-$RUNNER_ARCH in
    Linux-X64) name=buildprep-x86_64-linux ;;
    Linux-ARM64) name=buildprep-aarch64-linux ;;
    Windows-X64) name=buildprep-x86_64-windows.exe ;;
    *) fail "buildprep runs on Linux and x64 Windows, not $RUNNER_OS $RUNNER_ARCH; guard this step with an if:" ;;
  esac
  wanted=$(input binary)
  # An action that is used from a checkout belongs to no release.
  [[ -n $wanted ]] || wanted=$([[ -n $ACTION_REPOSITORY ]] && echo release || echo build)
  mkdir -p "$folder"
  if [[ $(cat "$folder/../origin" 2>/dev/null) != "$source_folder $wanted" ]]; then
    case $wanted in
      release) download "$name" "$program" ;;
      build)
        have cargo || fail "cannot build buildprep: this job has no cargo; install Rust first, or set binary to release or a path"
        cargo install --quiet --locked --force --path "$source_folder" --root "$folder/.."
        ;;
      *) cp -f -- "$wanted" "$program" || fail "binary names no file: $wanted; give a path, release or build" ;;
    esac
    chmod +x "$program"
    echo "$source_folder $wanted" >"$folder/../origin"
    echo "$folder" >>"$GITHUB_PATH"
  fi
  PATH=$(cd "$folder" && pwd):$PATH
}

# Runs a buildprep command with the arguments that were gathered.
run_buildprep() {
  switch disposable --disposable
  install_buildprep
  buildprep "$@" "${arguments[@]}"
}
