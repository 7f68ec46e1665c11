"""Uses each macro that hotloop imitates. Cython builds this with the real headers."""

cimport cpython as py
cimport libc.float as limits
cimport numpy as cnp
cimport openmp
from cpython cimport array, datetime as dt, time as clocks
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Check, PyByteArray_CheckExact
from cpython.bytearray cimport PyByteArray_GET_SIZE
from cpython.memoryview cimport PyMemoryView_Check
from cpython.slice cimport PySlice_Check
from libc cimport math, stdlib

cdef extern from "<float.h>":
    int DBL_MANT_DIG

cdef extern from "numpy/arrayobject.h":
    cnp.npy_intp *PyArray_SHAPE(cnp.ndarray)
    cnp.npy_intp PyDataType_ELSIZE(cnp.dtype)

cnp.import_array()
dt.import_datetime()


def never_called():
    cnp.import_umath(), cnp.import_ufunc()


def checks(x):
    return (
        py.PyBool_Check(x), py.PyBytes_Check(x), py.PyComplex_Check(x), py.PyDict_Check(x),
        py.PyFloat_Check(x), py.PyFrozenSet_Check(x), py.PyList_Check(x), py.PyLong_Check(x),
        py.PySet_Check(x), py.PyTuple_Check(x), py.PyType_Check(x), py.PyUnicode_Check(x),
        py.PyAnySet_Check(x), py.PyBytes_CheckExact(x), py.PyCapsule_CheckExact(x),
        py.PyComplex_CheckExact(x), py.PyDict_CheckExact(x), py.PyFloat_CheckExact(x),
        py.PyList_CheckExact(x), py.PyLong_CheckExact(x), py.PyTuple_CheckExact(x),
        py.PyUnicode_CheckExact(x),
        PyByteArray_Check(x), PyByteArray_CheckExact(x), PyMemoryView_Check(x), PySlice_Check(x),
        dt.PyDate_Check(x), dt.PyDate_CheckExact(x), dt.PyTime_Check(x), dt.PyTime_CheckExact(x),
        dt.PyDateTime_Check(x), dt.PyDateTime_CheckExact(x), dt.PyDelta_Check(x),
        dt.PyDelta_CheckExact(x), dt.PyTZInfo_Check(x), dt.PyTZInfo_CheckExact(x),
        cnp.PyArray_Check(x), cnp.PyArray_CheckExact(x), cnp.PyArray_DescrCheck(x),
        cnp.PyArray_IsZeroDim(x), cnp.PyArray_CheckScalar(x), cnp.PyArray_IsPythonScalar(x),
        cnp.PyArray_IsAnyScalar(x), cnp.is_datetime64_object(x), cnp.is_timedelta64_object(x),
        <object>py.Py_TYPE(x), py.PyObject_TypeCheck(x, py.Py_TYPE([])),
    )


def sequences(list items, tuple pair, bytes data, bytearray buffer, str text, number):
    cdef list new_list = py.PyList_New(1)
    cdef tuple new_tuple = py.PyTuple_New(1)
    was_empty = py.PyTuple_GET_ITEM(new_tuple, 0) == NULL
    py.Py_INCREF(text)
    py.Py_INCREF(data)
    py.PyList_SET_ITEM(new_list, 0, text)
    py.PyTuple_SET_ITEM(new_tuple, 0, data)
    return (
        new_list, new_tuple, was_empty, py.Py_SIZE(pair), py.PyList_GET_SIZE(items),
        py.PyTuple_GET_SIZE(pair), py.PyBytes_GET_SIZE(data), PyByteArray_GET_SIZE(buffer),
        py.PySequence_Fast_GET_SIZE(items), py.PyUnicode_GET_LENGTH(text),
        py.PyBytes_AS_STRING(data), PyByteArray_AS_STRING(buffer), py.PyFloat_AS_DOUBLE(number),
        <object>py.PyList_GET_ITEM(items, 1), <object>py.PyTuple_GET_ITEM(pair, 1),
        <object>py.PySequence_Fast_GET_ITEM(items, 0), <object>py.PySequence_Fast_GET_ITEM(pair, 0),
        [py.PyUnicode_READ_CHAR(text, i) for i in range(len(text) + 1)],
    )


def item(items, index):
    return py.PySequence_ITEM(items, index)


cdef int fail_late(list steps) except -1:
    py.PyErr_SetString(ValueError, "late")
    py.PyList_Append(steps, "went on")
    return -1


def after_an_error():
    steps = []
    try:
        fail_late(steps)
    except ValueError as error:
        return steps, error


def arrays(array.array first, array.array second):
    cdef array.array blank = array.clone(first, 3, True), same = array.copy(first)
    cdef int[:] view = same
    array.extend(same, second)
    array.extend_buffer(same, second.data.as_chars, 1)
    array.resize(first, 1)
    array.resize_smart(second, 9)
    array.zero(second)
    return blank, same, first, second, first.ob_size, first.ob_descr.typecode, first.ob_descr.itemsize


