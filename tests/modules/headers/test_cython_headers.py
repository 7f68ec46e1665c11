"""What `cdef extern` blocks declare, against Cython's build with the same header."""

import types
from pathlib import Path

import pytest

from cython_oracle import cython_module
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_headers")

USES = [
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
LOOSE = [
    ("typedefs", 200, 0, 2**40, 7),
    ("typedefs", 3, 2**63, -5, 2**32 - 1),
    ("function_pointers", 2**40 + 3),
    ("pointees",),
    ("fractions",),
    ("macro_types", 7, 2**32 - 2),
    ("macro_places", 2**40),
    ("macro_in_closure",),
    ("macro_texts", 2**40),
]
MODULES = {"uses": USES, "loose": LOOSE}
CASES = [(name, *case) for name, cases in MODULES.items() for case in cases]


@pytest.fixture(scope="module")
def expected(pytestconfig):
    loaded = {name: cython_module(pytestconfig, SOURCES, name) for name in MODULES}
    return [outcome(loaded[name], *case) for name, *case in CASES]


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def actual(request):
    """The optimised tier inlines the wrappers if clang is installed."""
    loaded = {name: types.ModuleType(name) for name in MODULES}
    for name in MODULES:
        built = module.build(SOURCES / f"{name}.pyx", name, module.Options(tier=request.param))
        module.execute(built.data, loaded[name])
    return [outcome(loaded[name], *case) for name, *case in CASES]


def outcome(loaded, name, *arguments):
    try:
        result = getattr(loaded, name)(*arguments)
    except Exception as error:
        return type(error)
    return repr(list(result) if name == "interpreted" else result)


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[1] for case in CASES])
def test_as_in_cython(expected, actual, number):
    assert actual[number] == expected[number]
