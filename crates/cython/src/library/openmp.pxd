# What code asks of <omp.h>, answered by hotloop's own pool.

from cpython cimport PyThread_type_lock as omp_lock_t
from cpython cimport PyThread_allocate_lock, PyThread_free_lock
from cpython cimport PyThread_acquire_lock, PyThread_release_lock
from cpython.time cimport monotonic as omp_get_wtime

cdef extern from "<omp.h>" nogil:
    int omp_get_max_threads "hotloop_cython_max_threads"()
    void omp_set_num_threads "hotloop_cython_set_threads"(int count)

    # The compiler answers calls of these two.
    int omp_get_thread_num "hotloop_thread_number"()
    int omp_get_num_threads "hotloop_cython_max_threads"()

cdef extern from "<sched.h>" nogil:
    int _get_affinity "sched_getaffinity"(int process, size_t size, void *cpus)
    int _count_cpus "__sched_cpucount"(size_t size, void *cpus)

cdef inline int omp_get_num_procs() noexcept nogil:
    cdef unsigned long cpus[128]
    return _count_cpus(sizeof(cpus), cpus) if _get_affinity(0, sizeof(cpus), cpus) == 0 else 1

cdef inline void omp_set_dynamic(int is_dynamic) noexcept nogil:
    pass

cdef inline int omp_get_dynamic() noexcept nogil:
    return 0

# A parallel region inside another always has one thread.
cdef inline void omp_set_nested(int is_nested) noexcept nogil:
    pass

cdef inline int omp_get_nested() noexcept nogil:
    return 0

cdef inline void omp_init_lock(omp_lock_t *lock) noexcept nogil:
    lock[0] = PyThread_allocate_lock()

cdef inline void omp_destroy_lock(omp_lock_t *lock) noexcept nogil:
    PyThread_free_lock(lock[0])

cdef inline void omp_set_lock(omp_lock_t *lock) noexcept nogil:
    PyThread_acquire_lock(lock[0], 1)

cdef inline void omp_unset_lock(omp_lock_t *lock) noexcept nogil:
    PyThread_release_lock(lock[0])

cdef inline int omp_test_lock(omp_lock_t *lock) noexcept nogil:
    return PyThread_acquire_lock(lock[0], 0)