def dates(dt.date x):
    return (
        dt.date_year(x), dt.date_month(x), dt.date_day(x), dt.PyDateTime_GET_YEAR(x),
        dt.PyDateTime_GET_MONTH(x), dt.PyDateTime_GET_DAY(x),
        x.year, x.month, x.day,
    )


def times(dt.time x):
    return (
        dt.time_hour(x), dt.time_minute(x), dt.time_second(x), dt.time_microsecond(x),
        dt.time_fold(x), dt.time_tzinfo(x), dt.PyDateTime_TIME_GET_HOUR(x),
        dt.PyDateTime_TIME_GET_MINUTE(x), dt.PyDateTime_TIME_GET_SECOND(x),
        dt.PyDateTime_TIME_GET_MICROSECOND(x), dt.PyDateTime_TIME_GET_FOLD(x),
        x.hour, x.minute, x.second, x.microsecond, x.tzinfo, x.fold,
    )


def datetimes(dt.datetime x):
    return (
        dt.datetime_hour(x), dt.datetime_minute(x), dt.datetime_second(x),
        dt.datetime_microsecond(x), dt.datetime_fold(x), dt.datetime_tzinfo(x), dt.datetime_year(x),
        dt.datetime_month(x), dt.datetime_day(x), dt.PyDateTime_DATE_GET_HOUR(x),
        dt.PyDateTime_DATE_GET_MINUTE(x), dt.PyDateTime_DATE_GET_SECOND(x),
        dt.PyDateTime_DATE_GET_MICROSECOND(x), dt.PyDateTime_DATE_GET_FOLD(x),
        x.year, x.month, x.day, x.hour, x.minute, x.second, x.microsecond, x.tzinfo, x.fold,
    )


def deltas(dt.timedelta x):
    return (
        dt.timedelta_days(x), dt.timedelta_seconds(x), dt.timedelta_microseconds(x),
        dt.total_seconds(x), dt.PyDateTime_DELTA_GET_DAYS(x), dt.PyDateTime_DELTA_GET_SECONDS(x),
        dt.PyDateTime_DELTA_GET_MICROSECONDS(x),
        x.day, x.second, x.microsecond,
    )


def new_times(int n, zone):
    return (
        dt.date_new(2000, n, 3), dt.time_new(1, n, 3, 4, zone, 1), dt.timedelta_new(-1, n, -n),
        dt.datetime_new(2000, n, 3, 4, 5, 6, 7, zone),
    )


def read_clocks():
    return (
        clocks.time(), clocks.time_ns() / 1e9, clocks.monotonic(), clocks.monotonic_ns() / 1e9,
        clocks.perf_counter(), clocks.perf_counter_ns() / 1e9,
    )


def classify(double x):
    cdef object boxed = 1e-40
    return (
        math.isnan(x), math.isinf(x), math.isfinite(x), math.isnormal(x), math.signbit(x),
        math.fpclassify(x), math.fpclassify(<float>x), math.isnormal(<float>x), math.isnormal(boxed),
    )


def numbers(int n):
    cdef int digits = DBL_MANT_DIG
    return stdlib.abs(n), stdlib.labs(n), stdlib.llabs(n), limits.DBL_DIG, digits, DBL_MANT_DIG


def locks():
    cdef openmp.omp_lock_t lock
    openmp.omp_set_dynamic(0)
    openmp.omp_set_nested(0)
    assert openmp.omp_get_nested() == 0
    openmp.omp_init_lock(&lock)
    openmp.omp_set_lock(&lock)
    while_held = openmp.omp_test_lock(&lock)
    openmp.omp_unset_lock(&lock)
    when_free = openmp.omp_test_lock(&lock)
    openmp.omp_unset_lock(&lock)
    openmp.omp_destroy_lock(&lock)
    return while_held, when_free, openmp.omp_get_num_procs(), openmp.omp_get_dynamic()


