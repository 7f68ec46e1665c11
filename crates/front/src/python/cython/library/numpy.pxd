# NumPy 2's C API. `numpy.N` is entry N of its table of functions.

from cpython cimport PyObject, PyTypeObject, Py_INCREF

ctypedef Py_ssize_t npy_intp
ctypedef size_t npy_uintp
ctypedef unsigned char npy_bool
ctypedef signed char npy_byte
ctypedef unsigned char npy_ubyte
ctypedef short npy_short
ctypedef unsigned short npy_ushort
ctypedef int npy_int
ctypedef unsigned int npy_uint
ctypedef long npy_long
ctypedef unsigned long npy_ulong
ctypedef long long npy_longlong
ctypedef unsigned long long npy_ulonglong
ctypedef float npy_float
ctypedef double npy_double
ctypedef float complex npy_cfloat
ctypedef double complex npy_cdouble
ctypedef signed char npy_int8
ctypedef short npy_int16
ctypedef int npy_int32
ctypedef long npy_int64
ctypedef unsigned char npy_uint8
ctypedef unsigned short npy_uint16
ctypedef unsigned int npy_uint32
ctypedef unsigned long npy_uint64
ctypedef float npy_float32
ctypedef double npy_float64
ctypedef float complex npy_complex64
ctypedef double complex npy_complex128

ctypedef signed char int8_t
ctypedef short int16_t
ctypedef int int32_t
ctypedef long int64_t
ctypedef unsigned char uint8_t
ctypedef unsigned short uint16_t
ctypedef unsigned int uint32_t
ctypedef unsigned long uint64_t
ctypedef float float32_t
ctypedef double float64_t
ctypedef float complex complex64_t
ctypedef double complex complex128_t
ctypedef long int_t
ctypedef unsigned long uint_t
ctypedef long long_t
ctypedef unsigned long ulong_t
ctypedef long long longlong_t
ctypedef unsigned long long ulonglong_t
ctypedef Py_ssize_t intp_t
ctypedef size_t uintp_t
ctypedef double float_t
ctypedef double double_t
ctypedef float complex cfloat_t
ctypedef double complex cdouble_t
ctypedef double complex complex_t

cdef enum NPY_TYPES:
    NPY_BOOL, NPY_BYTE, NPY_UBYTE, NPY_SHORT, NPY_USHORT, NPY_INT, NPY_UINT, NPY_LONG, NPY_ULONG
    NPY_LONGLONG, NPY_ULONGLONG, NPY_FLOAT, NPY_DOUBLE, NPY_LONGDOUBLE, NPY_CFLOAT, NPY_CDOUBLE
    NPY_CLONGDOUBLE, NPY_OBJECT, NPY_STRING, NPY_UNICODE, NPY_VOID, NPY_DATETIME, NPY_TIMEDELTA
    NPY_HALF
    NPY_INT8 = NPY_BYTE
    NPY_UINT8 = NPY_UBYTE
    NPY_INT16 = NPY_SHORT
    NPY_UINT16 = NPY_USHORT
    NPY_INT32 = NPY_INT
    NPY_UINT32 = NPY_UINT
    NPY_INT64 = NPY_LONG
    NPY_UINT64 = NPY_ULONG
    NPY_INTP = NPY_LONG
    NPY_UINTP = NPY_ULONG
    NPY_FLOAT16 = NPY_HALF
    NPY_FLOAT32 = NPY_FLOAT
    NPY_FLOAT64 = NPY_DOUBLE
    NPY_COMPLEX64 = NPY_CFLOAT
    NPY_COMPLEX128 = NPY_CDOUBLE

cdef enum NPY_ORDER:
    NPY_ANYORDER = -1
    NPY_CORDER, NPY_FORTRANORDER, NPY_KEEPORDER

