import csv
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from mpcrbf import Scenario, run_trials, tune
from mpcrbf.controllers import MPC, PID

HOSTILE = ["<script>alert(1)</script>", "=SUM(A1:A9)"]


@pytest.fixture(scope="module", params=["run", "trials", "tuning"])
def result(request, scenario):
    named = scenario.replace(
        controllers=dict(zip(HOSTILE, scenario.controllers.values(), strict=True))
    )
    makers = {
        "run": named.run,
        "trials": lambda: run_trials(named, 2),
        "tuning": lambda: tune(named, candidates=3, seeds=1),
    }
    return makers[request.param]()


def test_a_page_is_self_contained_and_keeps_names_as_text(result, tmp_path):
    result.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page + result._repr_html_()
    assert "http" not in page.replace(page.partition("base64,")[2].partition('"')[0], "")
    assert all(word in page for word in ("data:image/png", "seed", "casadi", "move_weights"))


def test_csv_has_no_formula_and_json_is_strict(result, tmp_path):
    result.report(tmp_path / "r.csv", tmp_path / "r.json")
    with (tmp_path / "r.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert len({len(row) for row in rows}) == 1 < len(rows)
    assert not any(cell.startswith("=") for row in rows for cell in row)
    document = json.loads(
        (tmp_path / "r.json").read_text(encoding="utf-8"), parse_constant=pytest.fail
    )
    assert f"controller {HOSTILE[1]}" in document["settings"]


def test_the_csv_holds_the_trajectories(scenario, tmp_path):
    results = scenario.run()
    results.report(tmp_path / "r.csv")
    assert pd.read_csv(tmp_path / "r.csv")["qc"].tolist() == pytest.approx(
        results.to_frame()["qc"].tolist()
    )


def test_a_model_displays_in_a_notebook(cstr_model):
    assert all(
        part in cstr_model._repr_html_() for part in ("<table>", "CA (mol/L)", "data:image/png")
    )


def test_a_failed_write_keeps_the_old_file(scenario, tmp_path, monkeypatch):
    results = scenario.run()
    (tmp_path / "r.csv").write_text("old")
    monkeypatch.setattr(type(results), "_sheet", lambda self: (["a"], ([1 / k] for k in (1, 0))))
    with pytest.raises(ZeroDivisionError):
        results.report(tmp_path / "r.csv")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("r.csv", "old")]


def test_a_picture_is_shown_on_an_editors_own_backend(tmp_path):
    (tmp_path / "editor.py").write_text(
        "from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas\n"
        "def show(block=None): print('shown')\n"
    )
    code = "from mpcrbf.reporting.figures import picture; picture(id, (2, 2), None)"
    environment = os.environ | {"MPLBACKEND": "module://editor"}
    assert b"shown" in subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment
    )


def test_a_runaway_does_not_flatten_the_others_and_no_row_pairs_an_output_with_an_input(
    linear_plant,
):
    plant = linear_plant([[1.2, 0], [0, 0.5]], [[0.1, 0], [0, 0.5]], noise=0.01)
    none = {"u1": 0.01, "u2": 0.01}
    weak = PID(plant, kp=none, ki=none, kd=none, pairs={"u1": "y1", "u2": "y2"}, patience=999)
    results = Scenario(plant, {"mpc": MPC(plant), "weak": weak}, {"y1": 1, "y2": 1}, 80).run()
    assert np.abs(results["weak"].y).max() > 100
    assert np.ptp(results.plot().axes[0].get_ylim()) < 3
    _, outputs, inputs, *_ = results.summary().tables
    assert [row[:2] for row in outputs.rows] == [
        [y, c] for y in ("y1", "y2") for c in ("mpc", "weak")
    ]
    assert not any("travel" in title for title in outputs.header)
    assert inputs.header == ["controller", "travel of u1", "travel of u2"]
