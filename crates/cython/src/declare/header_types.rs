//! Makes the types of `cdef extern` blocks what their headers say.
//!
//! A declared type is *conformed* to a type in C: it keeps what only Cython knows, such as that an
//! integer is a `bint`, and takes its sizes, signs, lengths and offsets from the header. The type in
//! C need have no name. So a struct that is declared only to describe a field, as an anonymous
//! union must be, is laid out as `__typeof__` that field.

use std::collections::HashMap;
use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};
use hotloop_lower::c::TypeLayout;
use hotloop_syntax::ast::{CStruct, CType, CVariable, Visibility};

use super::header_values::{Subject, accessors};
use super::{Result, unsupported};
use crate::headers::probes::{Class, Fact, Question};
use crate::headers::{Asker, Reply};
use crate::model::header::{Storage, spell_in_c};
use crate::model::limits::{check_bytes, extent_of_struct};
use crate::model::lookup::resolve_type;
use crate::model::symbols::{Declarations, Declared, Field, ScopeId, Struct, StructId};
use crate::model::types::{Float, Integer, Signature, Type};

/// A field as its declaration has it.
#[derive(Clone)]
pub(super) struct WrittenField {
    name: String,
    c_name: String,
    ty: Result<Type>,
    span: Span,
}

/// The fields of each extern struct.
pub(super) type WrittenStructs = HashMap<StructId, Arc<[WrittenField]>>;

/// Conforms the types of one declaration.
pub(super) struct Conformer<'a> {
    declarations: &'a mut Declarations,
    structs: &'a mut WrittenStructs,
    scope: ScopeId,
    asker: Asker<'a>,
    /// The structs that are being laid out, one within another.
    enclosing: Vec<StructId>,
}

/// What C calls a struct, a union, an enum or the struct of a class.
pub(super) fn tagged(keyword: &str, is_typedef: bool, name: &str) -> String {
    if is_typedef { name.into() } else { format!("{keyword} {name}") }
}

pub(super) fn record_in_c(record: &CStruct) -> String {
    let keyword = if record.is_union { "union" } else { "struct" };
    tagged(keyword, record.is_typedef, record.c_name.as_ref().unwrap_or(&record.name))
}

impl<'a> Conformer<'a> {
    pub fn new(
        declarations: &'a mut Declarations,
        structs: &'a mut WrittenStructs,
        scope: ScopeId,
        asker: Asker<'a>,
    ) -> Self {
        Self { declarations, structs, scope, asker, enclosing: Vec::new() }
    }

    /// `None` until the compiler has answered. Its rejection is an error.
    fn fact(&self, question: Question) -> Result<Option<Fact>> {
        match self.declarations.headers.inquiry.ask(self.asker, question)? {
            Reply::Known(fact) => Ok(Some(fact)),
            Reply::Pending => Ok(None),
            Reply::Rejected(reason) => {
                let mut error =
                    self.error("the header does not define this as it is declared".into());
                error.notes.push(format!("the C compiler says: {reason}"));
                Err(error)
            }
        }
    }

    fn error(&self, message: String) -> Diagnostic {
        self.declarations.headers.inquiry.blame(Diagnostic::new(message, self.asker.span))
    }

    fn contradiction(&self, declared: &Type, fact: &Fact) -> Diagnostic {
        if matches!(fact.class, Class::Integer { .. } | Class::Real)
            && Type::of_fact(fact).is_none()
        {
            return self.error(unsupported(&fact.noun(), self.asker.span).message);
        }
        let declared = self.declarations.type_name(declared);
        self.error(format!("this is declared as `{declared}`, and the header has {}", fact.noun()))
    }

    /// The type of `ctypedef declared c_name`.
    pub fn typedef(&mut self, declared: &Type, c_name: &str) -> Result<Type> {
        if !is_measurable(declared) {
            return Ok(self.code(declared, c_name));
        }
        let fact = match (self.fact(Question::Type(c_name.into())), declared) {
            (Ok(Some(fact)), _) => fact,
            // The struct may be opaque in C, and has its own errors.
            (Err(_), Type::Struct(_)) => return Ok(declared.clone()),
            (Ok(None), _) => return Ok(self.anticipate(declared, c_name)),
            (Err(error), _) => return Err(error),
        };
        let is_handle = declared.is_integer() || matches!(declared, Type::Pointer { .. });
        match fact.class {
            // What is only passed around is often declared as an integer or a pointer.
            Class::Pointer if declared.is_integer() => Ok(Type::Int(Integer::UnsignedLong)),
            Class::Integer { .. } | Class::Bool if matches!(declared, Type::Pointer { .. }) => {
                if fact.layout == TypeLayout::POINTER {
                    Ok(declared.clone())
                } else {
                    self.number(&Type::INT, &fact)
                }
            }
            Class::Record if is_handle => Ok(self.opaque(c_name, &fact)),
            Class::Array if declared.is_integer() => Ok(self.opaque(c_name, &fact)),
            _ => self.with_fact(declared, c_name, &fact).map(|found| ranked(declared, found)),
        }
    }

