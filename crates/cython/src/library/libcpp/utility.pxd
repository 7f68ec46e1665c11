from libcpp._shared cimport _Ordered

cdef extern from "<utility>" namespace "std" nogil:
    cppclass pair[First, Second](_Ordered[pair[First, Second]]):
        ctypedef First first_type
        ctypedef Second second_type
        First first
        Second second
        pair() except +
        pair(const pair &) except +
        pair(const First &, const Second &) except +

    T move[T](T)

cdef extern from * nogil:
    To const_cast[To](void *)
    To dynamic_cast[To](void *) except +
    To reinterpret_cast[To](void *)
    To static_cast[To](void *)
