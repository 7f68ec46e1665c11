from libcpp cimport bool
from libcpp._shared cimport _Container, _Iterator, _Reversible
from libcpp.utility cimport pair

cdef extern from * nogil:
    cppclass _Keyed[Key, Item, Self](_Container[Self]):
        ctypedef Key key_type
        ctypedef Item value_type
        size_t count(const Key &)
        bool contains(const Key &)
        Self.iterator find(const Key &)
        size_t erase(const Key &)
        pair[Self.iterator, bool] insert(const Item &) except +
        void insert[Source](Source, Source) except +
        pair[Self.iterator, bool] emplace(...) except +

    cppclass _Sorted[Key, Self](_Reversible[Self]):
        Self.iterator lower_bound(const Key &)
        Self.iterator upper_bound(const Key &)

    cppclass _Hashed:
        size_t bucket_count()
        float load_factor()
        void rehash(size_t) except +
        void reserve(size_t) except +

    cppclass _Mapping[Key, Value]:
        ctypedef Value mapped_type
        Value &operator[](const Key &) except +
        Value &at(const Key &) except +

cdef extern from "<set>" namespace "std" nogil:
    cppclass set[Key, Compare=*, Allocator=*](
        _Keyed[Key, Key, set[Key, Compare, Allocator]],
        _Sorted[Key, set[Key, Compare, Allocator]],
    ):
        cppclass iterator(_Iterator[Key, iterator]):
            pass
        cppclass const_iterator(_Iterator[Key, const_iterator]):
            pass
        cppclass reverse_iterator(_Iterator[Key, reverse_iterator]):
            pass

cdef extern from "<unordered_set>" namespace "std" nogil:
    cppclass unordered_set[Key, Hash=*, Equal=*, Allocator=*](
        _Keyed[Key, Key, unordered_set[Key, Hash, Equal, Allocator]],
        _Hashed,
    ):
        cppclass iterator(_Iterator[Key, iterator]):
            pass
        cppclass const_iterator(_Iterator[Key, const_iterator]):
            pass

cdef extern from "<map>" namespace "std" nogil:
    cppclass map[Key, Value, Compare=*, Allocator=*](
        _Keyed[Key, pair[Key, Value], map[Key, Value, Compare, Allocator]],
        _Sorted[Key, map[Key, Value, Compare, Allocator]],
        _Mapping[Key, Value],
    ):
        cppclass iterator(_Iterator[pair[Key, Value], iterator]):
            pass
        cppclass const_iterator(_Iterator[pair[Key, Value], const_iterator]):
            pass
        cppclass reverse_iterator(_Iterator[pair[Key, Value], reverse_iterator]):
            pass

cdef extern from "<unordered_map>" namespace "std" nogil:
    cppclass unordered_map[Key, Value, Hash=*, Equal=*, Allocator=*](
        _Keyed[Key, pair[Key, Value], unordered_map[Key, Value, Hash, Equal, Allocator]],
        _Hashed,
        _Mapping[Key, Value],
    ):
        cppclass iterator(_Iterator[pair[Key, Value], iterator]):
            pass
        cppclass const_iterator(_Iterator[pair[Key, Value], const_iterator]):
            pass
