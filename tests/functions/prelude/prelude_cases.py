"""Runs a line of Python in both tiers and in the interpreter, and compares what happens.

A case is statements and a last expression, separated by `;`. Its free variables come from
`VALUES`. Results, changes to those values and the classes of exceptions must agree. `A ==> B`
compares compiled A with interpreted B, and `A ==> SomeError` names the exception that A raises.
"""

import ast
import bisect
import cmath
import copy
import functools
import heapq
import linecache
import math
import random
import warnings
from unittest import mock

import numpy as np
import pytest
from scipy import special

import hotloop
import hotloop.extending
from hotloop import _prelude
from hotloop.experimental import jitclass
from support import assert_identical

nan, inf = np.nan, np.inf
_rng = np.random.default_rng(0)
_m = _rng.normal(size=(3, 4))
_square = _rng.normal(size=(3, 3))

VALUES = {
    "x": np.array([0.5, -1.25, 3.0, 2.5, -0.75, 3.0]),
    "y": np.array([1.5, 0.25, -2.0, 2.5, 4.0, 0.0]),
    "up": np.array([-1.0, 0.5, 0.5, 2.0, 3.0]),
    "odd": np.array([1.0, nan, -inf, 0.0, inf, -2.5, nan]),
    "gaps": np.array([[1.0, nan, 3.0], [nan, nan, -2.0], [4.0, 0.5, 8.0]]),
    "empty": np.empty(0),
    "flat": np.empty((0, 3)),
    "f4": np.array([0.5, -1.25, 3.0, 2.75], np.float32),
    "i": np.array([3, 0, 2, 2, 5, 1]),
    "i1": np.array([100, -128, 127, 0, 7], np.int8),
    "u1": np.array([200, 3, 255, 0], np.uint8),
    "u8": np.array([2**63 + 5, 3, 2**64 - 1, 1], np.uint64),
    "b": np.array([True, False, True, True, False, False]),
    "z": np.array([1 + 2j, -0.5 + 0.25j, 1 - 3j, 0.5j]),
    "m": _m,
    "mf": np.asfortranarray(_m),
    "ma": _rng.normal(size=(6, 9))[::2, 7::-2],
    "mi": np.array([[3, 1, 2, 1], [0, 5, 4, 4], [2, 2, 7, 0]]),
    "t": _rng.normal(size=(2, 3, 4)),
    "sq": _square,
    "spd": _square @ _square.T + np.eye(3),
    "sz": _square + 1j * _rng.normal(size=(3, 3)),
    "v": np.array([1.0, -2.0, 0.5]),
    "long": _rng.normal(size=300).round(1),
    "n": 3,
    "k": -2,
    "big": 300,
    "r": 2.5,
    "c": 0.5 - 1.5j,
    "records": np.array([(1, 0.5), (2, 1.5)], [("id", "i4"), ("weight", "f8")]),
    "rng": _rng,
    "line": " \tStraße ΟΔΟΣ, a\r\nb\n",
    "data": b"ab \xff\0'c",
    "days": np.array(["2024-02-29", "NaT", "1899-12-31"], "datetime64[D]"),
    "items": [3, 1, 4, 1, 5, 9, 2, 6],
}
_MODULES = [bisect, cmath, functools, heapq, hotloop, math, random]
_GLOBALS = {module.__name__: module for module in _MODULES} | {"np": np, "nan": nan, "inf": inf}
_GLOBALS["special"] = special
_ERRORS = {"LinAlgError": np.linalg.LinAlgError}
#: What `names_called` gives for each case that has been compiled.
_CALLED = {}


@jitclass
class Squares:
    """A loop can only index it."""

    count: int

    def __init__(self, count):
        self.count = count

    def __getitem__(self, position):
        return range(self.count)[position] ** 2


@jitclass
class Halves:
    """It is its own iterator."""

    value: int

    def __init__(self, value):
        self.value = value

    def __iter__(self):
        return self

    def __next__(self):
        if self.value == 0:
            raise StopIteration
        self.value //= 2
        return self.value


