"""How to build mamba-ssm's wheel for one architecture, with pip."""

import os
import shutil
from pathlib import Path

from kernels import CACHE, CUDA

# Its setup.py fixes six targets, so this stands in front of nvcc and leaves one.
ONE_TARGET = f"""#!/bin/bash
kept=()
while (($#)); do
  case $1 in
    -gencode | --threads) shift ;;
    *) kept+=("$1") ;;
  esac
  shift
done
exec {CUDA}/bin/nvcc "${{kept[@]}}" -w -gencode arch=compute_90,code=sm_90
"""


def prepare(folder: Path) -> list[str]:
    """Puts fresh source in `folder`, sets this process's variables, and returns the command to run there."""
    shutil.rmtree(folder / "source", ignore_errors=True)
    shutil.copytree(CACHE / "mamba-ssm", folder / "source")
    (folder / "one-target").write_text(ONE_TARGET)
    (folder / "one-target").chmod(0o755)
    os.environ.update(
        CUDA_HOME=str(CUDA),
        CPATH=str(CUDA / "targets/x86_64-linux/include"),
        LIBRARY_PATH=str(CUDA / "lib"),
        CC="/usr/bin/gcc",
        CXX="/usr/bin/g++",
        MAMBA_FORCE_BUILD="TRUE",
        PYTORCH_NVCC=str(folder / "one-target"),
    )
    options = ["-q", "--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
    return [str(CACHE / "torch/bin/python"), "-m", "pip", "wheel", *options, "./source"]
