"""The networks worth ranking for a group of outputs, started from what their channels showed."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import gmean

from ...core.scaling import Scaling
from ...data.window import Window
from ...networks.network import Network
from ..channels.candidate import SimpleCandidate
from ..records import Scaled, selected
from ..request import Request
from ..rung_names import AVERAGED, FREE_RUN, JOINT, NETWORKS, POPULATIONS
from .candidate import PopulationCandidate
from .ensemble import MEMBER_POPULATIONS, MEMBERS, MOST_DRIVERS, Ensemble
from .fit import Fit, Guide
from .guide import MadeUp
from .observer import Variances
from .search import ERROR_TO_BEAT, FULL, MOST_DRIVER_LAGS, PopulationSearch
from .training import SMOOTH, Trainer

MOST_OUTPUTS = 3
"""Of one network: its parameters grow with the square of its outputs."""
BUDGET, BUDGET_PER_SIGNAL = 4.0, 2.5
"""Nominal seconds at an `effort` of 1: for one input and output, and for each further signal."""
LOAD_GAIN = 0.97
"""If tracking a load lowers a free run's error this far, a load may have misled its fit."""
WITHIN_REACH, NOISE_ALONE = 1.15, 1.05
"""Errors within these factors: a refit may yet close the gap; there is nothing left to explain."""
QUIET = 0.06
"""In spreads. Larger errors may be white and yet no noise, as when a plant switches."""
TAME, UNUSABLE = 0.5, 4.0
"""Of a network's `wildness`."""
SCARCE = 1.4
"""How many times larger a block's error is when it is left out of the fit."""


NOTHING_LEFT = "no network was tried, since the channels leave only noise"
TOO_SHORT = "no network was tried, since the record is too short"
TOO_LARGE = "no network was tried, since it would have too many parameters"
NO_BETTER = "a small network did no better than the simpler models, and was not ranked"


class Networks(NamedTuple):
    rungs: dict[str, PopulationCandidate]
    remark: str
    """Why none of them has several populations, if that is so."""


@dataclass(frozen=True)
class Group:
    """Outputs that share drivers, each with the best of its simpler models."""

    channels: tuple[SimpleCandidate, ...]
    drivers: tuple[int, ...]
    made_up: MadeUp | None

    @property
    def outputs(self) -> tuple[int, ...]:
        return tuple(candidate.outputs[0] for candidate in self.channels)

    @property
    def innovation_size(self) -> float:
        """Of its simpler models, which a network has to beat. So is the next."""
        return float(gmean([each.fit.mean_square for each in self.channels]) ** 0.5)

    @property
    def free_run_error(self) -> float:
        return float(gmean([each.fit.free_run_error + 1e-300 for each in self.channels]))

    def guide(self, fit: Fit) -> Guide | None:
        """An unstable plant has none, since its simpler model cannot run freely."""
        if self.made_up is None:
            return None
        own = selected(self.made_up.records, self.outputs, self.drivers)
        errors = np.array([each.fit.free_run_error + 1e-6 for each in self.channels])
        return replace(self.made_up, records=own).guide(fit, errors)

    @property
    def explained(self) -> bool:
        """Whether the channel models run as close to quiet data as their filters predict them."""
        return self.free_run_error < min(NOISE_ALONE * self.innovation_size, QUIET)


def groups_of(
    channels: Sequence[SimpleCandidate], made_up: MadeUp | None, together: bool
) -> list[Group]:
    """A driver with no channel goes to every group, since it may yet schedule a gain. An output
    with none reads every driver, since its response may have no linear part."""
    drivers = np.arange(channels[0].records[0][1].shape[1])
    reads = np.array([np.isin(drivers, each.block.drivers) for each in channels]) | together
    labels = connected_components(reads @ reads.T)[1]
    groups = []
    for members in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        whole = together or len(members) <= MOST_OUTPUTS
        for own in np.split(members, 1 if whole else len(members)):
            read = reads[own].any(axis=0) | ~reads.any(axis=0) | ~reads[own].any()
            simple = tuple(channels[i] for i in own.tolist())
            groups.append(Group(simple, tuple(drivers[read].tolist()), made_up))
    return groups


