"""Controllers: MPC, one-step inversion, and baselines."""

from .mpc import MPC

__all__ = ["MPC"]
