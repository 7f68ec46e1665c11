//! Reads Python's values into their type codes and the words that compiled code takes.
//!
//! Arrays, numbers and tuples of them are read from their C structs, with no allocation. The words
//! are good while the reader and the objects that it read are alive.

#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell};
use std::ptr::NonNull;
use std::sync::Arc;

use hotloop_driver::function::{
    CallFrame, Exporter, Layout, Type, TypeCode, literals, number_words,
};
use hotloop_driver::limits::MAX_ARGUMENT_NESTING;
use hotloop_driver::{Argument, DType};
use hotloop_rt::heap::{self, Block};
use numpy::npyffi::{self, NpyTypes};
use pyo3::exceptions::{PyMemoryError, PyRecursionError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyDict, PyFloat, PyInt, PyList, PyMemoryView, PyRange, PySet, PySlice, PyTuple, PyType,
};
use pyo3::{Borrowed, ffi};
use smallvec::SmallVec;

use super::container::Container;
use super::dispatcher::Dispatcher;
use super::instances::Instances;
use super::iterator::Creator;
use super::reflect::Reflections;
use super::structs::{Instance, Typed};
use super::{helper, text, times, types};
use crate::classify::{self, NumPy};
use crate::errors;
use crate::numpy_layout::{self, NdArray, RawTime};

pub struct Reader<'py> {
    pub key: SmallVec<[u32; 32]>,
    pub words: CallFrame,
    pub origins: Origins<'py>,
    depth: usize,
}

/// The objects that words were read from.
pub struct Origins<'py> {
    pub py: Python<'py>,
    pub numpy: &'static NumPy,
    /// The arrays, records and texts that are passed without an owning block, each with the
    /// position of its null owner word.
    pub unowned: SmallVec<[(usize, *mut ffi::PyObject); 12]>,
    pub made: Option<Box<Made<'py>>>,
    pub instances: OnceCell<Box<Instances<'py>>>,
    /// Whether the objects that are being made will be formatted. A narrow float must then be
    /// NumPy's, since Python's would show the digits of a double.
    pub is_for_text: Cell<bool>,
}

/// What had to be made for unusual arguments.
#[derive(Default)]
pub struct Made<'py> {
    pub objects: Vec<Bound<'py, PyAny>>,
    pub blocks: Vec<Block>,
    /// Arrays in a form that compiled code cannot use, each with the copy that stands for it.
    pub copies: Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    /// If so, it gets each writable array that has no owner, with the copy that Python is given.
    pub lent_copies: Option<Bound<'py, PyList>>,
    pub reflected: Reflections<'py>,
    /// What the generators in the call's result need.
    pub creator: Option<Arc<Creator>>,
}

impl<'py> Origins<'py> {
    #[inline(always)]
    pub fn new(py: Python<'py>, numpy: &'static NumPy) -> Self {
        let (instances, is_for_text) = Default::default();
        Self { py, numpy, unowned: SmallVec::new(), made: None, instances, is_for_text }
    }

    pub fn made(&mut self) -> &mut Made<'py> {
        self.made.get_or_insert_default()
    }

    /// `object`, if it is an array.
    pub fn as_array<'a>(&self, object: &'a Bound<'py, PyAny>) -> Option<NdArray<'a>> {
        // SAFETY: the object and the type are alive, and the object is read only if it is an array.
        unsafe {
            (ffi::PyObject_TypeCheck(object.as_ptr(), self.numpy.array_type()) != 0)
                .then(|| NdArray::from_ptr(object.as_ptr()))
        }
    }
}

impl Drop for Origins<'_> {
    #[inline]
    fn drop(&mut self) {
        self.made = None;
        self.instances.take();
        collect(self.py);
    }
}

/// Drops the references to Python objects that dead foreign blocks still hold. See `heap::collect`.
#[inline]
pub fn collect(_py: Python<'_>) {
    // SAFETY: the GIL is held, and every foreign block was given one reference to its object.
    heap::collect(|object| unsafe { ffi::Py_DecRef(object.as_ptr().cast()) });
}

pub fn no_memory() -> PyErr {
    PyMemoryError::new_err("there is no room for an argument of a compiled function")
}

impl<'py> Reader<'py> {
    /// It cannot fail, so that it is built in place and not moved out of a `Result`.
    #[inline(always)]
    pub fn new(py: Python<'py>, numpy: &'static NumPy) -> Self {
        Self {
            key: SmallVec::new(),
            words: CallFrame::new(),
            origins: Origins::new(py, numpy),
            depth: 0,
        }
    }

