//! The objects of plain classes as arguments and results.
//!
//! Each is copied into a *reflected* struct for one call. One object has one struct, however it is
//! reached, and that struct gives the same object back. Afterwards the fields that the call assigned
//! are copied to the objects. Work waits in queues, so a long chain of objects needs no deep stack.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use hotloop_driver::function::{
    CallFrame, Container, FieldState, Signature, StructKind, StructType, Type, TypeCode, convert,
    select, word_count,
};
use hotloop_driver::{DType, DTypeKind};
use hotloop_rt::heap::Block;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyString, PyTuple};
use pyo3::{ffi, intern};

use super::helper;
use super::read::{Origins, Reader, no_memory};
use super::structs::{self, Struct, Typed};
use crate::errors::{self, CompileError};

type Object<'py> = Bound<'py, PyAny>;

/// The objects that one call has met, with their structs.
#[derive(Default)]
pub struct Instances<'py> {
    all: RefCell<Vec<(Object<'py>, Struct)>>,
    /// By the address of the object, and by that of the block.
    positions: RefCell<HashMap<u64, usize>>,
    /// How many of `all` have had their attributes read, and how many written.
    read: Cell<usize>,
    written: Cell<usize>,
    is_reading: Cell<bool>,
    is_writing: Cell<bool>,
}

impl<'py> Instances<'py> {
    fn add(&self, object: Object<'py>, copy: Struct) {
        let mut all = self.all.borrow_mut();
        let addresses = [object.as_ptr().addr() as u64, copy.block.word()];
        self.positions.borrow_mut().extend(addresses.map(|address| (address, all.len())));
        all.push((object, copy));
    }

    fn find(&self, address: u64) -> Option<(Object<'py>, Struct)> {
        self.positions.borrow().get(&address).map(|at| self.all.borrow()[*at].clone())
    }

    /// The first pair that `done` has not counted, which it then counts.
    fn next(&self, done: &Cell<usize>) -> Option<(Object<'py>, Struct)> {
        self.all.borrow().get(done.get()).cloned().inspect(|_| done.set(done.get() + 1))
    }
}

impl Drop for Instances<'_> {
    /// Objects may refer to each other in a cycle, which counting alone would never free.
    fn drop(&mut self) {
        for (_, copy) in self.all.get_mut() {
            let layout = copy.ty.layout();
            for (field, words) in layout.positions.iter().enumerate().filter(|_| layout.owners != 0)
            {
                // SAFETY: the call has ended, and zeros say that a field has no value.
                unsafe { copy.store(field, &CallFrame::from_elem(0, words.len())) };
            }
        }
    }
}

/// Whether a number that becomes an integer or a boolean stays the same. Floats may be rounded.
fn is_kept(number: &Object<'_>, ty: &Type) -> PyResult<bool> {
    let Type::Number(dtype) = ty else { return Ok(true) };
    match dtype.kind() {
        DTypeKind::Bool => number.eq(number.is_truthy()?),
        DTypeKind::Signed | DTypeKind::Unsigned => number.rem(1).and_then(|rest| rest.eq(0)),
        DTypeKind::Float | DTypeKind::Complex => Ok(true),
    }
}

/// The names of a reflected struct's fields, as interned strings.
fn attribute_names<'py>(py: Python<'py>, ty: &StructType) -> PyResult<Bound<'py, PyTuple>> {
    Ok(structs::type_object(py, ty)?.getattr(intern!(py, "_names"))?.cast_into()?)
}

/// Refuses an object whose own attribute hides a method, since compiled code calls the class's.
fn check_methods(object: &Object<'_>, ty: &StructType) -> PyResult<()> {
    let py = object.py();
    let methods = structs::type_object(py, ty)?.getattr(intern!(py, "_hideable_methods"))?;
    let methods = methods.cast::<PyFrozenSet>()?;
    if methods.is_empty() {
        return Ok(());
    }
    for (name, _) in object.getattr(intern!(py, "__dict__"))?.cast::<PyDict>()? {
        if methods.contains(&name)? {
            return Err(CompileError::new_err(format!(
                "this {} has an attribute '{name}' that hides its method; annotate '{name}' as a \
                 field, or override it in a subclass",
                ty.name
            )));
        }
    }
    Ok(())
}

impl<'py> Reader<'py> {
    /// Reads an argument for which the host has chosen the type with this code.
    pub fn typed(&mut self, value: &Object<'py>, code: TypeCode) -> PyResult<()> {
        self.read_as(value, &TypeCode::decode(&[code.0])[0])?;
        self.key.push(code.0);
        Ok(())
    }

