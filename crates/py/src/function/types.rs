//! Converts between the compiler's types and the objects of `hotloop.types`, and names objects by
//! handles.
//!
//! This is the only file that knows both forms. A type object is recognised by its [`Class`] and
//! read from its attributes, and it is made by calling that class. A handle is an object's address,
//! and is good while a dict of *kept* objects holds that object.

#![allow(unsafe_code)]

use std::sync::Arc;

use hotloop_driver::function::{
    ArrayType, CharsType, Container, Element, Field, Foreign, ForeignKind, Handle, Internal,
    Layout, RecordType, Signature, Static, TimeKind, TimeType, TimeUnit, TupleClass, TupleRole,
    Type, TypeCode,
};
use hotloop_driver::{DType, DTypeKind};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};

use super::helper;
use super::structs;
use crate::errors::CompileError;
use hotloop_driver::function::{EnumClass, FunctionType};

/// The values of `Array.layout`.
const LAYOUTS: [(char, Layout); 3] = [('C', Layout::C), ('F', Layout::F), ('A', Layout::Any)];

/// In the order of `hotloop._functions.foreign.Kind`.
const FOREIGN_KINDS: [ForeignKind; 3] =
    [ForeignKind::Plain, ForeignKind::Generator, ForeignKind::Python];

macro_rules! classes {
    ($($name:ident),*) => {
        /// The classes of `hotloop._functions.types` that the conversion uses, by their names.
        #[derive(Clone, Copy)]
        #[allow(clippy::enum_variant_names)]
        enum Class { $($name),* }

        const CLASSES: &[(Class, &str)] = &[$((Class::$name, stringify!($name))),*];
    };
}

classes! {
    NPDatetime, NPTimedelta, Bytes, CharSeq, UnicodeCharSeq,
    Type, NoneType, UnicodeType, RangeType, SliceType, Optional, Omitted, Literal, Array, Record, BaseTuple,
    Scalar, Boolean, Integer, Float, Complex, List, ListType, Set, DictType, Dispatcher, Library,
    DTypeSpec, TupleClass, ExceptionClass, FunctionType, Signature, Foreign, Opaque, EllipsisType, ListAsTuple,
    GeneratorAsTuple, DeferredType, IntEnumMember
}

impl Class {
    /// Its module is imported when it is first needed.
    fn object(self, py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
        static OBJECTS: [PyOnceLock<Py<PyAny>>; CLASSES.len()] =
            [const { PyOnceLock::new() }; CLASSES.len()];
        OBJECTS[self as usize].import(py, "hotloop._functions.types", CLASSES[self as usize].1)
    }

    fn call<'py>(
        self,
        py: Python<'py>,
        arguments: impl PyCallArgs<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.object(py)?.call1(arguments)
    }

    /// The class that declares a type object's parameters, such as `Scalar` for an `Integer`.
    fn family_of(described: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let py = described.py();
        let family = described.getattr_opt(pyo3::intern!(py, "_family"))?;
        let Some(family) = family.and_then(|it| it.cast_into::<PyType>().ok()) else {
            return Ok(None);
        };
        let name = family.name()?;
        match CLASSES.iter().find(|known| name == known.1) {
            Some(&(class, _)) if family.is(class.object(py)?) => Ok(Some(class)),
            _ => Ok(None),
        }
    }
}

