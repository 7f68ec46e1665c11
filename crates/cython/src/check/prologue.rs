//! The start of a function: its variables, its arguments and their defaults, and overrides.

use super::cpp;
use hotloop_ir::CompareOp;
use hotloop_ir::ErrorKind;

use super::inner_functions::open_environment;
use super::rules::{call_object, choose, coerce};
use super::{Context, ExprChecker, Locals, Result, Steps};
use crate::model::cpp::storage_for;
use crate::model::symbols::FunctionKind;
use crate::model::types::Type;
use crate::resolve::{Origin, VariableId};
use crate::typed::Stmt;
use crate::typed::{ContextOp, Expr, ObjectOp, StmtKind, VariableOp};

/// Gives each variable the type that its declaration says.
pub fn declare_variables(cx: &ExprChecker) -> Result<()> {
    if let Some((name, span)) = cx.names.redeclared {
        return Err(cx.at(span).error(format!("`{name}` is declared twice")));
    }
    let enclosure = &cx.function.enclosure;
    for (id, variable) in cx.names.iter() {
        let ty = match (variable.origin, variable.written) {
            // Python passes an object, which the function converts.
            (Origin::Parameter(_), Some(written))
                if cx.function.kind == FunctionKind::Def
                    && let Ok(ty) = cx.resolve_type(written)
                    && ty.needs_cpp() =>
            {
                ty.referent().clone()
            }
            (Origin::Parameter(position), _) => cx.function.signature.parameters[position].clone(),
            (Origin::Captured(position, _), _) if let Some(it) = enclosure => {
                it.captures[position].ty.clone()
            }
            (Origin::CopyOf(global), _) => cx.declarations[global].ty.clone(),
            (_, Some(written)) => {
                storage_for(cx.declarations, cx.directives, cx.resolve_type(written)?)
            }
            _ => Type::OBJECT,
        };
        cx.variables.borrow_mut().define(cx.names, id, ty);
    }
    Ok(())
}

pub fn prologue(cx: &ExprChecker) -> Result<Vec<Expr>> {
    let (mut steps, parameters) = (Steps::default(), &cx.function.parameters);
    let arguments =
        (0..parameters.len()).map(|position| Ok(steps.bind(given_argument(cx, position)?)));
    let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
    steps.0.extend(call_override(cx, &arguments)?);
    for ((id, parameter), value) in (0..).map(VariableId).zip(parameters).zip(arguments) {
        take_parameter(&cx.at(parameter.span), id, value, &mut steps)?;
    }
    if let Some(enclosure) = &cx.function.enclosure {
        open_environment(cx, enclosure, &mut steps)?;
    }
    for (id, local) in cx.names.iter().filter(|(_, it)| it.origin == Origin::Local) {
        cx.at(local.written.map_or(cx.span, |it| it.span)).declare(id, &mut steps)?;
    }
    Ok(steps.0)
}

/// What the caller passed, or else the default.
fn given_argument(cx: &ExprChecker, position: usize) -> Result<Expr> {
    let (signature, default) = (&cx.function.signature, &cx.function.parameters[position].default);
    let ty = &signature.parameters[position];
    let given = cx.apply(ContextOp::Argument(position), ty.clone(), []);
    match (position.checked_sub(signature.required()), default) {
        (Some(rank), Some(default)) if signature.has_mode => {
            let is_given = cx.test(ContextOp::IsGiven(rank), []);
            choose(
                cx,
                is_given,
                Some(ty),
                || Ok(given),
                || cpp::by_value(cx, cx.expression_as(default, ty)?),
            )
        }
        _ => Ok(given),
    }
}

