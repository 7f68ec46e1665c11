# distutils: language = c++
from exporter cimport *

cdef extern from *:
    shared_ptr[const Square] constant "std::shared_ptr<const geo::Square>"(shared_ptr[Square])


def use():
    cdef int count = 0
    cdef Shape.Label inner
    measured = measure(b"abc", NULL, count)
    return side_of(constant(square(7)), True), measured, count, label(inner, Unit.foot)
