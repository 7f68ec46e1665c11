//! Makes Python's objects of the words that compiled code returns, raises or prints.
//!
//! The words are only borrowed: an object that needs a block takes its own reference.

#![allow(unsafe_code)]

use std::ptr;

use hotloop_driver::function::{
    ArrayType, Container, Element, Internal, Layout, Type, number, word_count,
};
use hotloop_driver::{DType, NumberValue};
use hotloop_rt::heap::Block;
use hotloop_rt::text::Text;
use numpy::npyffi::{NPY_ORDER, PY_ARRAY_API, flags};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyComplex, PyFloat, PyList, PyRange, PySlice, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, ffi};

use super::read::{Origins, collect};
use super::reflect::list_items;
use super::{callback, container, helper, text, times, types};

type Object<'py> = PyResult<Bound<'py, PyAny>>;

impl<'py> Origins<'py> {
    /// # Safety
    /// `words` hold a live value of the type `ty`.
    #[inline(always)]
    pub unsafe fn value(&self, ty: &Type, words: &[u64]) -> Object<'py> {
        match ty {
            Type::None => Ok(self.py.None().into_bound(self.py)),
            Type::Number(DType::Float64) => {
                Ok(PyFloat::new(self.py, f64::from_bits(words[0])).into_any())
            }
            Type::Number(DType::Int64) => (words[0] as i64).into_bound_py_any(self.py),
            // SAFETY: the caller's promise.
            _ => unsafe { self.rarer_value(ty, words) },
        }
    }

    /// # Safety
    /// `words` hold a live value of each type in turn.
    pub unsafe fn values(
        &self,
        types: &[Type],
        mut words: &[u64],
    ) -> PyResult<Bound<'py, PyTuple>> {
        let values = types.iter().map(|ty| {
            // SAFETY: the caller's promise.
            unsafe { self.value(ty, words.split_off(..word_count(ty)).unwrap_or_default()) }
        });
        PyTuple::new(self.py, values.collect::<PyResult<smallvec::SmallVec<[_; 8]>>>()?)
    }

    /// # Safety
    /// `words` hold `size` live values of the type `item`.
    pub unsafe fn items(&self, item: &Type, size: usize, words: &[u64]) -> Object<'py> {
        let width = word_count(item);
        // SAFETY: the caller's promise.
        let items = (0..size).map(|at| unsafe { self.value(item, &words[at * width..][..width]) });
        Ok(PyList::new(self.py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
    }

    /// # Safety
    /// `words` hold a live value of the type `ty`.
    #[inline(never)]
    unsafe fn rarer_value(&self, ty: &Type, words: &[u64]) -> Object<'py> {
        let py = self.py;
        // SAFETY: the caller's promise, which holds for each part of the value.
        unsafe {
            match ty {
                Type::Number(DType::Bool) => (words[0] as u8 != 0).into_bound_py_any(py),
                Type::Number(dtype @ (DType::Float16 | DType::Float32 | DType::Complex64))
                    if self.is_for_text.get() =>
                {
                    let class = self.numpy.descriptor(py, *dtype)?.getattr("type")?;
                    class.call1((Origins::new(py, self.numpy).value(ty, words)?,))
                }
                Type::Number(dtype) => match number(*dtype, words).value {
                    NumberValue::Signed(x) => x.into_bound_py_any(py),
                    NumberValue::Unsigned(x) => x.into_bound_py_any(py),
                    NumberValue::Float(x) | NumberValue::Huge(x) => x.into_bound_py_any(py),
                    NumberValue::Complex(x, y) => Ok(PyComplex::from_doubles(py, x, y).into_any()),
                },
                Type::IntEnum(it) => types::object(py, it.class).call1((words[0] as i64,)),
                Type::Time(time) => times::scalar(py, *time, words[0]),
                Type::Str => text::new_string(py, &Text::from_words(words)),
                Type::Bytes => Ok(PyBytes::new(py, Text::from_words(words).units()).into_any()),
                Type::Array(array) => self.array(array, words),
                Type::Record(record, _) => {
                    let element = Element::Record(record.clone());
                    let single = ArrayType::new(element, 0, Layout::C);
                    self.array(&single, words)?.call_method0("copy")?.get_item(())
                }
                Type::Tuple(None, items) => Ok(self.values(items, words)?.into_any()),
                Type::Tuple(Some(class), items) => {
                    types::object(py, class.class).call1(self.values(items, words)?)
                }
                Type::Optional(inner) if words[0] as u8 != 0 => self.value(inner, &words[1..]),
                Type::Optional(_) | Type::None => Ok(py.None().into_bound(py)),
                Type::Container(..) => self.container(ty, words[0]),
                Type::Generator(..) => super::iterator::wrap(self, ty, Block::share(words[0])),
                Type::Struct(inner) => self.struct_value(inner, words),
                Type::Function(_) => Ok(super::function_values::object(py, words[0])),
                Type::Range => {
                    let [start, stop, step] = [0, 1, 2].map(|at| words[at] as isize);
                    Ok(PyRange::new_with_step(py, start, stop, step)?.into_any())
                }
                Type::Slice(bounds) => py.get_type::<PySlice>().call1(self.values(bounds, words)?),
                Type::Text(template, arguments) => {
                    let outer = self.is_for_text.replace(true);
                    let values = self.values(arguments, words);
                    self.is_for_text.set(outer);
                    PyString::new(py, &template.to_string()).call_method1("format", values?)
                }
                Type::Internal(Internal::Choice, _) => {
                    self.value(&ty.alternatives()[words[0] as usize], &[])
                }
                Type::Internal(Internal::View(method), dict) => {
                    self.value(&dict[0], words)?.call_method0(*method)
                }
                Type::Internal(Internal::Exception, _) => {
                    let raised =
                        Block::share(words[0]).and_then(|block| callback::raised(py, &block));
                    raised.map(|error| error.into_value(py)).into_bound_py_any(py)
                }
                Type::Internal(Internal::EitherSign, _) => match words[1] as u8 {
                    0 => words[0].into_bound_py_any(py),
                    _ => (words[0] as i64).into_bound_py_any(py),
                },
                Type::Static(value) => types::static_value(py, value),
                Type::Chars(_) | Type::Cells(_) | Type::Internal(..) | Type::Unknown(_) => {
                    Err(PyTypeError::new_err(format!("{ty} cannot leave compiled code")))
                }
            }
        }
    }

    /// # Safety
    /// `word` is null or a live container of the type `ty`, on which no compiled code is running.
    unsafe fn container(&self, ty: &Type, word: u64) -> Object<'py> {
        // SAFETY: the word is a live container of this type.
        let Some(block) = (unsafe { Block::share(word) }) else {
            return Ok(self.py.None().into_bound(self.py));
        };
        if let Some(argument) = self.made.as_ref().and_then(|made| made.reflected.object(&block)) {
            return Ok(argument.clone());
        }
        match ty {
            // SAFETY: the block is such a list, and no compiled code is running on it.
            Type::Container(Container::List, item) => unsafe {
                let (size, words) = list_items(&block, word_count(&item[0]));
                self.items(&item[0], size, words)
            },
            Type::Container(Container::Set, _) => {
                helper(self.py, "container_to_set")?.call1((container::wrap(self.py, ty, block)?,))
            }
            _ => container::wrap(self.py, ty, block),
        }
    }

    /// The argument that the words describe, a buffer's own slice, or else a view that keeps their
    /// memory alive.
    ///
    /// # Safety
    /// `words` hold a live array of the type `ty`.
    unsafe fn array(&self, ty: &ArrayType, words: &[u64]) -> Object<'py> {
        let py = self.py;
        let (data, (shape, strides)) = (words[1], words[2..][..2 * ty.ndim].split_at(ty.ndim));
        let dtype = match &ty.element {
            Element::Number(dtype) => self.numpy.descriptor(py, *dtype)?.into_any(),
            Element::Record(record) => types::object(py, record.dtype),
            Element::Time(time) => times::dtype(py, *time)?,
            Element::Chars(_) => {
                helper(py, "numpy_dtype")?.call1((ty.element.ty().to_string(),))?
            }
        };
        let is_it = |object: &Bound<'py, PyAny>| {
            self.as_array(object).is_some_and(|array| {
                array.data() as u64 == data
                    && array.shape().iter().map(|extent| *extent as u64).eq(shape.iter().copied())
                    && array.strides().iter().map(|step| *step as u64).eq(strides.iter().copied())
                    && array.is_writable() == ty.writable
                    && object.getattr("dtype").and_then(|own| own.eq(&dtype)).unwrap_or(false)
            })
        };
        // SAFETY: the owner is null or alive; a foreign block holds an object, and the caller those
        // of its arguments.
        let base = unsafe {
            match Block::share(words[0]) {
                Some(block) => Some(match block.object() {
                    Some(object) => Bound::from_borrowed_ptr(py, object.as_ptr().cast()),
                    None => capsule(py, block)?,
                }),
                None => {
                    let arguments =
                        self.unowned.iter().map(|at| Bound::from_borrowed_ptr(py, at.1));
                    let holds = |object: &Bound<'py, PyAny>| {
                        let is_in_bytes = || {
                            object.cast::<PyBytes>().is_ok_and(|it| {
                                it.as_bytes()
                                    .as_ptr_range()
                                    .contains(&ptr::without_provenance(data as usize))
                            })
                        };
                        self.as_array(object)
                            .map_or_else(is_in_bytes, |it| it.spans(py, data as usize))
                    };
                    arguments.clone().find(is_it).or_else(|| arguments.into_iter().find(holds))
                }
            }
        };
        if ty.is_buffer() {
            // SAFETY: the caller holds the objects of its arguments.
            let arguments =
                unsafe { self.unowned.iter().map(|at| Bound::from_borrowed_ptr(py, at.1)) };
            let owners = Vec::from_iter(base.iter().cloned().chain(arguments));
            let steps = Vec::from_iter(strides.iter().map(|step| *step as i64));
            let buffer = helper(py, "find_buffer")?.call1((owners, data, shape, steps, &dtype))?;
            if !buffer.is_none() {
                return Ok(buffer);
            }
        }
        if let Some(argument) = base.as_ref().filter(|base| is_it(base))
            && (argument.get_type_ptr() == self.numpy.array_type()
                || !argument.is_instance(&helper(py, "BufferArray")?)?)
        {
            let mut copies = self.made.iter().flat_map(|made| &made.copies);
            return Ok(copies.find(|it| it.1.is(argument)).map_or(argument, |it| &it.0).clone());
        }
        // SAFETY: the calls take over `dtype` and `base`, and only read the extents and strides. The
        // memory lives as long as `base`; without one it is copied while it is still alive.
        unsafe {
            let view = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                self.numpy.array_type(),
                dtype.into_ptr().cast(),
                ty.ndim as _,
                shape.as_ptr().cast_mut().cast(),
                strides.as_ptr().cast_mut().cast(),
                ptr::with_exposed_provenance_mut(data as usize),
                if ty.writable && data != 0 { flags::NPY_ARRAY_WRITEABLE } else { 0 },
                ptr::null_mut(),
            );
            let view = Bound::from_owned_ptr_or_err(py, view)?;
            let Some(base) = base else {
                let array = view.as_ptr().cast();
                let copy = PY_ARRAY_API.PyArray_NewCopy(py, array, NPY_ORDER::NPY_KEEPORDER);
                let copy = Bound::from_owned_ptr_or_err(py, copy)?;
                let lent = self.made.as_ref().and_then(|made| made.lent_copies.as_ref());
                lent.filter(|_| ty.writable).map(|lent| lent.append((view, &copy))).transpose()?;
                return Ok(copy);
            };
            match PY_ARRAY_API.PyArray_SetBaseObject(py, view.as_ptr().cast(), base.into_ptr()) {
                0 => Ok(view),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}

/// An object that holds a reference to a block.
fn capsule(py: Python<'_>, block: Block) -> Object<'_> {
    /// # Safety
    /// The GIL is held, and `capsule` was made below and is being freed.
    unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
        // SAFETY: the GIL is held, and the capsule's pointer is its reference to a block.
        unsafe {
            drop(Block::from_word(ffi::PyCapsule_GetPointer(capsule, ptr::null()).addr() as u64));
            collect(Python::assume_attached());
        }
    }
    let pointer = ptr::with_exposed_provenance_mut(block.word() as usize);
    // SAFETY: the pointer is not null, and a capsule needs no name.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(pointer, ptr::null(), Some(destroy)))
    };
    capsule.inspect(|_| _ = block.into_word())
}
