//! The classes of the standard library that convert to and from Python's objects.

use super::{Argument, CppType};
use crate::model::convertible::is_convertible;
use crate::model::cpp::members::class_field;
use crate::model::symbols::Declarations;
use crate::model::types::Type;

/// Such a class, with its template arguments.
#[derive(Clone, Copy, Debug)]
pub enum Standard<'a> {
    String,
    StringView,
    Vector(&'a Argument),
    List(&'a Argument),
    Set(&'a Argument),
    Map(&'a Argument, &'a Argument),
    Pair(&'a Argument, &'a Argument),
    Complex(&'a Argument),
    /// Any class that is declared as an integer.
    Integer,
}

/// As in Cython, a class is known by its name in C++, whichever file declares it.
pub fn standard_class<'a>(declarations: &Declarations, ty: &'a CppType) -> Option<Standard<'a>> {
    if declarations[ty.class].is_integer {
        return Some(Standard::Integer);
    }
    Some(match (declarations[ty.class].c_name.strip_prefix("std::")?, &ty.arguments[..]) {
        ("string", []) => Standard::String,
        ("string_view", []) => Standard::StringView,
        ("vector", [item, ..]) => Standard::Vector(item),
        ("list", [item, ..]) => Standard::List(item),
        ("set" | "unordered_set", [item, ..]) => Standard::Set(item),
        ("map" | "unordered_map", [key, value, ..]) => Standard::Map(key, value),
        ("pair", [first, second]) => Standard::Pair(first, second),
        ("complex", [part]) => Standard::Complex(part),
        _ => return None,
    })
}

/// Whether it is `string` or `string_view`.
pub fn is_text_class(declarations: &Declarations, ty: &Type) -> bool {
    let standard = ty.as_class().and_then(|class| standard_class(declarations, class));
    matches!(standard, Some(Standard::String | Standard::StringView))
}

/// Whether values of a type convert to and from objects, if need be in machine code.
pub fn cpp_converts(declarations: &Declarations, ty: &Type) -> bool {
    converts_within(declarations, ty, 0)
}

fn converts_within(declarations: &Declarations, ty: &Type, depth: u32) -> bool {
    /// A struct can hold a vector of itself, and the code that converts it would have no end.
    const MAX_DEPTH: u32 = 16;
    let Type::Cpp(class) = ty else { return is_convertible(declarations, ty) };
    let converts =
        |it: &Argument| depth < MAX_DEPTH && converts_within(declarations, &it.ty, depth + 1);
    match standard_class(declarations, class) {
        Some(Standard::String | Standard::StringView | Standard::Integer) => true,
        Some(
            Standard::Vector(it) | Standard::List(it) | Standard::Set(it) | Standard::Complex(it),
        ) => converts(it),
        Some(Standard::Map(first, second) | Standard::Pair(first, second)) => {
            converts(first) && converts(second)
        }
        None => {
            let field = |name: &String| class_field(declarations, class, name).ok().flatten();
            let declared = &declarations[class.class];
            declared.is_struct
                && declared.fields.iter().all(|it| field(it).is_some_and(|(_, ty)| converts(&ty)))
        }
    }
}
