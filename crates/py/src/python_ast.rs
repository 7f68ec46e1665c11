//! Builds the objects of Python's `ast` from a [`Tree`], and has Python compile them.

use std::collections::HashMap;

use hotloop_driver::syntax::ast::Constant;
use hotloop_driver::syntax::export::{Instruction, Tree};
use hotloop_driver::syntax::{self, Dialect};
use pyo3::exceptions::{PyRecursionError, PySyntaxError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyComplex, PyDict, PyInt, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::errors::CompileError;
use crate::gil::reattached;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    syntax::set_character_names(|name| {
        let lookup =
            |py: Python<'_>| py.import("unicodedata")?.call_method1("lookup", (name,))?.extract();
        reattached(lookup).ok()
    });
    module.add_function(wrap_pyfunction!(parse_python, module)?)
}

/// What `ast.parse` gives, but from our parser, so that tests can compare the two.
#[pyfunction]
fn parse_python<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
    let mut sources = hotloop_driver::Sources::default();
    let source = sources.add("<text>", text);
    let tree = syntax::parse_module(&sources, source, Dialect::Python)
        .and_then(|body| Tree::new(&body, &sources, source))
        .map_err(|error| CompileError::new_err(error.render(&sources)))?;
    build(py, &tree)
}

/// The code object of a module.
pub fn compile<'py>(py: Python<'py>, tree: &Tree) -> PyResult<Bound<'py, PyAny>> {
    // The garbage collector is paused, since it would walk the growing tree again and again, and
    // the tree has no cycles.
    let collector = py.import("gc")?;
    let was_enabled = collector.call_method0("isenabled")?.is_truthy()?;
    collector.call_method0("disable")?;
    let module = build(py, tree);
    if was_enabled {
        collector.call_method0("enable")?;
    }
    let (module, file) = (module?, &tree.files[0].name);
    let (flags, dont_inherit, optimize) = (0, true, 0);
    let arguments = (module, file, "exec", flags, dont_inherit, optimize);
    match py.import("builtins")?.call_method1("compile", arguments) {
        Ok(code) if tree.files.len() > 1 => restore_files(&code, tree),
        Err(error) if error.is_instance_of::<PySyntaxError>(py) => {
            let error = error.value(py);
            let number = |name| error.getattr(name).and_then(|it| it.extract()).unwrap_or(1u32);
            let column = |name| number(name).saturating_sub(1);
            let message = error.getattr("msg")?.to_string();
            let shown =
                tree.explain(&message, number("lineno"), column("offset"), column("end_offset"));
            Err(CompileError::new_err(shown))
        }
        Err(error) if error.is_instance_of::<PyRecursionError>(py) => {
            Err(CompileError::new_err(format!("{file} is nested too deeply for Python's compiler")))
        }
        // Python checks a few rules of its grammar as rules of the tree.
        Err(error) if error.is_instance_of::<PyValueError>(py) => {
            Err(CompileError::new_err(format!("{file}: {}", error.value(py))))
        }
        outcome => outcome,
    }
}

/// Gives the code of what included files define their own names and line numbers.
fn restore_files<'py>(code: &Bound<'py, PyAny>, tree: &Tree) -> PyResult<Bound<'py, PyAny>> {
    let py = code.py();
    let constants = code.getattr("co_consts")?.try_iter()?.map(|constant| match constant? {
        inner if inner.get_type().is(code.get_type()) => restore_files(&inner, tree),
        other => Ok(other),
    });
    let line: u32 = code.getattr("co_firstlineno")?.extract()?;
    let (file, changes) = (tree.file_at(line), PyDict::new(py));
    changes.set_item("co_consts", PyTuple::new(py, constants.collect::<PyResult<Vec<_>>>()?)?)?;
    changes.set_item("co_filename", &file.name)?;
    changes.set_item("co_firstlineno", line - file.shift)?;
    code.call_method("replace", (), Some(&changes))
}

fn build<'py>(py: Python<'py>, tree: &Tree) -> PyResult<Bound<'py, PyAny>> {
    let ast = py.import("_ast")?;
    let places = [
        intern!(py, "lineno"),
        intern!(py, "col_offset"),
        intern!(py, "end_lineno"),
        intern!(py, "end_col_offset"),
    ];
    let mut classes = HashMap::new();
    let mut stack = Vec::new();
    for instruction in &tree.instructions {
        let value = match *instruction {
            Instruction::Value(ref value) => constant(py, value)?,
            Instruction::List(count) => {
                PyList::new(py, stack.drain(stack.len() - count as usize..))?.into_any()
            }
            Instruction::Node { class: name, fields, position } => {
                let too_new = || {
                    let [line, start, ..] = position.unwrap_or([1; 4]);
                    CompileError::new_err(tree.explain(
                        "this needs a newer Python",
                        line,
                        start,
                        start,
                    ))
                };
                if !classes.contains_key(name) {
                    let class = ast.getattr(name).map_err(|_| too_new())?;
                    classes.insert(name, (class.getattr("_fields")?.len()?, class));
                }
                let (known, class) = &classes[name];
                let mut values = stack.drain(stack.len() - usize::from(fields)..);
                let arguments = PyTuple::new(py, values.by_ref().take(*known))?;
                if values.any(|newer: Bound<'_, PyAny>| newer.is_truthy().unwrap_or(true)) {
                    return Err(too_new());
                }
                let node = class.call1(arguments)?;
                for (place, number) in places.iter().zip(position.into_iter().flatten()) {
                    node.setattr(*place, number)?;
                }
                node
            }
        };
        stack.push(value);
    }
    Ok(stack.pop().expect("a tree ends with its module"))
}

fn constant<'py>(py: Python<'py>, value: &Constant) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Constant::None => Ok(py.None().into_bound(py)),
        Constant::Ellipsis => Ok(py.Ellipsis().into_bound(py)),
        Constant::Bool(flag) => flag.into_bound_py_any(py),
        Constant::Int(number) => number.into_bound_py_any(py),
        Constant::BigInt(digits) => py.get_type::<PyInt>().call1((digits, 0)),
        Constant::Float(number) => number.into_bound_py_any(py),
        Constant::Imaginary(number) => Ok(PyComplex::from_doubles(py, 0.0, *number).into_any()),
        // Python interns these sooner or later. Unless all are from the start, what `marshal` writes
        // depends on the strings that the process happens to have.
        Constant::Str(text)
            if text.chars().nth(1).is_none()
                || text.chars().all(|it| it == '_' || it.is_alphanumeric()) =>
        {
            Ok(PyString::intern(py, text).into_any())
        }
        Constant::Str(text) => Ok(PyString::new(py, text).into_any()),
        Constant::CodePoints(codes) => {
            let bytes: Vec<_> = codes.iter().flat_map(|code| code.to_le_bytes()).collect();
            PyBytes::new(py, &bytes).call_method1("decode", ("utf-32-le", "surrogatepass"))
        }
        Constant::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
    }
}
