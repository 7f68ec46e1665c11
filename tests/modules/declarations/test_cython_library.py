"""hotloop's own `.pxd` files, against Cython's and NumPy's and against the headers."""

import array
import datetime
import re
import subprocess
import sys
import time
import types
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

from cython_oracle import cython_module
from hotloop._cython import module

HERE = Path(__file__).parent
SOURCES = HERE / "cython_library"
LIBRARY = HERE.parents[2] / "crates/cython/src/library"


def test_the_declarations():
    script = [sys.executable, HERE / "library_declarations.py"]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[-2]) > 1000


def test_each_macro_is_compared():
    texts = [path.read_text() for path in LIBRARY.glob("*.pxd") if path.stem != "view"]
    macros = re.findall(r"^cdef inline [^(]*\b([^\W_]\w*)\(", "".join(texts), re.M)
    assert set(macros) - set(re.findall(r"\w+", (SOURCES / "macros.pyx").read_text())) == set()


class Moment(datetime.datetime):
    year = hour = tzinfo = property(lambda _: 1 / 0)


class Numbers(array.array):
    pass


MOMENT = (2024, 2, 29, 23, 58, 57, 999_998)
GRID = np.arange(6.0).reshape(2, 3)
CONTAINERS = [list, tuple, dict, set, frozenset, bytes, bytearray, str, int, float, complex]
OBJECTS = [
    *[None, True, slice(1), memoryview(b""), int, datetime.datetime_CAPI, datetime.UTC],
    *[kind() for kind in CONTAINERS],
    *[type("Derived", (kind,), {})() for kind in CONTAINERS],
    *[mock.Mock(spec=kind) for kind in [*CONTAINERS, np.ndarray, np.float64, datetime.date]],
    *[datetime.date.min, datetime.time(), datetime.timedelta(), Moment(*MOMENT), datetime.tzinfo()],
    *[GRID, np.array(1), GRID.view(np.recarray), GRID.dtype, np.int8(1), np.float64(1)],
    *[np.datetime64(1, "D"), np.timedelta64(1, "s"), type("PyCapsule", (), {})()],
]
DTYPES = [*"?bBhHiIlLqQefdgFDO", ">i4", "S2", "U2", "M8[D]", "m8[ns]", "i1,f8", "T"]
ARRAYS = [np.ones(2, dtype) for dtype in [*DTYPES, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16]]
ARRAYS += [GRID, GRID.T, GRID[:, ::2], np.array(1.5), np.broadcast_to(1, (2, 2))]


def each(function, *arguments):
    return [(function, lambda given=given: [given]) for given in arguments]


CASES = [
    *each("checks", *OBJECTS),
    ("sequences", lambda: [[1, 2], (3, 4, 5), b"ab", bytearray(b"c"), "a€", 1.5]),
    *[("item", lambda index=index: [[1, 2], index]) for index in (1, -1, 2)],
    ("after_an_error", list),
    *[("new_reference", lambda key=key: [{1: []}, key]) for key in (1, 2, [])],
    ("arrays", lambda: [Numbers("i", [1, 2]), array.array("i", [3, 4])]),
    ("arrays", lambda: [array.array("i", [1, 2]), array.array("f", [3, 4])]),
    *each("dates", datetime.date.max, Moment(*MOMENT)),
    *each("times", datetime.time.max, datetime.time(1, 2, 3, 4, datetime.UTC, fold=1)),
    *each("datetimes", Moment(*MOMENT), Moment(*MOMENT, datetime.UTC, fold=1)),
    *each("deltas", datetime.timedelta.max, datetime.timedelta(-3, 5, 7)),
    *[("new_times", lambda it=it: it) for it in ([2, None], [2, datetime.UTC], [13, None], [2, 1])],
    *each("classify", 0.0, -0.0, 1e-310, 1e-40, -1.5, np.inf, -np.inf, np.nan),
    *each("numbers", -3, 3),
    ("locks", list),
    *each("describe", *ARRAYS),
    ("change", lambda: [np.zeros((2, 2, 2), np.int16)]),
    *[
        ("convert", lambda it=(given, kind, flags): it)
        for given in (GRID, GRID.T)
        for kind, flags in [(12, 0), (12, 0x20), (12, 0x22), (5, 0), (14, 1)]
    ],
    *each("allocate", 5, 17),
    *each("moment", np.datetime64(3, "D"), np.timedelta64(-4, "ns")),
    *each("walk", GRID, GRID.T, GRID[0, ::2]),
    ("walk_together", lambda: [GRID, GRID[:, :1]]),
]


@pytest.fixture(scope="module")
def expected(pytestconfig):
    return cython_module(pytestconfig, SOURCES, "macros")


@pytest.fixture(scope="module")
def actual():
    built = module.build(SOURCES / "macros.pyx", "macros", module.Options(tier="baseline"))
    module.execute(built.data, loaded := types.ModuleType("macros"))
    return loaded


def outcome(function, arguments):
    try:
        return repr(function(*arguments))
    except Exception as error:
        return type(error)


@pytest.mark.parametrize(("name", "arguments"), CASES, ids=[name for name, _ in CASES])
def test_a_macro_does_what_the_header_does(expected, actual, name, arguments):
    ours, theirs = (outcome(getattr(it, name), arguments()) for it in (actual, expected))
    assert ours == theirs


def test_the_clocks_are_those_of_python(actual):
    clocks = [clock for clock in (time.time, time.monotonic, time.perf_counter) for _ in range(2)]
    before, read, after = [it() for it in clocks], actual.read_clocks(), [it() for it in clocks]
    assert all(a - 1e-6 <= b <= c + 1e-6 for a, b, c in zip(before, read, after, strict=True))
