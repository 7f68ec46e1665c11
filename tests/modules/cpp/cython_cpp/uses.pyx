# distutils: language = c++

cimport cython
from cython.operator cimport dereference as deref, preincrement
from cython.parallel cimport parallel as team, prange
from libcpp cimport bool, nullptr
from libcpp.algorithm cimport sort
from libcpp.cast cimport dynamic_cast
from libcpp.complex cimport complex as cpp_complex
from libcpp.map cimport map
from libcpp.memory cimport make_shared, shared_ptr, unique_ptr
from libcpp.set cimport set as cpp_set
from libcpp.string cimport string
from libcpp.utility cimport move, pair
from libcpp.vector cimport vector

cdef extern from "library.h" namespace "lib" nogil:
    cppclass Counted:
        int value
        Counted() except +
        Counted(int) except +
        int get() const
        Counted operator+(const Counted &) except +
        bool operator<(const Counted &)
        bool operator bool()

    int c_alive "lib::alive"()
    int c_faults "lib::faults"()
    string take_log()
    int apply(Counted (*)(Counted, int) noexcept nogil, int)

    cppclass Named:
        string name
    cppclass Shape:
        int corners
        double area() const
    cppclass Shared:
        long id
    cppclass Square(Named, Shape, Shared):
        enum Fill:
            HOLLOW "lib::Square::HOLLOW"
            SOLID "lib::Square::SOLID"
        unsigned flag
        double side
        Square(double)
        @staticmethod
        int sides()
        const char *which()
        int large()
        string copy_of_name()
    cppclass Dot(Shape):
        pass
    double twice(const Shape &) except +

    enum class Colour(char):
        red
        green
    Colour other(Colour)

    struct Settings:
        int level
        string label

    const char *kind(int)
    const char *kind(long)
    const char *kind(double)
    const char *kind(const string &)
    const char *kind(Shape *)
    size_t size_of[T](T)
    T first[T](const vector[T] &) except +
    void double_it(int &)
    int bump(int)
    int consume(int)

    cppclass Measure:
        size_t operator()[T](T &)

    cppclass Fragile:
        Fragile() except +
    bool fragile_fails "lib::Fragile::fails"

    cppclass Ticket:
        Ticket(int) except +
        int get() const

    ctypedef int Narrow
    ctypedef int Wide

    cppclass Description:
        int size
    ctypedef Description Described

    void run[F, A, B](F, A, B)
    cpdef string twice_over(string text) except +

    void as_key_error()
    int throws "lib::raise"(int) except +
    int throws_as "lib::raise"(int) except +ZeroDivisionError
    int throws_by "lib::raise"(int) except +as_key_error
    int throws_undeclared "lib::raise"(int)

cdef extern from "Python.h":
    object Py_BuildValue(const char *, ...)

ctypedef Square *SquarePointer


def alive():
    return c_alive()


def faults():
    return c_faults()


# ---- Lifetimes

cdef Counted added(Counted first, int second) except *:
    first.value += second
    if second == 13:
        raise KeyError(second)
    return first


cdef Counted scaled(Counted number, int factor) noexcept nogil:
    number.value *= factor
    return number


def variables(int n):
    cdef Counted a, b
    cdef Counted[2] pair_of
    during = c_alive()
    a.value = n
    b = a
    b.value += 1
    a, b = b, a
    pair_of[1] = a
    return during >= 4, a.get(), b.get(), pair_of[1].get()


def order_of_destruction():
    take_log()
    ordered()
    return take_log()


cdef void ordered() noexcept:
    cdef Counted a, b, c
    a.value, b.value, c.value = 100, 200, 300


def temporaries(int a, int b):
    cdef Counted chosen = Counted(a) if Counted(a) < Counted(b) else Counted(b) + Counted(1)
    return chosen.get(), (Counted(a) or Counted(5)).get(), 1 if Counted(a) else 2


def arguments(int n):
    cdef Counted own = Counted(1)
    return added(own, n).get(), own.get(), apply(scaled, n)


def exits(int stop):
    cdef Counted total
    cdef int i
    for i in range(5):
        try:
            if (Counted(i) + Counted(0)).get() == stop:
                return added(total, 1).get()
            if i == 1:
                continue
            total = total + added(Counted(i), 13 if i == 2 else 0)
        except KeyError:
            with nogil:
                total = total + Counted(10)
        finally:
            total = total + Counted(1)
    return total.get()


def counting(int n):
    cdef Counted kept
    for _ in range(n):
        kept = kept + Counted(2)
        yield kept.get()


def abandoned():
    items = counting(5)
    return next(items), next(items)


def closure(int n):
    cdef Counted shared = Counted(n)
    def add(int more):
        shared.value += more
        return shared.get()
    return add(1), add(2), shared.get()


