//! Makes a checked index cost one comparison, where it is in range and not negative.
//!
//! Such an index passes one unsigned comparison with the length, and then neither the wraparound nor
//! the check would do anything. Every other index takes a rare branch that does both.
//!
//! ```text
//! j = i < 0 ? i + len : i            j = i; bad = false
//! bad = unsigned(j) >= len     =>    if unsigned(i) >= len {
//!                                      rare; j = i < 0 ? i + len : i; bad = unsigned(j) >= len
//!                                    }
//! ```

use hotloop_ir::visit::walk;
use hotloop_ir::{BinaryOp, Block, Builder, CompareOp, Expr, Local, Scalar, Stmt, Value};
use rustc_hash::FxHashMap;

use super::indices::Definitions;
use crate::control::rewrite_block;

/// The index and the length, if `expr` is `index < 0 ? index + length : index`.
pub(super) fn wraparound<'a>(
    builder: &Builder,
    definition: impl Fn(Value) -> Option<&'a Expr>,
    expr: &Expr,
) -> Option<(Value, Value)> {
    let &Expr::Select(is_negative, wrapped, index) = expr else { return None };
    let (&Expr::Compare(CompareOp::Lt, compared, zero), &Expr::Binary(BinaryOp::Add, a, b)) =
        (definition(is_negative)?, definition(wrapped)?)
    else {
        return None;
    };
    let is_sign_test = compared == index
        && builder.constant_of(zero) == Some(0)
        && builder.type_of(index) == Scalar::I64.into();
    (is_sign_test && (a == index || b == index)).then_some((index, if a == index { b } else { a }))
}

/// Rewrites each remaining pair of a wraparound and a check so that an index in range costs one
/// comparison, and a negative one takes a branch.
pub(super) fn rewrite_as_branches(builder: &mut Builder, body: Block) {
    let mut definitions = Definitions::default();
    walk(&body, &mut |stmt| {
        if let Stmt::Let(value, expr) = stmt {
            definitions.insert(*value, expr.clone());
        }
    });
    let signed = |value: Value| match definitions.get(&value) {
        Some(&Expr::Convert(signed)) => signed,
        _ => value,
    };
    // For each checked index, its length, and then the local that says whether it is out of range.
    let mut checked: FxHashMap<Value, Value> = FxHashMap::default();
    let mut verdicts: FxHashMap<(Value, Value), Local> = FxHashMap::default();
    walk(&body, &mut |stmt| {
        if let Stmt::Let(_, Expr::Compare(CompareOp::Ge, index, length)) = *stmt
            && builder.type_of(index) == Scalar::U64.into()
        {
            checked.insert(signed(index), length);
        }
    });
    rewrite_block(builder, body, &mut |builder, stmt| match stmt {
        Stmt::Let(value, ref expr)
            if let Some(&limit) = checked.get(&value)
                && let Some((index, length)) =
                    wraparound(builder, |v| definitions.get(&v), expr)
                && (signed(limit) == length
                    || builder.constant_of(length).is_some_and(|length| {
                        definitions.get(&limit) == Some(&Expr::Const(length))
                    })) =>
        {
            let is_outside = |builder: &mut Builder, index| {
                let [index, length] = [index, length].map(|v| builder.convert(v, Scalar::U64));
                builder.ge(index, length)
            };
            let no = builder.bool(false);
            let (wrapped, verdict) = (builder.var(index), builder.var(no));
            let is_unusual = is_outside(builder, index);
            builder.when(is_unusual, |builder| {
                builder.push(Stmt::Rare);
                let result = builder.emit(Scalar::I64, expr.clone());
                let is_wrong = is_outside(builder, result);
                builder.set(wrapped, result);
                builder.set(verdict, is_wrong);
            });
            builder.push(Stmt::Let(value, Expr::Get(wrapped)));
            verdicts.insert((value, limit), verdict);
        }
        Stmt::Let(value, Expr::Compare(CompareOp::Ge, index, limit))
            if let Some(verdict) = verdicts.get(&(signed(index), limit))
                && builder.scalar_of(index) == Scalar::U64 =>
        {
            builder.push(Stmt::Let(value, Expr::Get(*verdict)));
        }
        other => builder.push(other),
    });
}
