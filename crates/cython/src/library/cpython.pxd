# The common parts of Python's C API. Every `cpython.*` module but three is this file.

ctypedef void (*PyCapsule_Destructor)(object) noexcept
ctypedef void *PyThread_type_lock
ctypedef int PyGILState_STATE
ctypedef unsigned char Py_UCS1
ctypedef unsigned short Py_UCS2

cdef const Py_ssize_t PY_SSIZE_T_MAX = 2**63 - 1
cdef const Py_ssize_t PY_SSIZE_T_MIN = -2**63
cdef const double Py_HUGE_VAL = float("inf")
cdef const int PY_MAJOR_VERSION = 3

cdef enum:
    Py_LT, Py_LE, Py_EQ, Py_NE, Py_GT, Py_GE

cdef enum:
    PyUnicode_1BYTE_KIND = 1
    PyUnicode_2BYTE_KIND = 2
    PyUnicode_4BYTE_KIND = 4

# Only a constant expression can read the name on the right.
cdef enum:
    _HEADER_WORDS = _PyObject_WORDS

cdef enum:
    NOWAIT_LOCK, WAIT_LOCK

cdef enum:
    PyBUF_SIMPLE = 0x0
    PyBUF_WRITABLE = 0x1
    PyBUF_FORMAT = 0x4
    PyBUF_ND = 0x8
    PyBUF_STRIDES = 0x18
    PyBUF_C_CONTIGUOUS = 0x38
    PyBUF_F_CONTIGUOUS = 0x58
    PyBUF_ANY_CONTIGUOUS = 0x98
    PyBUF_INDIRECT = 0x118
    PyBUF_CONTIG = 0x9
    PyBUF_CONTIG_RO = 0x8
    PyBUF_STRIDED = 0x19
    PyBUF_STRIDED_RO = 0x18
    PyBUF_RECORDS = 0x1d
    PyBUF_RECORDS_RO = 0x1c
    PyBUF_FULL = 0x11d
    PyBUF_FULL_RO = 0x11c
    PyBUF_READ = 0x100
    PyBUF_WRITE = 0x200

