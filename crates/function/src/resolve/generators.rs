//! What the syntax says of generators: which code yields, the function that a generator expression
//! stands for, and which variables can hold an iterator that does not remember its position.

use hotloop_ir::Span;
use hotloop_syntax::ast::{Comprehension, Expr, ExprKind, FunctionDef, Parameter, Stmt, StmtKind};
use hotloop_syntax::visit::walk_expressions;

use crate::with_room;

/// The name of a generator expression's function, as in CPython.
pub const GENERATOR_EXPRESSION: &str = "<genexpr>";

/// The parameter of that function. No variable of the user's can have this name.
const FIRST_ITERABLE: &str = ".0";

/// Whether `body` has a `yield` that is not an inner function's.
pub fn has_yield(body: &[Stmt]) -> bool {
    let mut found = false;
    walk_expressions(body, &mut |expr| {
        found |= matches!(expr.kind, ExprKind::Yield(_) | ExprKind::YieldFrom(_));
    });
    found
}

/// The generator function that a generator expression calls with its first iterable.
///
/// ```text
/// (x * k for x in a if x)    =>    def <genexpr>(.0):
///                                      for x in .0:
///                                          if x:
///                                              yield x * k
/// ```
pub fn function_of(item: &Expr, generators: &[Comprehension], span: Span) -> FunctionDef {
    let mut inner =
        Expr::new(ExprKind::Yield(Some(item.clone().into())), item.span).into_statement();
    for (position, generator) in generators.iter().enumerate().rev() {
        let Comprehension { target, mut iter, ifs, is_async } = generator.clone();
        for test in ifs.into_iter().rev() {
            inner = Stmt::new(StmtKind::If { test, body: vec![inner], orelse: Vec::new() }, span);
        }
        if position == 0 {
            iter = Expr::name(FIRST_ITERABLE, iter.span);
        }
        let (body, orelse) = (vec![inner], Vec::new());
        inner = Stmt::new(StmtKind::For { target, iter, body, orelse, is_async }, span);
    }
    let parameters = vec![Parameter::new(FIRST_ITERABLE, None, span)];
    FunctionDef::new(GENERATOR_EXPRESSION, parameters, vec![inner], span)
}

/// Counts how often one run of a function can evaluate or assign a name.
pub struct Mentions<'a> {
    name: &'a str,
    count: usize,
}

impl<'a> Mentions<'a> {
    /// What a mention inside a loop counts as.
    const MANY: usize = 100;

    pub fn count(name: &'a str, body: &[Stmt]) -> usize {
        let mut mentions = Self { name, count: 0 };
        mentions.statements(body, 1);
        mentions.count
    }

    fn statements(&mut self, body: &[Stmt], runs: usize) {
        for statement in body {
            with_room(|| match &statement.kind {
                StmtKind::For { target, iter, body, orelse, .. } => {
                    self.expression(iter, runs);
                    self.expression(target, Self::MANY);
                    self.statements(body, Self::MANY);
                    self.statements(orelse, runs);
                }
                kind => {
                    let runs = if let StmtKind::While { .. } = kind { Self::MANY } else { runs };
                    statement.expressions(|expr| self.expression(expr, runs));
                    statement.blocks(|block| self.statements(block, runs));
                }
            })
        }
    }

    fn expression(&mut self, expr: &Expr, mut runs: usize) {
        use ExprKind::{DictComp, GeneratorExp, ListComp, SetComp};
        self.count += if expr.as_name() == Some(self.name) { runs } else { 0 };
        let is_loop = matches!(
            expr.kind,
            DictComp { .. } | GeneratorExp { .. } | ListComp { .. } | SetComp { .. }
        );
        // A comprehension's first child is its first iterable, which is evaluated once.
        expr.children(|child| {
            with_room(|| self.expression(child, runs));
            runs = if is_loop { Self::MANY } else { runs };
        });
    }
}
