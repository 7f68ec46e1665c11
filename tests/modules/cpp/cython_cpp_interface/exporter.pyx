# distutils: language = c++
from cython.operator cimport dereference
from libcpp.memory cimport make_shared

from shapes cimport *
from later cimport *


cdef shared_ptr[Square] square(int side):
    cdef shared_ptr[Square] made = make_shared[Square]()
    made.get().side = side
    return made


cdef int side_of(const shared_ptr[const Square] &square, bool doubles):
    return square.get().side * (1 + doubles)


cdef pair[string, int] measure(string word, pair[int, Shape *] *unused, int &count):
    (&count)[0] += 1
    return pair[string, int](word, word.size())


cdef string label(Shape.Label label, Unit unit):
    return label.text.substr(<int>unit)


cdef class Base:
    cdef int size(self, const string &text):
        return text.size()

    @staticmethod
    cdef wrap(string text):
        return [text]


cdef class Heir(Base):
    pass


cdef code(text):
    try:
        return ord(text)
    except (TypeError, ValueError) as error:
        return type(error)


def loose():
    cdef Square square
    cdef Shape *shape = &square
    square.measure = by_length()
    square.caption.reset(new Shape.Label())
    return {
        "ord": [code(it) for it in ["a", "\u20ac", "ab", "", b"b", b"ab", 5, None]],
        "a class that is only declared": "OnlyDeclared" in globals(),
        "a field of another class": square.caption.get().text,
        "a cast to a reference": (<const Square &>dereference(shape)).side,
        "a field that is called": square.scale(5),
        "a typedef that the header lacks": <bint>square.measure,
        "an enum as a class": degrees(right),
        "an enum that the header lacks": version(second),
        "a constant string": greeting,
        "a static method as a callback": apply(2, Base.wrap),
        "the later cimport": number(),
        "a method that is only inherited": Heir().size(b"four"),
    }