cdef extern from "Python.h":
    const unsigned long PY_VERSION_HEX "Py_Version"

    ctypedef struct PyThreadState

    ctypedef struct PyObject

    ctypedef object (*newfunc)(type, PyObject *, PyObject *)
    ctypedef object (*reprfunc)(object)
    ctypedef object (*ternaryfunc)(object, object, object)
    ctypedef object (*richcmpfunc)(object, object, int)
    ctypedef object (*descrgetfunc)(object, object, object)
    ctypedef int (*descrsetfunc)(object, object, object) except -1
    ctypedef Py_hash_t (*hashfunc)(object) except -1
    ctypedef int (*inquiry)(object) except -1
    ctypedef int (*visitproc)(PyObject *, void *) except -1
    ctypedef int (*traverseproc)(PyObject *, visitproc, void *) except -1
    ctypedef void (*destructor)(PyObject *)
    ctypedef void (*freefunc)(void *)

    ctypedef struct PyTypeObject:
        Py_ssize_t _header[_PyObject_WORDS + 1]
        const char *tp_name
        Py_ssize_t tp_basicsize
        Py_ssize_t tp_itemsize
        destructor tp_dealloc
        void *_before_repr[4]
        reprfunc tp_repr
        void *_protocols[3]
        hashfunc tp_hash
        ternaryfunc tp_call
        reprfunc tp_str
        void *_before_flags[3]
        unsigned long tp_flags
        const char *tp_doc
        traverseproc tp_traverse
        inquiry tp_clear
        richcmpfunc tp_richcompare
        void *_before_base[6]
        PyTypeObject *tp_base
        PyObject *tp_dict
        descrgetfunc tp_descr_get
        descrsetfunc tp_descr_set
        Py_ssize_t tp_dictoffset
        void *_before_new[2]
        newfunc tp_new
        freefunc tp_free

    IF _PyObject_WORDS == 2:
        ctypedef struct PyObject:
            Py_ssize_t ob_refcnt
            PyTypeObject *ob_type
    ELSE:
        ctypedef struct PyObject:
            Py_ssize_t _owner_and_counts[_PyObject_WORDS - 1]
            PyTypeObject *ob_type

    ctypedef struct Py_buffer:
        void *buf
        object obj
        Py_ssize_t len
        Py_ssize_t itemsize
        bint readonly
        int ndim
        char *format
        Py_ssize_t *shape
        Py_ssize_t *strides
        Py_ssize_t *suboffsets
        void *internal

    PyTypeObject PyBool_Type
    PyTypeObject PyByteArray_Type
    PyTypeObject PyBytes_Type
    PyTypeObject _capsule_type "PyCapsule_Type"
    PyTypeObject PyComplex_Type
    PyTypeObject PyDict_Type
    PyTypeObject PyFloat_Type
    PyTypeObject PyFrozenSet_Type
    PyTypeObject PyList_Type
    PyTypeObject PyLong_Type
    PyTypeObject PyMemoryView_Type
    PyTypeObject PySet_Type
    PyTypeObject PySlice_Type
    PyTypeObject PyTuple_Type
    PyTypeObject PyType_Type
    PyTypeObject PyUnicode_Type

    Py_ssize_t Py_REFCNT "hotloop_cython_reference_count"(object)
    void Py_INCREF "Py_IncRef"(object)
    void Py_DECREF "Py_DecRef"(object)
    void Py_XINCREF "Py_IncRef"(PyObject *)
    void Py_XDECREF "Py_DecRef"(PyObject *)

    void *PyMem_Malloc(size_t)
    void *PyMem_Calloc(size_t, size_t)
    void *PyMem_Realloc(void *, size_t)
    void PyMem_Free(void *)
    void *PyMem_RawMalloc(size_t) nogil
    void *PyMem_RawCalloc(size_t, size_t) nogil
    void *PyMem_RawRealloc(void *, size_t) nogil
    void PyMem_RawFree(void *) nogil
    void *PyObject_Malloc(size_t)
    void *PyObject_Realloc(void *, size_t)
    void PyObject_Free(void *)

    PyObject *PyErr_Occurred()
    int PyErr_CheckSignals() except -1
    void PyErr_Clear()
    int PyErr_BadArgument() except 0
    void PyErr_Print()
    bint PyErr_ExceptionMatches(object)
    bint PyErr_GivenExceptionMatches(object, object)
    void PyErr_SetString(object, const char *)
    void PyErr_SetObject(object, object)
    void PyErr_SetNone(object)
    PyObject *PyErr_NoMemory() except NULL
    PyObject *PyErr_SetFromErrno(object) except NULL
    int PyErr_WarnEx(object, const char *, Py_ssize_t) except -1
    void PyErr_Fetch(PyObject **, PyObject **, PyObject **)
    void PyErr_Restore(PyObject *, PyObject *, PyObject *)
    void PyErr_WriteUnraisable(object)

    object PyObject_GetAttr(object, object)
    object PyObject_GetAttrString(object, const char *)
    int PyObject_SetAttr(object, object, object) except -1
    int PyObject_SetAttrString(object, const char *, object) except -1
    bint PyObject_HasAttr(object, object)
    bint PyObject_HasAttrString(object, const char *)
    object PyObject_GenericGetAttr(object, object)
    int PyObject_GenericSetAttr(object, object, object) except -1
    object PyObject_GetItem(object, object)
    int PyObject_SetItem(object, object, object) except -1
    int PyObject_DelItem(object, object) except -1
    object PyObject_RichCompare(object, object, int)
    bint PyObject_RichCompareBool(object, object, int) except -1
    object PyObject_Call(object, object, object)
    object PyObject_CallObject(object, object)
    object PyObject_Repr(object)
    object PyObject_Str(object)
    object PyObject_Type(object)
    object PyObject_GetIter(object)
    bint PyObject_IsTrue(object) except -1
    bint PyObject_IsInstance(object, object) except -1
    bint PyObject_IsSubclass(object, object) except -1
    Py_ssize_t PyObject_Hash(object) except? -1
    Py_ssize_t PyObject_Size(object) except -1
    Py_ssize_t PyObject_Length(object) except -1
    bint PyCallable_Check(object)
    bint PyIter_Check(object)
    bint PyIndex_Check(object)
    bint PyNumber_Check(object)
    bint PyMapping_Check(object)
    # Cython's file makes it an extern class, which has another message than the builtin one.
    ctypedef class builtins.type as _Type:
        pass
    bint PyType_IsSubtype(_Type, _Type)
    bint _is_subtype "PyType_IsSubtype"(PyTypeObject *, PyTypeObject *)
    object PyType_GenericAlloc(object, Py_ssize_t)
    object PyImport_ImportModule(const char *)

    object PyNumber_Index(object)
    object PyNumber_Long(object)
    object PyNumber_Float(object)
    object PyNumber_Add(object, object)
    object PyNumber_Subtract(object, object)
    object PyNumber_Multiply(object, object)
    object PyNumber_TrueDivide(object, object)
    object PyNumber_FloorDivide(object, object)
    object PyNumber_Remainder(object, object)
    object PyNumber_MatrixMultiply(object, object)
    object PyNumber_Lshift(object, object)
    object PyNumber_Rshift(object, object)
    object PyNumber_And(object, object)
    object PyNumber_Or(object, object)
    object PyNumber_Xor(object, object)
    object PyNumber_InPlaceAdd(object, object)
    object PyNumber_InPlaceSubtract(object, object)
    object PyNumber_InPlaceMultiply(object, object)
    object PyNumber_Power(object, object, object)
    object PyNumber_InPlacePower(object, object, object)
    object PyNumber_Negative(object)
    object PyNumber_Absolute(object)
    Py_ssize_t PyNumber_AsSsize_t(object, object) except? -1
    object PyBool_FromLong(long)
    object PyFloat_FromDouble(double)
    double PyFloat_AsDouble(object) except? -1
    double PyFloat_AS_DOUBLE "PyFloat_AsDouble"(object)
    object PyComplex_FromDoubles(double, double)
    double PyComplex_RealAsDouble(object) except? -1
    double PyComplex_ImagAsDouble(object) except? -1
    object PyLong_FromLong(long)
    long PyLong_AsLong(object) except? -1
    object PyLong_FromUnsignedLong(unsigned long)
    unsigned long PyLong_AsUnsignedLong(object) except? -1
    object PyLong_FromLongLong(long long)
    long long PyLong_AsLongLong(object) except? -1
    object PyLong_FromUnsignedLongLong(unsigned long long)
    unsigned long long PyLong_AsUnsignedLongLong(object) except? -1
    object PyLong_FromSsize_t(Py_ssize_t)
    Py_ssize_t PyLong_AsSsize_t(object) except? -1
    object PyLong_FromSize_t(size_t)
    size_t PyLong_AsSize_t(object) except? -1
    object PyLong_FromDouble(double)
    double PyLong_AsDouble(object) except? -1.0
    long PyLong_AsLongAndOverflow(object, int *) except? -1
    object PyLong_FromVoidPtr(void *)
    void *PyLong_AsVoidPtr(object) except? NULL

    bytes PyBytes_FromString(const char *)
    bytes PyBytes_FromStringAndSize(const char *, Py_ssize_t)
    char *PyBytes_AsString(object) except NULL
    int PyBytes_AsStringAndSize(object, char **, Py_ssize_t *) except -1
    Py_ssize_t PyBytes_Size(object) except -1
    bytearray PyByteArray_FromStringAndSize(const char *, Py_ssize_t)
    char *PyByteArray_AsString(object)
    char *PyByteArray_AS_STRING "PyByteArray_AsString"(object)
    Py_ssize_t PyByteArray_Size(object)
    int PyByteArray_Resize(object, Py_ssize_t) except -1
    str PyUnicode_FromString(const char *)
    str PyUnicode_FromStringAndSize(const char *, Py_ssize_t)
    str PyUnicode_FromOrdinal(int)
    object PyUnicode_Decode(const char *, Py_ssize_t, const char *, const char *)
    str PyUnicode_DecodeUTF8(const char *, Py_ssize_t, const char *)
    str PyUnicode_DecodeASCII(const char *, Py_ssize_t, const char *)
    str PyUnicode_DecodeLatin1(const char *, Py_ssize_t, const char *)
    str PyUnicode_Join(object, object)
    bytes PyUnicode_AsUTF8String(object)
    bytes PyUnicode_AsASCIIString(object)
    object PyUnicode_AsEncodedString(object, const char *, const char *)
    const char *PyUnicode_AsUTF8(object) except NULL
    const char *PyUnicode_AsUTF8AndSize(object, Py_ssize_t *) except NULL
    Py_ssize_t PyUnicode_GetLength(object) except -1
    Py_ssize_t PyUnicode_GET_LENGTH "PyUnicode_GetLength"(object)
    Py_UCS4 _character "PyUnicode_ReadChar"(object, Py_ssize_t)

    tuple PyTuple_New(Py_ssize_t)
    Py_ssize_t PyTuple_Size(object) except -1
    PyObject *PyTuple_GetItem(object, Py_ssize_t) except NULL
    int PyTuple_SetItem(object, Py_ssize_t, object) except -1
    tuple PyTuple_GetSlice(object, Py_ssize_t, Py_ssize_t)
    list PyList_New(Py_ssize_t)
    Py_ssize_t PyList_Size(object) except -1
    PyObject *PyList_GetItem(object, Py_ssize_t) except NULL
    int PyList_SetItem(object, Py_ssize_t, object) except -1
    int PyList_Append(object, object) except -1
    int PyList_Insert(object, Py_ssize_t, object) except -1
    int PyList_Sort(object) except -1
    int PyList_Reverse(object) except -1
    list PyList_GetSlice(object, Py_ssize_t, Py_ssize_t)
    tuple PyList_AsTuple(object)
    bint PySequence_Check(object)
    Py_ssize_t PySequence_Size(object) except -1
    Py_ssize_t PySequence_Length(object) except -1
    object PySequence_GetItem(object, Py_ssize_t)
    int PySequence_Contains(object, object) except -1
    object PySequence_Concat(object, object)
    object PySequence_List(object)
    object PySequence_Tuple(object)
    object PySequence_Fast(object, const char *)
    int PySlice_Unpack(object, Py_ssize_t *, Py_ssize_t *, Py_ssize_t *) except -1
    int PySlice_GetIndicesEx(object, Py_ssize_t, Py_ssize_t *, Py_ssize_t *, Py_ssize_t *, Py_ssize_t *) except -1
    dict PyDict_New()
    dict PyDict_Copy(object)
    void PyDict_Clear(object)
    Py_ssize_t PyDict_Size(object) except -1
    PyObject *PyDict_GetItem(object, object)
    PyObject *PyDict_GetItemString(object, const char *)
    PyObject *PyDict_GetItemWithError(object, object) except? NULL
    int PyDict_SetItem(object, object, object) except -1
    int PyDict_SetItemString(object, const char *, object) except -1
    int PyDict_DelItem(object, object) except -1
    int PyDict_Contains(object, object) except -1
    int PyDict_Update(object, object) except -1
    int PyDict_Merge(object, object, int) except -1
    int PyDict_Next(object, Py_ssize_t *, PyObject **, PyObject **)
    list PyDict_Keys(object)
    list PyDict_Values(object)
    list PyDict_Items(object)
    object PySet_New(object)
    object PyFrozenSet_New(object)
    Py_ssize_t PySet_Size(object) except -1
    int PySet_Add(object, object) except -1
    bint PySet_Contains(object, object) except -1
    bint PySet_Discard(object, object) except -1

    bint PyObject_CheckBuffer(object)
    int PyObject_GetBuffer(object, Py_buffer *, int) except -1
    void PyBuffer_Release(Py_buffer *)
    bint PyBuffer_IsContiguous(Py_buffer *, char)
    int PyBuffer_FillInfo(Py_buffer *, object, void *, Py_ssize_t, int, int) except -1
    memoryview PyMemoryView_FromObject(object)
    memoryview PyMemoryView_FromMemory(char *, Py_ssize_t, int)
    object PyCapsule_New(void *, const char *, PyCapsule_Destructor)
    void *PyCapsule_GetPointer(object, const char *) except? NULL
    const char *PyCapsule_GetName(object) except? NULL
    void *PyCapsule_GetContext(object) except? NULL
    int PyCapsule_SetContext(object, void *) except -1
    bint PyCapsule_IsValid(object, const char *)

    bint PyObject_Not(object) except -1
    object PyObject_Bytes(object)
    object PyObject_Dir(object)
    object PyObject_Format(object, object)
    Py_ssize_t PyObject_LengthHint(object, Py_ssize_t) except -1
    object PyObject_CallFunctionObjArgs(object, ...)
    object PyObject_CallMethodObjArgs(object, object, ...)
    int PyObject_AsFileDescriptor(object) except -1
    void *PyObject_Calloc(size_t, size_t)
    PyObject *PyErr_Format(object, const char *, ...) except NULL
    void PyErr_SetInterrupt() nogil
    object PyImport_Import(object)
    object PyMethod_New(object, object)
    object PyWeakref_NewRef(object, object)
    object PyLong_FromString(const char *, char **, int)
    long long PyLong_AsLongLongAndOverflow(object, int *) except? -1
    unsigned long PyLong_AsUnsignedLongMask(object) except? -1
    unsigned long long PyLong_AsUnsignedLongLongMask(object) except? -1
    object PyFloat_FromString(object)
    bytes PyBytes_FromObject(object)
    bytes PyBytes_FromFormat(const char *, ...)
    bytearray PyByteArray_FromObject(object)
    str PyUnicode_FromFormat(const char *, ...)
    object PyUnicode_FromEncodedObject(object, const char *, const char *)
    str PyUnicode_FromKindAndData(int, const void *, Py_ssize_t)
    str PyUnicode_Concat(object, object)
    str PyUnicode_Substring(object, Py_ssize_t, Py_ssize_t)
    Py_ssize_t PyUnicode_FindChar(object, Py_UCS4, Py_ssize_t, Py_ssize_t, int) except -2
    int PyUnicode_Compare(object, object) except? -1
    tuple PyTuple_Pack(Py_ssize_t, ...)
    int PyList_SetSlice(object, Py_ssize_t, Py_ssize_t, object) except -1
    object PySequence_GetSlice(object, Py_ssize_t, Py_ssize_t)
    int PySequence_SetItem(object, Py_ssize_t, object) except -1
    Py_ssize_t PySequence_Index(object, object) except -1
    slice PySlice_New(object, object, object)
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t, Py_ssize_t *, Py_ssize_t *, Py_ssize_t) nogil
    object PyMapping_Keys(object)
    object PyMapping_Values(object)
    object PyMapping_Items(object)
    PyObject *PyDict_SetDefault(object, object, object) except NULL
    int PyDict_DelItemString(object, const char *) except -1
    object PySet_Pop(object)
    int PySet_Clear(object)
    memoryview PyMemoryView_FromBuffer(Py_buffer *)
    memoryview PyMemoryView_GetContiguous(object, int, char)
    int PyCapsule_SetName(object, const char *) except -1
    void *PyCapsule_Import(const char *, int) except? NULL
    void *PyType_GetSlot(type, int) except? NULL

    void PyMem_Del "PyMem_Free"(void *)
    void PyType_Modified(type)
    bint PyType_Ready(type) except -1
    object PyErr_NewException(char *, object, object)
    PyObject *PyErr_SetFromErrnoWithFilenameObject(object, object) except NULL
    PyObject *PyErr_SetFromErrnoWithFilename(object, char *) except NULL
    void PyErr_NormalizeException(PyObject **, PyObject **, PyObject **)
    object PyObject_CallFunction(object, char *, ...)
    object PyObject_CallMethod(object, char *, char *, ...)
    object PyIter_Next(object)
    object PyNumber_Divmod(object, object)
    object PyNumber_Positive(object)
    object PyNumber_Invert(object)
    object PyNumber_InPlaceFloorDivide(object, object)
    object PyNumber_InPlaceTrueDivide(object, object)
    object PyNumber_InPlaceRemainder(object, object)
    object PyNumber_InPlaceLshift(object, object)
    object PyNumber_InPlaceRshift(object, object)
    object PyNumber_InPlaceAnd(object, object)
    object PyNumber_InPlaceXor(object, object)
    object PyNumber_InPlaceOr(object, object)
    object PySequence_Repeat(object, Py_ssize_t)
    object PySequence_InPlaceConcat(object, object)
    int PySequence_DelItem(object, Py_ssize_t) except -1
    int PySequence_SetSlice(object, Py_ssize_t, Py_ssize_t, object) except -1
    int PySequence_DelSlice(object, Py_ssize_t, Py_ssize_t) except -1
    bint PyMapping_HasKey(object, object)
    bint PyMapping_HasKeyString(object, char *)
    object PyMapping_GetItemString(object, char *)
    int PyMapping_SetItemString(object, char *, object) except -1
    object PyDictProxy_New(object)
    Py_ssize_t PySet_GET_SIZE "PySet_Size"(object)
    bytearray PyByteArray_Concat(object, object)
    void PyBytes_Concat(PyObject **, object)
    int _PyBytes_Resize(PyObject **, Py_ssize_t) except -1
    str PyUnicode_New(Py_ssize_t, Py_UCS4)
    object PyUnicode_FromObject(object)
    str PyUnicode_InternFromString(const char *)
    str PyUnicode_Format(object, object)
    list PyUnicode_Split(object, object, Py_ssize_t)
    str PyUnicode_Replace(object, object, object, Py_ssize_t)
    int PyUnicode_Contains(object, object) except -1
    int PyUnicode_CompareWithASCIIString(object, const char *)
    bytes PyUnicode_AsLatin1String(object)
    PyObject *PyMethod_Function(object) except NULL
    PyObject *PyMethod_GET_FUNCTION "PyMethod_Function"(object)
    PyObject *PyModule_GetDict(object) except NULL
    int PyCapsule_SetPointer(object, void *) except -1
    int PyCapsule_SetDestructor(object, PyCapsule_Destructor) except -1
    int PyOS_snprintf(char *, size_t, const char *, ...)
    double PyOS_string_to_double(const char *, char **, PyObject *) except? -1.0
    char *PyOS_double_to_string(double, char, int, int, int *) except NULL
    int Py_IsInitialized()
    PyThreadState *PyThreadState_Get()

    PyGILState_STATE PyGILState_Ensure() nogil
    void PyGILState_Release(PyGILState_STATE) nogil
    int PyGILState_Check() nogil
    PyThread_type_lock PyThread_allocate_lock() nogil
    void PyThread_free_lock(PyThread_type_lock) nogil
    int PyThread_acquire_lock(PyThread_type_lock, int) nogil
    void PyThread_release_lock(PyThread_type_lock) nogil
    long PyThread_get_thread_ident() nogil

    ctypedef struct Py_tss_t:
        int _is_initialized
        unsigned int _key
    Py_tss_t *PyThread_tss_alloc() nogil
    void PyThread_tss_free(Py_tss_t *) nogil
    int PyThread_tss_is_created(Py_tss_t *) nogil
    int PyThread_tss_create(Py_tss_t *) nogil
    void PyThread_tss_delete(Py_tss_t *) nogil
    int PyThread_tss_set(Py_tss_t *, void *) nogil
    void *PyThread_tss_get(Py_tss_t *) nogil

