//! `cdef class`: a heap type that is made from a row of the tables.
//!
//! [`types`] makes the type before any of the module's code runs, with its fields and the slots for
//! [`construction`] and [`destruction`]. Its statement later runs the body like any class's, and
//! [`body`] moves the result into the type. So Python itself fills the slots of special methods.
//! [`slots`] then replaces some with quicker ones, and [`operators`] replaces those of the binary
//! operators, whose rules in Cython are not Python's.

#![allow(unsafe_code)]

pub mod body;
mod buffers;
mod construction;
mod destruction;
mod fields;
mod operators;
mod pickling;
pub mod private;
mod properties;
mod slots;
mod types;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::cpp::CppField;
use hotloop_driver::cython::tables::{ClassDefinition, Field, Shape};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::module::Module;
pub use construction::{allocate, has_base_vtable};

/// A row of a module's classes, made or imported.
pub struct Class {
    pub object: Py<PyType>,
    /// `None` for a type that is written in C, or that Cython built.
    pub info: Option<&'static ClassInfo>,
    pub vtable: &'static [usize],
}

/// A list of methods ends at a null name. The mark after that tells ours from the list of a subclass
/// that Cython built.
const NO_METHODS: [usize; 4] = [0, usize::from_le_bytes(*b"hotloop\xFF"), 0, 0];

/// What the slots know of a `cdef class`. The type's `tp_methods` points to it.
#[repr(C)]
pub struct ClassInfo {
    /// The empty list of methods that Python expects there: [`NO_METHODS`].
    no_methods: [usize; 4],
    module: &'static Module,
    definition: &'static ClassDefinition,
    /// The base, if that is a `cdef class` of ours too.
    base: Option<&'static ClassInfo>,
    /// The nearest ancestor that is not one of ours, which is usually `object`.
    foreign_base: Py<PyType>,
    /// The nearest of ours among the ancestors of that. Classes that Cython built can lie between
    /// ours, and cut them into *layers*, each of which sees to its own fields and hooks.
    lower: Option<&'static ClassInfo>,
    /// The number of layers below this class's.
    layer: usize,
    vtable: &'static [usize],
    /// The offsets of the fields that hold objects, and of those that hold memoryviews. Both
    /// include those inherited within the layer.
    object_fields: Vec<usize>,
    view_fields: Vec<usize>,
    /// These include inherited fields too.
    cpp_fields: Vec<CppField>,
    /// These are set when the class's body has run.
    hooks: OnceLock<Hooks>,
    special_methods: OnceLock<slots::SpecialMethods>,
    operators: OnceLock<operators::Operators>,
    pickler: OnceLock<Py<pickling::Pickler>>,
    /// Whether destroying an instance of exactly this class only runs its `__dealloc__` methods, and
    /// frees its memory.
    has_trivial_destructor: AtomicBool,
    /// Null, or the memory of such an instance, which is kept for the next.
    free_instance: AtomicPtr<ffi::PyObject>,
}

/// The special methods of Cython's that Python has no slot for.
struct Hooks {
    cinit: Option<Py<PyAny>>,
    /// A `__cinit__` whose only parameter is `self` is not given the constructor's arguments.
    cinit_takes_arguments: bool,
    dealloc: Option<Py<PyAny>>,
    get_buffer: Option<Py<PyAny>>,
    release_buffer: Option<Py<PyAny>>,
    comparison: Comparison,
    /// The properties through which C++ fields are pickled, by the names of those fields.
    field_properties: Vec<(&'static str, Py<PyAny>)>,
}

/// Where a class's six comparisons come from.
enum Comparison {
    Inherited,
    /// This `__richcmp__` answers them all.
    Rich(Py<PyAny>),
    Separate,
}

impl ClassInfo {
    /// That of the nearest `cdef class` among a type and the bases that it takes its layout from.
    ///
    /// # Safety
    /// `class` is null or a type that is alive.
    #[inline]
    unsafe fn of(mut class: *mut ffi::PyTypeObject) -> Option<&'static Self> {
        // SAFETY: a type keeps its base alive. Only `types::create` gives a type that mark,
        // and it points `tp_methods` to a `ClassInfo` that is never freed.
        unsafe {
            while !class.is_null() {
                let methods = (*class).tp_methods.cast::<[usize; 4]>();
                if methods.as_ref().is_some_and(|it| it[1] == NO_METHODS[1]) {
                    return Some(&*(*class).tp_methods.cast());
                }
                class = (*class).tp_base;
            }
        }
        None
    }

    #[inline]
    fn of_type(class: &Bound<'_, PyType>) -> Option<&'static Self> {
        // SAFETY: the type is alive.
        unsafe { Self::of(class.as_type_ptr()) }
    }

    /// The object has all the fields that the result lists.
    #[inline]
    fn of_instance(object: &Bound<'_, PyAny>) -> Option<&'static Self> {
        // SAFETY: an object keeps its type alive.
        unsafe { Self::of(object.get_type_ptr()) }
    }

    /// As [`Self::of`], for the classes of one layer. A slot knows its layer, since a subclass that
    /// Cython built calls it for an object of any class above.
    ///
    /// # Safety
    /// `class` is null or a type that is alive.
    #[inline]
    unsafe fn in_layer<const LAYER: usize>(class: *mut ffi::PyTypeObject) -> Option<&'static Self> {
        // SAFETY: the type is alive.
        let mut info = unsafe { Self::of(class) }?;
        while info.layer != LAYER {
            info = info.lower?;
        }
        Some(info)
    }

    /// This class, and then each ancestor that is one of ours.
    fn with_ancestors(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), |info| info.base.or(info.lower))
    }

    /// This class, and then each base in its layer.
    fn with_bases(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), |info| info.base)
    }

    /// The hooks of this class and then of its bases, but for those whose bodies have not run.
    fn all_hooks(&'static self) -> impl Iterator<Item = &'static Hooks> {
        self.with_bases().filter_map(|info| info.hooks.get())
    }

    /// Each field, with the class whose module has its shape.
    fn all_fields(&'static self) -> impl Iterator<Item = (&'static Self, &'static Field)> {
        self.with_bases().flat_map(|info| {
            let imported = info.definition.imported_fields.iter().filter(|_| info.base.is_none());
            info.definition.fields.iter().chain(imported).map(move |it| (info, it))
        })
    }

    fn foreign_base(&self) -> *mut ffi::PyTypeObject {
        self.foreign_base.as_ptr().cast()
    }

    /// Whether the foreign base is `object`.
    fn has_plain_base(&self) -> bool {
        self.foreign_base() == &raw mut ffi::PyBaseObject_Type
    }

    fn shape(&self, field: &Field) -> Option<&'static Shape> {
        field.shape.map(|row| self.module.shape(row))
    }
}
