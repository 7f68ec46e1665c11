//! The typed IR that every front end lowers to and every back end reads.
//!
//! The IR is structured: a function is a tree of blocks, and control leaves a block only through
//! a labelled exit. A [`Value`] is assigned once and is visible to the end of its block. A
//! [`Local`] is mutable and scoped the same way. Every operation is defined for every operand,
//! so only loads, stores and calls care whether they are reached.
//!
//! ```
//! use hotloop_ir::{Module, interpret::Interpreter, verify};
//!
//! let module: Module = "func @twice(%x: i32) -> (i32) { %y: i32 = add %x, %x  return %y }"
//!     .parse()
//!     .unwrap();
//! verify(&module).unwrap();
//! assert_eq!(Interpreter::new(&module).call_named("twice", &[21]).unwrap(), [42]);
//! ```

#[macro_use]
mod macros;

mod builder;
mod calls;
pub mod context;
mod diagnostic;
mod dtype;
pub mod effects;
pub mod element;
pub mod evaluate;
pub mod formula;
mod function;
pub mod interpret;
mod ladders;
pub mod limits;
mod math;
mod module;
mod ops;
mod origins;
mod routines;
mod source_map;
pub mod target;
mod text;
mod types;
mod verify;
pub mod visit;

pub use builder::Builder;
pub use calls::CallGraph;
pub use diagnostic::{Diagnostic, LineTable, SourceId, Sources, Span};
pub use dtype::{DType, DTypeKind};
pub use function::{
    Block, Callee, Expr, For, Function, Label, Linkage, Local, Schedule, Stmt, Value,
};
pub use ladders::MAX_NESTED_ARMS;
pub use math::{LibraryFn, MathFn};
pub use module::{
    ErrorKind, External, ExternalId, FunctionId, MAX_FAILURE_VALUES, Module, Site, SiteId, Table,
    TableId,
};
pub use ops::{AtomicOp, BinaryOp, CompareOp, ReduceOp, ShortFloat, UnaryOp};
pub use origins::{InlinedCall, Origin, OriginId};
pub use routines::{CType, Effect, Routine};
pub use source_map::{Position, SourceMap};
pub use target::Target;
pub use text::ParseError;
pub use types::{Scalar, Type};
pub use verify::{VerifyError, verify};