def parallel(int n):
    cdef vector[int] own
    cdef int i, total = 0
    for i in prange(n, nogil=True, num_threads=2):
        own = vector[int](3, i)
        total += own[2]
    return total


cdef class Holder:
    cdef Counted counted
    cdef public vector[string] names
    cdef readonly string label

    def __cinit__(self, int n):
        self.counted = Counted(n)
        self.label = b"a\0b"

    cpdef vector[int] repeated(self, const vector[int] &items, int count=2):
        cdef vector[int] result
        for _ in range(count):
            result.insert(result.end(), items.const_begin(), items.const_end())
        return result


cdef class Heir(Holder):
    cdef Counted more


def fields(int n):
    holder = Heir(n)
    (<object>holder).names = [b"x", b"yz"]
    return (<object>holder).names, (<object>holder).label, (<object>holder).repeated((1, 2))


cdef map[string, int] registry


def globals_():
    registry.clear()
    cdef string key = b"a"
    registry[key] += 2
    return registry


def pointers(int n):
    cdef unique_ptr[Counted] a = unique_ptr[Counted](new Counted(n)), b
    cdef shared_ptr[Counted] c = make_shared[Counted](n + 1), d
    cdef Counted *raw = new Counted(3)
    b = move(a)
    d = c
    del raw
    return a == nullptr, deref(b).get(), d.get().get(), c.use_count()


# ---- Classes

def inheritance(double side):
    cdef Square *square = new Square(side)
    cdef Shape *shape = square
    cdef const Square *constant = square
    try:
        square.flag = 3
        square.side += 1
        return (
            shape.area(), twice(deref(square)), shape.corners, square.name, square.id, square.flag,
            <Square *>shape == square, dynamic_cast[SquarePointer](shape) == square,
            square.which(), constant.which(), Square.sides(), square.large() >> 38,
            square.copy_of_name(),
        )
    finally:
        del shape


def enums():
    return <int>other(Colour.red), other(Colour.green) == Colour.red, <int>Square.Fill.SOLID


def structs(given):
    cdef Settings default, converted = given
    return default, converted.level, converted.label


def overloads(int i, long n, float x, bytes text):
    cdef string converted = text
    cdef char small = 1
    return kind(i), kind(n), kind(x), kind(converted), kind(i + 1), kind(<Shape *>NULL), kind(small)


def templates(vector[double] numbers):
    cdef short small = 1
    cdef int number = 21
    double_it(number)
    return size_of(small), size_of[double](small), first(numbers), number


cdef cppclass Circle(Shape):
    double radius
    Counted counted

    __init__(double radius):
        this.radius = radius

    double area() noexcept const:
        return 3 * radius * radius


def defined(double radius):
    cdef Shape *circle = new Circle(radius)
    try:
        return twice(deref(circle)), circle.corners
    finally:
        del circle


# ---- Exceptions

def standard(int which):
    with nogil:
        which = throws(which)
    return which


def as_class(int which):
    return throws_as(which)


def by_function(int which):
    return throws_by(which)


def undeclared(int which):
    cdef Counted kept
    return throws_undeclared(which)


# ---- The standard library

cdef struct Point:
    double x
    int rank


cdef bool by_rank(const Point &a, const Point &b) noexcept nogil:
    return a.rank < b.rank


def own_structs(vector[Point] points):
    sort(points.begin(), points.end(), by_rank)
    points.back().x = -1
    return points


def conversions(map[string, vector[pair[int, double]]] nested, cpp_set[int] numbers):
    return nested, sorted(numbers), [entry.first for entry in nested], len(numbers)


def bits(vector[bool] flags):
    flags[0] = not flags[0]
    return flags, flags[1]


def iterators(cpp_set[int] numbers):
    it, found = numbers.begin(), []
    while it != numbers.end():
        found.append(deref(it))
        preincrement(it)
    return found, [(at, n) for at, n in enumerate(numbers)], [n for n in reversed(numbers)]


