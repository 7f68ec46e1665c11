//! Which types convert to and from Python's objects.

use hotloop_ir::{Diagnostic, Span};

use crate::model::symbols::Declarations;
use crate::model::types::Type;

/// Whether `ty` has a shape, and so converts to and from objects.
pub fn is_convertible(declarations: &Declarations, ty: &Type) -> bool {
    has_shape(declarations, ty, false)
}

fn has_shape(declarations: &Declarations, ty: &Type, in_buffer: bool) -> bool {
    match ty {
        Type::Pointer { .. } => in_buffer || ty.is_string(),
        Type::Array(element, _) => has_shape(declarations, element, in_buffer),
        Type::Struct(id) => {
            declarations[*id].is_complete
                && declarations[*id].fields.iter().all(|field| {
                    field.stored_type().is_some_and(|ty| has_shape(declarations, ty, in_buffer))
                })
        }
        Type::Tuple(items) => items.iter().all(|item| has_shape(declarations, item, in_buffer)),
        Type::View(view) => has_shape(declarations, &view.element, true),
        Type::Cpp(_) | Type::Reference { .. } => false,
        _ => !matches!(ty, Type::Function(_) | Type::Fused(_) | Type::SoftComplex),
    }
}

/// The error for a type that has no shape.
pub fn unconvertible_error(declarations: &Declarations, ty: &Type, span: Span) -> Diagnostic {
    let message =
        format!("`{}` cannot be converted to or from a Python object", declarations.type_name(ty));
    let help = "Python has no pointers: use a memoryview such as `double[:]`, or a `cdef` function";
    let help = matches!(ty, Type::Pointer { .. }).then(|| help.into());
    Diagnostic { help, ..Diagnostic::new(message, span) }
}
