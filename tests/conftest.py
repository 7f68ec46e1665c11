"""Keeps the tests away from the user's cache and settings."""

import os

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


@pytest.fixture(params=["first call", "optimized"])
def tier(request):
    """Wraps a new kernel so that a test runs once in each tier."""
    return (lambda kernel: kernel.optimize()) if request.param == "optimized" else (lambda k: k)
