"""A real wheel with no cache, a cold one and a warm one, and with compilers that only copy finished objects.

usage: warm.py BUILDPREP PROJECT [CACHE]. With a CACHE, which is filled if need be, only the last two are measured.
"""

import json
import shutil
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from builds import ROOT
from kernels import CACHE, CUDA
from wheels import VARIABLES, Built, build, fresh_source

BUILDPREP, PROJECT = str(Path(sys.argv[1]).resolve()), sys.argv[2]
HOME = ROOT / "target/bench-warm"
KEPT = ["--cache", sys.argv[3] if len(sys.argv) > 3 else str(HOME / "kept")]
ROUNDS = 3
# torch-cluster needs curand's headers, and would otherwise build each extension for the CPU too.
NEEDS = {
    "torch-cluster": {
        "CPATH": f"{VARIABLES['CPATH']}:{CACHE}/curand/targets/x86_64-linux/include",
        "FORCE_ONLY_CUDA": "1",
    }
}.get(PROJECT, {})
COPIER = """#!/bin/sh
case " $* " in *" -c "*)
  until [ "$1" = -o ]; do shift; done
  exec cp "{finished}/build/${{2#*build/}}" "$2" ;;
esac
exec {real} "$@"
"""


def wheel(name: str, options: list[str]) -> Built:
    run = [BUILDPREP, "run", "--arch", "9.0", "--report", "report.json", *options, "--"]
    return build(fresh_source(PROJECT, HOME / name), run, NEEDS | {"XDG_CACHE_HOME": str(HOME)})


def without_compiling(finished: Path) -> Built:
    """What pip, setup.py and the link take alone."""
    folder = fresh_source(PROJECT, HOME / "floor")
    subprocess.run(["cp", "-rs", CUDA, folder / "cuda"], check=True)
    for name, real in (("cuda/bin/nvcc", CUDA / "bin/nvcc"), ("gcc", "/usr/bin/gcc"), ("g++", "/usr/bin/g++")):
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text(COPIER.format(finished=finished / "source", real=real))
        (folder / name).chmod(0o755)
    tools = {"CUDA_HOME": f"{folder}/cuda", "CC": f"{folder}/gcc", "CXX": f"{folder}/g++"}
    return build(folder, variables=NEEDS | tools | {"TORCH_CUDA_ARCH_LIST": "9.0"})


shutil.rmtree(HOME, ignore_errors=True)
if len(sys.argv) == 3:
    # Side by side, with a CPU each, so that both meet the same noise.
    with ProcessPoolExecutor(2, get_context("fork")) as pair:
        plain, cold = pair.map(wheel, ["plain", "cold"], [["--cpus", "1"], ["--cpus", "1", *KEPT]])
    print(f"no cache: {plain}; cold: {cold}: {cold.cpu_seconds / plain.cpu_seconds - 1:+.1%} in CPU time", flush=True)
    print("same device code:", wheel("warm", KEPT).device_code() == plain.device_code())
else:
    wheel("filling", KEPT)
pairs = []
for number in range(ROUNDS):
    warm = wheel(f"warm-{number}", KEPT)
    figures = json.loads((warm.folder / "report.json").read_text())["cache"]
    assert figures["hits"] and not figures["misses"] + figures["bypassed"], figures
    pairs.append((warm.seconds, without_compiling(warm.folder).seconds))
ours, floor = (statistics.median(times) for times in zip(*pairs, strict=True))
print(f"warm, {figures['hits']} hits: {ours:.1f} s; with no compile: {floor:.1f} s: {ours / floor - 1:+.1%}")
