//! Analyses and rewrites of the IR. Each pass takes a module that passes the verifier and leaves one
//! that does. [`pipeline`] puts them in order.
//!
//! The examples in these docs abbreviate the IR: they nest expressions and leave out types. The
//! folder `filetests` has exact inputs and outputs for each pass.
//!
//! | Term | Meaning |
//! |---|---|
//! | counted loop | A `Stmt::For`, whose number of iterations is known when it starts |
//! | lane | One element of a vector. A loop runs *in lanes* if each lane runs one iteration. |
//! | check | A branch to a failure, such as a bounds check |
//! | guard | A condition before a loop that chooses an optimised copy of it |
//! | bail out | To leave an optimised copy before the iteration has had an effect, so that a more general loop can run that iteration and the rest |
//! | fast | Of a float operation: the user allows it to be fused, reordered or approximated |

pub mod array_loops;
mod captures;
pub mod cold;
mod control;
mod copy;
pub mod cost;
pub mod coverage;
pub mod failure;
pub mod handover;
pub mod hoist;
pub mod inline;
pub mod legalise;
pub mod loops;
pub mod math;
pub mod parallel;
pub mod pipeline;
pub mod poll;
mod polynomial;
mod races;
pub mod simplify;
pub mod split;
pub mod vectorise;

pub use control::is_slow_call;
