import gc
import pickle
import sys

import numpy as np
import provider as python_side

cimport provider
from provider cimport Box, Note, Pair, Shape, kept, real


class Loud(Square):
    def describe(self, prefix):
        return prefix.upper()

    def widen(self, by=0):
        return 99


cdef class Big(Square):
    def __cinit__(self):
        self.itself, self.extra = self, np.full(2, 8.0)

    def __dealloc__(self):
        python_side.events.append("big")

    cdef real area(self) except -1:
        return 2 * Square.area(self)

    cdef double[:] corner(self, int at=0):
        return Square.corner(self, at) if at else self.extra

    cdef int fail(self):
        raise OSError("big")

    cpdef int widen(self, int by=2) except -2:
        return Square.widen(self, by) + 100


cdef class Memo(Note):
    cdef public int urgency


cdef double last_plus(double[:] view, Pair pair) noexcept:
    return view[view.shape[0] - 1] + pair.first


def functions():
    cdef real[3] values = [1, 2, 4]
    cdef Pair pair = Pair(3, 9)
    cdef Box box = Box([0, 0], [5, 6])
    cdef double[:] view = np.arange(3.0)
    cdef int[:] whole = np.array([5, 6], np.intc)
    yield provider.total(values, 3), provider.calls, provider.larger(&pair)[0], provider.LIMIT
    yield provider.is_long("abc", 2), provider.twice[int](4), provider.twice[real](0.25)
    yield provider.pick[real](view), provider.pick[real](view, 2), provider.pick[int](whole, 0)
    yield provider.swapped(pair, box), provider.swapped(pair, box, 3j, Pair(1, 2), view)
    yield provider.rotated(1 + 2j), provider.halves(7), provider.counts[1]
    yield provider.apply(last_plus, view), provider.apply(provider.first_plus, view)
    try:
        provider.side_of(2)
    except IndexError:
        yield provider.side_of(1)


def views():
    global kept
    matrix = np.arange(6.0).reshape(2, 3)
    before = sys.getrefcount(matrix)
    cdef double[:, :] turned = provider.turned(matrix)
    yield np.asarray(turned).tolist(), turned.base is matrix, np.asarray(turned.copy()).tolist()
    yield list(kept), provider.turned(None) is None, np.asarray(provider.fresh(2)).tolist()
    turned, kept = None, None
    yield sys.getrefcount(matrix) - before
    try:
        provider.fresh(0)
    except ValueError as error:
        yield str(error)
    kept = np.ones(4)


def classes():
    cdef Square square = <Square?>provider.unit()
    cdef Shape loud = Loud(), shape = square
    square.grow(2)
    square.corners = np.arange(4.0).reshape(2, 2)
    yield square.area(), square.sides, square.describe("a "), loud.describe("a"), Shape.describe(loud, "b ")
    yield shape.scaled(<int>2), shape.scaled(square.size), square.corners[1, 0], list(square.corner(1))
    yield shape.widen(), square.widen(), square.widen(4), loud.widen(), Shape.widen(square)
    yield Shape.origin(square.corner()), np.asarray((<object>square).corners).tolist()
    try:
        Shape.area(square)
    except NotImplementedError:
        yield python_side.exercise(square)
    try:
        square.fail()
    except KeyError:
        yield "failed"
    try:
        shape.widen() + square.widen(0)
    except ZeroDivisionError:
        yield "divided"


def heirs(kind):
    corners = np.arange(4.0).reshape(2, 2)
    before = sys.getrefcount(corners), sys.getrefcount(kind)
    cdef Big big = kind()
    big.corners = corners
    yield python_side.exercise(big), big.widen(3), big.describe("a "), list(big.corner())
    python_side.events.clear()
    big = None
    gc.collect()
    yield list(python_side.events), (sys.getrefcount(corners), sys.getrefcount(kind)) == before
    cdef Memo memo = Memo()
    memo.text, memo.number, memo.urgency = "text", 3, 4
    memo = pickle.loads(pickle.dumps(memo))
    yield memo.text, memo.number, memo.urgency


def run():
    return [*functions(), *views(), *classes(), *heirs(Big)]
