cimport cython
cimport numpy as cnp
cimport openmp
from cython.parallel cimport parallel, prange, threadid
from libc.stdlib cimport free, realloc

import numpy as np

cdef struct Pair:
    long a, b

cdef class Growing:
    cdef long* data
    cdef long[:] view
    cdef int n

    def __dealloc__(self):
        free(self.data)

    cdef int grow(self) except -1:
        self.n += 1
        self.data = <long*>realloc(self.data, self.n << 20)
        self.data[self.n - 1] = 100
        return self.n - 1

    cdef int renew(self) noexcept:
        self.view = np.array([10, 20])
        return 1

    def bump(self):
        self.n += 10
        return 1

    def push(self, long x):
        self.data[self.grow()] = x
        self.data[self.grow()] += x
        self.data[0] += self.grow()
        return self.data[self.grow()], self.data[0], self.data[1]

    def replace(self):
        self.view = np.zeros(2, "l")
        self.view[self.renew()] = 3
        return list(self.view)

    def sums(self):
        cdef int first = self.n + self.grow()
        cdef int second = (self.n * 2 + self.grow()) * 100 + self.n + self.grow()
        cdef int third = self.n + <int>self.bump()
        return first, second, third, self.n + self.bump()

cdef int increase(int* p):
    p[0] += 1
    return 1

def through_pointer():
    cdef int position = 0
    cdef int total = position + increase(&position)
    return total

def sizes(float x, int i, char c):
    return sizeof(x * 2), sizeof(x * x), sizeof(i + 1), sizeof(i + -1), sizeof(c + c), sizeof(c)

def with_part(double complex z):
    z.real = 2
    return z

def find(double[:] a, double wanted, int threads):
    cdef int i, found = -1
    cdef double value = -1
    cdef double complex z = -1
    cdef signed char small = 5
    cdef bint seen = False
    cdef double* address = &a[0]
    for i in prange(a.shape[0], nogil=True, num_threads=threads):
        if a[i] != wanted:
            continue
        found, value, z, small, seen, address = i, -a[i] / 3, i * 1j - 2, -i, True, &a[i]
    return found, value, z, small, seen, address - &a[0]

def find_struct(int n, int threads):
    cdef int i
    cdef Pair pair = Pair(0, 0), other = Pair(7, 8)
    for i in prange(n, nogil=True, num_threads=threads):
        if i == 3:
            pair = other
    return pair

def find_in_team(int n, int threads):
    cdef int i, found = -1
    with nogil, parallel(num_threads=threads):
        for i in prange(n):
            if i % 7 == 3:
                found = i
    return found

def chunks(int n, int chunk):
    cdef int i
    cdef long total = 0
    cdef long[:] owner = np.zeros(n, "l")
    for i in prange(n, nogil=True, num_threads=2, schedule="static", chunksize=chunk):
        owner[i] = threadid()
        total += i
    return list(owner), total, i

def chunks_in_team(int n, int chunk):
    cdef int i
    cdef long[:] owner = np.zeros(n, "l")
    with nogil, parallel(num_threads=2):
        for i in prange(n - 1, -1, -1, schedule="static", chunksize=chunk):
            owner[i] = threadid()
    return list(owner)

cdef int asks() noexcept nogil:
    return threadid()

cdef int asks_further(int depth) noexcept nogil:
    return asks_further(depth - 1) if depth else openmp.omp_get_thread_num()

def chunks_of_callees(int n, int chunk):
    cdef int i
    cdef int (*pointer)() noexcept nogil
    cdef long[:, :] owner = np.zeros((4, n), "l")
    pointer = asks
    for i in prange(n, nogil=True, num_threads=2, schedule="static", chunksize=chunk):
        owner[0, i] = asks_further(2)
    for i in prange(n, nogil=True, num_threads=2, schedule="static", chunksize=chunk):
        owner[1, i] = pointer()
    with nogil, parallel(num_threads=2):
        for i in prange(n, schedule="static", chunksize=chunk):
            owner[2, i] = asks()
    for i in prange(n - n % 2, nogil=True, num_threads=2, schedule="static"):
        owner[3, i] = asks()
    return np.asarray(owner).tolist(), asks()

def leaves_a_team(int n):
    cdef int i
    try:
        for i in prange(n, nogil=True, num_threads=2, schedule="static", chunksize=1):
            if asks() == 1:
                with gil:
                    raise ValueError
    except ValueError:
        return asks()

@cython.boundscheck(False)
def unchecked(double[:] a, int n):
    cdef int i
    for i in range(n):
        a[i] = i

@cython.boundscheck(False)
def is_absent(double[:] a):
    return &a[0] == NULL

@cython.boundscheck(False)
def absent_addresses(double[::1] a, double[:, ::1] b, cnp.ndarray[double] c):
    return <size_t>&a[0], <size_t>&a[3], <size_t>&b[0, 0], <size_t>&c[0]

def generators_see_what_is_added(int n, untyped):
    cdef int x
    out, seen, partial = [], set(), []
    result = out.extend(x % 3 for x in range(n) if x % 3 not in out)
    seen.update(x for x in range(n) if x - 1 not in seen)
    untyped.update(x for x in range(n) if x - 2 not in untyped)
    try:
        partial.extend(6 // (2 - x) for x in range(n))
    except ZeroDivisionError:
        return result, out, seen, untyped, partial

class Lazy:
    def update(self, items):
        return iter(items) is items
    extend = join = update

def generators_stay_lazy(int n, lazy, str comma):
    return (
        lazy.extend(x for x in range(n)),
        lazy.update(x for x in range(n)),
        lazy.join(x for x in range(n)),
        comma.join(str(x) for x in range(n)),
        "-".join(str(x) for x in range(n)),
    )
