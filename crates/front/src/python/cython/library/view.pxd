# `cython.view.array`, as a NumPy array.

from cpython cimport PyBUF_STRIDES, Py_buffer, PyBuffer_Release, PyObject_GetBuffer

cdef extern from "Python.h":
    # What `array` means as a type.
    ctypedef class builtins.object:
        @property
        cdef inline char *data(self) except? NULL:
            cdef Py_buffer view
            PyObject_GetBuffer(self, &view, PyBUF_STRIDES)
            PyBuffer_Release(&view)
            return <char *>view.buf

cdef inline array(shape, Py_ssize_t itemsize, format, mode="c"):
    import numpy
    made = numpy.zeros(shape, {"Zf": "F", "Zd": "D"}.get(format, format), mode[0].upper())
    if made.itemsize != itemsize:
        raise ValueError("the itemsize does not match the format")
    return made
