//! Expressions, and the order in which their operands are computed.

use hotloop_ir::DType;
use hotloop_ir::limits::{MAX_DIMENSIONS, MAX_TYPE_NESTING, MAX_TYPE_PARTS};
use hotloop_syntax::ast;
use hotloop_syntax::ast::{BoolOp, CmpOp, Expr, ExprKind, UnaryOp};

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::attributes::attribute;
use crate::infer::operations::convert::{convert, force, present, truth};
use crate::infer::operations::iteration::{as_iterable, is_iterator, known_items, resumable};
use crate::infer::operations::operators::{binary, comparison, unary};
use crate::infer::operations::subscripts::new_slice;
use crate::infer::operations::text::formatting::Format;
use crate::infer::solution::Joined;
use crate::infer::walk::assignment::assign;
use crate::infer::walk::calls::call_expression;
use crate::infer::walk::closures::{close, open_closure};
use crate::infer::walk::comprehensions::{comprehension, container_display, dict_display};
use crate::infer::walk::flow::Flow;
use crate::infer::walk::generators::{generator_expression, yield_expression};
use crate::infer::walk::names::read_name;
use crate::infer::walk::subscripts::subscript_expression;
use crate::resolve::fold_literals;
use crate::typed::{Number, Operand, Word};
use crate::{Container, Internal, Type};

pub fn expression(flow: &mut Flow, expr: &Expr) -> Result<Operand> {
    let operand = lazy(flow, expr)?;
    flow.at(expr, |flow| resumable(flow.cx, operand))
}

/// As `expression`, for a value that is used once. An iterator needs no frame or cursor then.
pub fn used_once(flow: &mut Flow, expr: &Expr) -> Result<Operand> {
    match lazy(flow, expr)? {
        iterator if is_iterator(&iterator.ty) => Ok(iterator),
        other => flow.at(expr, |flow| force(flow.cx, other)),
    }
}

/// As `expression`, but an array expression or an f-string is left for its user to compute.
pub fn lazy(flow: &mut Flow, expr: &Expr) -> Result<Operand> {
    flow.at(expr, |flow| {
        flow.cx.variants.charge(1)?;
        let operand = flow.operands(|flow| expression_kind(flow, expr))?;
        // A global that holds only numbers is a table, however long it is.
        let is_global = expr.as_name().is_some() && flow.source.resolution.symbol(expr).is_none();
        if is_global
            && matches!(&operand.ty, Type::Tuple(_, items) if items.iter().all(Type::is_number))
        {
            return Ok(operand);
        }
        check_size(flow, &operand.ty, 0, &mut 0).map_err(|error| match operand.ty {
            Type::Internal(Internal::Closure(..) | Internal::Choice, _) => flow
                .cx
                .error("this closure captures too much, as when a loop wraps one in itself")
                .help("loop over the calls, or use recursion"),
            _ => error,
        })?;
        Ok(operand)
    })
}

/// A type that is put into itself again and again doubles each time, and later stages walk it.
fn check_size(flow: &Flow, ty: &Type, depth: usize, parts: &mut usize) -> Result<()> {
    *parts += 1;
    if *parts > MAX_TYPE_PARTS {
        refuse!(flow.cx, "this tuple is too large"; "use a list or an array");
    } else if depth > MAX_TYPE_NESTING {
        refuse!(flow.cx, "the tuples or containers in this value are nested too deeply");
    } else if matches!(ty, Type::Array(array) if array.ndim > MAX_DIMENSIONS) {
        refuse!(flow.cx, "an array has at most {MAX_DIMENSIONS} dimensions");
    }
    ty.inner().iter().try_for_each(|inner| check_size(flow, inner, depth + 1, parts))
}

/// An operand that later ones follow. It is computed at once only if the last pass saw one of
/// those write to an array.
pub fn early_operand(flow: &mut Flow, expr: &Expr) -> Result<Operand> {
    let operand = lazy(flow, expr)?;
    if !operand.ty.has_owners() || (operand.is_stable && operand.ty == operand.computed_type()) {
        return Ok(operand);
    } else if !flow.cx.solution().eager.contains(&expr.id) {
        flow.cx.waiting.push(expr.id);
        return Ok(operand);
    }
    let operand = force(flow.cx, operand)?;
    flow.cx.keep(&operand);
    Ok(operand)
}

