//! Compiles Python functions, which are typed from their arguments as Numba types them.
//!
//! | Stage | Takes | Gives |
//! |---|---|---|
//! | `resolve` | A function's syntax tree | The variable that each name means, and other facts that need no types |
//! | `infer` | Those, and the types of the arguments | A `typed` tree for each variant of each function that is reached |
//! | `fusion` | The typed trees | The same, with fewer temporary arrays |
//! | `field_reads` | The typed trees | The same, with cheaper reads of structs' fields |
//! | `emit` | The typed trees | An IR module |
//!
//! Only `infer` can refuse a program, and only `emit` knows how values lie in memory.

mod emit;
mod field_reads;
mod formula;
mod fusion;
mod host;
mod infer;
pub mod literals;
mod resolve;
mod rules;
mod structs;
mod template;
mod time;
mod typed;
mod types;

use std::ops::Range;
use std::sync::Arc;

pub use hotloop_ir::LineTable;
use hotloop_ir::Sources;

pub use host::{
    Answer, BlockInput, Compiled, Constant, Definition, ForeignCalls, Handle, Host,
    InterpretedBlock, Options, Raise, Resumer, Signature,
};
pub use rules::select;
pub use structs::{BlockLayout, FieldState, StructKind, StructType};
pub use time::{TimeKind, TimeType, TimeUnit};
pub use types::{
    ArrayType, BLOCK_HEADER, CharsType, Container, Element, EnumClass, Exporter, Field, Foreign,
    ForeignKind, FunctionType, GeneratorId, Internal, Layout, Part, RecordType, Static, TupleClass,
    TupleRole, Type,
};

/// Compiles `function` for one argument of each parameter, in order; `*args` is one tuple. With
/// `result`, what it returns is converted to that type. An error is ready to show.
pub fn compile(
    host: &mut dyn Host,
    function: Handle,
    arguments: &[Type],
    result: Option<&Type>,
) -> Result<Compiled, String> {
    let mut program = infer::infer(host, function, arguments, result)?;
    fusion::run(&mut program);
    field_reads::run(&mut program);
    host.keep_globals()?;
    Ok(emit::emit(program, host))
}

/// The typed tree from which [`compile`] would emit its code, as text.
pub fn typed_tree(
    host: &mut dyn Host,
    function: Handle,
    arguments: &[Type],
) -> Result<String, String> {
    Ok(infer::infer(host, function, arguments, None)?.to_string())
}

/// The bytes that [`compile`] would read for a [`Definition`] with this file, text and offset. An
/// error is ready to show.
pub fn extent(file: &str, text: Arc<str>, offset: usize) -> Result<Range<usize>, String> {
    let mut sources = Sources::default();
    let source = sources.share(file, text);
    match hotloop_syntax::parse_callable(&sources, source, offset) {
        Ok(tree) => Ok(offset..tree.span.end as usize),
        Err(error) => Err(error.render(&sources)),
    }
}

/// Runs a step of a recursion over a tree, with room on the stack for the interpreter too.
fn with_room<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 8 << 20, step)
}
