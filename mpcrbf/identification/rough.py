"""A model in milliseconds, from any record: good enough to check sensors by, not to control."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.scaling import SignalGroup
from ..core.system import QUIETEST_SENSOR, Noise
from ..core.types import Array
from ..data.dataset import Dataset
from ..data.window import Window
from ..estimation.linearisation import GAIN_STEPS
from ..models.first_order import FirstOrder
from .assembly import resolution_of
from .populations.fit import MEDIAN_SIZE
from .records import reading_intervals

SLOWEST_POLE, MOST_ROWS = 0.999, 5000


def rough_model(records: Sequence[Dataset]) -> FirstOrder:
    """By least squares. All that it leaves unexplained counts as process noise."""
    first = records[0]
    inputs = SignalGroup.from_samples(first.inputs, np.vstack([r.u for r in records]))
    outputs = SignalGroup.from_samples(first.outputs, np.vstack([r.y for r in records]))
    scaled = [(outputs.scale(r.y), inputs.scale(r.u)) for r in records]
    window = Window.named(outputs.names, inputs.names, lags=1)
    x, following = map(np.vstack, zip(*(window.rows(*pair) for pair in scaled), strict=True))
    weights, process = np.zeros((len(outputs), 1 + len(inputs))), np.zeros(len(outputs))
    for i, y in enumerate(following.T):
        regressors = np.column_stack([x[:, i], x[:, len(outputs) :]])
        weights[i] = np.linalg.lstsq(regressors, y)[0]
        process[i] = np.mean((y - regressors @ weights[i]) ** 2)
    poles, resolution = weights[:, 0].clip(0, SLOWEST_POLE), resolution_of(scaled)
    # White noise has six times its variance in second differences. A median ignores the moves.
    curvature = np.vstack([np.diff(y, 2, axis=0) for y, _ in scaled])
    sensor = (np.nanmedian(np.abs(curvature), axis=0) / MEDIAN_SIZE) ** 2 / 6
    sensor = np.fmax(sensor, resolution**2 / 12 + QUIETEST_SENSOR)
    noise = Noise.white(sensor, process, gain=(1 - poles**GAIN_STEPS) / (1 - poles))
    noise = replace(noise, resolution=resolution, interval=reading_intervals(scaled))
    return FirstOrder(poles, weights[:, 1:], noise, inputs, outputs, first.dt)


def effects_by_dead_time(data: Dataset, longest: int) -> Array:
    """For each dead time from 0: what share of the outputs' next change the inputs then explain."""
    y, u = (
        np.nan_to_num(SignalGroup.from_samples(names, values).scale(values[:MOST_ROWS]))
        for names, values in ((data.outputs, data.y), (data.inputs, data.u))
    )
    now, following = y[longest:-1], y[longest + 1 :]

    def unexplained(x: Array) -> float:
        return float(np.sum((following - x @ np.linalg.lstsq(x, following)[0]) ** 2))

    delayed = (u[longest - delay : len(u) - 1 - delay] for delay in range(longest + 1))
    left = np.array([unexplained(np.hstack([now, each])) for each in delayed])
    return np.asarray(1 - left / (unexplained(now) + 1e-300))
