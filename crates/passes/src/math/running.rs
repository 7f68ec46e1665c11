//! Finds running minima and maxima. One that starts as a number stays one, since `fmin` and `fmax`
//! pass over NaN, and so its next step need not test it.

use hotloop_ir::visit::walk;
use hotloop_ir::{Expr, Function, MathFn, Stmt, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The values that are read from such a local.
pub(super) fn extremes(function: &Function, body: &[Stmt]) -> FxHashSet<Value> {
    let mut numbers = FxHashSet::default();
    // For each value the local that it was read from, or that it is the next step of.
    let (mut reads, mut steps) = (FxHashMap::default(), FxHashMap::default());
    let mut running = FxHashSet::default();
    walk(body, &mut |stmt| match stmt {
        Stmt::Let(value, Expr::Const(bits))
            if let scalar = function.type_of(*value).scalar
                && scalar.is_float()
                && !scalar.to_float(*bits).is_nan() =>
        {
            numbers.insert(*value);
        }
        Stmt::Var(local, first) if numbers.contains(first) => _ = running.insert(*local),
        Stmt::Let(value, Expr::Get(local)) if running.contains(local) => {
            reads.insert(*value, *local);
        }
        Stmt::Let(value, Expr::Math(MathFn::Fmin | MathFn::Fmax, operands)) => {
            let local = operands.iter().find_map(|operand| reads.get(operand));
            steps.extend(local.map(|local| (*value, *local)));
        }
        _ => {}
    });
    walk(body, &mut |stmt| match stmt {
        Stmt::Set(local, value) if numbers.contains(value) || steps.get(value) == Some(local) => {}
        Stmt::Var(_, first) if numbers.contains(first) => {}
        Stmt::Var(local, _) | Stmt::Set(local, _) | Stmt::Reduce(_, local, _) => {
            running.remove(local);
        }
        _ => {}
    });
    reads.into_iter().filter(|(_, local)| running.contains(local)).map(|(value, _)| value).collect()
}
