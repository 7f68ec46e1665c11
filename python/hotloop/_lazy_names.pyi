# For type checkers: the names that `hotloop` imports when they are first used.
# ruff: noqa: F403

from hotloop import as_numba as as_numba
from hotloop import build as build
from hotloop import config as config
from hotloop import errors as errors
from hotloop import experimental as experimental
from hotloop import extending as extending
from hotloop import pyximport as pyximport
from hotloop import typed as typed
from hotloop import types as types
from hotloop._cuda import RawKernel as RawKernel
from hotloop._cuda import synchronize as synchronize
from hotloop._elementwise import ElementwiseKernel as ElementwiseKernel
from hotloop._functions.chunks import *
from hotloop._functions.dispatcher import jit as jit
from hotloop._functions.dispatcher import jit_module as jit_module
from hotloop._functions.dispatcher import njit as njit
from hotloop._functions.foreign import carray as carray
from hotloop._functions.foreign import cfunc as cfunc
from hotloop._functions.foreign import farray as farray
from hotloop._functions.markers import *
from hotloop._functions.objmode import objmode as objmode
from hotloop._functions.stencils import stencil as stencil
from hotloop._hotloop import typeof as typeof
from hotloop._reduction import ReductionKernel as ReductionKernel
from hotloop._ufunc import create_ufunc as create_ufunc
from hotloop._vectorize import guvectorize as guvectorize
from hotloop._vectorize import vectorize as vectorize
from hotloop.errors import *
from hotloop.types import *
