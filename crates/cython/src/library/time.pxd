# <time.h>

ctypedef long clock_t
ctypedef long time_t

cdef const clock_t CLOCKS_PER_SEC = 1000000

cdef enum:
    CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID, CLOCK_MONOTONIC_RAW
    CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME

cdef struct timespec:
    time_t tv_sec
    long tv_nsec

cdef struct timeval:
    time_t tv_sec
    long tv_usec

cdef struct tm:
    int tm_sec, tm_min, tm_hour, tm_mday, tm_mon, tm_year, tm_wday, tm_yday, tm_isdst
    long tm_gmtoff
    char *tm_zone

cdef extern from "<time.h>" nogil:
    clock_t clock()
    time_t time(time_t *now)
    char *ctime(const time_t *moment)
    double difftime(time_t later, time_t earlier)
    int clock_gettime(int clock, timespec *now)
    int clock_getres(int clock, timespec *resolution)
    int nanosleep(const timespec *duration, timespec *remaining)
    int gettimeofday(timeval *now, void *zone)
    tm *gmtime(const time_t *moment)
    tm *gmtime_r(const time_t *moment, tm *parts)
    tm *localtime(const time_t *moment)
    tm *localtime_r(const time_t *moment, tm *parts)
    time_t mktime(tm *parts)
    char *asctime(const tm *parts)
    size_t strftime(char *text, size_t size, const char *format, const tm *parts)
    char *strptime(const char *text, const char *format, tm *parts)
    void tzset()
