//! The cells on the heap that hold the variables which closures share (see [`super::closures`]).

use std::sync::Arc;

use hotloop_ir::ErrorKind;
use hotloop_syntax::ast::NodeId;

use crate::infer::context::Context;
use crate::infer::effects::note_replaced;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::containers::{new_cells, read_cell, write_cell};
use crate::infer::operations::convert::convert;
use crate::infer::walk::flow::Flow;
use crate::resolve::{Location, Symbol};
use crate::rules::unify;
use crate::typed::{Operand, Origin, Word};
use crate::{Internal, Type};

fn held_by(cell: &Operand) -> &Type {
    &cell.ty.members()[0].inner()[0].members()[1]
}

pub fn read_nonlocal(cx: &mut Context, name: &str, cell: &Operand) -> Result<Operand> {
    if let Type::Unknown(_) = held_by(cell) {
        return Err(cx.error(format!("'{name}' is never given a value")).undetermined());
    }
    let contents = read_cell(cx, &cell.members()[0], None);
    cx.fail_unless(
        contents.words[0],
        ErrorKind::UnboundLocal,
        &format!("the variable '{name}' has no value here"),
        &[],
    );
    let value = contents.members().swap_remove(1);
    // A call later in the statement may assign the variable.
    cx.keep(&value);
    Ok(value)
}

pub fn assign_nonlocal(
    cx: &mut Context,
    name: &str,
    site: NodeId,
    cell: &Operand,
    value: Operand,
) -> Result<()> {
    check_unshared(cx, name, cell)?;
    let (held, wider) = (held_by(cell), unify(held_by(cell), &value.ty));
    // Of two types that are both unknown, `unify` gives the second.
    if wider.as_ref() != Some(held) && unify(&value.ty, held).as_ref() != Some(held) {
        // What this pass has inferred already must not be overwritten; the next goes on from it.
        let is_outdated = cx.variants.items_at(site).is_some_and(|known| known[0] != *held);
        if is_outdated
            || wider.is_some_and(|wider| cx.variants.constrain(site, &Arc::from([wider])))
        {
            return Err(Error::Consequent);
        }
        refuse!(
            cx, "'{name}', which an inner function shares, is both {held} and {}", value.ty;
            "give it one type, or use two names"
        );
    }
    let (cells, contents) =
        (&cell.members()[0], Operand::tuple(&[Operand::bool(true), convert(cx, value, held)?]));
    if cell.origin != Origin::Fresh {
        note_replaced(cx, &cells.ty);
    }
    write_cell(cx, cells, None, contents);
    Ok(())
}

pub fn clear_cell(cx: &mut Context, name: &str, cell: &Operand) -> Result<()> {
    check_unshared(cx, name, cell)?;
    let cells = &cell.members()[0];
    note_replaced(cx, &cells.ty);
    write_cell(cx, cells, None, Operand::zero(&cells.ty.inner()[0]));
    Ok(())
}

pub fn check_unshared(cx: &Context, name: &str, cell: &Operand) -> Result<()> {
    if cell.origin == Origin::Shared && cx.is_parallel {
        refuse!(
            cx, "the iterations of a prange loop would race for the nonlocal '{name}'";
            "pass it as an argument and return its new value, or use range"
        );
    }
    Ok(())
}

/// Makes the cells of the function's own variables, apart from those of its comprehensions.
pub fn declare_cells(flow: &mut Flow) -> Result<()> {
    let Source { scope, resolution, .. } = flow.source;
    let declared = scope.cells.iter().filter_map(|it| Some((*it, resolution.variable(*it).cell?)));
    let shared = flow.cx.solution().shared().clone().into_iter();
    let is_named = |it: &Symbol| scope.symbol_named(&resolution.variable(*it).name) == Some(*it);
    declared
        .chain(shared.filter(|it| is_named(&it.0)))
        .try_for_each(|(symbol, site)| flow.scoped(|flow| declare_cell(flow, symbol, site, true)))
}

/// A cell holds whether its variable has a value, and then that value. `is_final` says that the
/// variable never gets another cell.
pub fn declare_cell(flow: &mut Flow, symbol: Symbol, site: Location, is_final: bool) -> Result<()> {
    let known = flow.cx.solution().allocation(site.node);
    let held = known.map_or(Type::Unknown(site), |held| held[0].clone());
    let cells = new_cells(flow.cx, &Type::tuple([Type::BOOL, held]), Word::ONE)?;
    let cell = Operand::internal(Internal::Nonlocal(site), &[cells]);
    flow.variables.bind(flow.cx, symbol, Operand { origin: Origin::Fresh, ..cell }, is_final, true)
}
