"""Four-state van de Vusse reactor: two loops, and one setpoint above the peak in yield."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, LinearMPC, ScheduledPID
from mpcrbf.plants import VanDeVusse

plant = VanDeVusse()
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "pid": PID(model, at=plant.nominal_input),
        "scheduled pid": ScheduledPID(model),
        "linear mpc": LinearMPC(model, **mpc.settings),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={
        "cB": {0.1: 0.95, 0.5: 0.8, 0.9: 1.12, 1.5: 1.0},
        "T": {0.1: 110, 0.5: 106, 0.9: 108},
    },
    duration=2,
)
