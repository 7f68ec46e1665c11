//! C++ in a function's body.
//!
//! The value of a class is its address. A [`Category`](crate::typed::Category) says whether it is a
//! temporary, which the frame owns to the end of its statement. Cython's rules choose a declaration,
//! which gives the types of the result and of the arguments that come from Python. The operation is
//! then left to the C++ compiler, through a wrapper for the very types of its operands.
//!
//! | Module | Has |
//! |---|---|
//! | `invoke` | One operation on its way to a wrapper |
//! | `overloads` | The choice of a declaration, and the deduction of template arguments |
//! | `values` | Copies, assignments, references, and conversions between classes |
//! | `members`, `operators` | Fields, methods and operators |
//! | `containers` | The operations of `vector`, `string` and smart pointers that need no call |
//! | `iteration`, `objects` | Loops, and conversions to and from Python's objects |
//! | `optional` | Variables and attributes under `cpp_locals` |
//! | `type_names` | `cython.typeof` |
//! | `calls` | The syntax of calls, `new`, and `cython.operator` |

mod calls;
mod containers;
mod invoke;
mod iteration;
mod members;
mod objects;
mod operators;
mod optional;
mod overloads;
mod type_names;
mod values;

use crate::model::types::Type;

pub use calls::{
    address, call, call_value, delete, function_value, method_call, negation, reversed,
    special_call,
};
pub use invoke::{Invoke, call_header_function, call_through_pointer, discarded};
pub use iteration::{count_if_fixed, iterate};
pub use members::{field, named_value};
pub use objects::{text_of, to_object};
pub use operators::{binary, cast, compare, has_index, index, length, truth_of, unary, update};
pub use optional::{Holder, OptionalPlace, unwrapped};
pub use type_names::result_name;
pub use values::{
    as_place, assign, by_value, choose, coerce, dereferenced, mark_addressed, read, returned,
    snapshot, through_reference,
};

/// Whether a conversion to or from this type may be C++'s.
pub fn concerns(ty: &Type) -> bool {
    matches!(ty.pointee().unwrap_or(ty), Type::Cpp(_) | Type::Reference { .. })
}
