"""A build backend that needs nothing installed. It makes a wheel of the kernels in its folder.

The folder's PKG-INFO is the package's metadata, and its file `targets` holds nvcc's flags. With none, it compiles
nothing, as a project does that finds no GPU.
"""

import shutil
import subprocess
import tempfile
import zipfile
from email import message_from_string
from pathlib import Path

TAG = "py3-none-linux_x86_64"
METADATA = Path("PKG-INFO").read_text()
NAME = message_from_string(METADATA)["Name"]
INFO = f"{NAME}-1.dist-info"


def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    Path(metadata_directory, INFO).mkdir()
    shutil.copy("PKG-INFO", Path(metadata_directory, INFO, "METADATA"))
    return INFO


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    files = {
        f"{INFO}/METADATA": METADATA,
        f"{INFO}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {TAG}\n",
    }
    if flags := Path("targets").read_text().split():
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["nvcc", *flags, "-c", "k.cu", "-o", f"{scratch}/k.o"], check=True)
            files[f"{NAME}/k.o"] = Path(scratch, "k.o").read_bytes()
    files[f"{INFO}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{INFO}/RECORD"])
    wheel = f"{NAME}-1-{TAG}.whl"
    with zipfile.ZipFile(Path(wheel_directory, wheel), "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return wheel
