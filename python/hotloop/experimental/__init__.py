"""Classes in compiled code, under Numba's names."""

from hotloop._functions.classes.jitted import jitclass
from hotloop.experimental import structref

__all__ = ["jitclass", "structref"]
