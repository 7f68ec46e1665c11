//! Structs, unions, enums and fused types.

use hotloop_ir::limits::MAX_SPECIALISATIONS;
use hotloop_ir::{Diagnostic, Span};
use hotloop_lower::c::{RecordLayout, TypeLayout};

use super::classes::class_named;
use super::header_types::record_in_c;
use super::variables::check_complete;
use super::{File, Result, redeclared};
use crate::model::constants::evaluate_constant;
use crate::model::containers::view_name;
use crate::model::header::Storage;
use crate::model::limits::{check_bytes, extent_of_struct};
use crate::model::lookup::{generic_type, resolve_type};
use crate::model::symbols::{
    Binding, Construct, Declarations, Declared, Enum, Field, Fused, FusedId, ScopeId, Struct,
    StructId, Symbol, Value,
};
use crate::model::typedefs::note_spelling;
use crate::model::types::{Integer, Type};
use hotloop_syntax::ast::{CEnum, CStruct, CType, CTypeKind, Stmt, StmtKind, Visibility};

/// The integer in which gcc keeps an enum: an unsigned one unless a member is negative. A header
/// may have negative members that its declaration leaves out, so there `int` comes first.
pub(super) fn holding(members: &[(String, i64)], is_extern: bool) -> Integer {
    let holds = |integer: &Integer| members.iter().all(|(_, value)| integer.c_type().holds(*value));
    let choices = [Integer::UnsignedInt, Integer::Int, Integer::UnsignedLong];
    is_extern
        .then_some(Integer::Int)
        .into_iter()
        .chain(choices)
        .find(holds)
        .unwrap_or(Integer::Long)
}

/// Makes a struct's or a class's name known before anything is declared.
pub(super) fn announce(declarations: &mut Declarations, file: File, statement: &Stmt) {
    match &statement.kind {
        StmtKind::CTypedef { name, .. } => _ = declarations.typedefs.insert(name.clone()),
        StmtKind::CppClass(class) => {
            super::cpp::announce(declarations, file.scope, class, statement.span)
        }
        StmtKind::CStruct(record) => _ = struct_named(declarations, file.scope, &record.name),
        StmtKind::ClassDef(definition) if definition.c.is_some() => {
            class_named(declarations, file.scope, definition);
        }
        StmtKind::CExtern { body, .. } => {
            body.iter().for_each(|inner| announce(declarations, file, inner))
        }
        _ => {}
    }
}

pub(super) fn struct_named(
    declarations: &mut Declarations,
    scope: ScopeId,
    name: &str,
) -> StructId {
    if let Some(Symbol::Type(Type::Struct(id))) = declarations.lookup(scope, name) {
        return id;
    }
    let id = Struct { name: name.into(), ..Struct::default() }.add_to(declarations);
    declarations.bind(scope, name, Symbol::Type(Type::Struct(id)));
    id
}

/// Lays out a struct or a union as it is written.
pub(super) fn record(
    declarations: &mut Declarations,
    file: File,
    written: &CStruct,
    span: Span,
) -> Result {
    let id = struct_named(declarations, file.scope, &written.name);
    // No header has a struct that the module itself defines.
    let c_name = (file.is_library && !written.name.starts_with('_')).then(|| record_in_c(written));
    declarations[id].c_name.clone_from(&c_name);
    let Some(variables) = &written.fields else { return Ok(()) };
    if declarations[id].is_complete {
        return Err(redeclared(&written.name, span));
    }
    let mut fields = Vec::new();
    let mut layout = if written.is_union { RecordLayout::UNION } else { RecordLayout::STRUCT };
    for variable in variables {
        let ty = resolve_type(declarations, file.scope.into(), &variable.c_type)?;
        check_complete(declarations, &ty, variable.span)?;
        note_spelling(declarations, &variable.name, &variable.c_type, &ty);
        if matches!(ty, Type::Object { .. } | Type::View(_)) && !file.is_library {
            return Err(Diagnostic::new("a struct cannot hold a Python object", variable.span));
        }
        let member = declarations.layout_of(&ty);
        let offset = layout.add(if written.packed { member.packed() } else { member });
        check_bytes("this struct", layout.end(), variable.span)?;
        fields.push(Field {
            name: variable.name.clone(),
            ty,
            offset,
            visibility: variable.visibility,
            storage: Storage::Plain,
        });
    }
    declarations[id] = Struct {
        name: written.name.clone(),
        is_union: written.is_union,
        c_name,
        is_complete: true,
        why_incomplete: None,
        is_partial: false,
        extent: extent_of_struct(declarations, fields.iter().map(|it| &it.ty), span)?,
        fields,
        layout: layout.finish(),
    };
    Ok(())
}

