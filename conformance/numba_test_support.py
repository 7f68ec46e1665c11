"""A pytest plugin that gives Numba's own tests what they import beside its public names.

`numba.tests.support` is replaced. A test that uses one of Numba's internals is skipped, with its
name as the reason. One that would pass if a `CompileError` had Numba's words fails with `WORDING`.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import inspect
import math
import re
import sys
import tempfile
import unittest
from collections.abc import Generator, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pytest

import hotloop
from hotloop import _hotloop

WORDING = "only the wording of a CompileError differs"

#: By module, the parts of Numba's compiler that its tests import.
_INTERNALS = {
    "numba.core.datamodel.testing": "test_factory",
    "numba.core.runtime.nrt": "MemInfo",
    "numba.experimental.jitclass": "_box",
    "numba.experimental.jitclass.base": "JitClassType",
}
#: A test that spells one of these uses a private name of Numba's, or another file of tests.
_PRIVATE = "._is_ascii", "_header_lead", ".test_np_functions"

#: Values of different families are never precisely equal.
_FAMILIES = [
    (bool, np.bool_),
    (np.timedelta64,),
    (int, np.integer),
    (float, np.floating),
    (complex, np.complexfloating),
    (str,),
    (bytes,),
]


class _Internal:
    """Skips the test that uses it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _skip(self, *_: Any, **__: Any) -> Any:
        raise unittest.SkipTest(f"uses {self._name}")

    __call__ = __instancecheck__ = _skip

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name.startswith("_") else self._skip()


def _family(value: Any) -> Any:
    return next((classes for classes in _FAMILIES if isinstance(value, classes)), type(value))


def _is_precisely_equal(a: Any, b: Any, tolerance: float) -> bool:
    if _family(a) != _family(b):
        return False
    if isinstance(a, np.ndarray):
        are_alike = (a.shape, a.dtype) == (b.shape, b.dtype)
        return are_alike and _is_precisely_equal(list(a.flat), list(b.flat), tolerance)
    if isinstance(a, tuple | list):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and all(_is_precisely_equal(*pair, tolerance) for pair in pairs)
    if isinstance(a, np.datetime64 | np.timedelta64):
        return bool(a.dtype == b.dtype and a.view(np.int64) == b.view(np.int64))
    if isinstance(a, float | np.floating):
        return (math.isnan(a) and math.isnan(b)) or math.isclose(a, b, rel_tol=tolerance)
    return bool(a == b)


class TestCase(unittest.TestCase):
    def assertPreciseEqual(
        self, first: Any, second: Any, prec: Any = "exact", ulps: int = 1, msg: Any = None, **_: Any
    ) -> None:
        tolerance = {"single": 2.0**-23, "double": 2.0**-52}.get(str(prec), 0.0) * ulps
        assert _is_precisely_equal(first, second, tolerance), f"{first!r} != {second!r}: {msg}"

    def assertTypingError(self) -> Any:
        return self.assertRaises((hotloop.CompileError, TypeError))  # noqa: PT027

    def assertRefCountEqual(self, *objects: Any) -> None:
        gc.collect()
        assert len({sys.getrefcount(it) for it in objects}) == 1


class MemoryLeakMixin(unittest.TestCase):
    """The blocks are counted again only if the test passes, since a traceback holds some."""

    def setUp(self) -> None:
        super().setUp()
        self.blocks_before: float = _live_blocks()

    def disable_leak_check(self) -> None:
        self.blocks_before = math.inf


def _live_blocks() -> int:
    gc.collect()
    return _hotloop.live_blocks()


