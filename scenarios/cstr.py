"""Coolant-flow CSTR: learned MPC through setpoint changes and a warmer feed."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR

plant = CoolantCSTR()
mpc = MPC(identify(excite(plant, samples=4000)))

scenario = Scenario(
    plant,
    controllers={"mpc": mpc, "oracle": MPC(plant, **mpc.settings)},
    setpoints={"CA": {0: 0.10, 2: 0.12, 8: 0.08, 14: 0.10}},
    disturbances={"T0": {19: 351}},
    duration=25,
)
