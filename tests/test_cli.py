import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from mpcrbf import cli, load_model, read_data
from mpcrbf.controllers import MPC
from mpcrbf.workbench.scripts import bundled

PLANTS = """
from mpcrbf import EquationPlant, Signal

class Tank(EquationPlant):
    states, outputs = [Signal("h")], [Signal("h", noise=0.01)]
    inputs = [Signal("q", limits=(-2, 2))]

    def derivatives(self, v):
        return [(v.q - v.h) / 5]
"""
SCRIPT = """
from my_plants import Tank
from mpcrbf import Scenario
from mpcrbf.controllers import MPC

scenario = Scenario(Tank(), {"mpc": MPC(Tank(), move_weights={"q": 0.1})}, {"h": 1}, 30)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command line in a folder with a user's script, and gives its status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my_plants", raising=False)
    (tmp_path / "my_plants.py").write_text(PLANTS)
    (tmp_path / "tank.py").write_text(SCRIPT)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["mpcrbf", *line.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


def test_list_describes_every_bundled_scenario(command):
    lines = command("list")[1].splitlines()[2:]
    assert [line.split()[0] for line in lines] == list(bundled())
    assert all(line.endswith(".") for line in lines)


@pytest.mark.parametrize(
    ("line", "stem"),
    [
        ("run tank.py", "tank"),
        ("run tank.py --trials 4 --workers 2", "tank-trials"),
        ("tune tank.py --candidates 6 --require travel=9 --range horizon=3:9", "tank-tuning"),
    ],
)
def test_a_users_script_gives_a_table_and_files_and_no_progress_bar(command, tmp_path, line, stem):
    status, text = command(f"{line} --out results")
    assert (status, "IAE" in text, "\x1b" in text) == (0, True, False)
    assert {p.name for p in (tmp_path / "results").glob(f"{stem}.*")} == {
        f"{stem}.{k}" for k in ("png", "html", "csv", "json")
    }


def test_check_records_passes_and_fails(command, tmp_path):
    assert command("check tank.py")[0] == 1
    assert command("check tank.py --update")[0] == 0
    assert (tmp_path / "tank.baseline.json").stat().st_size < 1000
    assert command("check tank.py")[0] == 0
    (tmp_path / "tank.py").write_text(SCRIPT.replace("0.1", "30"))
    status, text = command("check tank.py")
    assert (status, "Worse than" in text) == (1, True)


def test_an_unmet_requirement_exits_with_1(command, tmp_path):
    (tmp_path / "tank.py").write_text(SCRIPT.replace(", 30)", ', 30, requirements={"iae": 0.01})'))
    assert command("run tank.py")[0] == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("tank.py", '{"h": 1}', '{"level": 1}', ["tank.py, line 6", "Known: 'h'"]),
        ("tank.py", ", 30)", ", 30", ["tank.py, line 6", "SyntaxError"]),
        ("tank.py", "scenario =", "other =", ["must define `scenario"]),
        ("my_plants.py", "v.q -", "v.flow -", ["my_plants.py, line 9", "Known: h, q"]),
    ],
)
def test_an_error_in_a_script_points_to_its_line(command, tmp_path, file, old, new, expected):
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    status, text = command("run tank.py")
    assert status == 2
    assert all(part in text for part in expected)
    assert "Traceback" not in text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run cstrr", "Bundled: "),
        ("tune tank.py --require overshoot", "like overshoot=5"),
        ("identify none.csv --inputs a --outputs b", "none.csv"),
    ],
)
def test_bad_usage_exits_with_2(command, line, expected):
    status, text = command(line)
    assert (status, expected in text) == (2, True)


def test_identify_saves_a_model_and_its_validation(command, tmp_path, arx_data):
    arx_data([0, 0.2], [1, -0.8], 400).to_frame().to_csv(tmp_path / "log.csv", sep=";", decimal=",")
    assert command("identify log.csv --inputs U --outputs 2 --time time --populations 1")[0] == 0
    assert load_model(tmp_path / "mpcrbf-out" / "log.model.json").outputs == ("y",)
    assert (tmp_path / "mpcrbf-out" / "log-validation.png").exists()


def test_the_pytest_fixture_and_its_update_flag(command, tmp_path):
    (tmp_path / "test_tank.py").write_text(
        SCRIPT + "def test_it(check_scenario):\n    check_scenario(scenario, seeds=2)\n"
    )
    statuses = [
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *flags], capture_output=True
        ).returncode
        for flags in ([], ["--mpcrbf-update"], [])
    ]
    assert statuses == [1, 0, 0]
    assert (tmp_path / "test_tank.test_it.baseline.json").exists()


@pytest.mark.slow
def test_a_real_record_gives_a_model_that_drives_mpc(command, shared_data, tmp_path):
    record = shutil.copy(shared_data / "cascaded_tanks.csv", tmp_path)
    assert command("identify cascaded_tanks.csv --inputs uEst --outputs yEst --dt 4")[0] == 0
    model, test = (
        load_model("mpcrbf-out/cascaded_tanks.model.json"),
        read_data(record, ["uVal"], ["yVal"], dt=4),
    )
    assert np.sqrt(np.mean((model.simulate(test, 50) - test.y)[50:] ** 2)) < 0.5
    mpc = MPC(model)
    mpc.reset([5.5], [2.8])
    assert mpc.step([5.5], {"yEst": 7})[0] > 3


@pytest.mark.parametrize("more", ["", " --trials 2 --workers 1"])
def test_a_controller_that_gives_up_fails_the_run(command, tmp_path, more):
    script = SCRIPT.replace("import Scenario", "import Fault, Scenario")
    script = script.replace("0.1})", "0.1}, oracle=False)")
    (tmp_path / "tank.py").write_text(
        script.replace(", 30)", ', 60, faults=[Fault("missing", 2, 50)])')
    )
    status, text = command("run tank.py" + more)
    assert (status, "gave up" in text) == (1, True)


@pytest.mark.parametrize("name", ["tank.json", "tank.csv", "tank.png"])
def test_a_command_replaces_its_own_files_and_never_a_users(command, tmp_path, name):
    assert command("run tank.py --out .")[0] == command("run tank.py --out . --seed 1")[0] == 0
    (tmp_path / name).write_text('{"mine": 1}')
    before = {path: path.read_bytes() for path in tmp_path.glob("tank.*")}
    status, text = command("run tank.py --out .")
    assert (status, name in text, "--out" in text) == (2, True, True)
    assert {path: path.read_bytes() for path in tmp_path.glob("tank.*")} == before


def test_files_whose_report_has_no_digests_are_left_alone(command, tmp_path):
    command("run tank.py --out .")
    report = json.loads((tmp_path / "tank.json").read_bytes())
    del report["files"]
    (tmp_path / "tank.json").write_text(json.dumps(report))
    status, text = command("run tank.py --out .")
    assert (status, "tank.png" in text) == (2, True)


def test_a_script_that_exits_is_no_success(command, tmp_path):
    (tmp_path / "tank.py").write_text("raise SystemExit(0)")
    assert command("check tank.py")[0] == 2


def test_check_reports_to_a_folder_only_if_it_is_given_one(command, tmp_path):
    assert command("check tank.py --update --seeds 2")[0] == 0
    assert not (tmp_path / "mpcrbf-out").exists()
    (tmp_path / "tank.py").write_text(SCRIPT.replace("0.1", "100"))
    assert command("check tank.py --out reports")[0] == 1
    report = json.loads((tmp_path / "reports" / "tank-check.json").read_text())
    assert not report["passed"]
    assert "iae" in [row["metric"] for row in report["worse"]]


def test_export_takes_a_scenario(command, tmp_path):
    assert command("export tank.py --name tank --out c")[0] == 0
    assert "TANK_Y_h" in (tmp_path / "c" / "tank.h").read_text()
    status, text = command("export tank.py --controller pid")
    assert (status, "Known: 'mpc'" in text) == (2, True)


def test_a_tuned_controller_is_saved(command):
    assert command("tune tank.py --candidates 8 --seeds 1")[0] == 0
    status, text = command("export mpcrbf-out/tank-tuned.controller.json")
    assert (status, "Do that in a scenario script" in text) == (2, True)
