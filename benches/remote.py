"""A real wheel on a fresh machine, from MinIO with 50 ms added to each request, beside sccache and a local cache.

usage: remote.py BUILDPREP PROJECT
benches/run starts the servers in target/bench-remote, where the stores stay for a second run.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from kernels import CACHE, CUDA
from wheels import Built, build, fresh_source

BUILDPREP, PROJECT = str(Path(sys.argv[1]).resolve()), sys.argv[2]
HOME = Path.cwd()
SCCACHE = str(CACHE / "sccache/bin/sccache")
ROUNDS = 3


def with_buildprep(name: str, *places: str) -> Built:
    shutil.rmtree(HOME / "machine", ignore_errors=True)
    options = [f"--cache={place}" for place in places]
    run = [BUILDPREP, "run", "--arch", "9.0", "--report", "report.json", *options, "--"]
    built = build(fresh_source(PROJECT, HOME / name), run, {"XDG_CACHE_HOME": str(HOME / "machine")})
    figures = json.loads((built.folder / "report.json").read_text())["cache"]
    print(f"  {figures['hits']} hit, {figures['misses']} missed, remote {figures.get('remote')}")
    return built


def with_sccache(name: str) -> Built:
    """It is trimmed too, so that both fetch the same code. With one path for every fresh folder, sccache can hit."""
    folder = fresh_source(PROJECT, HOME / name)
    variables = {
        "SCCACHE_BUCKET": "bucket",
        "SCCACHE_REGION": "us-east-1",
        "SCCACHE_ENDPOINT": os.environ["AWS_ENDPOINT_URL"],
        "SCCACHE_SERVER_UDS": str(HOME / "socket"),
        "PYTORCH_NVCC": f"{SCCACHE} {CUDA}/bin/nvcc",
        # sccache caches no compile that has the flags which torch adds for this.
        "TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES": "1",
        "CXX": str(HOME / "g++"),
        "XDG_CACHE_HOME": str(HOME / "machine"),
    }
    environment = {**os.environ, **variables}
    subprocess.run([SCCACHE, "--start-server"], env=environment, check=True, capture_output=True)
    try:
        return build(folder, [BUILDPREP, "run", "--arch", "9.0", "--"], variables)
    finally:
        said = subprocess.check_output([SCCACHE, "--stop-server"], env=environment, text=True)
        print(
            "  "
            + "; ".join(
                " ".join(line.split())
                for line in said.splitlines()
                if line.startswith(("Cache hits  ", "Cache misses  "))
            )
        )


(HOME / "g++").write_text(f'#!/bin/sh\nexec {SCCACHE} /usr/bin/g++ "$@"\n')
(HOME / "g++").chmod(0o755)
CONTENDERS: dict[str, Callable[[int], Built]] = {
    "from S3": lambda number: with_buildprep(f"remote-{number}", "s3://bucket/kernels"),
    "from a folder": lambda number: with_buildprep(f"local-{number}", str(HOME / "kept")),
    "sccache from S3": lambda _: with_sccache("peer"),
}
print("filling the stores", flush=True)
with_buildprep("cold", "s3://bucket/kernels", str(HOME / "kept"))
with_sccache("peer")
times: dict[str, list[float]] = {label: [] for label in CONTENDERS}
for number in range(ROUNDS):
    for label, contender in CONTENDERS.items():
        (HOME / "requests").write_text("")
        built = contender(number)
        times[label].append(built.seconds)
        print(f"{label}: {built}, {len((HOME / 'requests').read_text().splitlines())} requests", flush=True)
print({label: round(statistics.median(seconds), 1) for label, seconds in times.items()})
