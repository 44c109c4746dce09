"""What a supervisor may ask of any control law."""

from abc import ABC, abstractmethod

from mpcrbf.codegen.buffers import Buffers, Scalar, scratch, state
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.core.controller import Trace
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator

from .limits import Bounds


class Decision(Buffers):
    """What a law writes in a step."""

    wanted: Array = scratch("inputs")
    """The next inputs, in their own units. The supervisor checks and limits them."""
    giving_way: Array = state("outputs")
    """Not 0 for each output whose limit is expected to give way."""
    used_fallback: Scalar = state()


class Law(ABC):
    """Turns the estimate into the next inputs. A subclass gives `aim` and `decide`, and adds
    whatever it remembers to `buffers`, and its compiled functions to `kernels`."""

    keeps_output_limits = False
    """If not, a limit on an output is refused."""

    def __init__(self, estimator: Estimator) -> None:
        self.sample = estimator.sample
        self.decision = Decision(inputs=len(estimator.inputs), outputs=len(estimator.outputs))
        self.buffers: list[Buffers] = [self.decision]
        self.kernels: list[Kernels] = []

    @abstractmethod
    def aim(self, setpoints: Array) -> None:
        """Take new setpoints, in their own units: a row for each coming sample, and a column an
        output, with NaN for an output that has none."""

    @abstractmethod
    def decide(self) -> bool:
        """Write all of `decision.wanted` and return True, or False if there is no move."""

    def limit(self, bounds: Bounds) -> None:  # noqa: B027
        """Take the limits in force, which the supervisor will hold every move to."""

    def check_start(self, y: Array, u: Array) -> None:  # noqa: B027
        """Raise a ValueError if the law cannot work at this steady point."""

    def reset(self) -> None:  # noqa: B027
        """Forget the past, and start without a bump from `sample.y` and `sample.u`."""

    def recover(self) -> None:  # noqa: B027
        """Called after a step on which no move could be computed, and the input was held."""

    def traces(self) -> dict[str, Trace]:
        return {}
