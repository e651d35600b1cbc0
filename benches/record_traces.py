"""Records real compiles in the format of tests/fixtures/traces.

usage: record_traces.py OUT.json KERNEL[:ARCH].. | OUT.json mamba-ssm

A stage gets one sample for each second of its CPU time, so a busy machine does not stretch a trace.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import mamba
from kernels import nvcc_command
from process_tree import descendants


@dataclass
class Stage:
    name: str
    pid: int
    ptx_bytes: int | None
    rss_mib: list[int] = field(default_factory=list)

    def stored(self) -> dict[str, object]:
        return {"stage": self.name, "rss_mib": self.rss_mib} | ({"ptx_bytes": self.ptx_bytes} if self.ptx_bytes else {})


def file_in_command(pid: int, *endings: str) -> Path | None:
    try:
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except OSError:
        return None
    return next((Path(word) for word in words if word.endswith(endings)), None)


def record(command: list[str], folder: Path) -> dict[str, list[Stage]]:
    """Follows each call of nvcc or g++ in a build, by the source that it compiles, in the order of their starts."""
    traces: dict[str, list[Stage]] = {}
    build = subprocess.Popen(command, cwd=folder)
    while build.poll() is None:
        time.sleep(0.25)
        counted: set[int] = set()
        for driver in descendants(os.getpid()):
            if driver.name not in ("nvcc", "g++") or driver.pid in counted:
                continue
            source, tree = file_in_command(driver.pid, ".cu", ".cpp"), descendants(driver.pid)
            counted.update(process.pid for process in tree)
            if not (source and tree):
                continue
            largest = max(tree, key=lambda process: process.resident)
            stages = traces.setdefault(source.stem, [])
            if largest.cpu_seconds < 0.5:
                continue
            if not stages or stages[-1].pid != largest.pid:
                ptx = file_in_command(largest.pid, ".ptx") if largest.name == "ptxas" else None
                stages.append(Stage(largest.name, largest.pid, ptx.stat().st_size if ptx else None))
            while len(stages[-1].rss_mib) + 0.5 <= largest.cpu_seconds:
                stages[-1].rss_mib.append(largest.resident >> 20)
    if build.returncode:
        sys.exit(f"{command} failed")
    return traces


def main() -> None:
    traces: dict[str, list[Stage]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if sys.argv[2] == "mamba-ssm":
            project, os.environ["MAX_JOBS"] = "mamba-ssm for sm_90", "1"
            traces = record(mamba.prepare(folder), folder)
        else:
            project = "flash-attention"
            for wanted in sys.argv[2:]:
                kernel, _, arch = wanted.partition(":")
                (trace,) = record(nvcc_command(kernel, folder / "out.o", arch or "80"), folder).values()
                traces[f"{kernel}_sm{arch or 80}"] = trace
    about = (
        "Resident memory of the largest process under one compiler call, for each second of its CPU time. "
        f"{project}, nvcc 12.8, gcc 12, torch 2.8.0 headers."
    )
    stored = {file: [stage.stored() for stage in trace] for file, trace in traces.items()}
    Path(sys.argv[1]).write_text(json.dumps({"about": about, "traces": stored}, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
