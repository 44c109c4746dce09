"""The Shell column: both end points held, with the least reflux duty, as the loads swing."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC
from mpcrbf.plants import ShellColumn

plant = ShellColumn(measured=["d1", "d2"])
model = identify(excite(plant, samples=3000, hold=plant.hold))
mpc = MPC(
    model,
    derived={"draws": lambda v: v.u1 + v.u2},
    prices={"u3": 1},
    limits={"y1": (-0.5, 0.5), "y7": (-0.5, None), "draws": (None, 0.4)},
    rate_limits={"u1": 0.2, "u2": 0.2, "u3": 0.2},
    preview=True,
)

scenario = Scenario(
    plant,
    controllers={"mpc": mpc, "oracle": MPC(plant, **mpc.settings)},
    setpoints={"y1": 0, "y2": 0},
    disturbances={"d1": {400: 0.5, 900: -0.5}, "d2": {400: 0.5, 900: -0.5}},
    duration=1400,
)
