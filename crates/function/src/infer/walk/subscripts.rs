//! The subscripts whose meaning depends on how they are written.

use hotloop_syntax::ast::{Expr, ExprKind};

use crate::infer::error::Result;
use crate::infer::operations::convert::{present, weaken_literals};
use crate::infer::operations::library::try_library;
use crate::infer::operations::stencils::shifted;
use crate::infer::operations::subscripts::item_of;
use crate::infer::walk::expressions::expression;
use crate::infer::walk::flow::Flow;
use crate::typed::Operand;
use crate::{Internal, Static, Type};

/// Reads `whole[index]`.
pub fn subscript_expression(flow: &mut Flow, whole: &Expr, index: &Expr) -> Result<Operand> {
    let binding = flow.source.resolution.symbol(whole).and_then(|it| flow.variables.binding(it));
    let is_relative = |ty: &Type| matches!(ty, Type::Internal(Internal::Relative, _));
    if let Some(binding) = binding.filter(|binding| is_relative(&binding.value.ty))
        && let [array, position] = &binding.read(&mut flow.cx.builder).members()[..]
    {
        let index = expression(flow, index)?;
        let index = shifted(flow.cx, index, &position.words)?;
        return item_of(flow.cx, array.clone(), index);
    }
    let whole = expression(flow, whole)?;
    let whole = present(flow.cx, whole);
    let Type::Static(Static::Library(name)) = &whole.ty else {
        let index = expression(flow, index)?;
        return item_of(flow.cx, whole, index);
    };
    let key = grid_key(flow, index)?;
    match try_library(flow.cx, &format!("{name}.__getitem__"), [key.clone()].into())? {
        Some(item) => Ok(item),
        None => item_of(flow.cx, whole, key),
    }
}

/// The index of an object such as `np.mgrid`, whose slices may have any numbers as bounds.
fn grid_key(flow: &mut Flow, index: &Expr) -> Result<Operand> {
    match &index.kind {
        ExprKind::Tuple(items) => {
            let items = items.iter().map(|item| grid_key(flow, item));
            let mut items = items.collect::<Result<Vec<_>>>()?;
            weaken_literals(flow.cx, &mut items, |_| true);
            Ok(Operand::tuple(&items))
        }
        ExprKind::Slice { lower, upper, step } => {
            let bounds = [lower, upper, step].into_iter().map(|bound| {
                bound.as_ref().map_or(Ok(Operand::none()), |bound| expression(flow, bound))
            });
            Ok(Operand::compose(&bounds.collect::<Result<Vec<_>>>()?, Type::Slice))
        }
        _ => {
            let item = expression(flow, index)?;
            flow.cx.keep(&item);
            Ok(item)
        }
    }
}