/// The values of a display or of a call's arguments, with starred tuples spread out.
pub fn lazy_items(flow: &mut Flow, exprs: &[Expr]) -> Result<Vec<Operand>> {
    let mut items = Vec::new();
    for expr in exprs {
        let ExprKind::Starred(inner) = &expr.kind else {
            items.push(early_operand(flow, expr)?);
            continue;
        };
        let whole = used_once(flow, inner)?;
        match known_items(flow.cx, &whole) {
            Some(spread) => items.extend(spread),
            None => {
                flow.cx.location.span = expr.span;
                refuse!(flow.cx, "only a tuple can be spread with a star, not {}", whole.ty);
            }
        }
    }
    Ok(items)
}

pub fn computed_items(flow: &mut Flow, exprs: &[Expr]) -> Result<Vec<Operand>> {
    flow.operands(|flow| lazy_items(flow, exprs))?
        .into_iter()
        .map(|item| resumable(flow.cx, item))
        .collect()
}

fn expression_kind(flow: &mut Flow, expr: &Expr) -> Result<Operand> {
    match &expr.kind {
        ExprKind::Name(name) => read_name(flow, expr, name),
        ExprKind::Constant(constant) => literal(flow.cx, constant),
        _ if let Some(constant) = fold_literals(expr) => literal(flow.cx, &constant),
        ExprKind::UnaryOp { op: UnaryOp::Not, .. } => truth_of(flow, expr).map(Operand::bool),
        ExprKind::UnaryOp { op, operand } => {
            let operand = lazy(flow, operand)?;
            unary(flow.cx, *op, operand)
        }
        ExprKind::BinOp { left, op, right } => {
            let (left, right) = (early_operand(flow, left)?, lazy(flow, right)?);
            binary(flow.cx, *op, left, right)
        }
        ExprKind::BoolOp { op, values } => first_deciding(flow, *op, values),
        ExprKind::Compare { left, ops, comparators } => {
            let left = early_operand(flow, left)?;
            chain(flow, left, ops, comparators)
        }
        ExprKind::IfExp { test, body, orelse } => {
            let condition = truth_of(flow, test)?;
            match condition.bits() {
                Some(truth) => lazy(flow, if truth != 0 { body } else { orelse }),
                None => flow.choose(
                    condition,
                    |flow| expression(flow, body),
                    |flow| expression(flow, orelse),
                ),
            }
        }
        ExprKind::NamedExpr { target, value } => {
            if flow.source.resolution.is_nested_walrus(expr) {
                refuse!(
                    flow.cx, ":= cannot be compiled inside a comprehension";
                    "write a loop"
                );
            }
            let value = expression(flow, value)?;
            assign(flow, target, value.clone(), false).map(|()| value)
        }
        ExprKind::Call { func, args, keywords } => call_expression(flow, func, args, keywords),
        ExprKind::Attribute { value, attr } => {
            let value = lazy(flow, value)?;
            attribute(flow.cx, value, attr)
        }
        ExprKind::Subscript { value, slice } => subscript_expression(flow, value, slice),
        ExprKind::Slice { lower, upper, step } => {
            let mut bound = |given: &Option<Box<Expr>>| {
                given.as_ref().map_or(Ok(Operand::none()), |given| expression(flow, given))
            };
            let bounds = [bound(lower)?, bound(upper)?, bound(step)?];
            new_slice(flow.cx, bounds)
        }
        ExprKind::Tuple(items) => Ok(Operand::tuple(&computed_items(flow, items)?)),
        ExprKind::List(items) => container_display(flow, Container::List, items),
        ExprKind::Set(items) => container_display(flow, Container::Set, items),
        ExprKind::Dict(entries) => dict_display(flow, entries),
        ExprKind::GeneratorExp { generators, .. } => {
            generator_expression(flow, expr, &generators[0].iter)
        }
        ExprKind::ListComp { elt, generators } => {
            comprehension(flow, Container::List, &[elt], generators)
        }
        ExprKind::SetComp { elt, generators } => {
            comprehension(flow, Container::Set, &[elt], generators)
        }
        ExprKind::DictComp { key, value, generators } => {
            comprehension(flow, Container::Dict, &[key, value], generators)
        }
        ExprKind::Lambda(_) => {
            let closure = open_closure(flow, expr.id)?;
            close(flow, closure, &mut Vec::new())
        }
        ExprKind::JoinedStr(pieces) => formatted(flow, pieces).map(Format::finish),
        ExprKind::Yield(item) => yield_expression(flow, item.as_deref()),
        ExprKind::YieldFrom(_) => {
            refuse!(flow.cx, "`yield from` has no value in compiled code"; "make it a statement")
        }
        _ => refuse!(flow.cx, "this expression cannot be compiled"),
    }
}