    /// A function or a pointer to one, which notes its type in C if that has another prototype.
    /// Any other type stays as it is.
    fn code(&self, declared: &Type, c_type: &str) -> Type {
        let Type::Function(signature) = declared.pointee().unwrap_or(declared) else {
            return declared.clone();
        };
        let spelled = spell_in_c(self.declarations, self.scope, None, declared);
        let fact = spelled.and_then(|it| self.fact(Question::Same(it, c_type.into())).ok()?);
        if signature.in_c.is_some() || fact.is_none_or(|same| same.number != 0) {
            return declared.clone();
        }
        let code =
            Type::Function(Signature { in_c: Some(c_type.into()), ..(**signature).clone() }.into());
        if declared.pointee().is_some() { code.pointer() } else { code }
    }

    /// Whether the header has no type `c_type`, which is declared as a function or a pointer to one.
    pub fn lacks_code(&self, declared: &Type, c_type: &str) -> bool {
        let is_code = matches!(declared.pointee().unwrap_or(declared), Type::Function(_));
        let inquiry = &self.declarations.headers.inquiry;
        is_code
            && spell_in_c(self.declarations, self.scope, None, declared).is_some_and(|spelled| {
                let question = Question::Same(spelled, c_type.into());
                matches!(inquiry.ask(self.asker, question), Ok(Reply::Rejected(_)))
            })
    }

    /// The type of a named enum. One that the header lacks only gathers some constants.
    pub fn enumeration(&mut self, declared: &Type, c_type: &str) -> Result<Type> {
        self.declarations.headers.inquiry.is_open_to(self.asker)?;
        Ok(self.conform(declared, c_type).unwrap_or_else(|_| declared.clone()))
    }

    /// The type of a variable. Its wrappers convert a number, and make a pointer of an array.
    pub fn variable(&mut self, declared: &Type, c_name: &str) -> Result<Type> {
        self.declarations.headers.inquiry.is_open_to(self.asker)?;
        let (whole, item) = (format!("__typeof__({c_name})"), format!("__typeof__(*({c_name}))"));
        match declared {
            Type::Array(element, length) => match self.conform(declared, &whole) {
                // The header may leave its length open.
                Err(_) => Ok(Type::Array(self.target(element, &item).into(), *length)),
                found => found,
            },
            Type::Pointer { target, is_const } if matches!(**target, Type::Pointer { .. }) => {
                Ok(Type::Pointer { target: self.target(target, &item).into(), is_const: *is_const })
            }
            Type::Struct(id) if self.structs.contains_key(id) => Ok(self.target(declared, &whole)),
            _ => Ok(self.code(declared, &whole)),
        }
    }

    /// The type of something that has the type `c_type` in C.
    fn conform(&mut self, declared: &Type, c_type: &str) -> Result<Type> {
        if !is_measurable(declared) {
            return Ok(self.code(declared, c_type));
        }
        match self.fact(Question::Type(c_type.into()))? {
            Some(fact) => self.with_fact(declared, c_type, &fact),
            None => Ok(self.anticipate(declared, c_type)),
        }
    }

    /// The declared type, until the compiler has answered. Asking already what will follow if the
    /// declaration is right saves a round.
    fn anticipate(&mut self, declared: &Type, c_type: &str) -> Type {
        match declared {
            Type::Struct(id) if self.structs.contains_key(id) => _ = self.is_same(*id, c_type),
            _ if !is_measurable(declared) => _ = self.code(declared, c_type),
            Type::Array(element, _) => _ = self.conform(element, &item_of(c_type)),
            Type::Pointer { target, .. } => _ = self.target(target, &item_of(c_type)),
            _ => {}
        }
        declared.clone()
    }

