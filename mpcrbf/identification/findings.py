"""Fitting every rung: channel models for each output, then networks for each group of outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.scaling import SignalGroup
from .channels.rungs import ChannelRungs, channel_rungs, linear_fit, shows_lead
from .cores import each
from .feedback import shows_feedback
from .ladder import Rungs
from .populations.rungs import groups_of, population_rungs
from .records import Scaled, rows_in, thinned
from .request import Request
from .rung_names import CURVES, LINEAR, RUNGS
from .training_data import TrainingData

SEARCH_ROWS, SPARSE_SEARCH_ROWS, FEW_MOVES = 5000, 20_000, 20
WORTH_SPREADING = 10_000
"""Rows times channels. With fewer, the search is over before more workers could help."""


@dataclass(frozen=True)
class Findings:
    data: TrainingData
    """In the causal convention."""
    lead: bool
    feedback: bool
    stable: bool
    channels: list[ChannelRungs]
    groups: list[Rungs]

    @classmethod
    def of(
        cls, data: TrainingData, request: Request, lead: bool | None, report: Callable[[str], None]
    ) -> "Findings":
        outputs, rows = range(len(data.outputs)), search_rows(data.records)
        spread = (
            min(rows_in(data.records), rows) * len(outputs) * len(data.drivers) >= WORTH_SPREADING
        )
        feedback = shows_feedback(thinned(data.measured, rows), len(data.inputs))
        report("linear models")
        records = thinned((data := data.causal(bool(lead))).records, rows)
        fits = each(partial(linear_fit, records, request), outputs, spread)
        # Under feedback a row's input follows its output, which would pass for a lead.
        if (
            lead is None
            and not feedback
            and any(map(partial(shows_lead, records, request), outputs, fits))
        ):
            return cls.of(data, request, True, report)
        report("static curves")
        channels = each(partial(channel_rungs, records, request), list(enumerate(fits)), spread)
        if not request.one_network and not any(own.curved.block.drivers for own in channels):
            raise ValueError(
                f"{list(data.outputs.names)} show no response to {list(data.inputs.names)}: there "
                "is no excitation above the noise. Check the columns, or make larger moves."
            )
        stable = (
            not any(own.unstable for own in channels) if request.stable is None else request.stable
        )
        report("populations")
        groups = groups_of([own.curved for own in channels], len(data.drivers), request.one_network)
        networks = partial(
            population_rungs,
            records,
            request,
            SignalGroup.joined(data.targets, data.drivers),
            stable,
            feedback,
        )
        tried = (
            each(networks, groups, spread)
            if request.effort or request.one_network
            else [{}] * len(groups)
        )
        ladders = []
        for group, found in zip(groups, tried, strict=True):
            own = [channels[output] for output in group.outputs]
            rungs: Rungs = {name: [candidate] for name, candidate in found.items()}
            if not request.lags:
                rungs[LINEAR] = [rung.linear for rung in own]
            if any(rung.curved is not rung.linear for rung in own):
                rungs[CURVES] = [rung.curved for rung in own]
            ladders.append({name: rungs[name] for name in RUNGS if name in rungs})
        return cls(data, bool(lead), feedback, stable, channels, ladders)


def search_rows(records: list[Scaled]) -> int:
    """How many the search sees. A slow plant's few steps must not be cut up, or left out."""
    moves = sum(
        (np.abs(np.diff(v, axis=0)) > 0).sum(axis=0) for _, v in thinned(records, SEARCH_ROWS)
    )
    return SEARCH_ROWS if np.min(moves) >= FEW_MOVES else SPARSE_SEARCH_ROWS
