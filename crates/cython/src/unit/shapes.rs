//! The rows that describe types to the runtime: shapes, classes and enums.

use std::hash::{DefaultHasher, Hash, Hasher};

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::Visibility;

use crate::model::symbols::{ClassId, Declarations, EnumId, ScopeId};
use crate::model::types::{ObjectClass, Type};
use crate::unit::Unit;
use crate::unit::tables::{self, ClassSource, Instance, Record, RecordKind, Shape};

impl Unit<'_> {
    pub(crate) fn shape_row(&mut self, ty: &Type) -> Option<u32> {
        let shape = self.shape_of(ty, false)?;
        let shapes = &mut self.tables.shapes;
        Some(*self.shape_rows.entry(shape).or_insert_with_key(|shape| {
            shapes.push(shape.clone());
            shapes.len() as u32 - 1
        }))
    }

    /// In a buffer, an element need not convert: only its layout is checked.
    fn shape_of(&mut self, ty: &Type, in_buffer: bool) -> Option<Shape> {
        let declarations = self.declarations;
        Some(match ty {
            Type::Void => Shape::Void,
            Type::Int(integer) => Shape::Int(*integer),
            Type::Float(float) => Shape::Float(*float),
            Type::Complex(part) => Shape::Complex(*part),
            Type::Enum(id, integer) => {
                Shape::Enum(*integer, declarations[*id].is_visible.then(|| self.enum_row(*id)))
            }
            Type::Pointer { .. } if in_buffer => Shape::Opaque,
            Type::Pointer { .. } if ty.is_string() => Shape::String,
            Type::Array(element, length) => {
                Shape::Array(Box::new(self.shape_of(element, in_buffer)?), *length)
            }
            Type::Struct(id) if declarations[*id].is_complete => {
                let record = &declarations[*id];
                let fields = record.fields.iter().map(|field| {
                    Some((
                        field.name.clone(),
                        field.offset,
                        self.shape_of(field.stored_type()?, in_buffer)?,
                    ))
                });
                Shape::Record(Record {
                    fields: fields.collect::<Option<_>>()?,
                    name: record.name.clone(),
                    kind: if record.is_union { RecordKind::Union } else { RecordKind::Struct },
                    size: record.layout.size,
                })
            }
            Type::Tuple(items) => {
                let (offsets, size) = declarations.lay_out(items.iter(), 0);
                let fields = items.iter().zip(offsets).map(|(item, offset)| {
                    Some((String::new(), offset, self.shape_of(item, in_buffer)?))
                });
                let (fields, name) = (fields.collect::<Option<_>>()?, declarations.type_name(ty));
                Shape::Record(Record { name, kind: RecordKind::Tuple, size, fields })
            }
            Type::View(view) => Shape::View(tables::View {
                element: Box::new(self.shape_of(&view.element, true)?),
                ndim: view.ndim,
                layout: view.layout,
                is_const: view.is_const,
                is_cast: view.is_cast,
            }),
            Type::Object { class, .. } => Shape::Object(self.instance_of(*class)),
            Type::Pointer { .. }
            | Type::Struct(_)
            | Type::Function(_)
            | Type::Fused(_)
            | Type::SoftComplex => {
                return None;
            }
        })
    }

    pub(crate) fn instance_of(&mut self, class: ObjectClass) -> Instance {
        match class {
            ObjectClass::Any => Instance::Any,
            ObjectClass::Builtin(class) => Instance::Builtin(class.name().into()),
            ObjectClass::Class(id) => Instance::Class(self.class_row(id)),
        }
    }

    /// A class's row follows its base's. That of a class of this module is completed at the end.
    pub fn class_row(&mut self, id: ClassId) -> u32 {
        if let Some(&row) = self.class_rows.get(&id) {
            return row;
        }
        let declarations = self.declarations;
        let class = &declarations[id];
        if class.scope == ScopeId::MAIN {
            self.instance_of(class.base);
        }
        let source = match &class.extern_module {
            Some(module) => ClassSource::Extern(module.clone()),
            None => ClassSource::Imported(declarations[class.scope].name.clone()),
        };
        // Modules that meet were built by one version of hotloop, so they hash alike.
        let mut hasher = DefaultHasher::new();
        // The fields of a base that is written in C are its header's affair.
        for field in class.fields.iter().filter(|field| field.visibility != Visibility::Extern) {
            (&field.name, field.offset, declarations.type_name(&field.ty)).hash(&mut hasher);
        }
        for method in &class.methods {
            // An override that only its own module sees changes nothing else.
            let signature = &declarations[method.function].signature;
            let shared = signature.parameters.iter().take(signature.required()).skip(1);
            let types: Vec<_> = shared.map(|ty| (ty.scalar(), declarations.size_of(ty))).collect();
            (&method.name, types, signature.result.scalar()).hash(&mut hasher);
        }
        let row = self.tables.classes.len() as u32;
        self.tables.classes.push(tables::Class {
            name: class.name.clone(),
            source,
            layout: hasher.finish(),
        });
        self.class_rows.insert(id, row);
        row
    }

    pub fn enum_row(&mut self, id: EnumId) -> u32 {
        let (declared, enums) = (&self.declarations[id], &mut self.tables.enums);
        *self.enum_rows.entry(id).or_insert_with(|| {
            enums.push(tables::Enum {
                name: declared.name.clone(),
                module: (declared.scope != ScopeId::MAIN)
                    .then(|| self.declarations[declared.scope].name.clone()),
                members: declared.members.clone(),
            });
            enums.len() as u32 - 1
        })
    }
}

impl Declarations {
    /// Whether `ty` has a shape, and so converts to and from objects.
    pub(crate) fn is_convertible(&self, ty: &Type) -> bool {
        self.has_shape(ty, false)
    }

    fn has_shape(&self, ty: &Type, in_buffer: bool) -> bool {
        match ty {
            Type::Pointer { .. } => in_buffer || ty.is_string(),
            Type::Array(element, _) => self.has_shape(element, in_buffer),
            Type::Struct(id) => {
                self[*id].is_complete
                    && self[*id].fields.iter().all(|field| {
                        field.stored_type().is_some_and(|ty| self.has_shape(ty, in_buffer))
                    })
            }
            Type::Tuple(items) => items.iter().all(|item| self.has_shape(item, in_buffer)),
            Type::View(view) => self.has_shape(&view.element, true),
            _ => !matches!(ty, Type::Function(_) | Type::Fused(_) | Type::SoftComplex),
        }
    }

    /// The error for a type that has no shape.
    pub(crate) fn unconvertible(&self, ty: &Type, span: Span) -> Diagnostic {
        let message =
            format!("`{}` cannot be converted to or from a Python object", self.type_name(ty));
        let help =
            "Python has no pointers: use a memoryview such as `double[:]`, or a `cdef` function";
        let help = matches!(ty, Type::Pointer { .. }).then(|| help.into());
        Diagnostic { help, ..Diagnostic::new(message, span) }
    }
}
