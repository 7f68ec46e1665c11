# <errno.h>, <setjmp.h>, <signal.h> and <sys/types.h>

ctypedef long off_t
ctypedef int pid_t
ctypedef unsigned int mode_t
ctypedef unsigned int uid_t
ctypedef unsigned int gid_t
ctypedef unsigned int id_t
ctypedef unsigned long dev_t
ctypedef unsigned long ino_t
ctypedef long blkcnt_t
ctypedef long suseconds_t
ctypedef int clockid_t
ctypedef int sig_atomic_t
ctypedef void (*sighandler_t)(int) noexcept nogil

cdef enum:
    EPERM = 1
    ENOENT, ESRCH, EINTR, EIO, ENXIO, E2BIG, ENOEXEC, EBADF, ECHILD, EAGAIN, ENOMEM, EACCES, EFAULT
    ENOTBLK, EBUSY, EEXIST, EXDEV, ENODEV, ENOTDIR, EISDIR, EINVAL, ENFILE, EMFILE, ENOTTY, ETXTBSY
    EFBIG, ENOSPC, ESPIPE, EROFS, EMLINK, EPIPE, EDOM, ERANGE
    ENAMETOOLONG = 36
    ENOSYS = 38
    ENOTEMPTY = 39
    ELOOP = 40
    EOVERFLOW = 75
    EILSEQ = 84
    ENOTSOCK = 88
    EMSGSIZE = 90
    EOPNOTSUPP = 95
    EADDRINUSE = 98
    EADDRNOTAVAIL = 99
    ENETDOWN = 100
    ENETUNREACH = 101
    ECONNABORTED = 103
    ECONNRESET = 104
    ENOBUFS = 105
    EISCONN = 106
    ENOTCONN = 107
    ESHUTDOWN = 108
    ETIMEDOUT = 110
    ECONNREFUSED = 111
    EHOSTUNREACH = 113
    EALREADY = 114
    EINPROGRESS = 115

cdef enum:
    SIGHUP = 1
    SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGUSR1, SIGSEGV, SIGUSR2
    SIGPIPE, SIGALRM, SIGTERM, SIGSTKFLT, SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG
    SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, SIGIO, SIGPWR, SIGSYS

cdef extern from "<errno.h>" nogil:
    int errno

cdef extern from "<signal.h>" nogil:
    sighandler_t signal(int number, sighandler_t handler)
    int raise_ "raise"(int number)
