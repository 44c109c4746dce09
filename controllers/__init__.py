"""Controllers: MPC, one-step inversion, a network as the controller, and baselines."""

from .inversion.controller import Inversion
from .mpc.controller import MPC, LinearMPC
from .network_controller import NetworkController
from .pid.fixed import PID
from .pid.scheduled import ScheduledPID
from .storage.loading import load_controller
from .uncertainty import Uncertainty

__all__ = [
    "MPC",
    "PID",
    "Inversion",
    "LinearMPC",
    "NetworkController",
    "ScheduledPID",
    "Uncertainty",
    "load_controller",
]
