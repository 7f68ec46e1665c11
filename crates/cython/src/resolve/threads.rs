//! Whether parallel code can tell which thread runs it. If it cannot, no schedule shows in a value.

use std::collections::HashSet;

use hotloop_ir::ErrorKind;
use hotloop_syntax::ast::{Expr, ExprKind, Stmt};
use hotloop_syntax::deeper;

use crate::model::magic::Magic;
use crate::model::query::any_expression;
use crate::model::symbols::{Declarations, FunctionId, Origin, ScopeId, Symbol};

/// The builtins that loops call on C values.
const HARMLESS: &[&str] = &["abs", "float", "int", "len", "max", "min", "range", "reversed"];

/// Whether `body` may call `threadid()` or `omp_get_thread_num()`, at any depth of calls. A callee
/// whose source is not known may.
pub fn may_ask_for_thread(declarations: &Declarations, scope: ScopeId, body: &[Stmt]) -> bool {
    Search { declarations, seen: HashSet::new() }.body(scope, body)
}

struct Search<'a> {
    declarations: &'a Declarations,
    seen: HashSet<FunctionId>,
}

impl Search<'_> {
    fn body(&mut self, scope: ScopeId, body: &[Stmt]) -> bool {
        any_expression(
            body,
            |it| matches!(&it.kind, ExprKind::Call { func, .. } if deeper(|| self.callee(scope, func))),
        )
    }

    fn callee(&mut self, scope: ScopeId, callee: &Expr) -> bool {
        let declarations = self.declarations;
        let is_harmless = |name| HARMLESS.contains(&name) || ErrorKind::from_name(name).is_some();
        match callee.as_path().and_then(|path| declarations.lookup_path(scope, &path)) {
            Some(Symbol::Special(name)) => Magic::named(&name) == Some(Magic::ThreadId),
            Some(Symbol::Type(ty)) => ty.is_object(),
            Some(Symbol::Function(ids)) => ids.iter().any(|&id| match &declarations[id].origin {
                Origin::Extern(_) | Origin::Header(_) => {
                    declarations[id].name == "omp_get_thread_num"
                }
                Origin::Defined(definition) => {
                    self.seen.insert(id) && self.body(declarations[id].scope, &definition.body)
                }
                Origin::Statements(_) | Origin::Imported => true,
            }),
            Some(_) => true,
            None => !callee.as_name().is_some_and(is_harmless),
        }
    }
}
