"""Deletion beside rm and rmz. Run it through benches/run.

usage: deletion.py BUILDPREP delete|background|large TIMES TREE..
"""

import os
import shlex
import stat
import sys
import tempfile
from pathlib import Path

from images import blank, cold, race, sh, show

SLOW_MS = 2


def reproduce(tree: Path, copy: Path) -> int:
    """The same names and sizes. The blocks are allocated and not written, so the image stays small."""
    copy.mkdir(parents=True)
    entries = 1
    for entry in os.scandir(tree):
        found = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(found.st_mode):
            entries += reproduce(Path(entry.path), copy / entry.name)
            continue
        with open(copy / entry.name, "wb") as file:
            if found.st_size:
                os.posix_fallocate(file.fileno(), 0, found.st_size)
        entries += 1
    return entries


def toolchains(image: Path, times: int, trees: list[Path]) -> str:
    with cold(blank(image, f"{16 * times}G")) as root:
        entries = sum(reproduce(tree, root / f"data/{n}/{tree.name}") for n in range(times) for tree in trees)
        return f"{entries} entries, {sh('du', '-sh', root / 'data').split()[0]}"


def two_million(buildprep: str, image: Path) -> None:
    """Half in one folder, and half in folders of ten: each is some walker's worst case."""
    with cold(blank(image, "16G", "-N", 2_200_000)) as root:
        (root / "data/flat").mkdir(parents=True)
        for number in range(1_000_000):
            os.mknod(f"{root}/data/flat/{number}")
        for number in range(91_000):
            os.makedirs(f"{root}/data/wide/{number}")
            for file in range(10):
                os.mknod(f"{root}/data/wide/{number}/{file}")
    log = image.with_suffix(".memory")
    watched = f"/usr/bin/time -a -o {log} -f %M"
    commands = {"buildprep": f"{watched} {free(buildprep)}", "rmz": f'{watched} rmz "$0/data"'}
    show("2,001,000 entries", race(image, 0, 1, commands, 'test ! -e "$0/data"'))
    print("peak MiB, in the same order:", *(f"{int(kib) / 1024:.1f}" for kib in log.read_text().split()))


def free(buildprep: str) -> str:
    return f'{buildprep} free -q --root "$0" --path /data'


def main() -> None:
    buildprep, which, times = shlex.quote(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    with tempfile.TemporaryDirectory() as scratch:
        image = Path(scratch) / "disk.img"
        if which == "large":
            return two_million(buildprep, image)
        size = toolchains(image, times, [Path(tree) for tree in sys.argv[4:]])
        commands = {"buildprep": free(buildprep), "rmz": 'rmz "$0/data"', "rm -rf": 'rm -rf "$0/data"'}
        if times > 1:
            del commands["rm -rf"]
        if which == "background":
            commands = {"buildprep --background": f"{free(buildprep)} --background", "rmz": commands["rmz"]}
        check = f'test ! -e "$0/data"; {buildprep} wait -q --root "$0"; sleep 0.2'
        for latency in (0, SLOW_MS):
            rounds = 3 if times == 1 and latency == 0 else 1
            show(f"{size}, {latency} ms added, median of {rounds}", race(image, latency, rounds, commands, check))


if __name__ == "__main__":
    main()
