"""From the fitted rungs to the `Model` that a user gets, with all that it has to say of itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..models.model import Model
from ..models.review import Review
from .candidate import Candidate
from .findings import Findings
from .objections import objections_to
from .records import rows_in
from .request import Request
from .review import channel_reviews
from .rung_names import LINEAR_RUNGS, NETWORKS, RUNGS

KEPT_ROWS = 800
LONG_DELAY = 200
"""In samples. MPC's memory passes a gigabyte soon after."""


def finished(findings: Findings, request: Request, notes: Sequence[str]) -> Model:
    ladder = findings.ladder
    best = ladder.best(NETWORKS if request.insists_on_network else RUNGS)
    linear = ladder.best(LINEAR_RUNGS)
    model = _model_of(best, linear, findings)
    model = replace(model, review=replace(model.review, attempts=tuple(ladder.attempts(best))))
    objections = tuple(objections_to(model, findings))

    def objected(model: Model) -> Model:
        return replace(model, dynamics=replace(model.dynamics, objections=objections))

    baseline = None if best == linear else objected(_model_of(linear, linear, findings))
    return replace(
        objected(model), notes=(*notes, *_notes(model, findings, request)), baseline=baseline
    )


def _model_of(choice: list[Candidate], linear: list[Candidate], findings: Findings) -> Model:
    ladder = findings.ladder
    (dynamics, held_out), data, assemble = ladder.tested(choice), findings.data, ladder.assemble
    if rows_in(data.records) > rows_in(ladder.measured):
        choice = [each.on(assemble.data.records) for each in choice]
        dynamics = assemble(choice)
    # A hybrid model's channels are those of its physics' error, which would only mislead.
    reviewed = [] if data.hybrid else choice
    channels = (review for each in reviewed for review in channel_reviews(each))
    table = np.vstack([np.hstack([v, y]) for y, v in data.measured])
    kept_rows = table[:: -(-len(table) // KEPT_ROWS)].round(4)
    return Model(
        replace(dynamics, calibration=held_out.calibration()),
        held_out.validation(ladder.tested(linear)[1], kept_rows),
        data.first.time_unit,
        data.first.units,
        findings.lead,
        seed=assemble.seed,
        review=Review(tuple(sorted(channels, key=lambda each: (each.output, each.driver)))),
    )


def _notes(model: Model, findings: Findings, request: Request) -> Iterator[str]:
    narx = model.dynamics.narx
    if findings.lead and request.lead is None:
        yield (
            "A row's input has already acted on that row's output, and records are read that way. "
            "A controller's move first shows in the next measurement. Override with `lead`."
        )
    if findings.ladder.feedback:
        yield "The inputs follow the outputs, as under feedback."
    coupled = any(len(block.drivers) > 1 for block in narx.blocks)
    if findings.ladder.feedback and coupled and len(model.inputs) > 1:
        yield (
            "Interacting loops hide each other's slow effects, so a weak channel may be missing, "
            "and gains may lie outside their intervals. Check them with a step of each input in "
            "manual."
        )
    if not model.dynamics.stable and request.stable is None:
        yield "The plant is unstable. If it is not, pass `stable=True`."
    for remark in dict.fromkeys(findings.remarks.values()):
        names = (model.outputs[i] for i, own in findings.remarks.items() if own == remark)
        yield f"For {', '.join(names)}, {remark}."
    read = {driver for block in narx.blocks for driver in block.drivers}
    unread = [name for driver, name in enumerate(model.inputs) if driver not in read]
    if unread and not findings.data.hybrid:
        yield f"No effect of {', '.join(unread)} stands out from the noise, so the model has none."
    if (delay := max(narx.input_delays)) > LONG_DELAY:
        yield (
            f"A dead time of {delay} samples makes MPC large and slow. Keep one sample in "
            f"{delay // 20}, and control at that rate."
        )
