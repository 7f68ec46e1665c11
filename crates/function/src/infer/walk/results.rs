//! What a function returns or yields.

use hotloop_syntax::ast::{Expr, ExprKind};

use crate::Type;
use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::views::allocate;
use crate::infer::operations::branches::choose;
use crate::infer::operations::convert::convert;
use crate::infer::solution::Joined;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::names::assign_name;
use crate::typed::{Op, Operand, Origin, Stmt, Word};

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

/// Makes empty each array variable among several results that this path has not assigned, unless the
/// function deletes it somewhere.
///
/// Numba starts every variable at zero, so libraries return an array that only an option computes, and
/// their callers ignore it. An empty one hides no mistake, since reading an element raises.
pub fn fill_optional_results(flow: &mut Flow, returned: &Expr) -> Result<()> {
    let ExprKind::Tuple(items) = &returned.kind else { return Ok(()) };
    let scope = &flow.source.scope;
    let deleted = flow.source.resolution.changes(scope, &scope.tree.body, None).deleted;
    for item in items.iter().filter(|item| matches!(item.kind, ExprKind::Name(_))) {
        if let Some(symbol) = flow.source.resolution.symbol(item)
            && !deleted.contains(&symbol)
            && let Some((ty, is_assigned)) = flow.variables.if_assigned(flow.cx, symbol)
            && let Type::Array(array) = &ty
            && array.ndim > 0
        {
            let empty = |cx: &mut Context| {
                let shape = vec![Word::ZERO; array.ndim];
                let empty = allocate(cx, Op::Allocate, array.element.clone(), &shape, array.layout);
                convert(cx, empty, &ty)
            };
            let variables = &flow.variables;
            let value = choose(flow.cx, is_assigned, |cx| variables.read(cx, symbol), empty)?;
            assign_name(flow, symbol, value, false)?;
        }
    }
    Ok(())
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
