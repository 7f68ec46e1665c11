//! The dynamic half of a module: all that is not machine code, rewritten as plain Python.
//!
//! The result runs in the module's dictionary, where `__hotloop__` is the loaded machine code. It
//! keeps the source's order and lines. A function that is machine code leaves a *stub*, a `def`
//! with no body, which evaluates the defaults and answers introspection.

mod definitions;
mod expressions;
mod scopes;
mod statements;

use std::collections::BTreeSet;

use hotloop_ir::{Diagnostic, SourceId, Span};

use super::entries::Access;
use super::symbols::Declarations;
use super::unit::Unit;
use crate::python::syntax::ast::{Expr, Stmt};
use crate::python::syntax::build::prepend;
use crate::python::syntax::export::Tree;
use scopes::Scope;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Lowers the top level of the module whose text is `main`. Its typed functions must have been
/// lowered, since they make the islands.
pub fn lower(unit: &mut Unit, module: &[Stmt], main: SourceId) -> Result<Tree> {
    let declarations = unit.declarations;
    let private = declarations.private_members();
    let mut lowering = Lowering { unit, declarations, private, scopes: Vec::new() };
    let mut body = module.to_vec();
    lowering.block(&mut body)?;
    prepend(&mut body, lowering.islands()?);
    Tree::new(&body, unit.sources, main)
}

struct Lowering<'a, 'unit> {
    unit: &'a mut Unit<'unit>,
    declarations: &'unit Declarations,
    /// The names of fields and methods that Python cannot reach on an extension class.
    private: BTreeSet<&'unit str>,
    /// Innermost last. The module's is not among them.
    scopes: Vec<Scope>,
}

/// `__hotloop__.member`.
fn runtime(member: &str, span: Span) -> Expr {
    Expr::name("__hotloop__", span).attribute(member)
}

/// `__hotloop__.member(row)`.
fn runtime_call(member: &str, row: u32, span: Span) -> Expr {
    runtime(member, span).call([Expr::integer(row, span)])
}

/// Runs `visit` on all that `traverse` offers, until one fails.
fn try_each<T>(
    traverse: impl FnOnce(&mut dyn FnMut(&mut T)),
    mut visit: impl FnMut(&mut T) -> Result,
) -> Result {
    let mut result = Ok(());
    traverse(&mut |item| {
        if result.is_ok() {
            result = visit(item);
        }
    });
    result
}

impl Lowering<'_, '_> {
    /// The callable through which Python does this.
    fn accessor(&mut self, access: Access, span: Span) -> Result<Expr> {
        let row = self.unit.accessor(access, span).map_err(in_python)?;
        Ok(runtime("c", span).subscript(Expr::integer(row, span)))
    }
}

/// Adds why a C construct is refused here and not elsewhere.
fn in_python(error: Diagnostic) -> Diagnostic {
    error.with_help(
        "generators, closures, lambdas, defaults and class bodies run as Python: \
         move this into a `cdef` function, and call that",
    )
}
