"""Rarer corners of the language, and the wording of their errors."""

cimport cython
from cython.parallel cimport prange
from cython.view cimport array
from libc.stdint cimport int32_t
from libc.stdlib cimport free
from cpython.number cimport PyNumber_InPlacePower
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_GetItem

import dataclasses
import typing
from functools import total_ordering as ordered

cdef long maxsize
from sys import *

DEF WIDTH = 2
cdef short[WIDTH] narrow
DEF WIDTH = WIDTH + 3
cdef short[WIDTH] broad
DEF TURN = 1 + 2j
DEF PICKED = (4, 5, 6, 7)[1::2]
DEF WORD = b"ab".decode("ascii") + str(max(1, 3, 2) + sum(PICKED))

def constants(): return sizeof(narrow), sizeof(broad), WIDTH, TURN, PICKED, WORD, maxsize

cpdef enum Shade:
    """How dark."""
    PALE, DARK

cdef public enum Gear:
    LOW = 4, HIGH

cdef union Either:
    int whole
    double real

cdef struct Spot:
    int x

def one_of(Either value): pass
def two_ints((int, int) value): pass
def character(Py_UCS4 value): return value
def large(unsigned long long value): pass
def exact(dict value): pass
def maybe(value: typing.Optional[tuple[float, float]]): return value
cpdef named_like_types(short, long): return short - long

def three(items):
    cdef int[3] values = items

def within(dict values): return 1 in values
def backwards(list values): return [it for it in reversed(values)]
def decoded(bytes data): return bytes.decode(data, "ascii")
def byte(bytes data, int at): return data[at]
def stored(bytearray data, value): data[0] = value

def type_names(value):
    cdef int **table
    cdef short[3] row
    cdef cython.p_const_char text
    error = KeyError() if value else IndexError()
    return [cython.typeof(table), cython.typeof(row), cython.typeof(text), cython.typeof(error),
            cython.typeof(hash(value)), cython.typeof(table - table), cython.typeof("%s" % value)]

def pointers(offset, int length):
    cdef int[5] values = [0, 0, 0, 0, 0]
    cdef int *start = values
    cdef char *text = "abc"
    cdef Spot[2] spots
    cdef Spot *spot
    start[2:] = [7, 8, 9]
    text += offset
    for spot in spots:
        spot.x = 6
    values[:length] = [1, 2]
    return values, text, 9 in start[0:5:2], 8 in start[0:5:2], sorted(spots[1].items())

def are_filled(set a, dict b):
    cdef int count = 0
    with nogil:
        if a:
            count += 1
        if b:
            count += 2
    return count

def evens(int n):
    cdef int i
    with nogil:
        for i in range(n):
            with gil:
                yield 2 * i

cdef void bump(long *total) noexcept nogil:
    total[0] += 1

def counted_under_lock(int n):
    cdef cython.pymutex lock
    cdef long total = 0
    cdef int i
    for i in prange(n, nogil=True):
        with lock:
            bump(&total)
    lock.acquire()
    was_locked = lock.locked()
    lock.release()
    return total, was_locked, lock.locked()

def squares(int n):
    cdef int i
    found = [None] * n
    for i in prange(n):
        found[i] = i * i
    return found

cdef void swallow() noexcept:
    raise KeyError("lost")

def swallowed(): swallow()

cdef extern from "Python.h":
    int PyObject_SetAttrString(object, const char *, object) except -1

    ctypedef class builtins.ImportError[object PyObject, check_size ignore]:
        @property
        cdef inline int depth(self):
            return len(self.name)

        @depth.setter
        cdef inline void depth(self, int value) noexcept:
            PyObject_SetAttrString(self, "name", "." * value)

def deepened(ImportError error):
    error.depth += 2
    return error.name

@cython.collection_type("sequence")
cdef class Ring:
    def __len__(self): return 3
    def __getitem__(self, Py_ssize_t at): return at
    def __setitem__(self, Py_ssize_t at, value): value.append(at)

def item(sequence, at): return PySequence_GetItem(sequence, at)

@ordered
cdef class Power:
    cdef typing.ClassVar[int] limit
    limit = 9
    def __eq__(self, other): return False
    def __lt__(self, other): return True
    def __long__(self): return 4
    def __pow__(self, other): return other
    def __ipow__(self, other, modulus): return other, modulus
    cdef int __hidden(self, int n): return n + 1
    cdef int twice(self, int n): return 2 * n

    @classmethod
    def own_type(cls): return cython.typeof(cls)

def in_place(a, b, c): return PyNumber_InPlacePower(a, b, c)
def by_mangled_name(Power power): return power._Power__hidden(1)
def unbound_method(): return Power.twice

@cython.dataclasses.dataclass(match_args=False)
cdef class Tagged:
    seed: dataclasses.InitVar[cython.int]
    tag: object = cython.dataclasses.field(default=object(), init=False)

    def __post_init__(self, seed): self.seed = seed


@cython.embedsignature(True)
def spaced(int a=(1+2)*3, b=-(2**2), c=lambda: 0, d: not(0 or 1)==2 = dict(e=1)):
    pass


def flattened(rows, maps):
    return [*row for row in rows], {*row for row in rows}, {**it for it in maps}


def signed_pattern(number):
    match number:
        case +3:
            return "three"


def by_typing(typing.List[int] numbers, typing.Dict[str, double] prices):
    return cython.typeof(numbers), cython.typeof(prices)


def old_view():
    prices = {"tea": 2}
    return list(prices.viewitems())


@cython.always_allow_keywords(False)
def nameless(x):
    return x


cdef class Doubler:
    def __init__(self):
        pass

    @classmethod
    @cython.cfunc
    def doubled(cls, x: cython.int) -> cython.int:
        return 2 * x

    def four(self):
        return self.doubled(2)


cdef class Gauge:
    cdef public int level
    """How full it is."""
    cdef public int spare

    """Only a remark."""


cdef struct Phasor:
    double along
    double across


def along(Phasor[:] phasors):
    return phasors[0].along


def first_word(const int32_t[:] words):
    return cython.typeof(words), (<int32_t *>words._data)[0]


def from_the_end(object[char, negative_indices=False] text):
    return text[-1]


def thinned(char[:] text):
    return text[:1].is_c_contig(), text[:1:2].is_c_contig()


def kind_of(value):
    match value:
        case Gauge(level=0):
            return f"""{ # the value
            value.level = }"""


freed = []


cdef void note_and_free(void *data) noexcept:
    freed.append(True)
    free(data)


def with_own_free():
    cdef array numbers = array((2,), sizeof(int), "i")
    numbers.callback_free_data = note_and_free
    numbers = None
    return freed
