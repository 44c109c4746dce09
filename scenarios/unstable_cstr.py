"""The exothermic CSTR held at its unstable steady state, learned under feedback."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, LinearMPC
from mpcrbf.plants import ExothermicCSTR

plant = ExothermicCSTR("middle", limits={"Tc": (270, 330)})
pid = PID(plant)
data = excite(plant, samples=4000, controller=pid, limits={"T": (342, 358)}, hold=(10, 60))
model = identify(data, stable=False)
mpc = MPC(model)

scenario = Scenario(
    plant,
    controllers={
        "mpc": mpc,
        "pid": pid,
        "linear mpc": LinearMPC(model, **mpc.settings),
        "true equations": MPC(plant, **mpc.settings).replace(oracle=False),
        "oracle": MPC(plant, **mpc.settings),
    },
    setpoints={"T": {0.5: 354, 3: 346, 5.5: 350}},
    duration=8,
)
