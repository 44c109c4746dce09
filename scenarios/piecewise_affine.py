"""A piecewise-affine system with three modes."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC
from mpcrbf.plants import PiecewiseAffine

plant = PiecewiseAffine()
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "inversion": Inversion(model),
        "pid": PID(model, at=plant.nominal_input),
        "linear mpc": LinearMPC(model, **mpc.settings),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"y": {10: 1, 40: -2, 70: 0, 100: -1.5}},
    duration=130,
)
