import json
import re
from pathlib import Path

import numpy as np
import pytest

from mpcrbf import Fault, Ramp, Scenario, check, excite, identify
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR


@pytest.fixture(scope="module")
def single(scenario):
    return scenario.replace(controllers={"mpc": scenario.controllers["mpc"]})


@pytest.fixture(scope="module")
def baseline(single, tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "cstr.baseline.json"
    assert check(single, path, update=True).recorded
    return path


def changed(scenario, **settings):
    own = scenario.controllers["mpc"]
    return scenario.replace(
        controllers={"mpc": own.replace(**settings)}, limits=own.settings["limits"]
    )


def worse(result):
    assert not result.passed
    return {row[1]: row[4] for row in result.worse}


def test_an_unchanged_scenario_passes_interpreted(single, baseline):
    assert check(single, baseline).passed


def test_an_unchanged_scenario_passes_compiled(single, baseline, compiling):
    assert single.replace().controllers["mpc"].replace().compile()
    assert check(single, baseline).passed


def test_a_model_from_other_data_passes(single, baseline):
    model = identify(
        excite(single.plant, 4000, seed=1), lags=2, populations=8, delays=0, lead=False
    )
    assert check(
        single.replace(controllers={"mpc": MPC(model, **single.controllers["mpc"].settings)}),
        baseline,
    ).passed


def test_a_tenth_lost_in_tracking_fails(single, baseline):
    assert (
        9
        <= int(worse(check(changed(single, move_weights={"qc": 0.008}), baseline))["iae"][:-1])
        <= 14
    )


def test_doubled_travel_fails(single, baseline):
    class Jittery(MPC):
        def step(self, *arguments, **more):
            self.sign = -getattr(self, "sign", 1)
            return np.clip(super().step(*arguments, **more) + 0.45 * self.sign, 90, 110)

    own = single.controllers["mpc"]
    found = worse(
        check(single.replace(controllers={"mpc": Jittery(own.model, **own.settings)}), baseline)
    )
    assert 70 < int(found["travel"][:-1]) < 130


def test_a_new_violation_fails(single, tmp_path):
    safe = changed(single.replace(uncertain={}, setpoints={"CA": 0.118}), confidence=0.9999)
    check(safe, tmp_path / "b.json", update=True)
    assert worse(check(changed(safe, confidence=0.6), tmp_path / "b.json"))["violations"] == "new"


def test_loosening_a_limit_or_shortening_the_run_hides_nothing(single, baseline):
    looser = single.controllers["mpc"].replace(limits={"CA": (None, 0.119)})
    assert "limit of CA was" in repr(check(single.replace(controllers={"mpc": looser}), baseline))
    assert "number of samples was 80" in repr(check(single.replace(duration=7), baseline))


def test_a_controller_that_always_fails_is_not_recorded(single, tmp_path):
    assert "gave up" in repr(
        check(single.replace(faults=[Fault("missing", 1, 8)]), tmp_path / "b.json", update=True)
    )
    assert not list(tmp_path.iterdir())


def test_a_run_that_ends_early_fails_and_says_why(single, baseline):
    result = check(single.replace(faults=[Fault("missing", 1, 8)]), baseline)
    assert "failed_trials" in worse(result)
    assert "gave up" in repr(result)


def test_a_new_controller_needs_a_new_baseline(scenario, baseline):
    assert "pid is in only one" in repr(check(scenario, baseline))


def test_a_missing_baseline_fails_and_says_how_to_record_one(single, tmp_path):
    assert "--update" in check(single, tmp_path / "none.json").problems[0]


def test_an_unmet_requirement_is_not_recorded(single, tmp_path):
    assert not check(
        single.replace(requirements={"iae": 0}), tmp_path / "b.json", update=True, seeds=1
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t[:90], "damaged"),
        (lambda t: json.dumps(json.loads(t) | {"version": 99}), "newer"),
        (lambda t: re.sub(r'"iae": "\S+', '"iae": "nan', t), "iae must be a finite"),
        (lambda t: re.sub(r'"iae": "\S+', '"iae": "inf', t), "iae must be a finite"),
        (lambda t: json.dumps(json.loads(t) | {"seeds": 0}), "number of seeds"),
        (lambda t: json.dumps(json.loads(t) | {"weights": {"CA": None}}), "weight of CA"),
    ],
)
def test_a_bad_baseline_is_refused(single, baseline, tmp_path, spoil, message):
    (tmp_path / "b.json").write_text(spoil(baseline.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        check(single, tmp_path / "b.json")


def test_a_version_1_baseline_still_opens(single):
    assert check(single, Path(__file__).parents[1] / "samples" / "baseline-1.json").passed


@pytest.fixture(scope="module")
def eventful(cstr_model, tmp_path_factory):
    scenario = Scenario(
        CoolantCSTR(),
        {"mpc": MPC(cstr_model, rate_limits={"qc": 3}, limits={"qc": (92, None)})},
        {"CA": {0.5: 0.11, 2: 0.09}},
        4,
        disturbances={"T0": lambda t: 350 + np.sin(t), "Tc0": {1: 351}},
        faults=[Fault("missing", 3)],
        uncertain={"k0": 0.01},
    )
    path = tmp_path_factory.mktemp("baseline") / "b.json"
    assert check(scenario, path, update=True, seeds=2)
    return scenario, path


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"setpoints": {"CA": {0.5: 0.105, 2: 0.09}}}, "0.11 from 0.5, 0.09 from 2 and is"),
        ({"disturbances": {"Tc0": {1: 351}}}, "disturbance T0 was .* and is absent"),
        ({"faults": []}, "faults was kind missing start 3 and is absent"),
        ({"uncertain": {"k0": 0.001}}, "uncertainty of k0 was 0.01 and is 0.001"),
        ({"plant": CoolantCSTR(noise=1e-4)}, "noise of CA was 0.00025 and is 0.0001"),
        ({"plant": CoolantCSTR(k0=7.1e10)}, "response of CA to a step of T0 was"),
    ],
)
def test_an_easier_experiment_fails_and_says_what_changed(eventful, changes, said):
    scenario, path = eventful
    assert re.search(said, " ".join(check(scenario.replace(**changes), path).problems))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"rate_limits": None}, "The rate limit of qc in mpc was -3 to 3 and is absent."),
        ({"limits": {"qc": (91, None)}}, "The limit of qc in mpc was 92 to inf and is 91 to inf."),
    ],
)
def test_a_loosened_limit_of_a_controller_fails(eventful, settings, said):
    scenario, path = eventful
    looser = scenario.controllers["mpc"].replace(**settings)
    assert said in repr(check(scenario.replace(controllers={"mpc": looser}), path))


