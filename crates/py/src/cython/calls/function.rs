//! The function object that Python sees. One type serves all compiled functions.
//!
//! Its *stub* is a Python function with the same signature and no body. That holds the defaults,
//! and answers for `__name__`, `__doc__`, `__code__` and whatever else introspection asks.
//!
//! The same type serves closures, and wraps an interpreted generator or coroutine function whose
//! call has work to do.

use std::ffi::c_ulong;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Once, OnceLock};

use hotloop_driver::cython::tables::Callable;
use pyo3::exceptions::{PyAttributeError, PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple, PyType};
use pyo3::{Borrowed, PyTraverseError, PyVisit, ffi};
use smallvec::SmallVec;

use super::binding::Stub;
use super::generators::GeneratorCall;
use super::methods;
use super::plan::{CallPlan, MAX_UNROLLED};
use crate::cython::abi::{Arguments, Names, Object, Owned, Returned, api, array, guard, or_raise};
use crate::cython::module::Module;
use crate::cython::support;

#[pyclass(frozen, weakref, module = "hotloop", name = "cython_function_or_method")]
#[repr(C)]
pub struct Function {
    /// As Cython's functions do, it starts like a `PyCFunctionObject`, so that C code can read its
    /// flags and call it. These are `m_ml` and `m_self`.
    definition: &'static Definition,
    itself: AtomicPtr<ffi::PyObject>,
    /// The [`EntryPoint`] that Python calls. The first call puts an unrolled one here if it can.
    vectorcall: AtomicPtr<()>,
    body: Body,
    /// Made by the first call, so that importing costs nothing for it.
    plan: OnceLock<Box<CallPlan>>,
}

#[repr(transparent)]
struct Definition(ffi::PyMethodDef);

// SAFETY: it never changes, and points only to what is static.
unsafe impl Sync for Definition {}

static DEFINITION: Definition = Definition(ffi::PyMethodDef {
    ml_name: c"cyfunction".as_ptr(),
    ml_meth: ffi::PyMethodDefPointer {
        // SAFETY: such a function takes the arguments of a vectorcall, with `m_self` first.
        PyCFunctionFastWithKeywords: unsafe {
            std::mem::transmute::<EntryPoint, ffi::PyCFunctionFastWithKeywords>(general)
        },
    },
    ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
    ml_doc: ptr::null(),
});

enum Body {
    Compiled(Compiled, Option<Py<PyFunction>>),
    /// The generator or coroutine function is its own stub.
    Generator(Arc<GeneratorCall>, Py<PyAny>),
    Closure(Closure),
}

/// An inner function, with the variables that it has captured.
struct Closure {
    /// Its code, which takes the environment before the arguments.
    lifted: Py<Function>,
    environment: Py<PyAny>,
    stub: Py<PyFunction>,
}

impl Closure {
    fn call<'py>(&self, arguments: Arguments<'_, 'py>) -> PyResult<Returned<'py>> {
        let (py, lifted, given) = (arguments.py, self.lifted.get(), arguments.values());
        let environment = self.environment.bind_borrowed(py);
        // As one loop with a test, copying so few words does not become a call of `memcpy`.
        let values: SmallVec<[Object; 8]> = (0..given.len() + 1)
            .map(|at| given.get(at.wrapping_sub(1)).map_or(environment, |it| *it))
            .collect();
        let (arguments, plan) = (arguments.with_values(&values), lifted.plan(py)?);
        Ok(match plan.needs_binding(arguments) {
            true => plan.call(arguments, Some(self.stub.bind(py))),
            false => arguments.call(self.lifted.bind(py)),
        })
    }
}

pub extern "C" fn new_closure<'py>(
    lifted: Borrowed<'_, 'py, Function>,
    environment: Object,
    stub: Object,
) -> Returned<'py> {
    guard(lifted.py(), || {
        let closure = Closure {
            lifted: lifted.to_owned().unbind(),
            environment: environment.to_owned().unbind(),
            stub: stub.cast::<PyFunction>()?.to_owned().unbind(),
        };
        Ok(Some(Function::allocate(lifted.py(), Body::Closure(closure))?.into_any()))
    })
}

#[derive(Clone, Copy)]
struct Compiled {
    module: &'static Module,
    callable: &'static Callable,
    /// The specialisation, if indexing has chosen one.
    chosen: Option<usize>,
}

