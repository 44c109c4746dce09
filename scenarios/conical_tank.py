"""A conical tank, whose time constant varies a hundredfold."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC, ScheduledPID
from mpcrbf.plants import ConicalTank

plant = ConicalTank()
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "inversion": Inversion(model),
        "scheduled pid": ScheduledPID(model),
        "pid": PID(model, at=plant.nominal_input),
        "linear mpc": LinearMPC(model, **mpc.settings),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"h": {20: 40, 300: 10, 600: 14, 700: 30}},
    duration=900,
)
