"""Reads a process tree's memory from /proc, independently of buildprep."""

import os
from collections import defaultdict

PAGE = os.sysconf("SC_PAGE_SIZE")


def descendants(root: int) -> list[tuple[str, int]]:
    """The name and resident bytes of every process below `root`."""
    children: dict[int, list[tuple[int, str, int]]] = defaultdict(list)
    for entry in os.listdir("/proc"):
        if not entry.isdigit() or int(entry) < min(root, 300):
            continue
        try:
            with open(f"/proc/{entry}/stat") as stat:
                head, _, tail = stat.read().rpartition(") ")
        except OSError:
            continue
        if fields := tail.split():
            name = head.partition("(")[2]
            children[int(fields[1])].append((int(entry), name, int(fields[21]) * PAGE))
    found, queue = [], [root]
    while queue:
        for pid, name, rss in children[queue.pop()]:
            found.append((name, rss))
            queue.append(pid)
    return found
