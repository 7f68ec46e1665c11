//! The functions that the driver calls, built around the user's code as CuPy builds its kernels.

use hotloop_ir::element::{Argument, Form, MapBody, Operand, ReduceBody};
use hotloop_ir::{DType, Diagnostic, FunctionId, Module, Span, Value};

use super::call_stack::InlinedCall;
use super::convert::{Conversion, convert};
use super::expressions::{expression, expressions};
use super::initialize::construct;
use super::statements::{Body, Flow};
use super::{Context, variables};
use crate::emitter::Mode;
use crate::error::Fallible;
use crate::limits::too_large;
use crate::memory::LateFacts;
use crate::memory::term::Term;
use crate::sema::resolve::{declarations, types};
use crate::sema::{Binding, GLOBAL, Indexer, Qualified, Type};
use crate::syntax::ast::{self, Declaration, Expr, ExprKind, Reference, StmtKind, TypeExpr};
use crate::unit::Unit;

/// What every kind of kernel declares before its own code.
pub struct Prologue<'a> {
    pub typedefs: &'a [(String, DType)],
    pub preamble: &'a [Declaration<'a>],
    /// The start of the kernel's main text, for errors that have no better location.
    pub span: Span,
}

pub struct MapCode<'a> {
    pub loop_prep: &'a [ast::Stmt<'a>],
    pub operation: &'a [ast::Stmt<'a>],
    pub after_loop: &'a [ast::Stmt<'a>],
    pub is_ufunc: bool,
}

pub struct ReduceCode<'a> {
    /// With the start of its text.
    pub reduce_type: (Option<&'a TypeExpr<'a>>, Span),
    pub identity: (&'a [Expr<'a>], Span),
    pub map: &'a Expr<'a>,
    pub reduce: &'a Expr<'a>,
    pub post_map: &'a [ast::Stmt<'a>],
}

/// The name of a reduction's accumulator type.
pub const ACCUMULATOR: &str = "_type_reduce";

pub fn lower_map<'a>(
    unit: &'a Unit<'a>,
    prologue: &Prologue<'a>,
    code: &MapCode<'a>,
) -> Fallible<MapBody> {
    let build =
        |cx: &mut Context<'a>| function(cx, "element", |cx| element(cx, code, prologue.span));
    let (Lowered { module, written_inputs, warnings }, element) = lower(unit, prologue, build)?;
    Ok(MapBody { module, element, written_inputs, warnings })
}

pub fn lower_reduce<'a>(
    unit: &'a Unit<'a>,
    prologue: &Prologue<'a>,
    code: &ReduceCode<'a>,
) -> Fallible<ReduceBody> {
    let (Lowered { module, written_inputs, warnings }, body) =
        lower(unit, prologue, |cx| reduction(cx, code, prologue.span))?;
    Ok(ReduceBody { module, written_inputs, warnings, ..body })
}

struct Lowered {
    module: Module,
    written_inputs: Vec<usize>,
    warnings: Vec<Diagnostic>,
}

/// Runs `build` until points-to analysis reaches a fixed point, which nearly always takes one pass.
fn lower<'a, T>(
    unit: &'a Unit<'a>,
    prologue: &Prologue<'a>,
    build: impl Fn(&mut Context<'a>) -> Fallible<T>,
) -> Fallible<(Lowered, T)> {
    const MAX_PASSES: usize = 32;
    let mut late = LateFacts::default();
    for _ in 0..MAX_PASSES {
        let mut cx = Context::new(unit, late);
        for (name, dtype) in prologue.typedefs {
            let ty = types::of_dtype(&mut cx, *dtype, prologue.span)?;
            cx.model.scopes.bind(GLOBAL, name, Binding::Type(ty.into()));
        }
        let built = declarations::declare_all(&mut cx, GLOBAL, prologue.preamble)
            .and_then(|()| build(&mut cx));
        let built = unit.budget.check().and(built)?;
        let Some(facts) = cx.points_to.into_late_facts() else {
            let (module, warnings) = (cx.emit.module, cx.emit.warnings);
            return Ok((
                Lowered { module, written_inputs: cx.objects.into_written_inputs(), warnings },
                built,
            ));
        };
        late = facts;
    }
    Err(too_large(prologue.span))
}

/// Adds a function that returns what `build` gives.
fn function<'a>(
    cx: &mut Context<'a>,
    name: &str,
    build: impl FnOnce(&mut Context<'a>) -> Fallible<Vec<Value>>,
) -> Fallible<FunctionId> {
    let function = cx.in_function(name, |cx| cx.in_new_scope(build))?;
    Ok(cx.emit.module.add_function(function))
}

