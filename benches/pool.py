"""The I/O cost of the two ways to pool disks, against the bare disk. Run it through benches/run.

ext4 on one loop device stands in for LVM, whose linear mapping only adds an offset to each
request: that way the benchmark needs no device-mapper, and leaves no volume group behind.

usage: pool.py TREE
"""

import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from images import MKFS_EXT4, attached, forget, mounted, seconds, sh

ROUNDS = 3


@contextmanager
def volume(kind: str, scratch: Path) -> Iterator[Path]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        if kind == "bare":
            yield folder
            return
        images = [folder / f"{number}.img" for number in range(2 if kind == "btrfs" else 1)]
        for image in images:
            sh("fallocate", "-l", f"{12 // len(images)}G", image)
        devices = [stack.enter_context(attached(image)) for image in images]
        if kind == "btrfs":
            sh("mkfs.btrfs", "-q", "-K", "-d", "single", "-m", "single", *devices)
            options = ",".join(["nodiscard", "nodatacow", *(f"device={device}" for device in devices)])
        else:
            sh(*MKFS_EXT4, *devices)
            options = "noinit_itable"
        yield stack.enter_context(mounted(devices[0], folder / "mnt", options))


def workloads(folder: Path, archive: Path) -> Iterator[tuple[str, float]]:
    large = folder / "large"
    dd = ["dd", "status=none"]
    yield "write 2 GiB", seconds(*dd, "if=/dev/zero", f"of={large}", "bs=1M", "count=2048", "conv=fsync")
    forget(large)
    yield "read 2 GiB", seconds(*dd, f"if={large}", "of=/dev/null", "bs=1M")
    yield "unpack the tree", seconds("sh", "-c", 'tar -xf "$0" -C "$1" && sync -f "$1"', archive, folder)
    yield "delete it", seconds("sh", "-c", 'rm -r "$0/tree" && sync -f "$0"', folder)
    yield "500 synced writes", seconds(*dd, "if=/dev/zero", f"of={large}2", "count=500", "bs=4k", "oflag=dsync")


def main() -> None:
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch) / "tree.tar"
        sh("tar", "-cf", archive, "--transform=s,^,tree/,SH", "--hard-dereference", "-C", sys.argv[1], ".")
        sh("sync", "-f", scratch)
        for _ in range(ROUNDS):
            for kind in ["bare", "ext4", "btrfs"]:
                with volume(kind, Path(scratch)) as folder:
                    for name, taken in workloads(folder, archive):
                        times[name][kind].append(taken)
    for name, kinds in times.items():
        print(f"{name}: " + ", ".join(f"{kind} {statistics.median(all):.2f} s" for kind, all in kinds.items()))


if __name__ == "__main__":
    main()
