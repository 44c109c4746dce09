"""Online learning on its own, from a stream of samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..codegen.buffers import Buffers, Scalar, restore, snapshot, state
from ..core.checks import vector
from ..core.types import Array
from ..estimation.adaptation import AdaptiveFilter
from ..estimation.sensor_checks import keep_plausible, plausible
from ..models.model import Model
from ..models.subjects import dynamics_of


class StreamBuffers(Buffers):
    started: Scalar = state()
    blind_steps: Scalar = state()
    """For how many more steps the window reaches into a gap, or before the stream."""


class OnlineLearner:
    """Adapts a copy of `model`. NaN, spiking and frozen samples teach it nothing."""

    def __init__(self, model: Model) -> None:
        self._estimator = AdaptiveFilter(dynamics_of(model).adaptable())
        self._procedures = self._estimator.on_its_own()
        self._trained, self._depth = model, model.dynamics.narx.window.depth
        self._stream = StreamBuffers()
        self._stream.blind_steps.value = self._depth

    @property
    def model(self) -> Model:
        """The model so far."""
        estimator = self._estimator
        return self._trained.adapted(estimator.numbers.theta, estimator.adaptation.b_familiar)

    @property
    def novel(self) -> bool:
        return self._estimator.report.novelty.value > 1

    def update(self, y: ArrayLike, u: ArrayLike, disturbance: ArrayLike = ()) -> Array:
        """Take one row of a log: the outputs, and the inputs that were then applied.

        Returns the error with which y was predicted; NaN if it was not used.
        """
        model, estimator, stream = self._trained, self._estimator, self._stream
        u = vector(u, model.inputs, "u", finite=False)
        d = vector(disturbance, model.disturbances, "disturbance", finite=False)
        estimator.sample.y[:] = vector(y, model.outputs, "y", finite=False)
        if model.lead or not stream.started.value:
            self._take_drivers(u, d)
        estimator.sample.d_before[:] = estimator.sample.d
        if not model.lead:
            keep_plausible(estimator.sample.d, d, estimator.disturbances)
        if stream.started.value:
            estimator.sample.learn.value = stream.blind_steps.value <= 0
            self._procedures["update"].run()
            stream.blind_steps.value -= 1
        elif plausible(estimator.outputs.scale(estimator.sample.y)).all():
            self._procedures["reset"].run()
            stream.started.value = 1
        self._take_drivers(u, d)
        self._procedures.poll()
        used = (estimator.history.rejected_in_a_row == 0) & bool(stream.started.value)
        return np.where(used, estimator.history.innovation * estimator.outputs.spread, np.nan)

    def _take_drivers(self, u: Array, d: Array) -> None:
        estimator, sample = self._estimator, self._estimator.sample
        sample.u_sent[:] = sample.u  # there is no controller to ask, so every move counts as news
        good_u = keep_plausible(sample.u, u, estimator.inputs)
        good_d = keep_plausible(sample.d, d, estimator.disturbances)
        if not (good_u and good_d):
            self._stream.blind_steps.value = self._depth

    def __getstate__(self) -> dict[str, Any]:
        return {
            "model": self._trained,
            "buffers": snapshot([*self._estimator.buffers, self._stream]),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        OnlineLearner.__init__(self, saved["model"])
        restore([*self._estimator.buffers, self._stream], saved["buffers"])
