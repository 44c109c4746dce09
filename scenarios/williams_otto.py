"""The Williams-Otto reactor: the most profit under a limit on waste, which is relaxed half way."""

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC
from mpcrbf.plants import WilliamsOtto

plant = WilliamsOtto()
model = identify(excite(plant, samples=4000, hold=plant.hold))
mpc = MPC(model, prices={"profit": -1}, limits={"xG": (None, 0.08)})

scenario = Scenario(
    plant,
    controllers={"mpc": mpc, "oracle": MPC(plant, **mpc.settings)},
    setpoints={},
    limits={"xG": (None, {0: 0.08, 6000: 0.1})},
    duration=12_000,
)
