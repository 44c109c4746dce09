"""A Gymnasium environment as a plant."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mpcrbf.core.checks import count
from mpcrbf.core.extras import import_extra
from mpcrbf.core.plant import Plant, PlantError
from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Array


def from_gymnasium(
    env: Any,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str | None] | None = None,
    *,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    **settings: Any,
) -> Plant:
    """`env` is an environment with box spaces, its registered name, or a function that makes it.

    `inputs` name the entries of an action, and `outputs` those of an observation, with None for one
    to leave out. Each run has an environment of its own, reset with `options` and with `seed` plus
    the run's seed. `settings` are a plant's; `dt` is the environment's own, or else 1.
    """
    return _Gymnasium(env, inputs, outputs, seed, options, **settings)


@dataclass
class _Episode:
    env: Any
    steps: int = 0
    ending: str = ""


class _Gymnasium(Plant):
    def __init__(
        self,
        env: Any,
        inputs: Sequence[str] | None,
        outputs: Sequence[str | None] | None,
        seed: int,
        options: dict[str, Any] | None,
        **settings: Any,
    ) -> None:
        gymnasium = import_extra("gymnasium", "gymnasium", "`from_gymnasium`")
        self._source = env
        self._seed = count(seed, "seed", least=0)
        self._options = options
        made = self._new_env()
        actions, observations = made.action_space, made.observation_space
        for kind, space in (("action", actions), ("observation", observations)):
            if not (isinstance(space, gymnasium.spaces.Box) and space.dtype.kind == "f"):
                raise TypeError(
                    f"The {kind} space must be a Box of floats, not {space}. Wrap the environment "
                    "so that it is."
                )
        own_dt = getattr(made.unwrapped, "dt", None)
        if own_dt and not np.isclose(settings.setdefault("dt", own_dt), own_dt):
            raise ValueError(f"The environment steps by {own_dt:g}; leave `dt` out.")
        ranges = zip(actions.low.ravel().tolist(), actions.high.ravel().tolist(), strict=True)
        self.inputs = tuple(
            Signal(str(name), nominal=_middle(*limits), limits=limits)
            for name, limits in zip(_named(inputs, "u", actions, "inputs"), ranges, strict=True)
        )
        observed = _named(outputs, "y", observations, "outputs")
        self._kept = [i for i, name in enumerate(observed) if name is not None]
        self.outputs = tuple(Signal(name) for name in observed if name is not None)
        self._action_shape, self._action_type = actions.shape, actions.dtype
        super().__init__(**settings)

    def start(self) -> tuple[_Episode, Array]:
        env = self._new_env()
        observation, _ = env.reset(seed=self._seed, options=copy.deepcopy(self._options))
        return _Episode(env), self._outputs(observation)

    def step(self, x: _Episode, u: Array, p: Array) -> tuple[_Episode, Array]:
        if x.ending:
            raise PlantError(f"its episode was {x.ending} after {x.steps} steps")
        action = np.array(u, dtype=self._action_type).reshape(self._action_shape)
        observation, _, terminated, truncated, _ = x.env.step(action)
        x.steps = x.steps + 1
        x.ending = "terminated" if terminated else "truncated" * bool(truncated)
        return x, self._outputs(observation)

    def seeded(self, seed: int) -> Self:
        other = self.replace()
        other._seed += seed
        return other

    def _outputs(self, observation: Any) -> Array:
        return np.asarray(observation, dtype=float).ravel()[self._kept]

    def _new_env(self) -> Any:
        import gymnasium

        if isinstance(self._source, str):
            try:
                return _without_time_limit(gymnasium.make(self._source))
            except gymnasium.error.Error as error:
                raise ValueError(f"Gymnasium cannot make {self._source!r}: {error}") from None
        if isinstance(self._source, gymnasium.Env):
            return _without_time_limit(copy.deepcopy(self._source))
        if not callable(self._source):
            raise TypeError(f"Give a Gymnasium environment or its name, not {self._source!r}.")
        return _without_time_limit(self._source())


def _without_time_limit(env: Any) -> Any:
    """That wrapper only cuts training into episodes. Here a scenario has its own duration."""
    import gymnasium

    if isinstance(env, gymnasium.wrappers.TimeLimit):
        return _without_time_limit(env.env)
    if isinstance(env, gymnasium.Wrapper):
        env.env = _without_time_limit(env.env)
    return env


def _named(
    names: Sequence[str | None] | None, letter: str, space: Any, what: str
) -> Sequence[str | None]:
    size = space.low.size
    names = [names] if isinstance(names, str) else names
    if names is not None and len(names) != size:
        raise ValueError(f"`{what}` must have {size} names, one for each entry, not {names!r}.")
    return [f"{letter}{i + 1}" for i in range(size)] if names is None else names


def _middle(low: float, high: float) -> float:
    return (low + high) / 2 if np.isfinite(high - low) else min(max(0.0, low), high)
