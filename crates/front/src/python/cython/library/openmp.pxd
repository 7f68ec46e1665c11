# What code asks of <omp.h>, answered by hotloop's own pool.

from cpython cimport PyThread_type_lock as omp_lock_t
from cpython cimport PyThread_allocate_lock, PyThread_free_lock
from cpython cimport PyThread_acquire_lock, PyThread_release_lock
from libc.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "<omp.h>" nogil:
    int omp_get_max_threads "hotloop_cython_max_threads"()
    int omp_get_num_procs "hotloop_cython_max_threads"()
    void omp_set_num_threads "hotloop_cython_set_threads"(int count)
    long _thread_number "hotloop_thread_number"()

cdef inline int omp_get_thread_num() noexcept nogil:
    return <int>_thread_number()

cdef inline double omp_get_wtime() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec * 1e-9

cdef inline void omp_init_lock(omp_lock_t *lock) noexcept nogil:
    lock[0] = PyThread_allocate_lock()

cdef inline void omp_destroy_lock(omp_lock_t *lock) noexcept nogil:
    PyThread_free_lock(lock[0])

cdef inline void omp_set_lock(omp_lock_t *lock) noexcept nogil:
    PyThread_acquire_lock(lock[0], 1)

cdef inline void omp_unset_lock(omp_lock_t *lock) noexcept nogil:
    PyThread_release_lock(lock[0])