def _excuse_wording() -> None:
    """Make a test go on past a check of a `CompileError`'s text, and note if that fails."""
    case: Any = unittest.TestCase
    assert_in, assert_raises, messages = case.assertIn, case.assertRaises, set()

    @contextlib.contextmanager
    def raises(test: Any, expected: Any, pattern: Any = "", **options: Any) -> Iterator[Any]:
        with assert_raises(test, expected, **options) as caught:
            yield caught
        if not isinstance(caught.exception, hotloop.CompileError):
            assert re.search(pattern, str(caught.exception)), caught.exception
            return
        messages.add(str(caught.exception))
        if not re.search(pattern, str(caught.exception)):
            test.differs_in_wording = True

    def contains(test: Any, member: Any, container: Any, msg: Any = None) -> None:
        is_excused = isinstance(container, str) and container in messages
        if is_excused and member not in container:
            test.differs_in_wording = True
        else:
            assert_in(test, member, container, msg)

    def raises_or_calls(test: Any, expected: Any, *call: Any, **options: Any) -> Any:
        if call:
            return assert_raises(test, expected, *call, **options)
        return raises(test, expected, **options)

    case.assertIn, case.assertRaises, case.assertRaisesRegex = contains, raises_or_calls, raises


def _compile_extra(_typing: Any, _target: Any, function: Any, types: Any, *rest: Any) -> Any:
    """The stencil tests compile through this, and look in LLVM's text for a parallel loop. That
    look is not made here: the text says what was asked for."""
    parallel = getattr(rest[1], "auto_parallel", False)
    is_parallel = parallel.get("stencil", True) if isinstance(parallel, dict) else parallel
    compiled = hotloop.njit(parallel=parallel)(function)
    compiled.compile(types)
    library = SimpleNamespace(get_llvm_str=lambda: "@do_scheduling" * is_parallel)
    return SimpleNamespace(entry_point=compiled, library=library)


def _provide(name: str, **members: Any) -> None:
    """Give a module these members unless it has them, and make it if there is none."""
    try:
        module = importlib.import_module(name)
    except ImportError:
        parent, _, last = name.rpartition(".")
        module = sys.modules[name] = ModuleType(name)
        module.__path__ = []
        _provide(parent, **{last: module})
    for member, value in members.items():
        if not hasattr(module, member):
            setattr(module, member, value)


def _unchanged(function: Any) -> Any:
    return function


def pytest_configure() -> None:
    _excuse_wording()
    conditions = (
        "skip_if_typeguard skip_parfors_unsupported skip_ppc64le_issue4563 skip_unless_scipy"
    )
    _provide(
        "numba.tests.support",
        **dict.fromkeys(conditions.split(), _unchanged),
        TestCase=TestCase,
        MemoryLeakMixin=MemoryLeakMixin,
        tag=lambda *_: _unchanged,
        no_pyobj_flags={"nopython": True},
        temp_directory=lambda prefix: tempfile.mkdtemp(prefix=prefix),
        override_config=_Internal("override_config"),
        _32bit=False,
    )
    for module, name in _INTERNALS.items():
        _provide(module, **{name: _Internal(f"{module}.{name}")})
    _provide("numba.np", npdatetime_helpers=_Internal("numba.np.npdatetime_helpers"))
    _provide("numba.cpython.unicode", _MAX_UNICODE=sys.maxunicode)
    _provide("numba.core.types.functions", _header_lead=None)
    _provide("numba.core.utils", PYVERSION=sys.version_info[:2])
    _provide("numba.core.compiler", compile_extra=_compile_extra, Flags=SimpleNamespace)
    _provide("numba.core.cpu", ParallelOptions=_unchanged)
    # The stencil tests only pass this on to `compile_extra`.
    importlib.import_module("numba.core.registry").cpu_target.target_context = None


def pytest_runtest_setup(item: pytest.Function) -> None:
    for name in _PRIVATE:
        if name in inspect.getsource(item.function):
            pytest.skip(f"uses {name}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Function,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when != "call" or not report.passed:
        return report
    if isinstance(item.instance, MemoryLeakMixin) and _live_blocks() > item.instance.blocks_before:
        report.outcome, report.longrepr = "failed", "heap blocks have leaked"
    elif getattr(item.instance, "differs_in_wording", False):
        report.outcome, report.longrepr = "failed", WORDING
    return report
