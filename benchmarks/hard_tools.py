"""What the hard records share: linear plants, a plain PI, and failures that print as text."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from field_trials import described
from scipy.signal import lfilter

from mpcrbf import Controller

PUBLIC_RECORDS = Path(__file__).resolve().parents[2] / "shared" / "data"


class Channel(NamedTuple):
    """y[k+1] = q^-delay numerator / denominator(q^-1) u[k], in deviations."""

    numerator: float
    denominator: np.ndarray
    delay: int

    @classmethod
    def of(cls, gain, *taus, delay=0):
        """Lags in series. Times are in samples."""
        denominator = np.poly(np.exp(-1 / np.array(taus)))
        return cls(gain * denominator.sum(), denominator, delay)

    def response(self, u):
        """The output from rest."""
        late = np.r_[np.zeros(self.delay + 1), u][: len(u)]
        return lfilter([self.numerator], self.denominator, late)

    def output(self, k, y, u):
        """y[k], from the samples before it."""
        earlier = y[max(k + 1 - len(self.denominator), 0) : k][::-1]
        driven = self.numerator * u[k - 1 - self.delay] if k > self.delay else 0.0
        return driven - self.denominator[1 : len(earlier) + 1] @ earlier


class PI(Controller):
    """u = clip(u0 + gain (e + sum(e) / reset)), on the last reading that was a number."""

    def __init__(self, gain, reset, limits):
        self.gain, self.reset_time, self.limits = gain, reset, limits

    def reset(self, y, u):
        self.reading, self.bias = y[0], u[0]

    def step(self, y, setpoint, **_):
        self.reading = y[0] if np.isfinite(y[0]) else self.reading
        error = next(iter(setpoint.values())) - self.reading
        self.bias += self.gain * error / self.reset_time
        return [np.clip(self.bias + self.gain * error, *self.limits)]


class Run(NamedTuple):
    """The first output's true error, the input, and the count of steps whose status was not ok."""

    error: np.ndarray
    u: np.ndarray
    not_ok: int

    @property
    def iae(self):
        return np.abs(self.error).sum()

    @property
    def travel(self):
        return np.abs(np.diff(self.u)).sum()


def close_loop(controller, channels, setpoint, sensor, rest=(0.0, 0.0), load=0.0):
    """One input drives `channels`, by output name. The first output follows `setpoint`.

    `sensor(k, y)` gives the readings from the true outputs y, which are filled up to row k.
    `rest` is the input and the outputs at the start, and `load` adds to the input.
    """
    (u0, y0), name, samples = rest, next(iter(channels)), len(setpoint)
    load = np.broadcast_to(load, samples)
    deviations, y = np.zeros((samples, len(channels))), np.full((samples, len(channels)), np.nan)
    u, acting, not_ok = np.empty(samples), np.empty(samples), 0
    controller.reset([y0] * len(channels), [u0])
    for k in range(samples):
        for i, channel in enumerate(channels.values()):
            deviations[k, i] = channel.output(k, deviations[:, i], acting)
        y[k] = y0 + deviations[k]
        u[k] = controller.step(sensor(k, y), {name: setpoint[k]})[0]
        acting[k] = u[k] - u0 + load[k]
        not_ok += hasattr(controller, "status") and not controller.status.ok
    return Run(y[:, 0] - setpoint, u, not_ok)


def held_levels(rng, samples, ends, holds):
    """Levels drawn evenly between `ends`, each held from holds[0] to holds[1] - 1 samples."""
    levels = rng.uniform(*ends, samples)
    return np.repeat(levels, rng.integers(*holds, samples))[:samples]


def drift(rng, shape, pole, shock):
    """d[k] = pole d[k-1] + e[k], where e is white with deviation `shock`."""
    return lfilter([1], [1, -pole], rng.normal(0, shock, shape), axis=0)


def relative_error(run, true, warmup):
    """RMSE over the true output's deviation, for each output."""
    return np.sqrt(np.mean((run - true)[warmup:] ** 2, axis=0)) / true.std(axis=0)


def only_run(results):
    """The metrics of a scenario's one controller. A run that ended early raises."""
    for reason in results.failures.values():
        raise RuntimeError(reason)
    return next(iter(results.scores.values()))


def attempt(action, *arguments):
    """The action's result and no text, or None and why it failed."""
    try:
        return action(*arguments), ""
    except Exception as error:
        return None, f"FAILED {described(error)}"


def line(label, action, *arguments):
    """A label, then the text that the action returns or why it failed."""
    text, failure = attempt(action, *arguments)
    return f"{label}: {text or failure}"


def verdict(met):
    return "met" if met else "MISSED"