    #[inline(always)]
    pub fn read(&mut self, object: Borrowed<'_, 'py, PyAny>) -> PyResult<()> {
        if object.get_type_ptr() == self.origins.numpy.array_type() {
            // SAFETY: it is an array.
            return self.array(&object, unsafe { NdArray::from_ptr(object.as_ptr()) });
        }
        if let Ok(float) = object.cast_exact::<PyFloat>() {
            self.push(TypeCode::number(DType::Float64), float.value().to_bits());
            return Ok(());
        }
        if object.is_exact_instance_of::<PyInt>() {
            let mut overflow = 0;
            // SAFETY: the object is an `int`, for which this cannot fail.
            let value =
                unsafe { ffi::PyLong_AsLongLongAndOverflow(object.as_ptr(), &mut overflow) };
            if overflow == 0 {
                self.push(TypeCode::number(DType::Int64), value as u64);
                return Ok(());
            }
        }
        self.read_rarer(object)
    }

    #[inline(always)]
    pub fn push(&mut self, code: TypeCode, word: u64) {
        self.key.push(code.0);
        self.words.push(word);
    }

    #[inline(never)]
    fn read_rarer(&mut self, object: Borrowed<'_, 'py, PyAny>) -> PyResult<()> {
        let py = object.py();
        if object.is_none() {
            self.key.push(TypeCode::NONE.0);
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            let class = object.get_type();
            if !object.is_exact_instance_of::<PyTuple>()
                && class.hasattr(pyo3::intern!(py, "_fields"))?
            {
                self.key.push(TypeCode::NAMED_TUPLE.0);
                self.other(&class)?;
            }
            self.tuple(tuple.iter_borrowed())?;
        } else if let Some((units, width)) = text::units_of(&object)? {
            let is_bytes = object.is_instance_of::<pyo3::types::PyBytes>();
            self.origins.unowned.push((self.words.len(), object.as_ptr()));
            self.push(if is_bytes { TypeCode::BYTES } else { TypeCode::STR }, 0);
            let words = [units.as_ptr().expose_provenance(), units.len() >> width.ilog2(), width];
            self.words.extend(words.map(|word| word as u64));
        } else if let Ok(list) = object.cast::<PyList>() {
            self.nested(|reader| reader.list(&list))?;
        } else if let Some(array) = self.origins.as_array(&object) {
            if classify::is_masked(&object) {
                return Err(PyTypeError::new_err(
                    "a compiled function cannot carry the mask of a masked array; pass \
                     a.filled(value), or a.data and a.mask",
                ));
            }
            self.array(&object, array)?;
        } else if let Ok(container) = object.cast::<Container>() {
            let contents = container.get().contents()?;
            self.push(contents.code, contents.block.word());
        } else if let Ok(instance) = object.cast::<Instance>() {
            let (code, word) = instance.get().as_argument()?;
            self.push(code, word);
        } else if let Some((code, value)) = enum_member(&object)? {
            self.push(code, value as u64);
        } else if !self.number(object)? {
            self.read_rarest(&object)?;
        }
        Ok(())
    }

    fn number(&mut self, object: Borrowed<'_, 'py, PyAny>) -> PyResult<bool> {
        let mut found = None;
        self.origins.numpy.classify(object, |argument| found = Some(argument));
        let Some(Argument::Number(number)) = found else { return Ok(false) };
        let words = number_words(number, number.dtype);
        let words = words.map_err(|error| errors::to_python(object.py(), *error))?;
        self.key.push(TypeCode::number(number.dtype).0);
        self.words.extend_from_slice(&words[..number.dtype.part_count()]);
        Ok(true)
    }

    fn read_rarest(&mut self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        let bounds = || ["start", "stop", "step"].map(|name| object.getattr(name));
        // SAFETY: NumPy has been imported, and both are alive.
        let is_void = unsafe {
            let void = npyffi::get_type_object(object.py(), NpyTypes::PyVoidArrType_Type);
            ffi::PyObject_TypeCheck(object.as_ptr(), void) != 0
        };
        if is_void {
            let mut code = element_code(&object.getattr("dtype")?)?;
            if !object.getattr("flags")?.getattr("writeable")?.is_truthy()?
                && let [Type::Record(record, _)] = &TypeCode::decode(&[code.0])[..]
            {
                code = TypeCode::intern(&Type::Record(record.clone(), false));
            }
            self.origins.unowned.push((self.words.len(), object.as_ptr()));
            self.push(code, 0);
            // SAFETY: it is a structured scalar.
            self.words.push(unsafe { numpy_layout::record_data(object.as_ptr()) } as u64);
        } else if let Some((raw, count)) = RawTime::of_scalar(object) {
            let code = times::time_type(raw).map(TypeCode::time);
            self.push(code.map_or_else(|| element_code(&object.getattr("dtype")?), Ok)?, count);
        } else if object.is_instance_of::<PyRange>() {
            self.key.push(TypeCode::RANGE.0);
            for bound in bounds() {
                self.words.push(bound?.extract::<i64>()? as u64);
            }
        } else if object.is_instance_of::<PySlice>() {
            self.key.push(TypeCode::SLICE.0);
            for bound in bounds() {
                match bound?.extract::<Option<i64>>()? {
                    Some(bound) => self.push(TypeCode::number(DType::Int64), bound as u64),
                    None => self.key.push(TypeCode::NONE.0),
                }
            }
        } else if object.is_instance_of::<PySet>() {
            self.set(object)?;
        } else {
            self.other(object)?;
        }
        Ok(())
    }

