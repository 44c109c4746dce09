"""From records to a model."""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from ..core.checks import count, number
from ..data.dataset import Dataset
from ..data.window import Counts, Window
from ..models.equation_plant import EquationPlant
from ..models.model import Model
from ..networks.emrbf import EMRBF
from ..networks.network import Network
from ..reporting.progress import progress
from .findings import Findings
from .finishing import finished
from .request import Request
from .screening import experiments_of
from .spikes import despiked
from .training_data import TrainingData

MOST_POPULATIONS = 200


def identify(
    data: Dataset | Sequence[Dataset],
    lags: Counts | None = None,
    populations: int | None = None,
    seed: int = 0,
    *,
    delays: Counts | None = None,
    lead: bool | None = None,
    stable: bool | None = None,
    effort: float = 1.0,
    refine: bool = True,
    network: Network | None = None,
    physics: EquationPlant | None = None,
) -> Model:
    """Learn a model from one record or several. What is left out is chosen from the data.

    `lags` and `delays` are in samples, for all signals or by name. `lead` says whether a row's
    input has already acted on that row's output, and `stable` whether the plant is. `effort`
    multiplies the work spent on networks; 0 tries none. `network` is an unfitted `EMRBF` or `RBF`
    to use, and `refine=False` leaves it as its paper has it. With `physics`, a plant with
    approximate equations, only their error is learned.
    """
    if network is not None and not isinstance(network, Network):
        raise TypeError(f"`network` must be an EMRBF or an RBF, not {network!r}.")
    if populations is not None:
        count(populations, "populations", 1, MOST_POPULATIONS)
    experiments, spikes = despiked(experiments_of(data))
    if physics is None:
        training = TrainingData.of(experiments)
    else:
        training = TrainingData.beside(experiments, physics, lead := bool(lead))
    window = Window.named(
        training.outputs.names, training.drivers.names, 1 if lags is None else lags, delays or 0
    )
    request = Request(
        lags=None if lags is None else window,
        delays=None if delays is None else window.delays,
        populations=populations,
        lead=lead,
        stable=stable,
        network=network or (None if refine else EMRBF(seed=seed, restarts=1)),
        refine=refine,
        effort=number(effort, "effort", least=0),
        seed=count(seed, "seed", least=0),
    )
    # These matrices are small: threads only contend, and would make results vary with the cores.
    with threadpool_limits(1), progress("Identifying") as report:
        findings = Findings.of(training, request, report)
        report("held-out forecasts")
        return finished(findings, request, spikes)
