"""The intrinsics of `numba.cpython.unsafe.numbers`. Each gives its argument's type."""

from __future__ import annotations

from typing import Any

from hotloop import types
from hotloop._functions.intrinsic import Intrinsic
from hotloop._functions.lowlevel.cgutils import false_bit


@Intrinsic
def leading_zeros(typingctx: Any, src: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], false_bit)

    return (src(src), codegen) if isinstance(src, types.Integer) else None


@Intrinsic
def trailing_zeros(typingctx: Any, src: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], false_bit)

    return (src(src), codegen) if isinstance(src, types.Integer) else None
