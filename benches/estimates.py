"""Holds the time left that `run` shows, and the gain that it advises of, against replays.

usage: estimates.py BUILDPREP SET FILES CPUS GIB [SEED]
"""

import json
import os
import pty
import random
import re
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

from builds import ROOT
from governor import build_replay

SPEED = int(os.environ.get("SPEED", "10"))
TIME = r"(?:(\d+) min ?)?(?:(\d+) s ?)?"


def write_ninja_file(folder: Path, sets: str, count: int, seed: int) -> None:
    files = [ROOT / f"tests/fixtures/traces/{name}.json" for name in sets.split("+")]
    traces = [trace for file in files for trace in json.loads(file.read_text())["traces"].values()]
    order = [traces[index % len(traces)] for index in range(count)]
    random.Random(seed).shuffle(order)
    lines = ["rule replay", "  command = $stages && touch $out"]
    for index, stages in enumerate(order):
        source = f"file{index}.cu"
        (folder / source).touch()
        commands = []
        for at, stage in enumerate(stages):
            sizes = " ".join(map(str, stage["rss_mib"]))
            # An earlier cc1plus only preprocesses. The replayer takes the flag for a size of 0.
            preprocesses = any(later["stage"] == stage["stage"] for later in stages[at + 1 :])
            sizes = "-E " + sizes if preprocesses else sizes
            commands.append(f"./{stage['stage']} {source} -o log {1000 // SPEED} {sizes}")
        lines += [f"build file{index}.o: replay {source}", f"  stages = {' && '.join(commands)}"]
    (folder / "build.ninja").write_text("\n".join([*lines, ""]))
    build_replay(folder, {stage["stage"] for stages in traces for stage in stages})


def seconds(minutes: str, rest: str) -> int:
    return 60 * int(minutes or 0) + int(rest or 0)


def build(label: str, command: list[str], folder: Path) -> tuple[float, list[str]]:
    """Runs it on a terminal, and reads the time left as a user would. Returns its seconds and its advice."""
    for output in folder.glob("*.o"):
        output.unlink()
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (24, 120))
    started, shown = time.monotonic(), []
    environment = {**os.environ, "TERM": "xterm", "REPLAY_ON_TIME": "1"}
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=its)
    os.close(its)
    with suppress(OSError):
        while text := os.read(ours, 65536).decode():
            shown += [(time.monotonic() - started, seconds(*left)) for left in re.findall(f"about {TIME}left", text)]
    if process.wait():
        sys.exit(f"{command} failed")
    report = json.loads((folder / "report.json").read_text())
    whole = report["duration_seconds"]
    at, left = min(shown, key=lambda seen: abs(seen[0] - whole / 4))
    error = left / (whole - at) - 1
    print(f"{label}: {whole:.0f} s; at {at:.0f} s it said {left} s left, off by {error:+.0%}; {report['advice']}")
    return whole, report["advice"]


def main() -> None:
    buildprep, sets = str(Path(sys.argv[1]).resolve()), sys.argv[2]
    count, cpus, gib, seed = map(int, [*sys.argv[3:], "0"][:4])

    def command(cpus: int, memory: str) -> list[str]:
        options = f"--arch 8.0 --cuda 12.8 --cpus {cpus} --profile profile.json --report report.json".split()
        project = "torch" if sets == "mamba" else "flash-attn"
        return [buildprep, "run", "--for", project, *options, "--memory", memory, "--", "ninja", f"-j{3 * cpus}"]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_ninja_file(folder, sets, count, seed)
        # A virtual machine is slow to touch memory for the first time, which the first build would pay for.
        subprocess.run(["./replay", "warm.cu", "-o", "log", "100", str(gib * 1024)], cwd=folder, check=True)
        build("first build", command(cpus, f"{gib}G"), folder)
        _, advice = build("second build", command(cpus, f"{gib}G"), folder)
        if change := re.search(rf"With (\d+)( GiB)?: about {TIME}", " ".join(advice)):
            amount, is_memory, *promise = change.groups("")
            changed = command(cpus, f"{amount}G") if is_memory else command(int(amount), f"{gib}G")
            took, _ = build("with that change", changed, folder)
            print(f"the advice was off by {seconds(*promise) / took - 1:+.0%}")


if __name__ == "__main__":
    main()
