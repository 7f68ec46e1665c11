//! A module's interpreted code: all that is not machine code, rewritten as plain Python.
//!
//! The result runs in the module's dictionary, where `__hotloop__` is the loaded machine code. It
//! keeps the source's order and lines. A function that is machine code leaves a *stub*, a `def`
//! with no body, which evaluates the defaults and answers introspection. What Python cannot do
//! as C does has become an *outlined function* before: see [`outlining`].

mod bindings;
mod closures;
mod definitions;
mod expressions;
mod items;
mod outlining;
mod parameters;
mod scopes;
mod statements;

use hotloop_ir::{Diagnostic, SourceId, Span};

use crate::unit::Unit;
use crate::unit::entries::Entries;
use hotloop_syntax::ast::{Expr, Stmt};
use hotloop_syntax::build::prepend;
use hotloop_syntax::export::Tree;
pub use outlining::{outline, outline_closures};
use scopes::{Names, Scope};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// The global that stands for `__debug__`. Python's compiler would fix that, and drop `assert`
/// statements, by the `-O` of the process that builds the module.
const DEBUG: &str = "__hotloop_debug__";

/// Lowers the top level of the module whose text is `main`. Its typed functions must have been
/// lowered, since they make the closures.
pub fn lower(
    unit: &mut Unit,
    entries: &mut Entries,
    module: &[Stmt],
    main: SourceId,
) -> Result<Tree> {
    let mut cx =
        Translation { names: Names::new(unit.declarations), unit, entries, reads_debug: false };
    let mut body = module.to_vec();
    statements::lower_block(&mut cx, &mut body)?;
    prepend(&mut body, closures::lower_closures(&mut cx)?);
    if cx.reads_debug {
        let span = Span { source: main, start: 0, end: 0 };
        prepend(&mut body, [Expr::name(DEBUG, span).assign(runtime("debug", span))]);
    }
    Tree::new(&body, unit.sources, main)
}

/// What the translation of any construct may read or add to.
struct Translation<'a, 'unit> {
    unit: &'a mut Unit<'unit>,
    entries: &'a mut Entries,
    names: Names<'unit>,
    reads_debug: bool,
}

/// `__hotloop__.member`.
pub(super) fn runtime(member: &str, span: Span) -> Expr {
    Expr::name("__hotloop__", span).attribute(member)
}

/// A function of `hotloop._cython.support`.
pub(super) fn support(name: &str, span: Span) -> Expr {
    runtime("support", span).call([Expr::string(name, span)])
}

/// `__hotloop__.member(row)`.
fn runtime_call(member: &str, row: u32, span: Span) -> Expr {
    runtime(member, span).call([Expr::integer(row, span)])
}

impl Translation<'_, '_> {
    fn within<T>(&mut self, scope: Scope, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.names.scopes.push(scope);
        let result = lower(self);
        self.names.scopes.pop();
        result
    }

    fn debug(&mut self, span: Span) -> Expr {
        self.reads_debug = true;
        Expr::name(DEBUG, span)
    }
}

/// Adds why a C construct is refused here and not elsewhere.
fn in_python(error: Diagnostic) -> Diagnostic {
    error.with_help(
        "generators, closures, lambdas, defaults and class bodies run as Python: \
         move this into a `cdef` function, and call that",
    )
}
