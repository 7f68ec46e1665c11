// -*- C++ -*-
// What headers and verbatim code find defined in a C++ file that Cython writes. The builder tells
// the language of a shim by the line above.
#ifndef PY_SSIZE_T_CLEAN
#define PY_SSIZE_T_CLEAN
#endif
#include <Python.h>

#include <cmath>
#include <cstdlib>
#include <ios>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>
#ifdef __GLIBCXX__
#include <cxxabi.h>
#endif

#define __PYX_EXTERN_C extern "C++"
#define __PYX_STD_MOVE_IF_SUPPORTED(x) std::move(x)
#define CYTHON_INLINE inline

// Within a handler, sets the Python exception that stands for the C++ one, unless one is set.
static inline void __Pyx_CppExn2PyErr() {
#define HOTLOOP_TRANSLATE(from, to) \
    catch (const std::from &error) { PyErr_SetString(PyExc_##to, error.what()); }
    if (PyErr_Occurred()) return;
    try { throw; }
    HOTLOOP_TRANSLATE(bad_alloc, MemoryError)
    HOTLOOP_TRANSLATE(bad_cast, TypeError)
    HOTLOOP_TRANSLATE(bad_typeid, TypeError)
    HOTLOOP_TRANSLATE(domain_error, ValueError)
    HOTLOOP_TRANSLATE(invalid_argument, ValueError)
    HOTLOOP_TRANSLATE(ios_base::failure, OSError)
    HOTLOOP_TRANSLATE(out_of_range, IndexError)
    HOTLOOP_TRANSLATE(overflow_error, OverflowError)
    HOTLOOP_TRANSLATE(range_error, ArithmeticError)
    HOTLOOP_TRANSLATE(underflow_error, ArithmeticError)
    HOTLOOP_TRANSLATE(exception, RuntimeError)
    catch (...) { PyErr_SetString(PyExc_RuntimeError, "Unknown exception"); }
#undef HOTLOOP_TRANSLATE
}

// For `libcpp.mutex`, which releases the GIL while it waits, if the thread holds it.
#define __Pyx_UnknownThreadStateDefinitelyHadGil(state) ((state) != nullptr)
