//! Makes or imports the type object for a row of a module's classes.

use std::ffi::{CString, c_int};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;

use crate::cython::cpp::CppField;
use hotloop_driver::cython::tables::{
    self, ClassDefinition, ClassSource, Collection, Instance, Shape,
};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{ffi, intern};

use super::{Class, ClassInfo, construction, destruction, fields};
use crate::cython::abi::c_function3;
use crate::cython::cython_abi;
use crate::cython::link::module_of;
use crate::cython::module::Module;

impl Module {
    #[inline]
    pub fn class(&'static self, py: Python<'_>, row: u32) -> PyResult<&'static Class> {
        match self.classes[row as usize].get() {
            Some(class) => Ok(class),
            None => self.make_class(py, row),
        }
    }

    #[cold]
    fn make_class(&'static self, py: Python<'_>, row: u32) -> PyResult<&'static Class> {
        let (cell, row) = (&self.classes[row as usize], &self.tables.classes[row as usize]);
        let class = match &row.source {
            ClassSource::Defined(definition) => {
                let (base, inherited) = match &definition.base {
                    Instance::Class(base) => {
                        let base = self.class(py, *base)?;
                        (base.object.bind(py).clone(), base.vtable)
                    }
                    Instance::Builtin(name) => {
                        (py.import("builtins")?.getattr(name)?.cast_into()?, &[][..])
                    }
                    Instance::Any => (py.get_type::<PyAny>(), &[][..]),
                };
                // Importing the base may have come back to this class.
                if let Some(class) = cell.get() {
                    return Ok(class);
                }
                let class = create(self, &row.name, definition, &base, inherited)?;
                cython_abi::export_vtable(py, row, &class)?;
                class
            }
            ClassSource::Extern(module) => Class {
                object: py.import(module)?.getattr(&row.name)?.cast_into()?.unbind(),
                info: None,
                vtable: &[],
            },
            ClassSource::Imported(name) => match py.import(name)? {
                other if let Some(other) = module_of(&other) => cimport(py, other, row)?,
                other => cython_abi::import_class(&other, row)?,
            },
        };
        Ok(cell.get_or_init(|| class))
    }
}

fn cimport(py: Python<'_>, other: &'static Module, wanted: &tables::Class) -> PyResult<Class> {
    let (tables::Class { name, layout, .. }, module) = (wanted, &other.name);
    let refuse =
        |reason| PyImportError::new_err(format!("cannot cimport {name} from {module}: {reason}"));
    let row = other.tables.classes.iter().position(|it| {
        it.name == *name && it.layout == *layout && matches!(it.source, ClassSource::Defined(_))
    });
    let row = row.ok_or_else(|| refuse("it has changed; build both modules again"))?;
    let found = other.class(py, row as u32)?;
    Ok(Class { object: found.object.clone_ref(py), ..*found })
}

impl ClassInfo {
    fn new(
        module: &'static Module,
        definition: &'static ClassDefinition,
        base_type: &Bound<'_, PyType>,
        inherited: &[usize],
    ) -> PyResult<Self> {
        let (py, nearest) = (base_type.py(), Self::of_type(base_type));
        // SAFETY: the type is alive.
        let methods = unsafe { (*base_type.as_type_ptr()).tp_methods };
        let base = nearest.filter(|nearest| ptr::addr_eq(methods, *nearest));
        let lower = base.map_or(nearest, |base| base.lower);
        let method = |(index, address): (usize, &Option<_>)| match address {
            Some(address) => module.address(py, address),
            None => Ok(inherited.get(index).copied().unwrap_or(0)),
        };
        let mut info = Self {
            no_methods: super::NO_METHODS,
            module,
            definition,
            base,
            foreign_base: base.map_or(base_type.as_unbound(), |it| &it.foreign_base).clone_ref(py),
            lower,
            layer: lower.map_or(0, |lower| lower.layer + 1),
            vtable: definition
                .vtable
                .iter()
                .enumerate()
                .map(method)
                .collect::<PyResult<Vec<_>>>()?
                .leak(),
            object_fields: base.map(|base| base.object_fields.clone()).unwrap_or_default(),
            view_fields: base.map(|base| base.view_fields.clone()).unwrap_or_default(),
            cpp_fields: base.map(|base| base.cpp_fields.clone()).unwrap_or_default(),
            hooks: OnceLock::new(),
            special_methods: OnceLock::new(),
            operators: OnceLock::new(),
            pickler: OnceLock::new(),
            has_trivial_destructor: false.into(),
            free_instance: AtomicPtr::default(),
        };
        for field in definition.fields.iter().filter(|field| field.name != "__weakref__") {
            info.cpp_fields.extend(CppField::of(py, module, field)?);
            match info.shape(field) {
                Some(Shape::Object(_)) => info.object_fields.push(field.offset as usize),
                Some(Shape::View(_)) => info.view_fields.push(field.offset as usize),
                _ => {}
            }
        }
        Ok(info)
    }
}

