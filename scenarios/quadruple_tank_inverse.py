"""The quadruple tank with an unstable zero, which takes a long horizon."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, LinearMPC
from mpcrbf.plants import QuadrupleTank

plant = QuadrupleTank(minimum_phase=False)
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model, horizon=60)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "pid": PID(model, at=plant.nominal_input),
        "linear mpc": LinearMPC(model, **mpc.settings),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"y1": {50: 6.8, 1500: 6}, "y2": {800: 7}},
    duration=2400,
)
