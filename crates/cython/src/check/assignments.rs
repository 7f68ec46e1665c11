//! Assignment, unpacking, augmented assignment and `del`.

use super::cpp;
use hotloop_lower::prange::Update;
use hotloop_syntax::ast::{self, ExprKind, Operator};

use super::inference::as_inferred;
use super::members::{slice_bound, target_of};
use super::rules::{
    Place, binary, built, cast, coerce, copied, delete_place, displaced, items_of, number_as,
    results, snapshot, to_object, to_objects,
};
use super::targets::{Target, global_target, read_target, type_of_target, write_target};
use super::{ExprChecker, Locals, Result, Steps};
use crate::directives::Directives;
use crate::model::containers::unpacked_type;
use crate::model::types::Type;
use crate::passes::order::{has_checked_call, hoist_eager_parts};
use crate::typed::{Expr, Kind, MemoryOp, ObjectOp, Op, Repr, VariableOp};

pub fn assignment(cx: &ExprChecker, targets: &[ast::Expr], source: &ast::Expr) -> Result<Expr> {
    let assign = |target, value| {
        assign(cx, target, as_inferred(cx, target, source, value)?, VariableOp::Assign)
    };
    if let [only] = targets {
        return assign(only, assigned_value(cx, source, wanted_by(cx, only, source))?);
    }
    let mut steps = Steps::default();
    let value = steps.bind(snapshot(cx, built(cx, cx.expression(source)?)?)?);
    for target in targets {
        steps.push(assign(target, value.clone())?);
    }
    Ok(cx.sequence(steps))
}

pub fn assigned_value(cx: &ExprChecker, source: &ast::Expr, wanted: Option<Type>) -> Result<Expr> {
    let value = cx.expression_for(source, wanted.as_ref())?;
    let is_temporary = value.ty.is_object()
        && matches!(
            source.kind,
            ExprKind::Call { .. } | ExprKind::BinOp { .. } | ExprKind::JoinedStr(_)
        );
    if is_temporary && value.as_literal().is_none() && wanted.as_ref().is_some_and(Type::is_string)
    {
        let error = cx.error("this `char *` would point into an object that is freed at once");
        return Err(
            error.with_help("keep the object in a variable, and take the pointer from that")
        );
    }
    // Cython first copies a field to a variable of its declared type, whatever its header says.
    let is_field =
        matches!(source.kind, ExprKind::Attribute { .. }) && cx.names.symbol(source).is_none();
    Ok(if is_field { cx.stored(value) } else { value })
}

/// The type of the target, if finding it is cheap or `source` can depend on it.
pub fn wanted_by(cx: &ExprChecker, target: &ast::Expr, source: &ast::Expr) -> Option<Type> {
    let heeds = match &source.kind {
        ExprKind::Call { func, .. } => func.as_name() == Some("int"),
        ExprKind::BinOp { op, .. } => *op == Operator::Pow,
        other => {
            matches!(other, ExprKind::Dict(_) | ExprKind::IfExp { .. } | ExprKind::BoolOp { .. })
        }
    };
    match &target.kind {
        _ if let Some(id) = cx.names.variable(target) => cx.known_type(id),
        ExprKind::Name(name) => type_of_target(cx, &global_target(cx, name)),
        ExprKind::Attribute { .. } | ExprKind::Subscript { .. } if heeds => {
            type_of_target(cx, &target_of(cx, target).ok()?)
        }
        _ => None,
    }
}

/// `op` is how a variable is given the value: see `Locals::write_variable`.
pub fn assign(cx: &ExprChecker, target: &ast::Expr, value: Expr, op: VariableOp) -> Result<Expr> {
    match &target.kind {
        ExprKind::Tuple(targets) | ExprKind::List(targets) => unpack_into(cx, targets, value),
        _ if let Some(id) = cx.names.variable(target) => cx.write_variable(id, value, op),
        ExprKind::Name(name) if cx.names.symbol(target).is_none() => {
            write_target(cx, global_target(cx, name), value)
        }
        // The value tells where an open slice of a pointer ends.
        ExprKind::Subscript { value: pointer, slice }
            if let ExprKind::Slice { lower, upper: None, step: None } = &slice.kind
                && let Some(length) = known_length(&value)
                && let Type::Pointer { target: element, is_const } = cx.type_of(pointer)? =>
        {
            let start = slice_bound(cx, lower)?.unwrap_or_else(|| cx.index(0));
            let address = displaced(cx, cx.expression(pointer)?, start, false)?;
            let place =
                Place::Memory { ty: Type::Array(element, length as u32), address, is_const };
            write_target(cx, Target::Place(place), value)
        }
        _ => write_target(cx, target_of(cx, target)?, value),
    }
}

