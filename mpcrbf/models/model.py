"""A learned dynamic model, in the signals' own units."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..core.checks import count, probability, vector
from ..core.types import Array, Mask
from ..data.dataset import Dataset
from ..estimation.forecasting import Track, ahead, filtered, forecasts, free_run, settled_state
from ..networks.rules import Rules
from ..reporting.figures import Target
from ..reporting.files import PathLike
from ..reporting.report import Reportable, Summary
from .block_rules import rules_of
from .contents import ModelContents
from .conversion import casadi_function, control_system, state_space
from .equation_plant import EquationPlant
from .matching import like_outputs, track_of
from .storage.model_file import read_model, write_model
from .summary import channel_facts, summary_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_STEPS = 1000
LONGEST_WARMUP = 2000  # the filter has forgotten anything older
FORECAST_BLOCK = 65536  # steps of forecasts held in memory at a time


class Forecast(NamedTuple):
    """Shaped like `data.y`, except `novel`, which has a flag a row."""

    mean: Array
    lower: Array
    upper: Array
    novel: Mask


class Model(ModelContents, Reportable):
    """What `identify` returns. It never changes; an adapting controller makes new ones."""

    baseline: "Model | None"

    def simulate(self, data: Dataset, warmup: int | None = None) -> Array:
        """The free run, shaped like `data.y`. The first `warmup` rows are the measurements.

        By default that is a quarter of the record, at most 50 rows. Inputs are held across gaps.
        """
        system, track = self.dynamics.system, track_of(data, self)
        if warmup is None:
            warmup = min(len(data), max(self.dynamics.narx.depth, min(50, len(data) // 4)))
        warmup = count(warmup, "warmup", 1, len(data))
        run = free_run(system, self._state_after(track[:warmup]), track.drivers[warmup:])
        return np.vstack([data.y[:warmup], like_outputs(run, data, self)])

    def predict(self, data: Dataset, steps: int = 1, level: float = 0.95) -> Forecast:
        """Row k forecasts y[k] from outputs up to k - steps, and the recorded inputs.

        The bounds hold a measurement with chance `level`. The first `steps` rows are NaN.
        """
        system, track = self.dynamics.system, track_of(data, self)
        steps = count(steps, "steps", 1, MOST_STEPS)
        width = self.dynamics.interval_widths(probability(level, "level"), steps)[-1]
        mean, variance = np.full((2, *track.y.shape), np.nan)
        novel = np.zeros(len(data), dtype=bool)
        futures = ahead(track.drivers, steps)[1:]
        block = max(64, FORECAST_BLOCK // steps)
        origins = len(data) - steps
        state = None
        for first in range(0, origins, block):
            rows = slice(first, min(first + block, origins))
            states = filtered(system, track[rows], state).states
            found = forecasts(system, states, futures[rows], steps)
            state = states[-1]
            later = slice(rows.start + steps, rows.stop + steps)
            mean[later], variance[later] = found.y[:, -1], found.variance[:, -1]
            novel[later] = (found.novelty > 1).any(axis=(1, 2))
        half = np.sqrt(np.maximum(variance, 0) + system.noise.sensor) * width
        mean, lower, upper = (like_outputs(y, data, self) for y in (mean, mean - half, mean + half))
        return Forecast(mean, lower, upper, novel)

    def steady_state(self, u: ArrayLike, guess: ArrayLike | None = None) -> Array:
        """The outputs at which these inputs, then disturbances, hold the model; NaN if none."""
        system = self.dynamics.system
        drivers = system.split(system.drivers.scale(self._drivers(u)))
        start = (
            None if guess is None else system.outputs.scale(vector(guess, self.outputs, "guess"))
        )
        return system.outputs.unscale(self.dynamics.steady_outputs(*drivers, start))

    def initial_state(self, data: Dataset) -> Array:
        """The state once the last row's outputs are measured, for `to_casadi`."""
        return self.dynamics.state_scaling.unscale(self._state_after(track_of(data, self)))

    def to_casadi(self) -> ca.Function:
        """(state, u) -> (next_state, next_y). Measured disturbances follow the inputs in u."""
        return casadi_function(self.dynamics.system, self.dynamics.state_scaling)

    def linearise(self, u: ArrayLike, y: ArrayLike | None = None) -> Any:
        """A discrete python-control StateSpace about inputs u and outputs y, in their units.

        Measured disturbances follow the inputs in u. Without y, it is the steady state.
        """
        if y is None and np.isnan(y := self.steady_state(u)).any():
            raise ValueError("The model has no steady state for these inputs. Give `y` as well.")
        return state_space(self.dynamics.system, vector(y, self.outputs, "y"), self._drivers(u))

    def to_control(self, u: ArrayLike, y: ArrayLike) -> Any:
        """A discrete python-control system whose state is zero at rest at this point."""
        return control_system(self.dynamics.system, vector(y, self.outputs, "y"), self._drivers(u))

    def rules(self) -> Rules:
        """The populations that predict, as fuzzy rules in the signals' units. Print the result."""
        return rules_of(self.dynamics)

    def adapted(self, theta: Array, b: Array) -> "Model":
        """With the numbers and the disturbance that an adaptive filter has reached."""
        return replace(self, dynamics=self.dynamics.adapted(theta, b))

    def insist(self) -> "Model":
        """The same model, for controllers to accept. Its `objections` become notes."""
        baseline = self.baseline and self.baseline.insist()
        dynamics = replace(self.dynamics, objections=())
        return replace(
            self, dynamics=dynamics, baseline=baseline, notes=self.notes + self.objections
        )

    def channels(self) -> "pd.DataFrame":
        """Each channel's gain, dead time and settling time, with 95% intervals.

        The gain of one that is `integrating` is its ramp rate, for each unit of time.
        """
        import pandas as pd

        return pd.DataFrame(channel_facts(self))

    def save(self, path: PathLike, readings: bool = False) -> None:
        """With `readings`, the file keeps the held-out record that `plot` draws."""
        write_model(self, path, readings)

    def plot(self, path: Target = None) -> "Figure":
        """The validation view: save it to `path`, or show it."""
        from .validation_plots import plot_validation

        return plot_validation(self, path)

    def summary(self) -> Summary:
        return summary_of(self)

    def _sheet(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        found, outputs = self.validation, self.dynamics.outputs
        if not (runs := found.runs):
            errors = enumerate((found.horizon_errors * outputs.spread).tolist(), start=1)
            header = ["steps ahead", *(f"{name} RMSE" for name in self.outputs)]
            return header, [[steps, *row] for steps, row in errors]
        columns = {"measured": runs.y, "model": runs.run, "linear model": runs.linear_run}
        header = [f"{name} {kind}" for kind in columns for name in self.outputs]
        return header, np.hstack([outputs.unscale(each) for each in columns.values()]).tolist()

    def _drivers(self, u: ArrayLike) -> Array:
        return vector(u, self.inputs + self.disturbances, "u")

    def _state_after(self, track: Track) -> Array:
        if np.isnan(track.y).all(axis=0).any():
            raise ValueError("An output has no measurement to start from. Use a longer warm-up.")
        return settled_state(self.dynamics.system, track[-LONGEST_WARMUP:])

    def __deepcopy__(self, memo: object) -> "Model":
        return self


def load_model(path: PathLike, physics: EquationPlant | None = None) -> Model:
    """Open a file written by `model.save`. A hybrid model needs its `physics` again."""
    return read_model(path, Model, physics)
