"""Finding and running scenario scripts."""

import ast
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ..reporting.files import PathLike

if TYPE_CHECKING:
    from ..simulation.scenario import Scenario


class ScriptError(ValueError):
    """A user's script raised. The message points to their line."""


def bundled() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = next(f for f in (package / "scenarios", package.parent / "scenarios") if f.is_dir())
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def description(path: Path) -> str:
    """The first line of a script's docstring, read without running it."""
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def locate(name: PathLike) -> Path:
    """A script's path, or a bundled scenario's name."""
    if Path(name).is_file():
        return Path(name)
    if str(name) in bundled():
        return bundled()[str(name)]
    raise ValueError(
        f"There is no file or bundled scenario {str(name)!r}. Bundled: {', '.join(bundled())}."
    )


def load_scenario(name: PathLike) -> "Scenario":
    """Run a script and return its `scenario`. As with `python`, it can import its neighbours."""
    from ..simulation.scenario import Scenario

    path = locate(name).resolve()
    if path not in bundled().values() and str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    with blaming(path):
        names = runpy.run_path(str(path), run_name="__scenario__")
    if not isinstance(scenario := names.get("scenario"), Scenario):
        raise ValueError(f"{path} must define `scenario = Scenario(...)` at its top level.")
    return scenario.replace(script=path)


@contextmanager
def blaming(script: Path) -> Iterator[None]:
    """Turn an error that passed through the user's own files into one that names the line."""
    try:
        yield
    except ScriptError:
        raise
    except SyntaxError as error:
        where = f"{error.filename}, line {error.lineno}:\n    {(error.text or '').strip()}"
        raise ScriptError(f"{where}\nSyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:  # or a script's `exit(0)` would pass for success
        if not (where := blamed_line(error, script)):
            raise
        raise ScriptError(f"{where}\n{type(error).__name__}: {error}") from error


def blamed_line(error: BaseException, script: Path) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if _is_users(Path(frame.filename), script.resolve()):
            return f"{frame.filename}, line {frame.lineno}:\n    {frame.line}"
    return ""


def own_modules(script: Path) -> list[ModuleType]:
    """The modules that have been imported from a script's folder."""
    files = {
        module: vars(module).get("__file__")
        for module in list(sys.modules.values())
        if type(module) is ModuleType
    }
    return [
        m
        for m, file in files.items()
        if file and m.__name__ in sys.modules and _is_users(Path(file), script)
    ]


def _is_users(file: Path, script: Path) -> bool:
    package = Path(__file__).parents[1]
    theirs = (
        package,
        package.parent / "plants",
        package.parent / "controllers",
        Path(ast.__file__).parent,
    )
    installed = "site-packages" in file.parts or any(map(file.is_relative_to, theirs))
    return file == script or (file.is_relative_to(script.parent) and not installed)
