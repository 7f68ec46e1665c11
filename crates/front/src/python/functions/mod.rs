//! Python functions, typed from their arguments as Numba does.

mod host;
pub mod strings;
mod types;

pub use host::{
    Answer, Compiled, Constant, Definition, Handle, Host, Options, Raise, Signature, routines,
};
pub use types::{
    ArrayType, BLOCK_HEADER, Container, Element, Field, Foreign, Internal, Layout, Part,
    RecordType, Static, TupleClass, Type,
};

/// An array expression.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Formula(ArrayType);

impl Formula {
    fn array(&self) -> ArrayType {
        self.0.clone()
    }
}

/// Compiles `function` for one argument of each parameter, in order; `*args` is one tuple. With
/// `result`, what it returns is converted to that type. An error is ready to show.
pub fn compile(
    _host: &mut dyn Host,
    _function: Handle,
    _arguments: &[Type],
    _result: Option<&Type>,
) -> Result<Compiled, String> {
    Err("Python functions cannot be compiled yet".into())
}

/// The one of `signatures` that these arguments fit best, if any. Numbers may need converting.
pub fn select<'a>(signatures: &'a [Signature], arguments: &[Type]) -> Option<&'a Signature> {
    signatures.iter().find(|signature| signature.parameters == arguments)
}
