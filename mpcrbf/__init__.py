"""Model-predictive control with learned radial basis function models."""

from importlib import import_module as _import_module
from os import path as _path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .controllers import load_controller as load_controller
    from .core.controller import Controller as Controller
    from .core.controller import ControllerError as ControllerError
    from .core.controller import Status as Status
    from .core.plant import Plant as Plant
    from .core.plant import PlantError as PlantError
    from .core.signals import Signal as Signal
    from .data.dataset import Dataset as Dataset
    from .data.reading.reader import read_data as read_data
    from .identification.identify import identify as identify
    from .identification.online import OnlineLearner as OnlineLearner
    from .models.equation_plant import EquationPlant as EquationPlant
    from .models.model import Model as Model
    from .models.model import load_model as load_model
    from .networks.emrbf import EMRBF as EMRBF
    from .networks.hybrid import Hybrid as Hybrid
    from .networks.rbf import RBF as RBF
    from .simulation.excitation import excite as excite
    from .simulation.faults import Fault as Fault
    from .simulation.results import Results as Results
    from .simulation.scenario import Scenario as Scenario
    from .simulation.schedule import Ramp as Ramp
    from .workbench.regression import check as check
    from .workbench.trials import run_trials as run_trials
    from .workbench.tuning import tune as tune

__version__ = "0.3.0"

# In a checkout, plants/, controllers/ and scenarios/ stand beside this package, not inside it.
if not _path.isdir(_path.join(__path__[0], "plants")):
    __path__.append(_path.dirname(__path__[0]))

# Each name is imported on first use, so that `import mpcrbf` and `mpcrbf --help` are quick.
_MODULES = {
    "Controller": "core.controller",
    "ControllerError": "core.controller",
    "Dataset": "data.dataset",
    "EMRBF": "networks.emrbf",
    "EquationPlant": "models.equation_plant",
    "Fault": "simulation.faults",
    "Hybrid": "networks.hybrid",
    "Model": "models.model",
    "OnlineLearner": "identification.online",
    "Plant": "core.plant",
    "PlantError": "core.plant",
    "RBF": "networks.rbf",
    "Ramp": "simulation.schedule",
    "Results": "simulation.results",
    "Scenario": "simulation.scenario",
    "Signal": "core.signals",
    "Status": "core.controller",
    "check": "workbench.regression",
    "excite": "simulation.excitation",
    "identify": "identification.identify",
    "load_controller": "controllers",
    "load_model": "models.model",
    "read_data": "data.reading.reader",
    "run_trials": "workbench.trials",
    "tune": "workbench.tuning",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'mpcrbf' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f".{_MODULES[name]}", __name__), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