def test_weights_scaled_by_ten_are_the_same_problem(eventful):
    scenario, path = eventful
    mpc = scenario.controllers["mpc"]
    scaled = {
        s: {n: 10 * w for n, w in mpc.settings[s].items()} for s in ("weights", "move_weights")
    }
    assert check(scenario.replace(controllers={"mpc": mpc.replace(**scaled)}), path).passed


def test_a_metric_deleted_from_the_baseline_is_noticed(eventful, tmp_path):
    scenario, path = eventful
    document = json.loads(path.read_bytes())
    del document["controllers"]["mpc"]["cost"]
    (tmp_path / "b.json").write_text(json.dumps(document))
    assert "has cost" in repr(check(scenario, tmp_path / "b.json"))


def test_a_requirement_that_cannot_be_measured_is_not_met(eventful):
    ramp = {"CA": Ramp({1: 0.1, 1.3: 0.12})}
    scenario = eventful[0].replace(setpoints=ramp, requirements={"overshoot": 100})
    assert "has no overshoot" in scenario.run().unmet[0]
    ended = eventful[0].replace(faults=[Fault("missing", 0, 4)], requirements={"violations": 0})
    assert "did not finish" in ended.run().unmet[0]


def test_a_random_schedule_is_no_change(eventful, tmp_path):
    rng = np.random.default_rng(0)
    scenario = eventful[0].replace(disturbances={"T0": lambda t: rng.normal(350, 1e-3)})
    check(scenario, tmp_path / "b.json", update=True, seeds=2, workers=1)
    assert check(scenario, tmp_path / "b.json", workers=1).passed
