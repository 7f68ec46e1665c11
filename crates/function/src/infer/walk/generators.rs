//! `yield`, `yield from` and generator expressions.

use hotloop_syntax::ast::Expr;

use crate::infer::effects::note_write;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::calls::call;
use crate::infer::operations::iteration::{begin_iteration, unrolled_items};
use crate::infer::walk::closures::{close, copied_variables, open_closure, share};
use crate::infer::walk::expressions::{expression, iterable_expression};
use crate::infer::walk::flow::Flow;
use crate::infer::walk::results::as_result;
use crate::typed::{Operand, Origin, Stmt};

/// Nothing can be sent to a compiled generator, so the expression's own value is `None`.
pub fn yield_expression(flow: &mut Flow, item: Option<&Expr>) -> Result<Operand> {
    let item = item.map_or(Ok(Operand::none()), |item| expression(flow, item))?;
    yield_item(flow, item).map(|()| Operand::none())
}

pub fn yield_from(flow: &mut Flow, iterable: &Expr) -> Result<()> {
    let iterable = iterable_expression(flow, iterable)?;
    flow.cx.keep(&iterable);
    match unrolled_items(flow.cx, &iterable) {
        Some(items) => flow.each_copy(items, yield_item),
        None => flow.nested(|flow| {
            let (item, _) = begin_iteration(flow.cx, &iterable)?;
            flow.scoped(|flow| yield_item(flow, item))
        }),
    }
}

fn yield_item(flow: &mut Flow, item: Operand) -> Result<()> {
    // The consumer may keep a closure while this function goes on to assign its variables.
    for symbol in copied_variables(flow.cx, &item.ty) {
        share(flow.cx, symbol);
    }
    let item = as_result(flow, item, "yields")?;
    // The consumer may change any array that an earlier operand reads.
    note_write(flow.cx, Origin::Fresh);
    flow.cx.builder.push(Stmt::Yield(item));
    Ok(())
}

pub fn generator_expression(flow: &mut Flow, whole: &Expr, first: &Expr) -> Result<Operand> {
    if flow.source.resolution.function(whole.id).is_none() {
        refuse!(flow.cx, "`tuple` is not the builtin here"; "give that function another name");
    }
    let (iterable, function) = (iterable_expression(flow, first)?, open_closure(flow, whole.id)?);
    let function = close(flow, function, &mut Vec::new())?;
    call(flow.cx, function, [iterable].into())
}
