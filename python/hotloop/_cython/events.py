"""The Python functions whose calls stand for the calls and lines of a module's machine code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

#: Each gives `None` unless a tool of that kind is listening. None of them is written in Python,
#: since that tool would then hear of it.
PROFILERS: list[Callable[[], object]] = [sys.getprofile]
TRACERS: list[Callable[[], object]] = [sys.gettrace]
if sys.version_info >= (3, 12):
    PROFILERS.append(partial(sys.monitoring.get_tool, sys.monitoring.PROFILER_ID))
    TRACERS.append(partial(sys.monitoring.get_tool, sys.monitoring.COVERAGE_ID))

#: The functions so far, by a key of the runtime's.
MADE: dict[object, FunctionType] = {}


def _placed(model: Any, file: str, name: str, number: int) -> FunctionType:
    code = model.__code__.replace(
        co_filename=file, co_name=name.rpartition(".")[2], co_qualname=name, co_firstlineno=number
    )
    return FunctionType(code, {})


def caller(file: str, name: str, number: int) -> FunctionType:
    """Return a function at this place that calls its argument."""
    return _placed(lambda body: body(), file, name, number)


def line(file: str, name: str, number: int) -> FunctionType:
    """Return a function that runs only this line."""
    return _placed(lambda: None, file, name, number)