impl Function {
    /// The function for a row of the module's callables.
    pub fn compiled<'py>(
        py: Python<'py>,
        module: &'static Module,
        row: u32,
        stub: Option<Py<PyFunction>>,
    ) -> PyResult<Bound<'py, Self>> {
        let callable = &module.tables.callables[row as usize];
        Self::allocate(py, Body::Compiled(Compiled { module, callable, chosen: None }, stub))
    }

    pub fn generator(function: Owned<'_>, call: Arc<GeneratorCall>) -> PyResult<Bound<'_, Self>> {
        Self::allocate(function.py(), Body::Generator(call, function.unbind()))
    }

    fn allocate(py: Python<'_>, body: Body) -> PyResult<Bound<'_, Self>> {
        let vectorcall = AtomicPtr::new(general as EntryPoint as *mut ());
        let (definition, itself, plan) = (&DEFINITION, AtomicPtr::default(), OnceLock::new());
        let function = Bound::new(py, Self { definition, itself, vectorcall, body, plan })?;
        function.get().itself.store(function.as_ptr(), Ordering::Relaxed);
        let offset = ptr::from_ref(&function.get().vectorcall).addr() - function.as_ptr().addr();
        static ENABLED: Once = Once::new();
        // SAFETY: every instance holds its entry point at this offset. The type may be flagged as a
        // method descriptor, since `__get__` only prepends the receiver to the arguments.
        ENABLED.call_once(|| unsafe {
            let class = function.get_type_ptr();
            (*class).tp_vectorcall_offset = offset as ffi::Py_ssize_t;
            (*class).tp_call = Some(ffi::PyVectorcall_Call);
            *(&raw mut (*class).tp_flags).cast::<c_ulong>() |= ffi::Py_TPFLAGS_HAVE_VECTORCALL
                | ffi::Py_TPFLAGS_METHOD_DESCRIPTOR
                | ffi::Py_TPFLAGS_IMMUTABLETYPE;
        });
        Ok(function)
    }

    /// Its row in the tables, unless it is a closure or wraps a generator function.
    pub fn callable(&self) -> Option<&'static Callable> {
        match self.body {
            Body::Compiled(compiled, _) => Some(compiled.callable),
            Body::Generator(..) | Body::Closure(_) => None,
        }
    }

    fn fused(&self) -> Option<Compiled> {
        match self.body {
            Body::Compiled(compiled, _) if !compiled.callable.dispatch.is_empty() => Some(compiled),
            _ => None,
        }
    }

    /// Its plan, once it has been called, if that has an unrolled path for this many arguments.
    #[inline(always)]
    pub fn plan_for(&self, count: usize) -> Option<&CallPlan> {
        self.plan.get().map(Box::as_ref).filter(|plan| plan.unrolled_count() == Some(count))
    }

    pub fn is_fused(&self) -> bool {
        self.fused().is_some()
    }

    /// A call for which there is no plan: the first of compiled code, or any of another body.
    #[inline(never)]
    fn call_without_plan<'py>(&self, arguments: Arguments<'_, 'py>) -> PyResult<Returned<'py>> {
        let py = arguments.py;
        match &self.body {
            Body::Compiled(..) => Ok(self.plan(py)?.call(arguments, self.compiled_stub(py))),
            Body::Generator(call, function) => call.call(function.bind(py), arguments),
            Body::Closure(closure) => closure.call(arguments),
        }
    }

    #[inline]
    fn plan(&self, py: Python<'_>) -> PyResult<&CallPlan> {
        self.plan.get().map_or_else(|| self.make_plan(py), |plan| Ok(plan))
    }

    #[cold]
    fn make_plan(&self, py: Python<'_>) -> PyResult<&CallPlan> {
        let Body::Compiled(Compiled { module, callable, chosen }, _) = self.body else {
            return Err(PyTypeError::new_err("the function is not machine code"));
        };
        let plan = CallPlan::new(py, module, callable, chosen)?;
        let plan = self.plan.get_or_init(|| plan.into());
        if let Some(count) = plan.unrolled_count() {
            self.vectorcall.store(UNROLLED[count] as *mut (), Ordering::Release);
        }
        Ok(plan)
    }

    #[inline(always)]
    fn compiled_stub<'py>(&self, py: Python<'py>) -> Stub<'_, 'py> {
        match &self.body {
            Body::Compiled(_, stub) => stub.as_ref().map(|stub| stub.bind(py)),
            Body::Generator(..) | Body::Closure(_) => None,
        }
    }

    fn stub(&self) -> Option<&Py<PyAny>> {
        match &self.body {
            Body::Compiled(_, stub) => stub.as_ref().map(Py::as_any),
            Body::Generator(_, function) => Some(function),
            Body::Closure(closure) => Some(closure.stub.as_any()),
        }
    }

    fn require_stub<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        let stub = self.stub().map(|stub| stub.bind(py));
        stub.ok_or_else(|| PyAttributeError::new_err("a C function has no attributes"))
    }

    fn specialisation<'py>(
        &self,
        py: Python<'py>,
        fused: Compiled,
        chosen: usize,
    ) -> PyResult<Bound<'py, Self>> {
        let stub = self.compiled_stub(py).map(|stub| stub.clone().unbind());
        Self::allocate(py, Body::Compiled(Compiled { chosen: Some(chosen), ..fused }, stub))
    }
}

