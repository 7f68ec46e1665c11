//! The function object of machine code: the one wrapper that all such functions share.
//!
//! Its *stub* is a Python function with the same signature and no body. That holds the defaults,
//! and answers for `__name__`, `__doc__`, `__code__` and whatever else introspection asks.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::{c_int, c_ulong};
use std::ptr::{self, null_mut};
use std::sync::{Once, OnceLock};

use hotloop_driver::cython::tables::{self, Callable, Shape, Variant};
use hotloop_driver::cython::types::mode;
use pyo3::exceptions::{PyAttributeError, PyKeyError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::arguments::{Matched, Parameters};
use super::instance::Instance;
use super::values::{self, Temporary};
use super::{Object, fused, guard};

type Thunk = unsafe extern "C" fn(frame: *mut u8, function: usize) -> c_int;

unsafe extern "C" {
    fn PyMethod_New(function: Object, receiver: Object) -> Object;
    fn PyMethod_Function(method: Object) -> Object;
    static mut PyMethod_Type: ffi::PyTypeObject;
}

#[pyclass(frozen, weakref, module = "hotloop", name = "cython_function_or_method")]
pub struct Function {
    vectorcall: ffi::vectorcallfunc,
    instance: &'static Instance,
    callable: &'static Callable,
    /// The specialisation, if indexing has chosen one.
    chosen: Option<usize>,
    stub: Option<Py<PyAny>>,
    /// Made by the first call, so that importing costs nothing for it.
    plan: OnceLock<Plan>,
}

struct Plan {
    parameters: Parameters,
    variants: Vec<Entry>,
}

/// A variant, with its rows and symbols looked up.
struct Entry {
    thunk: Thunk,
    function: usize,
    variant: &'static Variant,
    /// Each one's offset and shape, and whether it takes `None`.
    arguments: Vec<(usize, &'static Shape, bool)>,
    result: &'static Shape,
    /// How many arguments the code cannot supply itself.
    required: usize,
    has_views: bool,
}

impl Function {
    pub fn create<'py>(
        py: Python<'py>,
        instance: &'static Instance,
        row: u32,
        stub: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, Self>> {
        let callable = &instance.tables.callables[row as usize];
        let function = Bound::new(
            py,
            Self { vectorcall, instance, callable, chosen: None, stub, plan: OnceLock::new() },
        )?;
        static ENABLED: Once = Once::new();
        // SAFETY: every instance holds `vectorcall` there, and `__get__` only prepends `self`.
        ENABLED.call_once(|| unsafe {
            let class = ffi::Py_TYPE(function.as_ptr());
            let offset =
                ptr::from_ref(&function.get().vectorcall).addr() - function.as_ptr().addr();
            (*class).tp_vectorcall_offset = offset as ffi::Py_ssize_t;
            (*class).tp_call = Some(ffi::PyVectorcall_Call);
            *ptr::addr_of_mut!((*class).tp_flags).cast::<c_ulong>() |=
                ffi::Py_TPFLAGS_HAVE_VECTORCALL
                    | ffi::Py_TPFLAGS_METHOD_DESCRIPTOR
                    | ffi::Py_TPFLAGS_IMMUTABLETYPE;
        });
        Ok(function)
    }

    /// Whether it has no parameter but `self`.
    pub fn takes_only_self(&self) -> bool {
        self.callable.parameters.len() == 1
    }

    #[cold]
    fn make_plan(&self, py: Python<'_>) -> PyResult<&Plan> {
        let instance = self.instance;
        let entry = |variant: &'static Variant| {
            let thunk = instance.symbol(py, &instance.tables.thunks[variant.thunk as usize])?;
            let arguments = variant.arguments.iter().zip(&self.callable.parameters);
            let arguments: Vec<_> = arguments
                .map(|(place, parameter)| {
                    (place.offset as usize, instance.shape(place.shape), parameter.accepts_none)
                })
                .collect();
            Ok(Entry {
                // SAFETY: that is the signature of a thunk.
                thunk: unsafe { std::mem::transmute::<usize, Thunk>(thunk) },
                function: instance.address(py, &variant.function)?,
                required: self.callable.parameters.iter().filter(|it| !it.is_optional).count(),
                has_views: arguments.iter().any(|(_, shape, _)| matches!(shape, Shape::View(_))),
                result: instance.shape(variant.result.shape),
                arguments,
                variant,
            })
        };
        let variants = self.callable.variants.iter().map(entry).collect::<PyResult<_>>()?;
        let plan = Plan { parameters: Parameters::new(py, self.callable), variants };
        Ok(self.plan.get_or_init(|| plan))
    }

    /// Null means that the function itself raised.
    #[inline(always)]
    unsafe fn call(&self, py: Python<'_>, values: &[Object], keywords: Object) -> PyResult<Object> {
        let plan = match self.plan.get() {
            Some(plan) => plan,
            None => self.make_plan(py)?,
        };
        let mut matched;
        let mut values = values;
        if !(keywords.is_null()
            && plan.parameters.is_plain
            && values.len() == self.callable.parameters.len())
        {
            let keywords =
                Borrowed::from_ptr_or_opt(py, keywords).map(|names| names.cast_unchecked());
            matched = Matched::default();
            plan.parameters.bind(py, values, keywords, self.stub.as_ref(), &mut matched)?;
            let given = matched.values.iter().take_while(|value| !value.is_null()).count();
            values = &matched.values[..given];
        }
        let entry = match (self.chosen, &*plan.variants) {
            (None, [only]) => only,
            (Some(chosen), all) => &all[chosen],
            (None, all) => &all[fused::choose(py, self.instance, self.callable, values)?],
        };
        let mut frame = Temporary::new(entry.variant.frame_size);
        let frame = frame.address();
        let outcome = self.run(py, entry, values, frame);
        if entry.has_views {
            entry
                .arguments
                .iter()
                .for_each(|(offset, shape, _)| values::release(shape, frame.add(*offset)));
        }
        outcome
    }

    #[inline(always)]
    unsafe fn run(
        &self,
        py: Python<'_>,
        entry: &Entry,
        values: &[Object],
        frame: *mut u8,
    ) -> PyResult<Object> {
        for (position, (&(offset, shape, accepts_none), &value)) in
            entry.arguments.iter().zip(values).enumerate()
        {
            let value = Borrowed::from_ptr(py, value);
            let fits = match shape {
                Shape::Object(_) | Shape::View(_) if value.is_none() => accepts_none,
                Shape::Object(class) => values::is_instance(self.instance, class, &value)?,
                _ => true,
            };
            match shape {
                _ if !fits => return Err(self.wrong_type(position, shape, &value)),
                Shape::Object(_) => frame.add(offset).cast::<Object>().write(value.as_ptr()),
                _ => values::write(self.instance, shape, &value, frame.add(offset))?,
            }
        }
        let given = (values.len() - entry.required) as u32;
        frame.cast::<u32>().write(given << mode::GIVEN_SHIFT | mode::SKIP_OVERRIDE);
        let suspect = (entry.thunk)(frame, entry.function) != 0;
        let result = frame.add(entry.variant.result.offset as usize);
        match entry.result {
            Shape::Object(_) => Ok(result.cast::<Object>().read()),
            _ if suspect && PyErr::occurred(py) => Ok(null_mut()),
            shape => {
                let object = values::read(py, self.instance, shape, result);
                values::release(shape, result);
                object.map(Bound::into_ptr)
            }
        }
    }

    #[cold]
    fn wrong_type(&self, position: usize, shape: &Shape, value: &Bound<'_, PyAny>) -> PyErr {
        let name = &self.callable.parameters[position].name;
        PyTypeError::new_err(match shape {
            Shape::Object(class) if *class != tables::Instance::Any => format!(
                "Argument '{name}' has incorrect type (expected {}, got {})",
                values::class_name(value.py(), self.instance, class),
                values::type_name(value)
            ),
            _ => format!("Argument '{name}' must not be None"),
        })
    }

    fn specialisation<'py>(&self, py: Python<'py>, chosen: usize) -> PyResult<Bound<'py, Self>> {
        let stub = self.stub.as_ref().map(|stub| stub.clone_ref(py));
        Bound::new(py, Self { chosen: Some(chosen), stub, plan: OnceLock::new(), ..*self })
    }

    fn stub<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        Ok(self
            .stub
            .as_ref()
            .ok_or_else(|| PyAttributeError::new_err("a C function has no attributes"))?
            .bind(py))
    }
}

