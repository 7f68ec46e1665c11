//! Calls of a header's macros, which see each argument as Cython's C writes it: with its own type,
//! as a place, or as text. [`crate::headers::macros`] finds which of those a macro can tell apart.

use std::sync::Arc;

use hotloop_ir::Span;
use hotloop_syntax::ast::{self, ExprKind};

use super::calls::Arguments;
use super::members::target_of;
use super::rules::plain_operation;
use super::rules::{Argument, call_wrapper, coerce, to_pointer};
use super::targets::address_of;
use super::{ExprChecker, Locals, Result};
use crate::headers::macros::{Needs, Text};
use crate::headers::probes::Question;
use crate::headers::wrappers::Wrapper;
use crate::headers::{Asker, Reply};
use crate::model::header::{Pointee, name_in_c, spell_in_c};
use crate::model::own_records::spell_whole;
use crate::model::symbols::FunctionId;
use crate::model::symbols::{Origin, Symbol, Value as Literal};
use crate::model::types::Exceptions;
use crate::model::types::Type;
use crate::typed::MemoryOp;
use crate::typed::{Expr, Functions, Repr};
use hotloop_syntax::ast::CmpOp;

/// `None` unless it is a macro, and its arguments are in the order of its parameters.
pub fn macro_call(
    cx: &ExprChecker,
    functions: &Functions,
    arguments: Arguments,
) -> Result<Option<Expr>> {
    let ([only], []) = (&functions.candidates[..], arguments.keywords) else { return Ok(None) };
    let function = &cx.declarations[only.function];
    let (Origin::Header(wrapper), signature) = (&function.origin, &function.signature) else {
        return Ok(None);
    };
    let surplus = arguments.positional.len().checked_sub(signature.parameters.len());
    let fits = surplus.is_some_and(|surplus| surplus == 0 || signature.variadic);
    let Some(declared) = wrapper.expansion.clone().filter(|_| fits) else { return Ok(None) };
    // A declaration that ends in `...` does not tell how many parameters the macro has.
    let (asker, count) = (Asker { name: None, span: wrapper.span }, arguments.positional.len());
    let own = signature
        .variadic
        .then(|| cx.declarations.headers.inquiry.as_macro(asker, &wrapper.subject, count));
    let expansion = own.flatten().map_or(declared, Arc::new);
    let wrapper = &Wrapper { expansion: Some(expansion.clone()), ..(**wrapper).clone() };
    let given = arguments.positional.iter().enumerate().map(|(at, written)| {
        argument(&cx.at(written.span), written, signature.parameters.get(at), expansion.needs(at))
    });
    call_wrapper(cx, wrapper, signature, given.collect::<Result<_>>()?).map(Some)
}

fn argument(
    cx: &ExprChecker,
    written: &ast::Expr,
    declared: Option<&Type>,
    needs: Needs,
) -> Result<Argument> {
    let is_converted =
        |ty: &Type| ty.is_object() || *ty == Type::BINT || matches!(ty, Type::Complex(_));
    let stays = needs.text == Text::Required || !declared.is_some_and(is_converted);
    match (written_name_in_c(cx, written), cx.names.symbol(written)) {
        // Each text is a further wrapper, which a constant's value can spare.
        (_, Some(Symbol::Constant(..))) if needs.text == Text::Unused => {}
        // A type is declared as a variable whose name in C is the type's.
        (Some(name), symbol) if stays || matches!(symbol, Some(Symbol::Broken(_))) => {
            return Ok(Argument::Text(name.into()));
        }
        _ => {}
    }
    let value = cx.expression_for(written, declared)?;
    let mut variables = Vec::new();
    if needs.text == Text::Quoted
        && !needs.place
        && declared.is_none_or(|ty| ty.is_object() == value.ty.is_object())
        && let Some(text) = text_in_c(cx, written, declared, &mut variables)
    {
        declared.map(|ty| coerce(cx, value, ty)).transpose()?;
        return Ok(Argument::Quoted(text, variables));
    }
    if !stays {
        return Ok(Argument::Value(value));
    }
    if needs.text != Text::Unused
        && let Some(text) = literal_in_c(cx, &value, declared, written.span)
    {
        return Ok(Argument::Text(text));
    }
    let is_c_value = value.is_concrete() && !value.is_run() && !value.ty.is_object();
    let place = match &value.ty {
        _ if !is_c_value => None,
        Type::Array(..) if needs.whole_type => {
            Some((value.ty.clone(), to_pointer(cx, value.clone())?))
        }
        // Cython keeps the result of a call in a variable, if it must test that for an exception.
        _ if needs.place && is_checked_call(cx, written) => Some((
            value.ty.clone(),
            cx.apply(MemoryOp::Copy, value.ty.clone().pointer(), [cx.stored(value.clone())]),
        )),
        _ if needs.place => place_of(cx, written),
        _ => None,
    };
    let is_own_pointer =
        is_c_value && value.is_address() && declared.is_none_or(|ty| ty.pointee().is_some());
    if let Some(ty) = declared.filter(|_| place.is_some() || is_own_pointer) {
        coerce(cx, value.clone(), ty)?;
    }
    Ok(match place {
        Some((ty, address)) if let Some(spelled) = spell(cx, written, &ty) => {
            Argument::Place { spelled, address }
        }
        _ if is_own_pointer && let Some(spelled) = own_pointer(cx, written, &value, declared) => {
            Argument::Pointer { spelled, value: to_pointer(cx, value)? }
        }
        _ => Argument::Value(value),
    })
}

