from libcpp cimport bool

# Each `...` stands for an optional comparison.
cdef extern from "<algorithm>" namespace "std" nogil:
    void sort[It](It first, It last, ...) except +
    void stable_sort[It](It first, It last, ...) except +
    void make_heap[It](It first, It last, ...) except +
    void push_heap[It](It first, It last, ...) except +
    void pop_heap[It](It first, It last, ...) except +
    void sort_heap[It](It first, It last, ...) except +
    void nth_element[It](It first, It middle, It last, ...) except +
    void partial_sort[It](It first, It middle, It last, ...) except +
    It min_element[It](It first, It last, ...) except +
    It max_element[It](It first, It last, ...) except +
    It unique[It](It first, It last, ...) except +
    It lower_bound[It, T](It first, It last, const T &value, ...) except +
    It upper_bound[It, T](It first, It last, const T &value, ...) except +
    bool binary_search[It, T](It first, It last, const T &value, ...) except +
    bool is_sorted[It](It first, It last, ...) except +
    bool next_permutation[It](It first, It last, ...) except +
    It find[It, T](It first, It last, const T &value) except +
    It remove[It, T](It first, It last, const T &value) except +
    ptrdiff_t count[It, T](It first, It last, const T &value) except +
    Out copy[It, Out](It first, It last, Out to) except +
    void fill[It, T](It first, It last, const T &value) except +
    void reverse[It](It first, It last) except +
    void swap[T](T &a, T &b) except +