def population_rungs(
    records: list[Scaled],
    request: Request,
    signals: Scaling,
    stable: bool,
    group: Group,
) -> Networks:
    """`signals` is the scaling of the outputs and drivers, for a network that the user gave."""
    if not (request.effort or request.one_network):
        return Networks({}, "")
    own = selected(records, group.outputs, group.drivers)
    trainer = Trainer(own, _variances(group), stable and not request.feedback, stable, request.seed)
    start = _window(group, request)
    windows = trainer.segments(start).whole.sum()
    if request.one_network and windows <= start.size + 2:
        raise ValueError(
            f"Too few samples in a row: {windows} whole windows, for {start.size} regressors. Give "
            "a longer record, one with fewer gaps, or smaller `lags` and `delays`."
        )
    if not request.one_network and (
        windows <= 2 * start.size or (trainer.free_run and group.explained)
    ):
        return Networks({}, NOTHING_LEFT if group.explained else TOO_SHORT)
    budget = BUDGET + BUDGET_PER_SIGNAL * (len(group.outputs) + len(group.drivers) - 2)
    search = PopulationSearch(
        trainer, bool(request.lags), bool(request.delays), request.effort * budget
    )
    candidate = functools.partial(
        PopulationCandidate, group.outputs, records, group.drivers, trainer
    )

    def named(name: str, fit: Fit) -> dict[str, PopulationCandidate]:
        return {kind: candidate(each) for kind, each in _fits(name, fit, trainer, group)}

    linear = search.linear(start)
    # Of a stable plant, the regression is the joint linear model. Under feedback, outputs that read
    # each other predict a step ahead better, however wrong their gains.
    misleading = request.feedback and len(group.outputs) > 1
    found = named(JOINT, linear.fit) if request.lags or not (stable or misleading) else {}
    remark = "" if request.populations or request.network else TOO_LARGE
    if request.network:
        users = _users_network(candidate, trainer, start, request.network, request, signals)
        guide = group.guide(users.fit) if request.refine else None
        found[POPULATIONS] = replace(users, fit=trainer.guided(users.fit, guide))
    elif request.populations != 1 and (first := search.first(start, linear, request.populations)):
        remark = NO_BETTER
        if request.populations or first.score < ERROR_TO_BEAT * linear.score:
            grown = search.grown(first, request.populations).fit
            fit = trainer.guided(grown, group.guide(grown))
            if fit.wildness > TAME and not request.populations:
                smaller = trainer.guided(first.fit, group.guide(first.fit))
                fit = min(fit, smaller, key=lambda each: each.penalised_error)
            found |= named(POPULATIONS, fit)
        scarce = SCARCE * first.error < min(first.score, linear.error, group.free_run_error)
        affordable = len(group.drivers) <= MOST_DRIVERS and search.within_budget(
            start, MEMBER_POPULATIONS, MEMBERS * FULL
        )
        if scarce and affordable and trainer.free_run and not request.one_network:
            found[AVERAGED] = Ensemble.around(candidate(first.fit), group.guide)
    found = found if request.one_network else _fit_to_rank(found)
    return Networks(found, "" if set(found) & set(NETWORKS) else remark)


def _fit_to_rank(found: dict[str, PopulationCandidate]) -> dict[str, PopulationCandidate]:
    """Held-out steps cannot show what a wild network does under a controller's quick moves. So it
    gives way to a tame one, whatever their scores."""
    testable = {name: each for name, each in found.items() if each.testable}
    limit = TAME if any(each.fit.wildness <= TAME for each in testable.values()) else UNUSABLE
    return {name: each for name, each in testable.items() if each.fit.wildness <= limit}


def _fits(name: str, fit: Fit, trainer: Trainer, group: Group) -> Iterator[tuple[str, Fit]]:
    """A free run's fit is also refitted through the filter, where a load may have misled it."""
    if not trainer.free_run:
        yield name, fit
        return
    tracking = trainer.tracking(fit)
    if tracking.error < min(LOAD_GAIN * fit.error, WITHIN_REACH * group.innovation_size):
        refitted = replace(trainer, free_run=False).improved(tracking, FULL)
        if refitted.score < group.innovation_size:
            yield name, refitted.fit
    yield name + FREE_RUN, fit


def _users_network(
    candidate: "functools.partial[PopulationCandidate]",
    trainer: Trainer,
    start: Window,
    network: Network,
    request: Request,
    signals: Scaling,
) -> PopulationCandidate:
    outputs, drivers = len(start.output_lags), len(start.delays)
    short = [Window((n,) * outputs, (n,) * drivers, start.delays) for n in (1, 2, 3)]
    options = []
    for window in [start] if request.lags else short:
        segments, at = trainer.segments(window), window.signals()
        recipe = functools.partial(
            network.for_windows,
            scaling=Scaling(signals.centre[at], signals.spread[at]),
            size=request.populations,
            widening=SMOOTH * request.refine,
        )
        basis, weights = recipe(*segments.measured())
        if request.refine:
            options.append(candidate(trainer.with_basis(segments, basis, FULL).fit))
        else:
            options.append(
                candidate(
                    Fit.begin(segments, basis, weights, trainer.variances.for_free_run()), recipe
                )
            )
    return min(options, key=lambda option: option.fit.error)


def _window(group: Group, request: Request) -> Window:
    """Two lags, and enough of each driver to reach from its shortest dead time to its longest."""
    found: dict[int, list[int]] = {driver: [] for driver in group.drivers}
    for candidate in group.channels:
        for driver, delay in zip(
            candidate.block.drivers, candidate.block.window.delays, strict=True
        ):
            found[driver].append(delay)
    delays = request.delays or tuple(min(own, default=0) for own in found.values())
    if request.delays:
        delays = tuple(request.delays[driver] for driver in group.drivers)
    if request.lags:
        return replace(request.lags, delays=delays)
    spans = (
        max(own, default=delay) - delay for own, delay in zip(found.values(), delays, strict=True)
    )
    return Window(
        (2,) * len(group.outputs),
        tuple(min(max(2, 1 + n), MOST_DRIVER_LAGS) for n in spans),
        delays,
    )


def _variances(group: Group) -> Variances:
    """Networks have no coloured noise. It starts as white, and the lags take up the rest."""
    sensor, process, load, poles, colour, _ = np.array([each.noise[0] for each in group.channels]).T
    sensor = (sensor + colour).clip(1e-10)
    return Variances(sensor, process.clip(1e-3 * sensor), load.clip(1e-6 * sensor), poles)