/// Lowers the kernel's own statements, which may `return` without a value.
fn kernel_body<'a>(
    cx: &mut Context<'a>,
    span: Span,
    lower: impl FnOnce(&mut Body<'a>, &mut Context<'a>) -> Fallible<Flow>,
) -> Fallible<()> {
    cx.in_call(InlinedCall::default(), span, |cx| {
        let mut body = Body::begin(cx, Type::Void.into());
        lower(&mut body, cx)?;
        body.finish(cx, span).map(drop)
    })
}

fn bind<'a>(cx: &mut Context<'a>, name: &'a str, term: Term<'a>) {
    variables::bind(cx, name, term, None);
}

/// Binds `name` to a new variable that holds `value`.
fn bind_variable<'a>(
    cx: &mut Context<'a>,
    name: &'a str,
    value: Term<'a>,
    is_const: bool,
) -> Fallible<Term<'a>> {
    let term = cx.memory().allocate(name, value, is_const)?;
    bind(cx, name, term);
    Ok(term)
}

struct Output<'a> {
    name: &'a str,
    term: Term<'a>,
    declared: Option<Qualified<'a>>,
}

/// Binds the `raw` arrays, the scalars, and the elements that are `wanted`. Returns the elements
/// that are outputs. CuPy declares some elements as references, which `decltype` can tell.
fn bind_operands<'a>(
    cx: &mut Context<'a>,
    wanted: fn(&Operand) -> bool,
    are_references: bool,
    span: Span,
) -> Fallible<Vec<Output<'a>>> {
    let mut outputs = Vec::new();
    for (position, operand) in cx.unit.signature.operands.iter().enumerate() {
        let term = match cx.emit.arguments().operands[position].clone() {
            Argument::Array(_) => Term::empty(Type::RawArray(position), span),
            Argument::Element(_) if operand.form == Form::Element && !wanted(operand) => {
                continue;
            }
            Argument::Element(values) => {
                let ty = types::of_dtype(cx, operand.dtype, span)?;
                let value = cx.value(ty, &values, span);
                cx.memory().allocate(&operand.name, value, !operand.is_output)?
            }
        };
        let is_element = operand.form == Form::Element;
        let reference = (is_element && are_references).then_some(Reference::Lvalue);
        let declared =
            term.place().map(|it| Qualified { ty: term.ty, is_const: it.is_const, reference });
        variables::bind(cx, &operand.name, term, declared);
        if is_element && operand.is_output {
            outputs.push(Output { name: &operand.name, term, declared });
        }
    }
    Ok(outputs)
}

fn bind_position<'a>(
    cx: &mut Context<'a>,
    name: &'a str,
    position: Value,
    span: Span,
) -> Fallible<Term<'a>> {
    bind_variable(cx, name, cx.value(Type::PTRDIFF, &[position], span), false)
}

fn output_values<'a>(cx: &mut Context<'a>, outputs: &[Output<'a>]) -> Fallible<Vec<Value>> {
    let values = outputs.iter().map(|output| cx.memory().read(output.term));
    Ok(values.collect::<Fallible<Vec<_>>>()?.concat())
}

/// Warns of code that is only a formula of the `inputs`, such as `x + 1` in place of `y = x + 1`.
/// The outputs are not bound yet, so a formula that mentions one fails here and gets no warning.
fn check_for_bare_value<'a>(
    cx: &mut Context<'a>,
    code: &'a [ast::Stmt<'a>],
    inputs: fn(&Operand) -> bool,
) {
    let operands = &cx.unit.signature.operands;
    if let [ast::Stmt { kind: StmtKind::Expr(expr), .. }] = code
        && !matches!(expr.kind, ExprKind::Assign(..))
        && !operands.iter().any(|operand| matches!(operand.form, Form::Array { .. }))
        && let Some(output) = operands.iter().find(|operand| operand.is_output)
        && let Ok(value) = cx.evaluate(cx.scope, Mode::Unevaluated, |cx| {
            cx.in_new_scope(|cx| {
                bind_operands(cx, inputs, false, expr.span)?;
                expression(cx, expr)
            })
        })
        && value.ty != Type::Void
    {
        let help = format!("assign it to an output, as in `{} = ...`", output.name);
        cx.emit.warn("this value is thrown away", help, expr.span);
    }
}

