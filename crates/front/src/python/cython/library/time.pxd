# <time.h>

ctypedef long clock_t
ctypedef long time_t

cdef const clock_t CLOCKS_PER_SEC = 1000000

cdef enum:
    CLOCK_REALTIME, CLOCK_MONOTONIC

cdef struct timespec:
    time_t tv_sec
    long tv_nsec

cdef extern from "<time.h>" nogil:
    clock_t clock()
    time_t time(time_t *now)
    char *ctime(const time_t *moment)
    double difftime(time_t later, time_t earlier)
    int clock_gettime(int clock, timespec *now)
    int nanosleep(const timespec *duration, timespec *remaining)
