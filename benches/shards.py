"""A real wheel from four shards, and across deadlines, beside a whole build.

Everything stays in target/bench-shards.
"""

import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from builds import ROOT
from wheels import Built, build, fresh_source

PROJECT = "mamba-ssm-2.3"
BUILDPREP = str(Path(sys.argv[1]).resolve())
HOME = ROOT / "target/bench-shards"
UNFINISHED = 75


def wheel(name: str, options: Sequence[str], statuses: Sequence[int] = (0,)) -> Built:
    """Every build is under `run --arch 9.0`, in a folder of its own."""
    folder = fresh_source(PROJECT, HOME / name)
    run = [BUILDPREP, "run", "--arch", "9.0", "--report", "report.json", *options, "--"]
    built = build(folder, run, {"XDG_CACHE_HOME": str(folder)}, statuses)
    figures = json.loads((folder / "report.json").read_text())["cache"]
    lookups = f"; {figures['hits']} hit, {figures['misses']} missed" if figures else ""
    print(f"{name}: status {built.status}, {built}{lookups}", flush=True)
    return built


def learned_profile(name: str) -> list[str]:
    """A copy of what the whole build learned, so that every shard starts from the same."""
    return ["--profile", str(shutil.copy(HOME / "profile.json", HOME / f"{name}.json"))]


def from_shards() -> Built:
    for number in range(1, 5):
        name, own = f"shard-{number}", HOME / f"kept-{number}"
        wheel(name, ["--cache", str(own), "--shard", f"{number}/4", *learned_profile(name)])
        shutil.copytree(own, HOME / "merged", dirs_exist_ok=True)
    return wheel("from-shards", ["--cache", str(HOME / "merged")])


def across_deadlines(limit_seconds: int) -> Built:
    options = ["--cache", str(HOME / "kept"), "--deadline", f"{limit_seconds}s", *learned_profile("deadlines")]
    for number in range(1, 7):
        built = wheel(f"run-{number}-of-{limit_seconds}s", options, (0, UNFINISHED))
        if built.status == 0:
            return built
    sys.exit("the wheel was not finished")


shutil.rmtree(HOME, ignore_errors=True)
whole = wheel("whole", ["--profile", str(HOME / "profile.json")])
print("same device code:", from_shards().device_code() == whole.device_code(), flush=True)
print("same device code:", across_deadlines(round(whole.seconds * 0.45)).device_code() == whole.device_code())
