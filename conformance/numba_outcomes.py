"""A pytest plugin that logs each test as it starts and ends, so that a crash loses only that test.

Each line of the log is a JSON array: the test, its outcome and a message. Tests that the log
already names are not run again. A file that cannot be imported is logged as one test.
"""

from __future__ import annotations

import json
import socket
import sys
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

PASSED, FAILED, SKIPPED, CRASHED = "passed", "failed", "skipped", "crashed"

_THIS_MACHINE = None, "", "localhost", "127.0.0.1", "0.0.0.0", "::1", socket.gethostname()

#: The outcome and the message of each test.
Outcomes = dict[str, tuple[str, str]]


def read(log: Path) -> Outcomes:
    """Return what the log last says of each test."""
    lines = log.read_text().splitlines() if log.exists() else []
    return {test: (outcome, message) for test, outcome, message in map(json.loads, lines)}


def forget(log: Path, keep: str | None) -> None:
    """Remove from the log all tests but those with one outcome."""
    kept = [[test, *rest] for test, rest in read(log).items() if rest[0] == keep]
    log.write_text("".join(f"{json.dumps(line)}\n" for line in kept))


def _write(node: pytest.Item | pytest.Collector, outcome: str, message: str) -> None:
    with node.config.getoption("outcomes").open("a") as log:
        print(json.dumps([node.nodeid, outcome, message]), file=log)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcomes", type=Path, required=True, help="the log")
    parser.addoption("--only", type=Path, help="a file that lists the tests to run, one a line")
    parser.addoption("--word", action="append", help="run the tests whose names have this word")
    parser.addoption("--every", type=int, default=1, help="run one test in this many")


def _refuse_downloads(event: str, arguments: tuple[Any, ...]) -> None:
    is_look_up = event in ("socket.getaddrinfo", "socket.gethostbyname")
    if is_look_up and arguments[0] not in _THIS_MACHINE:
        raise socket.gaierror(socket.EAI_NONAME, f"a test may not reach {arguments[0]}")


def pytest_configure() -> None:
    """Some tests download their data. They fail at once, and so they do with Numba."""
    sys.addaudithook(_refuse_downloads)


def _listed(config: pytest.Config) -> set[str] | None:
    only = config.getoption("only")
    return set(only.read_text().splitlines()) if only else None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    done, listed = read(config.getoption("outcomes")), _listed(config)
    words, every = config.getoption("word") or [""], config.getoption("every")

    def is_wanted(test: str) -> bool:
        is_chosen = any(word in test for word in words) if listed is None else test in listed
        return is_chosen and test not in done and zlib.crc32(test.encode()) % every == 0

    items[:] = [item for item in items if is_wanted(item.nodeid)]


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.Module):
        if not report.passed:
            _write(collector, FAILED if report.failed else SKIPPED, report.longreprtext[-2000:])
        elif collector.nodeid in (_listed(collector.config) or ()):
            _write(collector, PASSED, "")
    return report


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
        reason = str(call.excinfo.value) if call.excinfo else ""
        _write(item, SKIPPED if report.skipped else PASSED, reason)
    return report
