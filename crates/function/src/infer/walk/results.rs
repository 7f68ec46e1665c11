//! What a function returns or yields.

use crate::Type;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::convert::convert;
use crate::infer::solution::Joined;
use crate::infer::walk::flow::Flow;
use crate::typed::{Operand, Origin, Stmt};

/// Converts what is returned or yielded to the type that holds every such value.
pub fn as_result(flow: &mut Flow, value: Operand, verb: &str) -> Result<Operand> {
    let found = Joined::of(&value);
    let ty = match flow.cx.solution().widen_result(found) {
        Ok(ty) => ty,
        Err(earlier) => {
            refuse!(flow.cx, "this {verb} {}, but another path {verb} {earlier}", value.ty;
                "give it one type on every path"
            )
        }
    };
    let own = value.strength.stored();
    let so_far =
        flow.cx.effects.strength.as_ref().map_or(own.clone(), |earlier| earlier.join(&own));
    flow.cx.effects.strength = flow.cx.solution().result_strength(so_far);
    // A signature that says `void` drops the result.
    if ty == Type::None { Ok(Operand::none()) } else { convert(flow.cx, value, &ty) }
}

pub fn return_value(flow: &mut Flow, value: Operand) -> Result<()> {
    let value = match flow.source.scope.is_generator {
        true => Operand::none(),
        false => as_result(flow, value, "returns")?,
    };
    flow.cx.effects.may_alias |= value.ty.has_owners() && value.origin != Origin::Fresh;
    let constants = value.words.iter().map(|word| word.bits());
    flow.cx.effects.constants = Some(match flow.cx.effects.constants.take() {
        Some(earlier) => constants.zip(earlier).map(|(a, b)| a.filter(|_| a == b)).collect(),
        None => constants.collect(),
    });
    flow.cx.builder.push(Stmt::Return(value));
    flow.variables.path = None;
    Ok(())
}