def describe(cnp.ndarray x):
    cdef cnp.dtype kind = <cnp.dtype>cnp.PyArray_DESCR(x)
    return (
        cnp.PyArray_NDIM(x), cnp.PyArray_FLAGS(x), cnp.PyArray_TYPE(x), cnp.PyArray_ITEMSIZE(x),
        cnp.PyArray_NBYTES(x), cnp.PyArray_ISCONTIGUOUS(x), cnp.PyArray_IS_C_CONTIGUOUS(x),
        cnp.PyArray_IS_F_CONTIGUOUS(x), cnp.PyArray_ISWRITEABLE(x), cnp.PyArray_ISALIGNED(x),
        cnp.PyArray_SIZE(x), cnp.get_array_base(x), cnp.PyArray_ISBOOL(x), cnp.PyArray_ISSIGNED(x),
        cnp.PyArray_ISUNSIGNED(x), cnp.PyArray_ISINTEGER(x), cnp.PyArray_ISFLOAT(x),
        cnp.PyArray_ISCOMPLEX(x), cnp.PyArray_ISNUMBER(x), cnp.PyArray_ISOBJECT(x),
        cnp.PyArray_ISONESEGMENT(x), cnp.PyArray_ISFORTRAN(x), cnp.PyArray_ISCARRAY(x),
        PyDataType_ELSIZE(kind), cnp.PyDataType_ISNOTSWAPPED(kind),
        cnp.PyDataType_ISBOOL(kind), cnp.PyDataType_ISSIGNED(kind), cnp.PyDataType_ISUNSIGNED(kind),
        cnp.PyDataType_ISINTEGER(kind), cnp.PyDataType_ISFLOAT(kind),
        cnp.PyDataType_ISCOMPLEX(kind), cnp.PyDataType_ISNUMBER(kind),
        cnp.PyDataType_ISOBJECT(kind),
        cnp.PyArray_CHKFLAGS(x, 3), cnp.PyArray_BASE(x) == x.base, x.size, x.descr, kind.flags,
        kind.subarray == NULL, kind.names if kind.kind == b"V" and kind.type_num < 256 else None,
        [(cnp.PyArray_DIMS(x)[i], PyArray_SHAPE(x)[i], cnp.PyArray_DIM(x, i),
          cnp.PyArray_STRIDES(x)[i], cnp.PyArray_STRIDE(x, i)) for i in range(x.ndim)],
        cnp.PyArray_GETITEM(x, cnp.PyArray_DATA(x)), cnp.PyArray_ToScalar(cnp.PyArray_BYTES(x), x),
        (<object>cnp.PyArray_Copy(x)).strides, cnp.PyArray_GETCONTIGUOUS(x) is x,
    )


def change(cnp.ndarray x):
    cnp.PyArray_FILLWBYTE(x, 1)
    cnp.PyArray_SETITEM(x, cnp.PyArray_GETPTR1(x, 1), 5)
    cnp.PyArray_SETITEM(x, cnp.PyArray_GETPTR2(x, 0, 1), 6)
    cnp.PyArray_SETITEM(x, cnp.PyArray_GETPTR3(x, 1, 1, 1), 7)
    cnp.PyArray_CLEARFLAGS(x, cnp.NPY_ARRAY_WRITEABLE)
    was_writeable = x.flags.writeable
    cnp.PyArray_ENABLEFLAGS(x, cnp.NPY_ARRAY_WRITEABLE)
    return x, was_writeable, x.flags.writeable, cnp.PyArray_Take(x, [1], 2)


def convert(x, int kind, int flags):
    results = [
        cnp.PyArray_FROM_OTF(x, kind, flags), cnp.PyArray_FROMANY(x, kind, 0, 2, flags),
        cnp.PyArray_FROM_OT(x, kind), cnp.PyArray_ContiguousFromAny(x, kind, 0, 2),
        cnp.PyArray_Cast(x, kind),
    ]
    return [(it, it.strides, it is x) for it in results]


cdef double[6] memory = [1, 2, 3, 4, 5, 6]


def allocate(int kind):
    cdef cnp.npy_intp[2] shape = [2, 3]
    borrowed = cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_DOUBLE, memory)
    cnp.set_array_base(borrowed, "owner")
    made = [cnp.PyArray_EMPTY(2, shape, kind, 1), cnp.PyArray_SimpleNew(2, shape, kind)]
    zeros = cnp.PyArray_ZEROS(2, shape, kind, 1)
    return borrowed, borrowed.base, zeros, [(it.dtype, it.strides) for it in made + [zeros]]


def moment(x):
    return cnp.get_datetime64_value(x), cnp.get_timedelta64_value(x), cnp.get_datetime64_unit(x)


def walk(x):
    cdef cnp.flatiter items = cnp.PyArray_IterNew(x)
    seen = [next(items)]
    for _ in range(2):
        while cnp.PyArray_ITER_NOTDONE(items):
            seen.append((<double *>cnp.PyArray_ITER_DATA(items))[0])
            cnp.PyArray_ITER_NEXT(items)
        cnp.PyArray_ITER_RESET(items)
    return seen


def walk_together(x, y):
    cdef cnp.broadcast items = cnp.PyArray_MultiIterNew2(x, y)
    seen = [cnp.PyArray_MultiIterNew1(x).size, cnp.PyArray_MultiIterNew3(x, y, x).shape]
    for _ in range(2):
        while cnp.PyArray_MultiIter_NOTDONE(items):
            seen.append((<double *>cnp.PyArray_MultiIter_DATA(items, 1))[0])
            cnp.PyArray_MultiIter_NEXT(items)
        cnp.PyArray_MultiIter_RESET(items)
    return seen, items.numiter, items.size, items.index, items.nd, items.dimensions[0]


def new_reference(mapping, key):
    cdef py.PyObject *item
    before = py.Py_REFCNT(mapping[1])
    if not py.PyDict_GetItemRef(mapping, key, &item):
        return item == NULL
    added = py.Py_REFCNT(mapping[1]) - before
    py.Py_XDECREF(item)
    return <object>item, added
