"""The shape of one MPC, which equal equations share whatever their numbers."""

import functools
from dataclasses import dataclass

from mpcrbf.core.derived import Derived
from mpcrbf.core.system import Equations

from .dead_time import Shortened, shortened
from .linearised import Linearised
from .problem import Problem


@dataclass(frozen=True, eq=False)
class Layout:
    """All that shapes the code of one MPC."""

    equations: Equations
    short: Shortened
    model: Linearised

    @property
    def problem(self) -> Problem:
        return self.model.problem


@functools.lru_cache(maxsize=64)
def layout_of(equations: Equations, horizon: int, derived: Derived) -> Layout:
    short = shortened(equations, horizon - 1)
    problem = Problem(short.step, short.output, horizon - short.lead, derived)
    return Layout(equations, short, Linearised(problem, short.step_without_spares))