pub fn handle(object: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<Handle> {
    let address = object.as_ptr().expose_provenance() as u64;
    kept.set_item(address, object)?;
    Ok(Handle(address))
}

pub fn object(py: Python<'_>, handle: Handle) -> Bound<'_, PyAny> {
    let address = std::ptr::with_exposed_provenance_mut(handle.0 as usize);
    // SAFETY: handles come from `handle`, and are used only with the code that keeps their objects.
    unsafe { Bound::from_borrowed_ptr(py, address) }
}

/// Keeps the objects of types that belong to no one function.
pub fn kept_for_ever(py: Python<'_>) -> &Bound<'_, PyDict> {
    static KEPT: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    KEPT.get_or_init(py, || PyDict::new(py).unbind()).bind(py)
}

/// Keeps the objects that `ty` names for the life of the process.
pub fn pin(py: Python<'_>, ty: &Type) {
    keep(ty, kept_for_ever(py));
}

/// Keeps the objects that `ty` names for as long as `kept` lives.
pub fn keep(ty: &Type, kept: &Bound<'_, PyDict>) {
    ty.contains(&|ty| {
        let named = match ty {
            Type::Tuple(Some(class), _) | Type::Static(Static::TupleClass(class)) => class.class,
            Type::Static(Static::Function(it) | Static::Exception(it) | Static::Opaque(it)) => *it,
            Type::Static(Static::Type(inner)) => return (keep(inner, kept), false).1,
            _ => return false,
        };
        _ = handle(&object(kept.py(), named), kept);
        false
    });
}

/// The type code of a type object.
pub fn type_code(described: &Bound<'_, PyAny>) -> PyResult<TypeCode> {
    Ok(TypeCode::intern(&dtype_or_type(described, kept_for_ever(described.py()))?))
}

fn number(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyAny>> {
    let class = match dtype.kind() {
        DTypeKind::Bool => Class::Boolean,
        DTypeKind::Signed | DTypeKind::Unsigned => Class::Integer,
        DTypeKind::Float => Class::Float,
        DTypeKind::Complex => Class::Complex,
    };
    class.call(py, (dtype.name(),))
}

/// The inverse of [`number`].
fn dtype(described: &Bound<'_, PyAny>) -> PyResult<DType> {
    static POSITIONS: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = described.py();
    let positions = POSITIONS.get_or_try_init(py, || {
        let positions = PyDict::new(py);
        for (position, dtype) in DType::ALL.iter().enumerate() {
            positions.set_item(number(py, *dtype)?, position)?;
        }
        PyResult::Ok(positions.unbind())
    })?;
    let position = positions.bind(py).get_item(described)?.ok_or_else(|| unsupported(described))?;
    Ok(DType::ALL[position.extract::<usize>()?])
}

fn unsupported(name: impl std::fmt::Display) -> PyErr {
    CompileError::new_err(format!("compiled code has no values of the type {name}"))
}

fn element(described: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<Element> {
    let ty = dtype_or_type(described, kept)?;
    ty.as_element().ok_or_else(|| unsupported(format_args!("'array of {ty}'")))
}

fn tuple_class(class: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<Arc<TupleClass>> {
    let derives_from = |base: Class| class.cast::<PyType>()?.is_subclass(base.object(class.py())?);
    let role = if derives_from(Class::ListAsTuple)? {
        TupleRole::FrozenList
    } else if derives_from(Class::GeneratorAsTuple)? {
        TupleRole::Generator
    } else {
        TupleRole::NamedTuple
    };
    Ok(Arc::new(TupleClass {
        role,
        class: handle(class, kept)?,
        name: class.getattr("__name__")?.extract()?,
        fields: class.getattr("_fields")?.extract()?,
    }))
}

fn several(described: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<Vec<Type>> {
    described.try_iter()?.map(|item| from_python(&item?, kept)).collect()
}

fn record(described: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<RecordType> {
    let fields = described.getattr("_fields")?.try_iter()?.map(|field| {
        let (name, offset, item, shape): (_, _, Bound<PyAny>, _) = field?.extract()?;
        Ok(Field { name, offset, element: element(&item, kept)?, shape })
    });
    Ok(RecordType {
        dtype: handle(&described.getattr("dtype")?, kept_for_ever(described.py()))?,
        bytes: described.getattr("size")?.extract()?,
        fields: fields.collect::<PyResult<_>>()?,
    })
}

fn foreign(described: &Bound<'_, PyAny>) -> PyResult<Foreign> {
    let parameters = described.getattr("args")?.try_iter()?.map(|it| dtype(&it?));
    let result = Some(described.getattr("return_type")?).filter(|result| !result.is_none());
    let kind = FOREIGN_KINDS.get(described.getattr("kind")?.extract::<usize>()?);
    Ok(Foreign {
        address: described.getattr("_value")?.extract()?,
        parameters: parameters.collect::<PyResult<_>>()?,
        result: result.as_ref().map(dtype).transpose()?,
        kind: *kind.ok_or_else(|| unsupported(described))?,
    })
}

/// The type of the values that a type object describes.
pub fn from_python(described: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<Type> {
    dtype_or_type(described, kept).map(Type::of_values)
}

fn dtype_or_type(described: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<Type> {
    macro_rules! get {
        ($attribute:literal) => {
            described.getattr(pyo3::intern!(described.py(), $attribute))?
        };
    }
    let inner = |described| from_python(&described, kept);
    let of_items =
        |container| PyResult::Ok(Type::Container(container, [inner(get!("dtype"))?].into()));
    let value = || handle(&get!("_value"), kept);
    let Some(family) = Class::family_of(described)? else {
        return structs::from_python(described)?.ok_or_else(|| unsupported(described));
    };
    Ok(match family {
        Class::NoneType => Type::None,
        Class::UnicodeType => Type::Str,
        Class::Bytes => Type::Bytes,
        class @ (Class::CharSeq | Class::UnicodeCharSeq) => Type::Chars(CharsType {
            is_bytes: matches!(class, Class::CharSeq),
            length: get!("count").extract::<u32>()? as usize,
        }),
        class @ (Class::NPDatetime | Class::NPTimedelta) => Type::Time(TimeType {
            kind: if let Class::NPDatetime = class {
                TimeKind::Datetime
            } else {
                TimeKind::Timedelta
            },
            unit: TimeUnit::from_name(get!("unit").extract()?)
                .ok_or_else(|| unsupported(described))?,
        }),
        Class::IntEnumMember => Type::IntEnum(Arc::new(EnumClass {
            class: handle(&get!("instance_class"), kept_for_ever(described.py()))?,
            name: get!("instance_class").getattr("__name__")?.extract()?,
        })),
        Class::RangeType => Type::Range,
        Class::Scalar => Type::Number(dtype(described)?),
        Class::Array => {
            let letter: char = get!("layout").extract()?;
            let layout = LAYOUTS.iter().find(|known| known.0 == letter);
            let layout = layout.ok_or_else(|| unsupported(described))?.1;
            let (element, ndim) = (element(&get!("dtype"), kept)?, get!("ndim").extract()?);
            let writable = get!("mutable").extract()?;
            Type::Array(ArrayType { writable, ..ArrayType::new(element, ndim, layout) })
        }
        Class::Record => Type::Record(Arc::new(record(described, kept)?), true),
        Class::BaseTuple => {
            let class = Some(get!("instance_class")).filter(|class| !class.is_none());
            let class = class.map(|class| tuple_class(&class, kept)).transpose()?;
            Type::Tuple(class, several(&get!("types"), kept)?.into())
        }
        Class::Optional => Type::Optional(Arc::new(inner(get!("type"))?)),
        Class::DeferredType => inner(described.call_method0("get")?)?,
        Class::Omitted => inner(get!("_passed_as"))?,
        Class::Literal => inner(get!("literal_type"))?,
        Class::SliceType => Type::Slice(several(&get!("_bounds"), kept)?.into()),
        Class::List => of_items(Container::List)?,
        Class::ListType => of_items(Container::TypedList)?,
        Class::Set => of_items(Container::Set)?,
        Class::DictType => Type::Container(
            Container::Dict,
            [inner(get!("key_type"))?, inner(get!("value_type"))?].into(),
        ),
        Class::FunctionType => match signature(&get!("signature"), kept)? {
            Signature { parameters, result: Some(result) } => {
                Type::Function(FunctionType { parameters, result }.into())
            }
            _ => return Err(unsupported(described)),
        },
        Class::EllipsisType => Type::Internal(Internal::Ellipsis, [].into()),
        Class::Dispatcher => Type::Static(Static::Function(value()?)),
        Class::Library => Type::Static(Static::Library(get!("_value").extract::<String>()?.into())),
        Class::DTypeSpec => {
            Type::Static(Static::Type(Arc::new(dtype_or_type(&get!("dtype"), kept)?)))
        }
        Class::TupleClass => Type::Static(Static::TupleClass(tuple_class(&get!("_value"), kept)?)),
        Class::ExceptionClass => Type::Static(Static::Exception(value()?)),
        Class::Opaque => Type::Static(Static::Opaque(value()?)),
        Class::Foreign => Type::Static(Static::Foreign(Arc::new(foreign(described)?))),
        _ => return Err(unsupported(described)),
    })
}

pub fn signature(described: &Bound<'_, PyAny>, kept: &Bound<'_, PyDict>) -> PyResult<Signature> {
    let result = Some(described.getattr("return_type")?).filter(|result| !result.is_none());
    Ok(Signature {
        parameters: several(&described.getattr("args")?, kept)?,
        result: result.map(|result| from_python(&result, kept)).transpose()?,
    })
}

pub fn each_to_python<'py>(py: Python<'py>, types: &[Type]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, types.iter().map(|ty| to_python(py, ty)).collect::<PyResult<Vec<_>>>()?)
}

pub fn to_python<'py>(py: Python<'py>, ty: &Type) -> PyResult<Bound<'py, PyAny>> {
    let of_object = |class: Class, handle| class.call(py, (object(py, handle),));
    match ty {
        Type::None => Class::NoneType.call(py, ()),
        Type::Str | Type::Text(..) => Class::UnicodeType.call(py, ()),
        Type::Bytes => Class::Bytes.call(py, ()),
        Type::Chars(CharsType { is_bytes: true, length }) => Class::CharSeq.call(py, (length,)),
        Type::Chars(CharsType { length, .. }) => Class::UnicodeCharSeq.call(py, (length,)),
        Type::Time(TimeType { kind: TimeKind::Datetime, unit }) => {
            Class::NPDatetime.call(py, (unit.name(),))
        }
        Type::Time(TimeType { unit, .. }) => Class::NPTimedelta.call(py, (unit.name(),)),
        Type::IntEnum(it) => of_object(Class::IntEnumMember, it.class),
        Type::Range => Class::RangeType.call(py, ()),
        Type::Number(dtype) => number(py, *dtype),
        Type::Internal(Internal::EitherSign, _) => number(py, DType::Int64),
        Type::Array(ArrayType { element, ndim, layout, writable, .. }) => {
            let letter = LAYOUTS.iter().find(|known| known.1 == *layout).map(|known| known.0);
            Class::Array.call(py, (to_python(py, &element.ty())?, ndim, letter, !writable))
        }
        Type::Record(record, _) => of_object(Class::Record, record.dtype),
        Type::Tuple(class, items) => {
            let class = class.as_ref().map(|class| object(py, class.class));
            let base = Class::BaseTuple.object(py)?;
            base.call_method1("from_types", (each_to_python(py, items)?, class))
        }
        Type::Optional(inner) => Class::Optional.call(py, (to_python(py, inner)?,)),
        Type::Container(container, parameters) => {
            let class = match container {
                Container::List => Class::List,
                Container::TypedList => Class::ListType,
                Container::Set => Class::Set,
                Container::Dict => Class::DictType,
            };
            class.call(py, each_to_python(py, parameters)?)
        }
        Type::Struct(inner) if inner.class.is_some() => structs::type_object(py, inner),
        Type::Function(ty) => {
            let parts = (to_python(py, &ty.result)?, each_to_python(py, &ty.parameters)?);
            Class::FunctionType.call(py, (Class::Signature.call(py, parts)?,))
        }
        Type::Slice(bounds) => Class::SliceType.call(py, (each_to_python(py, bounds)?,)),
        Type::Static(Static::Function(function)) => of_object(Class::Dispatcher, *function),
        Type::Static(Static::Library(name)) => Class::Library.call(py, (&**name,)),
        Type::Static(Static::Type(inner)) => Class::DTypeSpec.call(py, (to_python(py, inner)?,)),
        Type::Static(Static::TupleClass(class)) => of_object(Class::TupleClass, class.class),
        Type::Static(Static::Exception(class)) => of_object(Class::ExceptionClass, *class),
        Type::Static(Static::Opaque(opaque)) => of_object(Class::Opaque, *opaque),
        Type::Static(Static::Foreign(foreign)) => {
            let parameters: Vec<_> = foreign.parameters.iter().copied().map(Type::Number).collect();
            let result = foreign.result.map(|dtype| number(py, dtype)).transpose()?;
            let kind = FOREIGN_KINDS.iter().position(|kind| *kind == foreign.kind);
            Class::Foreign
                .call(py, (foreign.address, each_to_python(py, &parameters)?, result, kind))
        }
        // Python has no class for these. An overload can show one, and it never converts back.
        Type::Cells(_)
        | Type::Generator(..)
        | Type::Struct(_)
        | Type::Internal(..)
        | Type::Unknown(_) => Class::Type.call(py, (ty.to_string(),)),
    }
}

/// The Python object that a static value stands for.
pub fn static_value<'py>(py: Python<'py>, value: &Static) -> PyResult<Bound<'py, PyAny>> {
    helper(py, "value_of")?.call1((to_python(py, &Type::Static(value.clone()))?,))
}
