//! Why a kernel cannot be defined or called. Each variant becomes one Python exception.

use hotloop_ir::ErrorKind;

/// Boxed, so that a successful call returns no more than a null pointer.
pub type Result<T> = std::result::Result<T, Box<Error>>;

#[derive(Debug, PartialEq)]
pub enum Error {
    Type(String),
    Value(String),
    Overflow(String),
    Memory(String),
    Axis {
        axis: i64,
        ndim: usize,
    },
    /// The user's code cannot be compiled. The text has its line and a caret.
    Compile(String),
    /// The user's code failed as it ran.
    Failed(ErrorKind, String),
    /// The same, for a Python function.
    Raised(crate::Raised),
    /// A bug in hotloop.
    Internal(String),
    /// The host has an exception of its own in hand, such as `KeyboardInterrupt`.
    Host,
}

impl Error {
    pub(crate) fn internal(cause: impl ToString) -> Box<Self> {
        Box::new(Self::Internal(cause.to_string()))
    }
}

/// Returns an error of the given variant, with a formatted message.
macro_rules! bail {
    ($variant:ident, $($message:tt)*) => {
        return Err($crate::error::build($crate::Error::$variant, format_args!($($message)*)))
    };
}
pub(crate) use bail;

#[cold]
#[inline(never)]
pub(crate) fn build(variant: fn(String) -> Error, message: std::fmt::Arguments) -> Box<Error> {
    Box::new(variant(message.to_string()))
}

/// A shape as Python prints it.
pub(crate) fn tuple(shape: &[usize]) -> String {
    let extents: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", extents.join(", "), if shape.len() == 1 { "," } else { "" })
}
