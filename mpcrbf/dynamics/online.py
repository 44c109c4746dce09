"""Online learning on its own, from a stream of samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.signals import vector
from ..core.types import Array
from .adaptation import AdaptiveEstimator
from .model import Model
from .watch import readable


class OnlineLearner:
    """Adapts a copy of `model`. NaN, spiking and frozen samples teach it nothing."""

    def __init__(self, model: Model) -> None:
        self._source, self._estimator = model, AdaptiveEstimator(model)
        self._estimator.u[:] = model.u.centre
        # Whether it has started, and for how many steps the window still reaches into a gap.
        self._stage = self._estimator.arrays["stage"] = np.array([0.0, model.window.depth])

    @property
    def model(self) -> Model:
        """The model so far."""
        return self._estimator.model

    @property
    def novel(self) -> bool:
        return bool(self._estimator.report[1] > 1)

    def update(self, y: ArrayLike, u: ArrayLike, disturbance: ArrayLike = ()) -> Array:
        """Take one row of a log: the outputs, and the inputs that were then applied.

        Returns the error with which y was predicted; NaN if it was not used.
        """
        model, estimator, stage = self._source, self._estimator, self._stage
        u = vector(u, model.inputs, "u", finite=False)
        d = vector(disturbance, model.disturbances, "disturbance", finite=False)
        estimator.read(y)
        if model.lead or not stage[0]:
            self._take(u, d)
        if stage[0]:
            estimator.update(learn=stage[1] <= 0)
            stage[1] -= 1
        elif readable(model.y, estimator.y).all():
            estimator.reset(at_rest=False)
            stage[0] = 1
        self._take(u, d)
        if not estimator.kernels.compiled:
            estimator.kernels.poll()
        used = (estimator.watch.coasted == 0) & bool(stage[0])
        return np.where(used, estimator.watch.error * model.y.spread, np.nan)

    def _take(self, u: Array, d: Array) -> None:
        model, estimator = self._source, self._estimator
        for kept, values, group in ((estimator.u, u, model.u), (estimator.d, d, model.d)):
            np.copyto(kept, values, where=(known := readable(group, values)))
            if not known.all():
                self._stage[1] = model.window.depth

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._source, "arrays": dict(self._estimator.arrays)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        OnlineLearner.__init__(self, state["model"])
        self._estimator.restore(state["arrays"])
