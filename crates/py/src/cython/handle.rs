//! `__hotloop__`: how the interpreted code of a module reaches its machine code and its C values.

#![allow(unsafe_code)]

use std::sync::Arc;

use hotloop_driver::cython::tables::Accessor;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple, PyType};

use super::calls::builtin;
use super::calls::function::Function;
use super::calls::generators::{GeneratorCall, TypedParameter};
use super::classes::{self, private::PrivateAccess};
use super::convert::from_python::Null;
use super::convert::{self, to_python};
use super::module::Module;
use super::support;

#[pyclass(frozen, module = "hotloop")]
pub struct Handle {
    pub module: &'static Module,
}

/// `row`, if a table of this length has it.
fn checked_row(row: u32, length: usize) -> PyResult<u32> {
    if (row as usize) < length { Ok(row) } else { Err(PyIndexError::new_err("no such row")) }
}

#[pymethods]
impl Handle {
    /// The decorator that turns a stub into the function of this row.
    fn function(&self, row: u32) -> PyResult<Decorator> {
        Ok(Decorator {
            module: self.module,
            row: checked_row(row, self.module.tables.callables.len())?,
        })
    }

    /// The decorator that converts a generator's arguments. Each parameter is its name, position,
    /// whether it takes a keyword, row of shapes, and whether it accepts `None`.
    #[allow(clippy::type_complexity, reason = "it is a constant of the interpreted code")]
    fn converting(
        &self,
        parameters: Vec<(Py<PyString>, Option<usize>, bool, u32, bool)>,
    ) -> PyResult<Converter> {
        let module = self.module;
        let typed =
            parameters.into_iter().map(|(name, position, takes_keyword, row, accepts_none)| {
                let shape = module.shape(checked_row(row, module.tables.shapes.len())?);
                Ok(TypedParameter { name, position, takes_keyword, shape, accepts_none })
            });
        Ok(Converter(Arc::new(GeneratorCall::Converts(module, typed.collect::<PyResult<_>>()?))))
    }

    /// The decorator for `iterable_coroutine`.
    fn iterable<'py>(&self, function: Bound<'py, PyAny>) -> PyResult<Bound<'py, Function>> {
        let wrapper = support(function.py())?.getattr("IterableCoroutine")?;
        Function::generator(function, GeneratorCall::Wraps(wrapper.unbind()).into())
    }

    /// The decorator for `binding=False`. As in Cython, a fused function still binds.
    fn unbound<'py>(&self, function: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        if function.cast::<Function>().is_ok_and(|function| function.get().is_fused()) {
            return Ok(function);
        }
        let (name, doc) = (function.getattr("__name__")?, function.getattr("__doc__")?);
        builtin::wrap(&function, &self.module.name, name.extract()?, doc.extract().ok())
    }

    /// A function of `hotloop._cython.support`.
    fn support<'py>(&self, name: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        support(name.py())?.getattr(name)
    }

    #[getter]
    fn null(&self) -> Null {
        Null
    }

    /// Runs statements of the top level that were compiled to machine code.
    fn run(&self, py: Python<'_>, row: u32) -> PyResult<()> {
        let row = checked_row(row, self.module.tables.callables.len())?;
        Function::compiled(py, self.module, row, None)?.call0().map(drop)
    }

    /// The metaclass of a `cdef class` statement.
    fn extension(&self, row: u32) -> PyResult<Metaclass> {
        Ok(Metaclass { module: self.module, row: checked_row(row, self.module.classes.len())? })
    }

    /// The type object of a `cdef class`.
    fn r#type(&self, py: Python<'_>, row: u32) -> PyResult<Py<PyType>> {
        Ok(self
            .module
            .class(py, checked_row(row, self.module.classes.len())?)?
            .object
            .clone_ref(py))
    }

    /// Runs a `cpdef enum` statement.
    fn enumeration(&self, py: Python<'_>, row: u32) -> PyResult<()> {
        self.module.bind_enum(py, checked_row(row, self.module.enums.len())?)
    }

    /// Moves what `import *` has left in the module's dictionary to the C globals of those names.
    fn assign_imported(&self, setters: &Bound<'_, PyDict>) -> PyResult<()> {
        let globals = self.module.globals.bind(setters.py());
        for (name, setter) in setters {
            if let Some(value) = globals.get_item(&name)? {
                globals.del_item(name)?;
                setter.call1((value,))?;
            }
        }
        Ok(())
    }

    /// Registers a Python function that machine code calls, such as a lambda in a typed function.
    fn closure(&self, number: u32, function: Py<PyAny>) -> PyResult<()> {
        let offset =
            self.module.closures[checked_row(number, self.module.closures.len())? as usize];
        self.module.set_word(offset, function.into_ptr().expose_provenance());
        Ok(())
    }

    /// Gives access to the private fields and `cdef` methods of an object.
    fn private(&self, object: Py<PyAny>) -> PrivateAccess {
        PrivateAccess { object }
    }

    /// The builtin `map`, which a global of the module cannot hide.
    #[getter]
    fn map<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("builtins")?.getattr("map")
    }

    /// `__debug__` in this process.
    #[getter]
    fn debug<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("builtins")?.getattr("__debug__")
    }

    /// A callable for each C function, variable and conversion that the interpreted code uses.
    #[getter]
    fn c<'py>(&self, py: Python<'py>) -> PyResult<&'static Py<PyTuple>> {
        let module = self.module;
        let make = |accessor: &'static Accessor| match accessor {
            Accessor::Call(row) => Ok(Function::compiled(py, module, *row, None)?.into_any()),
            _ => Ok(Bound::new(py, Variable { module, accessor })?.into_any()),
        };
        let all = || {
            let accessors: Vec<_> =
                module.tables.accessors.iter().map(make).collect::<PyResult<_>>()?;
            Ok(PyTuple::new(py, accessors)?.unbind())
        };
        PyOnceLock::get_or_try_init(&module.accessors, py, all)
    }
}

