//! Cython's rules for values that have their types already: conversions, operators and calls.
//!
//! A rule takes typed operands and gives a typed node. It sees no variable and changes nothing.

mod arithmetic;
mod bit_fields;
mod boxing;
mod calls;
mod characters;
mod coercion;
mod comparison;
mod division;
mod header_calls;
mod headers;
mod iteration;
mod mutexes;
mod overloads;
mod places;
pub mod results;
mod unboxed;
mod views;

use hotloop_ir::DType;
use hotloop_lower::dtype_of;

use crate::model::symbols::Value as Literal;
use crate::typed::Expr;
pub use arithmetic::*;
pub use bit_fields::*;
pub use boxing::*;
pub use calls::*;
pub use characters::*;
pub use coercion::*;
pub use comparison::*;
pub use division::*;
pub use header_calls::*;
pub use headers::*;
pub use iteration::*;
pub use mutexes::*;
pub use overloads::*;
pub use places::*;
pub use unboxed::*;
pub use views::*;

/// The dtype in which C computes with numbers of these dtypes. A complex operand has already been
/// converted to the type of the operation.
fn common(a: DType, b: DType) -> DType {
    dtype_of(hotloop_lower::c::common(a.part(), b.part()))
        .filter(|_| a.part_count() == 1)
        .unwrap_or(a)
}

impl Expr {
    /// The code of a string literal of one character.
    pub fn as_character(&self) -> Option<i128> {
        self.as_literal()
            .filter(|it| matches!(it, Literal::Bytes(_) | Literal::Str(_)))?
            .as_code()
            .as_integer()
    }

    /// Whether it is declared to be one of Python's sequences that store their length.
    pub fn is_sequence(&self) -> bool {
        self.ty.is_sequence() && self.is_reference()
    }
}