    fn with_fact(&mut self, declared: &Type, c_type: &str, fact: &Fact) -> Result<Type> {
        let item = item_of(c_type);
        Ok(match (declared, fact.class) {
            (Type::Int(_) | Type::Enum(..), Class::Integer { .. } | Class::Bool)
            | (Type::Float(_), Class::Real) => self.number(declared, fact)?,
            (Type::Complex(_), Class::Complex | Class::Record | Class::Array) => {
                match fact.layout.size {
                    8 => Type::Complex(Float::Single),
                    16 => Type::Complex(Float::Double),
                    32 => Type::Complex(Float::Extended),
                    _ => return Err(self.contradiction(declared, fact)),
                }
            }
            (Type::Object { .. }, Class::Pointer) => declared.clone(),
            (Type::Pointer { target, is_const }, Class::Pointer) => {
                Type::Pointer { target: self.target(target, &item).into(), is_const: *is_const }
            }
            (Type::Array(target, _), Class::Pointer) => self.target(target, &item).pointer(),
            (Type::Pointer { target, .. }, Class::Array) if **target == Type::Void => {
                self.opaque(c_type, fact)
            }
            (Type::Pointer { target, .. } | Type::Array(target, _), Class::Array) => {
                let element = self.conform(target, &item)?;
                match fact.layout.size.checked_div(self.declarations.size_of(&element)) {
                    Some(length) => Type::Array(element.into(), length),
                    None => self.opaque(c_type, fact),
                }
            }
            (Type::Struct(id), _) => self.instance(*id, c_type, fact)?,
            _ => return Err(self.contradiction(declared, fact)),
        })
    }

    fn number(&self, declared: &Type, fact: &Fact) -> Result<Type> {
        let found = Type::of_fact(fact);
        let found = found.ok_or_else(|| self.contradiction(declared, fact))?;
        let is_truth = *declared == Type::BINT;
        Ok(match (declared, &found) {
            (Type::Enum(id, _), Type::Int(integer)) => Type::Enum(*id, *integer),
            _ if fact.class == Class::Bool => Type::Int(Integer::Bool),
            (_, Type::Int(integer)) if is_truth && fact.layout.size != 4 => {
                Type::Int(Integer::loose(Integer::Bint, *integer))
            }
            _ if declared.scalar() == found.scalar() || is_truth && fact.layout.size == 4 => {
                declared.clone()
            }
            _ => found,
        })
    }

    /// What a pointer points to. Where the header says less than the declaration, as with `void *`,
    /// the declaration stands. So does its sign, which C only warns about.
    fn target(&mut self, declared: &Type, c_type: &str) -> Type {
        let found = match declared {
            Type::Struct(id) if self.structs.get(id).is_none_or(|fields| fields.is_empty()) => None,
            Type::Struct(id) if self.is_same(*id, c_type) => None,
            _ if !is_measurable(declared) => return self.code(declared, c_type),
            _ => self.fact(Question::Type(c_type.into())).ok().flatten(),
        };
        let found = found.filter(|fact| fact.class != Class::Void);
        let Some(Ok(found)) = found.map(|fact| self.with_fact(declared, c_type, &fact)) else {
            return declared.clone();
        };
        let size = |ty| self.declarations.size_of(ty);
        let differs_in_sign =
            declared.is_integer() && size(declared) == size(&found) && size(declared) > 1;
        if differs_in_sign { declared.clone() } else { found }
    }

    /// A type of which only the layout is known. An array stays one, so that it is passed by address.
    fn opaque(&mut self, c_type: &str, fact: &Fact) -> Type {
        let is_array = fact.class == Class::Array;
        let record = Struct {
            name: self.asker.name.unwrap_or(c_type).into(),
            c_name: (!is_array).then(|| c_type.into()),
            is_complete: true,
            is_partial: true,
            layout: fact.layout,
            ..Struct::default()
        };
        let ty = Type::Struct(record.add_to(self.declarations));
        if is_array { Type::Array(ty.into(), 1) } else { ty }
    }

    /// Whether the struct is this type in C, or may turn out to be.
    fn is_same(&self, id: StructId, c_type: &str) -> bool {
        let is_same = |c_name: &String| {
            let fact = self.fact(Question::Same(c_name.clone(), c_type.into()));
            fact.is_ok_and(|fact| fact.is_none_or(|fact| fact.number != 0))
        };
        self.enclosing.contains(&id) || self.declarations[id].c_name.as_ref().is_some_and(is_same)
    }

