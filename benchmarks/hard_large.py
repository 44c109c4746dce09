"""Hard records with many signals."""

import time

import numpy as np
from hard_tools import Channel, attempt, held_levels, line, relative_error, verdict

from mpcrbf import Dataset, identify

SAMPLES, WARMUP, NOISE = 3000, 50, 0.01


def ten_loops():
    """Ten separate lags of u + u^2. Target: each within twice the error that it has alone."""
    lags = [Channel.of(1, tau) for tau in np.linspace(3, 12, 10)]

    def plant(u):
        return np.column_stack([lag.response(v + v**2) for lag, v in zip(lags, u.T, strict=True)])

    def errors(loops):
        return _fit(*(table[:, loops] for table in tables))[1]

    tables = _records(plant, len(lags))
    together, failure = attempt(errors, slice(None))
    if failure:
        yield f"together: {failure}"
        return

    def compared(i):
        (alone,) = errors([i])
        ratio = together[i] / alone
        met = ratio <= 2 and alone < 0.1  # two equally poor fits do not count
        return f"{together[i]:.4f}, alone {alone:.4f}; ratio {ratio:.1f}, {verdict(met)}"

    for i in range(len(lags)):
        yield line(f"loop {i}, free-run error", compared, i)


def eight_by_eight():
    """A coupled, mildly nonlinear 8x8 plant. Target: identified within 60 s."""
    rng = np.random.default_rng(1)
    gains = np.eye(8) + 0.25 * rng.normal(size=(8, 8))
    lags = [Channel.of(1, rng.uniform(3, 15), delay=rng.integers(4)) for _ in gains]

    def plant(u):
        """Each output is a lag, with dead time, of gains @ tanh(u)."""
        mixed = gains @ np.tanh(u.T)
        return np.column_stack([lag.response(v) for lag, v in zip(lags, mixed, strict=True)])

    def trial():
        seconds, errors = _fit(*_records(plant, len(gains)))
        return (
            f"{seconds:.0f} s, {verdict(seconds <= 60)}; "
            f"free-run error {np.median(errors):.4f}, worst {errors.max():.4f}"
        )

    yield line(f"{SAMPLES} samples", trial)


def _records(plant, width):
    """Inputs and noisy outputs to train on; then fresh inputs, with noisy and true outputs."""
    rng = np.random.default_rng(0)
    u, fresh = (
        np.column_stack([held_levels(rng, SAMPLES, (-1, 1), (3, 30)) for _ in range(width)])
        for _ in range(2)
    )
    y, true = plant(u), plant(fresh)
    return u, rng.normal(y, NOISE), fresh, rng.normal(true, NOISE), true


def _fit(u, y, fresh, measured, true):
    """Seconds to identify, and each output's free-run error."""
    started = time.perf_counter()
    model = identify(Dataset(u, y))
    seconds = time.perf_counter() - started
    return seconds, relative_error(model.simulate(Dataset(fresh, measured), WARMUP), true, WARMUP)
