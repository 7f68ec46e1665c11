# <unistd.h> and <fcntl.h>

from libc.errno cimport off_t, pid_t

cdef enum:
    STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO

cdef enum:
    F_OK, X_OK, W_OK
    R_OK = 4

cdef enum:
    F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL
    FD_CLOEXEC = 1

cdef enum:
    _SC_PAGESIZE = 30
    _SC_PAGE_SIZE = 30

cdef enum:
    O_RDONLY, O_WRONLY, O_RDWR
    O_CREAT = 0x40
    O_EXCL = 0x80
    O_TRUNC = 0x200
    O_APPEND = 0x400
    O_NONBLOCK = 0x800
    O_CLOEXEC = 0x80000

cdef extern from "<unistd.h>" nogil:
    int getpid()
    int usleep(unsigned int microseconds)
    unsigned int sleep(unsigned int seconds)
    int close(int descriptor)
    Py_ssize_t read(int descriptor, void *bytes, size_t size)
    Py_ssize_t write(int descriptor, const void *bytes, size_t size)
    int open(const char *path, int flags, ...)
    off_t lseek(int descriptor, off_t offset, int whence)
    int dup(int descriptor)
    int dup2(int descriptor, int copy)
    int isatty(int descriptor)
    int unlink(const char *path)
    int access(const char *path, int mode)
    int fcntl(int descriptor, int command, ...)
    int fsync(int descriptor)
    int ftruncate(int descriptor, off_t length)
    int pipe(int *descriptors)
    long sysconf(int name)
    Py_ssize_t pread(int descriptor, void *bytes, size_t size, off_t offset)
    Py_ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
