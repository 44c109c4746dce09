"""A model in words and figures."""

from typing import Any

from ..core.scaling import SignalGroup
from ..reporting.report import Summary
from ..reporting.tables import Table, shown
from .contents import ModelContents


def summary_of(model: ModelContents) -> Summary:
    dynamics, found = model.dynamics, model.validation
    kind = "linear" if dynamics.narx.linear else f"{model.populations} populations"
    rmse = found.errors * dynamics.outputs.spread
    errors = zip(model.outputs, rmse, found.errors, found.linear_errors, strict=True)
    table = Table(
        f"Model ({kind}), on held-out data",
        ["output", "RMSE", "of its spread", "linear model"],
        [
            [model.label(name), shown(size), f"{share:.1%}", f"{linear:.1%}"]
            for name, size, share, linear in errors
        ],
    )
    settings = {"populations": model.populations, "dt": model.dt, "lead": model.lead}
    signals = SignalGroup.joined(dynamics.inputs, dynamics.disturbances, dynamics.outputs)
    sections: dict[str, dict[str, Any]] = {
        "model": settings | vars(dynamics.narx.window) | {"seed": model.seed},
        "training range": dict(zip(signals.names, signals.range.T, strict=True)),
    }
    return Summary(
        f"Model of {', '.join(model.outputs)}",
        [table],
        [f"It reads {', '.join(model.regressors)}.", *model.notes],
        sections,
        {"held_out_rmse": dynamics.outputs.named(rmse)},
    )
