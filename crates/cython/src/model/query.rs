//! Questions about a syntax tree that several stages ask.

use hotloop_syntax::ast::{Expr, ExprKind, FunctionDef, Keyword, Stmt, StmtKind, docstring};
use hotloop_syntax::build::start_of;
use hotloop_syntax::visit::{walk_expressions, walk_statements};

/// What a call calls, with its arguments. Anything else stands for itself, as a bare decorator does.
pub fn call_parts(expression: &Expr) -> (&Expr, &[Expr], &[Keyword]) {
    match &expression.kind {
        ExprKind::Call { func, args, keywords } => (func, args, keywords),
        _ => (expression, &[], &[]),
    }
}

/// The value of the keyword argument `name`.
pub fn keyword<'a>(keywords: &'a [Keyword], name: &str) -> Option<&'a Expr> {
    keywords.iter().find(|it| it.arg.as_deref() == Some(name)).map(|it| &it.value)
}

/// Whether `holds` is true of this expression, or of one below it.
pub fn any_part(expression: &Expr, mut holds: impl FnMut(&Expr) -> bool) -> bool {
    let mut found = false;
    expression.walk(&mut |it| found = found || holds(it));
    found
}

/// Whether `holds` is true of an expression that `body`'s own scope evaluates.
pub fn any_expression(body: &[Stmt], mut holds: impl FnMut(&Expr) -> bool) -> bool {
    let mut found = false;
    walk_expressions(body, &mut |it| found = found || holds(it));
    found
}

/// Whether `holds` is true of a statement in `body`'s own scope.
pub fn any_statement(body: &[Stmt], mut holds: impl FnMut(&Stmt) -> bool) -> bool {
    let mut found = false;
    walk_statements(body, &mut |it| found = found || holds(it));
    found
}

/// The receiver and the method of `mapping.iteritems()` or its like. In Cython a loop can run over
/// that even if the mapping is a `dict`, which has no such method.
pub fn old_dict_iteration(iterable: &Expr) -> Option<(&Expr, &str)> {
    match call_parts(iterable) {
        (callee @ Expr { kind: ExprKind::Attribute { value, attr }, .. }, [], [])
            if callee.id != iterable.id
                && matches!(&**attr, "iteritems" | "iterkeys" | "itervalues") =>
        {
            Some((value, attr))
        }
        _ => None,
    }
}

/// The body of a function's stub, from which Python takes the docstring and the kind of function.
pub fn stub_body(definition: &FunctionDef) -> Vec<Stmt> {
    let span = start_of(definition.span);
    let last = match definition.yields() {
        true => Expr::new(ExprKind::Yield(None), span).into_statement(),
        false => Stmt::new(StmtKind::Pass, span),
    };
    let documented = usize::from(docstring(&definition.body).is_some());
    definition.body[..documented].iter().cloned().chain([last]).collect()
}
