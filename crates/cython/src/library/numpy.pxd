# NumPy 2's C API. `numpy.N` is entry N of its table of functions.

from cpython cimport PyBytes_Check, PyComplex_Check, PyFloat_Check, PyLong_Check, PyUnicode_Check
from cpython cimport PyObject, PyObject_TypeCheck, PyTypeObject, Py_INCREF, Py_TYPE
from libc.string cimport memset

ctypedef long npy_intp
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
ctypedef long double npy_longdouble
ctypedef float complex npy_cfloat
ctypedef double complex npy_cdouble
ctypedef long double complex npy_clongdouble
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
ctypedef unsigned short npy_half
ctypedef long npy_datetime
ctypedef long npy_timedelta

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
ctypedef npy_intp intp_t
ctypedef size_t uintp_t
ctypedef double float_t
ctypedef double double_t
ctypedef long double longdouble_t
ctypedef float complex cfloat_t
ctypedef double complex cdouble_t
ctypedef long double complex clongdouble_t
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

cdef enum NPY_SORTKIND:
    NPY_QUICKSORT, NPY_HEAPSORT, NPY_MERGESORT

cdef enum NPY_SEARCHSIDE:
    NPY_SEARCHLEFT, NPY_SEARCHRIGHT

cdef enum NPY_CLIPMODE:
    NPY_CLIP, NPY_WRAP, NPY_RAISE

cdef enum NPY_DATETIMEUNIT:
    NPY_FR_Y, NPY_FR_M, NPY_FR_W
    NPY_FR_D = 4
    NPY_FR_h, NPY_FR_m, NPY_FR_s, NPY_FR_ms
    NPY_FR_us, NPY_FR_ns, NPY_FR_ps, NPY_FR_fs, NPY_FR_as, NPY_FR_GENERIC

cdef const int NPY_MAX_INT8 = 2**7 - 1
cdef const int NPY_MIN_INT8 = -2**7
cdef const int NPY_MAX_UINT8 = 2**8 - 1
cdef const int NPY_MAX_INT16 = 2**15 - 1
cdef const int NPY_MIN_INT16 = -2**15
cdef const int NPY_MAX_UINT16 = 2**16 - 1
cdef const int NPY_MAX_INT32 = 2**31 - 1
cdef const int NPY_MIN_INT32 = -2**31
cdef const unsigned int NPY_MAX_UINT32 = 2**32 - 1
cdef const long NPY_MAX_INT64 = 2**63 - 1
cdef const long NPY_MIN_INT64 = -2**63
cdef const unsigned long NPY_MAX_UINT64 = 2**64 - 1
cdef const npy_intp NPY_MAX_INTP = NPY_MAX_INT64

ctypedef struct PyArray_Dims:
    npy_intp *ptr
    int len

# The start of `PyArray_ArrFuncs`.
cdef struct _ItemFunctions:
    void *casts[21]
    object (*get)(void *item, void *array)
    int (*set)(object value, void *item, void *array) except -1

