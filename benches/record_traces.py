"""Records real compiles in the format of tests/fixtures/traces.

usage: record_traces.py OUT.json KERNEL[:ARCH].. | OUT.json mamba-ssm
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mamba
from kernels import nvcc_command
from process_tree import descendants

Trace = list[tuple[str, list[int]]]


def source_of(pid: int) -> str | None:
    try:
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except OSError:
        return None
    return next((Path(word).stem for word in words if word.endswith((".cu", ".cpp"))), None)


def record(command: list[str], folder: Path) -> dict[str, Trace]:
    """Follows each call of nvcc or g++ in a build, by the source that it compiles."""
    traces: dict[str, Trace] = {}
    build = subprocess.Popen(command, cwd=folder)
    while build.poll() is None:
        time.sleep(1)
        counted: set[int] = set()
        for driver in descendants(os.getpid()):
            if driver.name not in ("nvcc", "g++") or driver.pid in counted:
                continue
            source, tree = source_of(driver.pid), descendants(driver.pid)
            counted.update(process.pid for process in tree)
            if source and tree:
                largest = max(tree, key=lambda process: process.resident)
                stages = traces.setdefault(source, [])
                if not stages or stages[-1][0] != largest.name:
                    stages.append((largest.name, []))
                stages[-1][1].append(largest.resident >> 20)
    if build.returncode:
        sys.exit(f"{command} failed")
    return traces


def main() -> None:
    traces: dict[str, Trace] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if sys.argv[2] == "mamba-ssm":
            project, os.environ["MAX_JOBS"] = "mamba-ssm for sm_90", "2"
            traces = record(mamba.prepare(folder), folder)
        else:
            project = "flash-attention"
            for wanted in sys.argv[2:]:
                kernel, _, arch = wanted.partition(":")
                (trace,) = record(nvcc_command(kernel, folder / "out.o", arch or "80"), folder).values()
                traces[f"{kernel}_sm{arch or 80}"] = trace
    about = (
        "Resident memory of the largest process under one compiler call, sampled once a second. "
        f"{project}, nvcc 12.8, gcc 12, torch 2.8.0 headers."
    )
    stored = {file: [{"stage": name, "rss_mib": sizes} for name, sizes in trace] for file, trace in traces.items()}
    Path(sys.argv[1]).write_text(json.dumps({"about": about, "traces": stored}, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