fn is_checked_call(cx: &Locals, written: &ast::Expr) -> bool {
    let ExprKind::Call { func, .. } = &written.kind else { return false };
    let may_raise =
        |id: &FunctionId| cx.declarations[*id].signature.exceptions != Exceptions::Never;
    matches!(cx.names.symbol(func), Some(Symbol::Function(ids)) if ids.iter().all(may_raise))
}

/// What the header calls the variable or the constant that `written` names.
fn written_name_in_c<'a>(cx: &Locals<'a>, written: &ast::Expr) -> Option<&'a str> {
    use Symbol::{Broken, Constant, Variable};
    cx.names.symbol(written).filter(|it| matches!(it, Variable(_) | Constant(..) | Broken(_)))?;
    name_in_c(cx.declarations, cx.function.scope, &written.as_path()?)
}

/// The size that the C compiler gives a name of a header.
pub fn size_in_header(cx: &Locals, written: &ast::Expr) -> Option<u32> {
    let question = Question::Type(format!("__typeof__({})", written_name_in_c(cx, written)?));
    match cx.declarations.headers.inquiry.ask(Asker { name: None, span: cx.span }, question) {
        Ok(Reply::Known(fact)) => Some(fact.layout.size),
        _ => None,
    }
}

/// A simple expression as Cython writes it, if that is known. The variables that it names are added
/// to `variables`.
fn text_in_c(
    cx: &ExprChecker,
    written: &ast::Expr,
    declared: Option<&Type>,
    variables: &mut Vec<(String, Expr)>,
) -> Option<String> {
    let value = cx.expression(written).ok()?;
    let known = written_name_in_c(cx, written).map(str::to_owned);
    if let Some(text) = known.or_else(|| literal_in_c(cx, &value, declared, written.span)) {
        return Some(text);
    }
    let mut infix = |left, symbol: &str, right| {
        let ty = cx.type_of(left).ok()?.widest(&cx.type_of(right).ok()?);
        let mut side = |side| {
            cx.type_of(side).ok().filter(Type::is_real)?;
            text_in_c(cx, side, Some(&ty), variables)
        };
        Some(format!("({} {symbol} {})", side(left)?, side(right)?))
    };
    match &written.kind {
        ExprKind::BinOp { left, op, right }
            if plain_operation(*op).is_some() && !cx.directives.overflowcheck =>
        {
            infix(left, op.symbol(), right)
        }
        ExprKind::Compare { left, ops, comparators }
            if let ([op], [right]) = (&ops[..], &comparators[..]) =>
        {
            let symbol = match op {
                CmpOp::Eq => "==",
                CmpOp::NotEq => "!=",
                CmpOp::Lt => "<",
                CmpOp::LtE => "<=",
                CmpOp::Gt => ">",
                CmpOp::GtE => ">=",
                _ => return None,
            };
            infix(left, symbol, right)
        }
        ExprKind::Name(name) => {
            let is_local = !cx.names[cx.names.variable(written)?].usage.is_captured
                && !cx.function.is_generator();
            let name = format!("__pyx_v_{name}");
            variables.push((name.clone(), value.clone()));
            (is_local && value.ty.scalar().is_some()).then_some(name)
        }
        ExprKind::Call { func, args, keywords } if keywords.is_empty() => {
            let Some(Symbol::Function(ids)) = cx.names.symbol(func) else { return None };
            let function = &cx.declarations[*ids.first()?];
            let (Origin::Header(wrapper), signature) = (&function.origin, &function.signature)
            else {
                return None;
            };
            let is_plain = ids.len() == 1
                && signature.exceptions == Exceptions::Never
                && wrapper.expansion.is_none()
                && !signature.parameters.iter().chain([&signature.result]).any(Type::is_object);
            is_plain.then_some(())?;
            let given = args
                .iter()
                .enumerate()
                .map(|(at, it)| text_in_c(cx, it, signature.parameters.get(at), variables));
            Some(format!("{}({})", wrapper.subject, given.collect::<Option<Vec<_>>>()?.join(", ")))
        }
        _ => None,
    }
}

