"""pH neutralisation: steps on the flat and the steep parts of the titration curve."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC, ScheduledPID
from mpcrbf.plants import PHNeutralisation

plant = PHNeutralisation()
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
    setpoints={"pH": {150: 6.5, 750: 6, 1350: 7, 1950: 8, 2550: 8.6, 3150: 7.6, 3750: 9.4}},
    duration=4500,
)