fn known_length(value: &Expr) -> Option<usize> {
    match (&value.kind, &value.ty, value.repr) {
        (Kind::Display(items), ..) => Some(items.len()),
        (_, Type::Tuple(types), _) => Some(types.len()),
        (_, Type::Array(_, length), _) => Some(*length as usize),
        (.., Repr::Run(count)) => count.map(|count| count as usize),
        _ => None,
    }
}

fn unpack_into(cx: &ExprChecker, targets: &[ast::Expr], value: Expr) -> Result<Expr> {
    let starred = targets.iter().position(|target| matches!(target.kind, ExprKind::Starred(_)));
    let length = known_length(&value);
    let (mut steps, count) = (Steps::default(), targets.len() as i64);
    let items: Vec<_> = if starred.is_none() && length == Some(targets.len()) {
        let items = match value.ty.pointee().cloned() {
            Some(element) => {
                let array = steps.bind(value);
                (0..count)
                    .map(|at| {
                        Ok(cx.load(&element, displaced(cx, array.clone(), cx.index(at), false)?))
                    })
                    .collect::<Result<_>>()?
            }
            None => items_of(cx, value, &mut steps).unwrap_or_default(),
        };
        targets
            .iter()
            .zip(items)
            .map(|(target, item)| Ok(steps.bind(held_for(cx, target, item)?)))
            .collect::<Result<_>>()?
    } else {
        let (ty, unpack) = (value.ty.clone(), ObjectOp::Unpack { count: count as u32, starred });
        let array = steps.bind(cx.apply(unpack, Type::Void.pointer(), [to_object(cx, value)?]));
        let item = |at: i64| {
            let position =
                if starred.is_some_and(|star| at > star as i64) { at - count } else { at };
            let ty = if starred == Some(at as usize) {
                Type::LIST
            } else {
                unpacked_type(cx.declarations, &ty, position.into())
            };
            cx.load(&ty, cx.field(array.clone(), &Type::Void, 8 * at as u32))
        };
        // Every item is converted before any is assigned, so that a failure changes no variable.
        let convert =
            |(target, at)| match cx.names.variable(target).and_then(|id| cx.known_type(id)) {
                Some(ty) if ty.is_number() => Ok(steps.bind(coerce(cx, item(at), &ty)?)),
                _ => Ok(item(at)),
            };
        targets.iter().zip(0..).map(convert).collect::<Result<_>>()?
    };
    for (target, item) in targets.iter().zip(items) {
        let target = if let ExprKind::Starred(inner) = &target.kind { inner } else { target };
        steps.push(assign(cx, target, item, VariableOp::Assign)?);
    }
    Ok(cx.sequence(steps))
}

/// An item of a parallel assignment, safe from the assignments that come before its own.
fn held_for(cx: &ExprChecker, target: &ast::Expr, item: Expr) -> Result<Expr> {
    match (&target.kind, &item.kind) {
        (ExprKind::Tuple(targets) | ExprKind::List(targets), Kind::Display(items))
            if targets.len() == items.len() =>
        {
            let held = targets.iter().zip(items).map(|(to, it)| held_for(cx, to, it.clone()));
            Ok(cx.node(Kind::Display(held.collect::<Result<_>>()?), item.ty))
        }
        _ if matches!(item.ty, Type::Array(..)) => {
            let takes_elements =
                target_of(cx, target).is_ok_and(|target| match type_of_target(cx, &target) {
                    Some(ty) => !matches!(ty, Type::Pointer { .. } | Type::View(_)),
                    None => matches!(target, Target::Place(Place::Slice(_))),
                });
            if takes_elements { copied(cx, item) } else { Ok(item) }
        }
        _ => snapshot(cx, item),
    }
}

