# shellcheck shell=bash
# Ways to shape the guest and to read its state.
# shellcheck disable=SC2034 # the scenarios use these
MIB=$((1 << 20)) GIB=$((1 << 30))
repository=/payload/checkout
workspace=/home/runner/work/project
toolchains=(/usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL)

# reboot_into FUNCTION: as a test's last line, this has it go on in that function after a reboot.
after_reboot_file=/var/lib/after-reboot
reboot_into() { echo "$1" >$after_reboot_file; }

one_disk() {
  sed -i '\| /mnt |d' /etc/fstab
  ! mountpoint -q /mnt || umount /mnt
}

# second_disk [FILESYSTEM]
second_disk() {
  one_disk
  case ${1:-ext4} in
    ext4) mkfs.ext4 -qF -E nodiscard,lazy_journal_init=1 /dev/vdc && mount -o noinit_itable /dev/vdc /mnt ;;
    ext3) mkfs.ext3 -qF -E nodiscard,lazy_journal_init=1 -N 1000 /dev/vdc 1G && mount /dev/vdc /mnt ;;
    *) "mkfs.$1" -qf -K /dev/vdc && mount -t "$1" /dev/vdc /mnt ;;
  esac
}

mount_at_boot() {
  echo '/dev/vdc /mnt ext4 nofail,noinit_itable 0 0' >>/etc/fstab
  systemctl daemon-reload
}

# others_swap FILE SIZE
others_swap() { fallocate -l "$2" "$1" && chmod 600 "$1" && mkswap -q "$1" && swapon "$1"; }

swap_mib() { awk 'NR > 1 { kib += $3 } END { printf "%d", kib / 1024 + 0.5 }' /proc/swaps; }

swap_files() { awk 'NR > 1 { print $1 }' /proc/swaps | sort | paste -sd ' '; }

free_bytes() { df -B1 --output=avail "$1" | sed 1d; }

device_of() { findmnt -nvo SOURCE -T "$1"; }

install_toolchains() {
  local folder
  for folder in "${toolchains[@]}" /opt/hostedtoolcache/Python/3.12; do
    mkdir -p "$folder/bin"
    fallocate -l 64M "$folder/bin/tool"
  done
}

# Runs a command as a step of a job on a hosted runner: an unprivileged sudoer in its workspace.
as_runner() {
  local temp=/home/runner/work/_temp
  [[ -d $workspace ]] || runuser -u runner -- mkdir -p $workspace $temp
  rm -f $temp/{env,output,summary,path}
  runuser -u runner -- env -iC $workspace HOME=/home/runner PATH=/usr/local/bin:/usr/bin:/bin \
    RUNNER_ENVIRONMENT=github-hosted RUNNER_OS=Linux RUNNER_ARCH=X64 RUNNER_TEMP=$temp \
    GITHUB_WORKSPACE=$workspace GITHUB_ENV=$temp/env GITHUB_OUTPUT=$temp/output GITHUB_PATH=$temp/path \
    GITHUB_STEP_SUMMARY=$temp/summary "$@"
}

runner_file() { cat "/home/runner/work/_temp/$1"; }

