"""From records to a model."""

from collections.abc import Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from ..core.equation_plant import EquationPlant
from ..core.progress import progress
from ..core.signals import count
from ..data.dataset import Dataset
from ..data.window import Counts, Window
from ..networks.emrbf import EMRBF
from ..networks.network import Network
from .assembly import Material, assembled
from .fit import Fit
from .model import Model
from .neighbours import with_window
from .screening import experiments_of
from .search import MANY, SOME, Search
from .segments import sampled
from .training import Candidate, Design, Trainer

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
    material = Material.of(experiments_of(data), physics, bool(lead))
    window = Window.named(
        material.y.names, material.drivers, 2 if lags is None else lags, delays or 0
    )
    chosen = {"lags": lags, "populations": populations, "delays": delays, "lead": lead}
    free = {name for name, value in chosen.items() if value is None}
    trainer = Trainer(sampled(material.records, SEARCH_ROWS), stable, count(seed, "seed", least=0))
    everything = replace(trainer, records=sampled(material.records, FINAL_ROWS))
    # These matrices are small: threads only contend, and would make results vary with the cores.
    with threadpool_limits(1), progress("Identifying") as report:
        search = Search(trainer, Design(window, populations or 1, lead=bool(lead)), free, report)
        best = search.linear()
        if network is None and refine:
            best = search.nonlinear(best)
            if sum(len(y) for y, _ in material.records) > SEARCH_ROWS:
                report("all the data")
                wider = best.fit.on(everything.segments(best.design))
                best = everything.improve(replace(best, fit=wider), SOME)
        else:
            designs = [best.design]
            if lags is None:
                sizes = len(window.output_lags), len(window.delays)
                designs += [
                    with_window(
                        best.design,
                        output_lags=(n,) * sizes[0],
                        driver_lags=(n,) * sizes[1],
                        filters=(),
                    )
                    for n in (1, 2, 3)
                ]
            network = network or EMRBF(seed=seed, restarts=1)
            options = [
                _with_network(everything, material, d, network, populations)
                for d in dict.fromkeys(designs)
            ]
            if refine:
                options = [everything.train_weights(o.design, o.fit.basis, MANY) for o in options]
            best = min(options, key=lambda option: option.fit.error)
        report("noise and intervals")
        return assembled(material, everything, best)


def _with_network(
    trainer: Trainer, material: Material, design: Design, network: Network, size: int | None
) -> Candidate:
    segments = trainer.segments(design)
    scaling = material.scaling(design.window)
    basis, weights = network.for_windows(*segments.measured(), scaling, size)
    return Candidate(design, Fit.begin(segments, basis, weights, trainer.stable))
