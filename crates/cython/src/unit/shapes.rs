//! The rows that describe types to the runtime: shapes, classes and enums.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use hotloop_syntax::ast::Visibility;

use crate::model::header::layout_digest;
use crate::model::symbols::{ClassId, Declarations, EnumId, ScopeId};
use crate::model::types::view::Form;
use crate::model::types::{ObjectClass, Type};
use crate::unit::convention::suits_c;
use crate::unit::tables::{self, ClassSource, Instance, Record, RecordKind, Shape};

#[derive(Default)]
pub struct TypeRows {
    pub shapes: Vec<Shape>,
    pub classes: Vec<tables::Class>,
    pub enums: Vec<tables::Enum>,
    shape_rows: HashMap<Shape, u32>,
    class_rows: HashMap<ClassId, u32>,
    enum_rows: HashMap<EnumId, u32>,
}

impl TypeRows {
    pub fn shape_row(&mut self, declarations: &Declarations, ty: &Type) -> Option<u32> {
        self.row_in_form(declarations, ty, Form::Compact)
    }

    /// As [`Self::shape_row`], for an attribute or a global.
    pub fn stored_shape_row(&mut self, declarations: &Declarations, ty: &Type) -> Option<u32> {
        self.row_in_form(declarations, ty, Form::Stored)
    }

    fn row_in_form(&mut self, declarations: &Declarations, ty: &Type, form: Form) -> Option<u32> {
        let shape = match self.shape_of(declarations, ty, false)? {
            Shape::View(view) => Shape::View(tables::View { form, ..view }),
            other => other,
        };
        let shapes = &mut self.shapes;
        Some(*self.shape_rows.entry(shape).or_insert_with_key(|shape| {
            shapes.push(shape.clone());
            shapes.len() as u32 - 1
        }))
    }

    /// In a buffer, an element need not convert: only its layout is checked.
    fn shape_of(
        &mut self,
        declarations: &Declarations,
        ty: &Type,
        in_buffer: bool,
    ) -> Option<Shape> {
        Some(match ty {
            Type::Void => Shape::Void,
            Type::Int(integer) if integer.is_truth() && !integer.as_found().is_truth() => {
                Shape::Truth(integer.scalar().bytes() as u8)
            }
            Type::Int(integer) => Shape::Int(integer.as_found()),
            Type::Int128 { is_signed } => Shape::Int128 { is_signed: *is_signed },
            Type::Float(float) => Shape::Float(*float),
            Type::Complex(part) => Shape::Complex(*part),
            Type::Enum(id, integer) => Shape::Enum(
                *integer,
                declarations[*id].is_visible.then(|| self.enum_row(declarations, *id)),
            ),
            Type::Pointer { .. } if in_buffer => Shape::Opaque,
            Type::Pointer { .. } if ty.is_string() => Shape::String,
            Type::Array(element, length) => {
                Shape::Array(Box::new(self.shape_of(declarations, element, in_buffer)?), *length)
            }
            Type::Struct(id) if declarations[*id].is_complete => {
                let record = &declarations[*id];
                let fields = record.fields.iter().map(|field| {
                    Some((
                        field.name.clone(),
                        field.offset,
                        self.shape_of(declarations, field.stored_type()?, in_buffer)?,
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
                    Some((String::new(), offset, self.shape_of(declarations, item, in_buffer)?))
                });
                let (fields, name) = (fields.collect::<Option<_>>()?, declarations.type_name(ty));
                Shape::Record(Record { name, kind: RecordKind::Tuple, size, fields })
            }
            Type::View(view) => Shape::View(tables::View {
                element: Box::new(self.shape_of(declarations, &view.element, true)?),
                ndim: view.ndim,
                layout: view.layout,
                is_const: view.is_const,
                is_cast: view.is_cast,
                typedef: view.written.typedef.as_deref().map(str::to_owned),
                is_written_const: view.written.is_const,
                form: Form::Compact,
            }),
            Type::Object { class, .. } => Shape::Object(self.instance_of(declarations, *class)),
            Type::Pointer { .. }
            | Type::Struct(_)
            | Type::Function(_)
            | Type::Fused(_)
            | Type::Cpp(_)
            | Type::Reference { .. }
            | Type::SoftComplex => {
                return None;
            }
        })
    }

    pub fn instance_of(&mut self, declarations: &Declarations, class: ObjectClass) -> Instance {
        match class {
            ObjectClass::Any => Instance::Any,
            ObjectClass::Builtin(class) => Instance::Builtin(class.name().into()),
            ObjectClass::Class(id) => Instance::Class(self.class_row(declarations, id)),
        }
    }

    /// A class's row follows its base's. That of a class of this module is completed at the end.
    pub fn class_row(&mut self, declarations: &Declarations, id: ClassId) -> u32 {
        if let Some(&row) = self.class_rows.get(&id) {
            return row;
        }
        let class = &declarations[id];
        if class.scope == ScopeId::MAIN {
            self.instance_of(declarations, class.base);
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
            layout_digest(declarations, &field.ty).hash(&mut hasher);
        }
        for method in &class.methods {
            // An override that only its own module sees changes nothing else.
            let signature = &declarations[method.function].signature;
            let shared = signature.parameters.iter().take(signature.required()).skip(1);
            let types: Vec<_> = shared.map(|ty| (ty.scalar(), declarations.size_of(ty))).collect();
            (&method.name, types, signature.result.scalar()).hash(&mut hasher);
        }
        let mut shared = class.slots.iter().filter(|slot| slot.is_shared);
        for slot in shared.clone() {
            (slot.method, slot.prototype.is_cpdef, slot.prototype.signature.optional)
                .hash(&mut hasher);
        }
        let row = self.classes.len() as u32;
        self.classes.push(tables::Class {
            name: class.name.clone(),
            source,
            layout: hasher.finish(),
            size: class.size,
            slots: class.slots.len() as u32,
            suits_c: shared.all(|slot| suits_c(declarations, &slot.prototype.signature)),
        });
        self.class_rows.insert(id, row);
        row
    }

    pub fn enum_row(&mut self, declarations: &Declarations, id: EnumId) -> u32 {
        let (declared, enums) = (&declarations[id], &mut self.enums);
        *self.enum_rows.entry(id).or_insert_with(|| {
            enums.push(tables::Enum {
                name: declared.name.clone(),
                module: (declared.scope != ScopeId::MAIN)
                    .then(|| declarations[declared.scope].name.clone()),
                members: declared.members.clone(),
                is_scoped: declared.is_scoped,
                doc: declared.doc.clone(),
            });
            enums.len() as u32 - 1
        })
    }
}