cdef enum:
    NPY_MAXDIMS = 64
    NPY_ARRAY_C_CONTIGUOUS = 0x1
    NPY_ARRAY_F_CONTIGUOUS = 0x2
    NPY_ARRAY_OWNDATA = 0x4
    NPY_ARRAY_FORCECAST = 0x10
    NPY_ARRAY_ENSURECOPY = 0x20
    NPY_ARRAY_ENSUREARRAY = 0x40
    NPY_ARRAY_ELEMENTSTRIDES = 0x80
    NPY_ARRAY_ALIGNED = 0x100
    NPY_ARRAY_NOTSWAPPED = 0x200
    NPY_ARRAY_WRITEABLE = 0x400
    NPY_ARRAY_BEHAVED = 0x500
    NPY_ARRAY_BEHAVED_NS = 0x700
    NPY_ARRAY_CARRAY_RO = 0x101
    NPY_ARRAY_FARRAY_RO = 0x102
    NPY_ARRAY_IN_FARRAY = 0x102
    NPY_ARRAY_OUT_ARRAY = 0x501
    NPY_ARRAY_CARRAY = 0x501
    NPY_ARRAY_FARRAY = 0x502
    NPY_ARRAY_DEFAULT = 0x501
    NPY_ARRAY_IN_ARRAY = 0x101

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArrayObject
    ctypedef struct PyArray_Descr

    ctypedef struct PyArray_ArrayDescr:
        PyObject *base
        PyObject *shape

    ctypedef class numpy.dtype [object PyArray_Descr]:
        cdef PyTypeObject *typeobj
        cdef char kind
        cdef char type
        cdef char byteorder
        cdef int type_num
        cdef unsigned long flags
        cdef npy_intp itemsize
        cdef npy_intp alignment
        cdef PyObject *_metadata
        cdef Py_ssize_t _hash
        cdef void *_reserved_null[2]
        # Only NumPy's older kinds of dtype have the rest.
        cdef PyArray_ArrayDescr *_subarray
        cdef PyObject *_fields
        cdef PyObject *_names

        @property
        cdef inline PyArray_ArrayDescr *subarray(self) noexcept nogil:
            return self._subarray if _is_legacy(self) else NULL

        @property
        cdef inline object fields(self):
            return <object>self._fields if _is_legacy(self) and self._fields != NULL else None

        @property
        cdef inline tuple names(self):
            return <tuple>self._names if _is_legacy(self) and self._names != NULL else None

    ctypedef class numpy.ndarray [object PyArrayObject]:
        cdef char *data
        cdef int ndim
        cdef npy_intp *shape
        cdef npy_intp *strides
        cdef PyObject *base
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

    ctypedef class numpy.signedinteger:
        pass

    ctypedef class numpy.unsignedinteger:
        pass

    ctypedef class numpy.inexact:
        pass

    ctypedef class numpy.complexfloating:
        pass

    ctypedef class numpy.flexible:
        pass

    ctypedef class numpy.character:
        pass

    ctypedef class numpy.ufunc:
        pass

    ctypedef class numpy.flatiter [object PyArrayIterObject]:
        cdef int _last_axis
        cdef npy_intp _index, _size
        cdef npy_intp _coordinates[32]
        cdef npy_intp _last[32]
        cdef npy_intp _strides[32]
        cdef npy_intp _backstrides[32]
        cdef npy_intp _factors[32]
        cdef ndarray _array
        cdef char *_item
        cdef npy_bool _contiguous

    ctypedef class numpy.broadcast [object PyArrayMultiIterObject]:
        cdef int numiter
        cdef npy_intp size, index
        cdef int nd
        cdef npy_intp dimensions[32]
        cdef void *iters[64]

    PyTypeObject PyArray_Type "numpy.2"
    PyTypeObject PyArrayDescr_Type "numpy.3"
    PyTypeObject PyBoolArrType_Type "numpy.8"
    PyTypeObject PyGenericArrType_Type "numpy.10"
    PyTypeObject PyNumberArrType_Type "numpy.11"
    PyTypeObject PyIntegerArrType_Type "numpy.12"
    PyTypeObject PySignedIntegerArrType_Type "numpy.13"
    PyTypeObject PyUnsignedIntegerArrType_Type "numpy.14"
    PyTypeObject PyFloatingArrType_Type "numpy.16"
    PyTypeObject PyComplexFloatingArrType_Type "numpy.17"
    PyTypeObject PyDatetimeArrType_Type "numpy.215"
    PyTypeObject PyTimedeltaArrType_Type "numpy.216"

    int PyArray_CopyInto "numpy.50"(ndarray target, ndarray source) except -1
    int PyArray_CanCastSafely "numpy.52"(int source, int target)
    dtype PyArray_DescrFromScalar "numpy.57"(object scalar)
    object PyArray_Scalar "numpy.60"(void *item, dtype descr, object base)
    int PyArray_Pack "numpy.65"(dtype descr, void *item, object value) except -1
    object PyArray_Resize "numpy.80"(ndarray array, PyArray_Dims *shape, int checks_references, int order)
    object PyArray_ToList "numpy.86"(ndarray array)
    void PyArray_UpdateFlags "numpy.92"(ndarray array, int flags)
    object PyArray_IterNew "numpy.98"(object array)
    object PyArray_IterAllButAxis "numpy.107"(object array, int *axis)
    object PyArray_Transpose "numpy.123"(ndarray array, PyArray_Dims *axes)
    object PyArray_TakeFrom "numpy.124"(ndarray array, object indices, int axis, ndarray out, NPY_CLIPMODE mode)
    object PyArray_Repeat "numpy.127"(ndarray array, object counts, int axis)
    int PyArray_Sort "numpy.129"(ndarray array, int axis, NPY_SORTKIND kind) except -1
    object PyArray_ArgSort "numpy.130"(ndarray array, int axis, NPY_SORTKIND kind)
    object PyArray_SearchSorted "numpy.131"(ndarray array, object keys, NPY_SEARCHSIDE side, PyObject *order)
    object PyArray_Reshape "numpy.134"(ndarray array, object shape)
    object PyArray_Newshape "numpy.135"(ndarray array, PyArray_Dims *shape, int order)
    object PyArray_Squeeze "numpy.136"(ndarray array)
    object PyArray_SwapAxes "numpy.138"(ndarray array, int first, int second)
    object PyArray_Nonzero "numpy.147"(ndarray array)
    object PyArray_Flatten "numpy.156"(ndarray array, int order)
    object PyArray_Ravel "numpy.157"(ndarray array, int order)
    object PyArray_Concatenate "numpy.168"(object arrays, int axis)
    object PyArray_MatrixProduct "numpy.170"(object left, object right)
    int PyArray_OrderConverter "numpy.181"(object name, NPY_ORDER *order) except 0
    object PyArray_Where "numpy.185"(object condition, object yes, object no)
    object PyArray_Arange "numpy.186"(double start, double stop, double step, int type_num)
    void *PyDataMem_NEW "numpy.288"(size_t size) nogil
    void PyDataMem_FREE "numpy.289"(void *block) nogil
    void *PyDataMem_RENEW "numpy.290"(void *block, size_t size) nogil
    void *PyDataMem_NEW_ZEROED "numpy.299"(size_t count, size_t size) nogil
    dtype PyArray_DescrFromType "numpy.45"(int type_num)
    object PyArray_NewCopy "numpy.85"(ndarray array, int order)
    object PyArray_New "numpy.93"(type subtype, int ndim, npy_intp *shape, int type_num,
                                  npy_intp *strides, void *data, int itemsize, int flags, object parent)
    _ItemFunctions *_item_functions "numpy.365"(dtype descr)

    # `PyArray_New` and `PyArray_TakeFrom`, for the macros that pass NULL.
    object _new "numpy.93"(PyTypeObject *subtype, int ndim, npy_intp *shape, int type_num,
                           npy_intp *strides, void *data, int itemsize, int flags, void *parent)
    object _take "numpy.124"(ndarray array, object indices, int axis, void *out, NPY_CLIPMODE mode)

    # These take over a reference to their `descr` or `base`.
    object PyArray_NewFromDescr "numpy.94"(PyTypeObject *subtype, dtype descr, int ndim, npy_intp *shape,
                                           npy_intp *strides, void *data, int flags, object parent)
    object PyArray_FromAny "numpy.69"(object source, dtype descr, int least, int most, int flags, void *context)
    object PyArray_CastToType "numpy.49"(ndarray array, dtype descr, int fortran)
    object PyArray_Zeros "numpy.183"(int ndim, npy_intp *shape, dtype descr, int fortran)
    object PyArray_Empty "numpy.184"(int ndim, npy_intp *shape, dtype descr, int fortran)
    int PyArray_SetBaseObject "numpy.282"(ndarray array, object base) except -1

