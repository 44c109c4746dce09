"""A learned dynamic model, in the signals' own units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..core.figures import Target
from ..core.files import PathLike
from ..core.report import Reportable, Summary
from ..core.signals import count, position, probability, vector
from ..core.system import Group, Noise, System, equilibrium
from ..core.types import Array, Mask
from ..data.dataset import Dataset
from ..data.window import Window
from ..networks.mixture import Mixture, blocks
from ..networks.rules import Rules, rules_of
from .forecasting import Track, filtered, forecasts, free_run, settled_state
from .physics import Physics
from .recurrence import Recurrence
from .reserves import Reserves
from .summary import summary_of
from .validation import Validation, ahead

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STEPS = 1000
LONGEST_WARMUP = 2000  # the filter has forgotten anything older


class Forecast(NamedTuple):
    """Shaped like `data.y`, except `novel`, which has a flag a row."""

    mean: Array
    lower: Array
    upper: Array
    novel: Mask


@dataclass(frozen=True, eq=False, repr=False)
class Model(Reportable):
    """What `identify` returns. It never changes; an adapting controller makes new ones."""

    recurrence: Recurrence
    mixture: Mixture
    """EM's mixture over the standardised window and next outputs."""
    noise: Noise
    u: Group
    y: Group
    d: Group
    dt: float
    time_unit: str
    units: Mapping[str, str]
    lead: bool
    """Whether, in this plant's logs, a row's input has already acted on that row's output."""
    physics: Physics | None = None
    validation: Validation | None = None
    notes: tuple[str, ...] = ()
    seed: int = 0
    baseline: "Model | None" = None
    """The best linear model of the same data, unless this is it."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.u.names

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.y.names

    @property
    def disturbances(self) -> tuple[str, ...]:
        return self.d.names

    @property
    def window(self) -> Window:
        return self.recurrence.window

    @property
    def populations(self) -> int:
        """The number of local models or centres; 1 is a linear model."""
        return len(self.recurrence.basis)

    @cached_property
    def system(self) -> System:
        core, delays = self.recurrence, self.window.delays[: len(self.u)]
        groups = self.u, self.y, self.d
        system = System(
            core.equations,
            core.theta,
            *groups,
            self.dt,
            self.noise,
            core.rest,
            max(delays),
            min(delays),
        )
        return self.physics.around(system) if self.physics else system

    @cached_property
    def with_reserves(self) -> "Model":
        if self.recurrence.reserves:
            return self
        spare = Reserves.empty(self.window.size, len(self.y), len(self.u))
        return replace(self, recurrence=replace(self.recurrence, reserves=spare))

    def simulate(self, data: Dataset, warmup: int | None = None) -> Array:
        """The free run, shaped like `data.y`. The first `warmup` rows are the measurements.

        By default that is a quarter of the record, at most 50 rows. Inputs are held across gaps.
        """
        track = self.track(data)
        if warmup is None:
            warmup = min(len(data), max(self.window.depth, min(50, len(data) // 4)))
        warmup = count(warmup, "warmup", 1, len(data))
        state = self._state(track[:warmup])
        run = self.y.unscale(free_run(self.system, state, track.drivers[warmup:]))
        return np.vstack([data.y[:warmup], run])

    def predict(self, data: Dataset, steps: int = 1, level: float = 0.95) -> Forecast:
        """Row k forecasts y[k] from outputs up to k - steps, and the recorded inputs.

        The bounds hold a measurement with chance `level`. The first `steps` rows are NaN.
        """
        track, steps = self.track(data), count(steps, "steps", 1, MOST_STEPS)
        multiples = self.held_out.multiples(probability(level, "level"))
        mean, half = np.full((2, *track.y.shape), np.nan)
        novel, belief = np.zeros(len(data), dtype=bool), None
        futures = ahead(track.drivers, steps)[1:]
        for rows in blocks(max(len(data) - steps, 0), max(64, 65536 // steps)):
            rows = slice(rows.start, min(rows.stop, len(data) - steps))
            beliefs = filtered(self.system, track[rows], belief)[0]
            y, variance, novelty = forecasts(self.system, beliefs, futures[rows], steps)
            at, belief = slice(rows.start + steps, rows.stop + steps), beliefs[-1]
            mean[at], novel[at] = y[:, -1], (novelty > 1).any(axis=(1, 2))
            half[at] = np.sqrt(np.maximum(variance[:, -1], 0) + self.noise.sensor)
        half *= multiples[min(steps, len(multiples)) - 1]
        unscale = self.y.unscale
        return Forecast(unscale(mean), unscale(mean - half), unscale(mean + half), novel)

    @property
    def held_out(self) -> Validation:
        if self.validation is None:
            raise ValueError("This model has not been validated. Make it with `identify`.")
        return self.validation

    def plot(self, path: Target = None) -> "Figure":
        """The validation view: save it to `path`, or show it."""
        from .validation_plots import plot_validation

        return plot_validation(self, self.held_out, path)

    def steady_state(self, u: ArrayLike, guess: ArrayLike | None = None) -> Array:
        """The outputs at which these inputs, then disturbances, hold the model; NaN if none."""
        drivers = vector(u, self.inputs + self.disturbances, "u")
        u, d = self.u.scale(drivers[: len(self.u)]), self.d.scale(drivers[len(self.u) :])
        y = (
            np.zeros(len(self.y))
            if guess is None
            else self.y.scale(vector(guess, self.outputs, "guess"))
        )
        if guess is None and self.held_out.freely:
            y = free_run(
                self.system, self.system.rest(y, u, d), np.tile(np.append(u, d), (512, 1))
            )[-1]
        return self.y.unscale(equilibrium(self.system, y, u, d))

    def initial_state(self, data: Dataset) -> Array:
        """The state once the last row's outputs are measured, for `to_casadi`."""
        centre, spread = self._state_scaling()
        return self._state(self.track(data)) * spread + centre

    def to_casadi(self) -> ca.Function:
        """(state, u) -> (next_state, next_y). Measured disturbances follow the inputs in u."""
        equations, theta = self.system.equations, ca.DM(self.system.theta)
        state, u, d, _, _ = equations.symbols()
        centre, spread = map(ca.DM, self._state_scaling())
        scaled = [(v - ca.DM(g.centre)) / ca.DM(g.spread) for v, g in ((u, self.u), (d, self.d))]
        after = equations.step((state - centre) / spread, *scaled, 0, theta)
        y = equations.output(after, scaled[1], theta) * ca.DM(self.y.spread) + ca.DM(self.y.centre)
        inputs, results = [state, ca.vertcat(u, d)], [after * spread + centre, y]
        return ca.Function("model", inputs, results, ["state", "u"], ["next_state", "next_y"])

    def linearise(self, u: ArrayLike, y: ArrayLike | None = None) -> Any:
        """A discrete python-control StateSpace about inputs u and outputs y, in their units.

        Measured disturbances follow the inputs in u. Without y, it is the steady state.
        """
        from ..core.conversion import state_space

        drivers = vector(u, self.inputs + self.disturbances, "u")
        if y is None and np.isnan(y := self.steady_state(drivers)).any():
            raise ValueError("The model has no steady state for these inputs. Give `y` as well.")
        return state_space(self.system, vector(y, self.outputs, "y"), drivers)

    def to_control(self, u: ArrayLike, y: ArrayLike) -> Any:
        """A discrete python-control system whose state is zero at rest at this point."""
        from ..core.conversion import model_system

        drivers = vector(u, self.inputs + self.disturbances, "u")
        return model_system(self.system, vector(y, self.outputs, "y"), drivers)

    def rules(self) -> Rules:
        """The mixture's populations as fuzzy rules, in the signals' units. Print the result."""
        learned, known = self._learned_signals()
        signals = [*self.window.signals(), *range(len(self.y))]
        groups = learned, self.u, self.d, known
        centre, spread = (
            np.concatenate([getattr(g, part) for g in groups]) for part in ("centre", "spread")
        )
        mixture = self.mixture.unscaled(centre[signals], spread[signals])
        return rules_of(mixture, self.regressors, [f"{name}[k+1]" for name in learned.names])

    def save(self, path: PathLike) -> None:
        from .storage import save_model

        save_model(self, path)

    def track(self, data: Dataset) -> Track:
        """A record of this model's signals, standardised and aligned as the model reads them."""
        if not isinstance(data, Dataset):
            raise TypeError(f"Give a Dataset, not a {type(data).__name__}.")
        if len(data) == 0:
            raise ValueError("The Dataset has no samples.")
        if abs(data.dt / self.dt - 1) > 0.02:
            raise ValueError(
                f"The model steps by {self.dt:g} but the data by {data.dt:g}. "
                "Give the data's `dt`, or resample them."
            )
        given, own = ([name.casefold() for name in some] for some in (data.outputs, self.outputs))
        if set(given) & set(own) and given != own:
            raise ValueError(
                f"Give exactly the model's outputs, in its order: {list(self.outputs)}."
            )
        y = _scaled(self.y, data.outputs, data.y, "outputs")
        u = _scaled(self.u, data.inputs, data.u, "inputs")
        d = _scaled(self.d, data.disturbances, data.d, "measured disturbances")
        return Track.of(y, np.hstack([u, d]), self.window.depth, self.lead)

    def _state(self, track: Track) -> Array:
        if np.isnan(track.y).all(axis=0).any():
            raise ValueError("An output has no measurement to start from. Use a longer warm-up.")
        return settled_state(self.system, track[-LONGEST_WARMUP:])

    def _state_scaling(self) -> tuple[Array, Array]:
        if self.physics:
            return np.zeros(1), np.ones(1)
        groups, rest = (self.y, self.u, self.d), self.recurrence.rest
        return rest(*(g.centre for g in groups)), rest(*(g.spread for g in groups))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def summary(self) -> Summary:
        return summary_of(self)

    def _sheet(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        found = self.held_out
        runs = {"measured": found.y, "model": found.run, "linear model": found.linear_run}
        header = [f"{name} {kind}" for kind in runs for name in self.outputs]
        return header, np.hstack([self.y.unscale(run) for run in runs.values()]).tolist()

    def _learned_signals(self) -> tuple[Group, Group]:
        """What the network predicts, and the drivers that first-principles equations add."""
        if not self.physics:
            return self.y, Group((), *np.empty((4, 0)))
        mismatch = replace(
            self.physics.mismatch, names=tuple(f"{n} mismatch" for n in self.outputs)
        )
        return mismatch, replace(self.y, names=tuple(f"next {n} by physics" for n in self.outputs))

    @property
    def regressors(self) -> list[str]:
        learned, known = self._learned_signals()
        return self.window.labels(learned.names + self.inputs + self.disturbances + known.names)


def _scaled(group: Group, names: tuple[str, ...], values: Array, kind: str) -> Array:
    """Columns match by name. A record that shares no name with the model matches by position."""
    folded, wanted = ([name.casefold() for name in some] for some in (names, group.names))
    if set(names) >= set(group.names):
        values = values[:, [names.index(name) for name in group.names]]
    elif set(folded) & set(wanted):
        values = values[:, [position(name, folded, "column") for name in wanted]]
    elif len(names) != len(group):
        raise ValueError(
            f"The model's {kind} are {list(group.names)}; the data have {list(names)}."
        )
    return group.scale(values)
