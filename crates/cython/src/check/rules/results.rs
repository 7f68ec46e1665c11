//! The types that Cython knows the results of builtins, methods and operators on objects to have.
//!
//! They matter where C values come of them: `c` in `for c in data.strip()` is an `unsigned char`
//! only because the result is known to be `bytes`.

use crate::model::builtins::Builtin::{
    self, ByteArray, Bytes, Dict, FrozenSet, Int, List, MemoryView, Set, Str, Tuple,
};
use crate::model::types::{Contents, Integer, ObjectClass, Type};
use hotloop_syntax::ast::Operator;

/// The result of a builtin that is called as an object, with this many arguments.
pub fn of_builtin(name: &str, count: usize) -> Option<Type> {
    Some(match name {
        "ascii" | "bin" | "chr" | "format" | "hex" | "oct" | "repr" => Type::STR,
        "callable" | "hasattr" | "issubclass" => Type::BINT,
        "ord" => Type::LONG,
        "sorted" => Type::LIST,
        _ => Type::builtin(match Builtin::named(name)? {
            class @ (ByteArray | Bytes | Dict | FrozenSet | Int | List | Set | Str | Tuple) => {
                class
            }
            class @ (Builtin::Range | Builtin::Exception(_)) => class,
            class @ Builtin::Type if count == 1 => class,
            _ => return None,
        }),
    })
}

/// The result of a method of one of Python's own classes.
pub fn of_method(receiver: &Type, method: &str) -> Option<Type> {
    let class = receiver.builtin_class()?;
    let (own, is_text) = (Type::builtin(class), matches!(class, ByteArray | Bytes | Str));
    Some(match (class, method) {
        (List | Tuple, "count" | "index") => Type::SSIZE_T,
        (Int, "bit_count" | "bit_length") | (Dict | List | Set, "copy") => own,
        (Int, "to_bytes") | (MemoryView, "tobytes") | (Str, "encode") => Type::BYTES,
        (ByteArray | Bytes, "decode" | "hex") | (Str, "format" | "format_map") => Type::STR,
        _ if !is_text => return None,
        (_, "count" | "find" | "index" | "rfind" | "rindex") => Type::SSIZE_T,
        (_, "endswith" | "startswith") => Type::BINT,
        (
            _,
            "isalnum" | "isalpha" | "isascii" | "isdecimal" | "isdigit" | "isidentifier"
            | "islower" | "isnumeric" | "isprintable" | "isspace" | "istitle" | "isupper",
        ) => Type::BINT.as_expectation(),
        (_, "partition" | "rpartition") => Type::tuple_of(vec![own; 3]),
        (_, "rsplit" | "split" | "splitlines") => {
            Type::holding(ObjectClass::Builtin(List), Contents::Uniform(own))
        }
        (
            _,
            "capitalize" | "casefold" | "center" | "expandtabs" | "join" | "ljust" | "lower"
            | "lstrip" | "removeprefix" | "removesuffix" | "replace" | "rjust" | "rstrip" | "strip"
            | "swapcase" | "title" | "translate" | "upper" | "zfill",
        ) => own,
        _ => return None,
    })
}

/// The result of an operator that Python computes.
pub fn of_operator(op: Operator, left: &Type, right: &Type) -> Type {
    let (left, right) = (left.boxed(), right.boxed());
    let class = match (left.builtin_class(), op, right.builtin_class()) {
        (_, Operator::Div | Operator::Pow, _) => None,
        (Some(Int), _, Some(Int)) => Some(Int),
        (Some(a), Operator::Add, Some(b)) if a == b && left.is_sequence() => Some(a),
        (Some(class), Operator::Mult, Some(Int)) if left.is_sequence() => Some(class),
        (Some(Int), Operator::Mult, Some(class)) if right.is_sequence() => Some(class),
        (Some(class @ (Bytes | Str)), Operator::Mod, Some(_)) => Some(class),
        _ => None,
    };
    class.map_or(Type::OBJECT, Type::builtin)
}

impl Type {
    /// The class of the object that it converts to, for integers and characters.
    fn boxed(&self) -> Self {
        match self {
            Self::Int(Integer::Ucs4) => Self::STR,
            _ if self.is_integer() => Self::BIG_INTEGER,
            _ => self.clone(),
        }
    }

    /// Whether it is one of Python's sequences that store their length.
    pub(crate) fn is_sequence(&self) -> bool {
        matches!(self.builtin_class(), Some(ByteArray | Bytes | List | Str | Tuple))
    }
}
