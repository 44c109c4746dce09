"""An RBF network as the controller itself (Ungar and De Veaux, section 1)."""

import copy
from collections.abc import Sequence

import numpy as np

from mpcrbf.core.controller import keywords
from mpcrbf.core.signals import count, names_of, number
from mpcrbf.core.system import Group
from mpcrbf.core.types import Array
from mpcrbf.data.dataset import Dataset
from mpcrbf.data.window import Window, complete
from mpcrbf.networks.network import Network
from mpcrbf.networks.rbf import RBF
from mpcrbf.simulation.results import Results

from .feedback import Feedback
from .limits import Limits, RateLimits
from .supervision import PATIENCE, Handler

CENTRES, RIDGE = 40, 1e-3


class NetworkController(Feedback):
    """The input is a network of recent outputs, recent inputs and the wanted outputs.

    From a `Dataset` it learns the plant's inverse: which input led to the outputs `lookahead`
    samples later. It then asks for a first-order path with time constant `response`. From a
    scenario's `Results` it learns to copy the controller named `teacher`. Either way, `trim` is
    the rate at which a slow correction of the setpoint removes any offset.
    """

    def __init__(
        self,
        data: Dataset | Results | Sequence[Results],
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
        settings = keywords(locals())
        self._lags, self._trim = count(lags, "lags", 1, 20), number(trim, "trim", least=0)
        lookahead = count(lookahead, "lookahead")
        if isinstance(data, Dataset):
            later = np.vstack([data.y[lookahead:], np.nan * data.y[:lookahead]])
            lessons, self._decay = (
                [(data, later)],
                np.exp(-lookahead / number(response, "response", above=0)),
            )
        else:
            runs = [data] if isinstance(data, Results) else data
            lessons, self._decay = [_lesson(results, teacher) for results in runs], 0.0
        first = lessons[0][0]
        u = Group.of(first.inputs, np.vstack([record.u for record, _ in lessons]))
        y = Group.of(first.outputs, np.vstack([record.y for record, _ in lessons]))
        super().__init__(data, u, y, first.dt, settings)
        window = Window((lags,) * len(y), (lags,) * len(u), (1,) * len(u))
        rows = np.vstack(
            [np.hstack([window.regressors(r.y, r.u), wanted - r.y, r.u]) for r, wanted in lessons]
        )
        rows = rows[complete(rows)]
        self._network = copy.copy(network) or RBF(
            min(CENTRES, len(rows) // 4), linear=True, ridge=RIDGE
        )
        self._network.fit(*np.hsplit(rows, [-len(u)]))
        self._past, self._offset = np.zeros((len(y) + len(u), lags)), np.zeros(len(y))

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return {"trim": (1e-3, 0.5)} | ({"response": (0.2, 50.0)} if self._decay else {})

    def memory(self) -> list[Array]:
        return [*super().memory(), self._past, self._offset]

    def _rest(self, y: Array, u: Array) -> None:
        self._past[:], self._offset[:] = np.append(y, u)[:, None], 0

    def _law(self, y: Array, target: Array, shift: Array) -> Array:
        self._past[:] = np.column_stack([np.append(y, self._last), self._past[:, :-1]])
        # Only small errors are integrated in full, and none at a limit, so nothing winds up.
        spread = self._y.spread
        if ((self._bounds.inputs[0] < self._last) & (self._last < self._bounds.inputs[1])).all():
            self._offset += self._trim * (target - y).clip(-0.1 * spread, 0.1 * spread)
        self._offset[:] = self._offset.clip(-spread, spread)
        wanted = ((1 - self._decay) * (target + self._offset - y)).clip(-10 * spread, 10 * spread)
        return self._network.predict(np.append(self._past, wanted)[None]).ravel()


def _lesson(results: Results, teacher: str | None) -> tuple[Dataset, Array]:
    if teacher is None and len(results.runs) > 1:
        raise ValueError(f"Name the `teacher`: one of {list(results.runs)}.")
    run, plant = results[teacher or next(iter(results.runs))], results.plant
    record = Dataset(run.u, run.measured, plant.dt, names_of(plant.inputs), names_of(plant.outputs))
    setpoints = results.conditions.setpoints[: len(record)]
    return record, np.where(np.isnan(setpoints), run.measured, setpoints)
