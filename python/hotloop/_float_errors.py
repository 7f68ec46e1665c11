"""`np.errstate` for the ufuncs of Python functions.

Under a state that traps some error, a call runs a twin of its ufunc, whose code sets a bit for each
floating-point exception. The bits are then handled as NumPy handles the processor's.
"""

from __future__ import annotations

import os
import sys
import threading
import warnings
from typing import Any

import numpy as np

from hotloop import _hotloop
from hotloop._kernel import Arguments, Keywords
from hotloop._vectorize import OfFunction, has_times

#: NumPy's key and text for each bit, from the lowest.
_ERRORS = {
    "divide": "divide by zero",
    "over": "overflow",
    "under": "underflow",
    "invalid": "invalid value",
}


def traps() -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())


class Twin:
    """Its code has the address of one word for the bits, so its calls take turns."""

    def __init__(self, ufunc: OfFunction) -> None:
        self.key, self.flags, self.lock = _key(ufunc), np.zeros(1, np.uint32), threading.RLock()
        self.kernel = _hotloop.Launcher()
        decoration = ufunc._decoration | {"float_errors": self.flags.ctypes.data}
        self.kernel._define_function(ufunc._body, decoration)
        if not decoration["signatures"] and not decoration["elements"]:
            self.kernel._declare([it for it in ufunc._body.signatures if not has_times(it)])


def _key(ufunc: OfFunction) -> tuple[int, int]:
    """What a twin must share with its ufunc. A forked child cannot use its parent's lock."""
    return os.getpid(), len(ufunc._body.signatures)


def launch(
    ufunc: OfFunction, arguments: Arguments, keywords: Keywords, serial: bool, offsets: Any
) -> Any:
    twin = ufunc._twin
    if twin is None or twin.key != _key(ufunc):
        twin = ufunc._twin = Twin(ufunc)
    if ufunc._is_optimized:
        twin.kernel._optimize()
    with twin.lock:
        # The function may call its own ufunc through `objmode`.
        outer, twin.flags[0] = twin.flags[0], 0
        try:
            result = twin.kernel._launch(arguments, keywords, serial, offsets)
        finally:
            flags, twin.flags[0] = int(twin.flags[0]), outer
    if flags:
        _handle(flags, ufunc.name)
    return result


def _handle(flags: int, name: str) -> None:
    state = np.geterr()
    for bit, (key, error) in enumerate(_ERRORS.items()):
        mode = state[key] if flags >> bit & 1 else "ignore"  # type: ignore[literal-required]
        message = f"{error} encountered in {name}"
        handler: Any = np.geterrcall()
        if mode == "raise":
            raise FloatingPointError(message)
        if mode == "warn":
            warnings.warn(message, RuntimeWarning, stacklevel=_level_of_caller())
        elif mode == "print":
            print(f"Warning: {message}", file=sys.stderr)
        elif mode in ("call", "log") and handler is None:
            raise NameError(f"{message}, but np.seterrcall has not set a handler")
        elif mode == "call":
            handler(error, flags)
        elif mode == "log":
            handler.write(f"Warning: {message}\n")


def _level_of_caller() -> int:
    """The `stacklevel` of the first frame outside hotloop, for the function that calls this."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("hotloop."):
        level, frame = level + 1, frame.f_back
    return level