    /// A buffer, a random generator, or a value that the code is compiled for, like a function.
    fn other(&mut self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        static STATICS: TypeCodes = TypeCodes::new();
        if let Ok(function) = object.cast::<Dispatcher>() {
            self.key.push(Dispatcher::type_code(function).0);
            return Ok(());
        } else if let Some(code) = STATICS.get(object)? {
            self.key.push(code.0);
            return Ok(());
        }
        if let Some(code) = FIXED_CLASSES.get(&object.get_type())? {
            return self.typed(object, code);
        }
        let adapted = helper(object.py(), "adapt")?.call1((object,))?;
        match self.origins.as_array(&adapted) {
            None if let Ok(typed) = adapted.cast::<Typed>() => self.adapted(object, typed.get())?,
            Some(array) => {
                let first = self.key.len();
                self.array(&adapted, array)?;
                // An object that offers NumPy an array is taken to have its operators.
                if !object.hasattr("__array__")? {
                    let is_view = object.is_instance_of::<PyMemoryView>();
                    let exporter = if is_view { Exporter::MemoryView } else { Exporter::Sequence };
                    self.key[first] = TypeCode(self.key[first]).exported_by(exporter).0;
                }
            }
            None if adapted.is_instance_of::<PyTuple>() => self.read(adapted.as_borrowed())?,
            None => self.key.push(STATICS.add(object, &adapted)?.0),
        }
        self.origins.made().objects.push(adapted);
        Ok(())
    }

    pub fn tuple<'a>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = Borrowed<'a, 'py, PyAny>>,
    ) -> PyResult<()> {
        self.key.push(TypeCode::tuple(items.len()).0);
        self.nested(|reader| items.try_for_each(|item| reader.read(item)))
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> PyResult<()>) -> PyResult<()> {
        if self.depth == MAX_ARGUMENT_NESTING {
            return Err(PyRecursionError::new_err("an argument's tuples or lists nest too deeply"));
        }
        self.depth += 1;
        read(self).inspect(|()| self.depth -= 1)
    }

    #[inline(always)]
    fn array(&mut self, object: &Bound<'py, PyAny>, array: NdArray) -> PyResult<()> {
        match array.dtype() {
            Some(dtype) if !array.is_swapped() && array.is_aligned() => {
                self.push_array(object, array, TypeCode::number(dtype));
                Ok(())
            }
            _ => self.unusual_array(object, array),
        }
    }

    #[inline(always)]
    fn push_array(&mut self, object: &Bound<'py, PyAny>, array: NdArray, of: TypeCode) {
        let layout = if array.is_c_contiguous() {
            Layout::C
        } else if array.is_f_contiguous() {
            Layout::F
        } else {
            Layout::Any
        };
        self.origins.unowned.push((self.words.len(), object.as_ptr()));
        self.push(TypeCode::array(array.shape().len(), layout, array.is_writable()), 0);
        self.push(of, array.data() as u64);
        // Word by word, since there are too few to be worth a call of `memcpy`.
        array.shape().iter().for_each(|extent| self.words.push(*extent as u64));
        array.strides().iter().for_each(|stride| self.words.push(*stride as u64));
    }

    /// An array of times, strings or records, or one that is misaligned or big-endian.
    #[cold]
    #[inline(never)]
    fn unusual_array(&mut self, object: &Bound<'py, PyAny>, array: NdArray) -> PyResult<()> {
        let time = array.time(object.py()).and_then(times::time_type);
        if let Some(time) = time.filter(|_| !array.is_swapped()) {
            self.push_array(object, array, TypeCode::time(time));
            return Ok(());
        }
        let copies = &mut self.origins.made().copies;
        let native = match copies.iter().find(|known| known.0.is(object)) {
            Some((_, copy)) => copy.clone(),
            None => {
                let native = helper(object.py(), "native")?.call1((object,))?;
                if !native.is(object) {
                    copies.push((object.clone(), native.clone()));
                }
                native
            }
        };
        let element = element_code(&native.getattr(pyo3::intern!(object.py(), "dtype"))?)?;
        let array = self.origins.as_array(&native);
        self.push_array(
            &native,
            array.ok_or_else(|| PyTypeError::new_err("not an array"))?,
            element,
        );
        Ok(())
    }

    /// Makes each text that has been read a view of the memory of constants.
    pub fn make_texts_constant(&mut self) -> PyResult<()> {
        for &(word, object) in &self.origins.unowned {
            // SAFETY: what has been read is alive.
            let object = unsafe { Borrowed::from_ptr(self.origins.py, object) };
            if let Some((units, _)) = text::units_of(&object)? {
                self.words[word + 1] = literals::address_of(units);
            }
        }
        Ok(())
    }

    /// Gives an owning block to each of the `unowned` objects after the first `skipped`,
    /// so that compiled code can keep them beyond the call.
    pub fn lend(&mut self, skipped: usize) -> PyResult<()> {
        for (word, object) in self.origins.unowned.drain(skipped..) {
            let block =
                NonNull::new(object.cast()).and_then(Block::foreign).ok_or_else(no_memory)?;
            // SAFETY: the object is alive. `collect` gives up this reference.
            unsafe { ffi::Py_IncRef(object) };
            self.words[word] = block.word();
            self.origins.made.get_or_insert_default().blocks.push(block);
        }
        Ok(())
    }
}

