"""The Python functions whose calls stand for the calls and lines of a module's machine code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import CodeType, FrameType, FunctionType

#: Each gives `None` unless a tool of that kind is listening. None of them is written in Python,
#: since that tool would then hear of it.
PROFILERS: list[Callable[[], object]] = [sys.getprofile]
TRACERS: list[Callable[[], object]] = [sys.gettrace]
if sys.version_info >= (3, 12):
    PROFILERS.append(partial(sys.monitoring.get_tool, sys.monitoring.PROFILER_ID))
    TRACERS.append(partial(sys.monitoring.get_tool, sys.monitoring.COVERAGE_ID))

#: The functions so far, by a key of the runtime's.
MADE: dict[object, FunctionType] = {}

#: The globals of those functions, by which their frames are known.
_GLOBALS: dict[str, object] = {}

#: Entries of a code object's line table, each for one code unit: on its first line, and on none.
_ON_FIRST_LINE, _ON_NO_LINE = b"\xe8\x00", b"\xf8"


def _placed(code: CodeType, file: str, name: str, number: int) -> FunctionType:
    code = code.replace(
        co_filename=file, co_name=name.rpartition(".")[2], co_qualname=name, co_firstlineno=number
    )
    return FunctionType(code, _GLOBALS)


def caller(file: str, name: str, number: int) -> FunctionType:
    """Return a function at this place that calls its argument, and starts no line before that."""
    code = (lambda body: body()).__code__
    lines = _ON_FIRST_LINE + _ON_NO_LINE * (len(code.co_code) // 2 - 2) + _ON_FIRST_LINE
    return _placed(code.replace(co_linetable=lines), file, name, number)


def line(file: str, name: str, number: int) -> FunctionType:
    """Return a function that runs only this line."""
    return _placed((lambda: None).__code__, file, name, number)


def can_trace(frame: FrameType, name: str) -> bool:
    """Return whether this is the frame of that function, and the tracer is one for `send_line`."""
    is_its_own = frame.f_globals is _GLOBALS and frame.f_code.co_qualname == name
    return is_its_own and callable(sys.gettrace())


def send_line(frame: FrameType) -> None:
    """Tell the frame's tracer of its current line, by the rules of `sys.settrace`."""
    if frame.f_trace is not None and frame.f_trace_lines:
        try:
            frame.f_trace = frame.f_trace(frame, "line", None) or frame.f_trace
        except BaseException:
            sys.settrace(None)
            frame.f_trace = None
            raise
