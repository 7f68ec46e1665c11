//! Assignment to names, items and attributes, with unpacking and `del`.

use hotloop_ir::{CompareOp, ErrorKind};
use hotloop_syntax::ast::{Expr, ExprKind, Operator};

use crate::Type;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::arrays::indexing::Selection;
use crate::infer::operations::arrays::views::require_writable;
use crate::infer::operations::attributes::{assign_attribute, attribute};
use crate::infer::operations::calls::call_method;
use crate::infer::operations::convert::{force, present};
use crate::infer::operations::instances::field_named;
use crate::infer::operations::iteration::{
    as_iterable, is_generated, is_iterator, item_at, length_of, resumable,
};
use crate::infer::operations::library::call_library;
use crate::infer::operations::operators::in_place;
use crate::infer::operations::subscripts::{assign_item_of, item_of};
use crate::infer::walk::closures::open_closure;
use crate::infer::walk::expressions::{
    display_as_tuple, early_operand, expression, lazy, subscripted, used_once,
};
use crate::infer::walk::flow::Flow;
use crate::infer::walk::names::assign_name;
use crate::infer::walk::states::State;
use crate::typed::{Operand, Word};

pub fn assignment(flow: &mut Flow, targets: &[Expr], value: &Expr) -> Result<()> {
    let value = match (targets, &value.kind) {
        ([Expr { kind: ExprKind::Subscript { .. }, .. }], ExprKind::List(_)) => {
            return assign_display(flow, &targets[0], value);
        }
        ([Expr { kind: ExprKind::Subscript { value: whole, slice }, .. }], _) => {
            let (value, (whole, index)) = flow.operands(|flow| {
                Ok::<_, Error>((early_operand(flow, value)?, subscripted(flow, whole, slice)?))
            })?;
            return flow.at(&targets[0], |flow| assign_item_of(flow.cx, whole, index, value));
        }
        ([Expr { kind: ExprKind::Name(_), .. }], ExprKind::Lambda(_)) => {
            open_closure(flow, value.id)?
        }
        ([_], _) => used_once(flow, value)?,
        _ => expression(flow, value)?,
    };
    if targets.len() > 1 {
        flow.cx.keep(&value);
    }
    targets.iter().try_for_each(|target| assign(flow, target, value.clone(), targets.len() == 1))
}

/// `a[i] = [x, y]`, which makes no list if `a` is an array.
fn assign_display(flow: &mut Flow, target: &Expr, display: &Expr) -> Result<()> {
    let symbol = match &target.kind {
        ExprKind::Subscript { value, .. } => flow.source.resolution.symbol(value),
        _ => None,
    };
    let binding = symbol.and_then(|symbol| flow.variables.binding(symbol));
    let is_array = binding.is_some_and(|binding| binding.value.array().is_some());
    let value =
        if is_array { display_as_tuple(flow, display)? } else { expression(flow, display)? };
    assign(flow, target, value, false)
}

/// With `may_move`, a variable may take a temporary's reference for its own.
pub fn assign(flow: &mut Flow, target: &Expr, value: Operand, may_move: bool) -> Result<()> {
    flow.at(target, |flow| match &target.kind {
        _ if let Some(symbol) = flow.source.resolution.symbol(target) => {
            let Source { resolution, scope, .. } = flow.source;
            let is_used_once = is_iterator(&value.ty) && resolution.is_read_once(scope, symbol);
            let value = if is_used_once { value } else { resumable(flow.cx, value)? };
            assign_name(flow, symbol, value, may_move)
        }
        ExprKind::Tuple(targets) | ExprKind::List(targets) => unpack(flow, targets, value),
        ExprKind::Subscript { value: whole, slice } => {
            let (whole, index) = subscripted(flow, whole, slice)?;
            assign_item_of(flow.cx, whole, index, value)
        }
        ExprKind::Attribute { value: whole, attr } => {
            let (value, whole) = (resumable(flow.cx, value)?, expression(flow, whole)?);
            assign_attribute(flow.cx, whole, attr, value)
        }
        _ => refuse!(flow.cx, "this cannot be assigned to"),
    })
}

