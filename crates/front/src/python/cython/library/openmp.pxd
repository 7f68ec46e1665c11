# What code asks of <omp.h>, answered by hotloop's own pool.

cdef extern from "<omp.h>" nogil:
    int omp_get_max_threads "hotloop_cython_max_threads"()
    int omp_get_num_procs "hotloop_cython_max_threads"()
