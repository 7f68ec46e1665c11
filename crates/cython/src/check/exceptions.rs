//! `raise`, `assert`, `try` and `with`.

use hotloop_ir::{ErrorKind, Routine};
use hotloop_syntax::ast::{self, ExceptHandler, NodeId, WithItem};

use super::assignments::assign;
use super::calls::{Arguments, call_functions};
use super::rules::{c_methods, call_method, call_object, held, to_object};
use super::targets::{Target, named_target, write_target};
use super::{ExprChecker, Locals, Result, Steps, StmtChecker};
use crate::model::builtins::Builtin;
use crate::model::query::call_parts;
use crate::model::types::{ObjectClass, Type};
use crate::typed::{
    Block, Clause, Expr, Gil, Handlers, Kind, ObjectOp, Stmt, StmtKind, Temporary, Try, VariableOp,
    With,
};
use crate::unit::tables::Slot;

/// A failure's empty message stands for none.
fn plain_message(message: &ast::Expr) -> Option<&str> {
    message.as_str().filter(|text| !text.is_empty())
}

pub fn raise(
    cx: &ExprChecker,
    exception: Option<&ast::Expr>,
    cause: Option<&ast::Expr>,
) -> Result<StmtKind> {
    if let (Some(failure), None) = (exception.and_then(|one| plain_exception(cx, one)), cause) {
        return Ok(failure);
    }
    set_and_fail(cx, |this| {
        Ok(match exception {
            Some(exception) => this
                .perform(Routine::Raise, [this.object_of(exception)?, this.object_or_null(cause)?]),
            None => this.perform(Routine::Reraise, []),
        })
    })
}

/// Takes the GIL, if need be, for code that sets an exception, and then fails.
fn set_and_fail(
    cx: &ExprChecker,
    set: impl FnOnce(ExprChecker) -> Result<Expr>,
) -> Result<StmtKind> {
    Ok(StmtKind::Rare(vec![
        cx.with_gil(|_| set(cx.under(Gil::Held)))?,
        cx.statement(StmtKind::Fail(ErrorKind::Raised, String::new())),
    ]))
}

/// A builtin class with a constant message needs no object until something catches it.
fn plain_exception(cx: &Locals, exception: &ast::Expr) -> Option<StmtKind> {
    let (class, message) = match call_parts(exception) {
        (class, [], []) => (class, ""),
        (class, [message], []) => (class, plain_message(message)?),
        _ => return None,
    };
    let kind = ErrorKind::from_name(cx.names.builtin(class)?)?;
    (kind != ErrorKind::Raised).then(|| StmtKind::Fail(kind, message.into()))
}

pub fn assertion(
    cx: &ExprChecker,
    test: &ast::Expr,
    message: Option<&ast::Expr>,
) -> Result<StmtKind> {
    let test = cx.condition(test)?;
    let failure = match message {
        _ if test.known_truth() == Some(true) => {
            return Ok(StmtKind::Assert { test, failure: Vec::new() });
        }
        Some(message) if plain_message(message).is_none() => set_and_fail(cx, |this| {
            let class = this.builtin("AssertionError");
            let exception = call_object(&this, class, [this.expression(message)?], Vec::new())?;
            Ok(this.perform(Routine::Raise, [exception, this.null()]))
        })?,
        _ => StmtKind::Fail(
            ErrorKind::Assertion,
            message.and_then(plain_message).unwrap_or("").into(),
        ),
    };
    Ok(StmtKind::Assert { test, failure: vec![cx.statement(failure)] })
}

