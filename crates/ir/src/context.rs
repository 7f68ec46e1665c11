//! The part of the runtime that lowered code relies on: fields of the record that `Expr::Context`
//! points to, and the routines that it calls. The driver checks these against the runtime.

/// An `i64` that loops count down. Below zero they call [`POLL`].
pub const POLL_BUDGET: i64 = 0;

/// The lowest address that the stack may reach, as `u64`. Only recursive code reads it.
pub const STACK_LIMIT: i64 = 8;

/// The failure that ended the call, as `i64`s: one more than its site's number, then its values.
pub const FAILURE: i64 = 16;

/// Room for the whole record. A blank one is all zeros but for a budget of `i64::MAX`.
pub const BYTES: u32 = 128;

/// `(context)`. Refills the budget, or leaves it below zero if the call is cancelled.
pub const POLL: &str = "hotloop_poll";

/// `(context, held: bool)`. Takes or releases the GIL.
pub const SET_GIL: &str = "hotloop_set_gil";
