//! Structs, unions, enums and fused types.

use hotloop_ir::limits::MAX_SPECIALISATIONS;
use hotloop_ir::{Diagnostic, Span};

use super::{Declarer, File, Result, redeclared};
use crate::python::cython::limits::check_bytes;
use crate::python::cython::resolve::NO_LONG_DOUBLE;
use crate::python::cython::symbols::{
    Binding, Declared, Enum, Field, Fused, FusedId, Place, ScopeId, Struct, StructId, Symbol, Value,
};
use crate::python::cython::types::Type;
use crate::python::syntax::ast::{CEnum, CStruct, CType, CTypeKind, Stmt, StmtKind};

impl Declarer<'_> {
    /// Makes a struct's or a class's name known before anything is declared.
    pub(super) fn announce(&mut self, file: File, statement: &Stmt) {
        match &statement.kind {
            StmtKind::CStruct(record) => _ = self.struct_named(file.scope, &record.name),
            StmtKind::ClassDef(definition) if definition.c.is_some() => {
                self.class_named(file.scope, definition);
            }
            StmtKind::CExtern { body, .. } => {
                body.iter().for_each(|inner| self.announce(file, inner))
            }
            _ => {}
        }
    }

    fn struct_named(&mut self, scope: ScopeId, name: &str) -> StructId {
        if let Some(Symbol::Type(Type::Struct(id))) = self.declarations.lookup(scope, name) {
            return id;
        }
        let id = Struct { name: name.into(), ..Struct::default() }.add_to(&mut self.declarations);
        self.bind(scope, name, Symbol::Type(Type::Struct(id)));
        id
    }

    pub(super) fn record(
        &mut self,
        file: File,
        written: &CStruct,
        is_extern: bool,
        span: Span,
    ) -> Result {
        let id = self.struct_named(file.scope, &written.name);
        // A declaration may leave out or reorder the fields that its header has.
        let Some(variables) = written.fields.as_ref().filter(|_| !is_extern || file.is_library)
        else {
            return Ok(());
        };
        if self.declarations[id].is_complete {
            return Err(redeclared(&written.name, span));
        }
        let (mut fields, mut size, mut alignment) = (Vec::new(), 0u32, 1);
        for variable in variables {
            let ty = self.declarations.resolve_type(file.scope.into(), &variable.c_type)?;
            self.check_complete(&ty, variable.span)?;
            if matches!(ty, Type::Object { .. } | Type::View(_)) && !file.is_library {
                return Err(Diagnostic::new("a struct cannot hold a Python object", variable.span));
            }
            let needed = if written.packed { 1 } else { self.declarations.alignment_of(&ty) };
            let offset = if written.is_union { 0 } else { size.next_multiple_of(needed) };
            size = size.max(offset + self.declarations.size_of(&ty));
            check_bytes("this struct", size, variable.span)?;
            alignment = alignment.max(needed);
            fields.push(Field {
                name: variable.name.clone(),
                ty,
                offset,
                visibility: variable.visibility,
            });
        }
        self.declarations[id] = Struct {
            name: written.name.clone(),
            is_union: written.is_union,
            is_complete: true,
            extent: self.declarations.extent_of_struct(fields.iter().map(|it| &it.ty), span)?,
            fields,
            size: size.next_multiple_of(alignment),
            alignment,
        };
        Ok(())
    }

    pub(super) fn enumeration(&mut self, file: File, written: &CEnum, span: Span) -> Result {
        let name = written.name.clone().unwrap_or_default();
        let declared =
            Enum { name, scope: file.scope, members: Vec::new(), is_visible: written.overridable };
        let id = declared.add_to(&mut self.declarations);
        let ty = written.name.as_ref().map_or(Type::INT, |_| Type::Enum(id));
        if let Some(name) = &written.name {
            self.bind(file.scope, name, Symbol::Type(ty.clone()));
        }
        let mut next = 0;
        for item in &written.items {
            let value = match &item.value {
                Some(value) => {
                    self.declarations.evaluate(file.scope.into(), value)?.as_code().as_integer()
                }
                None => Some(next),
            };
            let value = value.filter(|value| i64::try_from(*value).is_ok());
            let value = value
                .ok_or_else(|| Diagnostic::new("an enum's members are integers", item.span))?;
            // As in C compilers, a member too large for an `int` is wider.
            let member_type = if i32::try_from(value).is_ok() { ty.clone() } else { Type::LONG };
            self.declarations[id].members.push((item.name.clone(), value as i32));
            self.bind(
                file.scope,
                &item.name,
                Symbol::Constant(Value::Int(value), Some(member_type)),
            );
            next = value + 1;
        }
        if written.overridable {
            self.declarations.places.insert(span, Place::Enum(id));
        }
        Ok(())
    }

    pub(super) fn fused(&mut self, file: File, name: &str, types: &[CType]) -> Result {
        let mut members = Vec::new();
        for written in types {
            let ty = match self.declarations.generic_type(file.scope.into(), written) {
                // It gets no specialisation, so a call that needs one fails. It keeps its place,
                // which the names of exported specialisations count.
                Err(error) if file.scope != ScopeId::MAIN || error.message == NO_LONG_DOUBLE => {
                    Type::Void
                }
                ty => ty?,
            };
            let mut inner = Vec::new();
            ty.collect_fused(&mut inner);
            for bindings in self.specialisations(&inner, written.span)? {
                let ty = ty.specialise(&bindings);
                let name = match (&written.kind, bindings.as_slice()) {
                    (CTypeKind::Named(path), []) => path.last().cloned().unwrap_or_default(),
                    (CTypeKind::Named(_), [only]) => {
                        self.declarations[only.fused].members[only.choice].0.clone()
                    }
                    _ => self.declarations.type_name(&ty),
                };
                members.push((name, ty));
            }
        }
        let id = Fused { name: name.into(), members }.add_to(&mut self.declarations);
        self.bind(file.scope, name, Symbol::Type(Type::Fused(id)));
        Ok(())
    }

    /// Every way to choose a member of each fused type.
    pub(super) fn specialisations(
        &self,
        fused: &[FusedId],
        span: Span,
    ) -> Result<Vec<Vec<Binding>>> {
        let mut all = vec![Vec::new()];
        for &id in fused {
            let members = self.declarations[id].members.iter().enumerate();
            let choices = members.filter(|(_, (_, ty))| *ty != Type::Void);
            let choices: Vec<_> = choices
                .map(|(choice, (_, ty))| Binding { fused: id, choice, ty: ty.clone() })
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
}