cdef inline bint _is_legacy(dtype descr) noexcept nogil:
    return 0 <= descr.type_num < 2056

cdef inline int import_array() except -1 nogil:
    return 0

cdef inline int import_umath() except -1 nogil:
    return 0

cdef inline int import_ufunc() except -1 nogil:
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
    return array.base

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
    return PyObject_TypeCheck(value, &PyArray_Type)

cdef inline bint PyArray_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyArray_Type

cdef inline dtype _given_away(int type_num):
    cdef dtype descr = PyArray_DescrFromType(type_num)
    Py_INCREF(descr)
    return descr

cdef inline object PyArray_ZEROS(int ndim, npy_intp *shape, int type_num, int fortran):
    return PyArray_Zeros(ndim, shape, _given_away(type_num), fortran)

cdef inline object PyArray_EMPTY(int ndim, npy_intp *shape, int type_num, int fortran):
    return PyArray_Empty(ndim, shape, _given_away(type_num), fortran)

cdef inline object PyArray_SimpleNew(int ndim, npy_intp *shape, int type_num):
    return _new(&PyArray_Type, ndim, shape, type_num, NULL, NULL, 0, 0, NULL)

cdef inline object PyArray_SimpleNewFromData(int ndim, npy_intp *shape, int type_num, void *data):
    return _new(&PyArray_Type, ndim, shape, type_num, NULL, data, 0, NPY_ARRAY_CARRAY, NULL)

cdef inline object PyArray_FROM_OTF(object source, int type_num, int flags):
    return PyArray_FROMANY(source, type_num, 0, 0, flags)

cdef inline object PyArray_Copy(ndarray array):
    return PyArray_NewCopy(array, NPY_CORDER)

cdef inline void set_array_base(ndarray array, object base):
    Py_INCREF(base)
    PyArray_SetBaseObject(array, base)

cdef inline object get_array_base(ndarray array):
    return None if array.base == NULL else <object>array.base