unsafe extern "C" fn vectorcall(
    callable: Object,
    values: *const Object,
    count: usize,
    keywords: Object,
) -> Object {
    let py = Python::assume_attached();
    let function = Borrowed::from_ptr(py, callable).cast_unchecked::<Function>();
    let named = if keywords.is_null() { 0 } else { ffi::PyTuple_GET_SIZE(keywords) };
    let values = match ffi::PyVectorcall_NARGS(count) + named {
        0 => &[],
        total => std::slice::from_raw_parts(values, total as usize),
    };
    let mut was_refused = true;
    let result = guard(null_mut(), || {
        function.get().call(py, values, keywords).inspect(|_| was_refused = false)
    });
    if was_refused {
        function.get().instance.add_traceback(function.get().callable.site);
    }
    result
}

#[pymethods]
impl Function {
    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.call(arguments, keywords)
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        receiver: Bound<'py, PyAny>,
        _class: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if receiver.is_none() {
            return Ok(this.into_any());
        }
        if this.get().callable.variants.len() > 1 {
            let support = this.py().import("hotloop._cython.support")?;
            return support.call_method1("BoundFused", (this, receiver));
        }
        // SAFETY: two live objects.
        unsafe {
            Bound::from_owned_ptr_or_err(this.py(), PyMethod_New(this.as_ptr(), receiver.as_ptr()))
        }
    }

    fn __getattribute__<'py>(
        this: &Bound<'py, Self>,
        name: &Bound<'py, PyString>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, text) = (this.py(), name.to_string_lossy());
        match &this.get().stub {
            Some(stub)
                if matches!(&*text, "__doc__" | "__module__" | "__annotations__" | "__dict__") =>
            {
                stub.bind(py).getattr(name)
            }
            // SAFETY: two live objects.
            _ => unsafe {
                Bound::from_owned_ptr_or_err(
                    py,
                    ffi::PyObject_GenericGetAttr(this.as_ptr(), name.as_ptr()),
                )
            },
        }
    }

    fn __getattr__<'py>(&self, name: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        self.stub(name.py())?.getattr(name)
    }

    fn __setattr__(&self, name: &Bound<'_, PyString>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.stub(name.py())?.setattr(name, value)
    }

    fn __delattr__(&self, name: &Bound<'_, PyString>) -> PyResult<()> {
        self.stub(name.py())?.delattr(name)
    }

    /// Pickles by name.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.stub(py)?.getattr("__qualname__")
    }

    fn __repr__(this: &Bound<'_, Self>) -> String {
        let name = this
            .get()
            .__reduce__(this.py())
            .map_or_else(|_| this.get().callable.name.clone(), |name| name.to_string());
        format!("<cyfunction {name} at {:p}>", this.as_ptr())
    }

    /// `f[double]`, `f["float", "int"]`: one specialisation of a fused function.
    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        if self.callable.dispatch.is_empty() || self.chosen.is_some() {
            return Err(PyTypeError::new_err("Function is not fused"));
        }
        let name = |item: &Bound<'py, PyAny>| match item.getattr("__name__") {
            Ok(name) if item.is_instance_of::<pyo3::types::PyType>() => name.to_string(),
            _ => item.to_string(),
        };
        let key = match index.cast::<PyTuple>() {
            Ok(items) => items.as_slice().iter().map(name).collect::<Vec<_>>().join("|"),
            Err(_) => name(index),
        };
        let chosen = self.callable.variants.iter().position(|variant| variant.key == key);
        self.specialisation(index.py(), chosen.ok_or_else(|| PyKeyError::new_err(key))?)
    }

    #[getter]
    fn __signatures__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        if self.callable.dispatch.is_empty() {
            return Err(PyAttributeError::new_err("__signatures__"));
        }
        let signatures = PyDict::new(py);
        for (at, variant) in self.callable.variants.iter().enumerate() {
            signatures.set_item(&variant.key, self.specialisation(py, at)?)?;
        }
        Ok(signatures)
    }
}

/// The method that overrides the `cpdef` method `name` of `receiver` in Python, or else null.
pub unsafe extern "C" fn find_override(receiver: Object, name: Object) -> Object {
    let py = Python::assume_attached();
    let Some(found) = Bound::from_owned_ptr_or_opt(py, ffi::PyObject_GetAttr(receiver, name))
    else {
        ffi::PyErr_Clear();
        return null_mut();
    };
    let function = match ffi::Py_TYPE(found.as_ptr()) == &raw mut PyMethod_Type {
        true => Bound::from_borrowed_ptr(py, PyMethod_Function(found.as_ptr())),
        false => found.getattr("__func__").unwrap_or_else(|_| found.clone()),
    };
    let is_own = function.cast::<Function>().is_ok_and(|function| {
        let callable = function.get().callable;
        callable.is_c && Borrowed::from_ptr(py, name).cast_unchecked::<PyString>() == *callable.name
    });
    if is_own { null_mut() } else { found.into_ptr() }
}