#[pyclass(frozen, module = "hotloop")]
struct Decorator {
    module: &'static Module,
    row: u32,
}

#[pymethods]
impl Decorator {
    fn __call__<'py>(&self, stub: Bound<'py, PyFunction>) -> PyResult<Bound<'py, Function>> {
        Function::compiled(stub.py(), self.module, self.row, Some(stub.unbind()))
    }
}

#[pyclass(frozen, module = "hotloop")]
struct Converter(Arc<GeneratorCall>);

#[pymethods]
impl Converter {
    fn __call__<'py>(&self, function: Bound<'py, PyAny>) -> PyResult<Bound<'py, Function>> {
        Function::generator(function, self.0.clone())
    }
}

#[pyclass(frozen, module = "hotloop")]
struct Metaclass {
    module: &'static Module,
    row: u32,
}

#[pymethods]
impl Metaclass {
    #[pyo3(signature = (_name, mixins, namespace, doc=None))]
    fn __call__(
        &self,
        _name: &str,
        mixins: &Bound<'_, PyTuple>,
        namespace: &Bound<'_, PyDict>,
        doc: Option<Py<PyAny>>,
    ) -> PyResult<Py<PyType>> {
        let class = self.module.class(namespace.py(), self.row)?;
        classes::body::complete(class, mixins, namespace, doc)?;
        Ok(class.object.clone_ref(namespace.py()))
    }
}

/// Reads or writes a C global, or converts a value as a C variable would.
#[pyclass(frozen, module = "hotloop")]
struct Variable {
    module: &'static Module,
    accessor: &'static Accessor,
}

#[pymethods]
impl Variable {
    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (py, module) = (arguments.py(), self.module);
        let place = |address| module.address(py, address).map(|address| address as *mut u8);
        // SAFETY: the tables give the address and the shape of each variable, which owns its value.
        unsafe {
            match self.accessor {
                Accessor::Get(address, shape) => {
                    to_python::read(py, module, module.shape(*shape), place(address)?)
                }
                Accessor::Set(address, shape) => {
                    let value = arguments.get_item(0)?;
                    convert::assign(module, module.shape(*shape), &value, place(address)?)?;
                    Ok(value)
                }
                Accessor::Convert(shape) => {
                    convert::round_trip(module, module.shape(*shape), &arguments.get_item(0)?)
                }
                Accessor::Call(_) => Err(PyIndexError::new_err("no such variable")),
            }
        }
    }
}
