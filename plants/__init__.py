"""Simulated plants, each with a nominal point, input limits and sensor noise."""

from .coolant_cstr import CoolantCSTR
from .van_de_vusse import VanDeVusse

__all__ = ["CoolantCSTR", "VanDeVusse"]