cdef inline PyTypeObject *Py_TYPE(object value) noexcept:
    return (<PyObject *>value).ob_type

cdef inline bint PyObject_TypeCheck(object value, PyTypeObject *kind) noexcept:
    return Py_TYPE(value) == kind or _is_subtype(Py_TYPE(value), kind)

cdef inline Py_ssize_t Py_SIZE(object value) noexcept:
    return (<Py_ssize_t *><PyObject *>value)[_HEADER_WORDS]

cdef inline Py_ssize_t PyList_GET_SIZE(object value) noexcept:
    return (<Py_ssize_t *><PyObject *>value)[_HEADER_WORDS]

cdef inline Py_ssize_t PyTuple_GET_SIZE(object value) noexcept:
    return (<Py_ssize_t *><PyObject *>value)[_HEADER_WORDS]

cdef inline Py_ssize_t PyBytes_GET_SIZE(object value) noexcept:
    return (<Py_ssize_t *><PyObject *>value)[_HEADER_WORDS]

cdef inline Py_ssize_t PyByteArray_GET_SIZE(object value) noexcept:
    return (<Py_ssize_t *><PyObject *>value)[_HEADER_WORDS]

cdef inline Py_ssize_t PySequence_Fast_GET_SIZE(object value) noexcept:
    return (<Py_ssize_t *><PyObject *>value)[_HEADER_WORDS]

