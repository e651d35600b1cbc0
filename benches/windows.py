"""Measures the Windows build of `buildprep run` under Wine, on a replay. Run it through benches/run.

usage: windows.py BUILDPREP.EXE STAND_IN.EXE
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from builds import GIB, MIB, ROOT, Run, measure, show

COMPILES, SLOTS = 24, 8
MILLISECONDS_A_SAMPLE = 50  # Twenty times as fast as recorded.
# Wine has no huge pages, and at full size page faults would take longer than the traces do.
SHRINK = 4
BUDGET = 15 * GIB // SHRINK
# Wine's processes leave their parents. Under a subreaper they are still measured as the build.
ADOPTING = [
    sys.executable,
    "-c",
    "import ctypes, subprocess, sys; ctypes.CDLL(None).prctl(36, 1); sys.exit(subprocess.call(sys.argv[1:]))",
]


def write_jobs(folder: Path, stand_in: str) -> list[int]:
    """Returns the peak of each compile."""
    traces = list(json.loads((ROOT / "tests/fixtures/traces/epyc.json").read_text())["traces"].items())
    jobs, peaks, programs = [], [], {"make"}
    for index in range(COMPILES):
        name, stages = traces[index % len(traces)]
        steps = []
        for stage in stages:
            program = {"cc1plus": "cl", "g++": "cl", "sh": "shell"}.get(stage["stage"], stage["stage"])
            sizes = " ".join(str(mib // SHRINK) for mib in stage["rss_mib"])
            steps.append(f"{program} {name}_{index}.cu -o {index}.log {MILLISECONDS_A_SAMPLE} {sizes}")
            programs.add(program)
        jobs.append(" && ".join(steps))
        peaks.append(max(mib for stage in stages for mib in stage["rss_mib"]) * MIB // SHRINK)
    (folder / "jobs").write_text("\n".join(jobs))
    for program in programs:
        shutil.copy(stand_in, folder / f"{program}.exe")
    return peaks


def main() -> None:
    buildprep, stand_in = map(os.path.abspath, sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        peaks = write_jobs(folder, stand_in)

        def build(label: str, *command: str) -> Run:
            return show(label, measure([*ADOPTING, *command, "./make.exe", "jobs"], folder, BUDGET))

        if build(f"{SLOTS} jobs", "env", f"MAX_JOBS={SLOTS}", "wine").fits:
            sys.exit("the replay fits without a governor, so it shows nothing")
        limits = f"--cpus {SLOTS} --memory {BUDGET // MIB}M --job-memory {6656 // SHRINK}M -j {3 * SLOTS}"
        run = f"run --for flash-attn --cuda 12.8 --arch 8.0 {limits} --profile profile.json".split()
        report = ["--report", f"Z:{ROOT}/target/bench-windows.html"]
        ours = build("buildprep run", "wine", buildprep, *run, *report, "--")
        if not ours.fits:
            sys.exit("buildprep run went over budget")
        jobs = max(count for count in range(1, SLOTS + 1) if sum(sorted(peaks)[-count:]) <= BUDGET)
        safe = build(f"{jobs} jobs", "env", f"MAX_JOBS={jobs}", "wine")
        print(f"{safe.seconds / ours.seconds:.2f} times {jobs} jobs, the most that are safe in every order")


if __name__ == "__main__":
    main()
