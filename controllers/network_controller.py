"""An RBF network as the controller itself (Ungar and De Veaux, section 1)."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpcrbf.core.checks import count, number
from mpcrbf.core.signals import names_of
from mpcrbf.core.types import Array
from mpcrbf.data.dataset import Dataset
from mpcrbf.data.window import Window, complete
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.readings import Readings
from mpcrbf.networks.network import Network
from mpcrbf.networks.rbf import RBF
from mpcrbf.simulation.results import Results

from .network_law import NetworkLaw, Policy
from .settings import PATIENCE, Handler, Limits, RateLimits, Settings
from .supervised import Supervised

CENTRES, RIDGE = 40, 1e-3
"""Of the default network. It has fewer centres where that leaves under four rows for each."""
LONGEST_DEAD_TIME, CLEAR_EFFECT = 100, 0.03
"""In samples; and as a share of the variance of the outputs' changes."""


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    """See `NetworkController`."""

    teacher: str | None
    network: Network | None
    lags: int
    lookahead: int
    response: float
    trim: float

    def __post_init__(self) -> None:
        super().__post_init__()
        count(self.lags, "lags", 1, 20)
        count(self.lookahead, "lookahead")
        number(self.response, "response", above=0)
        number(self.trim, "trim", least=0)


class NetworkController(Supervised[NetworkSettings, NetworkLaw]):
    """The input is a network of recent outputs, recent inputs and the wanted outputs.

    From a `Dataset` it learns the plant's inverse: which input led to the outputs `lookahead`
    samples later. It then asks for a first-order path with time constant `response`. From a
    scenario's `Results` it learns to copy the controller named `teacher`. Either way, `trim` is
    the rate at which a slow correction of the setpoint removes any offset.
    """

    def __init__(
        self,
        data: Dataset | Results | Sequence[Results] | Policy,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        *,
        teacher: str | None = None,
        network: Network | None = None,
        lags: int = 2,
        lookahead: int = 3,
        response: float = 2.0,
        trim: float = 0.02,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = NetworkSettings(
            limits=limits,
            rate_limits=rate_limits,
            teacher=teacher,
            network=network,
            lags=lags,
            lookahead=lookahead,
            response=response,
            trim=trim,
            patience=patience,
            on_failure=on_failure,
        )
        self._policy = (
            _as_trained(data, settings) if isinstance(data, Policy) else _trained(data, settings)
        )
        super().__init__(data, settings)

    def compose(self, settings: NetworkSettings) -> tuple[Estimator, NetworkLaw]:
        readings = Readings(self._policy.rough_model.system)
        return readings, NetworkLaw(readings, self._policy, float(settings.response), settings.trim)

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return {"trim": (1e-3, 0.5)} | ({"response": (0.2, 50.0)} if self._policy.lookahead else {})

    @property
    def _stored_subject(self) -> Policy:
        return self._policy  # and not the user's records


def _as_trained(policy: Policy, settings: NetworkSettings) -> Policy:
    same = settings.lags == policy.lags and policy.lookahead in (None, settings.lookahead)
    if not same or settings.network is not None:
        raise ValueError(
            "A loaded NetworkController has no data to learn from again, so `lags`, `lookahead` "
            "and `network` cannot change. Make a new one from the data."
        )
    return policy


def _trained(data: Dataset | Results | Sequence[Results], settings: NetworkSettings) -> Policy:
    """Each example is a record, and the outputs that its inputs were meant to reach."""
    from mpcrbf.identification.rough import rough_model  # slow to import, and MPC has no need

    lags, lookahead = settings.lags, settings.lookahead
    if isinstance(data, Dataset):
        _require_past_dead_time(data, lookahead)
        examples = [(data, np.vstack([data.y[lookahead:], np.nan * data.y[:lookahead]]))]
    else:
        runs = [data] if isinstance(data, Results) else data
        examples = [_example(results, settings.teacher) for results in runs]
    records = [record for record, _ in examples]
    inputs, outputs = records[0].inputs, records[0].outputs
    window = Window((lags,) * len(outputs), (lags,) * len(inputs), (1,) * len(inputs))
    rows = np.vstack(
        [np.hstack([window.regressors(r.y, r.u), aim - r.y, r.u]) for r, aim in examples]
    )
    rows = rows[complete(rows)]
    network = copy.copy(settings.network) or RBF(
        min(CENTRES, len(rows) // 4), linear=True, ridge=RIDGE
    )
    network.fit(*np.hsplit(rows, [-len(inputs)]))
    inverts = isinstance(data, Dataset)
    return Policy(
        *network.fitted_parts(), lags, lookahead if inverts else None, rough_model(records)
    )


def _require_past_dead_time(data: Dataset, lookahead: int) -> None:
    """No input moves the outputs that soon, so the network would learn the test, not the plant."""
    from mpcrbf.identification.rough import effects_by_dead_time

    effects = effects_by_dead_time(data, longest=min(LONGEST_DEAD_TIME, len(data) // 4))
    if effects.max() > max(CLEAR_EFFECT, 3 * effects[:lookahead].max()):
        raise ValueError(
            f"The data show a dead time of about {effects.argmax()} samples, but `lookahead` is "
            f"{lookahead}. Make it longer than that, or use MPC."
        )


def _example(results: Results, teacher: str | None) -> tuple[Dataset, Array]:
    if teacher is None and len(results.runs) > 1:
        raise ValueError(f"Name the `teacher`: one of {list(results.runs)}.")
    run, plant = results[teacher or next(iter(results.runs))], results.plant
    record = Dataset(run.u, run.measured, plant.dt, names_of(plant.inputs), names_of(plant.outputs))
    setpoints = results.conditions.setpoints[: len(record)]
    return record, np.where(np.isnan(setpoints), run.measured, setpoints)
