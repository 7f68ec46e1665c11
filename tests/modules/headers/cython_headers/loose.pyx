"""Declarations that differ from their header. Each function gives what Cython's build gives."""

cimport cython
from libc.stdio cimport snprintf
from libc.stdlib cimport free

cdef extern from "loose.h":
    ctypedef int tiny_t
    ctypedef int count_t
    ctypedef short offset_t

    ctypedef float (*curve_t)(float)
    curve_t get_curve()
    float (*curve)(float)
    float (*curves[2])(float)

    ctypedef struct entry:
        int first, second, wide, real
        int *counts
        char *bytes
        int (*hook)(int)
    entry sample
    int small
    int *shorts
    int *get_shorts()
    int get_short()
    int fraction()
    float large()
    long same(unsigned char)
    double real(int)

    ctypedef void *handle_t
    handle_t get_handle()

    double DIVIDE(double, double)
    long INVERT(long)
    size_t SIZE(long)
    size_t LENGTH(void *)
    char *NEXT(void *)
    int HIDDEN(void *)
    double SECOND_VALUE(void *)
    void PUSH(void *, void *)
    void SWAP(long, long)
    int BUMP(int)
    void *ADDRESS(int)
    int MASK(int, int)
    const char *QUOTE(int)
    unsigned long long WIDE(int)
    long FIELD(entry, int)
    long *NEW(int, size_t)
    long RENAMED(int)
    enum:
        LIMIT
    int wide_field "wide"
    int long_type "long"

    ctypedef struct va_list:
        pass
    long va_arg(va_list, int)
    long with_list(long (*)(va_list), ...)

    ctypedef struct wide_fields:
        int plain
        long with_sign
    ctypedef bint flag_t
    ctypedef bint small_flag_t
    ctypedef unsigned int signed_t
    bint high_bit()

    ctypedef long long wide_t "__int128_t"
    ctypedef unsigned long long unsigned_wide_t "__uint128_t"
    long product(long, long)

    int last_checked
    const char *CHECKED(int)

cdef struct Node:
    char tag
    Node *next
    double value


def typedefs(tiny_t tiny, count_t count, offset_t offset, unsigned int plain):
    return tiny + tiny, -tiny, tiny * 2, count - 1, count - count, offset + offset, offset + 1, count + plain


def function_pointers(long n):
    cdef curve_t held = get_curve()
    return held(1.5), get_curve()(0.1), curve(1.5), curves[1](1.5), sample.hook(n), sample.hook(n) * 1


def pointees():
    get_shorts()[3] = 9
    (&sample.first)[0] = -1
    return (
        (get_shorts()[1], (get_shorts() + 2)[1], shorts[1], (&small)[0], (&sample.first)[1]),
        (<long>sample.counts[0], sample.counts[0], sample.bytes[0], <int>sample.bytes[0]),
        (sizeof(sample.first), sizeof(sample.wide), sizeof(small), sizeof(shorts), sizeof(get_short())),
    )


def fractions():
    cdef double held = fraction(), field = sample.real, product = sample.real * 2
    cdef char[48] text
    snprintf(text, 48, "%ld %.2f", sample.wide, fraction())
    return (
        (held, field, product, fraction(), fraction() * 2, fraction() // 2, fraction() % 2, fraction() / 2),
        (fraction() < -2, -fraction(), <double>-fraction(), abs(fraction()), real(fraction())),
        (<double>large(), same(300), same(-1), text),
    )


def macro_types(int i, unsigned int u):
    cdef long[7] longs
    cdef Node[2] nodes
    cdef handle_t handle = get_handle()
    cdef void *untyped = longs
    return (
        (DIVIDE(i, 2), DIVIDE(i, i - 5), INVERT(u), INVERT(3U), SIZE(1), SIZE(-1), SIZE(sample.first)),
        (LENGTH(longs), LENGTH(nodes), LENGTH(shorts), HIDDEN(handle), MASK(i, 6), RENAMED(u)),
        (<char *>NEXT(longs) - <char *>longs, <char *>NEXT(&nodes[0]) - <char *>nodes, <char *>NEXT(untyped) - <char *>longs),
    )


def macro_places(long a):
    cdef long[2] pair = [5, 6]
    cdef Node first, second
    cdef Node *head = NULL
    cdef int count = 0
    first.value, second.value = 1.5, 2.5
    PUSH(head, &first)
    PUSH(head, &second)
    SWAP(a, pair[1])
    sample.first, sample.second = 1, 2
    SWAP(sample.first, sample.second)
    for _ in range(3):
        BUMP(count)
    BUMP(small)
    BUMP(small)
    return SECOND_VALUE(head), a, pair, sample.first, sample.second, count, small, ADDRESS(count) == &count


def macro_in_closure():
    cdef int count = 1
    def bump():
        BUMP(count)
    bump()
    return count


cdef long read_two(va_list arguments) noexcept:
    cdef long first = va_arg(arguments, long_type)
    return first - va_arg(arguments, long_type)

def macro_texts(long n):
    cdef long *block = NEW(long_type, 2)
    cdef long last = block[1]
    free(block)
    return QUOTE(12), QUOTE(0x1F), QUOTE(LIMIT), WIDE(1) << 40, FIELD(sample, wide_field), last, with_list(read_two, n, <long>1)


def macro_quotes(int n, double x):
    return CHECKED(n), CHECKED(n + 1 > x), CHECKED(same(n) == -1), CHECKED(n * LIMIT), <int>last_checked


def bit_fields(long a, long b, int n):
    cdef wide_fields s
    s.plain, s.with_sign = a, b
    cdef long shifted = s.plain << 9, negated = -s.plain, inverted = ~s.plain, mixed = s.with_sign * n
    return (
        (s.plain * 2, s.plain * 2L, s.plain + -1, s.plain * s.with_sign, <long>s.plain * 2, s.plain * 2 // 4),
        (shifted, negated, inverted, mixed, s.plain > n, s.with_sign > n, sizeof(s.plain + 1), same(s.plain * 2)),
    )


def truths(flag_t flag, small_flag_t small, long n):
    cdef bint kept = high_bit()
    cdef flag_t wide = n
    cdef small_flag_t narrow = n
    return (
        (1 if high_bit() else 0, not high_bit(), high_bit(), bool(high_bit()), kept),
        (flag, small, wide, narrow, <long>wide, <int>narrow, 1 if wide else 0, sizeof(wide)),
    )


def sizes(count_t count, offset_t offset, signed_t with_sign):
    return abs(count), abs(offset), abs(with_sign), <long>abs(with_sign)


cdef wide_t scaled(wide_t a, int by) except? -1:
    return a * by

def wide_integers(wide_t a, wide_t b, unsigned_wide_t u, int n):
    cdef wide_t total = 0, i
    cdef long high = product(-2**62 + n, 2**62) >> 64
    for i in range(n % 5):
        total += a * i
    with cython.cdivision(True):
        truncated = [a // b, a % b]
    return (
        (a + b, a - b, a * b, a // b, a % b, a / b, -a, ~a, a & b, a | n, a ** 3U, truncated),
        (a << n, a >> n, u << n, u >> n, u * u, u // 7, u % 1000, -u, a + u, total, high, scaled(a, n)),
        (a < b, a == b, a >= n, u > 2, min(a, b), 1 if a else 0, <int>a, <double>a, <float>u, <wide_t>(n * -1e25)),
    )