cdef enum:
    NPY_MAXDIMS = 64
    NPY_ARRAY_C_CONTIGUOUS = 0x1
    NPY_ARRAY_F_CONTIGUOUS = 0x2
    NPY_ARRAY_OWNDATA = 0x4
    NPY_ARRAY_FORCECAST = 0x10
    NPY_ARRAY_ENSURECOPY = 0x20
    NPY_ARRAY_ENSUREARRAY = 0x40
    NPY_ARRAY_ALIGNED = 0x100
    NPY_ARRAY_NOTSWAPPED = 0x200
    NPY_ARRAY_WRITEABLE = 0x400
    NPY_ARRAY_BEHAVED = 0x500
    NPY_ARRAY_CARRAY = 0x501
    NPY_ARRAY_FARRAY = 0x502
    NPY_ARRAY_DEFAULT = 0x501
    NPY_ARRAY_IN_ARRAY = 0x101

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArrayObject
    ctypedef struct PyArray_Descr

    ctypedef class numpy.dtype:
        cdef PyTypeObject *typeobj
        cdef char kind
        cdef char type
        cdef char byteorder
        cdef int type_num
        cdef unsigned long _flags
        cdef npy_intp itemsize
        cdef npy_intp alignment

    ctypedef class numpy.ndarray:
        cdef char *data
        cdef int ndim
        cdef npy_intp *shape
        cdef npy_intp *strides
        cdef PyObject *_base
        cdef dtype descr
        cdef int _flags

        @property
        cdef inline npy_intp size(self) noexcept nogil:
            return PyArray_SIZE(self)

    ctypedef class numpy.generic:
        pass

    ctypedef class numpy.number:
        pass

    ctypedef class numpy.integer:
        pass

    ctypedef class numpy.floating:
        pass

    dtype PyArray_DescrFromType "numpy.45"(int type_num)
    object PyArray_NewCopy "numpy.85"(ndarray array, int order)
    object PyArray_New "numpy.93"(PyTypeObject *subtype, int ndim, npy_intp *shape, int type_num,
                                  npy_intp *strides, void *data, int itemsize, int flags, void *parent)

    # These take over a reference to their `descr` or `base`.
    object PyArray_NewFromDescr "numpy.94"(PyTypeObject *subtype, dtype descr, int ndim, npy_intp *shape,
                                           npy_intp *strides, void *data, int flags, object parent)
    object PyArray_FromAny "numpy.69"(object source, dtype descr, int least, int most, int flags, void *context)
    object PyArray_Zeros "numpy.183"(int ndim, npy_intp *shape, dtype descr, int fortran)
    object PyArray_Empty "numpy.184"(int ndim, npy_intp *shape, dtype descr, int fortran)
    int PyArray_SetBaseObject "numpy.282"(ndarray array, object base) except -1

cdef inline int import_array() noexcept nogil:
    return 0

cdef inline int import_umath() noexcept nogil:
    return 0

cdef inline int import_ufunc() noexcept nogil:
    return 0

cdef inline void *PyArray_DATA(ndarray array) noexcept nogil:
    return array.data

cdef inline char *PyArray_BYTES(ndarray array) noexcept nogil:
    return array.data

cdef inline int PyArray_NDIM(ndarray array) noexcept nogil:
    return array.ndim

cdef inline npy_intp *PyArray_DIMS(ndarray array) noexcept nogil:
    return array.shape

cdef inline npy_intp *PyArray_SHAPE(ndarray array) noexcept nogil:
    return array.shape

cdef inline npy_intp *PyArray_STRIDES(ndarray array) noexcept nogil:
    return array.strides

cdef inline PyObject *PyArray_BASE(ndarray array) noexcept nogil:
    return array._base

cdef inline int PyArray_FLAGS(ndarray array) noexcept nogil:
    return array._flags

cdef inline int PyArray_TYPE(ndarray array) noexcept nogil:
    return array.descr.type_num

cdef inline npy_intp PyArray_ITEMSIZE(ndarray array) noexcept nogil:
    return array.descr.itemsize

