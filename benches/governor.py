"""Measures `buildprep run` beside fixed job counts. Run it through benches/run.

usage: governor.py BUILDPREP replay SET SEED | real | overhead
"""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from kernels import CUDA, nvcc_command
from process_tree import descendants

ROOT = Path(__file__).resolve().parent.parent
GIB = 1 << 30
MILLISECONDS_A_SAMPLE = 100  # Ten times as fast as recorded.
COMPILES = 72  # As many as flash-attention has kernels.
REAL_KERNELS = [
    "bwd_hdim128_bf16_causal",
    "bwd_hdim32_bf16",
    "bwd_hdim64_fp16_causal",
    "fwd_hdim128_fp16_causal",
    "fwd_hdim192_fp16_causal",
    "fwd_hdim64_bf16_causal",
]


@dataclass
class Run:
    seconds: float
    peak: int

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, peak {self.peak / GIB:.2f} GiB"


def measure(command: list[str], folder: Path, budget: int) -> Run:
    """Runs a build, summing its resident memory 25 times a second. Over budget, it is ended."""
    started, peak = time.monotonic(), 0
    build = subprocess.Popen(command, cwd=folder, start_new_session=True)
    while build.poll() is None:
        peak = max(peak, sum(rss for _, rss in descendants(build.pid)))
        if peak > budget:
            os.killpg(build.pid, signal.SIGKILL)
        time.sleep(0.04)
    if build.returncode and peak <= budget:
        sys.exit(f"{command} failed")
    return Run(time.monotonic() - started, peak)


def write_makefile(folder: Path, recipes: list[list[str]]) -> None:
    targets = [f"job{index}" for index in range(len(recipes))]
    rules = [f"{name}:\n\t" + "\n\t".join(lines) for name, lines in zip(targets, recipes, strict=True)]
    (folder / "Makefile").write_text("\n".join([f"all: {' '.join(targets)}", *rules, ""]))


def build_replay(folder: Path, names: set[str]) -> None:
    source = ROOT / "tests/support/replay.c"
    subprocess.run(["cc", "-O2", "-static", source, "-o", folder / "replay"], check=True)
    for name in names:
        os.link(folder / "replay", folder / name)


def governed(buildprep: str, cpus: int, gib: int, *options: str) -> list[str]:
    limits = ["--for", "flash-attn", "--arch", "8.0", "--cpus", str(cpus), "--memory", f"{gib}G"]
    build = ["sh", "-c", "exec make -s -j$MAX_JOBS"]
    return [buildprep, "run", *limits, "--profile", "profile.json", *options, "--", *build]


