//! The directives that decorators and `with` blocks give.

use std::sync::Arc;

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::Expr;

use crate::directives::{Directives, Target};
use crate::model::constants::evaluate_constant;
use crate::model::magic::Magic;
use crate::model::symbols::{Declarations, ScopeId};

/// `directives` after those of `expressions` that are directives: decorators or `with` items.
/// Of two that disagree, the first counts.
pub fn apply_directives<'e>(
    declarations: &Declarations,
    scope: ScopeId,
    mut directives: Directives,
    expressions: impl IntoIterator<Item = &'e Expr, IntoIter: DoubleEndedIterator>,
    target: Target,
) -> Result<Directives, Diagnostic> {
    for expression in expressions.into_iter().rev() {
        let name = declarations.special(scope, expression);
        let Some(name) = name.filter(|name| Magic::named(name) != Some(Magic::Parallel)) else {
            continue;
        };
        check_lock(declarations, scope, expression)?;
        directives.apply(&name, expression, target, |it| {
            evaluate_constant(declarations, scope.into(), it)
        })?;
    }
    Ok(directives)
}

/// Under a GIL a critical section needs no code. Without one, ignoring it would be a race.
pub fn check_lock(
    declarations: &Declarations,
    scope: ScopeId,
    directive: &Expr,
) -> Result<(), Diagnostic> {
    let is_lock = |name: Arc<str>| Magic::named(&name) == Some(Magic::CriticalSection);
    if declarations.is_free_threaded()
        && declarations.special(scope, directive).is_some_and(is_lock)
    {
        let error = Diagnostic::new(
            "`cython.critical_section` without a GIL is not supported",
            directive.span,
        );
        return Err(error.with_help("use a `threading.Lock`"));
    }
    Ok(())
}