cdef inline void *PyArray_GETPTR3(ndarray array, npy_intp i, npy_intp j, npy_intp k) noexcept nogil:
    return <char *>PyArray_GETPTR2(array, i, j) + k * array.strides[2]

cdef inline PyArray_Descr *PyArray_DESCR(ndarray array) noexcept nogil:
    return <PyArray_Descr *>array.descr

cdef inline npy_intp PyDataType_ELSIZE(dtype descr) noexcept nogil:
    return descr.itemsize

cdef inline bint PyDataType_ISNOTSWAPPED(dtype descr) noexcept nogil:
    return descr.byteorder != c'>'

cdef inline bint PyDataType_ISBOOL(dtype descr) noexcept nogil:
    return descr.type_num == NPY_BOOL

cdef inline bint PyArray_ISBOOL(ndarray array) noexcept nogil:
    return PyDataType_ISBOOL(array.descr)

cdef inline bint PyDataType_ISSIGNED(dtype descr) noexcept nogil:
    return PyDataType_ISINTEGER(descr) and descr.type_num & 1 == 1

cdef inline bint PyArray_ISSIGNED(ndarray array) noexcept nogil:
    return PyDataType_ISSIGNED(array.descr)

cdef inline bint PyDataType_ISUNSIGNED(dtype descr) noexcept nogil:
    return PyDataType_ISINTEGER(descr) and descr.type_num & 1 == 0

cdef inline bint PyArray_ISUNSIGNED(ndarray array) noexcept nogil:
    return PyDataType_ISUNSIGNED(array.descr)

cdef inline bint PyDataType_ISINTEGER(dtype descr) noexcept nogil:
    return NPY_BYTE <= descr.type_num <= NPY_ULONGLONG

cdef inline bint PyArray_ISINTEGER(ndarray array) noexcept nogil:
    return PyDataType_ISINTEGER(array.descr)

cdef inline bint PyDataType_ISFLOAT(dtype descr) noexcept nogil:
    return NPY_FLOAT <= descr.type_num <= NPY_LONGDOUBLE or descr.type_num == NPY_HALF

cdef inline bint PyArray_ISFLOAT(ndarray array) noexcept nogil:
    return PyDataType_ISFLOAT(array.descr)

cdef inline bint PyDataType_ISCOMPLEX(dtype descr) noexcept nogil:
    return NPY_CFLOAT <= descr.type_num <= NPY_CLONGDOUBLE

cdef inline bint PyArray_ISCOMPLEX(ndarray array) noexcept nogil:
    return PyDataType_ISCOMPLEX(array.descr)

cdef inline bint PyDataType_ISNUMBER(dtype descr) noexcept nogil:
    return NPY_BOOL <= descr.type_num <= NPY_CLONGDOUBLE or descr.type_num == NPY_HALF

cdef inline bint PyArray_ISNUMBER(ndarray array) noexcept nogil:
    return PyDataType_ISNUMBER(array.descr)

cdef inline bint PyDataType_ISOBJECT(dtype descr) noexcept nogil:
    return descr.type_num == NPY_OBJECT

cdef inline bint PyArray_ISOBJECT(ndarray array) noexcept nogil:
    return PyDataType_ISOBJECT(array.descr)

cdef inline bint PyArray_ISONESEGMENT(ndarray array) noexcept nogil:
    return array._flags & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS) != 0

cdef inline bint PyArray_ISFORTRAN(ndarray array) noexcept nogil:
    return PyArray_IS_F_CONTIGUOUS(array) and not PyArray_IS_C_CONTIGUOUS(array)

cdef inline bint PyArray_ISCARRAY(ndarray array) noexcept nogil:
    return PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY) and PyDataType_ISNOTSWAPPED(array.descr)

cdef inline void PyArray_FILLWBYTE(ndarray array, int byte) noexcept nogil:
    memset(array.data, byte, PyArray_NBYTES(array))

cdef inline bint PyArray_DescrCheck(object value) noexcept:
    return PyObject_TypeCheck(value, &PyArrayDescr_Type)

cdef inline bint PyArray_IsZeroDim(object value) noexcept:
    return PyArray_Check(value) and (<ndarray>value).ndim == 0

cdef inline bint PyArray_CheckScalar(object value) noexcept:
    return PyObject_TypeCheck(value, &PyGenericArrType_Type) or PyArray_IsZeroDim(value)

cdef inline bint PyArray_IsPythonScalar(object value) noexcept:
    return (PyLong_Check(value) or PyFloat_Check(value) or PyComplex_Check(value)
            or PyBytes_Check(value) or PyUnicode_Check(value))