/// The classes whose instances all have one type.
static FIXED_CLASSES: TypeCodes = TypeCodes::new();

/// The code of the type that the host has chosen for `object`.
pub fn nominal_code(
    object: &Bound<'_, PyAny>,
    described: &Bound<'_, PyAny>,
    is_fixed: bool,
) -> PyResult<TypeCode> {
    static NOMINAL: TypeCodes = TypeCodes::new();
    match NOMINAL.get(described)? {
        _ if is_fixed => FIXED_CLASSES.add(&object.get_type(), described),
        Some(code) => Ok(code),
        None => NOMINAL.add(described, described),
    }
}

/// The type and the value of an `int` whose class has a metaclass, as that of an `IntEnum` has.
fn enum_member(object: &Bound<'_, PyAny>) -> PyResult<Option<(TypeCode, i64)>> {
    static ENUMS: TypeCodes = TypeCodes::new();
    if !object.is_instance_of::<PyInt>() || object.get_type().is_exact_instance_of::<PyType>() {
        return Ok(None);
    }
    let (class, Ok(value)) = (object.get_type(), object.extract()) else { return Ok(None) };
    let code = match ENUMS.get(&class)? {
        Some(code) => code,
        None => ENUMS.add(&class, &helper(object.py(), "integer_type")?.call1((&class,))?)?,
    };
    Ok(Some((code, value)))
}

fn element_code(dtype: &Bound<'_, PyAny>) -> PyResult<TypeCode> {
    static ELEMENTS: TypeCodes = TypeCodes::new();
    match ELEMENTS.get(dtype)? {
        Some(code) => Ok(code),
        None => ELEMENTS.add(dtype, &helper(dtype.py(), "element_type")?.call1((dtype,))?),
    }
}

/// A cache of type codes by the address of an object. It holds a reference to each, so that no
/// other object can get the same address.
struct TypeCodes(PyOnceLock<Py<PyDict>>);

impl TypeCodes {
    const CAPACITY: usize = 4096;

    const fn new() -> Self {
        Self(PyOnceLock::new())
    }

    fn entries<'py>(&self, py: Python<'py>) -> &Bound<'py, PyDict> {
        self.0.get_or_init(py, || PyDict::new(py).unbind()).bind(py)
    }

    fn get(&self, object: &Bound<'_, PyAny>) -> PyResult<Option<TypeCode>> {
        let entry = self.entries(object.py()).get_item(object.as_ptr().addr())?;
        entry.map(|entry| Ok(TypeCode(entry.extract::<(u32, Bound<PyAny>)>()?.0))).transpose()
    }

    fn add(&self, object: &Bound<'_, PyAny>, described: &Bound<'_, PyAny>) -> PyResult<TypeCode> {
        let (code, entries) = (types::type_code(described)?, self.entries(object.py()));
        if entries.len() == Self::CAPACITY {
            entries.clear();
        }
        entries.set_item(object.as_ptr().addr(), (code.0, object)).map(|()| code)
    }
}
