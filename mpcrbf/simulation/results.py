"""What a scenario's run gives back."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.checks import position, stated_interval
from ..core.controller import Controller
from ..core.signals import names_of
from ..core.types import Array, Limit
from ..reporting.figures import Target
from ..reporting.report import Reportable, Summary
from ..reporting.tables import Table, shown
from .loop import Run
from .metrics import HEADINGS, measure, stage_costs
from .requirements import unmet
from .trajectories import Trajectories
from .wiring import Wiring

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Results(Trajectories, Reportable):
    """`results["mpc"]` is one controller's `Run`."""

    def __deepcopy__(self, memo: object) -> "Results":
        return self

    def __getitem__(self, name: str) -> Run:
        position(name, list(self.runs), "controller")
        return self.runs[name]

    @property
    def unmet(self) -> list[str]:
        """The scenario's requirements that this run breaks."""
        return unmet(self.scenario.requirements, self.scores)

    @property
    def controllers(self) -> dict[str, Controller]:
        """The copies that ran, as the run left them."""
        return {name: run.controller for name, run in self.runs.items()}

    @property
    def failures(self) -> dict[str, str]:
        return {name: run.failure for name, run in self.runs.items() if run.failure}

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """The metrics as plain numbers, by controller."""
        judged_by = self.plant, self.conditions, self.yardstick
        return {name: measure(run, *judged_by) for name, run in self.runs.items()}

    @property
    def metrics(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame.from_dict(self.scores, orient="index").rename_axis("controller")

    def costs(self, controller: str) -> Array:
        """The cost at each sample."""
        return stage_costs(self[controller], self.plant, self.conditions, self.yardstick)

    def to_frame(self) -> "pd.DataFrame":
        """The trajectories, indexed by controller and time."""
        import pandas as pd

        frames = {
            name: pd.DataFrame(self._columns(run), pd.Index(self.time[: len(run.y)], name="time"))
            for name, run in self.runs.items()
        }
        return pd.concat(frames, names=["controller"])

    def plot(self, path: Target = None) -> "Figure":
        """Save the picture to `path`, or show it."""
        from .plots import plot_results

        return plot_results(self, path)

    def summary(self) -> Summary:
        notes = [f"{name}: {failure}" for name, failure in self.failures.items()] + self.unmet
        drawn = {
            p.name: p.nominal for p in self.plant.parameters if p.name in self.scenario.uncertain
        }
        settings = self.scenario.described(seed=self.seed, drawn=drawn)
        facts = {"metrics": self.scores, "failures": self.failures}
        tables = [
            *metrics_tables(self.scores),
            *_limit_tables(self.scenario.by_controller("limits")),
        ]
        return Summary(f"Run of {self.scenario.title}", tables, notes, settings, facts)

    def _sheet(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        columns = {name: self._columns(run) for name, run in self.runs.items()}
        header = list(dict.fromkeys(key for own in columns.values() for key in own))
        return ["controller", "time", *header], (
            (name, *row)
            for name, own in columns.items()
            for row in zip(
                self.time.round(12).tolist(),
                *(np.asarray(own[k]).tolist() if k in own else repeat("") for k in header),
                strict=False,
            )
        )

    def _columns(self, run: Run) -> dict[str, Any]:
        plant, done = self.plant, len(run.y)
        columns: dict[str, Any] = {}
        for i, name in enumerate(names_of(plant.outputs)):
            columns |= {name: run.y[:, i], f"{name} measured": run.measured[:, i]}
            columns[f"{name} setpoint"] = self.conditions.setpoints[:done, i]
        columns |= dict(zip(names_of(plant.inputs), run.u.T, strict=True))
        yardstick, conditions = self.yardstick, self.conditions
        derived = yardstick.values(run, conditions).T[len(plant.outputs) :]
        for name, values in zip(yardstick.derived.names, derived, strict=True):
            columns |= {name: values, f"{name} setpoint": conditions.derived_setpoints[name][:done]}
        for name, (low, high) in conditions.limits.items():
            columns |= {f"{name} low": low[:done], f"{name} high": high[:done]}
        if yardstick.prices.any():
            columns["economic cost rate"] = yardstick.spending(run, conditions)
        columns |= {
            plant.parameters[i].name: self.conditions.parameters[:done, i] for i in self.disturbed
        }
        outputs = [plant.outputs[i].name for i in Wiring.of(run.controller, plant).outputs]
        for trace, values in run.traces.items():
            names = ["weight drift"] if trace == "drift" else [f"{n} {trace}" for n in outputs]
            columns |= dict(zip(names, values.T, strict=True))
        for flag in ("ok", "solve_failed", "sample_rejected", "novel", "mismatch", "saturated"):
            columns.setdefault(flag, [bool(getattr(status, flag)) for status in run.statuses])
        return columns


def _limit_tables(limits: Mapping[str, Mapping[str, Limit]]) -> list[Table]:
    """What each controller was told to keep, if any was told anything."""

    def cell(limit: Limit) -> str:
        low, high = stated_interval(limit, "a signal")
        sides = [
            f"{word} {side:g}"
            for word, side in (("from", low), ("up to", high))
            if np.isfinite(side)
        ]
        return " ".join(sides)

    cells = {
        title: {name: cell(limit) for name, limit in own.items()} for title, own in limits.items()
    }
    names = list(
        dict.fromkeys(name for own in cells.values() for name, text in own.items() if text)
    )
    rows = [[title, *(own.get(name, "") for name in names)] for title, own in cells.items()]
    return [Table("Each controller's own limits", ["controller", *names], rows)] if names else []


def metrics_tables(scores: Mapping[str, Mapping[str, float]], caption: str = "") -> list[Table]:
    """A row a controller. With several signals, outputs and inputs have tables of their own."""
    first = next(iter(scores.values()))

    def signals_with(kind: str) -> list[str]:
        return [key[len(kind) + 1 : -1] for key in first if key.startswith(f"{kind}[")]

    whole = [key for key in HEADINGS if key in first]
    rows = [[name, *(shown(own[key]) for key in whole)] for name, own in scores.items()]
    tables = [Table(caption, ["controller", *(HEADINGS[key] for key in whole)], rows)]
    if outputs := signals_with("iae"):
        kinds = [kind for kind in HEADINGS if f"{kind}[{outputs[0]}]" in first]
        rows = [
            [signal, name, *(shown(own[f"{kind}[{signal}]"]) for kind in kinds)]
            for signal in outputs
            for name, own in scores.items()
        ]
        tables.append(Table("", ["output", "controller", *(HEADINGS[k] for k in kinds)], rows, 2))
    if inputs := signals_with("travel"):
        rows = [
            [name, *(shown(own[f"travel[{u}]"]) for u in inputs)] for name, own in scores.items()
        ]
        tables.append(Table("", ["controller", *(f"travel of {u}" for u in inputs)], rows))
    return tables
