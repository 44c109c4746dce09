"""Python-control systems, blended by the output."""

import control

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC, ScheduledPID
from mpcrbf.plants import GainScheduled

# The gain and the time constant at each level of y.
dynamics = {-0.5: (0.5, 2), 0: (1, 3), 2: (3, 6)}
systems = {
    level: control.tf(gain, [tau, 1], inputs="u", outputs="y")
    for level, (gain, tau) in dynamics.items()
}
plant = GainScheduled(systems, by="y", dt=0.5, limits={"u": (-1, 1)}, noise=0.015)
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
    setpoints={"y": {5: 1.5, 35: -0.3, 65: 0.6}},
    duration=95,
)
