//! C globals, and the test that a type has a size.

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::{CTypeKind, CVariable, Visibility};

use super::{File, Result, redeclared};
use crate::model::constants::evaluate_constant;
use crate::model::cpp::layout::check_class;
use crate::model::cpp::storage_for;
use crate::model::lookup::resolve_type;
use crate::model::symbols::{Declarations, Declared, Symbol, Variable};
use crate::model::typedefs::note_spelling;
use crate::model::types::Type;

pub(super) fn variable(declarations: &mut Declarations, file: File, written: &CVariable) -> Result {
    let ty = resolve_type(declarations, file.scope.into(), &written.c_type)?;
    if let (true, CTypeKind::Const(_), Some(value)) =
        (file.is_pxd, &written.c_type.kind, &written.value)
    {
        let value = evaluate_constant(declarations, file.scope.into(), value)?;
        let value = value.converted(&ty).unwrap_or(value);
        declarations.bind(file.scope, &written.name, Symbol::Constant(value, Some(ty)));
        return Ok(());
    }
    let ty = match written.visibility {
        Visibility::Extern => ty,
        _ => storage_for(declarations, &declarations[file.scope].directives, ty),
    };
    check_complete(declarations, &ty, written.span)?;
    note_spelling(declarations, &written.name, &written.c_type, &ty);
    match declarations.lookup(file.scope, &written.name) {
        Some(Symbol::Variable(id)) if declarations[id].ty == ty => return Ok(()),
        // Within a `.pxd` the last declaration counts, as in Cython.
        Some(Symbol::Variable(_)) if !file.is_pxd => {
            return Err(redeclared(&written.name, written.span));
        }
        _ => {}
    }
    let symbol = (written.visibility == Visibility::Extern)
        .then(|| written.c_name.as_ref().unwrap_or(&written.name).clone());
    let variable = Variable {
        name: written.name.clone(),
        ty,
        scope: file.scope,
        symbol,
        accessors: None,
        span: written.span,
    };
    let id = variable.add_to(declarations);
    declarations.bind(file.scope, &written.name, Symbol::Variable(id));
    Ok(())
}

pub(super) fn check_complete(declarations: &Declarations, ty: &Type, span: Span) -> Result {
    match ty {
        Type::Array(element, _) => check_complete(declarations, element, span),
        Type::Cpp(_) => {
            let mut fused = Vec::new();
            ty.collect_fused(&mut fused);
            // Each specialisation is checked where it has a value.
            if fused.is_empty() { check_class(declarations, ty, span).map(drop) } else { Ok(()) }
        }
        Type::Struct(id) if let Some(error) = declarations[*id].why_unusable() => {
            Err(crate::used_at(&error, span))
        }
        Type::Struct(id) if declarations[*id].is_complete => Ok(()),
        Type::Struct(_) | Type::Void | Type::Function(_) => Err(Diagnostic::new(
            format!("the size of `{}` is not known", declarations.type_name(ty)),
            span,
        )
        .with_help("use a pointer to it")),
        _ => Ok(()),
    }
}
