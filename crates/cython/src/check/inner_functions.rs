//! Inner functions, lambdas and generator expressions that become machine code.
//!
//! Each is *lifted* to a function of the module, whose first parameter is its *environment*: a
//! tuple with the value or the cell of each variable that it captures. It is checked later, since it
//! needs the types of those variables.
//!
//! ```text
//! def scale(double k, xs):                 def genexpr(environment):
//!     return (k * x for x in xs)    =>         k, iterable = environment
//!                                              for x in iterable: yield k * x
//! ```
//!
//! Python's compiler still makes the stub of a `def` or a lambda, which has the defaults.

use std::sync::Arc;

use hotloop_ir::Routine;
use hotloop_syntax::ast::{self, Comprehension, ExprKind, FunctionDef, NodeId, ParameterKind};
use hotloop_syntax::scoping::Mentions;

use super::Result;
use super::closures::{captures, closure, defined_by};
use super::context::Context;
use super::expressions::ExprChecker;
use super::nodes::Steps;
use super::rules::{call_object, coerce, to_object};
use crate::declare::involvement::{can_compile, involves_c};
use crate::declare::parameters::{checked_result, def_parameter};
use crate::directives::Target;
use crate::model::convertible::is_convertible;
use crate::model::directives::apply_directives;
use crate::model::query::{any_part, stub_body};
use crate::model::symbols::{
    Capture, Enclosure, Function, FunctionKind, Origin, Parameter, Passing, ScopeId,
};
use crate::model::types::{Signature, Type};
use crate::resolve::{self, VariableId};
use crate::typed::{Expr, ObjectOp, VariableOp};

/// These look at the function that they are written in.
const INTROSPECTIVE: [&str; 7] = ["__class__", "dir", "eval", "exec", "locals", "super", "vars"];

/// An inner function that has been lifted, and its environment.
struct Lifted {
    function: Expr,
    environment: Expr,
}

/// `None` if Python's compiler must handle it, or does as well. `given` are further variables of
/// the environment.
fn lift(
    cx: &ExprChecker,
    node: NodeId,
    definition: &Arc<FunctionDef>,
    mut given: Vec<(Capture, Expr)>,
) -> Result<Option<Lifted>> {
    let (declarations, outer, mentions) =
        (cx.declarations, cx.function, Mentions::around(definition));
    given.extend(captures(cx, node, &mentions)?);
    let involves_c = outer.scope != ScopeId::MAIN
        || given.iter().any(|(capture, _)| capture.ty != Type::OBJECT)
        || involves_c(declarations, definition, cx.directives);
    let is_possible = can_compile(declarations, definition)
        && given.iter().all(|(capture, _)| can_capture(cx, capture))
        && !INTROSPECTIVE.iter().any(|name| mentions.names.contains(name));
    let (true, Some((parameters, types))) =
        (involves_c && is_possible, parameters_of(cx, definition)?)
    else {
        return Ok(None);
    };
    let (captures, values): (_, Vec<_>) = given.into_iter().unzip();
    let decorators = &definition.decorator_list;
    let function = Function {
        name: definition.name.clone(),
        span: definition.span,
        kind: FunctionKind::Def,
        scope: outer.scope,
        class: None,
        enclosing: outer.enclosing.clone(),
        enclosure: Some(Arc::new(Enclosure { prefix: outer.prefix_of_locals(), captures })),
        signature: Arc::new(Signature {
            result: checked_result(declarations, definition).unwrap_or(Type::OBJECT),
            ..Signature::plain(types)
        }),
        parameters,
        origin: Origin::Defined(definition.clone()),
        specialisation: outer.specialisation.clone(),
        directives: apply_directives(
            declarations,
            outer.scope,
            *cx.directives,
            decorators,
            Target::Function,
        )?,
    };
    Ok(Some(Lifted {
        function: cx.apply(ObjectOp::InnerFunction(function.into()), Type::OBJECT, []),
        environment: to_object(cx, cx.tuple(values))?,
    }))
}

