"""Keeps the tests away from the user's cache and settings, and skips those that cannot run."""

import os
import re

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("oracle")

for variable in [name for name in os.environ if name.startswith("HOTLOOP_")]:
    if not variable.startswith("HOTLOOP_TEST_"):
        del os.environ[variable]
os.environ.pop("OMP_NUM_THREADS", None)
os.environ["HOTLOOP_CACHE_DIR"] = "off"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def skip_if_a_wheel_is_missing(report):
    """`make pythons` names the requirements that have no wheel for this interpreter."""
    missing = re.findall(r"\w+", os.environ.get("HOTLOOP_TEST_MISSING", "").replace("-", "_"))
    found = report.failed and re.search(r"No module named '(\w+)", str(report.longrepr))
    if found and found[1].lower() in missing:
        report.outcome = "skipped"
        report.longrepr = report.fspath, 0, f"{found[1]} has no wheel for this Python"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_a_wheel_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_a_wheel_is_missing((yield))


@pytest.fixture(params=["first call", "optimized"])
def tier(request):
    """Wraps a new kernel so that a test runs once in each tier."""
    return (lambda kernel: kernel.optimize()) if request.param == "optimized" else (lambda k: k)
