/* What headers and verbatim code find defined in a C file that Cython writes. */
#ifndef PY_SSIZE_T_CLEAN
#define PY_SSIZE_T_CLEAN
#endif
#include <Python.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define CYTHON_COMPILING_IN_CPYTHON 1
#define CYTHON_COMPILING_IN_GRAAL 0
#define CYTHON_COMPILING_IN_LIMITED_API 0
#define CYTHON_COMPILING_IN_PYPY 0
#ifdef Py_GIL_DISABLED
#define CYTHON_COMPILING_IN_CPYTHON_FREETHREADING 1
#else
#define CYTHON_COMPILING_IN_CPYTHON_FREETHREADING 0
#endif
#define CYTHON_HEX_VERSION 0x030302F0
#define CYTHON_FALLTHROUGH __attribute__((fallthrough))
#define CYTHON_MAYBE_UNUSED_VAR(x) (void)(x)
#define CYTHON_NCP_UNUSED
#define CYTHON_RESTRICT __restrict__
#define CYTHON_UNUSED __attribute__((unused))
#define CYTHON_UNUSED_VAR(x) (void)(x)
#ifndef DL_EXPORT
#define DL_EXPORT(type) type
#endif
#ifndef DL_IMPORT
#define DL_IMPORT(type) type
#endif
#ifndef __cdecl
#define __cdecl
#endif
#ifndef __stdcall
#define __stdcall
#endif
#ifndef CYTHON_INLINE
#define CYTHON_INLINE __inline__
#endif
#ifndef __PYX_EXTERN_C
#define __PYX_EXTERN_C extern
#endif
#define __PYX_LIMITED_VERSION_HEX PY_VERSION_HEX
#define __Pyx_Py_Is(x, y) ((x) == (y))
#define __Pyx_Py_IsNone(x) __Pyx_Py_Is(x, Py_None)
#define __Pyx_Py_IsTrue(x) __Pyx_Py_Is(x, Py_True)
#define __Pyx_Py_IsFalse(x) __Pyx_Py_Is(x, Py_False)

/* The text of its arguments once their macros are expanded. */
#define HOTLOOP_EXPANSION(...) HOTLOOP_QUOTED(__VA_ARGS__)
#define HOTLOOP_QUOTED(...) #__VA_ARGS__

/* What the `.pxd` files that Cython installs call, and that older Pythons lack. */
#if PY_VERSION_HEX >= 0x030D0000
#define __Pyx_PyDict_GetItemRef PyDict_GetItemRef
#else
static __inline__ int __Pyx_PyDict_GetItemRef(PyObject *dict, PyObject *key, PyObject **value) {
    Py_XINCREF(*value = PyDict_GetItemWithError(dict, key));
    return *value ? 1 : PyErr_Occurred() ? -1 : 0;
}
#endif
/* Their way to release the GIL if it is held. The state is null if it was not. */
#define __Pyx_UnknownThreadState PyThreadState *
#define __Pyx_SaveUnknownThread() (PyGILState_Check() ? PyEval_SaveThread() : NULL)
#define __Pyx_RestoreUnknownThread(state) ((state) ? PyEval_RestoreThread(state) : (void)0)
#define __Pyx_UnknownThreadStateMayHaveHadGil(state) ((state) != NULL)
#ifdef PyFrozenDict_Check
#define __Pyx_PyAnyDict_Check PyAnyDict_Check
#define __Pyx_PyAnyDict_CheckExact PyAnyDict_CheckExact
#define __Pyx_PyFrozenDict_Check PyFrozenDict_Check
#define __Pyx_PyFrozenDict_CheckExact PyFrozenDict_CheckExact
#define __Pyx_PyFrozenDict_New PyFrozenDict_New
#define __Pyx_PyFrozenDict_NewEmpty() PyFrozenDict_New(NULL)
#else
#define __Pyx_PyAnyDict_Check PyDict_Check
#define __Pyx_PyAnyDict_CheckExact PyDict_CheckExact
#define __Pyx_PyFrozenDict_Check PyDict_Check
#define __Pyx_PyFrozenDict_CheckExact PyDict_CheckExact
#define __Pyx_PyFrozenDict_New(items) PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, items, NULL)
#define __Pyx_PyFrozenDict_NewEmpty PyDict_New
#endif