fn element<'a>(cx: &mut Context<'a>, code: &MapCode<'a>, span: Span) -> Fallible<Vec<Value>> {
    let indexer = Term::empty(Type::Indexer(Indexer::Elements), span);
    bind(cx, "_ind", indexer);
    let index = bind_position(cx, "i", cx.emit.arguments().index, span)?;
    for operand in cx.unit.signature.operands.iter().filter(|operand| operand.form == Form::Element)
    {
        // CuPy's name for the whole array. Its shape is the indexer's.
        bind(cx, cx.unit.arena.alloc_str(&format!("_raw_{}", operand.name)), indexer);
    }
    if code.loop_prep.is_empty() && code.after_loop.is_empty() {
        check_for_bare_value(cx, code.operation, |operand| !operand.is_output);
    }
    let outputs = bind_operands(cx, |_| true, !code.is_ufunc, span)?;
    let operation = |body: &mut Body<'a>, cx: &mut Context<'a>| {
        // Hiding an output would lose the result, so that is an error, as in CuPy.
        outputs.iter().for_each(|it| variables::bind(cx, it.name, it.term, it.declared));
        body.statements(cx, code.operation)
    };
    let prepared = |body: &mut Body<'a>, cx: &mut Context<'a>| {
        if body.statements(cx, code.loop_prep)? != Flow::Next {
            return Ok(Flow::Return);
        }
        let reaches_end = cx.in_new_scope(|cx| {
            if !cx.unit.signature.operands.iter().any(|operand| operand.name == "i") {
                bind(cx, "i", index);
            }
            cx.in_new_scope(|cx| body.continuable(cx, None, operation))
        })?;
        if reaches_end { body.statements(cx, code.after_loop) } else { Ok(Flow::Return) }
    };
    kernel_body(cx, span, |body, cx| cx.in_new_scope(|cx| prepared(body, cx)))?;
    output_values(cx, &outputs)
}

/// The functions and the accumulator; the caller fills in the rest.
fn reduction<'a>(cx: &mut Context<'a>, code: &ReduceCode<'a>, span: Span) -> Fallible<ReduceBody> {
    let first_output = cx.unit.signature.operands.iter().find(|operand| operand.is_output);
    let ty = match code.reduce_type {
        (Some(written), span) => types::resolve(cx, cx.scope, written, span)?.ty,
        (None, _) => {
            types::of_dtype(cx, first_output.map_or(DType::Float64, |output| output.dtype), span)?
        }
    };
    cx.types().require_complete(ty, code.reduce_type.1)?;
    cx.model.scopes.bind(GLOBAL, ACCUMULATOR, Binding::Type(ty.into()));
    bind(cx, "_in_ind", Term::empty(Type::Indexer(Indexer::Elements), span));
    bind(cx, "_out_ind", Term::empty(Type::Indexer(Indexer::Outputs), span));
    let accumulate = |cx: &mut Context<'a>, term: Term<'a>| {
        let value = convert(cx, term, ty, Conversion::Cast)?;
        Ok(cx.memory().read(value)?.to_vec())
    };
    let identity = function(cx, "identity", |cx| {
        bind_operands(cx, |_| false, false, span)?;
        let arguments = expressions(cx, code.identity.0)?;
        let identity = construct(cx, ty, arguments, code.identity.1)?;
        accumulate(cx, identity)
    })?;
    let map = function(cx, "map", |cx| {
        let arguments = cx.emit.arguments().clone();
        let before = cx.ir().mul(arguments.reduced_index, arguments.output_size);
        let position = cx.ir().add(before, arguments.index);
        for (name, value) in
            [("_i", arguments.index), ("_J", arguments.reduced_index), ("_j", position)]
        {
            bind_position(cx, name, value, span)?;
        }
        bind_operands(cx, |operand| !operand.is_output, false, span)?;
        expression(cx, code.map).and_then(|term| accumulate(cx, term))
    })?;
    let combine = function(cx, "combine", |cx| {
        bind_operands(cx, |_| false, false, span)?;
        bind_accumulator(cx, "a", ty, span)?;
        bind_accumulator(cx, "b", ty, span)?;
        expression(cx, code.reduce).and_then(|term| accumulate(cx, term))
    })?;
    let finish = function(cx, "finish", |cx| {
        bind_position(cx, "_i", cx.emit.arguments().index, span)?;
        bind_accumulator(cx, "a", ty, span)?;
        check_for_bare_value(cx, code.post_map, |_| false);
        let outputs = bind_operands(cx, |operand| operand.is_output, true, span)?;
        kernel_body(cx, span, |body, cx| body.statements(cx, code.post_map))?;
        output_values(cx, &outputs)
    })?;
    let accumulator = cx.types().leaves(ty).iter().map(|leaf| leaf.scalar).collect();
    Ok(ReduceBody {
        module: Module::default(),
        written_inputs: Vec::new(),
        warnings: Vec::new(),
        accumulator,
        identity,
        map,
        combine,
        finish,
    })
}

fn bind_accumulator<'a>(
    cx: &mut Context<'a>,
    name: &'a str,
    ty: Type<'a>,
    span: Span,
) -> Fallible<()> {
    let values: Vec<_> =
        cx.types().leaves(ty).iter().map(|leaf| cx.ir().parameter(leaf.scalar)).collect();
    bind_variable(cx, name, cx.value(ty, &values, span), false).map(drop)
}
