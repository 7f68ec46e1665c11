from cython.view cimport array

events = []
counts[:] = [3, 4]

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

cdef number pick(const number[:] items, wide at=1):
    return items[at]

cdef double[:, :] turned(double[:, :] matrix):
    global kept
    if matrix is None:
        return None
    kept = matrix[1, :]
    return matrix.T

cdef double[:] fresh(int length):
    cdef double[:] made = array((length,), sizeof(double), "d")
    made[:] = 0.5
    return made.copy()

cdef Pair swapped(Pair pair, Box box, double complex z=1j, Pair other=Pair(0, 0), double[:] view=None):
    cdef double more = 0 if view is None else view[1]
    return Pair(pair.second + <int>(box.high[1] + z.imag), pair.first + other.second + <int>more)

cdef float complex rotated(float complex z):
    return z * 1j

cdef (int, double) halves(int whole):
    return whole // 2, whole / 2

cdef double apply(double (*f)(double[:], Pair) noexcept, double[:] view):
    return f(view[1:], Pair(10, 20))

cdef double first_plus(double[:] view, Pair pair) noexcept:
    return view[0] + pair.second

cdef Side side_of(int sign):
    return [LEFT, RIGHT][sign]

def exercise(Shape shape):
    """The calls of a module that knows only the base."""
    found = [shape.area(), list(shape.corner()), list(shape.corner(1)), shape.widen()]
    try:
        shape.fail()
    except Exception as error:
        return [*found, repr(error), kept.base.shape, type(shape.corners.base).__name__]

cdef class Shape:
    def __cinit__(self):
        self.sides, self.size, self.label = 4, 1.5, "shape"

    def __dealloc__(self):
        events.append("shape")

    cdef number scaled(self, number x):
        return x * self.sides

    cdef real area(self) except -1:
        raise NotImplementedError

    cpdef describe(self, str prefix):
        return prefix + self.label

    cdef int fail(self):
        raise KeyError("shape")

    cdef double[:] corner(self, int at=0):
        return self.corners[at]

    cdef int widen(self):
        return -5

    @staticmethod
    cdef Pair origin(double[:] view):
        return Pair(<int>view[0], <int>view[1])

cdef class Square(Shape):
    cdef real area(self) except -1:
        return self.size * self.size

    cdef void grow(self, real factor) noexcept:
        self.size *= factor

    cpdef int widen(self, int by=2) except -2:
        return 12 // by

cdef class Note:
    pass
