from provider cimport Square

cdef class Big(Square):
    cdef object itself
    cdef double[:] extra
