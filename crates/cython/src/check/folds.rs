//! `sum`, `min` and `max` of a generator expression, as loops that need no generator and no list.

use std::cell::OnceCell;

use hotloop_ir::{ErrorKind, Routine};
use hotloop_syntax::ast::{self, BoolOp, CmpOp, Comprehension};

use super::Result;
use super::displays::comprehension;
use super::expressions::ExprChecker;
use super::nodes::Steps;
use super::rules::{compare_as_truth, held, short_circuit, to_object, truth_of};
use crate::model::symbols::Value as Literal;
use crate::model::types::Type;
use crate::resolve::VariableId;
use crate::typed::{Expr, MemoryOp, Test, VariableOp};

fn new_variable(cx: &ExprChecker, ty: Type) -> VariableId {
    cx.variables.borrow_mut().add(ty)
}

pub fn sum(cx: &ExprChecker, element: &ast::Expr, loops: &[Comprehension]) -> Result<Expr> {
    let (total, mut steps) = (new_variable(cx, Type::OBJECT), Steps::default());
    cx.declare(total, &mut steps)?;
    steps.push(cx.write_variable(total, cx.literal(Literal::Int(0)), VariableOp::Assign)?);
    let error = cx.apply(MemoryOp::Copy, Type::DOUBLE.pointer(), [cx.constant(Type::DOUBLE, 0)]);
    let error = steps.bind(error);
    steps.push(cx.block(comprehension(cx, loops, &|| {
        let operands = [cx.read_variable(total)?, cx.object_of(element)?, error.clone()];
        let next = cx.apply(Routine::AddToSum, Type::OBJECT, operands);
        Ok(vec![cx.evaluate(cx.write_variable(total, next, VariableOp::Assign)?)])
    })?));
    let operands = [cx.read_variable(total)?, cx.null(), error];
    Ok(cx.apply(Routine::AddToSum, Type::OBJECT, operands).after(steps.0))
}

/// `name` is `min` or `max`. C's real numbers are compared as they are.
pub fn extreme(
    cx: &ExprChecker,
    name: &str,
    element: &ast::Expr,
    loops: &[Comprehension],
) -> Result<Expr> {
    let (best, has_best) = (OnceCell::new(), new_variable(cx, Type::BINT));
    let body = comprehension(cx, loops, &|| {
        let (item, mut steps) = (cx.expression(element)?, Steps::default());
        let is_c = item.ty.is_real() && item.is_concrete();
        let item = steps.bind(if is_c { cx.stored(item) } else { held(cx, to_object(cx, item)?) });
        let ty = if is_c { item.ty.clone() } else { Type::OBJECT };
        let best = *best.get_or_init(|| new_variable(cx, ty));
        let order = if name == "min" { CmpOp::Lt } else { CmpOp::Gt };
        let is_first = cx.not(truth_of(cx, cx.read_variable(has_best)?)?);
        let wins = short_circuit(cx, BoolOp::Or, is_first, || {
            Ok(cx.scoped(compare_as_truth(cx, order, item.clone(), cx.read_variable(best)?)?))
        })?;
        let keep = vec![
            cx.evaluate(cx.write_variable(best, item, VariableOp::Assign)?),
            cx.evaluate(cx.write_variable(
                has_best,
                cx.constant(Type::BINT, 1),
                VariableOp::Assign,
            )?),
        ];
        Ok(vec![cx.prepared(steps, cx.when(wins, keep).kind)])
    })?;
    let (best, mut steps) =
        (*best.get_or_init(|| new_variable(cx, Type::OBJECT)), Steps::default());
    [best, has_best].into_iter().try_for_each(|id| cx.declare(id, &mut steps))?;
    steps.push(cx.block(body));
    let message = format!("{name}() arg is an empty sequence");
    steps.push(cx.check(cx.read_variable(has_best)?, Test::IS_ZERO, ErrorKind::Value, message));
    Ok(held(cx, to_object(cx, cx.read_variable(best)?)?).after(steps.0))
}
