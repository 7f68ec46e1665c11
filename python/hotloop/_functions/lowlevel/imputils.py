"""How Numba's low-level code says who owns its result. hotloop's compiler works that out."""

from __future__ import annotations

from typing import Any

__all__ = ["impl_ret_borrowed", "impl_ret_new_ref", "impl_ret_untracked"]


def impl_ret_borrowed(ctx: Any, builder: Any, retty: Any, ret: Any) -> Any:
    return ret


impl_ret_new_ref = impl_ret_untracked = impl_ret_borrowed
