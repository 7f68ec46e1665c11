//! Speeds up the innermost loops that stay scalar.
//!
//! The copy has no checks that its guard can stand in for, passes the value of a recurrence on in a
//! register, and is partially unrolled if it is short. Any other check stays in it and fails as usual.
//! The guard chooses between the copy and the original for the whole loop.
//!
//! ```text
//! for i in 1..n {                    if n <= len(a) {
//!   check i < len(a)                   previous = a[0]
//!   a[i] += a[i - 1]           =>      for i in 1..n { previous += a[i]; a[i] = previous }
//! }                                  } else { the original loop }
//! ```

use hotloop_ir::{Block, Builder, CompareOp, Expr, For, Scalar, Stmt};

use super::accesses::require_disjoint;
use super::guard::Guard;
use super::indices::{Definitions, Indices};
use super::promotion;
use super::unchecked::Unchecked;
use super::unroll::unroll_partially;
use crate::control::{contains, leaves_early, zeroed_locals};
use crate::cost;
use crate::failure::can_fail;

/// A longer body is not copied to save its checks, which are then a small part of it.
const MAX_COPIED_OPERATIONS: u32 = 600;
/// Bodies up to this long are partially unrolled, since a core takes only one branch in a cycle or two.
const MAX_UNROLLED_OPERATIONS: u32 = 14;

/// Emits a choice between an innermost loop and a copy of it that has fewer checks.
pub(super) fn emit_versions(builder: &mut Builder, definitions: &Definitions, original: For) {
    if cost::of_block(&original.body).operations > MAX_COPIED_OPERATIONS {
        return builder.push(Stmt::For(original));
    }
    let Unchecked { mut counted, indices, mut guard, .. } =
        Unchecked::new(builder, definitions, &original, false);
    forward_stores(builder, &indices, &mut counted, &mut guard);
    let (Guard(condition), cost) = (guard, work(builder, &indices, &counted.body));
    let then = builder.block(|builder| {
        if cost <= MAX_UNROLLED_OPERATIONS && counted.step == 1 && !leaves_early(&counted) {
            counted.start = unroll_partially(builder, &counted);
        }
        builder.push(Stmt::For(counted));
    });
    builder.push(Stmt::If { condition, then, otherwise: vec![Stmt::Rare, Stmt::For(original)] });
}

/// The operations of a body apart from its index arithmetic, or very many if it makes a call.
fn work(builder: &Builder, indices: &Indices, body: &Block) -> u32 {
    let needed = |stmt: &Stmt| match stmt {
        Stmt::Let(value, _) if indices.affine(builder, *value).is_some() => 0,
        Stmt::If { then, otherwise, .. } => {
            1 + work(builder, indices, then) + work(builder, indices, otherwise)
        }
        Stmt::Block { body, .. } => work(builder, indices, body),
        _ => cost::of_block(std::slice::from_ref(stmt)).operations,
    };
    body.iter().map(needed).sum()
}

/// Where each iteration loads what the one before stored, as in a recurrence, hands the value on in
/// a local. The trip through memory would take longer than the arithmetic.
fn forward_stores(
    builder: &mut Builder,
    indices: &Indices,
    counted: &mut For,
    guard: &mut Guard,
) -> Option<()> {
    let stored = promotion::stores(&counted.body).filter(|_| counted.step == 1)?;
    let skips = Stmt::Continue(counted.label);
    if leaves_early(counted) || contains(&counted.body, &skips) {
        return None;
    }
    let affine = |builder: &Builder, address| {
        indices.affine(builder, address).filter(|affine| !indices.depends_on_data(affine))
    };
    let all = stored
        .iter()
        .map(|(to, value)| Some((affine(builder, *to)?, builder.scalar_of(*value))))
        .collect::<Option<Vec<_>>>()?;
    let mut position = 0;
    while let Some(stmt) = counted.body.get(position) {
        position += 1;
        let &Stmt::Store { address, value, .. } = stmt else { continue };
        let (scalar, target) = (builder.scalar_of(value), affine(builder, address)?);
        let stride = target.coefficient_of(indices.index());
        let source = target.clone() - &stride;
        let is_reload = |builder: &Builder, stmt: &Stmt| {
            matches!(*stmt, Stmt::Let(loaded, Expr::Load { address, .. })
                if builder.scalar_of(loaded) == scalar && affine(builder, address).as_ref() == Some(&source))
        };
        let moves =
            stride.as_constant().is_none_or(|bytes| bytes.unsigned_abs() >= scalar.bytes().into());
        let is_only = all.iter().filter(|other| other.0 == target).count() == 1;
        // The first load must be one that no remaining check stands before.
        let mut unchecked = counted.body[..position]
            .iter()
            .take_while(|stmt| !can_fail(std::slice::from_ref(stmt)));
        if !moves || !is_only || !unchecked.any(|stmt| is_reload(builder, stmt)) {
            continue;
        }
        let mut needs = Guard(guard.0);
        let is_private = all.iter().filter(|other| other.0 != target).all(|(other, size)| {
            require_disjoint(builder, indices, [(&source, scalar), (other, *size)], &mut needs)
                .is_ok()
        });
        if !is_private {
            continue;
        }
        let bytes = stride.emit(builder);
        let bytes = builder.unary(hotloop_ir::UnaryOp::Abs, bytes);
        let size = builder.index(scalar.bytes().into());
        needs.compare(builder, CompareOp::Ge, bytes, size);
        *guard = Guard(needs.0);
        needs.compare(builder, CompareOp::Lt, counted.start, counted.end);
        let previous = zeroed_locals(builder, &[scalar])[0];
        builder.when(needs.0, |builder| {
            let address =
                source.at(indices.index(), &indices.ranges[0].first).emit_as(builder, Scalar::Ptr);
            let first = builder.load(scalar, address);
            builder.set(previous, first);
        });
        for stmt in &mut counted.body[..position] {
            if is_reload(builder, stmt)
                && let Stmt::Let(_, expr) = stmt
            {
                *expr = Expr::Get(previous);
            }
        }
        counted.body.insert(position, Stmt::Set(previous, value));
    }
    Some(())
}
