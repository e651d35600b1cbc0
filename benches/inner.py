"""The working parts of commands that may not run whole outside a guest. Run it through benches/run.

usage: inner.py UNIT_TESTS copy TREE.. | swap-file
"""

import shlex
import sys
import tempfile
from pathlib import Path

from images import blank, cold, race, seconds, sh, show


def main() -> None:
    driver = f"{shlex.quote(sys.argv[1])} --ignored benchmarked_{sys.argv[2].replace('-', '_')}"
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[2] == "swap-file":
            dd = 'dd if=/dev/zero of="$0" bs=1G count=32 status=none; chmod 600 "$0"; mkswap -q "$0"'
            times = {}
            for name, command in {"buildprep": f'TO="$0" {driver}', "dd and mkswap": dd}.items():
                times[name] = seconds("sh", "-ec", command, Path(scratch) / "swap")
                (Path(scratch) / "swap").unlink()
            return show("a 32 GiB swap file", times)
        image = blank(Path(scratch) / "disk.img", "16G")
        with cold(image) as root:
            sh("mkdir", root / "from", root / "to")
            sh("cp", "-a", *sys.argv[3:], root / "from")
            size = sh("du", "-sh", root / "from").split()[0]
        commands = {"buildprep": f'FROM="$0/from" TO="$0/to" {driver}', "cp -a": 'cp -a "$0/from/." "$0/to"'}
        synced = {name: f'{command}; sync -f "$0"' for name, command in commands.items()}
        show(f"copy {size}", race(image, 0, 3, synced, 'diff -rq --no-dereference "$0/from" "$0/to"'))


if __name__ == "__main__":
    main()