/// A literal number as Cython writes it.
fn literal_in_c(cx: &Locals, value: &Expr, declared: Option<&Type>, span: Span) -> Option<String> {
    let source = cx.sources.text(span.source).get(span.start as usize..span.end as usize)?;
    let (source, scalar) = (source.replace('_', ""), declared.and_then(Type::scalar));
    let is_token = source.starts_with(|it: char| it.is_ascii_digit())
        && source.chars().all(|it| it.is_ascii_alphanumeric());
    Some(match (value.as_literal(), value.repr) {
        (Some(Literal::Int(number)), _) => match scalar {
            Some(scalar) if scalar.is_float() => format!("{number}.0"),
            Some(scalar) if *number < 0 && scalar.bytes() == 8 => format!("{number}L"),
            _ if is_token && source.to_lowercase().starts_with("0x") => source,
            _ => number.to_string(),
        },
        (Some(Literal::Float(number)), _) if number.is_finite() => {
            if source.parse() == Ok(*number) { source } else { format!("{number:?}") }
        }
        (_, Repr::Suffixed(_)) if is_token => source,
        _ => return None,
    })
}

/// The type in C and the address of a variable, a field or an element that can be assigned to.
fn place_of(cx: &ExprChecker, written: &ast::Expr) -> Option<(Type, Expr)> {
    let address = target_of(cx, written).and_then(|target| address_of(cx, target)).ok()?;
    let ty = match (address.repr, &address.ty) {
        (Repr::PointsTo(Pointee::Number(scalar)), _) => Type::of_scalar(scalar)?,
        (_, Type::Pointer { target, is_const: false }) => (**target).clone(),
        _ => return None,
    };
    Some((ty, to_pointer(cx, address).ok()?))
}

/// The type in C of a pointer, unless the declared one spells it as well.
fn own_pointer(
    cx: &Locals,
    written: &ast::Expr,
    value: &Expr,
    declared: Option<&Type>,
) -> Option<String> {
    match (value.repr, value.ty.decayed()) {
        (Repr::PointsTo(Pointee::Number(scalar)), _) => {
            spell_whole(cx.declarations, &Type::of_scalar(scalar)?.pointer())
        }
        (_, ty) if ty.pointee() == Some(&Type::Void) => as_written(cx, written, &ty),
        (_, ty) => {
            let whole = spell_whole(cx.declarations, &ty);
            let is_named = whole == spell_in_c(cx.declarations, cx.function.scope, None, &ty);
            whole.filter(|_| !is_named || Some(&ty) != declared)
        }
    }
}

fn spell(cx: &Locals, written: &ast::Expr, ty: &Type) -> Option<String> {
    let named = as_written(cx, written, ty).filter(|_| ty.pointee() == Some(&Type::Void));
    named.or_else(|| spell_whole(cx.declarations, ty))
}

/// The type of a variable or a cast, by its typedef. A handle that is declared as `void *` has no
/// other trace of what it points to.
fn as_written(cx: &Locals, written: &ast::Expr, ty: &Type) -> Option<String> {
    let c_type = match &written.kind {
        ExprKind::Cast { target, .. } => target,
        _ => cx.names[cx.names.variable(written)?].written?,
    };
    spell_in_c(cx.declarations, cx.function.scope, Some(c_type), ty)
}
