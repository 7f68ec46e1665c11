# <stdlib.h>

cdef enum:
    EXIT_SUCCESS = 0
    EXIT_FAILURE = 1
    RAND_MAX = 2147483647

cdef extern from "<stdlib.h>" nogil:
    void *malloc(size_t size)
    void *calloc(size_t count, size_t eltsize)
    void *realloc(void *ptr, size_t newsize)
    void *aligned_alloc(size_t alignment, size_t size)
    int posix_memalign(void **block, size_t alignment, size_t size)
    long random()
    void srandom(unsigned int seed)
    double drand48()
    void srand48(long seed)
    void free(void *ptr)
    void abort()
    void exit(int status)
    char *getenv(const char *name)
    int system(const char *command)
    int atoi(const char *text)
    long atol(const char *text)
    long long atoll(const char *text)
    double atof(const char *text)
    long strtol(const char *text, char **end, int base)
    long long strtoll(const char *text, char **end, int base)
    unsigned long strtoul(const char *text, char **end, int base)
    unsigned long long strtoull(const char *text, char **end, int base)
    float strtof(const char *text, char **end)
    double strtod(const char *text, char **end)
    long double strtold(const char *text, char **end)
    int unsetenv(const char *name)
    char *realpath(const char *path, char *resolved)
    char *mkdtemp(char *pattern)
    int rand()
    int rand_r(unsigned int *seed)
    long lrand48()
    int setenv(const char *name, const char *value, int overwrites)
    int mkstemp(char *pattern)
    void srand(unsigned int seed)
    void qsort(void *array, size_t count, size_t size, int (*compare)(const void *, const void *))
    void *bsearch(const void *key, const void *array, size_t count, size_t size,
                  int (*compare)(const void *, const void *))

cdef inline int abs(int x) noexcept nogil:
    return -x if x < 0 else x

cdef inline long labs(long x) noexcept nogil:
    return -x if x < 0 else x

cdef inline long long llabs(long long x) noexcept nogil:
    return -x if x < 0 else x
