"""From records to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.checks import count
from ..data.dataset import Dataset
from ..data.window import Counts, Window
from ..models.equation_plant import EquationPlant
from ..models.model import Model
from ..networks.emrbf import EMRBF
from ..networks.network import Network
from ..reporting.progress import progress
from .fit import Fit, geometric_mean
from .holdout import validated
from .neighbours import with_window
from .screening import experiments_of, require_response
from .search import MANY, SOME, StructureSearch
from .segments import thinned
from .spikes import despiked
from .training import SMOOTH, Candidate, Design, Trainer
from .training_data import TrainingData

SEARCH_ROWS, FINAL_ROWS = 5000, 100_000
MOST_POPULATIONS = 200


def identify(
    data: Dataset | Sequence[Dataset],
    lags: Counts | None = None,
    populations: int | None = None,
    seed: int = 0,
    *,
    delays: Counts | None = None,
    lead: bool | None = None,
    stable: bool = True,
    refine: bool = True,
    network: Network | None = None,
    physics: EquationPlant | None = None,
) -> Model:
    """Learn a model from one record or several. What is left out is chosen from the data.

    `lags` and `delays` are in samples, for all signals or by name. `lead` says whether a row's
    input has already acted on that row's output. `stable=False` allows an unstable plant.
    `network` is an unfitted `EMRBF` or `RBF` to use, and `refine=False` leaves it as its paper has
    it. With `physics`, a plant with approximate equations, the network learns only their error.
    """
    if network is not None and not isinstance(network, Network):
        raise TypeError(f"`network` must be an EMRBF or an RBF, not {network!r}.")
    if populations is not None:
        count(populations, "populations", 1, MOST_POPULATIONS)
    lead = bool(lead) if physics else lead
    experiments, spikes = despiked(experiments_of(data))
    training_data = (
        TrainingData.of(experiments)
        if physics is None
        else TrainingData.hybrid(experiments, physics, bool(lead))
    )
    window = Window.named(
        training_data.outputs.names,
        training_data.drivers.names,
        2 if lags is None else lags,
        delays or 0,
    )
    chosen = {"lags": lags, "populations": populations, "delays": delays, "lead": lead}
    free = {name for name, value in chosen.items() if value is None}
    trainer = Trainer(
        thinned(training_data.records, SEARCH_ROWS), stable, count(seed, "seed", least=0)
    )
    everything = replace(trainer, records=thinned(training_data.records, FINAL_ROWS))
    # These matrices are small: threads only contend, and would make results vary with the cores.
    with threadpool_limits(1), progress("Identifying") as report:
        search = StructureSearch(
            trainer, Design(window, populations or 1, lead=bool(lead)), free, report
        )
        best = linear = search.linear()
        if network is not None or not refine:
            network = network or EMRBF(seed=seed, restarts=1)
            designs = _short_windows(best.design) if lags is None else [best.design]
            options = [
                _with_network(everything, training_data, d, network, populations, refine)
                for d in designs
            ]
            best = min(options, key=lambda option: option.error)
        else:
            best = search.nonlinear(best)
            if sum(len(y) for y, _ in training_data.records) > SEARCH_ROWS:
                report("all the data")
                wider = best.fit.on(everything.segments(best.design))
                best = everything.improve(Candidate(best.design, wider), SOME)
            linear = best if best.design.populations == 1 else linear
        report("held-out checks")
        model = validated(training_data, everything, best, linear, refine)
        if populations is None and network is None and refine and _overfitted(model, best, linear):
            best = search.finished(linear)
            model = validated(training_data, everything, best, best, refine)
    require_response(
        model.inputs,
        model.outputs,
        min(best.error, linear.error),
        np.fmin(model.validation.errors, model.validation.linear_errors),
    )
    notes = _notes(model, lead is None, search.closed_loop, populations is None)
    return replace(model, notes=(*spikes, *notes), seed=seed)


def _overfitted(model: Model, best: Candidate, linear: Candidate) -> bool:
    """Held-out errors and the search's scores count equally, unless the latter are far-fetched."""
    if best is linear:
        return False
    ratio = geometric_mean(
        (model.validation.errors + 1e-12) / (model.validation.linear_errors + 1e-12)
    )
    trusted = best.stand_in is not None or best.cross_validation_ratio < 3
    return ratio * (best.score / linear.score if trusted else 1) > 1


def _short_windows(design: Design) -> list[Design]:
    outputs, drivers = len(design.window.output_lags), len(design.window.delays)
    return [
        with_window(design, output_lags=(n,) * outputs, driver_lags=(n,) * drivers, filters=())
        for n in (1, 2, 3)
    ]


def _notes(model: Model, detected: bool, closed_loop: bool, sized: bool) -> tuple[str, ...]:
    notes = {
        "A row's input has already acted on that row's output, and records are read that way. "
        "A controller's move first shows in the next measurement. Override with `lead`.": model.lead
        and detected,
        "The inputs follow the outputs, as under feedback.": closed_loop,
        "The data support no more than a linear model.": model.dynamics.narx.linear and sized,
        "Do not control with this model: on held-out data it does little better than a constant. "
        "Look for a missing input or disturbance, or make larger moves.": (
            model.validation.errors > 0.8
        ).any(),
    }
    return tuple(note for note, applies in notes.items() if applies)


def _with_network(
    trainer: Trainer,
    training_data: TrainingData,
    design: Design,
    network: Network,
    size: int | None,
    refine: bool,
) -> Candidate:
    segments = trainer.segments(design)
    scaling = training_data.scaling(design.window)
    basis, weights = network.for_windows(*segments.measured(), scaling, size, SMOOTH * refine)
    if refine:
        return trainer.train_weights(design, basis, MANY)
    return Candidate(design, Fit.begin(segments, basis, weights, trainer.stable))