/// The `tp_new`, `tp_dealloc`, `tp_traverse` and `tp_clear` of the classes in a layer.
fn slots_of_layer<const LAYER: usize>() -> [*const (); 4] {
    [
        c_function3(construction::new::<LAYER>) as _,
        destruction::dealloc::<LAYER> as _,
        destruction::traverse::<LAYER> as _,
        destruction::clear::<LAYER> as _,
    ]
}

fn create(
    module: &'static Module,
    name: &str,
    definition: &'static ClassDefinition,
    base: &Bound<'_, PyType>,
    inherited: &[usize],
) -> PyResult<Class> {
    let py = base.py();
    let own_table = definition.vtable_offset.filter(|_| inherited.is_empty());
    let own = definition.fields.iter().map(|field| field.offset).chain(own_table);
    if ClassInfo::of_type(base).is_none()
        && base.getattr(intern!(py, "__basicsize__"))?.gt(own.fold(definition.size, u32::min))?
    {
        let message = format!("the base of {name} has grown; build its module again");
        return Err(PyImportError::new_err(message));
    }
    let info = &*Box::leak(Box::new(ClassInfo::new(module, definition, base, inherited)?));
    let layers = [slots_of_layer::<0>, slots_of_layer::<1>, slots_of_layer::<2>];
    let [new, dealloc, traverse, clear] = layers.get(info.layer).ok_or_else(|| {
        PyImportError::new_err(format!(
            "the bases of {name} alternate too often between Cython and hotloop; build more of them with hotloop"
        ))
    })?();
    // SAFETY: the base is a type that is alive.
    let base_has_gc = unsafe { ffi::PyType_IS_GC(base.as_type_ptr()) } != 0;
    let has_gc = (!info.object_fields.is_empty() && !definition.no_gc) || base_has_gc;
    let slot = |slot, value: *const ()| ffi::PyType_Slot { slot, pfunc: value.cast_mut().cast() };
    let for_collector = |function| if definition.no_gc && !has_gc { ptr::null() } else { function };
    let mut members = fields::members(definition);
    let mut slots = [
        slot(ffi::Py_tp_new, new),
        // A base's own allocator may know only its own size.
        slot(ffi::Py_tp_alloc, ffi::PyType_GenericAlloc as _),
        slot(
            ffi::Py_tp_free,
            if has_gc { ffi::PyObject_GC_Del as _ } else { ffi::PyObject_Free as _ },
        ),
        slot(ffi::Py_tp_dealloc, dealloc),
        slot(ffi::Py_tp_traverse, for_collector(traverse)),
        slot(ffi::Py_tp_clear, for_collector(clear)),
        slot(ffi::Py_tp_methods, ptr::from_ref(info).cast()),
        slot(ffi::Py_tp_getset, fields::descriptors(info)?.as_ptr().cast()),
        slot(ffi::Py_tp_members, members.as_mut_ptr().cast()),
        slot(0, ptr::null()),
    ];
    let flag = |holds, flag| if holds { flag } else { 0 };
    let mut spec = ffi::PyType_Spec {
        name: CString::new(format!("{}.{name}", module.name))?.into_raw(),
        basicsize: definition.size as c_int,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT
            | flag(definition.has_version_tag, ffi::Py_TPFLAGS_HAVE_VERSION_TAG)
            | flag(!definition.is_final, ffi::Py_TPFLAGS_BASETYPE)
            | flag(definition.collection == Some(Collection::Sequence), ffi::Py_TPFLAGS_SEQUENCE)
            | flag(definition.collection == Some(Collection::Mapping), ffi::Py_TPFLAGS_MAPPING)
            | flag(has_gc, ffi::Py_TPFLAGS_HAVE_GC)) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: each function suits its slot, and every list ends in a zeroed entry. The type copies
    // the members, and all else that it keeps of the spec is never freed.
    let object = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpecWithBases(&mut spec, base.as_ptr()))?
    };
    Ok(Class { object: object.cast_into()?.unbind(), info: Some(info), vtable: info.vtable })
}
