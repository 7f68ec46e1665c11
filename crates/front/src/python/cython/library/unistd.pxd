# <unistd.h>

cdef extern from "<unistd.h>" nogil:
    int getpid()
    int usleep(unsigned int microseconds)
    unsigned int sleep(unsigned int seconds)
    int close(int descriptor)
    Py_ssize_t read(int descriptor, void *bytes, size_t size)
    Py_ssize_t write(int descriptor, const void *bytes, size_t size)
