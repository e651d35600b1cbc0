"""Package removal beside the apt-get calls of jlumbroso/free-disk-space. Run it through benches/run.

usage: packages.py BUILDPREP [FOLDER]   FOLDER keeps the installed system for another run
"""

import shlex
import sys
import tempfile
from pathlib import Path

from images import blank, cold, race, sh, show

# Debian's counterparts of what that action removes, and some of what a runner keeps.
DOOMED = "llvm-dev clang php php-cli php-xml default-mysql-client azure-cli firefox-esr mono-devel libgl1-mesa-dri"
KEPT = "build-essential git man-db python3"
CALLS = [
    "'^aspnetcore-.*'",
    "'^dotnet-.*'",
    "'^llvm-.*'",
    "'php.*'",
    "'^mongodb-.*'",
    "'^mysql-.*'",
    "azure-cli firefox-esr mono-devel libgl1-mesa-dri",
    "google-cloud-sdk",
    "google-cloud-cli",
]
PATTERNS = "aspnetcore-*,dotnet-*,llvm-*,php*,mongodb-*,mysql-*,azure-cli,firefox-esr,mono-devel,libgl1-mesa-dri"


def install(root: Path) -> None:
    """A system from this machine's own package sources. Nothing in it may start a service."""
    sources = [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("debian.*")]
    no_services = 'printf "#!/bin/sh\\nexit 101\\n" | install /dev/stdin "$1/usr/sbin/policy-rc.d"'
    options = ["-q", "--variant=apt", "--skip=cleanup/apt/lists", f"--include={DOOMED} {KEPT}"]
    sh("mmdebstrap", *options, "", root, *sources)
    sh("sh", "-c", no_services, "sh", root)


def main() -> None:
    apt = 'DEBIAN_FRONTEND=noninteractive chroot "$0" apt-get -y'
    calls = [*(f"remove {names}" for names in CALLS), "autoremove", "clean"]
    commands = {
        "buildprep": f"{shlex.quote(sys.argv[1])} free -q --root \"$0\" --disposable --package '{PATTERNS}'",
        "apt-get": "; ".join(f"{apt} {call} 2>&1 || true" for call in calls),
    }
    check = f"""{apt} check; test -z "$(dpkg --root "$0" --audit)"; test ! -e "$0/usr/bin/az"
        echo "left: $(dpkg --root "$0" -l | grep -c ^ii) packages, $(du -sm "$0" | cut -f1) MiB" >&2"""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(sys.argv[2]) if sys.argv[2:] else Path(scratch) / "root"
        if not root.exists():
            install(root)
        image = blank(Path(scratch) / "disk.img", "12G")
        with cold(image) as mounted:
            sh("cp", "-a", f"{root}/.", mounted)
        size = sh("du", "-sh", root).split()[0]
        for latency in (0, 2):
            show(f"a system of {size}, {latency} ms added", race(image, latency, 1, commands, check))


if __name__ == "__main__":
    main()
