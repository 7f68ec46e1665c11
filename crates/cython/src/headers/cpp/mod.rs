//! The C++ of a shim.
//!
//! Each use of a C++ name becomes an [`Expression`]: the text that Cython would write there, over
//! operands of the types and value categories that they have at that place. The C++ compiler then
//! resolves overloads, instantiates templates and converts, as it would for Cython. A [`Question`]
//! asks what such an expression gives, and an [`Invocation`] is the wrapper that evaluates it.
//!
//! ```text
//! v.at(i)      int hotloop_at_5d1f(void *out, void *v, long i) {
//!                  try { *(void **)out = address<double>((*(std::vector<double> *)v).at(i)); return 0; }
//!                  catch (...) { return raise(); }
//!              }
//! ```
//!
//! Every wrapper has this form. It catches all, so no exception unwinds through machine code.

mod expression;
mod invocation;
mod questions;

pub use expression::{Expression, Form, Mode, Operand, Template};
pub use invocation::{Handler, Invocation, Outcome};
pub use questions::{Evaluation, Question, Traits};

/// What precedes the module's headers, before all that a C shim has there.
pub(super) const BEFORE: &str = concat!(include_str!("before.h"), include_str!("../before.h"));
/// What follows them, in place of what a C shim has there.
pub(super) const AFTER: &str =
    concat!(include_str!("../shared.h"), include_str!("support.h"), include_str!("after.h"));
