//! Functions as methods: binding them, calling them from slots, and finding their overrides.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString};
use pyo3::{Borrowed, ffi, intern};

use super::function::Function;
use crate::cython::abi::{Arguments, Object, Owned, Returned, api, guard, or_raise};
use crate::cython::classes::has_base_vtable;
use smallvec::SmallVec;

unsafe extern "C" {
    fn PyMethod_Function<'a, 'py>(method: Object<'a, 'py>) -> Object<'a, 'py>;
    static mut PyMethod_Type: ffi::PyTypeObject;
}

/// What `__get__` gives for a callable that takes its receiver as its first argument.
pub fn bind<'py>(function: Owned<'py>, receiver: &Bound<'py, PyAny>) -> PyResult<Owned<'py>> {
    if receiver.is_none() {
        return Ok(function);
    }
    or_raise(function.py(), api::PyMethod_New(function.as_borrowed(), receiver.as_borrowed()))
}

/// A [`Function`] or a Python function. Either takes its receiver as its first argument, so it can
/// be called without making a bound method.
pub struct Method {
    function: Py<PyAny>,
    /// Where the function holds its `vectorcallfunc`.
    offset: isize,
    is_compiled: bool,
}

impl Method {
    pub fn new(method: &Bound<'_, PyAny>) -> Option<Self> {
        let is_compiled = method.is_instance_of::<Function>();
        let is_plain = is_compiled || method.is_instance_of::<PyFunction>();
        // SAFETY: an object keeps its type alive.
        let offset = unsafe { (*method.get_type_ptr()).tp_vectorcall_offset };
        is_plain.then(|| Self { function: method.clone().unbind(), offset, is_compiled })
    }

    pub fn function<'py>(&self, py: Python<'py>) -> Object<'_, 'py> {
        self.function.bind_borrowed(py)
    }

    /// The first value is the receiver. The usual call goes straight to the machine code.
    #[inline(always)]
    pub fn call<'py, const N: usize>(&self, values: [Object<'_, 'py>; N]) -> Returned<'py> {
        let py = values[0].py();
        // SAFETY: the function is of that type, and its plan is one for `N` arguments.
        unsafe {
            if self.is_compiled
                && let Some(plan) =
                    self.function.bind(py).cast_unchecked::<Function>().get().plan_for(N)
                && let Some(result) = plan.call_unrolled(py, &values)
            {
                return result;
            }
        }
        self.call_as_function(Arguments::new(py, &values))
    }

    /// As [`Self::call`], for arguments that lack the receiver.
    #[inline(always)]
    pub fn call_on<'py>(
        &self,
        receiver: Object<'_, 'py>,
        given: Arguments<'_, 'py>,
    ) -> Returned<'py> {
        match *given.positional() {
            _ if !given.names().is_empty() => self.call_with_any(receiver, given),
            [] => self.call([receiver]),
            [a] => self.call([receiver, a]),
            [a, b] => self.call([receiver, a, b]),
            [a, b, c] => self.call([receiver, a, b, c]),
            _ => self.call_with_any(receiver, given),
        }
    }

    #[inline(never)]
    fn call_with_any<'py>(
        &self,
        receiver: Object<'_, 'py>,
        given: Arguments<'_, 'py>,
    ) -> Returned<'py> {
        let values = given.values();
        // As one loop with a test, copying so few words does not become a call of `memcpy`.
        let all: SmallVec<[Object; 16]> = (0..values.len() + 1)
            .map(|at| values.get(at.wrapping_sub(1)).map_or(receiver, |it| *it))
            .collect();
        self.call_as_function(given.with_values(&all))
    }

    #[inline(always)]
    fn call_as_function<'py>(&self, arguments: Arguments<'_, 'py>) -> Returned<'py> {
        let function = self.function.bind(arguments.py);
        // SAFETY: a function of either type always has its own entry point at this offset.
        unsafe {
            arguments.call_through(*function.as_ptr().byte_offset(self.offset).cast(), function)
        }
    }
}

/// The bound method that overrides the `cpdef` method `name` of `receiver` in Python, if one does.
/// It leaves no exception set.
pub extern "C" fn find_override<'py>(
    receiver: Object<'_, 'py>,
    name: Borrowed<'_, 'py, PyString>,
) -> Option<Owned<'py>> {
    let (py, key) = (receiver.py(), name.as_any().as_borrowed());
    if !may_have_override(receiver, key) {
        return None;
    }
    let found = guard(py, || {
        let found = api::PyObject_GetAttr(receiver, key);
        // While a base initialises the object, the method found may be that of a `cdef` subclass.
        Ok(found
            .filter(|it| !is_cpdef_method(it.as_borrowed(), name) || has_base_vtable(&receiver)))
    });
    api::clear_exception(py);
    found
}

/// In an instance of a `cdef class` itself, only its `__dict__` can hold an override.
fn may_have_override(receiver: Object, name: Object) -> bool {
    // SAFETY: an object keeps its type alive.
    let offset = unsafe { (*receiver.get_type_ptr()).tp_dictoffset };
    if offset <= 0 || !api::type_has_flag(&receiver, ffi::Py_TPFLAGS_IMMUTABLETYPE) {
        return true;
    }
    // SAFETY: the field at this offset is null or an object.
    let dict = unsafe { *receiver.as_ptr().byte_offset(offset).cast::<Option<Object>>() };
    dict.is_some_and(|it| {
        api::exact::<PyDict>(it).is_none_or(|it| api::PyDict_Contains(it, name) != 0)
    })
}

/// Whether an attribute is the compiled method of this name, bound or not. It may leave an
/// exception set.
fn is_cpdef_method(attribute: Object, name: Borrowed<PyString>) -> bool {
    let function = if attribute.get_type_ptr() == &raw mut PyMethod_Type {
        // SAFETY: the attribute is a bound method, which keeps its function alive.
        Some(unsafe { PyMethod_Function(attribute) }.to_owned())
    } else {
        let key = intern!(attribute.py(), "__func__");
        api::PyObject_GetAttr(attribute, key.as_any().as_borrowed())
    };
    let function = api::exact::<Function>(function.as_ref().map_or(attribute, Bound::as_borrowed));
    function.and_then(|it| it.get().callable()).is_some_and(|it| it.is_c && name == *it.name)
}