pub fn augmented_assignment(
    cx: &ExprChecker,
    written: &ast::Expr,
    op: Operator,
    source: &ast::Expr,
) -> Result<Expr> {
    let (mut target, mut steps) = (target_of(cx, written)?, Steps::default());
    if let Target::Variable(id) = target
        && let Some(&(_, reduction)) = cx.reductions.iter().find(|it| it.0 == id)
    {
        let (ty, value) = (cx.variable_type(id), cx.expression(source)?);
        let value = cast(cx, if ty.is_real() { cx.hardened(value) } else { value }, &ty)?;
        let update = Update { op: reduction, is_inverted: op == Operator::Sub };
        return Ok(cx.on_variable(VariableOp::Reduce(update), id, Type::Void, [value]));
    }
    let is_c = type_of_target(cx, &target).is_some_and(|ty| !ty.is_object());
    // An error in the target comes before one in the value.
    if !is_c {
        read_target(cx, target.clone())?;
    }
    let mut value = cx.expression(source)?;
    // C finds and reads its target last, so that a call on the right may have changed it.
    if let Target::Place(Place::Memory { address, .. }) = &mut target
        && is_c
        && has_checked_call(&value)
    {
        pin_indices(address, &mut steps);
        steps.pin(&mut value);
    }
    target.pin(&mut steps);
    if is_c {
        steps.pin(&mut value);
    }
    let before = read_target(cx, target.clone())?;
    let may_be_text = |value: &Expr| value.ty == Type::OBJECT || value.ty == Type::STR;
    let update = match target {
        _ if before.ty.as_class().is_some() => cpp::update(cx, op, before, value)?,
        _ if before.ty.is_number()
            && let Some(directives) = &element_directives(cx, written, op, &before.ty) =>
        {
            let value = if value.ty.is_object() { coerce(cx, value, &before.ty)? } else { value };
            update_target(&cx.directed(directives), target, op, before, value)?
        }
        Target::Variable(id)
            if cx.known_type(id).is_some()
                && op == Operator::Add
                && may_be_text(&before)
                && may_be_text(&value) =>
        {
            let ty = results::of_operator(op, &before.ty, &value.ty);
            let sides = to_objects(cx, [before, value])?;
            write_target(cx, target, cx.on_variable(VariableOp::Concatenate, id, ty, sides))?
        }
        _ => update_target(cx, target, op, before, value)?,
    };
    Ok(update.after(steps.0))
}

/// The directives for `target op= ...`, where the target is a C number of type `ty`. On an
/// element of a buffer, Cython writes C's own `+=` or `/=`, which checks nothing.
fn element_directives(
    cx: &ExprChecker,
    target: &ast::Expr,
    op: Operator,
    ty: &Type,
) -> Option<Directives> {
    let ExprKind::Subscript { value, .. } = &target.kind else { return None };
    let cdivision = cx.directives.cdivision || op == Operator::Div && !ty.is_integer();
    matches!(cx.type_of(value).ok()?, Type::View(_) | Type::Object { buffer: Some(_), .. })
        .then_some(Directives { overflowcheck: false, cdivision, ..*cx.directives })
}

/// `target op= value`, where the target holds `before`.
pub fn update_target(
    cx: &Locals,
    target: Target,
    op: Operator,
    before: Expr,
    value: Expr,
) -> Result<Expr> {
    let ty = type_of_target(cx, &target);
    let mut after = binary(cx, op, before, value, true, ty.as_ref())?;
    if let (Target::Place(Place::Memory { ty, .. }), true) = (&target, after.ty.is_real())
        && ty.is_real()
    {
        after = number_as(cx, after, ty)?;
    }
    write_target(cx, target, after)
}

pub fn deletion(cx: &ExprChecker, targets: &[ast::Expr]) -> Result<Expr> {
    let delete = |written: &ast::Expr| match &written.kind {
        ExprKind::Tuple(targets) | ExprKind::List(targets) => deletion(cx, targets),
        _ if let Some(deletion) = cpp::delete(cx, written)? => Ok(deletion),
        _ => match target_of(cx, written)? {
            Target::Variable(id) => {
                let read = cx.read_variable(id)?;
                Ok(cx.unbind(id)?.after(vec![read]))
            }
            Target::Place(place) => delete_place(cx, place),
            Target::Part(..) => Err(cx.error("a C value cannot be deleted")),
        },
    };
    Ok(cx.sequence(Steps(targets.iter().map(delete).collect::<Result<_>>()?)))
}

/// Evaluates what Cython takes of an address before the right side of an augmented assignment:
/// the indices of pointers, and all that is not a plain read.
fn pin_indices(address: &mut Expr, steps: &mut Steps) {
    match &mut address.kind {
        Kind::Apply(
            Op::Memory(MemoryOp::Element(_) | MemoryOp::Field(_) | MemoryOp::Load)
            | Op::Coerce(crate::typed::Coercion::Same),
            operands,
        ) => {
            pin_indices(&mut operands[0], steps);
            operands[1..].iter_mut().for_each(|index| steps.pin(index));
        }
        _ => hoist_eager_parts(address, &mut steps.0),
    }
}
