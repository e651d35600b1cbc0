"""Records real compiles in the format of tests/fixtures/traces.

usage: record_traces.py OUT.json KERNEL[:ARCH]..
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernels import nvcc_command
from process_tree import descendants


def record(kernel: str, arch: str) -> list[dict[str, object]]:
    stages: list[tuple[str, list[int]]] = []
    with tempfile.TemporaryDirectory() as scratch:
        nvcc = subprocess.Popen(nvcc_command(kernel, Path(scratch) / "out.o", arch))
        while nvcc.poll() is None:
            time.sleep(1)
            if tree := descendants(nvcc.pid):
                name, rss = max(tree, key=lambda process: process[1])
                if not stages or stages[-1][0] != name:
                    stages.append((name, []))
                stages[-1][1].append(rss >> 20)
    if nvcc.returncode:
        sys.exit(f"nvcc failed on {kernel}")
    return [{"stage": name, "rss_mib": samples} for name, samples in stages]


def main() -> None:
    about = (
        "Resident memory of the largest process under one nvcc call, sampled once a second. "
        "flash-attention 2.8.3.post2, nvcc 12.8, gcc 12, torch 2.8.0 headers, one Xeon core."
    )
    traces = {}
    for wanted in sys.argv[2:]:
        kernel, _, arch = wanted.partition(":")
        traces[f"{kernel}_sm{arch or 80}"] = record(kernel, arch or "80")
        text = json.dumps({"about": about, "traces": traces}, separators=(",", ":"))
        Path(sys.argv[1]).write_text(text + "\n")


if __name__ == "__main__":
    main()
