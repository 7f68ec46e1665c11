//! Loop peeling: splits off the first and last iterations of a loop whose body tests for them, as a
//! stencil does at the boundary of its grid.
//!
//! The three loops run the same iterations in the same order. In the middle one those tests always
//! have the same outcome, so they become constants.
//!
//! ```text
//! for i in 0..n {                    for i in 0..1 { if i > 0 { use a[i - 1] } }
//!   if i > 0 { use a[i - 1] }  =>    for i in 1..n { use a[i - 1] }
//! }
//! ```

use hotloop_ir::visit::{walk, walk_mut};
use hotloop_ir::{BinaryOp, Builder, CompareOp, Expr, For, Scalar, Stmt, Value, evaluate};
use rustc_hash::FxHashMap;

use super::indices::{Definitions, Indices};
use crate::control::leaves_early;
use crate::copy::Renaming;
use crate::cost;
use crate::polynomial::Polynomial;

/// The most iterations that are peeled at either end.
const MAX_PEELED: i64 = 4;
const MAX_OPERATIONS: u32 = 300;

/// Emits a loop over the first iterations of `counted`, which is innermost, and narrows `counted`
/// to the middle ones. Returns a loop over the last ones, or `None` if nothing is peeled.
pub(super) fn peel(
    builder: &mut Builder,
    definitions: &Definitions,
    counted: &mut For,
) -> Option<Stmt> {
    // Both bounds must be small, so that nothing near them can overflow.
    let start = i32::try_from(builder.constant_of(counted.start)? as i64).ok()?;
    if counted.step != 1
        || leaves_early(counted)
        || cost::of_block(&counted.body).operations > MAX_OPERATIONS
    {
        return None;
    }
    let mut indices = Indices::new(builder, definitions, counted);
    let (mut peeled, mut outcomes) = ([0, 0], FxHashMap::<Value, bool>::default());
    let mut is_branched_on = false;
    walk(&counted.body, &mut |stmt| {
        indices.record(builder, stmt);
        match *stmt {
            Stmt::Let(value, Expr::Compare(op, a, b))
                if builder.scalar_of(a) == Scalar::I64
                    && let Some((a, b)) =
                        indices.affine(builder, a).zip(indices.affine(builder, b))
                    && let Some((end, width, outcome)) = boundary_test(&indices, op, a - b) =>
            {
                peeled[end] = peeled[end].max(width);
                outcomes.insert(value, outcome);
            }
            Stmt::If { condition, .. } => is_branched_on |= depends(&indices, &outcomes, condition),
            _ => {}
        }
    });
    if !is_branched_on || peeled == [0, 0] {
        return None;
    }
    let (first, huge) = (builder.index(i64::from(start) + peeled[0]), builder.index(i64::MAX / 2));
    let first = builder.min(first, counted.end);
    let inner_end = builder.binary_with(BinaryOp::Sub, counted.end, peeled[1]);
    let (has_middle, is_small) = (builder.lt(first, counted.end), builder.lt(counted.end, huge));
    let (inner_end, has_middle) =
        (builder.max(inner_end, first), builder.and(has_middle, is_small));
    let inner_end = builder.select(has_middle, inner_end, first);
    let mut part = |start, end| {
        let copy = [Stmt::For(For { start, end, ..counted.clone() })];
        Renaming::default().copy(&copy, None, &mut builder.function).pop()
    };
    let (before, after) = (part(counted.start, first)?, part(inner_end, counted.end));
    builder.push(before);
    (counted.start, counted.end) = (builder.index(i64::from(start) + peeled[0]), inner_end);
    walk_mut(&mut counted.body, &mut |stmt| {
        if let Stmt::Let(value, expr) = stmt
            && let Some(outcome) = outcomes.get(value)
        {
            *expr = Expr::Const((*outcome).into());
        }
    });
    after
}

/// If `difference op 0` changes only near one end of the loop: which end (0 for the start), how
/// many iterations must be peeled there, and the outcome in all the others.
fn boundary_test(
    indices: &Indices,
    op: CompareOp,
    difference: Polynomial,
) -> Option<(usize, i64, bool)> {
    let range = &indices.ranges[0];
    let coefficient = difference
        .coefficient_of(range.index)
        .as_constant()
        .filter(|coefficient| matches!(coefficient, -1 | 1))?;
    [(&range.first, coefficient), (&range.last, -coefficient)].into_iter().enumerate().find_map(
        |(end, (at, inwards))| {
            let at = difference
                .at(range.index, at)
                .as_constant()
                .filter(|at| at.unsigned_abs() <= MAX_PEELED as u64)?;
            let holds =
                |steps: i64| evaluate::compare(op, Scalar::I64, (at + steps * inwards) as u64, 0);
            let usual = holds(MAX_PEELED + 1);
            let width =
                (0..=MAX_PEELED).rfind(|steps| holds(*steps) != usual).map_or(0, |steps| steps + 1);
            Some((end, width, usual))
        },
    )
}

/// Whether a condition is made of one of these comparisons, other than by way of a wrapped index.
fn depends(indices: &Indices, comparisons: &FxHashMap<Value, bool>, condition: Value) -> bool {
    comparisons.contains_key(&condition)
        || match indices.definition(condition).filter(|_| !indices.is_invariant(condition)) {
            Some(&Expr::Unary(_, a)) => depends(indices, comparisons, a),
            Some(&Expr::Binary(_, a, b)) => {
                comparisons.contains_key(&b) || depends(indices, comparisons, a)
            }
            _ => false,
        }
}