_GLOBALS.update(Squares=Squares, Halves=Halves)


def twister(seed):
    """CPython's generator, in the state that `random.seed` gives in compiled code."""
    generator = random.Random()
    generator.setstate((3, (*np.random.RandomState(seed).get_state()[1].tolist(), 624), None))
    return generator


def function_of(case, parameters=None):
    """Return the case as a function whose source can be found, and the names of its parameters."""
    tree = ast.parse(case.strip())
    *statements, result = map(ast.unparse, tree.body)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names = parameters or sorted(used & VALUES.keys())
    lines = [f"def case({', '.join(names)}):", *statements, f"return {result}"]
    source, filename = "\n    ".join(lines) + "\n", f"<case {hash(case)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    scope = dict(_GLOBALS, twister=twister, __name__=__name__)
    exec(compile(source, filename, "exec"), scope)
    return scope["case"], names


def _fresh(value):
    if isinstance(value, np.ndarray) and not value.flags.forc:
        spaced = np.empty([2 * extent for extent in value.shape])[::2, ::-2]
        spaced[...] = value
        return spaced
    return copy.deepcopy(value)


def _outcome(function, names):
    arguments = {name: _fresh(VALUES[name]) for name in names}
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(**arguments), arguments
    except hotloop.CompileError:
        raise
    except Exception as error:
        return error, arguments


def assert_same(got, wanted, tolerance=1e-12):
    if isinstance(wanted, tuple | list):
        assert isinstance(got, tuple if isinstance(wanted, tuple) else list), got
        assert len(got) == len(wanted), (got, wanted)
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(wanted, np.ndarray | np.number | np.bool_ | int | float | complex):
        actual, expected = np.asarray(got), np.asarray(wanted)
        assert actual.shape == expected.shape
        if expected.ndim:
            assert actual.dtype == expected.dtype
        assert actual.dtype.kind.replace("u", "i") == expected.dtype.kind.replace("u", "i")
        if expected.dtype.kind in "fc":
            tolerance = max(tolerance, 50 * np.finfo(expected.dtype).eps)
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
    elif isinstance(wanted, np.random.Generator):
        assert got.bit_generator.state == wanted.bit_generator.state
    else:
        assert got == wanted


def check(case):
    source, _, reference = (part.strip() for part in case.partition("==>"))
    function, names = function_of(source)
    compiled = hotloop.njit(function)
    if reference == "CompileError":
        with pytest.raises(hotloop.CompileError):
            _outcome(compiled, names)
        return
    if reference.endswith("Error"):
        expected = eval(reference, dict(_ERRORS))(), {}
    else:
        expected = _outcome(*function_of(reference or source))
    baseline = _first_outcome(case, compiled, names)
    _assert_same_outcome(baseline, expected)
    optimised = _outcome(compiled.optimize(), names)
    _assert_same_outcome(optimised, expected)
    assert_identical(optimised[0], baseline[0])


def _assert_same_outcome(outcome, expected):
    (got, after), (wanted, expected_after) = outcome, expected
    if isinstance(wanted, Exception):
        assert isinstance(got, type(wanted)), f"{got!r} is not {wanted!r}"
    elif isinstance(got, Exception):
        raise got
    else:
        assert_same(got, wanted)
        for name in after.keys() & expected_after.keys():
            assert_same(after[name], expected_after[name])


def _first_outcome(case, compiled, names):
    with mock.patch.object(_prelude, "find", wraps=_prelude.find) as find:
        outcome = _outcome(compiled, names)
    has_returned = not isinstance(outcome[0], Exception)
    _CALLED[case] = {call.args[0] for call in find.call_args_list if has_returned}
    return outcome


def names_called(case):
    """The library's names that the compiler looked up for a case, if that ran to its end."""
    if case not in _CALLED and not case.endswith("Error"):
        function, names = function_of(case.partition("==>")[0])
        _first_outcome(case, hotloop.njit(function), names)
    return _CALLED.get(case, set())
