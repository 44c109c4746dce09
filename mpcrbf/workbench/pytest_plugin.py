"""The `check_scenario` fixture, and `--mpcrbf-update` to record its baselines."""

from __future__ import annotations  # every pytest loads this, and version 6 lacks these types

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--mpcrbf-update", action="store_true", help="Record mpcrbf baselines.")


@pytest.fixture
def check_scenario(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Call it with a script's path or a `Scenario`. It fails the test if control has got worse.

    A `Scenario`'s baseline stands beside the test's file, under the test's name.
    """
    from ..simulation.scenario import Scenario
    from .regression import check

    calls = 0

    def run(scenario: Any, baseline: Any = None, **settings: Any) -> None:
        nonlocal calls
        calls += 1
        if baseline is None and isinstance(scenario, Scenario):
            test = quote(request.node.nodeid.partition("::")[2].replace("::", "."), safe="[]")
            baseline = request.path.with_suffix(f".{test}{f'.{calls}' * (calls > 1)}.baseline.json")
        result = check(
            scenario, baseline, update=request.config.getoption("--mpcrbf-update"), **settings
        )
        if not result.passed:
            pytest.fail(repr(result), pytrace=False)

    return run
