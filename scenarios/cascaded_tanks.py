"""Two tanks that overflow."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, LinearMPC
from mpcrbf.plants import CascadedTanks

plant = CascadedTanks()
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
    setpoints={"y": {40: 9, 600: 3, 1400: 7}},
    duration=2200,
)
