//! Index-set splitting: cuts a loop at the one iteration that stores to an element which all read.
//!
//! The three parts run the same iterations in the same order, wherever the cut lies. In the first and
//! the last that element does not change, so their guards let them run in lanes. A loop around the
//! parts keeps the code from growing.
//!
//! ```text
//! for j in 0..n {                           for (start, end) in (0, k), (k, k + 1), (k + 1, n) {
//!   d[j] = min(d[j], d[k] + w[j])     =>      for j in start..end { d[j] = min(d[j], d[k] + w[j]) }
//! }                                         }
//! ```

use hotloop_ir::visit::walk;
use hotloop_ir::{BinaryOp, Builder, CompareOp, Expr, For, Stmt, Value};

use super::indices::{Definitions, Indices};
use crate::control::leaves_early;
use crate::polynomial::Polynomial;

/// The index of that iteration, if the element lies in the row that the loop stores to.
pub(super) fn find(
    builder: &Builder,
    definitions: &Definitions,
    counted: &For,
) -> Option<Polynomial> {
    let (mut indices, mut stored, mut fixed) =
        (Indices::new(builder, definitions, counted), Vec::new(), Vec::new());
    walk(&counted.body, &mut |stmt| {
        indices.record(builder, stmt);
        match *stmt {
            Stmt::Store { address, .. } => stored.extend(indices.affine(builder, address)),
            Stmt::Let(_, Expr::Load { address, .. }) => {
                fixed.extend(indices.affine(builder, address).filter(|it| !indices.varies(it)));
            }
            _ => {}
        }
    });
    let meeting = |store: &Polynomial, load: &Polynomial| {
        let size = store.coefficient_of(counted.index).as_constant().filter(|size| *size > 1)?;
        let gap = load.clone() - store.at(counted.index, &0.into());
        let is_in_row = gap.terms().all(|(factors, bytes)| factors.len() <= 1 && bytes % size == 0);
        let position = Polynomial::from_iter(gap.terms().map(|it| (it.0.to_vec(), it.1 / size)));
        (is_in_row && position.as_constant().is_none()).then_some(position)
    };
    let found = stored.iter().find_map(|store| fixed.iter().find_map(|load| meeting(store, load)));
    found.filter(|_| counted.step == 1 && !leaves_early(counted))
}

/// Emits the bounds of part number `part`.
pub(super) fn bounds(
    builder: &mut Builder,
    counted: &For,
    cut: &Polynomial,
    part: Value,
) -> [Value; 2] {
    let (cut, end) = (cut.emit(builder), builder.max(counted.start, counted.end));
    let [before, after] = [0, 1].map(|beyond| {
        let at = builder.binary_with(BinaryOp::Add, cut, beyond);
        let at = builder.min(at, end);
        builder.max(at, counted.start)
    });
    let after = builder.max(before, after);
    let [is_first, is_last] =
        [0, 2].map(|number| builder.compare_with(CompareOp::Eq, part, number));
    let (start, stop) =
        (builder.select(is_last, after, before), builder.select(is_last, end, after));
    [builder.select(is_first, counted.start, start), builder.select(is_first, before, stop)]
}
