"""Builds a real project's wheel with pip, in a fresh folder each time, and looks inside it."""

import os
import re
import resource
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from kernels import CACHE, CUDA

PYTHON = CACHE / "torch/bin/python"
VARIABLES = {
    "CUDA_HOME": str(CUDA),
    "CPATH": str(CUDA / "targets/x86_64-linux/include"),
    "LIBRARY_PATH": str(CUDA / "lib"),
    "CC": "/usr/bin/gcc",
    "CXX": "/usr/bin/g++",
    "MAMBA_FORCE_BUILD": "TRUE",
    "CAUSAL_CONV1D_FORCE_BUILD": "TRUE",
}


@dataclass
class Built:
    folder: Path
    status: int
    seconds: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.0f} CPU-seconds"

    def library(self) -> str:
        """Unpacks the wheel's largest library."""
        with zipfile.ZipFile(next(self.folder.glob("*.whl"))) as wheel:
            libraries = [entry for entry in wheel.infolist() if entry.filename.endswith(".so")]
            return wheel.extract(max(libraries, key=lambda entry: entry.file_size), self.folder)

    def dump(self, option: str) -> str:
        return subprocess.check_output([CUDA / "bin/cuobjdump", option, self.library()], text=True)

    def targets(self) -> list[str]:
        return sorted(set(re.findall(r"sm_\w+", self.dump("--list-elf"))))

    def device_code(self) -> str:
        """A digest of every kernel's machine code."""
        cubins = self.folder / "cubins"
        cubins.mkdir(exist_ok=True)
        library = self.library()
        subprocess.run([CUDA / "bin/cuobjdump", "-xelf", "all", library], cwd=cubins, check=True, capture_output=True)
        code = sorted(section for cubin in cubins.iterdir() for section in text_sections(cubin))
        if not code:
            sys.exit(f"{library} holds no kernel")
        return sha256(b"".join(code)).hexdigest()[:16]


def text_sections(cubin: Path) -> list[bytes]:
    """Only the instructions: the names and line tables around them hold the folder's path."""
    table = subprocess.run(["readelf", "-SW", cubin], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"\] \.text\.\S+\s+PROGBITS\s+\w+ (\w+) (\w+)", table)
    data = cubin.read_bytes()
    return [data[int(start, 16) :][: int(size, 16)] for start, size in found]


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def fresh_source(project: str, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(CACHE / project, folder / "source")
    return folder


def build(
    folder: Path,
    prefix: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    statuses: Sequence[int] = (0,),
) -> Built:
    """Runs `pip wheel` on the source in `folder`, behind `prefix`."""
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
    command = [*prefix, str(PYTHON), "-m", "pip", "wheel", *options, "./source"]
    started, cpu_before = time.monotonic(), cpu_seconds()
    with (folder / "log").open("w") as log:
        environment = {**os.environ, **VARIABLES, **(variables or {})}
        status = subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log, check=False).returncode
    if status not in statuses:
        sys.exit(f"{command} ended with {status}; see {folder / 'log'}")
    return Built(folder, status, time.monotonic() - started, cpu_seconds() - cpu_before)
