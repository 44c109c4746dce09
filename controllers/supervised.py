"""The face that users see of a supervisor, an estimator and a law: settings, copies and files."""

import copy
import functools
import inspect
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from numpy.typing import ArrayLike

from mpcrbf.codegen.buffers import Buffers, Role, restore, snapshot
from mpcrbf.core.controller import Controller, Setpoint, Status, StepLimits, Trace
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.reporting.files import PathLike

from .law import Law
from .settings import Settings
from .supervisor import Supervisor

if TYPE_CHECKING:
    from .export.files import Export

S = TypeVar("S", bound=Settings)
L = TypeVar("L", bound=Law)


class Supervised(Controller, Generic[S, L]):
    """A subclass's constructor passes on its subject and settings, and it gives `compose`."""

    def __init__(self, subject: Any, settings: S) -> None:
        _require_keywords_in_settings(type(self), type(settings))
        self.subject = subject
        self._left_out = {name for name in settings.DERIVED if getattr(settings, name) is None}
        self._settings = self.completed(settings)
        self._assemble()

    def completed(self, settings: S) -> S:
        """The settings, with those that were left out filled in. Slow design work belongs here."""
        return settings

    @abstractmethod
    def compose(self, settings: S) -> tuple[Estimator, L]:
        """Fresh parts for the completed settings. Every copy calls this, so it should be quick."""

    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        self._supervisor.reset(y, u)

    def step(
        self,
        y: ArrayLike,
        setpoint: Setpoint,
        *,
        disturbance: ArrayLike | None = None,
        applied: ArrayLike | None = None,
        limits: StepLimits | None = None,
    ) -> Array:
        """`limits` stand in for the settings' own in this step. Each side may be a sequence, and so
        may `disturbance`, by name or as rows: both start with the present move."""
        return self._supervisor.step(y, setpoint, disturbance, applied, limits)

    @property
    def status(self) -> Status:
        return self._supervisor.status

    @property
    def settings(self) -> dict[str, Any]:
        return self._settings.keywords()

    def replace(self, **settings: Any) -> Self:
        left_out = self._left_out - set(settings)
        stale = {name for name in left_out if set(self._settings.DERIVED[name]) & set(settings)}
        other = type(self)(self.subject, **self._merged(settings | dict.fromkeys(stale)))
        other._left_out |= left_out
        return other

    def traces(self) -> dict[str, Trace]:
        return self._law.traces() | self._estimator.traces()

    def take_out(self, *signals: str) -> None:
        """Go on without these. An input stays where it is, or follows `applied`. An output loses
        its setpoint and limits, and its readings are ignored. A disturbance keeps its value."""
        self._supervisor.set_service(signals, out=True)

    def bring_back(self, *signals: str) -> None:
        """Undo `take_out`, without a bump."""
        self._supervisor.set_service(signals, out=False)

    def fail_next(self) -> None:
        """Make the next solve fail, to rehearse what follows."""
        self._supervisor.inject_failure()

    def memory(self) -> list[Array]:
        return [buffers.vectors[Role.STATE] for buffers in self._supervisor.buffers]

    def signal_memory(self) -> list[Array]:
        return self._estimator.signal_memory() + self._law.signal_memory()

    def save(self, path: PathLike) -> None:
        """Write the model, the settings and the running state, for `load_controller`."""
        from .storage.saving import write_controller

        kind, subject = type(self).__name__, self._stored_subject
        write_controller(path, kind, subject, self.settings, self._left_out, self._supervisor)

    def export_c(self, folder: PathLike, name: str = "controller") -> "Export":
        """Write NAME.h, NAME.c and NAME_selftest.c: this controller, as it stands, in C99."""
        from .export.files import export

        return export(copy.deepcopy(self)._supervisor, type(self).__name__, folder, name)

    @property
    def compiled(self) -> bool:
        return self._supervisor.procedures.compiled

    def compile(self) -> bool:
        """Compile now, rather than in the background. False if there is no working compiler."""
        return self._supervisor.procedures.compile()

    @property
    def _running(self) -> bool:
        return self._supervisor.running

    @property
    def _stored_subject(self) -> object:
        return self.subject

    def _resume(self, state: Mapping[str, Array], left_out: set[str]) -> None:
        own = self._supervisor.state
        if {name: v.shape for name, v in state.items()} != {n: v.shape for n, v in own.items()}:
            raise ValueError(
                "Its state does not fit its model and settings. Load it as it was saved, and then "
                "use `adjust` or `replace`."
            )
        for name, values in state.items():
            own[name][:] = values
        self._left_out = left_out

    def _assemble(self) -> None:
        self._estimator, self._law = estimator, law = self.compose(self._settings)
        _require_listed(law, estimator)
        self._supervisor = Supervisor(estimator, law, self._settings)
        self.inputs, self.outputs = estimator.inputs.names, estimator.outputs.names
        self.keeps_output_limits = law.keeps_output_limits
        self.disturbances, self.dt = estimator.disturbances.names, estimator.dt

    def __getstate__(self) -> tuple[dict[str, Any], list[Array]]:
        """A step is tied to its memory, so a copy is assembled anew and given the numbers."""
        parts = ("_estimator", "_law", "_supervisor")
        attributes = {name: value for name, value in vars(self).items() if name not in parts}
        return attributes, snapshot(self._supervisor.buffers)

    def __setstate__(self, saved: tuple[dict[str, Any], list[Array]]) -> None:
        attributes, numbers = saved
        vars(self).update(attributes)
        self._assemble()
        restore(self._supervisor.buffers, numbers)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


def _require_keywords_in_settings(controller: type, settings: type[Settings]) -> None:
    """`replace` calls the constructor with the subject and the settings, and nothing else."""
    known = {field.name for field in fields(settings)}
    if lost := [name for name in _keywords(controller) if name not in known]:
        raise TypeError(
            f"{controller.__name__} takes {lost}, which `replace` and `tune` would lose. "
            f"Make each a field of {settings.__name__}, and pass it there."
        )


@functools.cache
def _keywords(controller: type) -> tuple[str, ...]:
    """The constructor's parameters after the subject, with those that `**` hands to a parent."""
    names: list[str] = []
    for kind in controller.__mro__[: controller.__mro__.index(Supervised)]:
        if "__init__" in vars(kind):
            after_subject = list(inspect.signature(vars(kind)["__init__"]).parameters.values())[2:]
            names += [
                p.name for p in after_subject if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            ]
            if all(p.kind is not p.VAR_KEYWORD for p in after_subject):
                break
    return tuple(dict.fromkeys(names))


def _require_listed(law: Law, estimator: Estimator) -> None:
    """The supervisor knows only the buffers in the parts' lists."""
    for name, value in vars(law).items():
        if isinstance(value, Buffers) and value not in (*law.buffers, *estimator.buffers):
            raise TypeError(
                f"{type(law).__name__}.{name} is not in the law's `buffers`, so its rules could "
                f"not reach it. Add `self.buffers.append(self.{name})` to its constructor."
            )