def compare(buildprep: str, folder: Path, cpus: int, gib: int, name: str) -> None:
    report = ROOT / f"target/bench-{name}.html"
    ours = measure(governed(buildprep, cpus, gib, "--report", str(report)), folder, gib * GIB)
    print(f"buildprep run: {ours}", flush=True)
    if ours.peak > gib * GIB:
        sys.exit("over budget")
    formula = max(1, min(cpus // 2, gib // 9))
    # Fewer jobs than the most that fit are never faster, so of those only the formula's is run.
    best = None
    for jobs in range(cpus, 0, -1):
        if best and jobs != formula:
            continue
        fixed = measure(["make", "-s", f"-j{jobs}", "OUT=fixed"], folder, gib * GIB)
        if fixed.peak > gib * GIB:
            print(f"{jobs} jobs: over budget after {fixed.seconds:.0f} s", flush=True)
            continue
        roles = ["the best fixed count"] * (best is None) + ["the formula"] * (jobs == formula)
        gain = fixed.seconds / ours.seconds
        print(f"{jobs} jobs ({', '.join(roles)}): {fixed}; buildprep is {gain:.2f}x", flush=True)
        best = best or fixed
        if "BENCH_SKIP_FORMULA" in os.environ:
            break


def replay(buildprep: str, folder: Path, sets: str, seed: int) -> None:
    """Seed 0 takes the traces in turn, as recorded. Any other shuffles and resizes them."""
    files = [ROOT / f"tests/fixtures/traces/{name}.json" for name in sets.split("+")]
    traces = [trace for file in files for trace in json.loads(file.read_text())["traces"].items()]
    order = [traces[index % len(traces)] for index in range(COMPILES)]
    chance = random.Random(seed)
    if seed:
        chance.shuffle(order)
    recipes = []
    for index, (name, stages) in enumerate(order):
        factor = chance.uniform(0.9, 1.1) if seed else 1
        recipes.append(
            [
                f"./{stage['stage']} {name}_{index}.cu -o log {MILLISECONDS_A_SAMPLE} "
                + " ".join(f"{mib * factor:.0f}" for mib in stage["rss_mib"])
                for stage in stages
            ]
        )
    build_replay(folder, {stage["stage"] for _, stages in traces for stage in stages})
    write_makefile(folder, recipes)
    # A virtual machine is slow to touch memory for the first time, which the first run would pay for.
    subprocess.run(["./replay", "warm.cu", "-o", "log", "100", "16000"], cwd=folder, check=True)
    os.environ["REPLAY_ON_TIME"] = "1"
    compare(buildprep, folder, 8, 15, f"replay-{sets}-{seed}")


def device_code(folder: Path, prefix: str) -> list[str]:
    """Digests of the machine code alone: the rest of an object names temporary files."""
    digests = []
    for kernel in REAL_KERNELS:
        with tempfile.TemporaryDirectory() as out:
            extract: list[str | Path] = [CUDA / "bin/cuobjdump", "-xelf", "all", folder / f"{prefix}{kernel}.o"]
            subprocess.run(extract, cwd=out, check=True, capture_output=True)
            cubin = next(Path(out).glob("*.cubin"))
            listing = subprocess.run(["readelf", "-SW", cubin], capture_output=True, text=True)
            data, digest = cubin.read_bytes(), hashlib.sha256()
            sections = [line.split("]", 1)[1].split() for line in listing.stdout.splitlines() if "] .text." in line]
            assert sections, "no machine code found"
            for fields in sections:
                offset, size = int(fields[3], 16), int(fields[4], 16)
                digest.update(data[offset : offset + size])
            digests.append(digest.hexdigest())
    return digests


def real(buildprep: str, folder: Path) -> None:
    commands = [nvcc_command(kernel, Path(f"$(OUT){kernel}.o")) for kernel in REAL_KERNELS]
    write_makefile(folder, [[" ".join(command)] for command in commands])
    compare(buildprep, folder, 2, 10, "real")
    print("same device code:", device_code(folder, "") == device_code(folder, "fixed"))


def overhead(buildprep: str, folder: Path) -> None:
    """200 stages that all run, and then 200 under a budget that keeps it looking at full rate."""
    build_replay(folder, {"cicc"})
    for name, options in [("roomy", "--job-memory 20M"), ("tight", "--job-memory 200M --memory 2200M")]:
        stages = "for i in $(seq 200); do ./cicc $i.cu -o log 5000 8 8 8 8 8 8 & done; wait"
        command = [buildprep, "run", "-q", "--profile", name, *options.split(), "--", "sh", "-c", stages]
        run = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True)
        readings = []
        for wait in (3, 25):
            time.sleep(wait)
            readings.append(int(Path(f"/proc/{run.pid}/schedstat").read_text().split()[0]))
        status = Path(f"/proc/{run.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        watched = len(descendants(run.pid))
        share = (readings[1] - readings[0]) / 25e9
        print(f"{name}: {watched} processes, {share:.2%} of a CPU, {peak:.1f} MiB", flush=True)
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()


def main() -> None:
    buildprep, which = str(Path(sys.argv[1]).resolve()), sys.argv[2]
    with tempfile.TemporaryDirectory() as scratch:
        if which == "replay":
            replay(buildprep, Path(scratch), sys.argv[3], int(sys.argv[4]))
        else:
            {"real": real, "overhead": overhead}[which](buildprep, Path(scratch))


if __name__ == "__main__":
    main()
