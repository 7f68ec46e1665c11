# C arithmetic, inference, pointers, structs and calls of C functions.

#: integers(7, 2), integers(-7, 2), integers(7, -2), integers(0, 5)
#: integers(1, 0)
#: integers(2**40, 1)
#: integers("a", 1)
def integers(int a, int b):
    return a + b, a - b, a * b, a / b, a // b, a % b, a & b, a | b, a ^ b, -a, ~a, a << 2, a >> 1


#: c_division(7, 2), c_division(-7, 2), c_division(7, -2)
@cython.cdivision(True)
def c_division(long a, long b):
    cdef double x = a
    return a / b, a // b, a % b, x % b, x / 0, cython.cdiv(a, b), cython.cmod(a, b)


#: floats(7.5, 2), floats(-7.5, 2), floats(7.5, -2)
#: floats(1, 0)
def floats(double x, float y):
    return x / y, x // y, x % y, y * y, y * 0.1, x**2, x**-1, abs(x), <int>x, min(x, y, 3), max(y, 1)


#: unsigned_wraps(0, 200), unsigned_wraps(4000000000, 255)
def unsigned_wraps(unsigned int u, unsigned char c):
    cdef unsigned long long wide = u
    cdef unsigned int below = u - 1
    c += 100
    return below, u * u, c, c + c, wide * wide, <signed char>c, u >> 31, wide << 40, u > 5U


#: powers(2, 3), powers(-2, 3), powers(2, -1)
def powers(int a, int b):
    cdef double x = a
    cdef unsigned int n = abs(b)
    return a**b, a**2, a**n, x**b, 2.0**x, round(fabs(x) ** 0.5, 9)


#: c_power(4, 0.5), c_power(-4, 0.5)
def c_power(double x, double y):
    with cython.cpow(True):
        return x**y


#: overflows(3, 4), overflows(-3, 4)
#: overflows(2**30, 2**30)
#: overflows(70000, 70000)
#: overflows(-2**31, 1)
@cython.overflowcheck(True)
def overflows(int a, int b):
    return a + b, a - b, a * b


#: least_by_minus_one(-2**63, -1)
def least_by_minus_one(long a, long b):
    return a // b


#: inferred(5)
def inferred(int n):
    total = 0.0
    big = 1
    flag = n > 2
    index = 3
    items = []
    for i in range(n):
        total += i * 0.5
        big *= 2**20
        items.append(index)
    kinds = cython.typeof(total), cython.typeof(index), cython.typeof(items)
    return total, big, flag, i, items, kinds


#: logic(0, 2), logic(1, 0), logic(3, 3)
def logic(int a, int b):
    cdef bint both = a and b
    chained = 0 <= a < b <= 2
    return a and b, a or b, not a, bool(both), chained, a if a > b else 0.5, a in (1, 3), b not in [0]


#: complexes(1 + 2j, 3 - 1j)
def complexes(double complex z, float complex w):
    cdef double complex u = z
    u.imag = 4
    u += 1j
    return z + w, z * w, z / 2, -z, z.conjugate(), z.real, abs(z), z == w, u, round(abs(z**w), 6)


cdef struct Point:
    double x
    double y

cdef struct Shape:
    Point corner
    int sides[3]

cdef union Bits:
    float value
    unsigned int word

cpdef enum Colour:
    RED = 1
    GREEN = 2

cdef enum:
    WIDTH = 4


cdef Point moved(Point point, double by) noexcept nogil:
    point.x += by
    return point


#: structs({"x": 1, "y": 2})
#: structs({"x": 1})
def structs(Point p):
    cdef Shape shape
    cdef Shape *pointer = &shape
    cdef Point q = Point(5, y=6), r = {"x": 7, "y": 8}
    cdef Bits bits
    shape.corner = moved(p, 0.5)
    pointer.sides = [1, 2, 3]
    pointer[0].sides[1] += 10
    q, r = r, q
    bits.value = 1
    return p, shape, q, r, bits.word, sizeof(Shape), sizeof(p.x), sizeof(Point *)


