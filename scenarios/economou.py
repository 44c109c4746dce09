"""Economou's reactor: the gain changes sign, and one setpoint lies above the peak."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC
from mpcrbf.plants import EconomouCSTR

plant = EconomouCSTR()
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "inversion": Inversion(model),
        "mean inversion": Inversion(model, pick="mean"),
        "pid": PID(model, at=plant.nominal_input),
        "linear mpc": LinearMPC(model, **mpc.settings),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"CB": {100: 0.48, 800: 0.512, 2600: 0.49}},
    duration=3600,
)
