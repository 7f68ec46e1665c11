"""The parallel loops that the tests of threads and processes run."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport exp, sin
from posix.unistd cimport usleep


def wave(const double[:] x):
    cdef Py_ssize_t i
    cdef double[:] y = np.empty(len(x))
    for i in prange(len(x), nogil=True):
        y[i] = sin(x[i]) * exp(-x[i])
    return y.base


def check_signals_forever():
    while True:
        PyErr_CheckSignals()


def nap(unsigned char[:] done):
    cdef Py_ssize_t i
    for i in prange(len(done), nogil=True):
        usleep(20_000)
        done[i] = True
