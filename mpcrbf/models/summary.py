"""A model in words and figures."""

from typing import Any

import numpy as np

from ..core.scaling import SignalGroup
from ..core.signals import label
from ..core.types import Array
from ..reporting.report import Summary
from ..reporting.tables import Table, shown
from .contents import ModelContents
from .review import ChannelReview


def summary_of(model: ModelContents) -> Summary:
    dynamics, notes = model.dynamics, list(model.notes)
    if model.objections:
        notes += ["Do not control with this model.", *model.objections]
    tables = [_errors(model), _channels(model), _attempts(model)]
    settings = {"populations": model.populations, "dt": model.dt, "lead": model.lead}
    signals = SignalGroup.joined(dynamics.inputs, dynamics.disturbances, dynamics.outputs)
    sections: dict[str, dict[str, Any]] = {
        "model": settings | {"seed": model.seed},
        "training range": dict(zip(signals.names, signals.range.T, strict=True)),
    }
    facts = {
        "held_out_rmse": dynamics.outputs.named(model.validation.errors * dynamics.outputs.spread),
        "channels": channel_facts(model),
        "objections": model.objections,
    }
    title = f"Model of {', '.join(model.outputs)}"
    return Summary(title, [table for table in tables if table.rows], notes, sections, facts)


def channel_facts(model: ModelContents) -> list[dict[str, Any]]:
    """A row for each channel, in the signals' units and the plant's time."""

    def with_interval(name: str, values: Array) -> dict[str, float]:
        return dict(zip((name, f"{name}_low", f"{name}_high"), values.tolist(), strict=True))

    def gain(channel: ChannelReview) -> Array:
        return channel.gain * units_of(model, channel) / (model.dt if channel.integrating else 1)

    return [
        {
            "input": (model.inputs + model.disturbances)[channel.driver],
            "output": model.outputs[channel.output],
            **with_interval("gain", gain(channel)),
            **with_interval("dead_time", channel.dead_time * model.dt),
            "settling_time": np.inf if channel.settling is None else channel.settling * model.dt,
            "changes_sign": channel.turns_back,
            "integrating": channel.integrating,
        }
        for channel in model.review.channels
    ]


def units_of(model: ModelContents, channel: ChannelReview) -> float:
    """What turns its scaled gain into the signals' units."""
    dynamics = model.dynamics
    drivers = np.append(dynamics.inputs.spread, dynamics.disturbances.spread)
    return float(dynamics.outputs.spread[channel.output] / drivers[channel.driver])


def _errors(model: ModelContents) -> Table:
    dynamics, found = model.dynamics, model.validation
    kind = "linear" if dynamics.narx.linear else "static curves"
    kind = f"{model.populations} populations" if model.populations > 1 else kind
    rmse = found.errors * dynamics.outputs.spread
    forecasts = np.fmax.reduce(found.horizon_errors)
    columns = zip(model.outputs, rmse, found.errors, found.linear_errors, forecasts, strict=True)
    return Table(
        f"Model ({kind}), on held-out data",
        [
            "output",
            "RMSE",
            "of its spread",
            "linear model",
            f"up to {len(found.horizon_errors)} steps",
        ],
        [
            [model.label(name), shown(size), *(f"{s:.1%}" for s in shares)]
            for name, size, *shares in columns
        ],
    )


def _channels(model: ModelContents) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        gain = [shown(row["gain"]), f"{shown(row['gain_low'])} to {shown(row['gain_high'])}"]
        if row["changes_sign"]:
            gain = [f"±{shown(abs(row['gain']))}", "changes sign"]
        settling = shown(row["settling_time"])
        if row["integrating"]:
            gain[0] += f" per {model.time_unit or 'unit of time'}"
            settling = "integrates"
        elif not np.isfinite(row["settling_time"]):
            gain, settling = ["-", "-"], "does not settle"
        return [
            f"{row['input']} -> {row['output']}",
            *gain,
            shown(row["dead_time"]),
            f"{shown(row['dead_time_low'])} to {shown(row['dead_time_high'])}",
            settling,
        ]

    times = (label(name, model.time_unit) for name in ("dead time", "settling time"))
    header = ["channel", "gain", "95% interval", next(times), "95% interval", next(times)]
    return Table(
        "Channels, as means over the test", header, [cells(row) for row in channel_facts(model)]
    )


def _attempts(model: ModelContents) -> Table:
    rows = [
        [
            ", ".join(model.outputs[output] for output in attempt.outputs),
            f"{attempt.populations} {attempt.kind}" if attempt.populations > 1 else attempt.kind,
            str(attempt.parameters),
            f"{attempt.score:.2%}",
            "chosen" * attempt.chosen,
        ]
        for attempt in model.review.attempts
    ]
    header = ["outputs", "model", "parameters", "score", ""]
    return Table("Tried, and scored by held-out forecast error", header, rows, left=2)
