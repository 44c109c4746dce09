import numpy as np
import pytest

from mpcrbf import Controller, run_trials
from mpcrbf.controllers import MPC


def steady(trials):
    return trials.metrics.drop(columns="step_time")


def test_trials_summarise_the_runs_of_their_seeds(scenario):
    trials = run_trials(scenario, 5, seed=3)
    costs = [scenario.run(seed).scores["pid"]["cost"] for seed in range(3, 8)]
    assert trials.quantile(0.5)["pid"]["cost"] == np.median(costs)
    assert trials.worst_seeds["pid"] == 3 + np.argmax(costs)
    assert len({scenario.run(seed).plant.nominal_parameters[2] for seed in range(3)}) == 3


def test_results_are_identical_on_any_number_of_workers(scenario):
    assert steady(run_trials(scenario, 6, workers=2)).equals(
        steady(run_trials(scenario, 6, workers=1))
    )


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_the_same_results(scenario):
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        there = run_trials(scenario, 6, cluster=cluster.scheduler_address)
    assert steady(there).equals(steady(run_trials(scenario, 6, workers=1)))


class Flaky(Controller):
    def reset(self, y, u):
        self.u, self.doomed = u, y[0] > 0.1

    def step(self, y, setpoint, **_):
        return 1 / 0 if self.doomed else self.u


def test_a_trial_that_raises_is_counted_and_shown_and_the_others_go_on(
    scenario, cstr_model, tmp_path
):
    trials = run_trials(
        scenario.replace(controllers={"flaky": Flaky(), "mpc": MPC(cstr_model)}), 10
    )
    assert 0 < len(trials.failures["flaky"]) < 10
    assert not trials.failures["mpc"]
    assert trials.worst_seeds["flaky"] in trials.failures["flaky"]
    assert "ZeroDivisionError" in repr(trials)
    assert len(trials.plot(tmp_path / "fan.png").axes[0].collections) == 4


def test_requirements_are_judged_on_the_worst_trial(scenario):
    strict = scenario.replace(requirements={"failed_solves": 0, "pid": {"violations": 0}})
    (message,) = run_trials(strict, 3).unmet
    assert message.startswith("Requirement not met: pid has violations")
    with pytest.raises(ValueError, match=r"Unknown metric 'overshot'.*'overshoot'"):
        scenario.replace(requirements={"overshot": 5})
