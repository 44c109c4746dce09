"""From the fitted rungs to the `Model` that a user gets, with all that it has to say of itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..models.model import Model
from ..models.review import Attempt, ChannelReview, Review
from . import objections
from .assembly import Assembler
from .channels.responses import channel_reviews
from .findings import Findings, search_rows
from .ladder import Ladder
from .records import rows_in, thinned
from .request import Request
from .rung_names import LINEAR_RUNGS, NETWORKS, RUNGS

FINAL_ROWS, KEPT_ROWS, LONG_DELAY = 100_000, 800, 200


def finished(
    findings: Findings, request: Request, notes: Sequence[str], lead_was_given: bool
) -> Model:
    data = findings.data
    everything = thinned(data.records, FINAL_ROWS)
    assemble = Assembler(replace(data, records=everything), findings.stable, request.seed)
    ladder = Ladder(
        findings.groups,
        assemble,
        thinned(data.measured, search_rows(data.records)),
        findings.feedback,
    )
    asked_for_network = request.network or (request.populations or 1) > 1
    best = ladder.best(NETWORKS if asked_for_network else RUNGS)
    linear = ladder.best(LINEAR_RUNGS)
    table = np.vstack([np.hstack([v, y]) for y, v in data.measured])
    rows = table[:: -(-len(table) // KEPT_ROWS)].round(4)

    def model_of(choice: tuple[str, ...]) -> Model:
        dynamics, held_out = ladder.tested(choice)
        if rows_in(data.records) > rows_in(ladder.measured):
            dynamics = assemble(
                [candidate.on(everything) for candidate in ladder.candidates(choice)]
            )
        dynamics = replace(dynamics, calibration=held_out.calibration())
        validation = held_out.validation(ladder.tested(linear)[1], rows)
        return Model(
            dynamics,
            validation,
            data.first.time_unit,
            data.first.units,
            findings.lead,
            seed=request.seed,
        )

    model = model_of(best)
    channels = [
        review
        for output, rungs in enumerate(findings.channels)
        for review in channel_reviews(rungs.curved.fit, output)
    ] * (data.targets is data.outputs)
    reasons = tuple(_objections(findings, model, channels))

    def objected(model: Model) -> Model:
        return replace(model, dynamics=replace(model.dynamics, objections=reasons))

    model = replace(model, review=Review(tuple(channels), tuple(_attempts(ladder, best))))
    return replace(
        objected(model),
        notes=(*notes, *_notes(findings, request, model, lead_was_given)),
        baseline=None if best == linear else objected(model_of(linear)),
    )


def _attempts(ladder: Ladder, best: Sequence[str]) -> Iterator[Attempt]:
    for group, rungs in enumerate(ladder.groups):
        for name, candidates in rungs.items():
            yield Attempt(
                outputs=tuple(output for each in candidates for output in each.outputs),
                kind=name,
                populations=max(len(each.block.basis) for each in candidates),
                parameters=sum(each.parameters for each in candidates),
                score=min(ladder.score(group, name), 1e6),
                chosen=name == best[group],
            )


def _objections(
    findings: Findings, model: Model, channels: Sequence[ChannelReview]
) -> Iterator[str]:
    data = findings.data
    if findings.stable and any(rungs.unstable for rungs in findings.channels):
        yield "The data show an unstable plant. Leave out `stable=True`."
    if data.targets is data.outputs:  # a hybrid model has its physics to go by
        yield from objections.one_sine(data)
        # A network may switch between gains, of which a channel shows only the mean.
        blocks = model.dynamics.narx.blocks
        outputs = [output for block in blocks if len(block.basis) == 1 for output in block.outputs]
        yield from objections.unknown_signs(data, channels, outputs)
    if not findings.feedback:  # a controller's whole aim is to keep its outputs near a constant
        yield from objections.no_better_than_a_constant(data, model.validation)


def _notes(
    findings: Findings, request: Request, model: Model, lead_was_given: bool
) -> Iterator[str]:
    data = findings.data
    if findings.lead and not lead_was_given:
        yield (
            "A row's input has already acted on that row's output, and records are read that way. "
            "A controller's move first shows in the next measurement. Override with `lead`."
        )
    if findings.feedback:
        yield "The inputs follow the outputs, as under feedback."
    if not findings.stable and request.stable is None:
        yield "The plant is unstable. If it is not, pass `stable=True`."
    names, read = (
        data.inputs.names,
        {driver for block in model.dynamics.narx.blocks for driver in block.drivers},
    )
    if unread := [name for driver, name in enumerate(names) if driver not in read]:
        yield f"No effect of {', '.join(unread)} stands out from the noise, so the model has none."
    if (delay := max(model.dynamics.narx.input_delays)) > LONG_DELAY:
        yield (
            f"A dead time of {delay} samples makes MPC large and slow. Keep one sample in "
            f"{delay // 20}, and control at that rate."
        )
