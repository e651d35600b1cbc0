"""What the hook adds to a process, the wrapper to a compile, and both to builds of many small processes."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = [word for n in (75, 80, 87, 90, 100, 120) for word in ("-gencode", f"arch=compute_{n},code=sm_{n}")]
ARGUMENTS = [*(f"-I/include/{n}" for n in range(40)), *TARGETS, "--threads", "4", "-c", "a.cu", "-o", "a.o"]
CALLS = 1000
FILES = 2000
HEADERS = "stdio stdlib string unistd fcntl errno limits signal time math ctype locale dirent pwd grp termios".split()
FUNCTIONS = "fork vfork memchr memmove strdup strtol socket select realpath mkdir rmdir getcwd gettimeofday".split()


def seconds_of(command: list[str], environment: dict[str, str] | None = None) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def inside_a_run() -> None:
    """The two kinds of call take turns, so that a drift in the machine's speed falls on both."""
    hooked = dict(os.environ)
    plain = {name: value for name, value in hooked.items() if name != "LD_PRELOAD"}
    for label, command in (("a process", ["./true"]), ("a compile", ["./nvcc", *ARGUMENTS])):
        pairs = [(seconds_of(command, plain), seconds_of(command, hooked)) for _ in range(CALLS)]
        without, under = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
        print(f"{label}: {without:.3f} ms alone, {under:.3f} ms with the hook: it adds {under - without:.3f} ms")


def write_projects() -> None:
    checks = f"AC_CHECK_HEADERS([{' '.join(f'{name}.h' for name in HEADERS)}])\nAC_CHECK_FUNCS([{' '.join(FUNCTIONS)}])"
    sizes = "\n".join(f"AC_CHECK_SIZEOF([{name}])" for name in ("int", "long", "size_t", "off_t", "void *"))
    Path("configure.ac").write_text(f"AC_INIT([p], [1])\nAC_PROG_CC\n{checks}\n{sizes}\nAC_SYS_LARGEFILE\nAC_OUTPUT\n")
    subprocess.run(["autoconf"], check=True)
    for n in range(FILES):
        body = f'int f{n}(char *s) {{ for (int i = 0; s[i]; i++) printf("%d", s[i] * {n}); return atoi(s); }}'
        Path(f"f{n}.c").write_text(f"#include <stdio.h>\n#include <stdlib.h>\n{body}\n")
    Path("Makefile").write_text("CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard f*.c))\n")


def main(buildprep: str) -> None:
    run = [buildprep, "run", "-q", "--cuda", "12.8", "--arch", "9.0", "--no-check", "--profile", "/dev/null", "--"]
    for name in ("true", "nvcc"):
        shutil.copy("/bin/true", name)
    subprocess.run([*run, sys.executable, __file__], check=True)
    write_projects()
    make = ["make", "-sB", f"-j{os.cpu_count()}"]
    for label, command, rounds in (("configure", ["./configure"], 12), (f"{FILES} C files", make, 3)):
        pairs = [(seconds_of(command), seconds_of([*run, *command])) for _ in range(rounds)]
        without, under = (statistics.median(times) for times in zip(*pairs, strict=True))
        print(f"{label}: {without:.2f} s alone, {under:.2f} s under run: {under / without - 1:+.1%}")


if len(sys.argv) == 1:
    inside_a_run()
else:
    program = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(program)
