"""Runs the manual's code blocks, page by page, in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import mpcrbf
from mpcrbf import cli, controllers, plants

ROOT = Path(__file__).parents[1]
AND_THEN = """
results.report("run.html")
controllers["pid"].export_c(".")
import mpcrbf.plants, mpcrbf.cli
print(mpcrbf.plants.__file__)
mpcrbf.cli.app(["list"])
"""


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def python(arguments, folder, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def command(line, folder, monkeypatch):
    program, *arguments = words = shlex.split(line, comments=True)
    if program == "pytest":
        python(["-m", "pytest", "-p", "no:xdist", "-p", "no:hypothesispytest", *arguments], folder)
        return
    assert program == "mpcrbf"
    monkeypatch.setattr(sys, "argv", words)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SystemExit) as ended:
        cli.main()
    assert not ended.value.code


@pytest.mark.parametrize(
    "page",
    [p for p in sorted((ROOT / "docs").glob("*.md")) if blocks(p)],
    ids=lambda page: page.name,
)
def test_every_code_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for language, code in blocks(page):
        assert language in ("python", "bash", "text", "csv")
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "bash":
            for line in code.splitlines():
                command(line, tmp_path, monkeypatch)


def test_the_readme_runs_against_the_built_wheel_with_warnings_as_errors(tmp_path):
    python(["-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path)], ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist()} == {
            "mpcrbf",
            f"mpcrbf-{mpcrbf.__version__}.dist-info",
        }
        wheel.extractall(installed := tmp_path / "installed")
    (tmp_path / "plants.py").write_text("raise ImportError('a file of the user')")
    strict = {"PYTHONPATH": str(installed), "PYTHONWARNINGS": "error"}
    (example,) = [code for language, code in blocks(ROOT / "README.md") if language == "python"]
    printed = python(["-c", example + AND_THEN], tmp_path, **strict)
    assert "IAE" in printed
    assert str(installed) in printed
    assert "van_de_vusse" in printed
    assert all((tmp_path / name).exists() for name in ("run.png", "run.html", "controller.c"))


def test_every_public_name_is_in_the_api_page():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [
        n for n in (*mpcrbf.__all__, *controllers.__all__, *plants.__all__) if f"`{n}`" not in page
    ] == []
    assert all(getattr(mpcrbf, name) for name in mpcrbf.__all__)
