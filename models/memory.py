"""Refusing work that would not fit in memory."""

import sys
from pathlib import Path

import psutil


def require_memory(floats: float, what: str) -> None:
    """Refuse work that would hold more 8-byte values than there is room for."""
    needed = 8.0 * floats
    if needed > 1e8 and needed > (free := _free_bytes()):
        raise ValueError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is "
            "free; ask for fewer draws or chains"
        )


def _free_bytes() -> float:
    """The least of free memory, a container's cap and the process's own cap."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for limit, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (cap := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                free.append(cap - taken)
        for name in "memory.max", "memory/memory.limit_in_bytes":
            path = Path("/sys/fs/cgroup", name)
            if path.exists() and (text := path.read_text().strip()).isdigit():
                free.append(int(text) - used.rss)
    return float(max(min(free), 0))
