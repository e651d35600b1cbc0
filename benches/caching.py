"""Real wheels through the cache, beside ccache and sccache; across deadlines; and from shards.

Everything stays in target/bench-NAME.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from builds import ROOT
from kernels import CACHE, CUDA
from wheels import PYTHON, VARIABLES, Built, build, fresh_source

OTHER_PYTHON = CACHE / "other-python/bin/python"
SMALL, LARGE = "causal-conv1d-1.5", "mamba-ssm-2.3"
ONE_CPU = ["--cpus", "1"]
PEERS = {"ccache": CACHE / "peers/bin/ccache", "sccache": CACHE / "sccache-dist/bin/sccache"}
BUILDPREP, NAME = sys.argv[1:]
HOME = ROOT / f"target/bench-{NAME}"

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


def peer(tool: str, name: str, plain: Timed, python: Path = PYTHON) -> None:
    """ccache is told each build's folder, and sccache gets the same path every time. Neither could know pip's own."""
    variables = {"PYTORCH_NVCC": f"{PEERS[tool]} {CUDA}/bin/nvcc", "MAX_JOBS": "1"}
    folder = HOME / (f"ccache {name}".replace(" ", "-") if tool == "ccache" else "sccache-build")
    if tool == "sccache":
        variables |= {"SCCACHE_DIR": str(HOME / "sccache"), "SCCACHE_SERVER_PORT": "24226"}
        subprocess.run([PEERS[tool], "--start-server"], env=os.environ | variables, check=True, capture_output=True)
    else:
        variables["CCACHE_STATSLOG"] = str(folder / "stats")
    timed = wheel(SMALL, folder.name, ONE_CPU, python, (0,), **variables)
    if tool == "sccache":
        said = subprocess.check_output([PEERS[tool], "--stop-server"], env=os.environ | variables, text=True)
        hits = ", ".join(" ".join(line.split()) for line in said.splitlines() if "(CUDA" in line and "rate" not in line)
    else:
        calls = [call for call in (folder / "stats").read_text().split("# ") if call.split("\n")[0].endswith(".cu")]
        hits = f"{sum('cache_hit' in call for call in calls)} hit of {len(calls)}"
    show(f"{tool}, {name}", timed, plain, hits)


def stale_results() -> None:
    """Counts the edits after which a cache answers with the object from before."""
    edits = [
        ("host.h", "#define HOST 2", ""),
        ("hopper.h", "#define HOPPER 2", ""),
        ("host.h", "#define HOST 2", "-DEXTRA=2"),
    ]
    nvcc = [
        f"{CUDA}/bin/nvcc",
        *(f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)),
        "-MD",
        "-MF",
        "a.d",
        "-c",
        "a.cu",
        "-o",
        "a.o",
    ]
    source = """#include "host.h"
#include "hopper.h"
#ifndef EXTRA
#define EXTRA 1
#endif
#ifndef __CUDA_ARCH__
int host_value[HOST * 100 + EXTRA] = {1};
#endif
__global__ void kernel(int *x) {
#if __CUDA_ARCH__ == 900
  *x = HOPPER;
#endif
}
"""
    for tool in ("buildprep", "ccache", "sccache"):
        folder = HOME / f"stale-{tool}"
        folder.mkdir()
        for name, text in (("a.cu", source), ("host.h", "#define HOST 1"), ("hopper.h", "#define HOPPER 1")):
            (folder / name).write_text(text + "\n")
        variables = (
            os.environ
            | VARIABLES
            | {"CCACHE_DIR": "kept", "CCACHE_DEPEND": "1", "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
        )
        variables |= {
            "SCCACHE_DIR": str(folder / "kept"),
            "SCCACHE_SERVER_PORT": "24226",
            "XDG_CACHE_HOME": str(folder),
        }
        prefix = [BUILDPREP, "run", "-q", "--cache", "kept", "--"] if tool == "buildprep" else [str(PEERS[tool])]
        objects = []
        for name, text, flags in [("host.h", "#define HOST 1", ""), *edits]:
            (folder / name).write_text(text + "\n")
            subprocess.run(
                [*prefix, *nvcc],
                cwd=folder,
                env=variables | {"NVCC_APPEND_FLAGS": flags},
                check=True,
                capture_output=True,
            )
            objects.append((folder / "a.o").read_bytes())
        if tool == "sccache":
            subprocess.run([*prefix, "--stop-server"], env=variables, check=True, capture_output=True)
        print(f"{tool}: {len(objects) - len(set(objects))} stale objects after {len(edits)} edits", flush=True)


def peer_builds(tool: str, plain: Timed) -> None:
    peer(tool, "cold", plain)
    peer(tool, "fresh folder", plain)
    peer(tool, "other Python", plain, OTHER_PYTHON)


def cache() -> None:
    """One file is most of this project's work, so two builds run side by side, with a CPU each.

    The cold build and the plain one then meet the same noise, which is larger than their difference.
    """
    kept = ["--cache", str(HOME / "kept")]
    with ProcessPoolExecutor(2, get_context("fork")) as pair:
        plain, cold = pair.map(wheel, [SMALL] * 2, ["plain", "cold"], [ONE_CPU, ONE_CPU + kept])
        show("no cache", plain)
        show("buildprep, cold", cold, plain)
        print(f"a cold cache costs the kernels {cold.kernel_seconds / plain.kernel_seconds - 1:+.1%}", flush=True)
        show("buildprep, fresh folder", wheel(SMALL, "fresh", ONE_CPU + kept), plain)
        show("buildprep, other Python", wheel(SMALL, "python", ONE_CPU + kept, OTHER_PYTHON), plain)
        list(pair.map(peer_builds, PEERS, [plain] * 2))
    stale_results()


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
for program, script in (("ninja", TIMING_NINJA), ("g++", f'#!/bin/sh\nexec {PEERS["ccache"]} /usr/bin/g++ "$@"\n')):
    (HOME / "bin" / program).write_text(script)
    (HOME / "bin" / program).chmod(0o755)
{"cache": cache, "shards": shards}[NAME]()
