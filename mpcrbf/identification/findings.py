"""Fitting every rung: channel models for each output, then networks for each group of outputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.scaling import SignalGroup
from .channels.rungs import ChannelRungs, channel_rungs, linear_fit, shows_lead
from .cores import each
from .feedback import shows_feedback
from .ladder import Rungs
from .populations.rungs import Networks, groups_of, population_rungs
from .records import Scaled, causal, rows_in, thinned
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
    """For each output."""
    groups: list[Rungs]
    remarks: dict[int, str]
    """For each output that has no network among its rungs, why not."""

    @classmethod
    def of(cls, data: TrainingData, request: Request, report: Callable[[str], None]) -> "Findings":
        rows = search_rows(data.records)
        records, drivers = thinned(data.records, rows), len(data.drivers)
        spread = rows_in(records) * len(data.outputs) * drivers >= WORTH_SPREADING
        feedback = shows_feedback(thinned(data.measured, rows), len(data.inputs))
        request = replace(request, feedback=feedback)
        report("channels")
        # Under feedback a row's input follows its output, which would pass for a lead.
        lead, channels = _channels(
            records, request, bool(request.lead) if feedback else request.lead, spread
        )
        if not (
            data.hybrid
            or request.insists_on_network
            or any(own.curved.block.drivers for own in channels)
        ):
            raise ValueError(
                f"{list(data.outputs.names)} show no response to {list(data.inputs.names)}: there "
                "is no excitation above the noise. Check the columns, or make larger moves."
            )
        report("populations")
        stable = (
            not any(own.unstable for own in channels) if request.stable is None else request.stable
        )
        groups = groups_of([own.curved for own in channels], drivers, request.one_network)
        signals = SignalGroup.joined(data.targets, data.drivers)
        fit = partial(population_rungs, causal(records, lead), request, signals, stable)
        tried = list(zip(groups, each(fit, groups, spread), strict=True))
        ladders = [
            _rungs([channels[i] for i in group.outputs], found, request) for group, found in tried
        ]
        remarks = {i: found.remark for group, found in tried for i in group.outputs if found.remark}
        return cls(data.causal(lead), lead, feedback, stable, channels, ladders, remarks)


def search_rows(records: list[Scaled]) -> int:
    """How many the search sees. A slow plant's few steps must not be cut up, or left out."""
    sample = thinned(records, SEARCH_ROWS)
    moves = sum((np.abs(np.diff(v, axis=0)) > 0).sum(axis=0) for _, v in sample)
    return SEARCH_ROWS if np.min(moves) >= FEW_MOVES else SPARSE_SEARCH_ROWS


def _channels(
    records: list[Scaled], request: Request, lead: bool | None, spread: bool
) -> tuple[bool, list[ChannelRungs]]:
    """Also whether there is a lead, if that is not given."""
    aligned, outputs = causal(records, bool(lead)), range(records[0][0].shape[1])
    fits = list(enumerate(each(partial(linear_fit, aligned, request), outputs, spread)))
    if lead is None and any(each(partial(shows_lead, records, request), fits, spread)):
        return _channels(records, request, True, spread)
    return bool(lead), each(partial(channel_rungs, aligned, request), fits, spread)


def _rungs(channels: list[ChannelRungs], networks: Networks, request: Request) -> Rungs:
    rungs: Rungs = {name: [candidate] for name, candidate in networks.rungs.items()}
    if not request.lags:
        rungs[LINEAR] = [own.linear for own in channels]
    if any(own.curved is not own.linear for own in channels):
        rungs[CURVES] = [own.curved for own in channels]
    return {name: rungs[name] for name in RUNGS if name in rungs}
