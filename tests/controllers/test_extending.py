"""The mistakes of someone writing a new law are refused by name."""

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
