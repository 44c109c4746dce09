"""Simulated plants, each with a nominal point, input limits and sensor noise."""

from .cascaded_tanks import CascadedTanks
from .conical_tank import ConicalTank
from .coolant_cstr import CoolantCSTR
from .economou_cstr import EconomouCSTR
from .exothermic_cstr import ExothermicCSTR
from .from_control import from_control
from .from_fmu import from_fmu
from .from_gymnasium import from_gymnasium
from .from_model import from_model
from .gain_scheduled import GainScheduled
from .isothermal_van_de_vusse import IsothermalVanDeVusse
from .ph_neutralisation import PHNeutralisation
from .piecewise_affine import PiecewiseAffine
from .quadruple_tank import QuadrupleTank
from .shell_column import ShellColumn
from .stiction import Deadband, Stiction
from .threshold import Threshold
from .van_de_vusse import VanDeVusse
from .williams_otto import WilliamsOtto
from .wood_berry import WoodBerry

__all__ = [
    "CascadedTanks",
    "ConicalTank",
    "CoolantCSTR",
    "Deadband",
    "EconomouCSTR",
    "ExothermicCSTR",
    "GainScheduled",
    "IsothermalVanDeVusse",
    "PHNeutralisation",
    "PiecewiseAffine",
    "QuadrupleTank",
    "ShellColumn",
    "Stiction",
    "Threshold",
    "VanDeVusse",
    "WilliamsOtto",
    "WoodBerry",
    "from_control",
    "from_fmu",
    "from_gymnasium",
    "from_model",
]
