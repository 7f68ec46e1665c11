//! Recognises the locals that carry values between iterations in a way that lanes can follow:
//! induction variables such as `k += 2`, and reductions such as `total += a[i]`.

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{BinaryOp, Block, Builder, CompareOp, Expr, For, Local, ReduceOp, Stmt, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::indices::{Indices, copy_of};

/// The locals from outside `body` that it sets, in order.
pub(super) fn assigned(body: &[Stmt]) -> Vec<Local> {
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    walk(body, &mut |stmt| match *stmt {
        Stmt::Var(local, _) => _ = seen.insert(local),
        Stmt::Set(local, _) if seen.insert(local) => found.push(local),
        _ => {}
    });
    found
}

/// Whether an iteration that neither fails nor ends the loop has set `local`.
pub(super) fn is_always_set(counted: &For, local: Local) -> bool {
    fn sets(block: &[Stmt], local: Local, skips: &Stmt) -> bool {
        let mut sure = block
            .iter()
            .take_while(|stmt| !crate::control::contains(std::slice::from_ref(stmt), skips));
        sure.any(|stmt| match stmt {
            Stmt::If { then, otherwise, .. } => {
                sets(then, local, skips) && sets(otherwise, local, skips)
            }
            _ => matches!(stmt, Stmt::Set(set, _) if *set == local),
        })
    }
    sets(&counted.body, local, &Stmt::Continue(counted.label))
}

/// An induction variable: an integer that grows by the same amount in every iteration.
pub(super) struct Induction {
    pub local: Local,
    first: Value,
    step: Value,
    op: BinaryOp,
}

impl Induction {
    /// Finds the induction variables of a loop, and makes the loop compute them from its index.
    /// It emits what must precede the loop.
    pub fn replace_all(builder: &mut Builder, indices: &Indices, counted: &mut For) -> Vec<Self> {
        let locals = assigned(&counted.body).into_iter().filter(|_| counted.step == 1);
        let inductions =
            Vec::from_iter(locals.filter_map(|local| Self::find(builder, indices, counted, local)));
        for induction in &inductions {
            let body = std::mem::take(&mut counted.body);
            counted.body = builder.block(|builder| {
                let current = induction.at(builder, counted.start, counted.index);
                crate::control::rewrite_block(builder, body, &mut |builder, stmt| match stmt {
                    Stmt::Let(value, Expr::Get(local)) if local == induction.local => {
                        let copy = copy_of(builder, current);
                        builder.push(Stmt::Let(value, copy));
                    }
                    other => builder.push(other),
                });
            });
        }
        inductions
    }

    fn find(builder: &mut Builder, indices: &Indices, counted: &For, local: Local) -> Option<Self> {
        let sets = |stmt: &Stmt| matches!(stmt, Stmt::Set(set, _) if *set == local);
        let reads = |stmt: &Stmt| matches!(stmt, Stmt::Let(_, Expr::Get(read)) if *read == local);
        let (before, after) = counted.body.split_at(counted.body.iter().position(sets)?);
        let definition = |wanted: Value| {
            before.iter().find_map(|stmt| match stmt {
                Stmt::Let(value, expr) if *value == wanted => Some(expr),
                _ => None,
            })
        };
        let Stmt::Set(_, next) = after[0] else { return None };
        let &Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), current, step) = definition(next)?
        else {
            return None;
        };
        let is_induction = builder.scalar_of(next).is_integer()
            && definition(current)? == &Expr::Get(local)
            && indices.is_invariant(step)
            && !any(before, &mut |stmt| sets(stmt) || *stmt == Stmt::Continue(counted.label))
            && !any(&after[1..], &mut |stmt| sets(stmt) || reads(stmt));
        is_induction.then(|| Self { local, first: builder.get(local), step, op })
    }

    /// Its value at the start of iteration `index` of a loop from `start`.
    pub fn at(&self, builder: &mut Builder, start: Value, index: Value) -> Value {
        let done = builder.sub(index, start);
        let done = builder.convert(done, builder.scalar_of(self.first));
        let distance = builder.mul(done, self.step);
        builder.binary(self.op, self.first, distance)
    }
}

