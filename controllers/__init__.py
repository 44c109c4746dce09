"""Controllers: MPC, one-step inversion, a network as the controller, and baselines."""

from .baselines import PID, LinearMPC, ScheduledPID
from .inversion import Inversion
from .mpc import MPC
from .network_controller import NetworkController

__all__ = ["MPC", "PID", "Inversion", "LinearMPC", "NetworkController", "ScheduledPID"]
