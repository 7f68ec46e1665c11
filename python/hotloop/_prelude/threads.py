"""The settings of threads, which the interpreter keeps."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import implements
from hotloop._prelude.intrinsics import call_python


@implements("hotloop.get_parallel_chunksize")
def get_parallel_chunksize() -> int:
    return call_python("hotloop.get_parallel_chunksize", np.int64)


@implements("hotloop.set_parallel_chunksize")
def set_parallel_chunksize(n: int) -> int:
    return call_python("hotloop.set_parallel_chunksize", np.int64, n)