    /// The struct with the declared fields of `id`, laid out as `c_type`.
    fn instance(&mut self, id: StructId, c_type: &str, fact: &Fact) -> Result<Type> {
        let declared = &self.declarations[id];
        if !self.structs.contains_key(&id) {
            // It is one of the module's or of ours, or has no fields yet.
            let fits = !declared.is_complete
                || declared.layout.size == fact.layout.size
                || declared.is_partial;
            let ty = Type::Struct(id);
            return if fits { Ok(ty) } else { Err(self.contradiction(&ty, fact)) };
        }
        if self.is_same(id, c_type) {
            return Ok(Type::Struct(id));
        }
        let found = self.lay_out(id, c_type, fact.layout)?;
        let declared = &mut self.declarations[id];
        if !declared.is_complete {
            *declared = found;
        } else if !has_same_layout(declared, &found) {
            return Ok(Type::Struct(found.add_to(self.declarations)));
        }
        Ok(Type::Struct(id))
    }

    /// Declares an extern struct or union, and gives the type that its name stands for.
    pub fn record(&mut self, id: StructId, written: &CStruct) -> Type {
        let c_type = record_in_c(written);
        self.declarations[id].is_union = written.is_union;
        self.declarations[id].c_name.get_or_insert_with(|| c_type.clone());
        let Some(variables) = &written.fields else { return Type::Struct(id) };
        let fields = variables.iter().map(|variable| self.written_field(variable)).collect();
        self.structs.insert(id, fields);
        let record = match self.fact(Question::Type(c_type.clone())) {
            Ok(Some(fact)) if fact.class == Class::Array => return self.opaque(&c_type, &fact),
            Ok(fact) => self.lay_out(id, &c_type, fact.map_or(TypeLayout::POINTER, |it| it.layout)),
            Err(error) => Err(error),
        };
        match record {
            Ok(record) => self.declarations[id] = record,
            Err(error) => self.declarations[id].why_incomplete = Some(error.into()),
        }
        Type::Struct(id)
    }

    /// Adds to a struct of our own `.pxd` files the fields that only the user's declaration has.
    pub fn extend(&mut self, id: StructId, written: &'a CStruct) {
        let c_type = record_in_c(written);
        for variable in written.fields.iter().flatten() {
            let known = self.declarations[id].fields.iter().any(|it| it.name == variable.name);
            self.asker.name = Some(&variable.name);
            if !known && self.declarations.headers.inquiry.is_open_to(self.asker).is_ok() {
                let field = self.field(&c_type, &self.written_field(variable));
                self.declarations[id].fields.push(field);
                self.declarations[id].is_partial = true;
            }
        }
    }

    pub fn written_field(&self, variable: &CVariable) -> WrittenField {
        let CVariable { name, c_name, c_type, span, .. } = variable;
        let c_name = c_name.as_ref().unwrap_or(name).clone();
        // A field that is declared as a function is a pointer to one.
        let pointer = |ty: Type| if matches!(ty, Type::Function(_)) { ty.pointer() } else { ty };
        WrittenField {
            name: name.clone(),
            c_name,
            ty: self.resolve(c_type).map(pointer),
            span: *span,
        }
    }

    fn resolve(&self, written: &CType) -> Result<Type> {
        resolve_type(self.declarations, self.scope.into(), written)
    }

    fn lay_out(&mut self, id: StructId, c_type: &str, layout: TypeLayout) -> Result<Struct> {
        check_bytes("this struct", layout.size, self.asker.span)?;
        self.enclosing.push(id);
        let written = self.structs.get(&id).cloned().unwrap_or_default();
        let fields: Vec<_> = written.iter().map(|field| self.field(c_type, field)).collect();
        self.enclosing.pop();
        let extent =
            extent_of_struct(self.declarations, fields.iter().map(|it| &it.ty), self.asker.span)?;
        Ok(Struct {
            name: self.declarations[id].name.clone(),
            c_name: Some(c_type.into()),
            is_union: self.declarations[id].is_union,
            is_complete: true,
            why_incomplete: None,
            is_partial: true,
            fields,
            layout,
            extent,
        })
    }

    /// A field of the struct that C calls `record`. Its errors wait for its use.
    pub fn field(&mut self, record: &str, written: &WrittenField) -> Field {
        let outer = std::mem::replace(&mut self.asker.span, written.span);
        let found = written.ty.clone().and_then(|declared| self.locate(record, written, declared));
        self.asker.span = outer;
        let (ty, offset, storage) =
            found.unwrap_or_else(|error| (Type::INT, 0, Storage::Missing(error.into())));
        Field { name: written.name.clone(), ty, offset, visibility: Visibility::Extern, storage }
    }