pub fn augmented(flow: &mut Flow, target: &Expr, op: Operator, value: &Expr) -> Result<()> {
    let update = |flow: &mut Flow, old: Operand| {
        // A string is copied out of its array before the value can change it.
        let old = force(flow.cx, old)?;
        let value = lazy(flow, value)?;
        let new = in_place(flow.cx, op, old, value)?;
        force(flow.cx, new)
    };
    match &target.kind {
        ExprKind::Subscript { value: whole, slice } => {
            let (whole, index) = subscripted(flow, whole, slice)?;
            if whole.array().is_some() && index.ty != Type::Str {
                require_writable(flow.cx, &whole)?;
                let selection = Selection::new(flow.cx, &whole, &index)?;
                let old = selection.read(flow.cx)?;
                let new = update(flow, old)?;
                // A view has been updated in place.
                return if let Selection::View(_) = selection {
                    Ok(())
                } else {
                    selection.write(flow.cx, new)
                };
            }
            let old = item_of(flow.cx, whole.clone(), index.clone())?;
            let is_array = old.array().is_some() && !whole.ty.is_nominal();
            let new = update(flow, old)?;
            if is_array { Ok(()) } else { assign_item_of(flow.cx, whole, index, new) }
        }
        ExprKind::Attribute { value: whole, attr } => {
            let whole = expression(flow, whole)?;
            let whole = present(flow.cx, whole);
            let old = attribute(flow.cx, whole.clone(), attr)?;
            // A property may have computed its array, which only its setter can keep.
            let is_property = whole.ty.is_nominal() && field_named(&whole, attr).is_none();
            let is_array = old.array().is_some() && !is_property;
            let new = update(flow, old)?;
            if is_array { Ok(()) } else { assign_attribute(flow.cx, whole, attr, new) }
        }
        _ => {
            let old = expression(flow, target)?;
            let may_change = flow.source.resolution.symbol(target).is_some_and(|symbol| {
                flow.source.resolution.variable(symbol).is_walrus_target
                    || flow.variables.cell(symbol).is_some()
            });
            let is_in_place = matches!(old.ty, Type::Array(_) | Type::Container(..)) && !may_change;
            let new = update(flow, old)?;
            if is_in_place { Ok(()) } else { assign(flow, target, new, true) }
        }
    }
}

pub fn delete(flow: &mut Flow, target: &Expr) -> Result<()> {
    match &target.kind {
        _ if let Some(symbol) = flow.source.resolution.symbol(target) => {
            lazy(flow, target)?;
            flow.variables.unbind(flow.cx, symbol)
        }
        ExprKind::Tuple(targets) => targets.iter().try_for_each(|target| delete(flow, target)),
        ExprKind::Subscript { value, slice } => {
            let (whole, index) = subscripted(flow, value, slice)?;
            call_method(flow.cx, whole, "__delitem__", [index]).map(drop)
        }
        _ => refuse!(flow.cx, "this cannot be deleted"),
    }
}

fn unpack(flow: &mut Flow, targets: &[Expr], value: Operand) -> Result<()> {
    let mut value = as_iterable(flow.cx, value)?;
    if is_generated(&value.ty) {
        let count = Operand::from(targets.len() as i64 + 1);
        value = call_library(flow.cx, "iterator._take", [value, count].into())?;
    }
    let star = targets.iter().position(|target| matches!(target.kind, ExprKind::Starred(_)));
    let (wanted, mut items) = (targets.len(), value.members());
    if !matches!(value.ty, Type::Tuple(..)) {
        if star.is_some() {
            refuse!(flow.cx, "only a tuple can be unpacked with a star, not {}", value.ty);
        }
        let length = length_of(flow.cx, &value)?;
        let differs = flow.cx.builder.compare(CompareOp::Ne, length, Word::int(wanted as i64));
        let message = format!("expected {wanted} values to unpack, but there are {{0}}");
        flow.cx.fail_if(differs, ErrorKind::Value, &message, &[length]);
        let item = |position| {
            let position = Word::int(position);
            item_at(flow.cx, &value, position)
        };
        items = (0..wanted as i64).map(item).collect::<Result<_>>()?;
    } else if let Some(star) = star.filter(|_| items.len() + 1 >= wanted) {
        let rest: Vec<_> = items.drain(star..star + items.len() + 1 - wanted).collect();
        items.insert(star, Operand::tuple(&rest));
    }
    if items.len() != wanted {
        refuse!(flow.cx, "{} cannot be unpacked into {wanted} targets", value.ty);
    }
    items.iter().for_each(|item| flow.cx.keep(item));
    targets.iter().zip(items).try_for_each(|(target, item)| match &target.kind {
        ExprKind::Starred(inner) => assign(flow, inner, item, false),
        _ => assign(flow, target, item, false),
    })
}

/// Without an item, or if it does not fit, the target's variables have failed.
pub fn assign_item(flow: &mut Flow, target: &Expr, item: Option<Operand>) {
    let assign = |item| flow.attempt(|flow| flow.scoped(|flow| assign(flow, target, item, false)));
    if item.and_then(assign).is_none() {
        flow.changes(&[], Some(target))
            .assigned
            .into_iter()
            .for_each(|it| flow.variables.set_state(it, State::Failed));
    }
}
