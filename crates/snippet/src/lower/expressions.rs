//! Expressions other than operators and calls.

use hotloop_ir::{Span, Stmt, Value, element};
use hotloop_lower::c::{TypeLayout, model};

use super::calls::{call, call_method};
use super::convert::{Conversion, cast_to, convert, to_bool, to_integer};
use super::initialize::zero;
use super::operators::{assignment, binary_chain, load_if_arithmetic, overloaded, prefix, step};
use super::{Context, lambdas, operands, variables};
use crate::emitter::Mode;
use crate::error::{Fallible, error};
use crate::memory::term::Term;
use crate::memory::{Merge, pointers};
use crate::sema::builtins::is_predeclared;
use crate::sema::resolve::conversions::common_type;
use crate::sema::resolve::types::{self, Disambiguated};
use crate::sema::resolve::{names, unknown};
use crate::sema::{Binding, Type};
use crate::syntax::ast::{Expr, ExprKind, Operation, Path, Prefix, Segment, TypeExpr, TypeOrValue};

const SEVERAL_INDICES: &str = "an index for each axis is written `x[{i, j}]`";

pub fn expression<'a>(cx: &mut Context<'a>, expr: &'a Expr<'a>) -> Fallible<Term<'a>> {
    let term = expression_or_array(cx, expr)?;
    operands::unwrap_scalar(cx, term)
}

/// As [`expression`], but a `raw` array of no dimensions stays an array, as it must before `[` or `.`.
pub fn expression_or_array<'a>(cx: &mut Context<'a>, expr: &'a Expr<'a>) -> Fallible<Term<'a>> {
    let span = expr.span;
    cx.emit.charge(1, span)?;
    let term = match expr.kind {
        ExprKind::Number(ty, bits) => Ok(cx.constant(ty.into(), bits, span)),
        ExprKind::String(bytes) => string(cx, bytes, span),
        ExprKind::Null => zero(cx, Type::Null, span),
        ExprKind::This => {
            cx.calls.this(span).and_then(|this| pointers::address_of(&mut cx.memory(), this))
        }
        ExprKind::Name(path) => name(cx, path),
        ExprKind::Prefix(operator, operand) => prefix(cx, operator, operand, span),
        ExprKind::Step { operator, operand, postfix } => step(cx, operator, operand, postfix, span),
        ExprKind::Binary(..) => binary_chain(cx, expr),
        ExprKind::Assign(operator, target, value) => assignment(cx, operator, target, value, span),
        ExprKind::Conditional(condition, a, b) => conditional(cx, condition, a, b, span),
        ExprKind::Call(callee, arguments) => call(cx, callee, arguments, span),
        ExprKind::Index(array, index) => subscript(cx, array, index, span),
        ExprKind::Member { object, member: name, arrow } => {
            receiver(cx, object, arrow).and_then(|object| member(cx, object, name, span))
        }
        ExprKind::Cast(ty, operand) => cast(cx, ty, operand, span),
        ExprKind::Lambda(lambda) => lambdas::closure(cx, lambda, span),
        ExprKind::List(items) => list(cx, items, span),
        ExprKind::SizeOf(operand) => layout_of(cx, operand, span)
            .map(|layout| cx.constant(Type::SIZE, layout.size.into(), span)),
        ExprKind::AlignOf(operand) => layout_of(cx, operand, span)
            .map(|layout| cx.constant(Type::SIZE, layout.align.into(), span)),
    };
    term.map(|term| term.with_span(span))
}

pub fn expressions<'a>(cx: &mut Context<'a>, all: &'a [Expr<'a>]) -> Fallible<&'a [Term<'a>]> {
    let terms = all.iter().map(|expr| expression(cx, expr)).collect::<Fallible<Vec<_>>>()?;
    Ok(cx.unit.slice(&terms))
}

/// `{k, ++k}` must read each number before the next item changes it. Other lists keep their
/// places, which references may bind.
fn list<'a>(cx: &mut Context<'a>, items: &'a [Expr<'a>], span: Span) -> Fallible<Term<'a>> {
    let changes = |item: &Expr| matches!(item.kind, ExprKind::Step { .. } | ExprKind::Assign(..));
    let is_ordered = items.iter().any(changes);
    let terms = items.iter().map(|item| {
        let term = expression(cx, item)?;
        if is_ordered { load_if_arithmetic(cx, term) } else { Ok(term) }
    });
    let terms = terms.collect::<Fallible<Vec<_>>>()?;
    Ok(Term::list(cx.unit.slice(&terms), span))
}

