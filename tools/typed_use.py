"""What a user's type checker must make of the API. It is checked, and never run.

Strict mypy reports an ignore that is not needed, so each one here is a mistake that it must find.
"""

from typing import assert_type

import hotloop as hl


@hl.njit
def bare(x: float) -> int:
    return len(hl.prange(int(x)))


@hl.jit(hl.float64(hl.float64[:, ::1]), fastmath=True)
def with_signature(x: object) -> float:
    return 0.0


@hl.vectorize(["f8(f8)"])
def each(x: float) -> float:
    return x


@hl.guvectorize("(n)->()")
def rows(x: list[float], out: list[float]) -> None:
    out[0] = x[0]


@hl.cfunc("f8(f8)")
def callback(x: float) -> float:
    return x


assert_type(bare.optimize()(1.0), int)
assert_type(hl.njit(parallel=True)(bare.py_func).explain().ir, str)
assert_type(with_signature(None), float)
assert_type(each.types + rows.types + hl.vectorize(bare).types, list[str])
assert_type(callback.address, int)
assert_type(hl.ElementwiseKernel("T x", "T y", "y = x").optimize(), hl.ElementwiseKernel)
assert_type(hl.typed.List.empty_list(hl.int64), hl.typed.List)
assert_type(hl.NumbaWarning(), hl.errors.NumbaWarning)
hl.pyximport.install(tier="baseline")

bare("one")  # type: ignore[arg-type]
hl.nijt(bare)  # type: ignore[attr-defined]
hl.pyximport.install(tier="fast")  # type: ignore[arg-type]