cdef inline bint PyArray_IsAnyScalar(object value) noexcept:
    return PyObject_TypeCheck(value, &PyGenericArrType_Type) or PyArray_IsPythonScalar(value)

cdef inline bint is_datetime64_object(object value) noexcept:
    return PyObject_TypeCheck(value, &PyDatetimeArrType_Type)

cdef inline bint is_timedelta64_object(object value) noexcept:
    return PyObject_TypeCheck(value, &PyTimedeltaArrType_Type)

# A scalar of either kind holds its number, and then its unit.
cdef inline npy_datetime get_datetime64_value(object scalar) noexcept nogil:
    return (<long *>(<PyObject *>scalar + 1))[0]

cdef inline npy_timedelta get_timedelta64_value(object scalar) noexcept nogil:
    return get_datetime64_value(scalar)

cdef inline NPY_DATETIMEUNIT get_datetime64_unit(object scalar) noexcept nogil:
    return <NPY_DATETIMEUNIT>(<int *>(<PyObject *>scalar + 1))[2]

cdef inline object PyArray_ToScalar(void *item, ndarray array):
    return PyArray_Scalar(item, array.descr, array)

cdef inline object PyArray_GETITEM(ndarray array, void *item):
    return _item_functions(array.descr).get(item, <void *>array)

cdef inline object PyArray_Cast(ndarray array, int type_num):
    return PyArray_CastToType(array, _given_away(type_num), 0)

cdef inline object PyArray_Take(ndarray array, object indices, int axis):
    return _take(array, indices, axis, NULL, NPY_RAISE)

cdef inline object PyArray_FROM_OT(object source, int type_num):
    return PyArray_FROM_OTF(source, type_num, 0)

cdef inline object PyArray_FROMANY(object source, int type_num, int least, int most, int flags):
    if flags & NPY_ARRAY_ENSURECOPY:
        flags |= NPY_ARRAY_DEFAULT
    return PyArray_FromAny(source, _given_away(type_num), least, most, flags, NULL)

cdef inline object PyArray_ContiguousFromAny(object source, int type_num, int least, int most):
    return PyArray_FROMANY(source, type_num, least, most, NPY_ARRAY_DEFAULT)

cdef inline ndarray PyArray_GETCONTIGUOUS(ndarray array):
    return array if PyArray_ISCONTIGUOUS(array) else PyArray_Copy(array)

cdef inline int PyArray_SETITEM(ndarray array, void *item, object value) except -1:
    return _item_functions(array.descr).set(value, item, <void *>array)

cdef inline void *PyArray_ITER_DATA(flatiter walk) noexcept nogil:
    return walk._item

cdef inline bint PyArray_ITER_NOTDONE(flatiter walk) noexcept nogil:
    return walk._index < walk._size

cdef inline void PyArray_ITER_RESET(flatiter walk) noexcept nogil:
    walk._index = 0
    walk._item = walk._array.data
    memset(walk._coordinates, 0, (walk._last_axis + 1) * sizeof(npy_intp))

cdef inline void PyArray_ITER_NEXT(flatiter walk) noexcept nogil:
    cdef int axis
    walk._index += 1
    if walk._contiguous and walk._last_axis != 0:
        walk._item += walk._array.descr.itemsize
        return
    for axis in range(walk._last_axis, -1, -1):
        if walk._coordinates[axis] < walk._last[axis]:
            walk._coordinates[axis] += 1
            walk._item += walk._strides[axis]
            return
        walk._coordinates[axis] = 0
        walk._item -= walk._backstrides[axis]

cdef inline object PyArray_MultiIterNew1(object a):
    return broadcast(a)

cdef inline object PyArray_MultiIterNew2(object a, object b):
    return broadcast(a, b)

cdef inline object PyArray_MultiIterNew3(object a, object b, object c):
    return broadcast(a, b, c)

cdef inline void *PyArray_MultiIter_DATA(broadcast walks, npy_intp which) noexcept nogil:
    return (<flatiter>walks.iters[which])._item

cdef inline bint PyArray_MultiIter_NOTDONE(broadcast walks) noexcept nogil:
    return walks.index < walks.size

cdef inline void PyArray_MultiIter_NEXT(broadcast walks) noexcept nogil:
    cdef int which
    walks.index += 1
    for which in range(walks.numiter):
        PyArray_ITER_NEXT(<flatiter>walks.iters[which])

cdef inline void PyArray_MultiIter_RESET(broadcast walks) noexcept nogil:
    cdef int which
    walks.index = 0
    for which in range(walks.numiter):
        PyArray_ITER_RESET(<flatiter>walks.iters[which])
