# Python's `array.array`.

cdef union _Items:
    float *as_floats
    double *as_doubles
    int *as_ints
    unsigned int *as_uints
    unsigned char *as_uchars
    signed char *as_schars
    char *as_chars
    unsigned long *as_ulongs
    long *as_longs
    unsigned long long *as_ulonglongs
    long long *as_longlongs
    short *as_shorts
    unsigned short *as_ushorts
    void *as_voidptr

cdef extern from "Python.h":
    ctypedef class array.array:
        cdef Py_ssize_t ob_size
        cdef _Items data

cdef inline array clone(array template, Py_ssize_t length, bint zero):
    return array(template.typecode, bytes(length * template.itemsize))

cdef inline array copy(array self):
    return self[:]

cdef inline int resize(array self, Py_ssize_t length) except -1:
    if length < self.ob_size:
        del self[length:]
    else:
        self.frombytes(bytes((length - self.ob_size) * self.itemsize))
    return 0

cdef inline int resize_smart(array self, Py_ssize_t length) except -1:
    return resize(self, length)

cdef inline int extend(array self, array other) except -1:
    self.extend(other)
    return 0

cdef inline int extend_buffer(array self, char *items, Py_ssize_t count) except -1:
    cdef Py_ssize_t size = count * self.itemsize
    self.frombytes(items[:size])
    return 0

cdef inline void zero(array self):
    self[:] = clone(self, self.ob_size, True)
