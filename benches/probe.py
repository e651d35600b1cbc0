"""How long a probe takes and, where there is a GPU, its NVML part beside nvidia-smi.

usage: probe.py BUILDPREP
"""

import shutil
import statistics
import sys

from images import seconds

QUERY = ["--query-gpu=name,uuid,compute_cap,memory.total,driver_version", "--format=csv"]


def main() -> None:
    commands = {"probe --json": [sys.argv[1], "probe", "--json"]}
    if shutil.which("nvidia-smi"):
        commands |= {"its GPU part": [sys.argv[1], "nvml"], "nvidia-smi": ["nvidia-smi", *QUERY]}
    rounds = [{name: seconds(*command) for name, command in commands.items()} for _ in range(50)]
    for name in commands:
        print(f"{name}: {statistics.median(times[name] for times in rounds) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
