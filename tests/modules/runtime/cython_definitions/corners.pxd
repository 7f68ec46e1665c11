cdef extern from "math.h":
    cpdef double cube_root "cbrt"(double)
