"""Compiles real kernels with and without huge pages, side by side. Run it through benches/run."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from kernels import nvcc_command

KERNELS = ["fwd_hdim64_bf16_causal", "bwd_hdim32_bf16"]


def compare(kernel: str, library: Path, folder: Path) -> None:
    environments = {"plain": os.environ, "huge pages": {**os.environ, "LD_PRELOAD": str(library)}}
    compiles = {
        name: subprocess.Popen(nvcc_command(kernel, folder / f"{name}.o"), env=environment)
        for name, environment in environments.items()
    }
    for name, nvcc in compiles.items():
        _, status, used = os.wait4(nvcc.pid, 0)
        if status:
            sys.exit(f"nvcc failed on {kernel}")
        seconds, gib = used.ru_utime + used.ru_stime, used.ru_maxrss / (1 << 20)
        print(f"{kernel}, {name}: {seconds:.0f} CPU-seconds, peak {gib:.2f} GiB", flush=True)


def main() -> None:
    if "[madvise]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        sys.exit("this needs a kernel whose transparent huge pages are in madvise mode")
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch) / "huge_pages.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True)
        for kernel in KERNELS:
            compare(kernel, library, Path(scratch))


if __name__ == "__main__":
    main()
