import sys

cdef struct Point:
    int x
    double y


def partial_sums(double[:] values, int start=0):
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(start, values.shape[0]):
        total += values[i]
        if i % 2:
            yield total
        else:
            yield -total
    return i


def wrapping(unsigned char n, float step):
    cdef Point[2] points
    cdef Point *last = &points[1]
    last.x, last.y = 0, 0
    while last.x < 3:
        n += 100
        last.x += 1
        last.y += step
        yield n, points[1]


def echo(int limit):
    cdef int count = 0
    while count < limit:
        pair = (yield count), (yield -count)
        count += len(pair)
        yield pair


def guarded(list log, int n):
    try:
        try:
            yield n
            yield 1 // (n - 1)
        except (ZeroDivisionError, KeyError):
            yield sys.exc_info()[0]
            yield sys.exc_info()[0]
        yield sys.exc_info()[0]
    finally:
        log.append(n)


def stubborn(int n):
    try:
        yield n
    except GeneratorExit:
        yield n + 1


def delegating(int depth, list log):
    if depth == 0:
        yield from guarded(log, 1)
        return "bottom"
    result = yield from delegating(depth - 1, log)
    yield from ()
    yield depth, result
    return depth


def stopping(int n):
    yield n
    next(iter(()))


def holding(box, int n):
    yield n
    yield next(box[0])


cdef class Countdown:
    cdef int left

    def __init__(self, int left):
        self.left = left

    def __iter__(self):
        while self.left:
            self.left -= 1
            yield self.left

    def scaled(self, factor):
        return lambda x=2: self.left * factor * x


def counter(unsigned char start):
    def step(unsigned char by=100, *, bint twice=False):
        "Adds."
        nonlocal start
        start += by * (2 if twice else 1)
        return start

    return step, lambda: start


def nested(int a):
    cdef int[2] shared = [a, a + 1]

    def middle(int b):
        def inner(c):
            shared[0] += 1
            yield shared[0] + b * c

        return inner

    return middle


def factorial(int n):
    def wrap(function):
        return lambda int k: function(k) + 0

    @wrap
    def recurse(int k):
        return 1 if k < 2 else k * recurse(k - 1)

    return recurse(n)


def too_soon(int n):
    def read():
        return later, n

    read()
    later = []


def lazy(int n, list items):
    cdef unsigned char c
    pairs = ((i, c) for i in range(n) if i != 1 for c in items)
    n = 0
    return pairs


def folds(double[:] values, list items):
    cdef int n = values.shape[0]
    return (
        sum(values[i] * i for i in range(n)),
        max(values[i] for i in range(n)),
        min(item for item in items),
        sum((item for item in items), 10),
        max((item for item in items), key=lambda item: -item * n),
    )


def own_variables():
    cdef unsigned char c = 0
    return sum(c * c for c in range(254, 258)), list(c for c in range(254, 258)), c


def codes(str text):
    cdef Py_UCS4 c
    cdef unsigned long total = 0
    for c in text:
        total = total * 31 + <unsigned long>c
    return total, [c for c in reversed(text)]


cdef extern from "Python.h":
    bint PyGILState_Check() nogil

def detached(int n):
    cdef int i = 0
    cdef bint held
    with nogil:
        while i < n + PyGILState_Check():
            held = PyGILState_Check()
            if PyGILState_Check() == 0:
                with gil:
                    yield i, held
            i += 1
            if i == 3:
                break
