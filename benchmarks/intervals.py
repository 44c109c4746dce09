"""On every plant: free-run error, and how many fresh measurements the 95% intervals cover."""

from narx_peers import WARMUP, error

from mpcrbf import excite, identify, plants
from mpcrbf.reporting.tables import text_table

NAMES = """CoolantCSTR VanDeVusse ExothermicCSTR IsothermalVanDeVusse EconomouCSTR PHNeutralisation
ConicalTank QuadrupleTank WoodBerry Threshold PiecewiseAffine CascadedTanks"""

rows = []
for name in NAMES.split():
    plant = getattr(plants, name)
    model = identify(excite(plant(), 4000))
    fresh, true = excite(plant(), 4000, seed=1), excite(plant(noise=0), 4000, seed=1)
    cells = [", ".join(f"{e:.4f}" for e in error(model.simulate(fresh, WARMUP), true))]
    for steps in (1, 15):
        forecast = model.predict(fresh, steps)
        covered = ((forecast.lower < fresh.y) & (fresh.y < forecast.upper))[WARMUP:].mean(axis=0)
        cells.append(", ".join(f"{share:.1%}" for share in covered))
    rows.append([name, *cells])
print(text_table(["plant", "free-run error", "1 step", "15 steps"], rows))
