"""Generators and closures that are machine code, against Cython's build."""

import gc
import inspect
import sys
import types
import weakref
from pathlib import Path

import numpy as np
import pytest

from cython_oracle import cython_module
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_generators")

CASES = [
    "drive(partial_sums(np.arange(4.0), 1), *[next] * 5)",
    "partial_sums([1.0])",
    "list(wrapping(7, 0.1))",
    "drive(echo(3), next, send('a'), send('b'), next, send(1), throw(KeyError), next)",
    "drive(guarded(log := [], 1), *[next] * 5), log",
    "drive(guarded(log := [], 2), next, throw(KeyError()), current, next, close, next), log",
    "drive(guarded(log := [], 2), close, next), log",
    "next(guarded(log := [], 2)), log",
    "drive(stubborn(1), next, close, next)",
    "drive(delegating(2, log := []), *[next] * 8), log",
    "drive(delegating(2, log := []), next, throw(KeyError), state, close, state), log",
    "drive(stopping(1), next, next, next)",
    "(box := []).append(holding(box, 1)), drive(box[0], next, next)",
    "list(Countdown(3)), Countdown(3).scaled(5)(), Countdown(3).scaled(5)(x=1)",
    "(fs := counter(200))[0](), fs[0](1, twice=True), fs[1](), fs[0].__doc__, fs[0].__qualname__",
    "counter(0)[0](1, 2)",
    "list((f := nested(1)(10))(2)), list(f(3)), f.__qualname__, f(0).__qualname__",
    "factorial(10)",
    "drive(echo(1), send(1))",
    "too_soon(1)",
    "list(lazy(3, [1, 2]))",
    "list(lazy(1, [256]))",
    "folds(np.array([0.1, 0.7, 0.3]), [3, 1, 2])",
    "folds(np.array([np.nan, 0.7]), [2.0, 2])",
    "folds(np.array([]), [1])",
    "[codes(text) for text in ['', 'abc', 'a\\xe9', 'a\\u20ac', 'a\\U0001f600']]",
    "codes(None)",
    "own_variables()",
    "list(detached(2)), list(detached(9))",
    "inspect.isgeneratorfunction(echo), inspect.isgeneratorfunction(nested(1)(1))",
]


def attempt(action, *arguments):
    try:
        return action(*arguments)
    except StopIteration as stop:
        return "returned", stop.value
    except Exception as error:
        return type(error)


HELPERS = {
    "np": np,
    "inspect": inspect,
    "drive": lambda generator, *steps: [attempt(step, generator) for step in steps],
    "send": lambda value: lambda generator: generator.send(value),
    "throw": lambda error: lambda generator: generator.throw(error),
    "close": lambda generator: generator.close(),
    "current": lambda generator: sys.exc_info()[0],
    "state": lambda generator: (generator.gi_running, generator.gi_yieldfrom is None),
}


@pytest.fixture(scope="module")
def expected(pytestconfig):
    return cython_module(pytestconfig, SOURCES, "generators")


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def actual(request):
    options = module.Options(tier=request.param)
    built = module.build(SOURCES / "generators.pyx", "generators", options)
    module.execute(built.data, loaded := types.ModuleType("generators"))
    return loaded


@pytest.mark.parametrize("case", CASES)
def test_as_in_cython(expected, actual, case):
    ours, theirs = (repr(attempt(eval, case, HELPERS | vars(it))) for it in (actual, expected))
    assert ours == theirs


def test_they_are_machine_code(actual):
    assert not isinstance(actual.echo(1), types.GeneratorType)
    assert not isinstance(actual.lazy(1, []), types.GeneratorType)
    assert not isinstance(actual.counter(0)[1], types.FunctionType)


@pytest.mark.parametrize("steps", [0, 1])
def test_cycles_through_them_are_collected(actual, steps):
    class Box(list):
        pass

    box = Box()
    box += [actual.holding(box, 1), actual.Countdown(1).scaled(box)]
    for _ in range(steps):
        next(box[0])
    watcher = weakref.ref(box)
    del box
    gc.collect()
    assert watcher() is None
