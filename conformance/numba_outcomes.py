"""A pytest plugin that logs each test as it starts and ends, so that a crash loses only that test.

Each line of the log is a JSON array: the test, its outcome and a message. Tests that the log
already names are not run again.
"""

from __future__ import annotations

import json
from collections.abc import Generator
from pathlib import Path

import pytest

PASSED, FAILED, SKIPPED, CRASHED = "passed", "failed", "skipped", "crashed"


def read(log: Path) -> dict[str, tuple[str, str]]:
    """Return the last outcome and message of each test."""
    lines = log.read_text().splitlines() if log.exists() else []
    return {test: (outcome, message) for test, outcome, message in map(json.loads, lines)}


def _write(item: pytest.Item, outcome: str, message: str) -> None:
    with item.config.getoption("outcomes").open("a") as log:
        print(json.dumps([item.nodeid, outcome, message]), file=log)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcomes", type=Path, required=True, help="the log")
    parser.addoption("--only", type=Path, help="a file that lists the tests to run, one a line")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    done = read(config.getoption("outcomes"))
    items[:] = [item for item in items if item.nodeid not in done]
    if only := config.getoption("only"):
        wanted = set(only.read_text().splitlines())
        items[:] = [item for item in items if item.nodeid in wanted]


def pytest_runtest_setup(item: pytest.Item) -> None:
    _write(item, CRASHED, "the process died or hung")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        _write(item, FAILED, call.excinfo.exconly() if call.excinfo else report.longreprtext)
    elif report.skipped or report.when == "call":
        _write(item, SKIPPED if report.skipped else PASSED, "")
    return report
