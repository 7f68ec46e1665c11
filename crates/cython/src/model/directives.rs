//! The directives that decorators and `with` blocks give.

use std::sync::Arc;

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::Expr;

use crate::directives::{Directives, Target};
use crate::model::magic::Magic;
use crate::model::symbols::{Declarations, ScopeId};

impl Declarations {
    /// `directives` after those of `expressions` that are directives: decorators or `with` items.
    /// Of two that disagree, the first counts.
    pub fn apply_directives<'e>(
        &self,
        scope: ScopeId,
        mut directives: Directives,
        expressions: impl IntoIterator<Item = &'e Expr, IntoIter: DoubleEndedIterator>,
        target: Target,
    ) -> Result<Directives, Diagnostic> {
        for expression in expressions.into_iter().rev() {
            let name = self.special(scope, expression);
            let Some(name) = name.filter(|name| Magic::named(name) != Some(Magic::Parallel)) else {
                continue;
            };
            self.check_lock(scope, expression)?;
            directives.apply(&name, expression, target, |it| self.evaluate(scope.into(), it))?;
        }
        Ok(directives)
    }

    pub fn is_free_threaded(&self) -> bool {
        self.object_header > 16
    }

    /// Under a GIL a critical section needs no code. Without one, ignoring it would be a race.
    pub fn check_lock(&self, scope: ScopeId, directive: &Expr) -> Result<(), Diagnostic> {
        let is_lock = |name: Arc<str>| Magic::named(&name) == Some(Magic::CriticalSection);
        if self.is_free_threaded() && self.special(scope, directive).is_some_and(is_lock) {
            let error = Diagnostic::new(
                "`cython.critical_section` without a GIL is not supported",
                directive.span,
            );
            return Err(error.with_help("use a `threading.Lock`"));
        }
        Ok(())
    }
}
