# `cython.view.array`: a memoryview that owns its memory.

from cpython cimport PyBUF_STRIDES, Py_buffer, PyBuffer_Release, PyObject_GetBuffer

ctypedef void (*_Free)(void *) noexcept

cdef extern from "Python.h":
    # What `array` means as a type.
    ctypedef class builtins.object:
        @property
        cdef inline char *data(self) except? NULL:
            cdef Py_buffer view
            PyObject_GetBuffer(self, &view, PyBUF_STRIDES)
            PyBuffer_Release(&view)
            return <char *>view.buf

        @data.setter
        cdef inline void data(self, char *address) except *:
            self._set_data(<size_t>address)

        @property
        cdef inline _Free callback_free_data(self) except? NULL:
            return (<_Free *><size_t>self._place_of_free())[0]

        @callback_free_data.setter
        cdef inline void callback_free_data(self, _Free function) except *:
            (<_Free *><size_t>self._place_of_free())[0] = function

    # The first word of the module's state is the runtime's record of the module.
    void *_module "hotloop_cython_state"
    object _allocate "hotloop_cython_view_allocate"(void *, object, Py_ssize_t, object, object)

cdef inline array(shape, Py_ssize_t itemsize, format, mode="c", bint allocate_buffer=True):
    made = _allocate(_module, shape, itemsize, format, mode)
    if not allocate_buffer:
        made._free_data()
    return made
