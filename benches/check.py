"""`check` beside cuobjdump on torch's CUDA libraries, from the page cache and from the disk.

usage: check.py BUILDPREP CUOBJDUMP LIBRARY..
"""

import statistics
import sys
from pathlib import Path

from images import forget, seconds

ROUNDS = 5


def timed(command: list[str], library: Path, is_cold: bool) -> float:
    if is_cold:
        forget(library)
    return seconds(*command, library)


def main() -> None:
    # Listing is the least work that cuobjdump can be asked for. It lists machine code and PTX in one call.
    commands = {"check": [sys.argv[1], "check"], "cuobjdump": [sys.argv[2], "--list-elf", "--list-ptx"]}
    for library in map(Path, sys.argv[3:]):
        for is_cold in (True, False):
            rounds = [{name: timed(line, library, is_cold) for name, line in commands.items()} for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(times[name] for times in rounds) for name in commands)
            print(
                f"{library.name}, {library.stat().st_size >> 20} MiB, {'cold' if is_cold else 'warm'}: "
                f"check {ours * 1000:.0f} ms, cuobjdump {theirs * 1000:.0f} ms, {theirs / ours:.1f} times as fast"
            )


main()
