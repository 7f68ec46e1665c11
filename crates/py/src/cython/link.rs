//! Links a module with the world around it: the functions that its code calls, the objects in its
//! state, and what it cimports from other modules.

use hotloop_driver::cython::tables::{ClassSource, Constant, Slot, Spelling, state};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyImportError, PyModuleNotFoundError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyComplex, PyInt, PyString, PyTuple};

use super::calls::function::Function;
use super::cython_abi;
use super::handle::Handle;
use super::libraries::{Libraries, numpy_function, open_capsule};
use super::module::Module;
use super::{public, support};

/// The address of a function that a module's code calls and does not define.
pub fn external(py: Python<'_>, libraries: &Libraries, name: &str) -> Option<usize> {
    let routine = super::routines::address(name);
    routine.or_else(|| numpy_function(py, name)).or_else(|| libraries.address(name))
}

/// Fills the words of the state that the tables list, and makes the module's classes and enums.
pub fn initialise(py: Python<'_>, module: &'static Module) -> PyResult<()> {
    let builtins = py.import("builtins")?;
    module.set_word(state::INSTANCE, std::ptr::from_ref(module).expose_provenance());
    module.set_word(state::GLOBALS, module.globals.as_ptr().expose_provenance());
    module.set_word(state::BUILTINS, module.builtins.as_ptr().expose_provenance());
    let keep = |object: Bound<'_, PyAny>| object.into_ptr().expose_provenance();
    // The words that need no other module come first, since another module's code may call ours.
    for (offset, slot) in &module.tables.slots {
        let value = match slot {
            Slot::Constant(value) => keep(constant(py, value)?),
            Slot::Builtin(name) => keep(builtins.getattr(name)?),
            Slot::Support(name) => keep(support(py)?.getattr(name)?),
            Slot::Function(row) => keep(Function::compiled(py, module, *row, None)?.into_any()),
            Slot::Object | Slot::Closure(_) => keep(py.None().into_bound(py)),
            Slot::Constructed(symbol) => {
                super::cpp::construct_global(py, module, *offset, symbol)?;
                continue;
            }
            Slot::Shape(row) => std::ptr::from_ref(module.shape(*row)).expose_provenance(),
            Slot::Bits(bits) => *bits as usize,
            Slot::PublicVariable { symbol, offset, size } => {
                public::place_variable(module, symbol, *offset, *size)?
            }
            Slot::Class(_)
            | Slot::Import { .. }
            | Slot::Method { .. }
            | Slot::Trampoline { .. } => {
                continue;
            }
        };
        module.set_word(*offset, value);
    }
    cython_abi::make_trampolines(py, module)?;
    // A module that imports this one back finds its classes and functions already there.
    cython_abi::export_capsules(py, module)?;
    for (class, row) in module.tables.classes.iter().zip(0..) {
        if let ClassSource::Defined(definition) = &class.source {
            let object = &module.class(py, row)?.object;
            if !definition.is_internal {
                module.globals.bind(py).set_item(&class.name, object)?;
            }
        }
    }
    for name in &module.tables.imports {
        // One that is not there is an error only if a slot needs it.
        match py.import(name) {
            Err(error) if !error.is_instance_of::<PyModuleNotFoundError>(py) => return Err(error),
            _ => {}
        }
    }
    for (offset, slot) in &module.tables.slots {
        let value = match slot {
            Slot::Class(row) => module.class(py, *row)?.object.as_ptr().expose_provenance(),
            Slot::Method { class, index } => module.class(py, *class)?.vtable[*index as usize],
            Slot::Import { module: exporter, name, signature, spelling } => {
                let spelling = spelling.map(|row| (&module.tables.spellings[..], row));
                cimport(py, exporter, name, signature, spelling)?
            }
            _ => continue,
        };
        module.set_word(*offset, value);
    }
    for (_, row) in module.tables.classes.iter().zip(0..) {
        module.class(py, row)?;
    }
    public::publish(py, module)?;
    let own_enums = module.tables.enums.iter().zip(0..).filter(|(row, _)| row.module.is_none());
    own_enums.into_iter().try_for_each(|(_, row)| module.bind_enum(py, row))
}

fn constant<'py>(py: Python<'py>, value: &Constant) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Constant::None => py.None().into_bound_py_any(py),
        Constant::Ellipsis => py.Ellipsis().into_bound_py_any(py),
        Constant::Bool(flag) => flag.into_bound_py_any(py),
        Constant::Int(number) => number.into_bound_py_any(py),
        Constant::BigInt(text) => py.get_type::<PyInt>().call1((text, 0)),
        Constant::Float(bits) => f64::from_bits(*bits).into_bound_py_any(py),
        Constant::Complex(real, imaginary) => {
            Ok(PyComplex::from_doubles(py, f64::from_bits(*real), f64::from_bits(*imaginary))
                .into_any())
        }
        Constant::Str(text) => Ok(PyString::intern(py, text).into_any()),
        Constant::CodePoints(points) => {
            let bytes: Vec<u8> = points.iter().flat_map(|point| point.to_le_bytes()).collect();
            PyBytes::new(py, &bytes).call_method1("decode", ("utf-32-le", "surrogatepass"))
        }
        Constant::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Constant::Tuple(items) => {
            let items: Vec<_> =
                items.iter().map(|item| constant(py, item)).collect::<PyResult<_>>()?;
            Ok(PyTuple::new(py, items)?.into_any())
        }
    }
}

/// The runtime's data for a Python module, if hotloop built it.
pub fn module_of(module: &Bound<'_, PyModule>) -> Option<&'static Module> {
    Some(module.dict().get_item("__hotloop__").ok()??.cast::<Handle>().ok()?.get().module)
}

/// The address of a function or variable that another module exports.
fn cimport(
    py: Python<'_>,
    module_name: &str,
    name: &str,
    signature: &str,
    spelling: Option<(&[Spelling], u32)>,
) -> PyResult<usize> {
    let module = py.import(module_name)?;
    let refuse = |reason: &str| {
        PyImportError::new_err(format!("cannot cimport {name} from {module_name}: {reason}"))
    };
    let differs = |found: &str| {
        PyTypeError::new_err(format!(
            "C function or variable {module_name}.{name} has wrong signature (expected \
             {signature}, got {found}); build this module again with the `.pxd` file of that one"
        ))
    };
    if let Some(other) = module_of(&module) {
        return match other.tables.exports.iter().find(|export| export.name == name) {
            Some(export) if export.signature == signature => {
                // Its key in that dict may warn when it is looked up, as SciPy's deprecated ones do.
                if let Some(table) = module.getattr_opt("__pyx_capi__")? {
                    table.contains(name)?;
                }
                other.address(py, &export.address)
            }
            Some(export) => Err(differs(&export.signature)),
            None => Err(refuse("it is not exported; build both modules again")),
        };
    }
    let Some((table, row)) = spelling else {
        return Err(refuse(
            "it is not known how C passes one of its structs, so hotloop must build that module too",
        ));
    };
    let capsule = module.getattr("__pyx_capi__").and_then(|table| table.get_item(name));
    let capsule = capsule.map_err(|_| refuse("it is not exported"))?;
    match open_capsule(&capsule)? {
        (found, address) if Spelling::accepts(table, row, &found) => Ok(address),
        (found, _) => Err(differs(&found)),
    }
}
