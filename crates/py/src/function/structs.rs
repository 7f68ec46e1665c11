//! Structs, where they meet the interpreter: their types, and the objects that refer to shared ones.
//!
//! `hotloop._functions.structs` describes each nominal type. [`super::instances`] copies the objects
//! of plain classes.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::sync::Arc;

use hotloop_driver::function::{
    Handle, StructKind, StructType, Type, TypeCode, owner_words, word_count,
};
use hotloop_rt::fork::{Lock, OnceCell};
use hotloop_rt::heap::Block;
use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use super::claims::{self, Claim, Request};
use super::read::{Origins, Reader, collect, no_memory};
use super::{container, helper, types};
use crate::classify::NumPy;
use crate::errors::CompileError;

/// In the order of `hotloop._functions.structs.Kind`.
const KINDS: [StructKind; 5] = [
    StructKind::Shared,
    StructKind::Reflected { is_frozen: false },
    StructKind::Reflected { is_frozen: true },
    StructKind::Inline,
    StructKind::Object,
];

/// The nominal types that are complete, by their handles in ascending order. None is ever freed.
static DEFINED: Lock<Vec<Arc<StructType>>> = Lock::new(Vec::new());

thread_local! {
    /// The types that this thread is defining. Their fields may lead back to them.
    static OPEN: RefCell<Vec<Arc<StructType>>> = const { RefCell::new(Vec::new()) };
}

fn search(defined: &[Arc<StructType>], class: Option<Handle>) -> Result<usize, usize> {
    defined.binary_search_by_key(&class.map(|it| it.0), |ty| ty.class.map(|it| it.0))
}

/// The struct that a type object stands for, if any.
pub fn from_python(described: &Bound<'_, PyAny>) -> PyResult<Option<Type>> {
    let py = described.py();
    let found = helper(py, "struct_type")?.call1((described,))?;
    let Some((canonical, name, kind)) = found.extract::<Option<(Bound<PyAny>, String, usize)>>()?
    else {
        return Ok(None);
    };
    let class = types::handle(&canonical, types::kept_for_ever(py))?;
    let known = DEFINED.with(|all| search(all, Some(class)).ok().map(|at| all[at].clone()));
    let open = || OPEN.with_borrow(|all| all.iter().find(|ty| ty.class == Some(class)).cloned());
    if let Some(ty) = known.or_else(open) {
        // The size of an inline struct is needed for the layout of whatever has it as a field.
        if ty.kind == StructKind::Inline && ty.layout().cells == 0 {
            return Err(CompileError::new_err(format!("the data model of {name} contains itself")));
        }
        return Ok(Some(Type::Struct(ty)));
    }
    let ty = StructType::declare(name, KINDS[kind], class);
    let depth = OPEN.with_borrow_mut(|all| (all.len(), all.push(ty.clone())).0);
    let outcome = fields_of(&canonical).map(|fields| ty.define(fields));
    if depth == 0 || outcome.is_err() {
        let finished = OPEN.with_borrow_mut(|all| all.split_off(depth));
        for ty in finished.into_iter().filter(|_| outcome.is_ok()) {
            DEFINED.with(|all| _ = search(all, ty.class).map_err(|at| all.insert(at, ty)));
        }
    }
    outcome.map(|()| Some(Type::Struct(ty)))
}

fn fields_of(described: &Bound<'_, PyAny>) -> PyResult<Vec<(String, Type)>> {
    let py = described.py();
    let fields = helper(py, "struct_fields")?.call1((described,))?.try_iter()?.map(|field| {
        let (name, ty): (String, Bound<PyAny>) = field?.extract()?;
        Ok((name, types::from_python(&ty, types::kept_for_ever(py))?))
    });
    fields.collect()
}

pub fn type_object<'py>(py: Python<'py>, ty: &StructType) -> PyResult<Bound<'py, PyAny>> {
    let class = ty.class.map(|class| types::object(py, class));
    class.ok_or_else(|| PyTypeError::new_err(format!("{} cannot leave compiled code", ty.name)))
}

/// The class of the objects that stand for a mutable struct.
pub fn class_of<'py>(py: Python<'py>, ty: &StructType) -> PyResult<Bound<'py, PyAny>> {
    type_object(py, ty)?.getattr(intern!(py, "_python_class"))
}

/// One reference to a mutable struct.
#[derive(Clone)]
pub struct Struct {
    pub block: Block,
    pub ty: Arc<StructType>,
}

impl Struct {
    pub fn new(ty: &Arc<StructType>) -> PyResult<Self> {
        let layout = ty.layout();
        let block = Block::cells(layout.cells, layout.words_in_a_cell, layout.owners);
        Ok(Self { block: block.ok_or_else(no_memory)?, ty: ty.clone() })
    }

    /// The words of a field's stored type.
    pub fn load(&self, field: usize) -> SmallVec<[u64; 8]> {
        // SAFETY: the block has this layout.
        let word = |position: &usize| unsafe { *self.block.contents().add(*position) };
        self.ty.layout().positions[field].iter().map(word).collect()
    }

    /// Overwrites the words of a field's stored type.
    ///
    /// # Safety
    /// `words` are a live value of that type, or all zero. Nothing borrows what the field holds.
    pub unsafe fn store(&self, field: usize, words: &[u64]) {
        let layout = self.ty.layout();
        for (position, word) in layout.positions[field].iter().zip(words) {
            let bit = (position % layout.words_in_a_cell) as u32;
            // SAFETY: the block has this layout, and one reference to each of its owners.
            unsafe {
                let old = self.block.contents().add(*position).replace(*word);
                if layout.owners.checked_shr(bit).is_some_and(|rest| rest & 1 != 0) {
                    Block::share(*word).map(Block::into_word);
                    drop(Block::from_word(old));
                }
            }
        }
    }
}

