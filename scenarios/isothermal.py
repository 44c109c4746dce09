"""Isothermal van de Vusse reactor: an inverse response, and a setpoint near the peak."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, LinearMPC
from mpcrbf.plants import IsothermalVanDeVusse

plant = IsothermalVanDeVusse()
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "pid": PID(model, at=plant.nominal_input),
        "linear mpc": LinearMPC(model, **mpc.settings),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"cB": {1: 1.22, 8: 1.0, 16: 1.26}},
    duration=24,
)
