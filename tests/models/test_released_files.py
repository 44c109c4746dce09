"""Model files written by the release that defined each format version, with its answers."""

import json
from pathlib import Path

import numpy as np
import pytest

from mpcrbf import Dataset, load_model
from mpcrbf.plants import CoolantCSTR

SAMPLES = Path(__file__).parents[1] / "samples"
PHYSICS = CoolantCSTR(k0=7.6e10)


def samples_of(version):
    found = sorted(SAMPLES.glob(f"model-{version}/*.answers.json"))
    return [f"model-{version}/{path.name.removesuffix('.answers.json')}" for path in found]


@pytest.fixture(params=["as released", "saved again"])
def opened(request, tmp_path):
    def open_sample(sample):
        model = load_model(SAMPLES / f"{sample}.json", physics=PHYSICS)
        if request.param == "saved again":
            model.save(tmp_path / "again.json")
            model = load_model(tmp_path / "again.json", physics=PHYSICS)
        return model, json.loads((SAMPLES / f"{sample}.answers.json").read_bytes())

    return open_sample


def assert_same(values, stored):
    np.testing.assert_allclose(values, np.array(stored, dtype=float), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("sample", samples_of(1) + samples_of(2))
def test_a_file_gives_the_answers_that_it_gave_when_released(opened, sample):
    model, answers = opened(sample)
    data = Dataset(answers["u"], np.array(answers["y"], dtype=float), model.dt, d=answers["d"])
    assert_same(model.simulate(data, 15), answers["simulate"])
    forecast = model.predict(data, steps=5, level=0.9)
    for part in ("mean", "lower", "upper"):
        assert_same(getattr(forecast, part)[5:], answers[part])
    assert forecast.novel[5:].tolist() == answers["novel"]
    assert (model.populations, model.lead) == (answers["populations"], answers["lead"])
    assert list(model.notes) == answers["notes"]
    assert list(model.objections) == answers.get("objections", [])
    assert [each.kind for each in model.review.attempts if each.chosen] == answers.get("rungs", [])
    if gains := answers.get("gains"):
        assert_same(model.channels()[["gain", "gain_low", "gain_high"]], gains)


@pytest.mark.parametrize("sample", samples_of(1) + samples_of(2))
def test_a_file_has_a_rule_for_each_population(sample):
    model = load_model(SAMPLES / f"{sample}.json", physics=PHYSICS)
    blocks, rules = model.dynamics.narx.blocks, model.rules()
    assert len(rules) == sum(len(block.basis) for block in blocks)
    assert sum(rule.share for rule in rules) == pytest.approx(len(blocks))
