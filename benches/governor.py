"""Measures `buildprep run` beside fixed job counts. Run it through benches/run.

usage: governor.py BUILDPREP replay SET SEED | real | mamba | lto
"""

import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import mamba
from builds import GIB, MIB, ROOT, Run, governed, measure, show
from kernels import CACHE, CUDA, nvcc_command

MAKE = ["sh", "-c", "exec make -s -j$MAX_JOBS"]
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


def write_makefile(folder: Path, recipes: list[list[str]]) -> None:
    targets = [f"job{index}" for index in range(len(recipes))]
    rules = [f"{name}:\n\t" + "\n\t".join(lines) for name, lines in zip(targets, recipes, strict=True)]
    (folder / "Makefile").write_text("\n".join([f"all: {' '.join(targets)}", *rules, ""]))


def build_replay(folder: Path, names: set[str]) -> None:
    # Real stages are linked dynamically, which is what lets the hook hold them at their start.
    subprocess.run(
        [ROOT / "tests/support/build-stand-in", folder / "replay", "-Ctarget-feature=-crt-static"], check=True
    )
    for name in names:
        os.link(folder / "replay", folder / name)


def best_fixed(cpus: int, build: Callable[[int], Run]) -> tuple[int, Run]:
    """Tries each count from the top. Fewer jobs than the most that fit are never faster."""
    runs = ((jobs, show(f"{jobs} jobs", build(jobs))) for jobs in range(cpus, 0, -1))
    return next((jobs, run) for jobs, run in runs if run.fits)


def conclude(label: str, ours: Run, fixed: Run, limit: float) -> None:
    if not ours.fits:
        sys.exit(f"{label} went over budget")
    gain, share = fixed.seconds / ours.seconds, limit / ours.seconds
    print(f"{label}: {gain:.2f} times the best fixed count, {share:.2f} of the limit of {limit:.0f} s", flush=True)


def replay(buildprep: str, folder: Path, sets: str, seed: int) -> None:
    """Seed 0 takes the traces in turn, as recorded. Any other shuffles and resizes them."""
    files = [ROOT / f"tests/fixtures/traces/{name}.json" for name in sets.split("+")]
    traces = [trace for file in files for trace in json.loads(file.read_text())["traces"].items()]
    order = [traces[index % len(traces)] for index in range(COMPILES)]
    chance = random.Random(seed)
    if seed:
        chance.shuffle(order)
    recipes, peaks, mib_samples = [], [], 0.0
    for index, (name, stages) in enumerate(order):
        factor = chance.uniform(0.9, 1.1) if seed else 1
        sizes = [mib * factor for stage in stages for mib in stage["rss_mib"]]
        peaks.append(max(sizes) * MIB)
        mib_samples += sum(sizes)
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
    slots, budget, sample = 8, 15 * GIB, MILLISECONDS_A_SAMPLE / 1000
    lengths = [sum(len(stage["rss_mib"]) for stage in stages) * sample for _, stages in order]
    limit = max(sum(lengths) / slots, mib_samples * MIB * sample / budget, *lengths)
    command = [*governed(buildprep, "flash-attn", slots, budget, f"replay-{sets}-{seed}"), *MAKE]
    ours = show("buildprep run", measure(command, folder, budget))

    def make(jobs: int) -> Run:
        return measure(["make", "-s", f"-j{jobs}"], folder, budget)

    jobs, fixed = best_fixed(slots, make)
    conclude("buildprep run", ours, fixed, limit)
    always_safe = max(count for count in range(1, slots + 1) if sum(sorted(peaks)[-count:]) <= budget)
    safe = fixed if always_safe == jobs else show(f"{always_safe} jobs", make(always_safe))
    print(f"{safe.seconds / ours.seconds:.2f} times {always_safe} jobs, the most that are safe in every order")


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
    budget = 10 * GIB
    command = [*governed(buildprep, "flash-attn", 2, budget, "real"), *MAKE]
    ours = show("buildprep run", measure(command, folder, budget, 0.2))
    _, fixed = best_fixed(2, lambda jobs: measure(["make", "-s", f"-j{jobs}", "OUT=fixed"], folder, budget, 0.2))
    conclude("buildprep run", ours, fixed, max(ours.cpu_seconds / 2, fixed.byte_seconds / budget))
    print("same device code:", device_code(folder, "") == device_code(folder, "fixed"))


def wheel(buildprep: str, folder: Path) -> None:
    """mamba-ssm's `pip wheel`, in a budget that one job on each CPU overruns."""
    budget = int(os.environ.get("MAMBA_MIB", "1900")) * MIB

    def under_run(label: str) -> Run:
        command = [*governed(buildprep, "torch", 2, budget, "mamba"), *mamba.prepare(folder)]
        run = show(label, measure(command, folder, budget, 0.2))
        next(folder.glob("mamba_ssm-*.whl")).unlink()
        return run

    ours = {label: under_run(label) for label in ("first build", "second build")}
    _, fixed = best_fixed(
        2, lambda jobs: measure(["env", f"MAX_JOBS={jobs}", *mamba.prepare(folder)], folder, budget, 0.2)
    )
    for label, run in ours.items():
        conclude(label, run, fixed, max(run.cpu_seconds / 2, fixed.byte_seconds / budget))


def lto(buildprep: str, folder: Path) -> None:
    """The ninja build tool: C++, which its CMake files link with LTO."""
    configure = [
        "cmake",
        "-S",
        CACHE / "ninja-source/ninja-upstream",
        "-DCMAKE_BUILD_TYPE=Release",
        "-DBUILD_TESTING=OFF",
    ]
    subprocess.run([*map(str, configure)], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    assert "-flto" in (folder / "CMakeFiles/ninja.dir/link.txt").read_text()
    roomy, tight = 16 * GIB, 256 * MIB
    contenders = {
        "make -j2": (["make", "-s", "-j2"], roomy),
        "make -j": (["make", "-s", "-j"], roomy),
        "buildprep run, roomy": ([*governed(buildprep, "cmake", 2, roomy, "lto"), *MAKE], roomy),
        "make -j2, tight": (["make", "-s", "-j2"], tight),
        "make -j1, tight": (["make", "-s", "-j1"], tight),
        "buildprep run, tight": ([*governed(buildprep, "cmake", 2, tight, "lto"), "make", "-s", "-j6"], tight),
    }
    runs: dict[str, list[Run]] = {label: [] for label in contenders}
    for turn in range(2):
        for label, (command, budget) in contenders.items():
            if turn and budget == tight:
                continue
            subprocess.run(["make", "-s", "clean"], cwd=folder, check=True)
            (folder / "profile.json").unlink(missing_ok=True)
            runs[label].append(show(label, measure(command, folder, budget)))
    for label, tries in runs.items():
        best = min(run.seconds for run in tries)
        print(f"{label}: best {best:.1f} s" if all(run.fits for run in tries) else f"{label}: over budget")


def main() -> None:
    buildprep, which = str(Path(sys.argv[1]).resolve()), sys.argv[2]
    with tempfile.TemporaryDirectory() as scratch:
        if which == "replay":
            replay(buildprep, Path(scratch), sys.argv[3], int(sys.argv[4]))
        else:
            {"real": real, "mamba": wheel, "lto": lto}[which](buildprep, Path(scratch))


if __name__ == "__main__":
    main()
