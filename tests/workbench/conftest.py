import pytest

from mpcrbf import Scenario
from mpcrbf.controllers import MPC, PID
from mpcrbf.plants import CoolantCSTR


@pytest.fixture(scope="session")
def scenario(cstr_model):
    controllers = {"mpc": MPC(cstr_model, limits={"CA": (None, 0.118)}), "pid": PID(cstr_model)}
    return Scenario(
        CoolantCSTR(),
        controllers,
        {"CA": {0.5: 0.12, 4: 0.085}},
        8,
        uncertain={"k0": 0.01, "T0": (349.8, 350.2)},
    )
