//! Finds the loop variables for which a `Py_UCS4` cannot be told from a `str` of one character.
//!
//! Cython makes an object of each item of `reversed(text)` or `enumerate(text)`, and of any that is
//! used in arithmetic. Such a variable needs none if only its loop assigns to it, and that loop's
//! body uses it only as a character.
//!
//! ```text
//! for i, c in enumerate(text):
//!     if c != " " and c.isalpha():
//!         total += i * ord(c)
//! ```

use hotloop_syntax::ast::{CmpOp, Constant, Expr, ExprKind, Stmt, StmtKind};
use hotloop_syntax::visit::{walk_expressions, walk_statements};

/// The targets of loops that `body` mentions nowhere else but as characters within their loops.
pub(super) fn only_characters(body: &[Stmt]) -> Vec<&str> {
    let mut candidates = Vec::new();
    walk_statements(body, &mut |statement| {
        if let StmtKind::For { target, body: inner, .. } = &statement.kind
            && let Some(name) = target.as_elements().last().and_then(Expr::as_name)
            && let uses @ 1.. = count(inner, |it| uses_as_character(it, name))
        {
            candidates.push((name, uses));
        }
    });
    // The target is the one further mention.
    let is_whole = |&(name, uses): &(_, _)| {
        count(body, |it| usize::from(it.as_name() == Some(name))) == uses + 1
    };
    candidates.into_iter().filter(is_whole).map(|(name, _)| name).collect()
}

fn count(body: &[Stmt], weight: impl Fn(&Expr) -> usize) -> usize {
    let mut total = 0;
    walk_expressions(body, &mut |expression| total += weight(expression));
    total
}

/// How many of the expression's own operands are `name`, if it takes that for a character.
fn uses_as_character(expression: &Expr, name: &str) -> usize {
    let is_it = |operand: &Expr| operand.as_name() == Some(name);
    let is_text = |operand: &Expr| matches!(operand.kind, ExprKind::Constant(Constant::Str(_)));
    match &expression.kind {
        ExprKind::Call { func, args, .. } => match (&func.kind, &args[..]) {
            (ExprKind::Attribute { value, attr }, []) if attr != "conjugate" => is_it(value).into(),
            (ExprKind::Name(callee), [only]) if callee == "ord" => is_it(only).into(),
            _ => 0,
        },
        ExprKind::Compare { left, ops, comparators } => match (&ops[..], &comparators[..]) {
            ([CmpOp::In | CmpOp::NotIn], [container]) => {
                let is_plain =
                    container.as_name().is_some() || container.as_elements().iter().all(is_text);
                (is_plain && is_it(left)).into()
            }
            _ if ops
                .iter()
                .any(|op| matches!(op, CmpOp::Is | CmpOp::IsNot | CmpOp::In | CmpOp::NotIn)) =>
            {
                0
            }
            _ => {
                let operands = || [&**left].into_iter().chain(comparators);
                let is_among_texts = operands().all(|it| is_it(it) || is_text(it));
                operands().filter(|it| is_among_texts && is_it(it)).count()
            }
        },
        _ => 0,
    }
}
