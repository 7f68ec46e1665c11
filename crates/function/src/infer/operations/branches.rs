//! Values that depend on a condition. A constant condition leaves the other way untyped.

use std::ops::ControlFlow;

use hotloop_ir::CompareOp;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::convert::{convert, float_among, force, weakened};
use crate::infer::solution::Joined;
use crate::typed::{Arm, Block, Operand, Pure, Stmt, Strength, Word};

/// The two ways of a branch, with their results converted to one type.
pub struct Branch {
    pub arms: [Arm; 2],
    strength: Strength,
}

impl Branch {
    /// If only one way has a type yet, this breaks with a stand-in for the result. That way may
    /// determine what the other needs, as the base case of a recursion does.
    pub fn new(
        cx: &mut Context,
        ways: [Result<(Block, Operand)>; 2],
    ) -> Result<ControlFlow<Operand, Self>> {
        let mut arms = match ways {
            [Err(error @ Error::Undetermined(_)), Ok((_, result))]
            | [Ok((_, result)), Err(error @ Error::Undetermined(_))] => {
                cx.record(error);
                return Ok(ControlFlow::Break(cx.builder.placeholder(&result.ty)));
            }
            [first, second] => [first?, second?].map(|(body, result)| Arm { body, result }),
        };
        if let Some(float) =
            float_among(arms.iter().map(|arm| &arm.result)).filter(|_| cx.is_library())
        {
            for Arm { body, result } in &mut arms {
                *result = cx.append(body, |cx| Ok(weakened(cx, result.clone(), float)))?;
            }
        }
        let [a, b] = [&arms[0].result, &arms[1].result];
        let joined = Joined::of(a).join(&Joined::of(b));
        let strength = joined.strength(a.strength.join(&b.strength));
        let Ok(ty) = joined.ty else {
            refuse!(
                cx, "this is {} one way and {} the other", a.ty, b.ty;
                "give both ways one type"
            );
        };
        for Arm { body, result } in &mut arms {
            *result = cx.append(body, |cx| convert(cx, result.clone(), &ty))?;
        }
        Ok(ControlFlow::Continue(Self { arms, strength }))
    }

    /// Appends the branch, and gives its result.
    pub fn finish(self, cx: &mut Context, condition: Word) -> Operand {
        let both = Operand::tuple(&self.arms.each_ref().map(|arm| arm.result.clone()));
        let (value, result) = cx.builder.new_value(self.arms[0].result.ty.clone());
        cx.builder.push(Stmt::If { condition, arms: Box::new(self.arms), value });
        Operand { strength: self.strength, ..result.within(&both) }
    }
}

pub fn choose(
    cx: &mut Context,
    condition: Word,
    then: impl FnOnce(&mut Context) -> Result<Operand>,
    otherwise: impl FnOnce(&mut Context) -> Result<Operand>,
) -> Result<Operand> {
    if let Some(bits) = condition.bits() {
        return if bits != 0 { then(cx) } else { otherwise(cx) };
    }
    let ways = [cx.block(then), cx.block(otherwise)];
    Ok(match Branch::new(cx, ways)? {
        ControlFlow::Continue(branch) => branch.finish(cx, condition),
        ControlFlow::Break(stand_in) => stand_in,
    })
}

/// One of two values that are both at hand, in the type that holds either.
pub fn select_either(cx: &mut Context, condition: Word, a: Operand, b: Operand) -> Result<Operand> {
    let joined = Joined::of(&a).join(&Joined::of(&b));
    let strength = joined.strength(a.strength.join(&b.strength));
    let Ok(ty) = joined.ty else { refuse!(cx, "no type holds both {} and {}", a.ty, b.ty) };
    let operands = vec![Operand::bool(condition), convert(cx, a, &ty)?, convert(cx, b, &ty)?];
    let both = Operand::tuple(&operands);
    Ok(Operand { strength, ..cx.builder.pure(Pure::Select, operands, ty).within(&both) })
}

/// Types `each` for each alternative of `choice`, and runs the one that it is.
pub fn each_alternative(
    cx: &mut Context,
    choice: &Operand,
    each: &dyn Fn(&mut Context, Operand) -> Result<Operand>,
) -> Result<Operand> {
    alternatives_from(cx, 0, choice, each)
}

fn alternatives_from(
    cx: &mut Context,
    first: usize,
    choice: &Operand,
    each: &dyn Fn(&mut Context, Operand) -> Result<Operand>,
) -> Result<Operand> {
    let alternatives = choice.alternatives();
    let this_one = |cx: &mut Context| {
        let result = each(cx, alternatives[first].clone())?;
        force(cx, result)
    };
    if first + 1 == alternatives.len() {
        return this_one(cx);
    }
    let is_this = cx.builder.compare(CompareOp::Eq, choice.words[0], Word::int(first as i64));
    choose(cx, is_this, this_one, |cx| alternatives_from(cx, first + 1, choice, each))
}
