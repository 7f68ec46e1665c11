//! Loop interchange: moves a loop inside those that it directly holds.
//!
//! That reverses the order of two iterations if the moved index rises from one to the other while
//! the first of the other indices that changes falls. It is legal if no two such iterations
//! [depend](super::dependence) on each other, and no bound of the other loops uses the moved index.
//!
//! ```text
//! for j in 0..m {                    for i in 0..n {
//!   for i in 0..n {            =>      for j in 0..m {
//!     b[i, j] = 2 * a[i, j]              b[i, j] = 2 * a[i, j]
//! ```

use hotloop_ir::{Builder, Expr, For, Stmt};

use super::dependence::{Direction, Pair};
use super::model::{Nest, carries_only_totals};
use crate::control::leaves_early;
use crate::failure::can_fail;

/// The one loop in `outer`, with what comes before it moved into it. That must be arithmetic, or
/// loads from arrays that the nest only reads, so that it can be repeated.
pub(super) fn only_inner(builder: &Builder, nest: &Nest, outer: &For) -> Option<For> {
    let [before @ .., Stmt::For(inner)] = &outer.body[..] else { return None };
    let can_repeat = |stmt: &Stmt| match (stmt, nest.location(builder, stmt)) {
        (_, Some(location)) => !nest.arrays.all[location.array].is_stored,
        (Stmt::Let(_, expr), None) => {
            crate::control::is_cheap(expr) && !matches!(expr, Expr::Get(_))
        }
        _ => false,
    };
    let is_perfect = before.iter().all(can_repeat)
        && !can_fail(&inner.body)
        && [outer, inner].iter().all(|it| nest.limits(it).is_some() && !leaves_early(it));
    is_perfect.then(|| For { body: [before, &inner.body].concat(), ..*inner })
}

/// The nest with `outer` as the innermost of its perfectly nested loops, if that is legal.
pub(super) fn sink(builder: &Builder, nest: &Nest, outer: &For) -> Option<For> {
    let mut band: Vec<For> = Vec::new();
    while let Some(inner) = only_inner(builder, nest, band.last().unwrap_or(outer))
        && !nest.is_bounded_by(&inner, outer.index)
    {
        band.push(inner);
    }
    let innermost = band.last().filter(|innermost| carries_only_totals(builder, innermost))?;
    let accesses = nest.accesses(builder, outer);
    for pair in Pair::all(nest, &accesses) {
        let mut pair = pair.along(outer.index, Direction::Later);
        for inner in &band {
            if pair.along(inner.index, Direction::Earlier).may_meet() {
                return None;
            }
            pair = pair.along(inner.index, Direction::Same);
        }
    }
    let moved = For { body: innermost.body.clone(), ..*outer };
    Some(band.into_iter().rfold(moved, |inner, each| For { body: vec![Stmt::For(inner)], ..each }))
}
