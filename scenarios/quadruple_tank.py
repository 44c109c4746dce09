"""The quadruple tank, in its minimum-phase setting."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC
from mpcrbf.plants import QuadrupleTank

plant = QuadrupleTank()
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
    setpoints={"y1": {50: 7.5, 700: 5.5}, "y2": {350: 7.2, 700: 6}},
    duration=1100,
)
