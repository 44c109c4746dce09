"""What the speed benchmarks share."""

import time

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