    /// Appends the words of `object` as a value of type `ty`, with an owner for each array, and no
    /// type code. An inline struct is given as the tuple of its members.
    pub fn read_as(&mut self, object: &Object<'py>, ty: &Type) -> PyResult<()> {
        match ty {
            Type::Number(DType::Float64) if let Ok(float) = object.cast_exact::<PyFloat>() => {
                self.words.push(float.value().to_bits())
            }
            Type::Number(DType::Int64) if object.is_exact_instance_of::<PyInt>() => {
                self.words.push(object.extract::<i64>()? as u64)
            }
            Type::Optional(_) if object.is_none() => {
                self.words.resize(self.words.len() + word_count(ty), 0)
            }
            Type::Optional(inner) => {
                self.words.push(1);
                self.read_as(object, inner)?;
            }
            Type::Tuple(None, items)
                if let Ok(tuple) = object.cast_exact::<PyTuple>()
                    && tuple.len() == items.len() =>
            {
                tuple.iter().zip(&**items).try_for_each(|(item, ty)| self.read_as(&item, ty))?
            }
            Type::Container(Container::List, item)
                if let Ok(list) = object.cast::<PyList>()
                    && !self.origins.made().reflected.has(object) =>
            {
                self.list_of(list, &item[0])?
            }
            Type::Container(Container::Dict, types)
                if let Ok(dict) = object.cast_exact::<PyDict>()
                    && self.is_reading_fields() =>
            {
                self.dict_of(dict, types)?
            }
            Type::Struct(inner) if inner.is_reflected() => self.instance(object, inner)?,
            Type::Struct(inner)
                if inner.kind != StructKind::Shared
                    && let Ok(members) = object.cast::<PyTuple>() =>
            {
                self.members(members, inner)?
            }
            Type::Function(function) => {
                self.words.push(super::function_values::checked_record(object, function)? as u64)
            }
            _ => self.converted(object, ty)?,
        }
        Ok(())
    }

    fn is_reading_fields(&self) -> bool {
        self.origins.instances.get().is_some_and(|all| all.is_reading.get())
    }

    fn members(&mut self, members: &Bound<'py, PyTuple>, ty: &StructType) -> PyResult<()> {
        if ty.kind == StructKind::Inline {
            let member = |(at, ty)| self.read_as(&members.get_item(at)?, ty);
            return ty.types().iter().enumerate().try_for_each(member);
        }
        let Some(object) = members.iter().next() else {
            self.words.push(0);
            return Ok(());
        };
        let block = NonNull::new(object.as_ptr().cast()).and_then(Block::foreign);
        let block = block.ok_or_else(no_memory)?;
        // `collect` gives up this reference.
        object.into_ptr();
        self.words.push(block.word());
        self.origins.made().blocks.push(block);
        Ok(())
    }

    fn converted(&mut self, object: &Object<'py>, ty: &Type) -> PyResult<()> {
        let (codes, words, unowned) =
            (self.key.len(), self.words.len(), self.origins.unowned.len());
        self.read(object.as_borrowed())?;
        self.lend(unowned)?;
        self.origins.made().objects.push(object.clone());
        let found = TypeCode::decode(&self.key[codes..]);
        self.key.truncate(codes);
        if found[0] == *ty {
            return Ok(());
        }
        let signature = Signature { parameters: vec![ty.clone()], result: None };
        if select(slice::from_ref(&signature), &found).is_none() {
            return Err(PyTypeError::new_err(format!("expected {ty}, not {}", found[0])));
        }
        // Python does not convert what a field is given, so a copy must have the same number.
        if self.is_reading_fields() && !is_kept(object, ty)? {
            return Err(PyTypeError::new_err(format!("expected {ty}, not {object}")));
        }
        let mut value: CallFrame = self.words.drain(words..).collect();
        convert(&found, &signature.parameters, &mut value)
            .map_err(|error| errors::to_python(object.py(), *error))?;
        self.words.extend(value);
        Ok(())
    }

    /// Appends the struct for `object`, whose fields [`Self::fill_instances`] fills.
    fn instance(&mut self, object: &Object<'py>, ty: &Arc<StructType>) -> PyResult<()> {
        let instances = self.origins.instances();
        let copy = match instances.find(object.as_ptr().addr() as u64) {
            Some((_, copy)) if copy.ty == *ty => copy,
            None if object.get_type().is(structs::class_of(object.py(), ty)?) => {
                Struct::new(ty).inspect(|copy| instances.add(object.clone(), copy.clone()))?
            }
            Some(_) => {
                let message = format!("one {} is reached with two sets of field types", ty.name);
                return Err(PyTypeError::new_err(message));
            }
            None => {
                let found = object.get_type().name()?;
                return Err(PyTypeError::new_err(format!("expected {}, not {found}", ty.name)));
            }
        };
        self.words.push(copy.block.word());
        self.origins.made();
        Ok(())
    }

    /// Copies the attributes of the objects among the arguments, and of those that they lead to.
    #[cold]
    pub fn fill_instances(&mut self) -> PyResult<()> {
        self.origins.instances().is_reading.set(true);
        while let Some((object, copy)) =
            self.origins.instances().next(&self.origins.instances().read)
        {
            let (py, first) = (object.py(), self.words.len());
            check_methods(&object, &copy.ty)?;
            let fields = attribute_names(py, &copy.ty)?.into_iter().zip(copy.ty.types());
            for (field, (name, ty)) in fields.enumerate() {
                let Some(value) = object.getattr_opt(name.cast::<PyString>()?)? else { continue };
                self.words.push(FieldState::Copied as u64);
                self.read_as(&value, ty).map_err(|error| in_field(py, error, &copy.ty, field))?;
                // SAFETY: the reader holds the value, and no code has the struct yet.
                unsafe { copy.store(field, &self.words[first..]) };
                self.words.truncate(first);
            }
        }
        self.origins.instances().is_reading.set(false);
        Ok(())
    }

