"""What the wrapper adds to one call of nvcc, with a program that does nothing in nvcc's place."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = [word for n in (75, 80, 87, 90, 100, 120) for word in ("-gencode", f"arch=compute_{n},code=sm_{n}")]
ARGUMENTS = [*(f"-I/include/{n}" for n in range(40)), *TARGETS, "--threads", "4", "-c", "a.cu", "-o", "a.o"]


def median_milliseconds(command: list[str]) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([*command, *ARGUMENTS], check=True)
        return (time.perf_counter() - started) * 1000

    return statistics.median(once() for _ in range(300))


def main(buildprep: str, nvcc: str | None = None) -> None:
    if nvcc:
        direct, wrapped = (median_milliseconds([*start, nvcc]) for start in ([], [buildprep, "__nvcc", "for_9.0"]))
        print(f"direct {direct:.2f} ms, wrapped {wrapped:.2f} ms: it adds {wrapped - direct:.2f} ms")
        return
    with tempfile.TemporaryDirectory() as folder:
        nvcc = shutil.copy("/bin/true", f"{folder}/nvcc")
        inner = [sys.executable, str(Path(__file__).resolve()), buildprep, nvcc]
        subprocess.run(
            [buildprep, "run", "-q", "--cuda", "12.8", "--arch", "9.0", "--", *inner], cwd=folder, check=True
        )


main(*sys.argv[1:])
