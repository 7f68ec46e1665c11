cdef int halve(int n, int by=*)

cdef class Stack:
    cdef public short depth
    cpdef int push(self, short count)
