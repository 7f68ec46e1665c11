//! Type inference and checking, which turn a function's syntax into its [typed tree](crate::typed).
//!
//! | Type | Job | Adds |
//! |---|---|---|
//! | [`Nodes`] | Makes nodes of the tree | A span |
//! | [`Context`] | Says what holds at one point | Declarations, directives, the state of the GIL |
//! | [`Locals`] | Reads and assigns variables | Their names, and their types as [inference] has them |
//! | [`ExprChecker`] | Dispatches on expressions | Whether only a type is wanted |
//! | [`StmtChecker`] | Dispatches on statements | The errors, and the loop and the team around |
//!
//! Each contains the one above it, and has its methods in one file. All else is a function whose
//! first parameter, `cx`, is the least of these that it needs. So the [rules] see no variable, and
//! an expression cannot record an error.
//!
//! They are small values. Entering a block makes a changed copy, so nothing has to be restored, and
//! an expression can be checked for its type alone.

mod assignments;
mod builtins;
mod calls;
mod closures;
mod context;
mod cpp;
mod displays;
mod exceptions;
mod expressions;
mod folds;
mod imports;
mod inference;
mod inner_functions;
mod iterables;
mod jumps;
mod locals;
mod loops;
mod macros;
mod members;
mod nodes;
mod operators;
mod parallel;
mod prologue;
mod rules;
mod statements;
mod targets;

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use hotloop_ir::{Diagnostic, Sources, Span};

use crate::directives::Directives;
use crate::model::symbols::{Declarations, FunctionId};
use crate::resolve::Names;
use crate::typed::{Body, Gil};
use context::Context;
use expressions::ExprChecker;
use inference::Variables;
use locals::Locals;
use nodes::{Nodes, Steps};
use statements::StmtChecker;

type Result<T> = std::result::Result<T, Diagnostic>;

/// A statement that has an error is left out of the tree.
pub fn check(
    declarations: &Declarations,
    sources: &Sources,
    id: FunctionId,
    names: &Names,
) -> (Body, Vec<Diagnostic>) {
    let function = &declarations[id];
    let context = Context {
        nodes: Nodes { span: function.span },
        declarations,
        sources,
        id,
        function,
        directives: &function.directives,
        gil: Gil::on_entry(&function.signature),
        is_parallel: false,
    };
    let (variables, errors) = (RefCell::new(Variables::new(names)), RefCell::default());
    let locals = Locals { context, names, variables: &variables, reductions: &[] };
    let expressions = ExprChecker { locals, is_unevaluated: false };
    let checker = StmtChecker {
        expressions,
        errors: &errors,
        is_inferring: false,
        in_loop: false,
        team: None,
    };
    let typed = prologue::declare_variables(&checker).and_then(|()| {
        inference::infer(checker);
        let mut statements = checker.statements(names.body);
        if declarations.is_cpp() {
            cpp::mark_addressed(&mut variables.borrow_mut(), &statements);
        }
        let prologue = prologue::prologue(&checker)?;
        statements.extend(prologue::end_of_body(&checker));
        Ok((prologue, statements))
    });
    let (prologue, statements) =
        typed.map_err(|error| errors.borrow_mut().push(error)).unwrap_or_default();
    let (variables, has_parallel_code) =
        (variables.into_inner().finish(), !names.regions.is_empty());
    (Body { variables, prologue, statements, has_parallel_code }, errors.into_inner())
}

/// Lets each type stand for the one that it contains, and makes its changed copies.
macro_rules! layers {
    ($($outer:ident.$field:ident: $inner:ty,)*) => {$(
        impl<'a> Deref for $outer<'a> {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.$field
            }
        }

        impl<'a> DerefMut for $outer<'a> {
            fn deref_mut(&mut self) -> &mut $inner {
                &mut self.$field
            }
        }

        #[allow(dead_code, reason = "not every layer makes every kind of copy")]
        impl<'a> $outer<'a> {
            fn at(mut self, span: Span) -> Self {
                self.span = span;
                self
            }

            fn under(mut self, gil: Gil) -> Self {
                self.gil = gil;
                self
            }

            fn directed(mut self, directives: &'a Directives) -> Self {
                self.directives = directives;
                self
            }
        }
    )*};
}

layers! {
    Context.nodes: Nodes,
    Locals.context: Context<'a>,
    ExprChecker.locals: Locals<'a>,
    StmtChecker.expressions: ExprChecker<'a>,
}
