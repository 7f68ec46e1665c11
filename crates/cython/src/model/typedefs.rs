//! The one thing that is remembered of typedefs, which types see through: where one stands for
//! `float`.
//!
//! Cython infers `float` for a variable that is given a `float`. Given a `float32_t`, the variable
//! is Python's `float`, and so has double precision.

use crate::model::symbols::Declarations;
use crate::model::types::{Float, Type};
use hotloop_syntax::ast::{CType, CTypeKind, Expr};

/// Whether a type is written with a name that may be a typedef of `float`, and not with that word.
fn may_rename_float(written: &CType) -> bool {
    let is_other = |name: &str| !matches!(name, "float" | "floating");
    match &written.kind {
        CTypeKind::Named(path) => path.last().is_some_and(|name| is_other(name)),
        CTypeKind::Const(element)
        | CTypeKind::Pointer(element)
        | CTypeKind::Array { element, .. }
        | CTypeKind::MemoryView { element, .. } => may_rename_float(element),
        CTypeKind::Indexed { base, args, .. } => {
            let element =
                args.first().and_then(Expr::as_path).and_then(|path| path.last().copied());
            may_rename_float(base) && element.is_none_or(is_other)
        }
        _ => true,
    }
}

/// Whether `ty`, which is written like this, is or holds a typedef of `float`.
pub(crate) fn renames_float(written: &CType, ty: &Type) -> bool {
    let element = match ty {
        Type::View(view) | Type::Object { buffer: Some(view), .. } => &view.element,
        Type::Pointer { target, .. } | Type::Array(target, _) => {
            return renames_float(written, target);
        }
        _ => ty,
    };
    *element == Type::Float(Float::Single) && may_rename_float(written)
}

/// Notes how the type of a global, a field or a function's result is written.
pub(crate) fn note_spelling(
    declarations: &mut Declarations,
    name: &str,
    written: &CType,
    ty: &Type,
) {
    if renames_float(written, ty) {
        declarations.renamed_floats.insert(name.into());
    }
}
