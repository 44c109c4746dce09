"""What the speed benchmarks share."""

import os
import subprocess
import sys
import time
import tracemalloc

import numpy as np

from mpcrbf import Scenario
from mpcrbf.reporting.tables import shown


def as_time(seconds):
    size, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= pair[0])
    return f"{shown(seconds / (size or 1e-6))} {unit}"


def best(action, repeats=5):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def show(operation, ours, peer=None):
    """A line of a table: our time, and how many times as long the peer takes."""
    beside = "" if peer is None else f"  peer {as_time(peer):>8}  ratio {shown(peer / ours)}"
    print(f"{operation:58}{as_time(ours):>8}{beside}", flush=True)


def show_memory(operation, action):
    tracemalloc.start()
    action()
    print(f"{operation:58}{tracemalloc.get_traced_memory()[1] / 1e6:5.0f} MB", flush=True)
    tracemalloc.stop()


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(
        command, text=True, env=os.environ | environment, stderr=subprocess.DEVNULL
    )


def command_line(*arguments):
    return python("-c", "from mpcrbf.cli import main; main()", *arguments)


def require(agreed, what):
    if not agreed:
        raise SystemExit(f"The answers differ: {what}")


def tour(plant, ranges, samples=600, hold=60):
    """Random setpoints, a new one every `hold` samples."""
    rng, times = np.random.default_rng(1), np.arange(0, samples, hold) * plant.dt
    setpoints = {
        name: dict(zip(times, rng.uniform(*ends, len(times)), strict=True))
        for name, ends in ranges.items()
    }
    return lambda controller, on=plant: Scenario(
        on, {"c": controller}, setpoints, samples * plant.dt
    )
