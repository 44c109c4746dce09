"""The one place that tells apart what users hand to a controller."""

from ..core.types import Array
from .dynamics import Dynamics
from .equation_plant import EquationPlant
from .model import Model
from .plant_dynamics import PlantDynamics

Subject = Model | EquationPlant | Dynamics


def dynamics_of(subject: Subject) -> Dynamics:
    if isinstance(subject, Model):
        return subject.dynamics
    if isinstance(subject, EquationPlant):
        return PlantDynamics.of(subject)
    if isinstance(subject, Dynamics):
        return subject
    raise TypeError(
        f"Give a model from `identify`, or a plant with equations, not a {type(subject).__name__}."
    )


def adapted(subject: Subject, theta: Array, b: Array) -> Subject:
    """The same kind of thing, with what adaptation has learned."""
    return (subject if isinstance(subject, Model) else dynamics_of(subject)).adapted(theta, b)


def require_fit_for_control(subject: Subject) -> None:
    if objections := dynamics_of(subject).objections:
        raise ValueError(
            f"The data behind this model cannot support control. {' '.join(objections)} "
            "To use it all the same, pass `model.insist()`."
        )
