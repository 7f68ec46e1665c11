# Each loop notes in `seen` the threads that ran it, as those of tests/functions/language/test_prange_races.py do.

cimport openmp
from cython.parallel cimport parallel, prange, threadid
from libc.stdlib cimport free, malloc

cdef extern from "<string.h>" nogil:
    # Looser than the header, which C allows.
    void memcpy(void *to, void *source, int size)

cdef extern from "<strings.h>" nogil:
    int ffs(int bits)

cdef extern from "<pthread.h>" nogil:
    unsigned long pthread_self()

cdef long calls = 0
cdef unsigned long caller = pthread_self()

cdef struct Totals:
    double sum
    long count


cdef void meet(long *seen) noexcept nogil:
    cdef int me = threadid()
    seen[1 + me] = 1
    while me == 0 and seen[0] > 0 and seen[2] == 0:
        seen[0] -= 1
        openmp.omp_get_wtime()


cdef void count_call() noexcept nogil:
    global calls
    calls += 1


def one_element(double[:] y, long[::1] seen):
    cdef int i
    for i in prange(8, nogil=True):
        meet(&seen[0])
        y[0] += i
    return y[0]


def in_a_team(double[:] y, long[::1] seen):
    cdef int i
    with nogil, parallel():
        # The calling thread may act as each member in turn.
        if threadid() == 0 or pthread_self() != caller:
            meet(&seen[0])
        for i in prange(8):
            y[0] += i
    return y[0]


def a_c_array(double[:] y, long[::1] seen):
    cdef int i, j
    cdef double[2] totals = [0, 0]
    for i in prange(8, nogil=True):
        meet(&seen[0])
        for j in range(2):
            totals[j] += i
    return totals[1]


def a_field_through_a_pointer(double[:] y, long[::1] seen):
    cdef int i
    cdef Totals totals = Totals(0, 0)
    cdef Totals *pointer = &totals
    for i in prange(8, nogil=True):
        meet(&seen[0])
        pointer.sum += i
    return totals.sum


def a_global_in_a_callee(double[:] y, long[::1] seen):
    cdef int i
    for i in prange(28, nogil=True):
        meet(&seen[0])
        count_call()
    return calls


def a_copy(double[:] y, long[::1] seen):
    cdef int i
    cdef double total
    for i in prange(8, nogil=True):
        meet(&seen[0])
        total = y[0] + i
        memcpy(&y[0], &total, 8)
    return y[0]


def a_table_on_the_heap(double[:] y, long[::1] seen):
    cdef int i, j
    cdef int *table
    for i in prange(8, nogil=True):
        meet(&seen[0])
        table = <int *>malloc(8 * sizeof(int))
        for j in range(8):
            table[j] = j % 2
        y[table[i]] += i
        free(table)
    return y[0] + y[1]


def a_c_function_of_the_index(double[:] y, long[::1] seen):
    cdef int i
    for i in prange(8, nogil=True):
        meet(&seen[0])
        y[ffs(i) % 2] += i
    return y[0] + y[1]


def with_the_gil(double[:] y, long[::1] seen):
    cdef int i
    items = []
    for i in prange(8, nogil=True):
        meet(&seen[0])
        with gil:
            y[0] += i
            items.append(i)
    return y[0]


def with_a_lock(double[:] y, long[::1] seen):
    cdef int i
    cdef openmp.omp_lock_t lock
    openmp.omp_init_lock(&lock)
    for i in prange(8, nogil=True):
        meet(&seen[0])
        openmp.omp_set_lock(&lock)
        y[0] += i
        openmp.omp_unset_lock(&lock)
    openmp.omp_destroy_lock(&lock)
    return y[0]


def by_thread(double[:] y, long[::1] seen):
    cdef int i
    cdef double last = 0
    for i in prange(8, nogil=True):
        meet(&seen[0])
        y[threadid()] += i
        last = i
    return y[0] + y[1] + last - 7


cdef int search(double[:] y, long *seen) noexcept nogil:
    cdef int i
    for i in prange(30):
        meet(seen)
        if i == 28:
            return i
    return -1


def returning(double[:] y, long[::1] seen):
    return search(y, &seen[0])


def breaking(double[:] y, long[::1] seen):
    cdef int i
    for i in prange(30, nogil=True):
        meet(&seen[0])
        if i == 28:
            break
    return i


cdef int add_with_the_gil(double[:] y, long *seen) except -1 nogil:
    cdef int i
    for i in prange(8):
        meet(seen)
        with gil:
            y[0] += int(str(i))
    return 0


def from_a_caller_that_has_the_gil(double[:] y, long[::1] seen):
    add_with_the_gil(y, &seen[0])
    return y[0]


def threads_in_a_loop(bint is_wanted):
    cdef int i, count = 0
    for i in prange(1, nogil=True, use_threads_if=is_wanted):
        count = openmp.omp_get_max_threads()
    return count


def parse(str name):
    cdef int i
    for i in prange(6, nogil=True):
        with gil:
            int(name + str(i))


def through_views(double[:] y, double[:] x, long[::1] seen):
    cdef int i
    for i in prange(8, nogil=True):
        meet(&seen[0])
        y[i] = x[i] + 1


cdef void increment(double *y, double *x, long *seen) noexcept nogil:
    cdef int i
    for i in prange(8):
        meet(seen)
        y[i] = x[i] + 1


def through_slices(double[:] y, double[:] x, long[::1] seen):
    cdef int i
    for i in prange(8, nogil=True):
        meet(&seen[0])
        y[i:i + 1] = x[i:i + 1]
        y[i] += 1


def through_pointers(double[:] y, double[:] x, long[::1] seen):
    increment(&y[0], &x[0], &seen[0])
