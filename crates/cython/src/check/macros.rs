//! Calls of a header's macros, which see each argument as Cython's C writes it: with its own type,
//! as a place, or as text. [`crate::headers::macros`] finds which of those a macro can tell apart.

use hotloop_ir::Span;
use hotloop_syntax::ast::{self, ExprKind};

use super::calls::Arguments;
use super::members::target_of;
use super::rules::{Argument, call_wrapper, coerce, to_pointer};
use super::targets::address_of;
use super::{ExprChecker, Locals, Result};
use crate::headers::macros::{Needs, Text};
use crate::headers::probes::Question;
use crate::headers::{Asker, Reply};
use crate::model::header::Pointee;
use crate::model::symbols::{Origin, Symbol, Value as Literal};
use crate::model::types::Type;
use crate::typed::{Expr, Functions, Repr};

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
    let Some(expansion) = wrapper.expansion.as_ref().filter(|_| fits) else { return Ok(None) };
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
    match (name_in_c(cx, written), cx.names.symbol(written)) {
        // Each text is a further wrapper, which a constant's value can spare.
        (_, Some(Symbol::Constant(..))) if needs.text == Text::Unused => {}
        // A type is declared as a variable whose name in C is the type's.
        (Some(name), symbol) if stays || matches!(symbol, Some(Symbol::Broken(_))) => {
            return Ok(Argument::Text(name.into()));
        }
        _ => {}
    }
    let value = cx.expression_for(written, declared)?;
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

/// What the header calls the variable or the constant that `written` names.
fn name_in_c<'a>(cx: &Locals<'a>, written: &ast::Expr) -> Option<&'a str> {
    use Symbol::{Broken, Constant, Variable};
    cx.names.symbol(written).filter(|it| matches!(it, Variable(_) | Constant(..) | Broken(_)))?;
    cx.declarations.name_in_c(cx.function.scope, &written.as_path()?)
}

/// The size that the C compiler gives a name of a header.
pub fn size_in_header(cx: &Locals, written: &ast::Expr) -> Option<u32> {
    let question = Question::Type(format!("__typeof__({})", name_in_c(cx, written)?));
    match cx.declarations.headers.inquiry.ask(Asker { name: None, span: cx.span }, question) {
        Ok(Reply::Known(fact)) => Some(fact.layout.size),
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
            cx.declarations.spell_whole(&Type::of_scalar(scalar)?.pointer())
        }
        (_, ty) if ty.pointee() == Some(&Type::Void) => as_written(cx, written, &ty),
        (_, ty) => {
            let whole = cx.declarations.spell_whole(&ty);
            let is_named = whole == cx.declarations.spell(cx.function.scope, None, &ty);
            whole.filter(|_| !is_named || Some(&ty) != declared)
        }
    }
}

fn spell(cx: &Locals, written: &ast::Expr, ty: &Type) -> Option<String> {
    let named = as_written(cx, written, ty).filter(|_| ty.pointee() == Some(&Type::Void));
    named.or_else(|| cx.declarations.spell_whole(ty))
}

/// The type of a variable or a cast, by its typedef. A handle that is declared as `void *` has no
/// other trace of what it points to.
fn as_written(cx: &Locals, written: &ast::Expr, ty: &Type) -> Option<String> {
    let c_type = match &written.kind {
        ExprKind::Cast { target, .. } => target,
        _ => cx.names[cx.names.variable(written)?].written?,
    };
    cx.declarations.spell(cx.function.scope, Some(c_type), ty)
}