/// Recognises a reduction: `body` does nothing with `local` but fold values into it with one
/// operation. Returns that operation, and whether every step is marked as fast.
///
/// The caller starts each iteration from the operation's identity, and folds the result into the
/// total at its end. For floats that are not marked as fast, this keeps the bits only if an
/// iteration has at most one step.
pub(super) fn reduction(builder: &Builder, body: &Block, local: Local) -> Option<(ReduceOp, bool)> {
    let scalar = builder.function.local_type(local).scalar;
    // For each value that contains the local, how many operations lie between them.
    let mut partial: FxHashMap<Value, u32> = FxHashMap::default();
    // For each comparison with such a value: the operation, that value, and the other one.
    let mut comparisons: FxHashMap<Value, (CompareOp, Value, Value)> = FxHashMap::default();
    let (mut ops, mut is_valid, mut depth, mut reorders) = (Vec::new(), true, 0, true);
    walk(body, &mut |stmt| {
        let steps = |value: Value| partial.get(&value).copied();
        let folded = match *stmt {
            Stmt::Let(value, Expr::Get(read)) if read == local => Some((value, 0, None)),
            Stmt::Set(set, value) if set == local => {
                is_valid &= steps(value).is_some();
                depth = depth.max(steps(value).unwrap_or(0));
                return;
            }
            Stmt::Let(value, Expr::Binary(op, a, b)) => {
                let total = match (steps(a), steps(b)) {
                    (Some(steps), None) => Some(steps),
                    (None, Some(steps)) if op != BinaryOp::Sub => Some(steps),
                    _ => None,
                };
                reorders &= total.is_none() || builder.function.is_fast(value);
                let op = if op == BinaryOp::Sub { BinaryOp::Add } else { op };
                let op = ReduceOp::ALL.iter().copied().find(|each| each.operation() == Ok(op));
                let is_clean = !comparisons.contains_key(&a) && !comparisons.contains_key(&b);
                total.zip(op).filter(|_| is_clean).map(|(steps, op)| (value, steps + 1, Some(op)))
            }
            Stmt::Let(value, Expr::Compare(op, a, b))
                if steps(a).is_some() != steps(b).is_some() =>
            {
                let comparison = if steps(b).is_some() { (op, b, a) } else { (mirrored(op), a, b) };
                comparisons.insert(value, comparison);
                return;
            }
            Stmt::Let(value, Expr::Select(condition, a, b)) => match comparisons.get(&condition) {
                Some(&(op, total, term)) => {
                    let takes_term = (a, b) == (term, total);
                    // For integers, every spelling of a minimum or a maximum means the same. For
                    // floats they differ at NaN and at the sign of zero.
                    let op = match (op, scalar.is_float()) {
                        (_, true) if !takes_term => None,
                        _ if !takes_term && (a, b) != (total, term) => None,
                        (CompareOp::Lt, _) | (CompareOp::Le, false) => Some(takes_term),
                        (CompareOp::Gt, _) | (CompareOp::Ge, false) => Some(!takes_term),
                        _ => None,
                    };
                    let op =
                        op.map(|is_least| if is_least { ReduceOp::Min } else { ReduceOp::Max });
                    steps(total).zip(op).map(|(steps, op)| (value, steps, Some(op)))
                }
                None if steps(condition).is_none() => {
                    steps(a).zip(steps(b)).map(|(a, b)| (value, a.max(b), None))
                }
                None => None,
            },
            _ => None,
        };
        match folded {
            Some((value, steps, op)) => {
                partial.insert(value, steps);
                ops.extend(op);
            }
            None => stmt
                .operands(|v| is_valid &= !partial.contains_key(v) && !comparisons.contains_key(v)),
        }
    });
    let op = *ops.first()?;
    let is_exact = !scalar.is_float() || reorders || depth * most_sets(body, local) <= 1;
    (is_valid && is_exact && ops.iter().all(|each| *each == op)).then_some((op, reorders))
}

fn mirrored(op: CompareOp) -> CompareOp {
    match op {
        CompareOp::Lt => CompareOp::Gt,
        CompareOp::Le => CompareOp::Ge,
        CompareOp::Gt => CompareOp::Lt,
        CompareOp::Ge => CompareOp::Le,
        other => other,
    }
}

/// How often one pass through `block` can set `local`, where any loop counts as twice.
fn most_sets(block: &[Stmt], local: Local) -> u32 {
    let count = |stmt: &Stmt| {
        let inner = stmt.blocks().map(|inner| most_sets(inner, local)).max().unwrap_or(0);
        (inner * (1 + u32::from(stmt.is_loop()))).min(2)
            + u32::from(matches!(stmt, Stmt::Set(set, _) if *set == local))
    };
    block.iter().map(count).sum()
}