/// An expression that is about to be assigned to or bound to a reference. There `c ? a : b` must
/// be a place, so it is lowered as `*(c ? &a : &b)`.
pub fn lvalue<'a>(cx: &mut Context<'a>, expr: &'a Expr<'a>) -> Fallible<Term<'a>> {
    let ExprKind::Conditional(condition, a, b) = expr.kind else {
        return expression(cx, expr);
    };
    let unit = cx.unit;
    let prefixed = |prefix, operand: &'a Expr<'a>| {
        unit.alloc(Expr { kind: ExprKind::Prefix(prefix, operand), span: operand.span })
    };
    let [a, b] = [a, b].map(|operand| prefixed(Prefix::AddressOf, operand));
    let chosen = unit.alloc(Expr { kind: ExprKind::Conditional(condition, a, b), ..*expr });
    expression(cx, prefixed(Prefix::Dereference, chosen))
}

pub fn condition<'a>(cx: &mut Context<'a>, expr: &'a Expr<'a>) -> Fallible<Value> {
    let term = expression(cx, expr)?;
    to_bool(cx, term)
}

fn string<'a>(cx: &mut Context<'a>, bytes: &[u8], span: Span) -> Fallible<Term<'a>> {
    let ty = cx.types().array_of(Type::CHAR, Some(bytes.len() as i64 + 1), span)?;
    let values = bytes.iter().chain([&0]).map(|byte| cx.ir().constant(model::CHAR, (*byte).into()));
    let values: Vec<_> = values.collect();
    let value = cx.value(ty, &values, span);
    cx.memory().allocate_constant("", value)
}

fn name<'a>(cx: &mut Context<'a>, path: &'a Path<'a>) -> Fallible<Term<'a>> {
    match names::resolve(cx, cx.scope, path)? {
        Some(binding) => term_of(cx, binding, path.last, None, path.span),
        None if is_predeclared(path.last.name) => function_term(cx, None, path.last, path.span),
        None => Err(unknown::path(cx, cx.scope, path)),
    }
}

fn function_term<'a>(
    cx: &mut Context<'a>,
    binding: Option<Binding<'a>>,
    segment: Segment<'a>,
    span: Span,
) -> Fallible<Term<'a>> {
    let function = names::function_name(cx, cx.scope, binding, segment, span)?;
    Ok(Term::empty(Type::Function(cx.unit.alloc(function)), span))
}

/// The term that a name stands for. A field is that of `object`, or else of `*this`.
pub fn term_of<'a>(
    cx: &mut Context<'a>,
    binding: Binding<'a>,
    segment: Segment<'a>,
    object: Option<Term<'a>>,
    span: Span,
) -> Fallible<Term<'a>> {
    let name = segment.name;
    match binding {
        Binding::Variable(variable) => variables::term_of(cx, variable, span),
        Binding::FunctionArgument(ty) => Ok(Term::empty(ty, span)),
        Binding::Global(variable, scope) => variables::evaluate(cx, variable, scope),
        Binding::Constant(ty, bits) => Ok(cx.constant(ty, bits, span)),
        Binding::Functions(_) => function_term(cx, Some(binding), segment, span),
        Binding::Field(field) => match object.or_else(|| cx.calls.receiver(span)) {
            Some(object) if cx.types().is_a(object.ty, Type::Record(field.owner)) => {
                cx.memory().field(object, field, span)
            }
            _ if cx.emit.mode() == Mode::Unevaluated => Ok(cx.memory().declval(field.ty, span)),
            _ => Err(error(format!("`{name}` is a field, and needs an object"), span)),
        },
        Binding::Type(_) => Err(error(format!("`{name}` is a type, not a value"), span)),
        Binding::Template(_) => Err(error(format!("`{name}` needs template arguments"), span)),
        Binding::Namespace(_) => Err(error(format!("`{name}` is a namespace, not a value"), span)),
    }
}

/// What comes before `.` or `->`.
pub fn receiver<'a>(cx: &mut Context<'a>, expr: &'a Expr<'a>, arrow: bool) -> Fallible<Term<'a>> {
    if arrow && matches!(expr.kind, ExprKind::This) {
        return cx.calls.this(expr.span);
    }
    let mut term = expression_or_array(cx, expr)?;
    if !arrow {
        return Ok(term);
    }
    if let Some(pointer) = overloaded(cx, "operator->", &[term], expr.span)? {
        term = pointer;
    }
    pointers::dereference(&mut cx.memory(), term, expr.span)
}

pub fn member<'a>(
    cx: &mut Context<'a>,
    object: Term<'a>,
    name: &Segment<'a>,
    span: Span,
) -> Fallible<Term<'a>> {
    let owner = Some(Binding::Type(object.ty.into()));
    match (names::resolve_member(cx, cx.scope, object.ty, *name, span)?, object.ty) {
        (Some(binding), _) => term_of(cx, binding, *name, Some(object), span),
        (None, Type::RawArray(operand)) if cx.unit.ndim(operand) == 0 => {
            let element = operands::unwrap_scalar(cx, object)?;
            member(cx, element, name, span)
        }
        (None, Type::RawArray(_) | Type::Indexer(_)) => {
            Err(unknown::operand_member(object.ty, name.name, span))
        }
        (None, _) => Err(unknown::name(cx, cx.scope, owner, name.name, span)),
    }
}

