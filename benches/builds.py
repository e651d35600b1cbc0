"""Times a build inside a memory budget, with a fixed job count or under `buildprep run`."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from process_tree import descendants, held

ROOT = Path(__file__).resolve().parent.parent
MIB, GIB = 1 << 20, 1 << 30


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak: int
    byte_seconds: float
    fits: bool

    def __str__(self) -> str:
        if not self.fits:
            return f"over budget after {self.seconds:.0f} s"
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.0f} CPU-seconds, peak {self.peak / GIB:.2f} GiB"


def measure(command: list[str], folder: Path, budget: int, interval: float = 0.04) -> Run:
    """Sums the build's memory every `interval` seconds. Over budget, it is killed, as a cgroup would have it."""
    started = looked = time.monotonic()
    peak, byte_seconds = 0, 0.0
    build = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(build.pid, os.WNOHANG))[0]:
        processes = [process.pid for process in descendants(build.pid)]
        size, now = sum(map(held, processes)), time.monotonic()
        peak, byte_seconds, looked = max(peak, size), byte_seconds + size * (now - looked), now
        if peak > budget:
            for pid in [build.pid, *processes]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        time.sleep(interval)
    _, build.returncode, used = ended
    if build.returncode and peak <= budget:
        sys.exit(f"{command} failed")
    return Run(time.monotonic() - started, used.ru_utime + used.ru_stime, peak, byte_seconds, peak <= budget)


def governed(buildprep: str, project: str, cpus: int, budget: int, name: str) -> list[str]:
    """The start of the command. A second build in the same folder has the first one's profile."""
    limits = ["--for", project, "--arch", "8.0", "--cpus", str(cpus), "--memory", f"{budget // MIB}M"]
    report = ROOT / f"target/bench-{name}.html"
    return [buildprep, "run", *limits, "--profile", "profile.json", "--report", str(report), "--"]


def show(label: str, run: Run) -> Run:
    print(f"{label}: {run}", flush=True)
    return run
