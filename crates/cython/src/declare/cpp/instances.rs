//! The classes whose methods the module must compile: those that it defines, and each instance of
//! its templates that it names.
//!
//! An instance is a class of its own in the shim, and gets its own copy of the methods. Spelling a
//! type notes each such class in it, so it is enough to spell all the types that the code mentions.

use std::collections::HashSet;
use std::sync::Arc;

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::{CType, ExprKind, FunctionDef, Stmt};

use super::mentions::{Mention, Walker};
use crate::declare::Result;
use crate::declare::records::specialisations;
use crate::model::cpp::members::{bases_of, class_field};
use crate::model::cpp::spelling::spell_cpp;
use crate::model::cpp::{CppType, MAX_OWN_TYPES, Member};
use crate::model::lookup::generic_type;
use crate::model::symbols::{Declarations, ScopeId, Symbol};
use crate::model::types::Type;

pub struct OwnClasses {
    /// The names in the shim of those that have been given out.
    done: HashSet<String>,
    has_templates: bool,
}

impl OwnClasses {
    pub fn of(declarations: &Declarations, body: &[Stmt]) -> Self {
        for symbol in declarations[ScopeId::MAIN].symbols.values() {
            if let Symbol::Type(ty @ Type::Cpp(_)) = symbol {
                spell_cpp(declarations, ty);
            }
        }
        let mut classes = declarations.cpp_classes.iter();
        let has_templates = classes.any(|it| it.is_own && !it.parameters.is_empty());
        if has_templates {
            Walker(&mut |it| note(declarations, it)).block(&mut body.to_vec());
        }
        Self { done: HashSet::new(), has_templates }
    }

    /// Adds the instances that a method names.
    pub fn add_from(&self, declarations: &Declarations, method: &mut FunctionDef) {
        if self.has_templates {
            Walker(&mut |it| note(declarations, it)).function(method);
        }
    }

    pub fn next(&mut self, declarations: &Declarations) -> Result<Option<Arc<CppType>>> {
        let is_new = |(name, ty): &(String, Arc<CppType>)| {
            declarations[ty.class].scope == ScopeId::MAIN && !self.done.contains(name)
        };
        let Some((name, ty)) = declarations.cpp.own_classes().into_iter().find(is_new) else {
            return Ok(None);
        };
        let class = &declarations[ty.class];
        self.done.insert(name);
        if self.done.len() > MAX_OWN_TYPES {
            return Err(Diagnostic::new("this template has too many instances", class.span));
        }
        for base in bases_of(declarations, &ty)? {
            spell_cpp(declarations, &Type::Cpp(base));
        }
        for (name, member) in &class.members {
            match member {
                Member::Field(_) => _ = class_field(declarations, &ty, name),
                Member::Class(inner) => {
                    let inner = CppType { outer: Some(ty.clone()), ..CppType::named(*inner) };
                    spell_cpp(declarations, &Type::Cpp(inner.into()));
                }
                _ => {}
            }
        }
        Ok(Some(ty))
    }
}

/// What is no type, or has an error, is left to the code that uses it.
fn note(declarations: &Declarations, mention: Mention) {
    let written = match mention {
        Mention::Type(written) => Some(written.clone()),
        Mention::Expression(it) if matches!(it.kind, ExprKind::Subscript { .. }) => {
            CType::from_expression(it)
        }
        Mention::Expression(_) => None,
    };
    let Some(written) = written else { return };
    let Ok(ty) = generic_type(declarations, ScopeId::MAIN.into(), &written) else { return };
    let mut fused = Vec::new();
    ty.collect_fused(&mut fused);
    for bindings in specialisations(declarations, &fused, written.span).unwrap_or_default() {
        spell_cpp(declarations, &ty.specialise(&bindings));
    }
}
