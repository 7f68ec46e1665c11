//! Compiles and runs kernels, Python functions and Cython modules. It knows nothing of CPython.
//!
//! A call of a [`Kernel`] broadcasts its arguments, finds the *specialisation* for their types and
//! then the *program* for their memory layout, fills a frame and runs it. When both are known
//! already it takes no lock and allocates nothing but its outputs.
//!
//! Each module imports only those above it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `error`, `table`, `number`, `casting`, `argument` | Errors, a lock-free map, and what a call consists of |
//! | `prange` | Plans which iterations of a parallel loop may share threads. |
//! | `routines` | The addresses of the runtime's routines |
//! | `tools` | Loads machine code so that debuggers and profilers see it. |
//! | `tier`, `program`, `listing`, `report` | Machine code for an IR module, the choice of its tier, and what `explain` shows of it |
//! | `cython` | Builds and links Cython modules. |
//! | `function` | Dispatches calls of Python functions on their argument types. |
//! | `element` | Helps to build *element functions*, the scalar code for one element of a kernel. |
//! | `typed_loop`, `ufunc` | A ufunc's type signatures, and Python functions as element functions |
//! | `describe` | A kernel's parameters and source code |
//! | `resolve` | Picks the dtype of each parameter for a call. |
//! | `specialise` | Makes the element functions for those dtypes. |
//! | `kernel_loop` | Wraps element functions in loops, loads and stores for the CPU. |
//! | `cuda` | Compiles and launches element functions on a GPU. |
//! | `launch` | Takes one call from its arguments to running code. |
//! | `kernel` | A description together with all that has been compiled for it |

mod argument;
mod casting;
pub mod cuda;
pub mod cython;
mod describe;
mod element;
mod error;
pub mod function;
mod kernel;
mod kernel_loop;
mod launch;
mod listing;
mod number;
mod prange;
pub mod program;
mod report;
mod resolve;
pub mod routines;
mod specialise;
mod table;
pub mod tier;
mod tools;
mod typed_loop;
mod ufunc;

pub use argument::{Argument, NewArray, Options, Order, View, ViewFlags};
pub use casting::Casting;
pub use describe::{Description, Kind, Parameter, Phase};
pub use error::{Error, Failure, Raised, Result};
pub use hotloop_ir::limits::MAX_OPERANDS;
pub use hotloop_ir::{DType, DTypeKind, ErrorKind, Sources, limits};
pub use hotloop_lower::binding;
pub use hotloop_snippet::{MapText, ReduceText};
pub use hotloop_syntax as syntax;
pub use kernel::{Kernel, Traits};
pub use launch::Caller;
pub use listing::{Listing, Mark};
pub use number::{Number, NumberValue, Origin};
pub use program::target;
pub use report::Report;
pub use tier::Tier;
pub use ufunc::{Compile, EarlierLoops, Regrouping, UfuncText, report_float_errors};
