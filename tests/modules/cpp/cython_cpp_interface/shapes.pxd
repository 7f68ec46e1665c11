# distutils: language = c++
"""Most of these declarations are looser than the header, in ways that Cython lets pass."""

from libcpp.functional cimport function
from libcpp.memory cimport unique_ptr
from libcpp.string cimport string

cdef extern from "shapes.h" namespace "geo":
    cppclass Shape" geo::Shape":
        cppclass Label:
            string text

    ctypedef int scaler(int)
    ctypedef int measurer(const string &)

    cppclass Square(Shape):
        int side
        unique_ptr[Shape.Label] caption
        scaler scale
        function[measurer] measure

    cppclass Square(Shape):
        pass

    enum class Unit:
        metre
        foot

    cppclass Turn:
        pass

    Turn right "geo::Turn::right"
    int degrees(Turn)

    enum Version:
        second "geo::Versions::second"

    int version(Version)

    char *greeting
    function[measurer] by_length()
    object apply(int, ...)
    int number "geo::one"()
