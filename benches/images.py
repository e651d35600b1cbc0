"""Filesystems on image files of the benchmark's own, and timing on them. Needs root."""

import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

MKFS_EXT4 = ["mkfs.ext4", "-q", "-F", "-m0", "-E", "nodiscard,lazy_journal_init=1"]

# Unwinding is what unmounts the images.
signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))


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


def blank(image: Path, size: str, *options: str | Path | int) -> Path:
    """A sparse ext4 image."""
    image.unlink(missing_ok=True)
    sh("truncate", "-s", size, image)
    sh(*MKFS_EXT4, *options, image)
    return image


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
    with subprocess.Popen(["nbdfuse", file, "--command", *server], start_new_session=True):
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
        device = stack.enter_context(attached(file))
        yield stack.enter_context(mounted(device, image.with_suffix(".mnt"), "noinit_itable"))


def race(image: Path, latency_ms: int, rounds: int, commands: dict[str, str], check: str) -> dict[str, float]:
    """Median seconds of each shell command, in turns, on a cold copy of the image mounted at $0.

    `check` runs afterwards, untimed, and must succeed.
    """
    times: dict[str, list[float]] = {name: [] for name in commands}
    trial = image.with_suffix(".trial")
    for _ in range(rounds):
        for name, command in commands.items():
            sh("cp", "--sparse=always", image, trial)
            forget(trial)
            with cold(trial, latency_ms) as root:
                times[name].append(seconds("sh", "-ec", command, root))
                sh("sh", "-ec", check, root)
    return {name: statistics.median(taken) for name, taken in times.items()}


def show(title: str, medians: dict[str, float]) -> None:
    """The first is ours, and each peer's figure is given as a multiple of it."""
    ours = next(iter(medians.values()))
    figures = [f"{name} {taken:.3f} s ({taken / ours:.2f}x)" for name, taken in medians.items()]
    print(f"{title}: {', '.join(figures)}", flush=True)
