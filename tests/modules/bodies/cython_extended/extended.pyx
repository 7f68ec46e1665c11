cimport cython
from cython.parallel cimport prange
from libc.math cimport frexpl, isfinite, sqrtl

cdef extern from *:
    """
    typedef long double wide;
    typedef struct { char tag; long double value; } tagged;
    typedef struct { long double only; } boxed;
    static const long double THIRD = 1.0L / 3;
    static long double blend(int n, long double a, double b, long double c) { return n * a + b / c; }
    static long double twice(long double (*f)(long double), long double x) { return f(f(x)); }
    static long double _Complex turn(long double _Complex (*f)(long double _Complex), long double x)
        { return f(x + 2.0iL) * 2; }
    static boxed shrink(boxed b) { b.only /= 7; return b; }
    """
    ctypedef double wide
    ctypedef struct tagged:
        double value
    ctypedef struct boxed:
        long double only
    const long double THIRD
    long double blend(int n, long double a, double b, long double c)
    long double twice(long double (*f)(long double) noexcept, long double x)
    long double complex turn(long double complex (*f)(long double complex) noexcept, long double x)
    boxed shrink(boxed b)

ctypedef fused real:
    double
    long double

def reals(long double[:] a, long double[:] b, long double[:, :] out):
    cdef long double x, y
    cdef int i, exponent
    for i in range(a.shape[0]):
        x, y = a[i], b[i]
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = x + y, x - y, x * y, x / y
        out[i, 4], out[i, 5], out[i, 6], out[i, 7] = x % y, -abs(x), max(x, y), sqrtl(abs(x))
        out[i, 8], out[i, 9], out[i, 10] = x * 0.1 + i, <float>x, frexpl(x, &exponent)
        out[i, 11] = (x < y) + 2 * (x <= y) + 4 * (x == y) + 8 * (x != y) + 16 * isfinite(x)

def complexes(long double complex[:] a, long double complex[:] out):
    cdef long double complex z = a[0], w = a[1]
    out[0], out[1], out[2], out[3] = z * w, z - w.conjugate(), abs(z), z.imag + 2j
    z.real = w.imag
    out[4] = z if z != w else w
    return z / w

def integers(unsigned long large, long small):
    cdef long double a = large, b = small
    return <unsigned long>(a - 1), <long>(b + 1), int(1 - <long double>2 ** -60), bool(a)

cdef long double third(long double x) noexcept:
    return x / 3

cdef long double complex mirror(long double complex z) noexcept:
    return z.conjugate() / 4

cdef long double checked(long double x) except -1:
    return 1 / x

def through_c(long double[:] out):
    cdef wide x = 1
    cdef tagged t
    cdef boxed (*pointer)(boxed) noexcept
    x /= 3
    t.value = x
    pointer = shrink
    out[0], out[1], out[2] = blend(2, x, 1.0, THIRD), twice(third, 1), pointer(boxed(x)).only
    out[3], out[4] = t.value, turn(mirror, x).real
    return turn(mirror, 1), sizeof(wide), sizeof(tagged)

def reciprocal(long double x):
    return checked(x)

def total(const real[:] values):
    cdef real sum = 0
    cdef int i
    for i in prange(values.shape[0], nogil=True):
        sum += values[i]
    return sum - 1, cython.typeof(sum)

def undeclared(long double x):
    y = x / 3
    return y == x / 3, y == <double>(x / 3)
