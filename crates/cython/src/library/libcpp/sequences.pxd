from libcpp._shared cimport _Indexed, _Iterator, _Sequence, _Sized

cdef extern from "<vector>" namespace "std" nogil:
    cppclass vector[T, Allocator=*](_Indexed[T, vector[T, Allocator]]):
        cppclass iterator(_Iterator[T, iterator]):
            pass
        cppclass const_iterator(_Iterator[T, const_iterator]):
            pass
        cppclass reverse_iterator(_Iterator[T, reverse_iterator]):
            pass
        vector() except +
        vector(const vector &) except +
        vector(size_t) except +
        vector(size_t, const T &) except +
        vector[Source](Source, Source) except +
        size_t capacity()
        void reserve(size_t) except +
        T *data()
        const T *const_data "data"()

cdef extern from "<deque>" namespace "std" nogil:
    cppclass deque[T, Allocator=*](_Indexed[T, deque[T, Allocator]]):
        cppclass iterator(_Iterator[T, iterator]):
            pass
        cppclass const_iterator(_Iterator[T, const_iterator]):
            pass
        cppclass reverse_iterator(_Iterator[T, reverse_iterator]):
            pass
        deque() except +
        deque(const deque &) except +
        deque(size_t) except +
        deque(size_t, const T &) except +
        deque[Source](Source, Source) except +
        void push_front(const T &) except +
        void pop_front()

cdef extern from "<list>" namespace "std" nogil:
    cppclass list[T, Allocator=*](_Sequence[T, list[T, Allocator]]):
        cppclass iterator(_Iterator[T, iterator]):
            pass
        cppclass const_iterator(_Iterator[T, const_iterator]):
            pass
        cppclass reverse_iterator(_Iterator[T, reverse_iterator]):
            pass
        list() except +
        list(const list &) except +
        list(size_t) except +
        list(size_t, const T &) except +
        list[Source](Source, Source) except +
        void push_front(const T &) except +
        void pop_front()
        void remove(const T &) except +
        void reverse()
        void sort() except +
        void unique()

cdef extern from * nogil:
    cppclass _Adapter[T, Self](_Sized[Self]):
        void push(const T &) except +
        void pop()

cdef extern from "<queue>" namespace "std" nogil:
    cppclass queue[T](_Adapter[T, queue[T]]):
        T &front()
        T &back()

    cppclass priority_queue[T, Container=*, Compare=*](_Adapter[T, priority_queue[T, Container, Compare]]):
        const T &top()

cdef extern from "<stack>" namespace "std" nogil:
    cppclass stack[T](_Adapter[T, stack[T]]):
        T &top()
