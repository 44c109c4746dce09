"""The linear model that a nonlinear one has to beat."""

from ..core.plant import Plant
from ..identification.identify import identify
from ..models.model import Model
from ..simulation.excitation import excite

TEST_SAMPLES = 4000


def linear_baseline(subject: Model | Plant) -> Model:
    """The best one of a model's own data, or of a step test on a plant."""
    if isinstance(subject, Plant):
        return identify(excite(subject, TEST_SAMPLES), populations=1)
    return subject.baseline or subject
