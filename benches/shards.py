"""Real wheels across deadlines, and from shards.

Everything stays in target/bench-shards.
"""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builds import ROOT
from kernels import CACHE
from wheels import PYTHON, Built, build, fresh_source

OTHER_PYTHON = CACHE / "other-python/bin/python"
LARGE = "mamba-ssm-2.3"
BUILDPREP = sys.argv[1]
HOME = ROOT / "target/bench-shards"

# Builds the kernels first and alone, so that their time is known whatever stands in front of nvcc.
TIMING_NINJA = r"""#!/bin/bash
[[ $1 == --version ]] && exec /usr/bin/ninja "$@"
TIMEFORMAT='%R %U %S'
{ time /usr/bin/ninja "$@" $(sed -n 's/^build \(.*\): cuda_compile.*/\1/p' build.ninja) 2>&1; } 2>"$KERNEL_TIMES" &&
  exec /usr/bin/ninja "$@" $(sed -n 's/^build \(.*\): compile.*/\1/p' build.ninja)
"""


@dataclass
class Timed:
    built: Built
    kernel_seconds: float
    kernel_cpu_seconds: float


def wheel(
    project: str,
    name: str,
    options: Sequence[str] = (),
    python: Path = PYTHON,
    statuses: Sequence[int] = (0,),
    **variables: str,
) -> Timed:
    """Every build is under `run --arch 9.0`, in a folder of its own. Host files are left to ccache."""
    folder = fresh_source(project, HOME / name)
    shared = {
        "PATH": f"{HOME}/bin:{os.environ['PATH']}",
        "KERNEL_TIMES": str(folder / "times"),
        "XDG_CACHE_HOME": str(folder),
        "CXX": f"{HOME}/bin/g++",
        "CCACHE_DIR": str(HOME / "ccache"),
        "CCACHE_BASEDIR": str(folder),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_DEPEND": "1",
    }
    prefix = [BUILDPREP, "run", "--arch", "9.0", "--report", "report.json", *options, "--"]
    built = build(folder, prefix, {**shared, **variables}, python, statuses)
    times = (folder / "times").read_text().split() or ["nan"] * 3
    return Timed(built, float(times[0]), float(times[1]) + float(times[2]))


def show(label: str, timed: Timed, cold: Timed | None = None, hits: str = "") -> Timed:
    figures = json.loads((timed.built.folder / "report.json").read_text())["cache"]
    hits = hits or (
        f"{figures['hits']} hit, {figures['misses']} missed, {figures['bypassed']} bypassed" if figures else ""
    )
    line = f"{label}: kernels {timed.kernel_seconds:.1f} s, {timed.kernel_cpu_seconds:.1f} CPU-s"
    line += f"; wheel {timed.built}; {hits}"
    if cold:
        line += f"; kernels {cold.kernel_seconds / timed.kernel_seconds:.2f}x"
        line += f" ({cold.kernel_cpu_seconds / timed.kernel_cpu_seconds:.2f}x in CPU time)"
        line += f", wheel {cold.built.seconds / timed.built.seconds:.2f}x"
    if cold and any(timed.built.folder.glob("*.whl")):
        line += "; same device code" if timed.built.device_code() == cold.built.device_code() else "; OTHER DEVICE CODE"
    print(line, flush=True)
    return timed


def learned_profile(name: str) -> list[str]:
    """A copy of what the whole build learned, so that every shard starts from the same."""
    return ["--profile", str(shutil.copy(HOME / "profile.json", HOME / f"{name}.json"))]


def shards() -> None:
    whole = show("whole, no cache", wheel(LARGE, "whole", ["--profile", str(HOME / "profile.json")]))
    for number in range(1, 5):
        name, own = f"shard-{number}", HOME / f"kept-{number}"
        options = ["--cache", str(own), "--shard", f"{number}/4", *learned_profile(name)]
        show(f"shard {number}/4", wheel(LARGE, name, options), whole)
        shutil.copytree(own, HOME / "merged", dirs_exist_ok=True)
    merged = ["--cache", str(HOME / "merged")]
    show("merged, fresh folder", wheel(LARGE, "merged-wheel", merged), whole)
    show("merged, other Python", wheel(LARGE, "python", merged, OTHER_PYTHON), whole)
    deadlines(whole)


def deadlines(whole: Timed) -> None:
    limit = round(whole.kernel_seconds * 0.45)
    options = ["--cache", str(HOME / "kept"), "--deadline", f"{limit}s", *learned_profile("deadlines")]
    for number in range(1, 7):
        timed = wheel(LARGE, f"run-{number}", options, statuses=(0, 75))
        show(f"run {number} of at most {limit} s, status {timed.built.status}", timed, whole)
        if timed.built.status == 0:
            return
    sys.exit("the wheel was not finished")


shutil.rmtree(HOME, ignore_errors=True)
(HOME / "bin").mkdir(parents=True)
for program, script in (
    ("ninja", TIMING_NINJA),
    ("g++", f'#!/bin/sh\nexec {CACHE}/peers/bin/ccache /usr/bin/g++ "$@"\n'),
):
    (HOME / "bin" / program).write_text(script)
    (HOME / "bin" / program).chmod(0o755)
shards()