/// The buffer of a variable in a cell would go stale.
fn can_capture(cx: &Context, Capture { ty, passing, .. }: &Capture) -> bool {
    match passing {
        Passing::Value => is_convertible(cx.declarations, ty),
        Passing::Cell => matches!(ty, Type::Object { buffer: None, .. }),
        Passing::Memory => true,
    }
}

/// The parameters and their types, with the environment first. `None` if one is fused.
fn parameters_of(
    cx: &Context,
    definition: &FunctionDef,
) -> Result<Option<(Vec<Parameter>, Vec<Type>)>> {
    let environment = Parameter {
        name: ".environment".into(),
        kind: ParameterKind::PositionalOnly,
        default: None,
        accepts_none: true,
        decides: Vec::new(),
        span: definition.span,
    };
    let (mut parameters, mut types, mut fused) =
        (vec![environment.clone()], vec![Type::OBJECT], Vec::new());
    for written in &definition.parameters {
        let (ty, accepts_none) =
            def_parameter(cx.declarations, cx.function.scope, cx.directives, definition, written)?;
        let ty = ty.specialise(&cx.function.specialisation);
        ty.collect_fused(&mut fused);
        types.push(ty);
        let (name, kind, span) = (written.name.clone(), written.kind, written.span);
        parameters.push(Parameter { name, kind, accepts_none, span, ..environment.clone() });
    }
    Ok(fused.is_empty().then_some((parameters, types)))
}

/// The definition without its types, its decorators and its code.
fn stub_of(definition: &FunctionDef) -> FunctionDef {
    let untyped =
        |it: &ast::Parameter| ast::Parameter { c_type: None, accepts_none: None, ..it.clone() };
    let parameters = definition.parameters.iter().map(untyped).collect();
    FunctionDef {
        returns: definition.returns.clone(),
        type_params: definition.type_params.clone(),
        ..FunctionDef::new(&definition.name, parameters, stub_body(definition), definition.span)
    }
}

impl Lifted {
    fn with_stub(self, cx: &Context, stub: Expr) -> Expr {
        cx.apply(Routine::NewClosure, Type::OBJECT, [self.function, self.environment, stub])
    }
}

/// The value of a `def` statement, after its decorators.
pub fn inner_definition(
    cx: &ExprChecker,
    statement: &ast::Stmt,
    definition: &Arc<FunctionDef>,
) -> Result<Option<Expr>> {
    let Some(lifted) = lift(cx, statement.id, definition, Vec::new())? else {
        return Ok(None);
    };
    let (mut steps, mut decorators) = (Steps::default(), Vec::new());
    for written in &definition.decorator_list {
        if cx.declarations.special(cx.function.scope, written).is_none() {
            decorators.push(steps.bind(cx.object_of(written)?));
        }
    }
    let stub = stub_of(definition);
    let stub = ast::Stmt::new(ast::StmtKind::FunctionDef(stub.into()), statement.span);
    let function = lifted.with_stub(cx, defined_by(cx, statement.id, stub, &definition.name)?);
    let decorate = |inner, decorator| call_object(cx, decorator, [inner], Vec::new());
    Ok(Some(decorators.into_iter().try_rfold(function, decorate)?.after(steps.0)))
}

pub fn lambda(
    cx: &ExprChecker,
    node: NodeId,
    definition: &Arc<FunctionDef>,
) -> Result<Option<Expr>> {
    let Some(lifted) = lift(cx, node, definition, Vec::new())? else { return Ok(None) };
    let body = vec![ast::Expr::constant(ast::Constant::None, cx.span).into_return()];
    let stub = FunctionDef { body, ..stub_of(definition) };
    let stub = ast::Expr::new(ExprKind::Lambda(stub.into()), cx.span);
    let body = vec![stub.clone().into_return()];
    Ok(Some(lifted.with_stub(cx, closure(cx, node, body, &Mentions::of_expression(&stub), None)?)))
}