    /// Reads an object that the host has just adapted.
    pub fn adapted(&mut self, object: &Object<'py>, typed: &Typed) -> PyResult<()> {
        let (described, value) = (typed.described.bind(object.py()), typed.value.bind(object.py()));
        let code = super::read::nominal_code(object, described, typed.is_fixed)?;
        self.typed(value, code)
    }
}

/// Says in an error which field's value could not be read.
fn in_field(py: Python<'_>, error: PyErr, ty: &StructType, field: usize) -> PyErr {
    let is_about_the_value = error.is_instance_of::<PyTypeError>(py)
        || error.is_instance_of::<PyOverflowError>(py)
        || error.is_instance_of::<CompileError>(py);
    if !is_about_the_value {
        return error;
    }
    let (name, problem) = (&ty.names()[field], error.value(py));
    PyErr::from_type(error.get_type(py), format!("in the field '{name}' of {}: {problem}", ty.name))
}

impl<'py> Origins<'py> {
    fn instances(&self) -> &Instances<'py> {
        self.instances.get_or_init(Box::default)
    }

    /// # Safety
    /// `words` hold a live struct of the type `ty`.
    pub unsafe fn struct_value(
        &self,
        ty: &Arc<StructType>,
        words: &[u64],
    ) -> PyResult<Object<'py>> {
        let py = self.py;
        if !ty.is_mutable() {
            // SAFETY: the caller's promise.
            let members = unsafe { self.members(ty, words) }?;
            return helper(py, "box")?.call1((structs::type_object(py, ty)?, members));
        }
        // SAFETY: the caller's promise.
        match unsafe { Block::share(words[0]) }.map(|block| Struct { block, ty: ty.clone() }) {
            Some(copy) if ty.is_reflected() => self.object_for(copy),
            Some(shared) => structs::wrap(py, shared),
            None => Ok(py.None().into_bound(py)),
        }
    }

    /// The tuple that [`Reader::read_as`] takes for an inline struct, or for a held object.
    ///
    /// # Safety
    /// `words` hold a live struct of the type `ty`.
    unsafe fn members(&self, ty: &StructType, mut words: &[u64]) -> PyResult<Object<'py>> {
        let py = self.py;
        // SAFETY: the caller's promise, which holds for each member. A foreign block has a
        // reference to its object.
        let members: PyResult<Vec<_>> = unsafe {
            if ty.kind == StructKind::Object {
                let held = Block::share(words[0]).and_then(|block| block.object());
                held.iter().map(|it| Ok(Bound::from_borrowed_ptr(py, it.cast().as_ptr()))).collect()
            } else {
                let member = |member: &Type| {
                    let own = words.split_off(..word_count(member)).unwrap_or_default();
                    match member {
                        Type::Struct(inner) if !inner.is_mutable() => self.members(inner, own),
                        _ => self.value(member, own),
                    }
                };
                ty.types().iter().map(member).collect()
            }
        };
        Ok(PyTuple::new(py, members?)?.into_any())
    }

    /// The argument that `copy` was made from, or else a new object with its fields.
    fn object_for(&self, copy: Struct) -> PyResult<Object<'py>> {
        let (py, instances) = (self.py, self.instances());
        if let Some((object, _)) = instances.find(copy.block.word()) {
            return Ok(object);
        }
        let class = structs::class_of(py, &copy.ty)?;
        let object = py.get_type::<PyAny>().call_method1(intern!(py, "__new__"), (class,))?;
        instances.add(object.clone(), copy);
        self.update_instances().map(|()| object)
    }

    /// Copies the fields that the call has assigned to their objects.
    pub fn update_instances(&self) -> PyResult<()> {
        let Some(instances) = self.instances.get().filter(|it| !it.is_writing.replace(true)) else {
            return Ok(());
        };
        let mut pending = std::iter::from_fn(|| instances.next(&instances.written));
        let outcome = pending.try_for_each(|(object, copy)| self.update(&object, &copy));
        instances.is_writing.set(false);
        outcome
    }

    fn update(&self, object: &Object<'py>, copy: &Struct) -> PyResult<()> {
        for (field, ty) in copy.ty.types().iter().enumerate() {
            let words = copy.load(field);
            if words[0] != FieldState::Assigned as u64 {
                continue;
            }
            let name = attribute_names(self.py, &copy.ty)?.get_item(field)?;
            // SAFETY: the struct holds the value, and the three objects are alive. This way of
            // setting an attribute also works for a frozen dataclass.
            unsafe {
                let value = self.value(ty, &words[1..])?;
                if ffi::PyObject_GenericSetAttr(object.as_ptr(), name.as_ptr(), value.as_ptr()) != 0
                {
                    return Err(PyErr::fetch(self.py));
                }
            }
        }
        Ok(())
    }
}
