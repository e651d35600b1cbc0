"""Puts seeded command lines through the wrapper, and has the real nvcc judge them before and after.

A command that nvcc accepts must still be accepted, and a wanted GPU that it served must still be served.
usage: trim_cases.py TOOLKIT LISTS CASES_FOR_EACH
"""

import json
import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

NVCC = f"{sys.argv[1]}/bin/nvcc"
HAS_FAMILIES = "sm_100f" in subprocess.run([NVCC, "--help"], capture_output=True, text=True, check=True).stdout
ARCHS = ["75", "80", "86", "89", "90", "90a", "100", "100a", "120", "120a"]
ARCHS += ["100f", "103", "103a", "120f", "121"] if HAS_FAMILIES else []
OUTPUTS = ["-c", "-c", "-c", "-dc", "-c -rdc=true", "-dc -dlto", "-cubin", "-ptx", "-fatbin", "-E", "-M", "-lib"]
OUTPUTS += ["-shared", "", "-cuda", "-ltoir", "-optix-ir", "-c -MD", "-dlink", "-rdc=true", "-dlto", "-c -G"]
INPUTS = ["a.cu"] * 6 + ["a.cu b.cu", "a.o", "a.cu b.o", "a.ptx", "-x cu a.cpp"]

# Stands in for nvcc behind the wrapper, and writes down the edited command.
RECORDER = f"""#!/bin/sh
case "$*" in *"-o out"*) printf '%s\\n' "$@" >"edited/$CASE" ;; *) exec {shlex.quote(NVCC)} "$@" ;; esac
"""


def targets(draw):
    arch = draw.choice(ARCHS)
    some = draw.sample(ARCHS, draw.randint(1, 5))
    codes = ["sm_{0}", "sm_{0}", "sm_{0}", "compute_{0}", "[sm_{0},compute_{0}]", "lto_{0}"]
    gencodes = " ".join(f"-gencode=arch=compute_{each},code={draw.choice(codes).format(each)}" for each in some)
    others = ["", f"-arch=sm_{arch}", f"-arch=compute_{arch}", "-arch=all", "-arch=all-major", "-arch=native"]
    others += [f"-arch=compute_80 -code=sm_80,sm_{arch}", f"-arch=sm_{arch} {gencodes}", f"-arch=lto_{arch}"]
    return gencodes if draw.random() < 0.6 else draw.choice(others)


def planned_code(words):
    """The code that nvcc's dry run plans, as (is PTX, number, suffix), or None if it refuses the command."""
    ran = subprocess.run([NVCC, "--dryrun", *words], capture_output=True, text=True, check=False)
    if ran.returncode:
        return None
    images = re.findall(r"kind=(elf|ptx|nvvm),sm=(\d+)([af]?)", ran.stderr)
    images += re.findall(r"profile=(sm|compute|lto)_(\d+)([af]?)", ran.stderr)
    return {(kind not in ("elf", "sm"), int(number), suffix) for kind, number, suffix in images}


def serves(code, gpu):
    return any(
        number == gpu
        or (number < gpu and suffix != "a" and number // 10 == gpu // 10)
        or (ptx and not suffix and number < gpu)
        for ptx, number, suffix in code
    )


def gpus_meant(wanted):
    gpus = {int(arch.rstrip("af")) for arch in wanted}
    return gpus | {member for family, member in (("100f", 103), ("120f", 121)) if family in wanted}


def main():
    draw, edits = random.Random(24), 0
    Path("kit/bin").mkdir(parents=True, exist_ok=True)
    Path("kit/bin/nvcc").write_text(RECORDER)
    Path("kit/bin/nvcc").chmod(0o755)
    Path("edited").mkdir(exist_ok=True)
    for name in ["a.cu", "b.cu", "a.cpp", "a.o", "b.o", "a.ptx"]:
        Path(name).touch()
    environment = os.environ | {"CUDA_HOME": f"{Path.cwd()}/kit", "PATH": f"{Path.cwd()}/kit/bin:{os.environ['PATH']}"}
    for _ in range(int(sys.argv[2])):
        wanted, policy = draw.sample(ARCHS, draw.randint(1, 3)), draw.choice(["auto", "force", "force", "fit"])
        lines = [
            f"{draw.choice(OUTPUTS)} {targets(draw)} {draw.choice(INPUTS)} -o out" for _ in range(int(sys.argv[3]))
        ]
        Path("build.sh").write_text(
            "".join(f"CASE={at} nvcc {shlex.join(line.split())}\n" for at, line in enumerate(lines))
        )
        options = ["--no-check", "--no-govern", "--memory", "2G", "--arch", ",".join(wanted), "--arch-policy", policy]
        subprocess.run(["buildprep", "-q", "run", *options, "--", "sh", "build.sh"], env=environment, check=True)
        for at, line in enumerate(lines):
            edited = Path(f"edited/{at}").read_text().splitlines()
            if edited == line.split() or (before := planned_code(line.split())) is None:
                continue
            edits += 1
            case = json.dumps({"wanted": wanted, "policy": policy, "given": line, "edited": " ".join(edited)}, indent=1)
            after = planned_code(edited)
            assert after is not None, f"nvcc refuses the edited command: {case}"
            for gpu in gpus_meant(wanted):
                assert serves(after, gpu) or not serves(before, gpu), f"{gpu} lost its code: {case}"
    print(edits)


main()