pub fn generator_expression(
    cx: &ExprChecker,
    whole: &ast::Expr,
    element: &ast::Expr,
    loops: &[Comprehension],
) -> Result<Option<Expr>> {
    // `:=` binds a variable of the function around it.
    if any_part(whole, |it| matches!(it.kind, ExprKind::NamedExpr { .. }))
        || loops.iter().any(|each| each.is_async)
    {
        return Ok(None);
    }
    let (span, mut given, mut own) = (whole.span, Vec::new(), Vec::new());
    loops.iter().for_each(|each| each.target.target_names(&mut |name| own.push(name)));
    let item = ExprKind::Yield(Some(element.clone().into()));
    let mut body = vec![ast::Expr::new(item, element.span).into_statement()];
    for (position, each) in loops.iter().enumerate().rev() {
        for test in each.ifs.iter().rev() {
            let kind = ast::StmtKind::If { test: test.clone(), body, orelse: Vec::new() };
            body = vec![ast::Stmt::new(kind, test.span)];
        }
        let iter = match position {
            0 => outermost_iterable(cx, &each.iter, &mut given)?,
            _ => each.iter.clone(),
        };
        // Within the generator, its own variables would hide those that the outermost iterable means.
        if position == 0
            && any_part(&iter, |it| it.as_name().is_some_and(|name| own.contains(&name)))
        {
            return Ok(None);
        }
        let (target, orelse) = (each.target.clone(), Vec::new());
        body = vec![ast::Stmt::new(
            ast::StmtKind::For { target, iter, body, orelse, is_async: false },
            span,
        )];
    }
    let definition = Arc::new(FunctionDef::new("genexpr", Vec::new(), body, span));
    let start = |it: Lifted| call_object(cx, it.function, [it.environment], Vec::new());
    lift(cx, whole.id, &definition, given)?.map(start).transpose()
}

/// What stands for `written` in the generator. Its parts are evaluated at once and added to `given`,
/// but a call that a loop needs no object for stays, and so do C's arrays.
fn outermost_iterable(
    cx: &ExprChecker,
    written: &ast::Expr,
    given: &mut Vec<(Capture, Expr)>,
) -> Result<ast::Expr> {
    if let ExprKind::Call { func, args, keywords } = &written.kind
        && let Some("enumerate" | "range" | "reversed") = cx.names.builtin(func)
        && keywords.is_empty()
        && !resolve::unpacks(args, keywords)
    {
        let args = args.iter().map(|it| outermost_iterable(cx, it, given));
        return Ok((**func).clone().call(args.collect::<Result<Vec<_>>>()?));
    }
    let has_object = |it: &Expr| {
        it.as_literal().is_none()
            && !it.is_run()
            && (it.ty.is_number() || matches!(it.ty, Type::Object { .. } | Type::View(_)))
    };
    let Some(value) = cx.expression(written).ok().filter(has_object) else {
        return Ok(written.clone());
    };
    let (name, ty) = (format!(".{}", given.len()), value.ty.clone());
    given.push((Capture { name: name.clone(), ty, passing: Passing::Value }, value));
    Ok(ast::Expr::name(name, written.span))
}

/// In the prologue of a lifted function: gives its variables what the environment holds.
pub fn open_environment(cx: &ExprChecker, enclosure: &Enclosure, steps: &mut Steps) -> Result<()> {
    for (id, variable) in cx.names.iter() {
        let resolve::Origin::Captured(position, passing) = variable.origin else { continue };
        let operands = [cx.read_variable(VariableId(0))?, cx.index(position as i64)];
        let item = cx.apply(Routine::GetItemAt, Type::OBJECT, operands);
        if passing != Passing::Value {
            steps.push(cx.on_variable(VariableOp::Share, id, Type::Void, [item]));
            continue;
        }
        let ty = &enclosure.captures[position].ty;
        let value =
            if ty.is_object() { Expr { ty: ty.clone(), ..item } } else { coerce(cx, item, ty)? };
        cx.declare(id, steps)?;
        steps.push(cx.scoped(cx.write_variable(id, value, VariableOp::Assign)?));
    }
    Ok(())
}
