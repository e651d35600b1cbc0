"""What the governor itself costs. Run it through benches/run.

The node's governor pauses any compiler that it can see, so all of this runs in a PID namespace of
its own, with its own /run and /var/lib.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from builds import ROOT

SECONDS = 30
STAGES = f"for i in $(seq 200); do ./cicc $i.cu -o log 1000 {'8 12 ' * 40}& done; wait"


def cost(label: str, pid: int) -> None:
    readings = []
    for wait in (5, SECONDS):
        time.sleep(wait)
        readings.append(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]))
    peak = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    processes = sum(entry.isdigit() for entry in os.listdir("/proc"))
    share = (readings[1] - readings[0]) / (SECONDS * 1e9)
    print(f"{label}: {processes} processes, {share:.2%} of a CPU, {peak:.1f} MiB", flush=True)


def start(*command: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)


def end(process: subprocess.Popen[bytes]) -> None:
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def inside(buildprep: str) -> None:
    for folder in ("/run", "/var/lib"):
        subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    subprocess.run([ROOT / "tests/support/build-stand-in", "cicc"], check=True)
    for label, options in [("roomy", "--cpus 200 --job-memory 20M"), ("tight", "--job-memory 200M --memory 2500M")]:
        run = start(buildprep, "run", "--profile", "/dev/null", *options.split(), "--", "sh", "-c", STAGES)
        cost(f"run, 200 stages, {label}", run.pid)
        end(run)
    start("sh", "-c", "for i in $(seq 2000); do sleep 999 & done; wait")
    time.sleep(5)
    governor = start(buildprep, "govern", "serve")
    cost("the node's governor, idle", governor.pid)
    start("sh", "-c", STAGES)
    cost("the node's governor, 200 stages", governor.pid)


def main() -> None:
    if os.getpid() == 1:
        return inside(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        alone = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--propagation", "private"]
        script = [sys.executable, "-B", str(Path(__file__).resolve()), str(Path(sys.argv[1]).resolve())]
        subprocess.run([*alone, *script], cwd=scratch, check=True)


if __name__ == "__main__":
    main()