/// The signature that `embedsignature.format=clinic` has put in a method's docstring, and the rest.
fn clinic_parts(doc: &str) -> Option<(&str, &str)> {
    let (head, rest) = doc.split_once("\n--\n\n")?;
    Some((&head[head.find("($")?..], rest))
}

/// A `vectorcallfunc` of a [`Function`].
type EntryPoint = for<'a, 'py> unsafe extern "C" fn(
    Borrowed<'a, 'py, Function>,
    *const Object<'a, 'py>,
    usize,
    Names<'a, 'py>,
) -> Returned<'py>;

const UNROLLED: [EntryPoint; MAX_UNROLLED + 1] = [
    unrolled::<0>,
    unrolled::<1>,
    unrolled::<2>,
    unrolled::<3>,
    unrolled::<4>,
    unrolled::<5>,
    unrolled::<6>,
];

/// # Safety
/// `values`, `count` and `names` are as [`Arguments::from_raw`] needs them.
#[inline(never)]
unsafe extern "C" fn general<'a, 'py>(
    function: Borrowed<'a, 'py, Function>,
    values: *const Object<'a, 'py>,
    count: usize,
    names: Names<'a, 'py>,
) -> Returned<'py> {
    let (py, function) = (function.py(), function.get());
    // SAFETY: the caller follows the vectorcall protocol.
    let arguments = unsafe { Arguments::from_raw(py, values, count, names) };
    guard(py, || match function.plan.get() {
        Some(plan) => Ok(plan.call(arguments, function.compiled_stub(py))),
        None => function.call_without_plan(arguments),
    })
}

/// # Safety
/// As for [`general`], and the function has a plan whose [`CallPlan::unrolled_count`] is `N`.
unsafe extern "C" fn unrolled<'a, 'py, const N: usize>(
    function: Borrowed<'a, 'py, Function>,
    values: *const Object<'a, 'py>,
    count: usize,
    names: Names<'a, 'py>,
) -> Returned<'py> {
    // SAFETY: there is a plan for `N`, and past the first test `values` holds `N` objects.
    unsafe {
        if names.is_some() || count & !ffi::PY_VECTORCALL_ARGUMENTS_OFFSET != N {
            return unrolled_with_binding::<N>(function, values, count, names);
        }
        let plan = function.get().plan.get().unwrap_unchecked();
        match plan.call_unrolled::<N>(function.py(), array(values, N).as_array().unwrap_unchecked())
        {
            Some(result) => result,
            None => general(function, values, N, None),
        }
    }
}

/// # Safety
/// As for [`general`], and the function has a plan whose [`CallPlan::unrolled_count`] is `N`.
#[inline(never)]
unsafe extern "C" fn unrolled_with_binding<'a, 'py, const N: usize>(
    function: Borrowed<'a, 'py, Function>,
    values: *const Object<'a, 'py>,
    count: usize,
    names: Names<'a, 'py>,
) -> Returned<'py> {
    let (py, this) = (function.py(), function.get());
    // SAFETY: there is a plan for `N`, and the caller follows the vectorcall protocol.
    unsafe {
        let (plan, stub) = (this.plan.get().unwrap_unchecked(), this.compiled_stub(py));
        let arguments = |names| Arguments::from_raw(py, values, count, names);
        // Each arm gets its own copy of the code, so a call that only needs defaults skips the rest.
        let result = match names {
            None => plan.bind_and_call_unrolled::<N>(arguments(None), stub),
            Some(_) => plan.bind_and_call_unrolled::<N>(arguments(names), stub),
        };
        result.unwrap_or_else(|| general(function, values, count, names))
    }
}

