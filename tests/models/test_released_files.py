"""Files written by the release that defined format version 1, with the answers that it gave."""

import json
from pathlib import Path

import numpy as np
import pytest

from mpcrbf import Dataset, load_model
from mpcrbf.plants import CoolantCSTR

FOLDER = Path(__file__).parents[1] / "samples" / "model-1"
KINDS = sorted(path.name.removesuffix(".answers.json") for path in FOLDER.glob("*.answers.json"))
PHYSICS = CoolantCSTR(k0=7.6e10)


@pytest.fixture(params=["as released", "saved again"])
def opened(request, tmp_path):
    def open_sample(kind):
        model = load_model(FOLDER / f"{kind}.json", physics=PHYSICS)
        if request.param == "saved again":
            model.save(tmp_path / "again.json")
            model = load_model(tmp_path / "again.json", physics=PHYSICS)
        return model

    return open_sample


@pytest.mark.parametrize("kind", KINDS)
def test_a_version_1_file_gives_the_answers_that_it_gave_when_released(opened, kind):
    model, answers = opened(kind), json.loads((FOLDER / f"{kind}.answers.json").read_bytes())
    data = Dataset(answers["u"], answers["y"], model.dt, d=answers["d"])
    np.testing.assert_allclose(model.simulate(data, 15), answers["simulate"], rtol=1e-7, atol=1e-9)
    forecast = model.predict(data, steps=5, level=0.9)
    for part in ("mean", "lower", "upper"):
        np.testing.assert_allclose(getattr(forecast, part)[5:], answers[part], rtol=1e-7, atol=1e-9)
    assert forecast.novel[5:].tolist() == answers["novel"]
    assert (model.populations, model.lead) == (answers["populations"], answers["lead"])
    assert list(model.notes) == answers["notes"]
