cdef extern from "tricky.h" nogil:
    ctypedef int wide_t
    ctypedef unsigned long narrow_t
    ctypedef float real_t
    ctypedef bint flag_t
    ctypedef long *shorts_t
    ctypedef void *seed_t
    ctypedef int handle_t
    ctypedef int not_in_c

    ctypedef struct point:
        double y, x
        char tag
    ctypedef struct floats:
        float x, y, z
    ctypedef struct mixed:
        int count
        double mean
    ctypedef struct odd:
        char bytes[3]

    struct Pair:
        int second, first
    union Data:
        Pair pair
        double whole
    struct record:
        int count
        bint is_ready
        double weight
        char *name
        int *samples
        int low, high
        int kind "class"
        Data data
        record *next
        int rest[1]
        int not_a_field

    int square(not_in_c x)
    void sow(seed_t seed, long start)
    long reap(seed_t seed)
    handle_t open_handle()
    long number_of(handle_t)
    void not_a_function(record *)

ctypedef wide_t own_t

cdef inline own_t shifted(own_t x, int by) noexcept:
    return x << by