/// `a or b` and `a and b` as values.
fn first_deciding(flow: &mut Flow, op: BoolOp, values: &[Expr]) -> Result<Operand> {
    let first = expression(flow, &values[0])?;
    values[1..].iter().try_fold(first, |so_far, next| either(flow, op, so_far, next))
}

fn either(flow: &mut Flow, op: BoolOp, first: Operand, second: &Expr) -> Result<Operand> {
    let holds = truth(flow.cx, first.clone())?;
    let goes_on = if op == BoolOp::Or { flow.cx.builder.not(holds) } else { holds };
    let is_truth = first.ty == Type::BOOL;
    let mut known = None;
    let rest = |flow: &mut Flow| {
        let rest = expression(flow, second)?;
        known = rest.constant_int().filter(|_| is_truth && rest.ty == Type::BOOL);
        Ok(rest)
    };
    let decided =
        |flow: &mut Flow| Ok(if op == BoolOp::Or { present(flow.cx, first) } else { first });
    let value = flow.choose(goes_on, rest, decided)?;
    Ok(if known == Some((op == BoolOp::Or).into()) {
        Operand::bool(op == BoolOp::Or)
    } else {
        value
    })
}

fn chain(flow: &mut Flow, left: Operand, ops: &[CmpOp], comparators: &[Expr]) -> Result<Operand> {
    let right = match (ops[0], &comparators[0].kind) {
        (CmpOp::In | CmpOp::NotIn, ExprKind::List(items) | ExprKind::Set(items)) => {
            Operand::tuple(&computed_items(flow, items)?)
        }
        _ => lazy(flow, &comparators[0])?,
    };
    let holds = comparison(flow.cx, ops[0], left, right.clone())?;
    if ops.len() == 1 {
        return Ok(holds);
    }
    let holds = truth(flow.cx, holds)?;
    let rest = |flow: &mut Flow| {
        let holds = chain(flow, right, &ops[1..], &comparators[1..])?;
        truth(flow.cx, holds)
    };
    flow.short_circuit(BoolOp::And, holds, rest).map(Operand::bool)
}

pub fn subscripted(flow: &mut Flow, whole: &Expr, index: &Expr) -> Result<(Operand, Operand)> {
    let whole = expression(flow, whole)?;
    let whole = present(flow.cx, whole);
    Ok((whole, expression(flow, index)?))
}

/// A list display as a tuple, nested ones too, where nothing could tell the difference.
pub fn display_as_tuple(flow: &mut Flow, expr: &Expr) -> Result<Operand> {
    let is_plain = |item: &Expr| !matches!(item.kind, ExprKind::Starred(_));
    let ExprKind::List(items) = &expr.kind else { return expression(flow, expr) };
    if items.is_empty() || !items.iter().all(is_plain) {
        return expression(flow, expr);
    }
    let items =
        items.iter().map(|item| display_as_tuple(flow, item)).collect::<Result<Vec<_>>>()?;
    let tuple = Operand::tuple(&items);
    // NumPy's rules, not those of a variable, say what an array of mixed signs holds.
    match Joined::common_type(&items).filter(|ty| !ty.contains(&Type::is_either_sign)) {
        Some(ty) => convert(flow.cx, tuple, &Type::tuple(vec![ty; items.len()])),
        None => Ok(tuple),
    }
}

