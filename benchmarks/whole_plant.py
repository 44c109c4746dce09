"""Whole plants: the Tennessee Eastman records, and made-up ones of 20 inputs and 20 outputs."""

import resource
import time
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from mpcrbf import Dataset, identify, read_data

DATA = Path(__file__).parents[2] / "shared" / "data"
INPUTS, MEASURED = ["yA", "yD", "yE", "Tr", "yB", "Tstr"], ["prod", "recycle"]
OUTPUTS = ["P", "G", "Eprod", "purge", "steam", "cost"]
WARMUP = 10
SIZE, ROWS = 20, 10_000


def timed(data):
    started = time.perf_counter()
    return identify(data), time.perf_counter() - started


def eastman(file, clock, every):
    """The fresh record has one row for each `every` of this file's."""
    data = read_data(DATA / file, INPUTS, OUTPUTS, clock, disturbances=MEASURED)
    fresh = read_data(DATA / "eastman_fresh.csv", INPUTS, OUTPUTS, "hours", disturbances=MEASURED)
    model, seconds = timed(data)
    y = np.full((every * len(fresh), len(OUTPUTS)), np.nan)
    y[::every] = fresh.y
    u, d = fresh.u.repeat(every, axis=0), fresh.d.repeat(every, axis=0)
    finer = Dataset(u, y, data.dt, INPUTS, OUTPUTS, d=d, disturbances=MEASURED)
    run = model.simulate(finer, every * WARMUP)[::every]
    errors = np.sqrt(np.mean((run - fresh.y)[WARMUP:] ** 2, axis=0)) / fresh.y.std(axis=0)

    true = np.genfromtxt(DATA / "eastman_gains.csv", delimiter=",", skip_header=1)[:, 1:]
    gains, covered = np.zeros_like(true), []
    for row in model.channels().itertuples():
        at = OUTPUTS.index(row.output), (INPUTS + MEASURED).index(row.input)
        gains[at] = row.gain
        covered.append(row.gain_low <= true[at] <= row.gain_high)
    spreads = np.hstack([data.u, data.d]).std(axis=0)
    misses, sizes = (np.linalg.norm(each * spreads, axis=1) for each in (gains - true, true))
    print(f"{file}: {seconds:.0f} s, {len(model.objections)} objections")
    print(f"  free run {errors.round(2)}, gains {(misses / sizes).round(2)}")
    print(f"  {np.mean(covered):.0%} of the intervals hold the true gain")


def made_up(rows, density, noise, seed):
    """Each output has its own input, and each other by that chance, behind a lag and a delay."""
    rng, plant = np.random.default_rng(seed), np.random.default_rng(0)
    steps = (np.repeat(rng.uniform(-1, 1, rows), rng.integers(5, 60, rows)) for _ in range(SIZE))
    u, y = np.column_stack([each[:rows] for each in steps]), np.zeros((rows, SIZE))
    for i, j in np.argwhere((plant.random((SIZE, SIZE)) < density) | np.eye(SIZE, dtype=bool)):
        pole, delay = np.exp(-1 / plant.uniform(3, 30)), plant.integers(1, 11)
        response = lfilter([0] * delay + [1 - pole], [1, -pole], u[:, j])
        y[:, i] += plant.normal(i == j, 0.5) * response
    return Dataset(u, y + noise * y.std(axis=0) * rng.normal(size=y.shape))


def large(density):
    model, seconds = timed(made_up(ROWS, density, noise=0.05, seed=1))
    fresh = made_up(1000, density, noise=0, seed=2)
    errors = np.sqrt(np.mean((model.simulate(fresh) - fresh.y)[50:] ** 2, axis=0))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{SIZE}x{SIZE}, {density:.0%} of the channels: {seconds:.0f} s, {memory:.1f} GB so far in "
        f"this process, worst free run {(errors / fresh.y.std(axis=0)).max():.3f}"
    )


if __name__ == "__main__":
    if DATA.is_dir():
        eastman("eastman_test.csv", "hours", 1)
        eastman("eastman_test_5min.csv", "minutes", 3)
    large(0.3)
    large(1.0)
