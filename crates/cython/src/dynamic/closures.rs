//! The Python functions of interpreted closures, which the module defines before anything else.

use std::sync::Arc;

use hotloop_ir::Span;

use super::scopes::{Local, Scope};
use super::statements::lower_block;
use super::{Result, Translation, runtime};
use crate::model::symbols::{Capture, Passing};
use crate::model::symbols::{Function, Origin};
use crate::model::types::Type;
use crate::unit::InterpretedClosure;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::start_of;
use hotloop_syntax::scoping::bound_names;

/// The function whose parameters stand for an interpreted closure's cells until the machine code
/// gives its own.
const CELL_FACTORY: &str = "__hotloop_cells__";

impl Capture {
    /// The name under which the closure's function gets it.
    pub(super) fn parameter(&self) -> String {
        match self.passing {
            Passing::Memory => format!("__hotloop_memory_{}__", self.name),
            Passing::Value | Passing::Cell => self.name.clone(),
        }
    }
}

impl InterpretedClosure {
    pub(super) fn span(&self, home: &Function) -> Span {
        let span = self.body.first().map_or(home.span, |first| first.span);
        start_of(span)
    }

    /// What its names mean. `written` spells the type of a variable that lives in memory.
    pub(super) fn scope(&self, written: impl Fn(&Type) -> CType) -> Scope {
        let mut scope = Scope::of(&self.body);
        for capture in &self.captures {
            let local = match capture.passing {
                Passing::Memory => Local::framed(capture.parameter(), 0, written(&capture.ty)),
                _ if capture.ty == Type::OBJECT => Local::Plain,
                _ => Local::Typed(capture.ty.clone()),
            };
            scope.names.insert(capture.name.clone(), local);
        }
        scope
    }
}

fn definition(
    name: &str,
    parameters: impl Iterator<Item = String>,
    body: Vec<Stmt>,
    span: Span,
) -> Stmt {
    let parameters = parameters.map(|name| Parameter::new(name, None, span)).collect();
    Stmt::new(StmtKind::FunctionDef(Arc::new(FunctionDef::new(name, parameters, body, span))), span)
}

/// The names that the closure binds and that are no variables of its function.
fn globals(closure: &InterpretedClosure, home: &Function) -> Vec<String> {
    let outer = match &home.origin {
        Origin::Defined(definition) => Scope::of(&definition.body),
        _ => Scope::default(),
    };
    let mut globals = Vec::new();
    bound_names(&closure.body, &mut |name| {
        let is_local = outer.names.get(name).is_some_and(|it| !matches!(it, Local::Global));
        let outer_captures = home.enclosure.iter().flat_map(|it| &it.captures);
        let is_given = closure.captures.iter().chain(outer_captures).any(|it| it.name == name)
            || home.parameters.iter().any(|it| it.name == name);
        if !is_local && !is_given && !name.starts_with('.') {
            globals.push(name.to_owned());
        }
    });
    globals
}

pub(super) fn lower_closures(cx: &mut Translation) -> Result<Vec<Stmt>> {
    let closures = std::mem::take(&mut cx.unit.closures);
    let lowered = closures.iter().zip(0..).map(|(closure, row)| lower_closure(cx, closure, row));
    let lowered = lowered.collect::<Result<Vec<_>>>();
    cx.unit.closures = closures;
    Ok(lowered?.into_iter().flatten().collect())
}

/// Defines an interpreted closure under the names of the function and the classes that it is
/// from, which gives what it makes the right qualified names and private names. Closures come
/// first in the module, when those names are still free.
fn lower_closure(
    cx: &mut Translation,
    closure: &InterpretedClosure,
    row: u32,
) -> Result<Vec<Stmt>> {
    let home = &cx.names.declarations[closure.function];
    let (span, mut body) = (closure.span(home), closure.body.clone());
    cx.within(closure.scope(|_| CType::named("void", span)), |cx| lower_block(cx, &mut body))?;
    let (cells, given): (Vec<_>, Vec<_>) =
        closure.captures.iter().partition(|it| it.passing == Passing::Cell);
    let (cells, globals): (Vec<_>, _) =
        (cells.into_iter().map(Capture::parameter).collect(), globals(closure, home));
    if !globals.is_empty() {
        body.insert(0, Stmt::new(StmtKind::Global(globals), span));
    }
    if !cells.is_empty() {
        body.insert(0, Stmt::new(StmtKind::Nonlocal(cells.clone()), span));
    }

    let free = |name: &String| if cells.contains(name) { format!("{name}_") } else { name.clone() };
    let mut name = free(&home.name_in_class());
    let hand_over =
        runtime("closure", span).call([Expr::integer(row, span), Expr::name(&name, span)]);
    let mut statements = vec![
        definition(&name, given.into_iter().map(Capture::parameter), body, span),
        hand_over.into_statement(),
    ];
    for class in home.enclosing.iter().rev() {
        statements.push(Expr::name(std::mem::replace(&mut name, free(class)), span).delete());
        let class = ClassDef {
            name: name.clone(),
            bases: Vec::new(),
            keywords: Vec::new(),
            body: statements,
            decorator_list: Vec::new(),
            type_params: Vec::new(),
            c: None,
            span,
        };
        statements = vec![Stmt::new(StmtKind::ClassDef(Arc::new(class)), span)];
    }
    statements.push(Expr::name(&name, span).delete());
    if cells.is_empty() {
        return Ok(statements);
    }
    // A global's qualified name leaves out the function that defines it.
    statements.insert(0, Stmt::new(StmtKind::Global(vec![name]), span));
    let factory = Expr::name(CELL_FACTORY, span);
    Ok(vec![
        definition(CELL_FACTORY, cells.iter().map(|cell| home.mangled(cell)), statements, span),
        factory
            .clone()
            .call(vec![Expr::constant(Constant::None, span); cells.len()])
            .into_statement(),
        factory.delete(),
    ])
}
