//! Speeds up innermost loops that stay scalar, and writes out those with a short constant count.

use hotloop_ir::{BinaryOp, Block, Builder, CompareOp, Expr, For, Scalar, Schedule, Stmt, Value};

use super::accesses::require_disjoint;
use super::nest::{Nest, Test};
use super::{Optimiser, Unchecked, cells};
use crate::control::{contains, continues_to_breaks, leaves_early, rewrite_block, zeroed_locals};
use crate::copy::Renaming;
use crate::cost;
use crate::failure::can_fail;

/// A longer body is not copied to save its checks, which are then a small part of it.
const MAX_COPIED_OPERATIONS: u32 = 600;
/// Bodies up to this long run four at a time, since a core takes only one branch in a cycle or two.
const MAX_UNROLLED_OPERATIONS: u32 = 14;
const UNROLLING: u32 = 4;
/// The most iterations, and operations in all of them, of a loop that is written out.
const MAX_WRITTEN_OUT: (i64, u32) = (8, 400);

/// Replaces short loops by their iterations, which makes the loops around them innermost.
pub(super) fn write_out(builder: &mut Builder, body: Block) {
    rewrite_block(builder, body, &mut |builder, stmt| {
        let Stmt::For(counted @ For { schedule: Schedule::Serial, step: 1, .. }) = stmt else {
            return builder.push(stmt);
        };
        let [start, end] = [counted.start, counted.end].map(|bound| builder.constant_of(bound));
        let count = end.zip(start).and_then(|(end, start)| (end as i64).checked_sub(start as i64));
        let cost = cost::of_block(&counted.body);
        match count.filter(|count| (0..=MAX_WRITTEN_OUT.0).contains(count)) {
            Some(count)
                if !cost.is_open_ended && count as u32 * cost.operations <= MAX_WRITTEN_OUT.1 =>
            {
                let body =
                    builder.block(|builder| iterations(builder, &counted, counted.start, count));
                builder.push(Stmt::Block { label: counted.label, body });
            }
            _ => builder.push(Stmt::For(counted)),
        }
    });
}

/// Emits `count` iterations from `first` on.
fn iterations(builder: &mut Builder, counted: &For, first: Value, count: i64) {
    for number in 0..count {
        let mut renaming = Renaming::default();
        renaming.values.insert(counted.index, builder.binary_with(BinaryOp::Add, first, number));
        let body = renaming.copy(&counted.body, None, &mut builder.function);
        let body = continues_to_breaks(builder, body, counted.label);
        builder.extend(body);
    }
}

impl Optimiser<'_> {
    /// Emits an innermost loop, with a copy that has no checks.
    pub(super) fn scalar(&mut self, original: For) {
        let builder = &mut self.builder;
        if cost::of_block(&original.body).operations > MAX_COPIED_OPERATIONS {
            return builder.push(Stmt::For(original));
        }
        let Unchecked { mut counted, nest, mut test, .. } =
            Unchecked::new(builder, &self.definitions, &original, false);
        forward_stores(builder, &nest, &mut counted, &mut test);
        let (Test(condition), cost) = (test, work(builder, &nest, &counted.body));
        let then = builder.block(|builder| {
            if cost <= MAX_UNROLLED_OPERATIONS && counted.step == 1 && !leaves_early(&counted) {
                counted.start = unroll(builder, &counted);
            }
            builder.push(Stmt::For(counted));
        });
        builder.push(Stmt::If {
            condition,
            then,
            otherwise: vec![Stmt::Rare, Stmt::For(original)],
        });
    }
}

/// Emits a loop over whole groups of iterations, and returns where it ends.
fn unroll(builder: &mut Builder, counted: &For) -> Value {
    let end = builder.max(counted.end, counted.start);
    let count = builder.sub(end, counted.start);
    let covered = builder.binary_with(BinaryOp::And, count, -i64::from(UNROLLING));
    let end = builder.add(counted.start, covered);
    builder.counted(Schedule::Serial, (counted.start, end), UNROLLING, |builder, first| {
        iterations(builder, counted, first, UNROLLING.into());
    });
    end
}

/// The operations of a body apart from its index arithmetic, or very many if it makes a call.
fn work(builder: &Builder, nest: &Nest, body: &Block) -> u32 {
    let needed = |stmt: &Stmt| match stmt {
        Stmt::Let(value, _) if nest.form(builder, *value).is_some() => 0,
        Stmt::If { then, otherwise, .. } => {
            1 + work(builder, nest, then) + work(builder, nest, otherwise)
        }
        Stmt::Block { body, .. } => work(builder, nest, body),
        _ => cost::of_block(std::slice::from_ref(stmt)).operations,
    };
    body.iter().map(needed).sum()
}

/// Where each iteration loads what the one before stored, as in a recurrence, hands the value on in
/// a local. The trip through memory would take longer than the arithmetic.
fn forward_stores(
    builder: &mut Builder,
    nest: &Nest,
    counted: &mut For,
    test: &mut Test,
) -> Option<()> {
    let stored = cells::stores(&counted.body).filter(|_| counted.step == 1)?;
    let skips = Stmt::Continue(counted.label);
    if leaves_early(counted) || contains(&counted.body, &skips) {
        return None;
    }
    let form = |builder: &Builder, address| {
        nest.form(builder, address).filter(|form| !nest.depends_on_data(form))
    };
    let all = stored
        .iter()
        .map(|(to, value)| Some((form(builder, *to)?, builder.scalar_of(*value))))
        .collect::<Option<Vec<_>>>()?;
    let mut position = 0;
    while let Some(stmt) = counted.body.get(position) {
        position += 1;
        let &Stmt::Store { address, value, .. } = stmt else { continue };
        let (scalar, target) = (builder.scalar_of(value), form(builder, address)?);
        let stride = target.slope(nest.index());
        let source = target.clone() - &stride;
        let is_reload = |builder: &Builder, stmt: &Stmt| {
            matches!(*stmt, Stmt::Let(loaded, Expr::Load { address, .. })
                if builder.scalar_of(loaded) == scalar && form(builder, address).as_ref() == Some(&source))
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
        let mut needs = Test(test.0);
        let is_private = all.iter().filter(|other| other.0 != target).all(|(other, size)| {
            require_disjoint(builder, nest, [(&source, scalar), (other, *size)], &mut needs).is_ok()
        });
        if !is_private {
            continue;
        }
        let bytes = stride.emit(builder);
        let bytes = builder.unary(hotloop_ir::UnaryOp::Abs, bytes);
        let size = builder.index(scalar.bytes().into());
        needs.compare(builder, CompareOp::Ge, bytes, size);
        *test = Test(needs.0);
        needs.compare(builder, CompareOp::Lt, counted.start, counted.end);
        let previous = zeroed_locals(builder, &[scalar])[0];
        builder.when(needs.0, |builder| {
            let address =
                source.at(nest.index(), &nest.ranges[0].first).emit_as(builder, Scalar::Ptr);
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
