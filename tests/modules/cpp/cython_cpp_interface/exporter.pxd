# distutils: language = c++
from libcpp cimport bool
from libcpp.memory cimport shared_ptr
from libcpp.pair cimport pair
from libcpp.string cimport string

from shapes cimport Shape, Square, Unit

cdef shared_ptr[Square] square(int side)
cdef int side_of(const shared_ptr[const Square] &square, bool doubles)
cdef pair[string, int] measure(string word, pair[int, Shape *] *unused, int &count)
cdef string label(Shape.Label label, Unit unit)

cdef class Base:
    @staticmethod
    cdef wrap(string text)
    cdef int size(self, const string &text)

cdef class Heir(Base):
    cdef int size(self, const string &text)

cdef class OnlyDeclared:
    cdef int number