def growing(int n):
    cdef vector[int] queue
    queue.reserve(100)
    queue.push_back(n)
    for item in queue:
        if item > 1:
            queue.push_back(item // 2)
    return queue


def text(string given):
    cdef string copy = given
    copy.append(b"\0!")
    copy[0] = b"_"
    return copy, copy.size(), copy == given, given.decode(), sum([c for c in given])


def total(vector[int] numbers):
    cdef int number, sum = 0
    cdef size_t i
    for number in numbers:
        sum += number
    for i in range(numbers.size()):
        sum += numbers[i]
    return sum


def categories(int n, number):
    cdef int[1] items = [7]
    chosen = [bump(n)]
    chosen += [bump(n + 1), bump(3), bump(number), bump(items[0])]
    return chosen, n, items[0], consume(n)


cpdef enum class Suit:
    hearts = 1
    spades = 2


def suit(int n):
    return <Suit>n


def as_bytearray(string text):
    cdef bytearray assigned = text
    return type(<bytearray>text), type(assigned), assigned


def as_vector(vector[int] numbers):
    return numbers


cdef class Brittle(Holder):
    cdef Fragile fragile
    cdef object other

    def __dealloc__(self):
        self.counted.get()


def set_fragile(bint fails):
    global fragile_fails
    fragile_fails = fails


def either(bint is_square):
    if is_square:
        shape = new Square(3)
    else:
        shape = new Dot()
    area = shape.area()
    del shape
    return area


def defaults(vector[int] typed=vector[int](2, 7), plain=vector[int](1, 3)):
    return typed, plain


def formatted():
    return Py_BuildValue("y#", <const char *>b"abc", <Py_ssize_t>2)


def measured(short number):
    cdef Measure measure
    return measure(number)


# ---- Templates, and further classes of the module's own

cdef cppclass Stack[T]:
    vector[T] items

    __init__():
        this.__init__(1)

    __init__(int room):
        items.reserve(room)

    void push(T item):
        items.push_back(item)

    T top():
        cdef T last = items.back()
        return last

    size_t depth():
        return items.size() * sizeof(T)


cdef cppclass Plate(Stack[short]):
    cppclass Mark:
        short value

    short top():
        cdef Mark mark
        mark.value = items.back()
        return -mark.value


cdef cppclass Unused:
    void never_defined()


def stacks(int n):
    cdef Stack[Counted] counted
    cdef Stack[double] numbers
    cdef Stack[short] *plates = new Plate()
    try:
        counted.push(Counted(n))
        numbers.push(n / 4)
        plates.push(n)
        return counted.top().get(), numbers.top(), plates.top(), numbers.depth()
    finally:
        del plates


# ---- `cpp_locals`

@cython.cpp_locals(True)
def optional(int count):
    cdef int i
    for i in range(count):
        ticket = Ticket(i)
    return ticket.get()


@cython.cpp_locals(True)
cdef class Desk:
    cdef Ticket ticket

    def take(self, int n):
        self.ticket = Ticket(n)

    def show(self):
        return self.ticket.get()


def desk(*numbers):
    own = Desk()
    for number in numbers:
        own.take(number)
    return own.show()


# ---- Further ways out of a function

class Quiet:
    def __enter__(self):
        pass

    def __exit__(self, kind, *rest):
        return kind is ValueError


def within(int n):
    with Quiet():
        return [added(Counted(n), i).get() for i in range(12, 14 if n else 13)]


def thrown(int n):
    items = counting(n)
    next(items)
    items.throw(KeyError)


def failing_threads(int n):
    cdef int i, total = 0
    for i in prange(n, nogil=True, num_threads=2):
        total += (Counted(1) + Counted(5 - i)).get()
    return total


def overruled(int n):
    while True:
        try:
            return added(Counted(n), 13).get()
        finally:
            if Counted(n):
                break
    return -1


# ---- Conversions and calls that only some programs need

cdef class Record:
    cdef vector[string] words
    cdef public map[int, double] weights
    cdef object other

    def __init__(self, words):
        self.words, self.other = words, len(words)
        self.weights[2] = 0.5

    def contents(self):
        return self.words, self.weights, self.other


def pickled(words):
    import copy
    return Record(words).__reduce__()[-1], copy.deepcopy(Record(words)).contents()


def integers(Narrow narrow, Wide wide):
    return narrow, wide


def described():
    cdef Described it
    return it.size


def rounded(cpp_complex[int] number):
    return number


ctypedef fused Items:
    vector[int]
    vector[double]


cdef size_t count_of(shared_ptr[Items] items):
    return deref(items).size()


cdef void fill(double[::1] out, unused) noexcept nogil:
    out[1] = out.shape[0]


def indirect(double[::1] out):
    run(fill, out, None)
    return out[1], count_of(make_shared[vector[double]](3)), double_it(doubled)


cdef int doubled


def names(vector[int] numbers):
    first = numbers.at(0)
    return cython.typeof(numbers.at(0)), cython.typeof(first)


def letters(string text):
    cdef int count = 0
    cdef char letter
    cdef size_t i
    for letter in text:
        count += letter == c"a"
    for i in range(text.size()):
        count += text[i]
    return count


cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_thread_num() 0
    #endif
    """
    int omp_get_thread_num()


def members():
    cdef vector[int] seen = [0, 0]
    with nogil, team(num_threads=2):
        seen[omp_get_thread_num()] = 1
    return seen