publish_release() {
  local version
  version=$(buildprep --version)
  release=/srv/hub/OWNER/buildprep/releases/download/v${version#* }
  install -Dt "$release" /payload/dist/buildprep-x86_64-linux
  (cd "$release" && sha256sum buildprep-* >SHA256SUMS)
}

# workflow FILE OPTION..: act runs it on this machine, as on a hosted runner. It is no part of this project, so it can disagree with it.
workflow() {
  local options=() label action
  for label in ubuntu-24.04 ubuntu-latest self-hosted; do options+=(--platform "$label=-self-hosted"); done
  for action in actions/{checkout@v6,upload-artifact@v7} docker/{setup-buildx-action@v4,build-push-action@v7}; do
    label=${action#*/}
    options+=(--local-repository "file:///srv/hub/$action=/payload/actions/${label%@*}")
  done
  # act stops reading a step's output the moment that it fails, so a failing shell gives it time to catch up.
  echo 'unset BASH_ENV; trap "((! \$?)) || sleep 1" EXIT' >/run/linger.sh
  options+=(--env BASH_ENV=/run/linger.sh)
  runuser -u runner -- env -iC /payload/checkout HOME=/home/runner PATH=/usr/local/bin:/usr/bin:/bin ACT_DISABLE_VERSION_CHECK=1 \
    /payload/act --workflows "$1" --no-cache-server --no-skip-checkout --artifact-server-addr 127.0.0.1 --cache-server-addr 127.0.0.1 \
    --local-repository file:///srv/hub/OWNER/buildprep@v0.1.0=/payload/checkout --env GITHUB_SERVER_URL=file:///srv/hub \
    --env RUNNER_ENVIRONMENT=github-hosted --env BUILDKIT_PROGRESS=plain "${options[@]}" "${@:2}" 2>&1 | sed '/git repository\|unable to get git\|LocalRepositoryCache/d'
}

# job ID OPTION..: one of tests/fixtures/steps.yml.
job() { workflow /payload/steps.yml --job "$@"; }

# killed_at N ARGUMENT..: fails once N is past buildprep's last checkpoint.
killed_at() {
  local status=0
  BUILDPREP_KILL_AT=$1 buildprep "${@:2}" || status=$?
  [[ $status == 137 || $status == 0 ]] || fail "'${*:2}' exited $status on the way to checkpoint $1"
  echo "-- '${*:2}' at checkpoint $1: $status" | tee ${LONG:+/dev/ttyS1}
  ((status))
}

is_pristine() {
  is "$(buildprep status --json | jq -c .changes)" '[]'
  exits 1 '' grep -rl 'Written by buildprep' /etc/systemd/system
  prints_nothing losetup -a
  prints_nothing find / /mnt /var/lib /srv -maxdepth 1 \( -name '*buildprep[-.]*' -o -name '*pv.img' \)
}

# Everything that a faithful copy keeps.
describe_tree() (
  cd "$1" || exit
  find . ! -type d -printf '%p %y %m %U:%G %n %s %T@ %l\n' -o -printf '%p %m %U:%G\n' | sort
  find . -type f -size -2048k -print0 | sort -z | xargs -0r md5sum
  find . -print0 | sort -z | xargs -0 getfattr -h -d -m - -e hex
)

# import_image NAME: each is different.
import_image() {
  local root
  root=$(mktemp -d)
  mkdir "$root/bin" "$root/doomed"
  cp /bin/busybox "$root/bin"
  ln -s busybox "$root/bin/sh"
  echo "$1 $RANDOM" >"$root/doomed/name"
  tar -cC "$root" . | docker import - "$1"
  rm -r "$root"
}

in_container() { docker run --rm --pull never --network none "$@"; }

docker_inventory() {
  local api=(curl -sf --unix-socket /run/docker.sock)
  "${api[@]}" http://docker/images/json | jq -c '[.[] | .Id, .RepoTags] | flatten | sort'
  "${api[@]}" http://docker/volumes | jq -c '[.Volumes[].Name] | sort'
}

# The bridge and its firewall rules take most of an emulated start, and nothing here uses them.
configure_docker() {
  systemctl stop docker.socket docker containerd
  rm -rf /var/lib/docker /var/lib/containerd
  mkdir -p /etc/docker
  echo "{\"bridge\": \"none\", \"iptables\": false, \"features\": {\"containerd-snapshotter\": $1}}" >/etc/docker/daemon.json
  systemctl reset-failed
  systemctl start docker
}

# Has Docker run with nothing in it. A scenario that sets containerd_store picks the image store of those after it.
empty_docker() {
  if ! grep -qs "snapshotter\": ${containerd_store:=false}" /etc/docker/daemon.json; then
    configure_docker "$containerd_store"
    return
  fi
  docker ps -aq | xargs -r docker rm -f
  docker system prune -af
  docker volume prune -af
}

# fill FOLDER: takes every last block of its filesystem, until `rm FOLDER/filler*`.
fill() {
  fallocate -l 64G "$1/filler" 2>/dev/null || true
  dd if=/dev/zero of="$1/filler2" bs=4k status=none 2>/dev/null || true
}

# on_a_full_target ARGUMENT..: whether buildprep gets through, fails or refuses depends on how far it was.
on_a_full_target() {
  local status=0
  fill /mnt
  buildprep "$@" || status=$?
  echo "-- on a full target: $status" | tee ${LONG:+/dev/ttyS1}
  [[ $status == [013] ]] || fail "'$*' exited $status on a full target"
  rm /mnt/filler*
}

# limited SWAP COMMAND..: with no privilege or capability, in 400M.
limited() {
  systemd-run -q --wait --pipe --uid visitor -p MemoryMax=400M -p "MemorySwapMax=$1" -p OOMPolicy=continue \
    -p CapabilityBoundingSet= -p NoNewPrivileges=yes -p PrivateTmp=yes -p WorkingDirectory=/tmp "${@:2}"
}

# Four compiles that each climb to 200 MiB. The last one's peak is the argument.
# They climb by the clock, and slowly, since they share one CPU with the governor.
write_build() {
  cat >/srv/Makefile <<MAKE
all: a b c d
a b c: ; /payload/cicc \$@.cu -o \$@.log 1200 40 80 120 160 200 200 50
d: ; /payload/cicc \$@.cu -o \$@.log 1200 $(seq -s ' ' 40 40 "$1") $1 50
MAKE
}