pub(super) fn enumeration(
    declarations: &mut Declarations,
    file: File,
    written: &CEnum,
    is_extern: bool,
    span: Span,
) -> Result {
    let (mut members, mut outer, mut next) = (Vec::new(), Vec::new(), 0);
    for item in &written.items {
        let value = match &item.value {
            Some(value) => {
                evaluate_constant(declarations, file.scope.into(), value)?.as_code().as_integer()
            }
            None => Some(next),
        };
        let value = value.and_then(|value| i64::try_from(value).ok());
        let value =
            value.ok_or_else(|| Diagnostic::new("an enum's members are integers", item.span))?;
        // Later members may use it. It gets its type once all are known.
        let hidden = declarations.lookup(file.scope, &item.name);
        outer.push((&item.name, hidden));
        declarations.bind(file.scope, &item.name, Symbol::Constant(Value::Int(value.into()), None));
        members.push((item.name.clone(), value));
        next = i128::from(value) + 1;
    }
    let integer = match written
        .underlying
        .as_ref()
        .map(|it| resolve_type(declarations, file.scope.into(), it))
        .transpose()?
    {
        Some(Type::Int(integer)) => integer,
        Some(_) => {
            return Err(Diagnostic::new("an enum's underlying type must be an integer", span));
        }
        None => holding(&members, is_extern || written.is_scoped),
    };
    let declared = Enum {
        name: written.name.clone().unwrap_or_default(),
        scope: file.scope,
        members: members.clone(),
        is_visible: written.overridable,
        is_scoped: written.is_scoped,
        c_name: None,
        doc: written.doc.clone(),
    };
    let id = declared.add_to(declarations);
    if let Some(name) = &written.name {
        declarations.bind(file.scope, name, Symbol::Type(Type::Enum(id, integer)));
    }
    for (name, hidden) in outer.into_iter().rev().filter(|_| written.is_scoped) {
        let symbols = &mut declarations[file.scope].symbols;
        _ = match hidden {
            Some(symbol) => symbols.insert(name.clone(), symbol),
            None => symbols.remove(name),
        };
    }
    for (name, value) in members.into_iter().filter(|_| !written.is_scoped) {
        let ty = match written.name {
            Some(_) => Type::Enum(id, integer),
            None if i32::try_from(value).is_ok() => Type::INT,
            None => Type::Int(integer),
        };
        declarations.bind(file.scope, &name, Symbol::Constant(Value::Int(value.into()), Some(ty)));
    }
    if written.overridable {
        declarations.constructs.insert(span, Construct::Enum(id));
    }
    Ok(())
}

pub(super) fn fused(
    declarations: &mut Declarations,
    file: File,
    name: &str,
    types: &[CType],
) -> Result {
    let mut members = Vec::new();
    for written in types {
        let ty = match generic_type(declarations, file.scope.into(), written) {
            // It gets no specialisation, so a call that needs one fails. It keeps its place,
            // which the names of exported specialisations count.
            Err(error)
                if file.scope != ScopeId::MAIN
                    && !declarations.headers.inquiry.is_blamed(&error) =>
            {
                Type::Void
            }
            ty => ty?,
        };
        let mut inner = Vec::new();
        ty.collect_fused(&mut inner);
        for bindings in specialisations(declarations, &inner, written.span)? {
            let ty = ty.specialise(&bindings);
            let name = match (&written.kind, bindings.as_slice()) {
                (CTypeKind::Named(path), []) => path.last().cloned().unwrap_or_default(),
                (CTypeKind::Named(_), [only]) => {
                    declarations[only.fused].members[only.choice].0.clone()
                }
                _ => view_name(declarations, &ty).unwrap_or_else(|| declarations.type_name(&ty)),
            };
            members.push((name, ty));
        }
    }
    let id = Fused { name: name.into(), members }.add_to(declarations);
    declarations.bind(file.scope, name, Symbol::Type(Type::Fused(id)));
    Ok(())
}

/// Every way to choose a member of each fused type.
pub(super) fn specialisations(
    declarations: &Declarations,
    fused: &[FusedId],
    span: Span,
) -> Result<Vec<Vec<Binding>>> {
    let mut all = vec![Vec::new()];
    for &id in fused {
        let members = declarations[id].members.iter().enumerate();
        let choices = members.filter(|(_, (_, ty))| *ty != Type::Void);
        let choices: Vec<_> = choices
            .map(|(choice, (name, ty))| {
                let typedef = declarations.typedefs.contains(name).then(|| (**name).into());
                Binding { fused: id, choice, ty: ty.clone(), typedef }
            })
            .collect();
        if all.len() * choices.len() > MAX_SPECIALISATIONS {
            return Err(Diagnostic::new("these fused types have too many combinations", span));
        }
        let extend = |earlier: &Vec<Binding>| {
            choices
                .iter()
                .map(|choice| [earlier.as_slice(), std::slice::from_ref(choice)].concat())
                .collect::<Vec<_>>()
        };
        all = all.iter().flat_map(extend).collect();
    }
    Ok(all)
}

/// The struct of [`Type::MUTEX`]. Its field is a pointer, so that it converts to no object.
pub(super) fn mutex() -> Struct {
    let (ty, visibility) = (Type::Void.pointer(), Visibility::Private);
    Struct {
        name: "cython.pymutex".into(),
        is_complete: true,
        fields: vec![Field {
            name: ".state".into(),
            ty,
            offset: 0,
            visibility,
            storage: Storage::Plain,
        }],
        layout: TypeLayout::POINTER,
        ..Struct::default()
    }
}
