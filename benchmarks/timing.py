"""What the speed benchmarks share."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def on_cores(count):
    """Pins every thread of this process, and so any child, to that many cores."""

    def pin(cores):
        for thread in map(int, os.listdir("/proc/self/task")):  # noqa: PTH208
            os.sched_setaffinity(thread, cores)

    pin(CORES[:count])
    try:
        yield
    finally:
        pin(CORES)


def timed(call, repeats=5):
    """The best time of warm calls, and the last result."""
    result, times = call(), []
    for _ in range(repeats):
        del result
        if not times or times[-1] > 0.02:
            gc.collect()  # a DataTree is a cycle, and fresh memory is slow on a virtual machine
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def process_seconds(*arguments, repeats=3):
    """A whole Python process, with its caches warm."""
    with tempfile.TemporaryDirectory() as folder:
        run = [sys.executable, *arguments]
        return timed(
            lambda: subprocess.run(run, cwd=folder, capture_output=True, check=True), repeats
        )[0]


def command_seconds(line, repeats=3):
    start = "from truedraw.compare.cli import main; main()"
    return process_seconds("-c", start, *line.split(), repeats=repeats)
