"""The coolant-flow CSTR behind a valve that sticks and slips."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC
from mpcrbf.plants import CoolantCSTR, Stiction

plant = Stiction(CoolantCSTR(), band=5, jump=2)
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "inversion": Inversion(model),
        "pid": PID(model, at=plant.nominal_input),
        "linear mpc": LinearMPC(model, **mpc.settings),
    },
    setpoints={"CA": {2: 0.11, 10: 0.08, 18: 0.1}},
    duration=26,
)