#[pymethods]
impl Function {
    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Owned<'py>> {
        this.call(arguments, keywords)
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        receiver: Owned<'py>,
        _class: Owned<'py>,
    ) -> PyResult<Owned<'py>> {
        if this.get().is_fused() && !receiver.is_none() {
            return support(this.py())?.call_method1("BoundFused", (this, receiver));
        }
        methods::bind(this.into_any(), &receiver)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        if let Body::Closure(closure) = &self.body {
            visit.call(&closure.environment)?;
        }
        visit.call(self.stub())
    }

    fn __getattribute__<'py>(
        this: &Bound<'py, Self>,
        name: &Bound<'py, PyString>,
    ) -> PyResult<Owned<'py>> {
        let (py, text) = (this.py(), name.to_string_lossy());
        match this.get().stub() {
            Some(stub)
                if matches!(&*text, "__doc__" | "__text_signature__")
                    && let Ok(doc) = stub.bind(py).getattr("__doc__")?.extract::<String>()
                    && let Some((signature, rest)) = clinic_parts(&doc) =>
            {
                let part = if text == "__doc__" { rest } else { signature };
                Ok(Some(part).filter(|part| !part.is_empty()).into_pyobject(py)?)
            }
            // The type has attributes of these names too, so `__getattr__` would not be asked.
            Some(stub)
                if matches!(&*text, "__doc__" | "__module__" | "__annotations__" | "__dict__") =>
            {
                stub.bind(py).getattr(name)
            }
            _ => {
                let (this, name) = (this.as_any().as_borrowed(), name.as_any().as_borrowed());
                or_raise(py, api::PyObject_GenericGetAttr(this, name))
            }
        }
    }

    fn __getattr__<'py>(&self, name: &Bound<'py, PyString>) -> PyResult<Owned<'py>> {
        self.require_stub(name.py())?.getattr(name)
    }

    fn __setattr__(&self, name: &Bound<'_, PyString>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.require_stub(name.py())?.setattr(name, value)
    }

    fn __delattr__(&self, name: &Bound<'_, PyString>) -> PyResult<()> {
        self.require_stub(name.py())?.delattr(name)
    }

    /// Pickles by name.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Owned<'py>> {
        self.require_stub(py)?.getattr("__qualname__")
    }

    fn __repr__(this: &Bound<'_, Self>) -> String {
        let name = match this.get().__reduce__(this.py()) {
            Ok(name) => name.to_string(),
            Err(_) => this.get().callable().map(|it| it.name.clone()).unwrap_or_default(),
        };
        format!("<cyfunction {name} at {:p}>", this.as_ptr())
    }

    /// `f[double]`, `f["float", "int"]`: one specialisation of a fused function.
    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        let fused = self.fused().filter(|fused| fused.chosen.is_none());
        let fused = fused.ok_or_else(|| PyTypeError::new_err("Function is not fused"))?;
        let name = |item: &Bound<'py, PyAny>| match item.getattr("__name__") {
            Ok(name) if item.is_instance_of::<PyType>() => name.to_string(),
            _ => item.to_string(),
        };
        let key = match index.cast::<PyTuple>() {
            Ok(items) => items.as_slice().iter().map(name).collect::<Vec<_>>().join("|"),
            Err(_) => name(index),
        };
        let chosen = fused.callable.variants.iter().position(|variant| variant.key == key);
        self.specialisation(index.py(), fused, chosen.ok_or_else(|| PyKeyError::new_err(key))?)
    }

    #[getter]
    fn __signatures__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let fused = self.fused().ok_or_else(|| PyAttributeError::new_err("__signatures__"))?;
        let signatures = PyDict::new(py);
        for (at, variant) in fused.callable.variants.iter().enumerate() {
            signatures.set_item(&variant.key, self.specialisation(py, fused, at)?)?;
        }
        Ok(signatures)
    }
}
