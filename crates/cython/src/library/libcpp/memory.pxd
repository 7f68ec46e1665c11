from libcpp cimport bool, nullptr, nullptr_t
from libcpp._shared cimport _Ordered

cdef extern from * nogil:
    cppclass _Owner[T, Self](_Ordered[Self]):
        T *get()
        T &operator*()
        void reset()
        void reset(T *)
        void swap(Self &)
        bool operator bool()
        bool operator==(nullptr_t)
        bool operator!=(nullptr_t)

cdef extern from "<memory>" namespace "std" nogil:
    cppclass unique_ptr[T, Deleter=*](_Owner[T, unique_ptr[T, Deleter]]):
        T *release()

    cppclass shared_ptr[T](_Owner[T, shared_ptr[T]]):
        long use_count()

    cppclass weak_ptr[T]:
        bool expired()
        shared_ptr[T] lock()
        void reset()
        long use_count()

    unique_ptr[T] make_unique[T](...) except +
    shared_ptr[T] make_shared[T](...) except +
    shared_ptr[To] const_pointer_cast[To, From](const shared_ptr[From] &)
    shared_ptr[To] dynamic_pointer_cast[To, From](const shared_ptr[From] &)
    shared_ptr[To] static_pointer_cast[To, From](const shared_ptr[From] &)
