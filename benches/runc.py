#!/usr/bin/env python3
"""What the wrapper around runc adds to a container's start. No container starts: the runtime is `true`.

This script also plays Podman, which is how it gets the real wrapper and a real mark without changing the machine.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CALLS = 300


def milliseconds(runtime: str, mount: str) -> float:
    mounts = [{"destination": f"/mount/{number}", "type": "tmpfs"} for number in range(20)] + [{"destination": mount}]
    spec = {"process": {"args": ["make"], "env": ["PATH=/bin"]}, "root": {"path": "/"}, "mounts": mounts}
    environment = {"PATH": os.environ["PATH"]}
    times = []
    for _ in range(CALLS):
        Path("config.json").write_text(json.dumps(spec))
        started = time.perf_counter()
        subprocess.run([runtime, "create", "--bundle", ".", "0" * 64], env=environment, check=True)
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def as_podman() -> None:
    given = dict(word.split("=", 1) for word in sys.argv if "=" in word)
    alone = milliseconds("./crun", "/unmarked")
    for label, mount in (("an unclaimed", "/unmarked"), ("a claimed", given["--volume"].split(":")[1])):
        print(f"{label} container: {milliseconds(given['--runtime'], mount) - alone:.1f} ms more")
    assert "LD_PRELOAD" in Path("config.json").read_text()


def main() -> None:
    buildprep, script = str(Path(sys.argv[1]).resolve()), Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy("/bin/true", f"{folder}/crun")
        launcher = f'int execv(); int main(int n, char **v) {{ v[0] = "{script}"; return execv(v[0], v); }}'
        subprocess.run(
            ["cc", "-w", "-std=c99", "-xc", "-o", f"{folder}/podman", "-"], input=launcher.encode(), check=True
        )
        variables = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "XDG_CACHE_HOME": folder}
        command = [buildprep, "run", "-q", "--cuda", "12.8", "--arch", "9.0", "--", "podman", "run", "image"]
        subprocess.run(command, cwd=folder, env=variables, check=True)


if "run" in sys.argv:
    as_podman()
else:
    main()
