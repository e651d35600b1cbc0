"""Filesystems on image files of the benchmark's own, and timing on them. Needs root."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

MKFS_EXT4 = ["mkfs.ext4", "-q", "-F", "-m0", "-E", "nodiscard,lazy_journal_init=1"]


def sh(*command: str | Path | int) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def seconds(*command: str | Path | int) -> float:
    started = time.monotonic()
    sh(*command)
    return time.monotonic() - started


def forget(file: Path) -> None:
    """Drops one file from the page cache, and leaves the rest of the machine's alone."""
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def attached(image: Path) -> Iterator[str]:
    device = sh("losetup", "--find", "--show", "--direct-io=on", image)
    try:
        yield device
    finally:
        sh("losetup", "--detach", device)


@contextmanager
def mounted(device: str, point: Path, options: str = "defaults") -> Iterator[Path]:
    point.mkdir(exist_ok=True)
    sh("mount", "-o", options, device, point)
    try:
        yield point
    finally:
        sh("umount", point)


@contextmanager
def slowed(image: Path, milliseconds: int) -> Iterator[Path]:
    """The same image, behind a server that is late with each answer."""
    file = image.with_suffix(".slow")
    file.touch()
    delays = [f"rdelay={milliseconds}ms", f"wdelay={milliseconds}ms"]
    server = ["nbdkit", "-s", "-t", "64", "--filter=delay", "file", str(image), *delays]
    with subprocess.Popen(["nbdfuse", file, "--command", *server]):
        while file.stat().st_size == 0:
            time.sleep(0.05)
        try:
            yield file
        finally:
            sh("umount", "--lazy", file)


@contextmanager
def cold(image: Path, latency_ms: int = 0) -> Iterator[Path]:
    """Mounts the image with nothing of it in memory."""
    with ExitStack() as stack:
        file = stack.enter_context(slowed(image, latency_ms)) if latency_ms else image
        yield stack.enter_context(mounted(stack.enter_context(attached(file)), image.with_suffix(".mnt")))
