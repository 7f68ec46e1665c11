cdef extern from "shapes.h":
    int number "geo::two"()