cdef inline npy_intp PyArray_NBYTES(ndarray array) noexcept nogil:
    return PyArray_SIZE(array) * array.descr.itemsize

cdef inline bint PyArray_ISCONTIGUOUS(ndarray array) noexcept nogil:
    return array._flags & NPY_ARRAY_C_CONTIGUOUS != 0

cdef inline bint PyArray_IS_C_CONTIGUOUS(ndarray array) noexcept nogil:
    return array._flags & NPY_ARRAY_C_CONTIGUOUS != 0

cdef inline bint PyArray_IS_F_CONTIGUOUS(ndarray array) noexcept nogil:
    return array._flags & NPY_ARRAY_F_CONTIGUOUS != 0

cdef inline bint PyArray_ISWRITEABLE(ndarray array) noexcept nogil:
    return array._flags & NPY_ARRAY_WRITEABLE != 0

cdef inline bint PyArray_ISALIGNED(ndarray array) noexcept nogil:
    return array._flags & NPY_ARRAY_ALIGNED != 0

cdef inline npy_intp PyArray_DIM(ndarray array, size_t axis) noexcept nogil:
    return array.shape[axis]

cdef inline npy_intp PyArray_STRIDE(ndarray array, size_t axis) noexcept nogil:
    return array.strides[axis]

cdef inline npy_intp PyArray_SIZE(ndarray array) noexcept nogil:
    cdef npy_intp size = 1
    cdef int axis
    for axis in range(array.ndim):
        size *= array.shape[axis]
    return size

cdef inline void *PyArray_GETPTR1(ndarray array, npy_intp i) noexcept nogil:
    return array.data + i * array.strides[0]

cdef inline void *PyArray_GETPTR2(ndarray array, npy_intp i, npy_intp j) noexcept nogil:
    return array.data + i * array.strides[0] + j * array.strides[1]

cdef inline bint PyArray_CHKFLAGS(ndarray array, int flags) noexcept nogil:
    return array._flags & flags == flags

cdef inline void PyArray_ENABLEFLAGS(ndarray array, int flags) noexcept nogil:
    array._flags |= flags

cdef inline void PyArray_CLEARFLAGS(ndarray array, int flags) noexcept nogil:
    array._flags &= ~flags

cdef inline bint PyArray_Check(object value) noexcept:
    return isinstance(value, ndarray)

cdef inline bint PyArray_CheckExact(object value) noexcept:
    return type(value) is ndarray

cdef inline dtype _given_away(int type_num):
    cdef dtype descr = PyArray_DescrFromType(type_num)
    Py_INCREF(descr)
    return descr

cdef inline object PyArray_ZEROS(int ndim, npy_intp *shape, int type_num, int fortran):
    return PyArray_Zeros(ndim, shape, _given_away(type_num), fortran)

cdef inline object PyArray_EMPTY(int ndim, npy_intp *shape, int type_num, int fortran):
    return PyArray_Empty(ndim, shape, _given_away(type_num), fortran)

cdef inline object PyArray_SimpleNew(int ndim, npy_intp *shape, int type_num):
    return PyArray_EMPTY(ndim, shape, type_num, 0)

cdef inline object PyArray_SimpleNewFromData(int ndim, npy_intp *shape, int type_num, void *data):
    cdef object kind = ndarray
    return PyArray_New(<PyTypeObject *>kind, ndim, shape, type_num, NULL, data, 0, NPY_ARRAY_CARRAY, NULL)

cdef inline object PyArray_FROM_OTF(object source, int type_num, int flags):
    return PyArray_FromAny(source, _given_away(type_num), 0, 0, flags, NULL)

cdef inline object PyArray_Copy(ndarray array):
    return PyArray_NewCopy(array, NPY_CORDER)

cdef inline void set_array_base(ndarray array, object base):
    Py_INCREF(base)
    PyArray_SetBaseObject(array, base)

cdef inline object get_array_base(ndarray array):
    return array.base