pub fn try_except(
    cx: &StmtChecker,
    node: NodeId,
    [body, orelse]: [&[ast::Stmt]; 2],
    clauses: &[ExceptHandler],
    is_star: bool,
) -> Result<Stmt> {
    let (body, exception) = (cx.statements(body), Temporary::fresh());
    let caught = cx.node(Kind::Temporary(exception), Type::OBJECT);
    let clause = |clause: &ExceptHandler| {
        let this = cx.at(clause.span);
        let matches = |class| {
            let operands = [caught.clone(), this.object_of(class)?];
            Ok(this.scoped(this.test(Routine::PyErrGivenExceptionMatches, operands)))
        };
        let test = clause.class.as_ref().map_or(Ok(this.flag(true)), matches)?;
        let class = clause.class.as_ref().and_then(|it| Builtin::named(cx.names.builtin(it)?));
        let ty = class.filter(|it| matches!(it, Builtin::Exception(_))).map(Type::builtin);
        let exception = Expr { ty: ty.unwrap_or(Type::OBJECT), ..caught.clone() };
        except_clause(&this, node, clause, test, exception)
    };
    let handlers = if is_star {
        star_clauses(cx, node, clauses, &caught)?
    } else {
        Handlers::Except(clauses.iter().map(clause).collect::<Result<_>>()?)
    };
    Ok(cx.statement(StmtKind::Try(
        Try { body, exception, handlers, orelse: cx.statements(orelse) }.into(),
    )))
}

fn except_clause(
    cx: &StmtChecker,
    node: NodeId,
    clause: &ExceptHandler,
    test: Expr,
    exception: Expr,
) -> Result<Clause> {
    let target = clause.name.as_ref().map(|name| named_target(cx, node, name));
    let binding = target.clone().map(|target| write_target(cx, target, exception)).transpose()?;
    let unbinds = match target {
        Some(Target::Variable(id)) => Some(cx.unbind(id).map(|_| id)?),
        _ => None,
    };
    Ok(Clause { test, binding, unbinds, body: cx.statements(&clause.body) })
}

/// The clauses of `except*`. Python code splits the exception and joins what is left.
fn star_clauses(
    cx: &StmtChecker,
    node: NodeId,
    clauses: &[ExceptHandler],
    caught: &Expr,
) -> Result<Handlers> {
    let class = cx.static_object(Slot::Support("StarClauses".into()));
    let mut dealer = call_object(cx, class, [caught.clone()], Vec::new())?;
    let start = dealer.hoist();
    let ask = |method, values| call_method(cx, dealer.clone(), method, values, Vec::new());
    let clause = |clause: &ExceptHandler| {
        let class = clause.class.as_ref().ok_or_else(|| cx.error("`except*` needs a class"))?;
        let mut group = ask("take", vec![cx.expression(class)?])?;
        let take = group.hoist();
        let test = cx.not(cx.test(ObjectOp::IsNone, [group.clone()])).after(vec![take]);
        let mut clause = except_clause(cx, node, clause, test, group.clone())?;
        let handle = cx.perform(Routine::PyErrSetHandledException, [group]);
        clause.binding =
            Some(cx.sequence(Steps([handle].into_iter().chain(clause.binding).collect())));
        Ok(clause)
    };
    let clauses = clauses.iter().map(clause).collect::<Result<_>>()?;
    Ok(Handlers::Star {
        start,
        clauses,
        failed: ask("fail", vec![caught.clone()])?,
        outcome: ask("outcome", Vec::new())?,
    })
}

/// `__enter__` may be a C method.
pub fn context_manager(
    cx: &ExprChecker,
    item: &WithItem,
    body: impl FnOnce() -> Result<Block>,
) -> Result<Stmt> {
    let (exit, mut steps, manager) =
        (Temporary::fresh(), Steps::default(), cx.expression(&item.context_expr)?);
    let (manager, place) =
        (steps.bind(to_object(cx, manager)?), cx.node(Kind::Temporary(exit), Type::Void.pointer()));
    let entered = match manager.ty {
        Type::Object { class: ObjectClass::Class(class), .. }
            if let Some(Expr { kind: Kind::Functions(method), .. }) =
                c_methods(cx, class, "__enter__", Some(manager.clone())) =>
        {
            steps.push(cx.perform(Routine::FindExit, [held(cx, manager), place]));
            let none = Arguments { node: item.context_expr.id, positional: &[], keywords: &[] };
            call_functions(cx, &method, none)?
        }
        _ => cx.apply(Routine::EnterContext, Type::OBJECT, [manager, place]),
    };
    let entered = steps.bind(entered);
    let binding = item
        .optional_vars
        .as_ref()
        .map(|target| assign(cx, target, entered, VariableOp::Assign))
        .transpose()?;
    let body = binding.map(|it| cx.evaluate(it)).into_iter().chain(body()?).collect();
    Ok(cx.statement(StmtKind::With(With { exit, enter: steps.0, body }.into())))
}