fn take_parameter(cx: &Locals, id: VariableId, mut value: Expr, steps: &mut Steps) -> Result<()> {
    let (variable, ty) = (cx.variables.borrow().get(id).clone(), value.ty.clone());
    // Python passes any number for an `int` or a `float` object.
    if ty.is_number_object() && cx.function.kind != FunctionKind::Cdef && cx.has_gil() {
        value = steps.bind(coerce(cx, cx.retype(value, &Type::OBJECT), &ty)?);
    }
    // The caller has made a copy of a class, and a reference is never given another target.
    if matches!(ty, Type::Reference { .. } | Type::Cpp(_)) && !variable.is_in_cell {
        steps.push(cx.on_variable(VariableOp::Alias, id, Type::Void, [value]));
        return Ok(());
    } else if matches!(ty, Type::Reference { .. }) {
        return Err(cx.error("a closure cannot use a reference").with_help("give it a pointer"));
    }
    let can_change = variable.ty.holds_class()
        || variable.usage.assignments > 0
        || variable.usage.is_addressed
        || variable.is_in_cell
        || variable.usage.is_partly_assigned && ty.is_number();
    // A caller without the GIL cannot keep an object alive, nor can that of a generator.
    let needs_reference = cx.function.signature.with_gil && ty.is_object();
    if can_change
        || needs_reference
        || cx.function.is_generator()
        || matches!(ty, Type::Struct(_) | Type::Tuple(_) | Type::Array(..))
    {
        cx.declare(id, steps)?;
        let assignment = cx.write_variable(id, value, VariableOp::Assign)?;
        steps.push(if ty.is_object() {
            cx.block(vec![cx.with_gil(|_| Ok(assignment))?])
        } else {
            cx.scoped(assignment)
        });
        return Ok(());
    }
    steps.push(cx.on_variable(VariableOp::Alias, id, Type::Void, [value.clone()]));
    if let Some(buffer) = variable.buffer {
        cx.declare(buffer, steps)?;
        steps.push(cx.scoped(cx.write_variable(buffer, value, VariableOp::Assign)?));
    }
    Ok(())
}

/// A `cpdef` method hands the call to what has its name in a Python subclass or in `__dict__`.
fn call_override(cx: &Context, arguments: &[Expr]) -> Result<Option<Expr>> {
    let function = cx.function;
    let mut methods = function.class.iter().flat_map(|class| &cx.declarations[*class].methods);
    let is_virtual =
        methods.any(|method| method.function == cx.id && !method.is_final && !method.is_static);
    let is_cpdef = function.kind == FunctionKind::Cpdef && function.signature.has_mode;
    let ([receiver, rest @ ..], true) = (arguments, is_virtual && is_cpdef) else {
        return Ok(None);
    };
    let (this, mut steps) = (cx.under(crate::typed::Gil::Held), Steps::default());
    let operands = [receiver.clone(), this.string(&function.name)];
    let method = steps.bind(this.apply(ObjectOp::FindOverride, Type::OBJECT, operands));
    let result = call_object(
        &this,
        method.clone(),
        rest.iter().map(|it| cpp::dereferenced(cx, it.clone())),
        Vec::new(),
    )?;
    let hand_over = match function.signature.result {
        Type::Void => vec![this.evaluate(result), this.statement(StmtKind::Return(None))],
        _ => vec![this.statement(returned(&this, Some(result))?)],
    };
    let is_overridden = this.test(CompareOp::Ne, [method, this.null()]);
    let body = vec![this.prepared(steps, this.when(is_overridden, hand_over).kind)];
    let look =
        this.statement(StmtKind::Rare(vec![this.statement(StmtKind::Gil { acquire: true, body })]));
    let may_be_overridden = cx.test(ContextOp::MayBeOverridden, [receiver.clone()]);
    Ok(Some(cx.block(vec![cx.when(may_be_overridden, vec![look])])))
}

pub fn returned(cx: &Context, value: Option<Expr>) -> Result<StmtKind> {
    let ty = &cx.function.signature.result;
    Ok(match value {
        Some(value) if *ty == Type::Void && value.ty != Type::Void => {
            return Err(cx.error("a `void` function cannot return a value"));
        }
        Some(value) if *ty == Type::Void => {
            cx.prepared(Steps(vec![value]), StmtKind::Return(None)).kind
        }
        Some(value) if !value.is_none() || cx.has_gil() || !ty.is_object() => {
            // The slots of `__bool__` and `__contains__` return an `int`.
            let is_slot = cx.function.kind == FunctionKind::Def && *ty == Type::BINT;
            let value = if is_slot && value.ty.is_object() {
                coerce(cx, value, &Type::INT)?
            } else {
                value
            };
            StmtKind::Return(Some(coerce(cx, value, ty)?))
        }
        _ => StmtKind::Return(None),
    })
}

/// What happens where control reaches the end of the function, if that is not a plain return.
pub fn end_of_body(cx: &Context) -> Option<Stmt> {
    let message = "Memoryview return value is not initialized";
    matches!(cx.function.signature.result, Type::View(_))
        .then(|| cx.statement(StmtKind::Fail(ErrorKind::Type, message.into())))
}