/// The truth of an expression, whose temporaries are then released.
pub fn condition(flow: &mut Flow, test: &Expr) -> Result<Word> {
    flow.scoped(|flow| truth_of(flow, test))
}

/// Under `and`, `or` and `not` only truth matters, so the operands' types need not agree.
fn truth_of(flow: &mut Flow, test: &Expr) -> Result<Word> {
    flow.at(test, |flow| match &test.kind {
        ExprKind::BoolOp { op, values } => truth_of_all(flow, *op, values),
        ExprKind::UnaryOp { op: UnaryOp::Not, operand } => {
            let truth = truth_of(flow, operand)?;
            Ok(flow.cx.builder.not(truth))
        }
        _ => {
            let operand = expression(flow, test)?;
            truth(flow.cx, operand)
        }
    })
}

fn truth_of_all(flow: &mut Flow, op: BoolOp, values: &[Expr]) -> Result<Word> {
    let mut truth = Word::from(op == BoolOp::And);
    for value in values {
        truth = flow.short_circuit(op, truth, |flow| truth_of(flow, value))?;
    }
    Ok(truth)
}

/// A condition with an error is taken as unknown, for the code under it may determine its
/// types.
pub fn lenient_condition(flow: &mut Flow, test: &Expr) -> Word {
    flow.attempt(|flow| condition(flow, test))
        .unwrap_or_else(|| flow.cx.builder.placeholder(&Type::BOOL).words[0])
}

/// What a loop runs over. A list display is only read, so it is kept off the heap.
pub fn iterable_expression(flow: &mut Flow, iter: &Expr) -> Result<Operand> {
    flow.at(iter, |flow| {
        let operand = match &iter.kind {
            ExprKind::List(_) => display_as_tuple(flow, iter)?,
            _ => used_once(flow, iter)?,
        };
        as_iterable(flow.cx, operand)
    })
}

fn formatted(flow: &mut Flow, pieces: &[Expr]) -> Result<Format> {
    let mut format = Format::default();
    for piece in pieces {
        let (value, conversion, spec) = match &piece.kind {
            ExprKind::FormattedValue { value, conversion, format_spec } => {
                (early_operand(flow, value)?, *conversion, format_spec.as_ref().map(|it| &it.kind))
            }
            _ => (lazy(flow, piece)?, None, None),
        };
        let spec = match spec {
            Some(ExprKind::JoinedStr(pieces)) => formatted(flow, pieces)?,
            _ => Format::default(),
        };
        format.push(flow.cx, value, conversion, spec)?;
    }
    Ok(format)
}

fn literal(cx: &Context, constant: &ast::Constant) -> Result<Operand> {
    use ast::Constant::*;
    let number: Operand = match *constant {
        None => return Ok(Operand::none()),
        Ellipsis => return Ok(Operand::internal(Internal::Ellipsis, &[])),
        Str(ref text) => return Ok(Operand::string(text)),
        Bool(holds) => Operand::bool(holds),
        Int(value) if let Ok(value) = i64::try_from(value) => value.into(),
        Int(value) if let Ok(value) = u64::try_from(value) => {
            Number::real(DType::UInt64, Word::Constant(value)).into()
        }
        Int(_) | BigInt(_) => {
            refuse!(cx, "this integer does not fit in 64 bits"; "write it as a float")
        }
        Float(value) => Number::float(value).into(),
        Imaginary(value) => Operand::new(
            Type::Number(DType::Complex128),
            vec![Word::ZERO, Number::float(value).real],
        ),
        CodePoints(ref codes) => return Ok(Operand::text(Type::Str, codes)),
        Bytes(ref bytes) => {
            let codes = Vec::from_iter(bytes.iter().copied().map(u32::from));
            return Ok(Operand::text(Type::Bytes, &codes));
        }
    };
    Ok(number.literal_if(true))
}
