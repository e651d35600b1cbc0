"""One hit beside ccache's and sccache's, each one's stale objects, and a lookup in a large cache.

The caches stay in target/bench-hits, so a second run compiles nothing.
"""

import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from builds import ROOT
from kernels import CACHE, CUDA, nvcc_command
from wheels import VARIABLES

HOME = ROOT / "target/bench-hits"
PEERS = {"ccache": CACHE / "peers/bin/ccache", "sccache": CACHE / "sccache/bin/sccache"}
ROUNDS = 15
TORCH = next((CACHE / "torch/lib").glob("python*/site-packages/torch/include"))
HOST_FLAGS = ["-g", "-O2", "-fPIC", "-std=c++17", f"-I{TORCH}", f"-I{TORCH}/torch/csrc/api/include"]
COMMANDS = {
    "a flash-attention kernel": [*nvcc_command("fwd_hdim32_fp16", Path("kernel.o")), "-MD", "-MF", "kernel.d"],
    "a host file with torch's headers": [
        "/usr/bin/g++",
        *HOST_FLAGS,
        "-MD",
        "-MF",
        "host.d",
        "-c",
        "host.cpp",
        "-o",
        "host.o",
    ],
}
# ccache's quickest settings that are still safe: direct and depend mode, its inode cache, and no compression.
PEER_VARIABLES = {
    "CCACHE_DIR": str(HOME / "ccache"),
    "CCACHE_DEPEND": "1",
    "CCACHE_INODECACHE": "1",
    "CCACHE_NOCOMPRESS": "1",
    "SCCACHE_DIR": str(HOME / "sccache"),
    "SCCACHE_SERVER_UDS": str(HOME / "socket"),
}


def median_milliseconds(command: list[str]) -> float:
    """The first call fills the cache if it has to."""

    def once() -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True)
        return (time.perf_counter() - started) * 1000

    return statistics.median([once() for _ in range(1 + ROUNDS)][1:])


def under_run(command: list[str], cache: str) -> float:
    run = [BUILDPREP, "run", "-q", "--no-check", "--cache", cache, "--report", "report.json", "--"]
    milliseconds = float(subprocess.check_output([*run, sys.executable, __file__, "--time", *command]))
    assert json.loads(Path("report.json").read_text())["cache"]["hits"] >= ROUNDS
    return milliseconds


def hits() -> None:
    Path("host.cpp").write_text("#include <torch/all.h>\nat::Tensor twice(at::Tensor x) { return x + x; }\n")
    os.utime("host.cpp", (0, 0))
    for label, command in COMMANDS.items():
        times = {"buildprep": under_run(command, "kept")}
        times |= {name: median_milliseconds([str(peer), *command]) for name, peer in PEERS.items()}
        print(f"{label}:", ", ".join(f"{name} {spent:.1f} ms" for name, spent in times.items()), flush=True)
    subprocess.run([PEERS["sccache"], "--stop-server"], check=True, capture_output=True)


def large_cache() -> None:
    Path("small.c").write_text("#include <stdio.h>\n")
    for entries in (100, 100_000):
        for number in range(entries):
            key = hashlib.sha256(str(number).encode()).hexdigest()
            folder = Path(f"large/v2/objects/{key[:2]}")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{key}.0").touch()
        print(
            f"a small C file among {entries} entries: {under_run(['cc', '-c', 'small.c'], 'large'):.1f} ms", flush=True
        )
    shutil.rmtree("large")


def stale_results() -> None:
    """Counts the edits after which a cache answers with the object from before."""
    edits = [
        ("host.h", "#define HOST 2", ""),
        ("hopper.h", "#define HOPPER 2", ""),
        ("host.h", "#define HOST 2", "-DEXTRA=2"),
        ("optional.h", "", "-DEXTRA=2"),
        ("table.s", "second:", "-DEXTRA=2"),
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
#define OPTIONAL "optional.h"
#if __has_include(OPTIONAL)
int optional;
#endif
asm(".include \\"table.s\\"");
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
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, text in (("a.cu", source), ("hopper.h", "#define HOPPER 1"), ("table.s", "first:")):
            (folder / name).write_text(text + "\n")
        variables = (
            os.environ
            | VARIABLES
            | {"CCACHE_DIR": "kept", "CCACHE_DEPEND": "1", "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
        )
        variables |= {
            "SCCACHE_DIR": str(folder / "kept"),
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


if sys.argv[1] == "--time":
    print(median_milliseconds(sys.argv[2:]))
else:
    BUILDPREP = str(Path(sys.argv[1]).resolve())
    HOME.mkdir(parents=True, exist_ok=True)
    os.chdir(HOME)
    os.environ.update(VARIABLES | PEER_VARIABLES | {"XDG_CACHE_HOME": str(HOME)})
    hits()
    large_cache()
    stale_results()
