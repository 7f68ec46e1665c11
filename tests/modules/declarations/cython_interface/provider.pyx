cdef real total(const real *values, np.intp_t count) noexcept nogil:
    global calls
    calls += 1
    return values[0] + values[count - 1]

cdef long long *larger(Pair *pair):
    return &pair.first if pair.first > pair.second else &pair.second

cpdef bint is_long(text, unsigned int least) except -1:
    return len(text) >= least

cdef number twice(number x):
    return 2 * x

cdef Shape unit():
    return Square()

cdef class Shape:
    def __cinit__(self):
        self.sides, self.size, self.label = 4, 1.5, "shape"

    cdef real area(self) except -1:
        raise NotImplementedError

    cpdef describe(self, str prefix):
        return prefix + self.label

cdef class Square(Shape):
    cdef real area(self) except -1:
        return self.size * self.size

    cdef void grow(self, real factor) noexcept:
        self.size *= factor
