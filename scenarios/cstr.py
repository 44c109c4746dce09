"""Coolant-flow CSTR: adaptive MPC and four rivals, through steps, a limit and catalyst decay."""

from mpcrbf import Ramp, Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC
from mpcrbf.plants import CoolantCSTR

plant = CoolantCSTR()
model = identify(excite(plant, samples=4000, hold=plant.hold))
limits = {"CA": (None, 0.12)}
mpc = MPC(model, limits=limits, adapt=True)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "inversion": Inversion(model, limits=limits, adapt=True),
        "pid": PID(model),
        "linear mpc": LinearMPC(model, limits=limits),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"CA": {0: 0.10, 2: 0.08, 7: 0.124, 13: 0.10, 24: 0.08, 29: 0.124, 35: 0.10}},
    disturbances={"k0": Ramp({15: 7.2e10, 21: 0.85 * 7.2e10})},
    duration=40,
)
