"""The mistakes of someone writing a new law are refused by name."""

import re
from pathlib import Path

import numpy as np
import pytest
from mpcrbf.controllers.law import Law
from mpcrbf.controllers.settings import Settings
from mpcrbf.controllers.supervised import Supervised

from mpcrbf.codegen.buffers import Buffers, state
from mpcrbf.codegen.statements import Assign
from mpcrbf.data.dataset import Dataset
from mpcrbf.estimation.readings import Readings
from mpcrbf.identification.rough import rough_model
from mpcrbf.plants import CoolantCSTR

Y, U, SETPOINT = [0.5], [0.4, 0.6], {"y": 0.5}


class Hold(Law):
    def decide(self):
        return [Assign(wanted="u")]


class OfLaw(Supervised):
    """Its subject is the law's class."""

    def __init__(self, law, patience=5, **common):
        super().__init__(law, Settings(patience=patience, **common))

    def compose(self, settings):
        u, y = np.hsplit(np.random.default_rng(0).uniform(size=(50, 3)), [2])
        estimator = Readings(rough_model([Dataset(u, y, 1.0, ["a", "b"])]).system)
        return estimator, self.subject(estimator)


def test_a_keyword_that_is_not_a_setting_is_refused():
    class Stray(OfLaw):
        def __init__(self, law, gain=1.0, **common):
            super().__init__(law, **common)

    class Heir(Stray):
        def __init__(self, law, **common):
            super().__init__(law, **common)

    class Forwarding(OfLaw):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)

    for kind in (Stray, Heir):
        with pytest.raises(TypeError, match=r"takes \['gain'\].*a field of Settings"):
            kind(Hold)
    assert Forwarding(Hold, patience=2).replace().settings["patience"] == 2


class Total(Buffers):
    total = state(1)


def test_unlisted_buffers_are_refused():
    class Unlisted(Hold):
        def __init__(self, estimator):
            super().__init__(estimator)
            self.own = Total()

    with pytest.raises(TypeError, match=r"Unlisted\.own is not in.*self\.buffers\.append"):
        OfLaw(Unlisted)


def deciding(*statements):
    return OfLaw(type("Mine", (Law,), {"decide": lambda law: statements}))


def test_a_law_that_writes_too_few_inputs_is_refused():
    with pytest.raises(ValueError, match="'wanted' is 2 by 1"):
        deciding(lambda y: {"wanted": y})


@pytest.mark.parametrize("answer", [Assign(wanted=np.nan), Assign(wanted=0.5, solved=0)])
def test_a_law_whose_numbers_fail_is_held_instead(answer):
    controller = deciding(answer)
    controller.reset(Y, U)
    assert controller.step(Y, SETPOINT).tolist() == U
    assert controller.status.solve_failed


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('{"wanted":', '{"wnated":', "velocity_pi writes 'wnated'.*Did you mean 'wanted'"),
        ('"last_y": y}', '"lasty": y}', "writes 'lasty'.*Did you mean 'last_y'"),
        ('"last_y": y}', '"last_y": y, "deciding": 0}', "'deciding', which belongs to Policy"),
        ('"last_y": y}', '"last_y": y, "u": 0}', "'u', which belongs to Sample"),
        ('"last_y": y}', '"last_y": y, "estimate": 0}', "belongs to EstimatorReport"),
        ('"last_y": y}', '"last_y": y, "failed": 0}', "writes 'failed'.*nothing there reads"),
        ("return [velocity_pi]", "return []", "VelocityPILaw never writes 'wanted'"),
    ],
)
def test_each_slip_in_the_manuals_law_is_refused(right, wrong, message):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
    code, names = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {"__name__": __name__}
    assert right in code
    exec(code.replace(right, wrong), names)
    with pytest.raises(ValueError, match=message):
        names["VelocityPI"](CoolantCSTR())


def test_a_laws_local_may_have_the_name_of_one_of_the_supervisors():
    """The supervisor has a `failed` too, and would recover from a failure on it."""
    controller = deciding(lambda u: {"failed": u + 0.1}, Assign(wanted="failed"))
    controller.reset(Y, U)
    assert controller.step(Y, SETPOINT) == pytest.approx([0.5, 0.7])
    assert not controller.status.solve_failed