    fn locate(
        &mut self,
        record: &str,
        written: &WrittenField,
        declared: Type,
    ) -> Result<(Type, u32, Storage)> {
        let field = &written.c_name;
        let c_type = format!("__typeof__((({record} *)0)->{field})");
        let offset = self.fact(Question::Offset { record: record.into(), field: field.clone() });
        let offset = match offset {
            Ok(fact) => fact.map_or(0, |fact| fact.number as u32),
            Err(_) if declared.is_integer() => return self.bit_field(record, written, declared),
            Err(error) => return Err(error),
        };
        let fact = match (self.fact(Question::Type(c_type.clone())), declared.pointee()) {
            (Ok(Some(fact)), _) => fact,
            (Ok(None), _) => {
                return Ok((self.anticipate(&declared, &c_type), offset, Storage::Plain));
            }
            // A flexible array has a place and no size.
            (Err(_), Some(element)) => {
                let element =
                    self.target(element, &format!("__typeof__(*(({record} *)0)->{field})"));
                return Ok((Type::Array(element.into(), 0), offset, Storage::Plain));
            }
            (Err(error), None) => return Err(error),
        };
        let number = match fact.class {
            _ if !declared.is_real() => None,
            Class::Bool => Some(Type::Int(Integer::Bool)),
            // Cython cannot tell it from a typedef of an integer.
            Class::Pointer
                if declared.scalar().is_some_and(|it| it.bytes() == 8 && it.is_integer()) =>
            {
                Some(declared.clone())
            }
            _ => Type::of_fact(&fact),
        };
        Ok(match number {
            Some(stored)
                if stored.scalar() != declared.scalar() || stored == Type::Int(Integer::Bool) =>
            {
                (declared, offset, Storage::Converted(stored))
            }
            Some(_) => (declared, offset, Storage::Plain),
            None if !is_measurable(&declared) && fact.class == Class::Pointer => {
                (self.code(&declared, &c_type), offset, Storage::Plain)
            }
            None if let Some(stored) = self.to_other_number(&declared, &c_type, &fact) => {
                (declared, offset, Storage::Converted(stored))
            }
            None => (self.with_fact(&declared, &c_type, &fact)?, offset, Storage::Plain),
        })
    }

    /// The type in C of a pointer to a number, if it points to another number there.
    fn to_other_number(&self, declared: &Type, c_type: &str, fact: &Fact) -> Option<Type> {
        let (Type::Pointer { target, .. }, Class::Pointer) = (declared, fact.class) else {
            return None;
        };
        let own = target.scalar().filter(|_| target.is_real())?;
        let item = self.fact(Question::Type(item_of(c_type))).ok()??;
        Type::of_scalar(item.scalar().filter(|found| *found != own)?).map(Type::pointer)
    }

    /// An integer field that has no offset is a bit field, or else is not there.
    fn bit_field(
        &mut self,
        record: &str,
        written: &WrittenField,
        declared: Type,
    ) -> Result<(Type, u32, Storage)> {
        let subject = Subject {
            scope: self.scope,
            name: &written.name,
            c_name: &written.c_name,
            record: Some(record),
            written: None,
            ty: &declared,
            prototype: String::new(),
            span: written.span,
        };
        self.fact(Question::Value(subject.reader(self.declarations)?))?;
        let storage = Storage::Wrapped(accessors(self.declarations, &subject, None)?);
        Ok((declared, 0, storage))
    }
}

/// The type of a typedef that is `found` in C. Cython ranks an integer by its declaration, which
/// shows only if one of the two is not promoted to `int`.
fn ranked(declared: &Type, found: Type) -> Type {
    let is_plain = |it: &Integer| !it.is_truth() && *it != Integer::Ucs4;
    match (declared, &found) {
        (Type::Int(own), Type::Int(integer))
            if is_plain(own)
                && is_plain(integer)
                && own.scalar() != integer.scalar()
                && declared.rank().max(found.rank()) >= Type::INT.rank() =>
        {
            Type::Int(Integer::loose(*own, *integer))
        }
        _ => found,
    }
}

/// What a pointer points to, or an array holds.
fn item_of(c_type: &str) -> String {
    format!("__typeof__(**({c_type} *)0)")
}

/// Whether the header can say something about it that its declaration may have got wrong.
fn is_measurable(declared: &Type) -> bool {
    let is_code = |ty: &Type| matches!(ty, Type::Function(_));
    let mut fused = Vec::new();
    declared.collect_fused(&mut fused);
    *declared != Type::Void
        && !declared.needs_cpp()
        && !is_code(declared)
        && !declared.pointee().is_some_and(is_code)
        && fused.is_empty()
}

fn has_same_layout(first: &Struct, second: &Struct) -> bool {
    let places = |record: &Struct| -> Vec<_> {
        record.fields.iter().map(|it| (it.offset, it.stored_type().cloned())).collect()
    };
    first.layout == second.layout && places(first) == places(second)
}
