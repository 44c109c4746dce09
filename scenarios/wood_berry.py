"""The Wood-Berry column: dead times, coupling, and feedforward of the feed rate."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion
from mpcrbf.plants import WoodBerry

plant = WoodBerry(measured=["F"])
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "inversion": Inversion(model),
        "pid": PID(model, at=plant.nominal_input),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"xD": {5: 2, 110: 0}, "xB": {60: 2}},
    duration=220,
    disturbances={"F": {160: 0.3}},
)