cdef inline char *PyBytes_AS_STRING(object value) noexcept:
    return <char *><PyObject *>value + sizeof(PyObject) + 16

cdef inline PyObject *PyList_GET_ITEM(object items, Py_ssize_t index) noexcept:
    return (<PyObject ***><PyObject *>items)[_HEADER_WORDS + 1][index]

cdef inline void PyList_SET_ITEM(object items, Py_ssize_t index, object item) noexcept:
    (<PyObject ***><PyObject *>items)[_HEADER_WORDS + 1][index] = <PyObject *>item

cdef inline PyObject **_tuple_items(object items) noexcept:
    # They follow the fixed part, whose size the type has.
    return <PyObject **>(<char *><PyObject *>items + PyTuple_Type.tp_basicsize)

cdef inline PyObject *PyTuple_GET_ITEM(object items, Py_ssize_t index) noexcept:
    return _tuple_items(items)[index]

cdef inline void PyTuple_SET_ITEM(object items, Py_ssize_t index, object item) noexcept:
    _tuple_items(items)[index] = <PyObject *>item

cdef inline PyObject *PySequence_Fast_GET_ITEM(object items, Py_ssize_t index) noexcept:
    return PyList_GET_ITEM(items, index) if PyList_Check(items) else PyTuple_GET_ITEM(items, index)

