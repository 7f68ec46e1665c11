//! Proves, just before a parallel loop runs, that its iterations do not race.
//!
//! The compiler keeps a [`Slice`] of the loop's body: the statements that decide which addresses it
//! touches. At run time an [`Inspector`] interprets that slice for a whole range of iterations at
//! once. Sizes and pointers are known by then, so an address is a linear form with plain numbers for
//! coefficients, and a small solver says whether two iterations can meet in it.
//!
//! ```text
//! for i in prange(n):            store 0x1000 + 80 i + 8 j     for 0 <= j < 10
//!     for j in range(m):    =>   load  0x1000 + 80 k + 8 j
//!         z[i, j] -= z[k, j]     three stages: the iterations before k, k alone, and the rest
//! ```
//!
//! What is not linear is bounded by intervals. If that is too coarse for a proof, the range is cut
//! into smaller ones, down to single iterations. The result is a [`Plan`]: *stages* of iterations
//! that are proved independent. Whatever has not been proved within a budget runs in order.
//!
//! Only an address that depends on data is left to the user. *Data* is what is read from a place that
//! changes with a loop, unless the iteration has computed it and put it there. It is also the result of
//! a C function that takes data, pointers to shared memory or nothing. What may or may not be data is not
//! data. A branch on data is taken both ways.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `slice` | Cuts the slice out of a loop, when it is compiled. |
//! | `form` | Linear forms, their symbols, and what a path's conditions say about those |
//! | `value` | What is known of one value, and how that merges where paths meet |
//! | `operations` | The IR's pure operations on such values |
//! | `contents` | What a block of memory may hold, wherever in it that lies |
//! | `places` | Where in such a block data lies |
//! | `memory` | The memory that an iteration allocates for itself |
//! | `state` | All that is known at one point of a path |
//! | `region` | The addresses of one load or store |
//! | `solver` | Whether two regions meet in different iterations |
//! | `paths` | What a run has found, and the paths that wait to be joined |
//! | `trace` | Turns loads and stores into regions, and reads what is the same for all iterations. |
//! | `routines` | What a call of a routine or of a C function does |
//! | `loops`, `recursion` | Summarise an inner loop, and a function that calls itself. |
//! | `frame` | The values of one call, and what a condition among them implies |
//! | `interpreter` | Runs the slice for a range of iterations. |
//! | `stage` | The addresses that a stage has touched so far |
//! | `plan` | Cuts ranges until they are proved, and gathers them in stages. |

mod contents;
mod form;
mod frame;
mod interpreter;
mod loops;
mod memory;
mod operations;
mod paths;
mod places;
mod plan;
mod recursion;
mod region;
mod routines;
mod slice;
mod solver;
mod stage;
mod state;
mod trace;
mod value;

pub use plan::{Inspector, Plan};
pub use slice::{Input, Slice};
pub use trace::{Peek, Reader};
