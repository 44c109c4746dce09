"""A model in words and figures."""

from typing import TYPE_CHECKING, Any

from ..core.report import Summary
from ..core.signals import label
from ..core.tables import Table, shown

if TYPE_CHECKING:
    from .model import Model


def summary_of(model: "Model") -> Summary:
    kind = "linear" if model.recurrence.linear else f"{model.populations} populations"
    found, window = model.held_out, ", ".join(model.regressors)
    errors = zip(model.outputs, model.y.spread, found.errors, found.linear_errors, strict=True)
    rows = [
        [
            label(name, model.units.get(name, "")),
            shown(error * spread),
            f"{error:.1%}",
            f"{linear:.1%}",
        ]
        for name, spread, error, linear in errors
    ]
    table = Table(
        f"Model ({kind}), on held-out data",
        ["output", "RMSE", "of its spread", "linear model"],
        rows,
    )
    settings = {"populations": model.populations, "dt": model.dt, "lead": model.lead} | vars(
        model.window
    )
    ranges = {
        n: (low, high)
        for g in (model.u, model.d, model.y)
        for n, low, high in zip(g.names, g.low, g.high, strict=True)
    }
    facts = {"held_out_rmse": dict(zip(model.outputs, found.errors * model.y.spread, strict=True))}
    sections: dict[str, dict[str, Any]] = {
        "model": settings | {"seed": model.seed},
        "training range": ranges,
    }
    return Summary(
        f"Model of {', '.join(model.outputs)}",
        [table],
        [f"It reads {window}.", *model.notes],
        sections,
        facts,
    )
