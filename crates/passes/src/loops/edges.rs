//! Splits off the first and last iterations of a loop whose body tests for them, as a stencil does
//! at the edges of its grid. In the iterations between, those tests are constants.

use hotloop_ir::visit::{walk, walk_mut};
use hotloop_ir::{BinaryOp, CompareOp, Expr, For, Scalar, Stmt, Value, evaluate};
use rustc_hash::FxHashMap;

use super::Optimiser;
use super::nest::Nest;
use crate::control::leaves_early;
use crate::copy::Renaming;
use crate::cost;

/// The most iterations at either end.
const MAX_EDGE: i64 = 4;
const MAX_OPERATIONS: u32 = 300;

impl Optimiser<'_> {
    /// Emits the first iterations of an innermost loop and narrows it. Returns the last ones.
    pub(super) fn split_edges(&mut self, counted: &mut For) -> Option<Stmt> {
        let builder = &mut self.builder;
        // With modest bounds, nothing that lies near one can overflow.
        let start = i32::try_from(builder.constant_of(counted.start)? as i64).ok()?;
        if counted.step != 1
            || leaves_early(counted)
            || cost::of_block(&counted.body).operations > MAX_OPERATIONS
        {
            return None;
        }
        let mut nest = Nest::new(builder, &self.definitions, counted);
        let (mut edges, mut outcomes) = ([0, 0], FxHashMap::<Value, bool>::default());
        let mut is_branched_on = false;
        walk(&counted.body, &mut |stmt| {
            nest.learn(builder, stmt);
            match *stmt {
                Stmt::Let(value, Expr::Compare(op, a, b))
                    if builder.scalar_of(a) == Scalar::I64
                        && let Some((a, b)) = nest.form(builder, a).zip(nest.form(builder, b))
                        && let Some((end, width, outcome)) = edge(&nest, op, a - b) =>
                {
                    edges[end] = edges[end].max(width);
                    outcomes.insert(value, outcome);
                }
                Stmt::If { condition, .. } => {
                    is_branched_on |= depends(&nest, &outcomes, condition)
                }
                _ => {}
            }
        });
        if !is_branched_on || edges == [0, 0] {
            return None;
        }
        let (first, huge) =
            (builder.index(i64::from(start) + edges[0]), builder.index(i64::MAX / 2));
        let first = builder.min(first, counted.end);
        let inner_end = builder.binary_with(BinaryOp::Sub, counted.end, edges[1]);
        let (has_middle, is_modest) =
            (builder.lt(first, counted.end), builder.lt(counted.end, huge));
        let (inner_end, has_middle) =
            (builder.max(inner_end, first), builder.and(has_middle, is_modest));
        let inner_end = builder.select(has_middle, inner_end, first);
        let mut part = |start, end| {
            let copy = [Stmt::For(For { start, end, ..counted.clone() })];
            Renaming::default().copy(&copy, None, &mut builder.function).pop()
        };
        let (before, after) = (part(counted.start, first)?, part(inner_end, counted.end));
        builder.push(before);
        (counted.start, counted.end) = (builder.index(i64::from(start) + edges[0]), inner_end);
        walk_mut(&mut counted.body, &mut |stmt| {
            if let Stmt::Let(value, expr) = stmt
                && let Some(outcome) = outcomes.get(value)
            {
                *expr = Expr::Const((*outcome).into());
            }
        });
        after
    }
}

/// If `difference op 0` changes only near one end of the loop: which end, for how many iterations,
/// and its outcome in the others.
fn edge(nest: &Nest, op: CompareOp, difference: super::Polynomial) -> Option<(usize, i64, bool)> {
    let range = &nest.ranges[0];
    let slope =
        difference.slope(range.index).as_constant().filter(|slope| matches!(slope, -1 | 1))?;
    [(&range.first, slope), (&range.last, -slope)].into_iter().enumerate().find_map(
        |(end, (at, inwards))| {
            let at = difference
                .at(range.index, at)
                .as_constant()
                .filter(|at| at.unsigned_abs() <= MAX_EDGE as u64)?;
            let holds =
                |steps: i64| evaluate::compare(op, Scalar::I64, (at + steps * inwards) as u64, 0);
            let usual = holds(MAX_EDGE + 1);
            let width =
                (0..=MAX_EDGE).rfind(|steps| holds(*steps) != usual).map_or(0, |steps| steps + 1);
            Some((end, width, usual))
        },
    )
}

/// Whether a condition is made of one of these comparisons, other than by way of a wrapped index.
fn depends(nest: &Nest, comparisons: &FxHashMap<Value, bool>, condition: Value) -> bool {
    comparisons.contains_key(&condition)
        || match nest.definition(condition).filter(|_| !nest.is_invariant(condition)) {
            Some(&Expr::Unary(_, a)) => depends(nest, comparisons, a),
            Some(&Expr::Binary(_, a, b)) => {
                comparisons.contains_key(&b) || depends(nest, comparisons, a)
            }
            _ => false,
        }
}
