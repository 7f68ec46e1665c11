"""Each function gives what Cython's build of it gives."""

from cpython.unicode cimport PyUnicode_KIND
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy
from posix.stat cimport S_ISDIR, stat, struct_stat

cimport shared
from shared cimport *
from shared cimport wide_t as renamed_t

cdef extern from "tricky.h":
    """
    #define SCALE 12
    static int scaled(int x) { return SCALE * x; }
    #define labs(x) 99
    """
    cpdef int scaled(int x)
    long labs(long)

    ctypedef enum colour:
        RED = 0
        GREEN, BLUE, NOT_A_COLOUR
    cpdef enum access:
        READ, WRITE
    enum:
        SIDES, HIGH_BIT
    const int LEGS
    int HUGE
    size_t FIVE
    float THIRD
    char *GREETING

    int counter, NEXT_TICK
    double table[2]
    point origin, UNIT

    int TWICE(int)
    double X_OF(point *)
    bint IS_SET(void *)
    float halve(float x)
    int undeclared_of(point)
    point moved(point, double)
    double complex rotate(double complex)
    int fail_if(bint) except -1
    double total(int count, ...)
    int WRITE_TO(char *, ...)
    int minus "negate"(int)
    int apply(int (*)(int), int)
    point visit(point (*)(point, int), point)
    ctypedef floats (*crowded)(mixed, odd, floats, double complex, long, long, long, mixed, long, double)
    double crowd(crowded)
    mixed average(floats, point, odd)

    ctypedef class builtins.complex [object ComplexObject, check_size ignore]:
        cdef double down "imaginary_part"

cdef extern from "numpy/arrayobject.h":
    object PyArray_Arange(double, double, double, int)
    object PyArray_Round(object, int, void *)
    int _import_array() except -1

cdef extern int ffs(int)

cdef struct Own:
    char first
    seed_t seed
    flag_t flags[SIDES]
    char last[LEGS + 1]


def typedefs(renamed_t wide, narrow_t narrow, real_t real, flag_t flag):
    cdef short[2] pair = [7, -8]
    cdef shorts_t shorts = <shorts_t>pair
    cdef Own own
    own.flags[1] = 256
    sow(own.seed, 5)
    return (
        (sizeof(wide_t), sizeof(narrow_t), sizeof(shared.real_t), sizeof(flag_t), sizeof(seed_t), sizeof(Own)),
        (shifted(wide, 40), narrow, real, flag, own.flags[1], shorts[1], reap(own.seed)),
        number_of(open_handle()),
    )


def constants(int i):
    cdef colour chosen = GREEN
    return (
        (RED, chosen, BLUE, int(WRITE), SIDES, LEGS, HIGH_BIT, <long>HIGH_BIT, HUGE, HUGE > i, i < FIVE),
        (THIRD, GREETING, sizeof(colour), sizeof(table)),
    )


def variables():
    global counter
    cdef long before = counter
    cdef int first = NEXT_TICK
    counter += before
    table[4] += 1
    origin.x = 8
    return before, counter // 4 == before // 2, NEXT_TICK - first, table[4], X_OF(&origin), UNIT


def fields(long count):
    cdef record *r = <record *>calloc(1, sizeof(record) + 8)
    cdef short[2] samples = [1, -2]
    cdef void *address = samples
    r.count, r.is_ready, r.weight, r.kind, r.next = count, 256, 0.1, 4, r
    r.name[1] = b"a"
    memcpy(&r.samples, &address, sizeof(address))
    r.low, r.high = 13, 17
    r.low += 1
    r.data.pair.first, r.data.pair.second = 1, 2
    r.rest[1] = 6
    try:
        return (
            (sizeof(record), <long>r.count, r.count > 5, r.is_ready, r.weight, r.next.kind, r.name[1]),
            (r.samples[1], r.low, r.high, r.low - 7, r.data.whole, r.data.pair.second, r.rest[1]),
        )
    finally:
        free(r)


def calls(long n, double x):
    cdef char[32] text
    cdef long wide = square(n), doubled = TWICE(n)
    WRITE_TO(text, "%ld %.2f %s", n, x, "three")
    return (
        (wide, doubled, square(3) * n, halve(x), halve(0.1), IS_SET(&n), IS_SET(NULL)),
        (scaled(2), labs(-1), ffs(200), total(2, 2, x, 3, <float>0.5), text),
    )


def by_value(point p, double complex z):
    cdef point copy = origin
    copy = moved(moved(copy, 1), 2)
    return copy, undeclared_of(copy), moved(p, 1), point(y=1, x=2, tag=3), rotate(z)


def raises(bint condition):
    return fail_if(condition)


cdef int triple(int x) noexcept:
    return 3 * x

cdef point stretch(point p, int factor) noexcept:
    p.y *= factor
    return p

cdef floats gather(mixed a, odd b, floats c, double complex d, long e, long f, long g, mixed h, long i, double j) noexcept:
    return floats(a.count + 2 * a.mean + 3 * b.bytes[0] + 4 * b.bytes[2], c.x + 2 * c.z + 3 * d.imag + e + 2 * f,
                  g + 2 * h.count + 3 * h.mean + 4 * i + 5 * j)

def callbacks():
    cdef int (*pointer)(int) noexcept
    cdef mixed (*by_address)(floats, point, odd) noexcept
    cdef point (*own)(point, int) noexcept
    cdef odd o
    pointer, by_address, own = minus, average, stretch
    o.bytes[2] = 7
    return (
        (apply(triple, 2), apply(pointer, 2), pointer(3), visit(stretch, UNIT), own(UNIT, 3)),
        (undeclared_of(visit(own, origin)), crowd(gather), by_address(floats(1, 2, 3), origin, o)),
    )


def interpreted():
    yield counter > 0, RED, [TWICE(n) for n in range(3)], (lambda: NEXT_TICK > 0)()


def python_api(complex z, str text):
    cdef struct_stat status
    _import_array()
    stat("/", &status)
    return z.down, PyArray_Round(PyArray_Arange(0, 1, 0.26, 12), 1, NULL), PyUnicode_KIND(text), S_ISDIR(status.st_mode)