fn subscript<'a>(
    cx: &mut Context<'a>,
    array: &'a Expr<'a>,
    index: &'a Expr<'a>,
    span: Span,
) -> Fallible<Term<'a>> {
    let array = expression_or_array(cx, array)?;
    if let (Type::RawArray(_), ExprKind::Binary(operator, first, _)) = (array.ty, index.kind)
        && operator.operation == Operation::Comma
        && !matches!(first.kind, ExprKind::Assign(..) | ExprKind::Call(..) | ExprKind::Step { .. })
    {
        let message = "in C this comma throws away the index before it";
        cx.emit.warn(message, SEVERAL_INDICES, index.span);
    }
    let index = expression(cx, index)?;
    match array.ty {
        Type::RawArray(operand) => operands::index(cx, operand, index, span),
        Type::Array(..) | Type::Pointer(_) => {
            let index = to_integer(cx, index)?;
            cx.memory().element(array, index, span)
        }
        Type::Record(id) if !cx.model.methods(id, "operator[]").is_empty() => {
            let call = cx.call("operator[]", &[index], span);
            call_method(cx, id, call, array, &[index])
        }
        ty => {
            let mut failure =
                error(format!("`{}` cannot be indexed", cx.types().describe(ty)), array.span);
            let name = array.place().and_then(|place| cx.objects.name_of(place));
            if let Some(operand) = name.and_then(|name| cx.unit.operand_named(name)) {
                let name = &operand.name;
                failure.help = Some(match operand.form {
                    element::Form::Array { .. } => SEVERAL_INDICES.into(),
                    _ => {
                        format!("`{name}` is one element; declare it `raw` to get the whole array")
                    }
                });
            }
            Err(failure)
        }
    }
}

fn cast<'a>(
    cx: &mut Context<'a>,
    written: &'a TypeExpr<'a>,
    operand: &'a Expr<'a>,
    span: Span,
) -> Fallible<Term<'a>> {
    let (to, term) = (types::resolve(cx, cx.scope, written, span)?, expression(cx, operand)?);
    cast_to(cx, to, term.with_span(span))
}

fn layout_of<'a>(
    cx: &mut Context<'a>,
    operand: TypeOrValue<'a>,
    span: Span,
) -> Fallible<TypeLayout> {
    let ty = match types::disambiguate(cx, cx.scope, operand, span)? {
        Disambiguated::Type(ty) => ty.ty,
        Disambiguated::Value(expr) => types::decltype(cx, cx.scope, expr)?.ty,
    };
    cx.types().require_complete(ty, span)?;
    Ok(cx.types().layout_of(ty))
}

fn conditional<'a>(
    cx: &mut Context<'a>,
    test: &'a Expr<'a>,
    then: &'a Expr<'a>,
    otherwise: &'a Expr<'a>,
    span: Span,
) -> Fallible<Term<'a>> {
    let (arms, condition) = ([then, otherwise], condition(cx, test)?);
    let value =
        |cx: &mut Context<'a>, arm| expression(cx, arm).and_then(|term| cx.memory().decay(term));
    if let Some(holds) = cx.emit.known_condition(condition, test.span)? {
        let taken = value(cx, arms[usize::from(!holds)])?;
        let other =
            cx.evaluate(cx.scope, Mode::Unevaluated, |cx| value(cx, arms[usize::from(holds)]))?;
        let ty = common_type(cx, cx.classify(taken), cx.classify(other), span)?;
        return convert(cx, taken, ty, Conversion::Implicit);
    }
    // The common type is known only after both arms, so each is reopened to convert to it.
    let (first, a) = cx.in_region(|cx| value(cx, arms[0]))?;
    let (second, b) = cx.in_region(|cx| value(cx, arms[1]))?;
    let ty = common_type(cx, cx.classify(a), cx.classify(b), span)?;
    let mut merge = Merge::new(cx.types().leaves(ty));
    let mut complete = |block, term| {
        cx.in_region(|cx| {
            cx.ir().extend(block);
            let converted = convert(cx, term, ty, Conversion::Implicit)?;
            let values = cx.memory().read(converted)?;
            merge.assign(&mut cx.memory(), values);
            Ok(())
        })
    };
    let (then, otherwise) = (complete(first, a)?.0, complete(second, b)?.0);
    let values = merge.finish(&mut cx.memory(), Stmt::If { condition, then, otherwise });
    Ok(cx.value(ty, &values, span))
}
