//! The IR of each [operation](crate::typed::Op), given the values of its operands.

pub mod calls;
pub mod coercions;
mod extended;
mod int128;
pub mod memory;
pub mod numbers;
pub mod objects;
pub mod views;

use hotloop_ir::Scalar;

use super::code::{Code, Fact};
use super::value::{Operand, Val};
use crate::typed::{Check, Test};

pub fn check(code: &mut Code, check: &Check, operand: &Operand) -> Val {
    let word = operand.word();
    let fails = match check.fails_if {
        Test::Compares(op, constant) => code.builder.compare_with(op, word, constant),
        Test::IsNone if code.knows(Fact::NotNone(word)) => return operand.value.clone(),
        Test::IsNone => {
            code.learn(Fact::NotNone(word));
            objects::is_none(code, &operand.value)
        }
        Test::IsUnset => {
            let owner = code.builder.load(Scalar::Ptr, word);
            code.is_null(owner)
        }
    };
    code.fail_if(fails, check.kind, &check.message);
    operand.value.clone()
}