cdef inline int PyDict_GetItemRef(object mapping, object key, PyObject **result) except -1:
    result[0] = NULL
    result[0] = PyDict_GetItemWithError(mapping, key)
    Py_XINCREF(result[0])
    return result[0] != NULL

ctypedef object (*_ItemSlot)(object, Py_ssize_t)

cdef inline object PySequence_ITEM(object items, Py_ssize_t index):
    # Slot 44 is `sq_item`, which does not count from the end.
    cdef _ItemSlot item = <_ItemSlot>PyType_GetSlot(<type>Py_TYPE(items), 44)
    return item(items, index) if item else PySequence_GetItem(items, index)

cdef inline Py_UCS4 PyUnicode_READ_CHAR(object text, Py_ssize_t index) noexcept:
    # A zero follows the last character.
    if index == Py_SIZE(text):
        return 0
    return _character(text, index)

# Unlike `isinstance`, these do not believe an object's `__class__`.
cdef inline bint PyBool_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyBool_Type)

cdef inline bint PyByteArray_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyByteArray_Type)

cdef inline bint PyBytes_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyBytes_Type)

cdef inline bint PyComplex_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyComplex_Type)

cdef inline bint PyDict_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyDict_Type)

cdef inline bint PyFloat_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyFloat_Type)

cdef inline bint PyFrozenSet_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyFrozenSet_Type)

cdef inline bint PyList_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyList_Type)

cdef inline bint PyLong_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyLong_Type)

cdef inline bint PyMemoryView_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyMemoryView_Type)

cdef inline bint PySet_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PySet_Type)

cdef inline bint PySlice_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PySlice_Type)

cdef inline bint PyTuple_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyTuple_Type)

cdef inline bint PyType_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyType_Type)

cdef inline bint PyUnicode_Check(object value) noexcept:
    return PyObject_TypeCheck(value, &PyUnicode_Type)

cdef inline bint PyAnySet_Check(object value) noexcept:
    return PySet_Check(value) or PyFrozenSet_Check(value)

cdef inline bint PyByteArray_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyByteArray_Type

cdef inline bint PyBytes_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyBytes_Type

cdef inline bint PyCapsule_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &_capsule_type

cdef inline bint PyComplex_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyComplex_Type

cdef inline bint PyDict_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyDict_Type

cdef inline bint PyFloat_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyFloat_Type

cdef inline bint PyList_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyList_Type

cdef inline bint PyLong_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyLong_Type

cdef inline bint PyTuple_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyTuple_Type

cdef inline bint PyUnicode_CheckExact(object value) noexcept:
    return Py_TYPE(value) == &PyUnicode_Type
