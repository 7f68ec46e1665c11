//! The typedefs of `cdef extern` blocks that a C++ header gives another meaning.

use hotloop_ir::Span;

use super::class_symbol;
use crate::headers::cpp::Question;
use crate::headers::{Asker, Reply};
use crate::model::cpp::CppClass;
use crate::model::cpp::layout::ask_cpp_for;
use crate::model::symbols::{Declarations, Declared, ScopeId, Symbol};
use crate::model::types::Type;

/// `ctypedef declared name "c_name"`.
pub struct Typedef<'a> {
    pub scope: ScopeId,
    pub name: &'a str,
    pub c_name: &'a str,
    pub declared: &'a Type,
    pub span: Span,
}

impl Typedef<'_> {
    /// What its name stands for. `found` is the type that it has by C's rules.
    pub fn symbol(self, declarations: &mut Declarations, found: Type) -> Symbol {
        let Self { scope, name, c_name, declared, span } = self;
        let ask = |question| ask_cpp_for(declarations, Asker { name: Some(name), span }, &question);
        match (declared, &found) {
            // A class that acts as an integer, such as one of 256 bits.
            (Type::Int(_), Type::Struct(_))
                if declarations.is_cpp()
                    && let Ok(Reply::Known(fact)) = ask(Question::IsInteger(c_name.into()))
                    && fact.number == 1 =>
            {
                let class =
                    CppClass { is_integer: true, ..CppClass::new(name, c_name, scope, span) };
                return class_symbol(class.add_to(declarations));
            }
            // Cython's C++ spells only the typedef, so the class may be made up to describe it.
            (Type::Cpp(ty), _)
                if let class = &declarations[ty.class]
                    && !class.is_own
                    && class.parameters.is_empty()
                    && ty.outer.is_none()
                    && let Ok(Reply::Rejected(_)) = ask(Question::Class(class.c_name.clone()))
                    && let Ok(Reply::Known(_) | Reply::Pending) =
                        ask(Question::Class(c_name.into())) =>
            {
                declarations[ty.class].c_name = c_name.trim().into();
            }
            _ => {}
        }
        Symbol::Type(found)
    }
}
