# NumPy's bit generators, and what the capsule of one points to.

from libc.stdint cimport uint32_t, uint64_t

ctypedef struct bitgen_t:
    void *state
    uint64_t (*next_uint64)(void *state) noexcept nogil
    uint32_t (*next_uint32)(void *state) noexcept nogil
    double (*next_double)(void *state) noexcept nogil
    uint64_t (*next_raw)(void *state) noexcept nogil

cdef extern from *:
    ctypedef class numpy.random.bit_generator.BitGenerator:
        cdef object _seed_seq
        cdef object lock
        cdef bitgen_t _bitgen
        cdef object _ctypes
        cdef object _cffi
        cdef object capsule
