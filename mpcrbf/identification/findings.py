"""Fitting every rung: the regression, channel models, then networks for each group of outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..core.scaling import SignalGroup
from .assembly import Assembler
from .channels.candidate import SimpleCandidate
from .channels.rungs import channel_rungs
from .cores import each
from .feedback import shows_feedback
from .ladder import Ladder
from .populations.guide import MadeUp
from .populations.rungs import groups_of, population_rungs
from .records import Scaled, causal, rows_in, thinned
from .regression.candidate import RegressionCandidate
from .regression.responses import Responses, with_likelier_lead
from .request import Request
from .rung_names import CURVES, LINEAR, REGRESSION, RUNGS
from .training_data import TrainingData

SEARCH_ROWS, SPARSE_SEARCH_ROWS, FINAL_ROWS, FEW_MOVES = 5000, 20_000, 100_000, 20
WORTH_SPREADING = 10_000
"""Rows times channels. With fewer, the search is over before more workers could help."""


@dataclass(frozen=True)
class Findings:
    data: TrainingData
    """In the causal convention."""
    lead: bool
    unstable: bool
    """Whether the data show that, whatever the user said."""
    ladder: Ladder
    remarks: dict[int, str] = field(default_factory=dict)
    """For each output that has no network among its rungs, why not."""

    @classmethod
    def of(cls, data: TrainingData, request: Request, report: Callable[[str], None]) -> "Findings":
        rows = search_rows(data.records)
        records, outputs = thinned(data.records, rows), range(len(data.outputs))
        spread = rows_in(records) * len(outputs) * len(data.drivers) >= WORTH_SPREADING
        feedback = shows_feedback(thinned(data.measured, rows), len(data.inputs))
        request = replace(request, feedback=feedback)

        report("regression")
        # Under feedback a row's input follows its output, which would pass for a lead.
        if request.lead is None and not feedback:
            lead, responses = with_likelier_lead(records, request.delays)
        else:
            lead = bool(request.lead)
            responses = Responses.of(causal(records, lead), request.delays)
        data, records = data.causal(lead), causal(records, lead)

        report("channels")
        proposals = list(enumerate(responses.dead_times))
        channels = each(partial(channel_rungs, records, request), proposals, spread)
        unstable = any(own.unstable for own in channels)
        stable = not unstable if request.stable is None else request.stable
        final = replace(data, records=thinned(data.records, FINAL_ROWS))
        ladder = Ladder(
            Assembler(final, stable, request.seed), thinned(data.measured, rows), feedback
        )
        ladder.rungs[LINEAR] = [own.linear for own in channels]
        ladder.rungs[CURVES] = [own.curved for own in channels if own.curved is not own.linear]
        if stable and not request.lags:
            ladder.rungs[REGRESSION] = [
                RegressionCandidate.of(records, responses, output)
                for output, found in proposals
                if found
            ]
        findings = cls(data, lead, unstable, ladder)
        report("populations")
        findings._add_networks(records, request, spread)
        findings._require_a_response(request)
        return findings

    def _require_a_response(self, request: Request) -> None:
        data, ladder = self.data, self.ladder
        channels = [*ladder.rungs.get(LINEAR, ()), *ladder.rungs.get(CURVES, ())]
        responds = any(own.block.drivers for own in [*channels, *ladder.best(RUNGS)])
        if not (responds or data.hybrid or request.insists_on_network):
            raise ValueError(
                f"{list(data.outputs.names)} show no response to {list(data.inputs.names)}: there "
                "is no excitation above the noise. Check the columns, or make larger moves."
            )

    def _add_networks(self, records: list[Scaled], request: Request, spread: bool) -> None:
        """They start from the best simpler model, are drawn toward it, and have to beat it."""
        data, ladder, stable = self.data, self.ladder, self.ladder.assemble.stable
        simple = [own for own in ladder.best(RUNGS) if isinstance(own, SimpleCandidate)]
        guided = stable and (request.effort or request.one_network)
        made_up = MadeUp.by(ladder.assemble(simple), records, request.seed) if guided else None
        groups = groups_of(simple, made_up, request.one_network)
        signals = SignalGroup.joined(data.targets, data.drivers)
        fit = partial(population_rungs, records, request, signals, stable)
        if request.lags:
            ladder.rungs = {}
        for group, networks in zip(groups, each(fit, groups, spread), strict=True):
            for name, candidate in networks.rungs.items():
                ladder.rungs.setdefault(name, []).append(candidate)
            if networks.remark:
                self.remarks.update(dict.fromkeys(group.outputs, networks.remark))


def search_rows(records: list[Scaled]) -> int:
    """How many the search sees. A slow plant's few steps must not be cut up, or left out."""
    sample = thinned(records, SEARCH_ROWS)
    moves = sum((np.abs(np.diff(v, axis=0)) > 0).sum(axis=0) for _, v in sample)
    return SEARCH_ROWS if np.min(moves) >= FEW_MOVES else SPARSE_SEARCH_ROWS
