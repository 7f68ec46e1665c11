cimport numpy as np
from libc.stdint cimport int64_t as wide

ctypedef double real

ctypedef fused number:
    int
    real

cdef struct Pair:
    long long first, second

cdef struct Box:
    double low[2]
    double high[2]

cdef enum Side:
    LEFT, RIGHT

cdef int calls
cdef const int LIMIT = 7
cdef short counts[RIGHT + 1]
cdef double[:] kept

cdef real total(const real *values, np.intp_t count) noexcept nogil
cdef long long *larger(Pair *pair)
cpdef bint is_long(text, unsigned int least) except -1
cdef number twice(number x)
cdef Shape unit()
cdef number pick(const number[:] items, wide at=*)
cdef double[:, :] turned(double[:, :] matrix)
cdef double[:] fresh(int length)
cdef Pair swapped(Pair pair, Box box, double complex z=*, Pair other=*, double[:] view=*)
cdef float complex rotated(float complex z)
cdef (int, double) halves(int whole)
cdef double apply(double (*f)(double[:], Pair) noexcept, double[:] view)
cdef double first_plus(double[:] view, Pair pair) noexcept
cdef Side side_of(int sign)

cdef class Shape:
    cdef readonly char sides
    cdef real size
    cdef object label
    cdef public double[:, ::1] corners
    cdef number scaled(self, number x)
    cdef real area(self) except -1
    cpdef describe(self, str prefix)
    cdef int fail(self)
    cdef double[:] corner(self, int at=*)
    cdef int widen(self)
    @staticmethod
    cdef Pair origin(double[:] view)

cdef class Square(Shape):
    cdef real area(self) except -1
    cdef void grow(self, real factor) noexcept
    cpdef int widen(self, int by=*) except -2

cdef class Note:
    cdef public object text
    cdef int number
