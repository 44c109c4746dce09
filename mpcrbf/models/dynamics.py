"""All that a controller may ask of a model or of a plant's equations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..core.scaling import Scaling
from ..core.system import System
from ..core.types import Array
from ..estimation.adaptation import Adaptable
from ..estimation.linearisation import equilibrium
from ..networks.mixture import Mixture


@dataclass(frozen=True)
class Invertible:
    """What `Inversion` needs beside the system."""

    mixture: Mixture
    """Over the scaled window of `Equations.regressors`, then the next outputs."""
    newest_inputs: tuple[int, ...]
    """Where each input's newest value stands in that window."""


class Dynamics(ABC):
    """A kind of dynamics gives `system`. The other answers have defaults that suit equations."""

    objections: tuple[str, ...] = ()
    """Reasons for which controllers must refuse it."""

    @property
    @abstractmethod
    def system(self) -> System: ...

    @property
    def linear(self) -> bool:
        """If so, MPC's problem has one minimum, and no other starts are tried."""
        return False

    @property
    def learned(self) -> bool:
        """Whether it holds only where its data lay, so that MPC is wary of leaving that range."""
        return False

    @property
    def exact(self) -> bool:
        """Whether its predictions and its sensors have no error at all."""
        return False

    @property
    def tested_inputs(self) -> Array:
        """The lows and highs, in their own units, between which it is safe to linearise."""
        return self.system.inputs.range

    @property
    def true_state_scaling(self) -> Scaling | None:
        """For an oracle: if the state starts with a plant's own, how that is scaled."""
        return None

    @property
    def state_names(self) -> tuple[str, ...]:
        """Of those states, as far as they are estimated."""
        return ()

    def steady_outputs(self, u: Array, d: Array, guess: Array | None = None) -> Array:
        """The scaled outputs at which scaled drivers hold it; NaN if there are none."""
        start = np.zeros(len(self.system.outputs)) if guess is None else guess
        return equilibrium(self.system, start, u, d)

    def interval_widths(self, level: float, steps: int) -> Array:
        """How many of the filter's deviations hold `level` of the forecast errors.

        A row for each step ahead, and a column an output. By default the errors are Gaussian.
        """
        quantile = NormalDist().inv_cdf((1 + level) / 2)
        return np.full((steps, len(self.system.outputs)), quantile)

    def adaptable(self) -> Adaptable:
        raise TypeError("Online learning needs a model from `identify`, without `physics`.")

    def adapted(self, theta: Array, b: Array) -> "Dynamics":
        """With the numbers of `adaptable` as learned so far, and the disturbance b built in."""
        raise NotImplementedError(f"{type(self).__name__} must define `adapted` to adapt.")

    def invertible(self) -> Invertible:
        raise TypeError("Inversion needs a model from `identify`, without `physics`. Use MPC.")