#: enums(1), enums(2)
def enums(Colour colour):
    return colour, colour == GREEN, colour + WIDTH, Colour.RED, <int>colour


cdef (int, double) halves(int n) noexcept nogil:
    return n // 2, n / 2.0


#: c_tuples(5, (1, 2))
#: c_tuples(5, (1, 2, 3))
def c_tuples(int n, (long, long) pair):
    cdef int whole
    whole, exact = halves(n)
    return whole, exact, halves(n)[1], pair, pair[-1]


cdef void swap(int *a, int *b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


#: pointers(5)
def pointers(int n):
    cdef int a = 1, b = 2, i
    cdef int grid[2][WIDTH]
    cdef double *heap = <double *>malloc(n * sizeof(double))
    cdef double *end = heap + n
    cdef void *nothing = NULL
    swap(&a, &b)
    for i in range(2 * WIDTH):
        grid[i // WIDTH][i % WIDTH] = i
    try:
        for i in range(n):
            heap[i] = i * i
        end -= 1
        squares = [x for x in heap[:n]]
        return a, b, grid, squares, end - heap, end[-1], end > heap, nothing is NULL, not heap
    finally:
        free(heap)


#: strings(b"hello", "é")
def strings(bytes data, Py_UCS4 letter):
    cdef char *text = data
    cdef const char *fixed = "abc"
    cdef char room[32]
    snprintf(room, 32, "%d %.1f %s", 5, 2.5, fixed)
    first = text[0] == b"h", text[1] in b"aeiou", letter == "é", letter in "xyz", ord(letter)
    return text, text[1:3], len(text), strlen(fixed), text.decode("ascii"), room, first, letter


ctypedef double (*Unary)(double) noexcept nogil

cdef double twice(double x) noexcept nogil:
    return 2 * x

cdef int descending(const void *a, const void *b) noexcept nogil:
    return (<const int *>b)[0] - (<const int *>a)[0]


#: function_pointers(0), function_pointers(1)
def function_pointers(int which):
    cdef Unary table[2]
    cdef int[4] values = [2, 9, 4, 1]
    table[0] = twice
    table[1] = &sqrt
    qsort(values, 4, sizeof(int), descending)
    chosen = table[which]
    return chosen(16), values, exp(1.5), isnan(NAN), floor(-1.5)


cdef long optional(long a, long b=10, label=None, double c=0.5) except? -1:
    return a + b + <long>(4 * c) + (len(label) if label is not None else 0)


#: optionals()
def optionals():
    return optional(1), optional(1, 2), optional(b=2, a=1), optional(1, 2, "abc", c=2), optional(-13)


cdef int by_value(int x) except -1:
    if x < 0:
        raise ValueError(x)
    return x

cdef double maybe(double x) except? -1 nogil:
    if x == 0:
        raise KeyError("zero")
    return x

cdef void always(int x) except *:
    assert x != 2, "two"

cdef int implied(int x):
    return 6 // x

cdef int swallowed(int x) noexcept:
    raise OSError(x)


#: [specifications(which, x) for which, x in [(0, 1), (1, -1), (2, 1), (3, -6), (4, 1)]]
#: specifications(0, -1)
#: specifications(1, 0)
#: specifications(2, 2)
#: specifications(3, 0)
def specifications(int which, int x):
    if which == 0:
        return by_value(x)
    elif which == 1:
        return maybe(x)
    elif which == 2:
        always(x)
    elif which == 3:
        return implied(x)
    else:
        return swallowed(x)


cdef long factorial(long n) noexcept nogil:
    return 1 if n < 2 else n * factorial(n - 1)

cdef long counter = 5


#: recursion_and_globals(10)
def recursion_and_globals(n):
    global counter
    counter += 1
    counter -= 1
    return factorial(n), counter


#: loops(0), loops(7)
def loops(int n):
    cdef int i = -1, j = -1, k
    cdef size_t u
    seen = []
    for i in range(n):
        if i == 1:
            continue
        if i == 5:
            break
        seen.append(i)
    else:
        seen.append("done")
    for j in range(n, -3, -3):
        seen.append(j)
    for u in reversed(range(1, n)):
        seen.append(u)
    for k from 0 <= k < n by 3:
        if k == 3:
            continue
        seen.append(k)
    while n > 4:
        n -= 1
    else:
        seen.append(n)
    return seen, i, j, k


ctypedef fused number:
    int
    long long
    double

cdef number doubled(number x) noexcept nogil:
    if number is double:
        return x + fabs(x)
    else:
        return x << 1


#: fused(3), fused(-2.5), fused["int"](4)
def fused(number x):
    cdef int small = 2
    return doubled(x), doubled(small), doubled[double](1), number is double, number in cython.integral


cdef int *STATIC = [4, 5]


#: characters(b"abc", bytearray(b"xy"), "é€", -1)
#: characters(b"abc", bytearray(b"xy"), "é€", 2)
#: characters(None, bytearray(b"xy"), "é€", 0)
def characters(bytes data, bytearray room, str text, int i):
    cdef char *address = data
    room[i] = data[0] + 1
    tail = address[-2:].decode()
    return data[i], room, text[i], text[i] == "€", len(text), <bytes>address[0], tail, STATIC[1]


#: unboxing(255, 2**63 - 1), unboxing(True, -2**63), unboxing(np.int8(3), 1)
#: unboxing(256, 0)
#: unboxing(-1, 0)
#: unboxing(0, 2**63)
def unboxing(a, b):
    cdef unsigned char small = a
    cdef long large = b
    cdef float real = a
    return small, large, real


#: c_habits(3, A[1])
@cython.cdivision(True)
@cython.cdivision(False)
def c_habits(unsigned int bound, double[:] values):
    cdef int i
    cdef int table[5]
    table[:] = [1, 2, 3, 4, 5]
    total = 0
    with nogil:
        for i in range(4):
            total += values[i]
    return -bound % bound, 1 / 2, total, [i for i in table[4:0:-2]], bound in table[:2]


#: iterators(A.T)
def iterators(cnp.ndarray array):
    cdef cnp.flatiter walk = cnp.PyArray_IterNew(array)
    items = []
    while cnp.PyArray_ITER_NOTDONE(walk):
        items.append(cnp.PyArray_GETITEM(array, cnp.PyArray_ITER_DATA(walk)))
        cnp.PyArray_ITER_NEXT(walk)
    return items, cnp.PyArray_Arange(0, 3, 1, cnp.NPY_INT8), cnp.is_datetime64_object(array)


#: literals_are_long(100_000, 11)
def literals_are_long(int n, unsigned int k):
    return n**2, 10**k, (-1) ** k, n % 1000003 * n, n // 2 * n, k % 7 - k, -30 // k


#: character_tests(0, 0x2200)
def character_tests(int first, int last):
    cdef unsigned long total = 0
    cdef Py_UCS4 c
    cdef int code
    for code in range(first, last):
        c = code
        total = 3 * total + c.isalnum() + 2 * c.isalpha() + 4 * c.isdecimal() + 8 * c.isdigit()
        total += 16 * c.islower() + 32 * c.isnumeric() + 64 * c.isprintable() + 128 * c.isspace()
        total += 256 * c.istitle() + 512 * c.isupper()
    return total, c.isalpha(), c.upper()


#: character_loops("a1 é€9", "€a"), character_loops("", "")
#: character_loops("a", None)
def character_loops(str text, str wanted):
    cdef long total = 0
    for i, first in enumerate(text):
        if "0" <= first <= "9" or first in wanted or first == "ab":
            total += i
    for second in reversed(text):
        total = 7 * total + ord(second) + second.isspace()
    # An object is not equal to its code.
    for third in reversed(text):
        total += third == 97
    return total
