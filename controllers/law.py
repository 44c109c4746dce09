"""What a supervisor may ask of any control law."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from mpcrbf.codegen.buffers import Buffers, Role, Scalar, parameter, scratch, state
from mpcrbf.codegen.program import Program
from mpcrbf.codegen.statements import Body, Part
from mpcrbf.core.controller import Trace
from mpcrbf.core.derived import Derived
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator

PART = "the law"


class Decision(Buffers):
    """What a law writes in a step."""

    wanted: Array = scratch("inputs")
    """The next inputs, in their own units. The supervisor checks and limits them."""
    solved: Scalar = scratch()
    """1, unless the law writes 0 to say that it has no move."""
    giving_way: Array = state("tracked")
    """Not 0 for each output or derived signal whose limit is expected to give way."""
    unconverged: Scalar = state()
    used_fallback: Scalar = state()


class Weights(Buffers):
    """In the signals' own units. The step scales them, so exported C can change them too."""

    stated_weights: Array = parameter("tracked")
    stated_move_weights: Array = parameter("inputs")


class Law(ABC):
    """Turns the estimate into the next inputs, by the statements that it gives. A subclass gives
    `decide`, and adds whatever it remembers to `buffers`."""

    keeps_output_limits = False
    """If not, a limit on an output is refused."""
    has_fallback = False
    weights: Weights | None = None
    prices: Array | None = None
    """If it heeds any: the buffer `stated_prices`, of the inputs and then the tracked signals."""
    steps = 1
    """How many rows of setpoints, limits and forecasts it reads."""

    def __init__(self, estimator: Estimator, derived: Derived | None = None) -> None:
        groups = estimator.inputs, estimator.outputs, estimator.disturbances
        self.derived = Derived.none(*map(len, groups)) if derived is None else derived
        self.derived_signals = self.derived.scaling(*groups)
        tracked = len(estimator.outputs) + len(self.derived)
        self.decision = Decision(inputs=len(estimator.inputs), tracked=tracked)
        self.buffers: list[Buffers] = [self.decision]

    @abstractmethod
    def decide(self) -> Body:
        """Write `wanted`, and `solved` if that can fail."""

    def reset(self) -> Body:
        """Forget the past, and start without a bump from `y` and `u`."""
        return ()

    def recover(self) -> Body:
        """After a step on which no move could be computed, and the input was held."""
        return ()

    def as_part(self, body: Body) -> Part:
        """Its statements, which may write only its own buffers."""
        return Part(PART, self.buffers, body)

    def require_move(self, program: Program) -> None:
        """Without one, the input would be held for ever, and the status would be ok."""
        writers = program.wiring[program.declared["wanted"]].writers
        if not (self.has_fallback or any(part == PART for part, _ in writers)):
            raise ValueError(
                f"{type(self).__name__} never writes 'wanted'. Have a rule of `decide` return the "
                "next inputs under that name."
            )

    def check_start(self, y: Array, u: Array) -> None:  # noqa: B027
        """Raise a ValueError if the law cannot work at this steady point."""

    def fall_back(self, buffers: Sequence[Buffers]) -> None:  # noqa: B027
        """With `has_fallback`: try in Python what `decide` could not, and write the `decision`."""

    def require_exportable(self) -> None:  # noqa: B027
        """Raise a ValueError if `decide` needs Python."""

    def signal_memory(self) -> list[Array]:
        """See `Controller.signal_memory`."""
        return [own.vectors[Role.STATE] for own in self.buffers if own is not self.decision]

    def traces(self) -> dict[str, Trace]:
        return {}
