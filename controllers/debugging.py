"""Looking inside a controller's step: its wiring, and a trace of its variables."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mpcrbf.codegen.walker import Event, Observer
from mpcrbf.core.types import Array

from .supervised import Supervised

if TYPE_CHECKING:
    import pandas as pd


class StepTrace(list[Event]):
    """The statements that have run, in order. Print it to see what each wrote."""

    def values(self, variable: str) -> list[Array]:
        """Each value that was written to it."""
        if found := [event.writes[variable] for event in self if variable in event.writes]:
            return found
        written = sorted({name for event in self for name in event.writes})
        raise KeyError(f"No statement has written {variable!r}. Written: {', '.join(written)}.")

    def __str__(self) -> str:
        lines = []
        for event in self:
            lines.append(f"{event.statement}, in {event.part}")
            lines += [f"    {name} = {_brief(value)}" for name, value in event.writes.items()]
        return "\n".join(lines)


@contextlib.contextmanager
def traced(controller: Supervised[Any, Any], stop: Observer | None = None) -> Iterator[StepTrace]:
    """Meanwhile its steps are walked in Python, with the same answers, even if it is compiled.

    `stop` is called with each `Event` as it happens, so a `breakpoint()` there stops in the step.
    """
    trace = StepTrace()

    def observe(event: Event) -> None:
        trace.append(event)
        if stop:
            stop(event)

    with controller._supervisor.procedures.observed(observe):
        yield trace


def wiring(controller: Supervised[Any, Any]) -> "pd.DataFrame":
    """A row for each variable: its owner and role, and the statements that write and read it."""
    import pandas as pd

    rows = [
        {
            "variable": variable.name,
            "owner": variable.owner,
            "role": variable.role.value if variable.role else "local",
            "written_by": [f"{name}, in {part}" for part, name in uses.writers],
            "read_by": [f"{name}, in {part}" for part, name in uses.readers],
        }
        for variable, uses in controller._supervisor.procedures.program.wiring.items()
    ]
    return pd.DataFrame(rows).set_index("variable")


def _brief(value: Array) -> str:
    text = np.array2string(value.ravel(), max_line_width=1000, precision=5, threshold=8)
    return f"{text}, of shape {value.shape}" if value.ndim > 1 else text
