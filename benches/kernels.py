"""How to compile flash-attention's kernels one by one, with the flags of its own setup.py."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("BUILDPREP_TEST_CACHE", Path.home() / ".cache/buildprep-tests"))
CUDA = CACHE / "cuda-12.8"
SOURCE = CACHE / "flash-attn/csrc"


def nvcc_command(kernel: str, output: Path, arch: str = "80") -> list[str]:
    """The command for one kernel, named as in `fwd_hdim64_fp16`."""
    torch = next((CACHE / "torch/lib").glob("python*/site-packages/torch/include"))
    includes = [
        SOURCE / "flash_attn",
        SOURCE / "flash_attn/src",
        SOURCE / "cutlass/include",
        torch,
        torch / "torch/csrc/api/include",
    ]
    undefined = ["HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS"]
    return [
        str(CUDA / "bin/nvcc"),
        *("-ccbin", "/usr/bin/g++", "-O3", "-std=c++17", "-w", "--use_fast_math"),
        *("--expt-relaxed-constexpr", "--expt-extended-lambda"),
        *(f"-U__CUDA_NO_{name}__" for name in undefined),
        *(f"-I{folder}" for folder in includes),
        *("-gencode", f"arch=compute_{arch},code=sm_{arch}"),
        *("-c", str(SOURCE / f"flash_attn/src/flash_{kernel}_sm80.cu"), "-o", str(output)),
    ]
