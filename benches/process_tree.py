"""Reads a process tree's memory from /proc, independently of buildprep."""

import os
from collections import defaultdict
from typing import NamedTuple

PAGE = os.sysconf("SC_PAGE_SIZE")
TICKS = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    name: str
    resident: int
    cpu_seconds: float


def descendants(root: int) -> list[Process]:
    """Every process below `root`, each before its own children."""
    children: dict[int, list[Process]] = defaultdict(list)
    for entry in os.listdir("/proc"):
        if not entry.isdigit() or int(entry) < min(root, 300):
            continue
        try:
            with open(f"/proc/{entry}/stat") as stat:
                head, _, tail = stat.read().rpartition(") ")
        except OSError:
            continue
        if fields := tail.split():
            name, cpu_seconds = head.partition("(")[2], (int(fields[11]) + int(fields[12])) / TICKS
            children[int(fields[1])].append(Process(int(entry), name, int(fields[21]) * PAGE, cpu_seconds))
    found, queue = [], [root]
    while queue:
        for child in children[queue.pop()]:
            found.append(child)
            queue.append(child.pid)
    return found


def held(pid: int) -> int:
    """Its resident bytes without the pages of files, which a kernel would drop before it killed."""
    try:
        with open(f"/proc/{pid}/statm") as statm:
            _, resident, of_files, *_ = map(int, statm.read().split())
    except (OSError, ValueError):
        return 0
    return (resident - of_files) * PAGE
