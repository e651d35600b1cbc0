"""mamba-ssm's wheel by pip alone, and under `run --arch 9.0`. Both stay in target/bench-trimming."""

import subprocess
import sys

from builds import ROOT
from wheels import build, fresh_source

PROJECT = "mamba-ssm-2.3"


def main(buildprep: str) -> None:
    folder = ROOT / "target/bench-trimming"
    alone = build(fresh_source(PROJECT, folder / "alone"))
    print(f"pip alone: {alone}, for {' '.join(alone.targets())}", flush=True)
    subprocess.run([buildprep, "--version"], check=True)
    prefix = [buildprep, "run", "--arch", "9.0", "--profile", "profile.json", "--report", "report.json", "--"]
    trimmed = build(fresh_source(PROJECT, folder / "trimmed"), prefix)
    print(f"run --arch 9.0: {trimmed}, for {' '.join(trimmed.targets())}")
    print(f"{alone.seconds / trimmed.seconds:.2f} times as fast")


main(sys.argv[1])
