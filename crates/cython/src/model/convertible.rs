//! Which types convert to and from Python's objects.

use hotloop_ir::{Diagnostic, Span};

use crate::model::symbols::Declarations;
use crate::model::types::Type;

impl Declarations {
    /// Whether `ty` has a shape, and so converts to and from objects.
    pub fn is_convertible(&self, ty: &Type) -> bool {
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
            Type::Cpp(_) | Type::Reference { .. } => false,
            _ => !matches!(ty, Type::Function(_) | Type::Fused(_) | Type::SoftComplex),
        }
    }

    /// The error for a type that has no shape.
    pub fn unconvertible(&self, ty: &Type, span: Span) -> Diagnostic {
        let message =
            format!("`{}` cannot be converted to or from a Python object", self.type_name(ty));
        let help =
            "Python has no pointers: use a memoryview such as `double[:]`, or a `cdef` function";
        let help = matches!(ty, Type::Pointer { .. }).then(|| help.into());
        Diagnostic { help, ..Diagnostic::new(message, span) }
    }
}
