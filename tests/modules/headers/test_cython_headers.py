"""What `cdef extern` blocks declare, against Cython's build with the same header."""

import types
from pathlib import Path

import pytest

from cython_oracle import cython_module
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_headers")

CASES = [
    ("typedefs", 3, -5, 0.5, []),
    ("typedefs", 2**40, 100, -2.0, [0]),
    ("typedefs", -1, 0, 0, 0),
    ("typedefs", 0, 200, 0, 0),
    ("constants", -1),
    ("constants", 2),
    ("variables",),
    ("fields", 2**35 + 1),
    ("calls", 2**31 + 5, 0.3),
    ("calls", -3, 1e100),
    ("by_value", {"x": 1, "y": 2, "tag": 3}, 0.1 + 2j),
    ("raises", False),
    ("raises", True),
    ("callbacks",),
    ("interpreted",),
    ("scaled", 3),
    ("python_api", 1 - 2j, "€"),
]


@pytest.fixture(scope="module")
def expected(pytestconfig):
    loaded = cython_module(pytestconfig, SOURCES, "uses")
    return [outcome(loaded, *case) for case in CASES]


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def actual(request):
    built = module.build(SOURCES / "uses.pyx", "uses", module.Options(tier=request.param))
    module.execute(built.data, loaded := types.ModuleType("uses"))
    return [outcome(loaded, *case) for case in CASES]


def outcome(loaded, name, *arguments):
    try:
        result = getattr(loaded, name)(*arguments)
    except Exception as error:
        return type(error)
    return repr(list(result) if name == "interpreted" else result)


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[0] for case in CASES])
def test_as_in_cython(expected, actual, number):
    assert actual[number] == expected[number]