/// The native base class of the objects that refer to a shared struct.
#[derive(Default)]
#[pyclass(frozen, subclass, weakref, module = "hotloop._hotloop")]
pub struct Instance(OnceCell<(Struct, TypeCode)>);

impl Instance {
    fn target(&self) -> PyResult<&(Struct, TypeCode)> {
        let message = "this object refers to no struct; make it by calling its class";
        self.0.get().ok_or_else(|| PyTypeError::new_err(message))
    }

    /// The type code and the word that it has as an argument.
    #[inline]
    pub fn as_argument(&self) -> PyResult<(TypeCode, u64)> {
        self.target().map(|(target, code)| (*code, target.block.word()))
    }

    fn field(&self, field: usize) -> PyResult<(&Struct, &Type)> {
        let target = &self.target()?.0;
        let ty = target.ty.types().get(field);
        Ok((target, ty.ok_or_else(|| PyAttributeError::new_err("there is no such field"))?))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.0));
        Python::try_attach(collect);
    }
}

/// An object for a shared struct.
pub fn wrap(py: Python<'_>, target: Struct) -> PyResult<Bound<'_, PyAny>> {
    let (class, base) = (class_of(py, &target.ty)?, py.get_type::<Instance>());
    let object = base.call_method1(intern!(py, "__new__"), (class,))?;
    let code = TypeCode::intern(&Type::Struct(target.ty.clone()));
    object.cast::<Instance>()?.get().0.get_or_init(|| (target, code));
    Ok(object)
}

/// The descriptor of a field of a `jitclass`. A read runs no Python, and `setter` compiles a write.
#[pyclass(frozen, module = "hotloop._hotloop")]
pub struct FieldDescriptor {
    position: usize,
    setter: Py<PyAny>,
}

#[pymethods]
impl FieldDescriptor {
    #[new]
    fn new(position: usize, setter: Py<PyAny>) -> Self {
        Self { position, setter }
    }

    fn __get__<'py>(
        this: &Bound<'py, Self>,
        instance: &Bound<'py, PyAny>,
        _owner: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if instance.is_none() {
            return Ok(this.clone().into_any());
        }
        instance.cast::<Instance>()?.get()._read(this.py(), this.get().position)
    }

    fn __set__(&self, instance: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.setter.call1(instance.py(), (instance, value)).map(drop)
    }

    fn __delete__(&self, _instance: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(PyAttributeError::new_err("a field of a jitclass cannot be deleted"))
    }
}

#[pymethods]
impl Instance {
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    /// An object for a new struct of this type, whose fields have no values.
    #[staticmethod]
    fn _allocate<'py>(described: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match from_python(described)? {
            Some(Type::Struct(ty)) if ty.kind == StructKind::Shared => {
                wrap(described.py(), Struct::new(&ty)?)
            }
            _ => Err(PyTypeError::new_err(format!("{described} is not a shared struct"))),
        }
    }

    #[getter]
    fn _numba_type_<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        type_object(py, &self.target()?.0.ty)
    }

    /// A number that the objects for one struct share, and no other has while that lives.
    fn _identity(&self) -> PyResult<u64> {
        Ok(self.target()?.0.block.word())
    }

    fn _read<'py>(&self, py: Python<'py>, field: usize) -> PyResult<Bound<'py, PyAny>> {
        let (target, ty) = self.field(field)?;
        // Making an object can run Python code, which may assign to the field.
        let (words, _owners) = container::exclusively(py, true, || {
            let request = || Request::to_read(Type::Struct(target.ty.clone()), target.block.word());
            let is_contended = claims::are_any() && !owner_words(ty).is_empty();
            let _claim = is_contended.then(|| Claim::acquire(py, request())).transpose()?;
            let words = target.load(field);
            let owners = if let Type::Number(_) = ty { Vec::new() } else { owner_words(ty) };
            // SAFETY: the struct has a reference to each of its owners.
            let share = |word: &usize| unsafe { Block::share(words[*word]) };
            let owners: Vec<_> = owners.iter().filter_map(share).collect();
            PyResult::Ok((words, owners))
        })?;
        if target.ty.presence_word(field).is_some_and(|word| words[word] == 0) {
            return Err(PyAttributeError::new_err(target.ty.unset_message(field)));
        }
        // SAFETY: the words are the field's value, whose owners are held.
        unsafe { Origins::new(py, NumPy::get(py)?).value(ty, &words) }
    }

    /// Gives a field its first value.
    fn _initialize(&self, field: usize, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let ((target, ty), py) = (self.field(field)?, value.py());
        let mut reader = Reader::new(py, NumPy::get(py)?);
        reader.read_as(value, ty)?;
        container::exclusively(py, true, || {
            if target.load(field).iter().any(|word| *word != 0) {
                return Err(PyAttributeError::new_err("this field has a value already"));
            }
            // SAFETY: the reader holds the value, and the field holds nothing.
            unsafe { target.store(field, &reader.words[..word_count(ty)]) };
            Ok(())
        })
    }
}

/// What the host makes of an argument whose type it has chosen. [`Reader::read_as`] reads `value`.
#[pyclass(frozen, module = "hotloop._hotloop")]
pub struct Typed {
    pub described: Py<PyAny>,
    pub value: Py<PyAny>,
    /// Whether every object of the argument's class has this type, and is its own `value`.
    pub is_fixed: bool,
}

#[pymethods]
impl Typed {
    #[new]
    fn new(described: Py<PyAny>, value: Py<PyAny>, is_fixed: bool) -> Self {
        Self { described, value, is_fixed }
    }
}
