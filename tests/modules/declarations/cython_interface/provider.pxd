cimport numpy as np

ctypedef double real

ctypedef fused number:
    int
    real

cdef struct Pair:
    long long first, second

cdef int calls

cdef real total(const real *values, np.intp_t count) noexcept nogil
cdef long long *larger(Pair *pair)
cpdef bint is_long(text, unsigned int least) except -1
cdef number twice(number x)
cdef Shape unit()

cdef class Shape:
    cdef readonly char sides
    cdef real size
    cdef object label
    cdef real area(self) except -1
    cpdef describe(self, str prefix)

cdef class Square(Shape):
    cdef real area(self) except -1
    cdef void grow(self, real factor) noexcept
