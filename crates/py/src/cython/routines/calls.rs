//! Calls of Python objects. Like the interpreter, these go straight to a builtin's C function.

use std::ptr::null_mut;

use pyo3::ffi;

use super::Object;
use crate::cython::interpreter::has_flag;

/// `None`, with nothing called, unless the arguments suit one of the common conventions.
#[inline(always)]
pub unsafe fn call_definition(
    definition: &ffi::PyMethodDef,
    receiver: Object,
    values: *const Object,
    count: usize,
    keywords: Object,
) -> Option<Object> {
    const WITH_KEYWORDS: i32 = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;
    let function = definition.ml_meth;
    Some(match (definition.ml_flags & !ffi::METH_COEXIST, count) {
        (WITH_KEYWORDS, _) => {
            (function.PyCFunctionFastWithKeywords)(receiver, values, count as isize, keywords)
        }
        _ if !keywords.is_null() => return None,
        (ffi::METH_FASTCALL, _) => {
            (function.PyCFunctionFast)(receiver, values.cast_mut(), count as isize)
        }
        (ffi::METH_O, 1) => (function.PyCFunction)(receiver, *values),
        (ffi::METH_NOARGS, 0) => (function.PyCFunction)(receiver, null_mut()),
        _ => return None,
    })
}

/// As `PyObject_Vectorcall`, where the word before `values` is spare.
#[inline]
pub unsafe extern "C" fn call(
    function: Object,
    values: *const Object,
    count: usize,
    keywords: Object,
) -> Object {
    let class = ffi::Py_TYPE(function);
    if class == &raw mut ffi::PyCFunction_Type
        && let builtin = &*function.cast::<ffi::PyCFunctionObject>()
        && let Some(result) =
            call_definition(&*builtin.m_ml, builtin.m_self, values, count, keywords)
    {
        return result;
    }
    let entry = has_flag(class, ffi::Py_TPFLAGS_HAVE_VECTORCALL).then(|| {
        *function.byte_offset((*class).tp_vectorcall_offset).cast::<Option<ffi::vectorcallfunc>>()
    });
    let entry = entry.flatten().unwrap_or(ffi::PyObject_Vectorcall);
    entry(function, values, count | ffi::PY_VECTORCALL_ARGUMENTS_OFFSET, keywords)
}
