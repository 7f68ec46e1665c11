from libcpp cimport bool

# No header has these classes. They only lend their members to those that derive from them.
cdef extern from * nogil:
    cppclass _Ordered[Self]:
        bool operator==(const Self &)
        bool operator!=(const Self &)
        bool operator<(const Self &)
        bool operator<=(const Self &)
        bool operator>(const Self &)
        bool operator>=(const Self &)

    cppclass _Iterator[Item, Self](_Ordered[Self]):
        Item &operator*()
        Self operator++()
        Self operator++(int)
        Self operator--()
        Self operator--(int)
        Self operator+(ptrdiff_t)
        Self operator-(ptrdiff_t)
        ptrdiff_t operator-(const Self &)

    cppclass _Sized[Self](_Ordered[Self]):
        ctypedef size_t size_type
        ctypedef ptrdiff_t difference_type
        bool empty()
        size_t size()
        void swap(Self &)

    cppclass _Container[Self](_Sized[Self]):
        size_t max_size()
        void clear()
        Self.iterator begin()
        Self.iterator end()
        Self.const_iterator cbegin()
        Self.const_iterator cend()
        Self.const_iterator const_begin "begin"()
        Self.const_iterator const_end "end"()
        Self.iterator erase(Self.iterator) except +
        Self.iterator erase(Self.iterator, Self.iterator) except +

    cppclass _Reversible[Self](_Container[Self]):
        Self.reverse_iterator rbegin()
        Self.reverse_iterator rend()

    cppclass _Sequence[Item, Self](_Reversible[Self]):
        ctypedef Item value_type
        Item &front()
        Item &back()
        void assign(size_t, const Item &) except +
        void assign[Source](Source, Source) except +
        void resize(size_t) except +
        void resize(size_t, const Item &) except +
        void push_back(const Item &) except +
        Item &emplace_back(...) except +
        void pop_back()
        Self.iterator insert(Self.iterator, const Item &) except +
        Self.iterator insert(Self.iterator, size_t, const Item &) except +
        Self.iterator insert[Source](Self.iterator, Source, Source) except +

    cppclass _Indexed[Item, Self](_Sequence[Item, Self]):
        Item &operator[](size_t)
        Item &at(size_t) except +
        void shrink_to_fit() except +
