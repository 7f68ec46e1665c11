# `cython.view.array`, as a NumPy array.

cdef inline object array(object shape, Py_ssize_t itemsize, object format, object mode="c"):
    import numpy
    made = numpy.zeros(shape, {"Zf": "F", "Zd": "D"}.get(format, format), mode[0].upper())
    if made.itemsize != itemsize:
        raise ValueError("the itemsize does not match the format")
    return made
