//! Calls of what a C header declares, each through a wrapper for its very arguments.
//!
//! Cython's C has no cast between a header's number and its use. So an argument reaches the header
//! with its own type, and a result is computed with as the header has it, though both have their
//! declared types for all that Cython decides.
//!
//! ```text
//! int imaxabs(int)          imaxabs(n) * 2, with long n, passes 64 bits and multiplies 64
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use hotloop_ir::{DType, Scalar};

use super::{c_call, coerce, in_width, number_as, operand_dtype, variadic_argument};
use crate::check::{Context, Result};
use crate::headers::macros::Text;
use crate::headers::probes::{Class, Fact, Question};
use crate::headers::wrappers::{Operand, Operation, Passing, Wrapper};
use crate::headers::{Asker, Reply};
use crate::model::header::{Pointee, pointee_question, shim_operand};
use crate::model::symbols::{Function, FunctionId, Origin, Value as Literal};
use crate::model::types::{Float, Signature, Type};
use crate::typed::{Call, Callee, Expr, NumberOp, Repr};

/// What a wrapper is given. Only a macro gets the forms that have their own spelling in C.
pub enum Argument {
    /// It has yet to be converted.
    Value(Expr),
    Pointer {
        spelled: String,
        value: Expr,
    },
    Place {
        spelled: String,
        address: Expr,
    },
    Text(String),
    /// Text that uses these variables, each with its name in C.
    Quoted(String, Vec<(String, Expr)>),
}

type ArgumentRule = fn(&Context, Expr, &Type) -> Result<Expr>;

/// How the arguments of a function are converted to its declared types.
pub fn argument_rule(function: &Function) -> ArgumentRule {
    if let Origin::Header(wrapper) = &function.origin { rule_of(wrapper) } else { coerce }
}

/// As [`argument_rule`], for a call through a pointer.
pub fn pointer_argument_rule(signature: &Signature) -> ArgumentRule {
    if signature.in_c.is_some() { header_argument } else { coerce }
}

fn rule_of(wrapper: &Wrapper) -> ArgumentRule {
    if wrapper.expansion.is_some() { macro_argument } else { header_argument }
}

/// As [`coerce`], except that a C number keeps its own type where the declared one would change it.
pub(super) fn header_argument(cx: &Context, value: Expr, declared: &Type) -> Result<Expr> {
    if let (Some(&Literal::Int(number)), true) = (value.as_literal(), is_quantity(declared))
        && let (Some(outer), Ok(_)) = (declared.scalar(), i64::try_from(number))
    {
        if outer.is_float() {
            // Cython writes it with a decimal point, so that it is a `double`.
            return coerce(cx, value, &Type::DOUBLE);
        } else if outer.bytes() < 8 && !(outer.range().0..=outer.range().1).contains(&number) {
            let own = if i32::try_from(number).is_ok() { Type::INT } else { Type::LONG };
            coerce(cx, value.clone(), declared)?;
            return coerce(cx, value, &own);
        }
    }
    if value.ty == Type::Float(Float::Extended) && matches!(declared, Type::Float(_))
        || value.ty.is_int128() && is_quantity(declared)
    {
        return Ok(value);
    }
    let own = scalars(&value, declared)
        .filter(|&(own, outer)| !holds(outer, own) && (own.is_float() || !value.is_literal()))
        .and_then(|(own, _)| Type::of_scalar(own));
    passed_as(cx, value, declared, own)
}

/// A macro computes with whatever it is given, so a number always keeps its own type.
fn macro_argument(cx: &Context, value: Expr, declared: &Type) -> Result<Expr> {
    let own = match (scalars(&value, declared), value.as_literal()) {
        // Cython gives a negative literal the size of its parameter.
        (Some((_, outer)), Some(Literal::Int(-0x8000_0000..0)))
            if outer.bytes() < 8 && !outer.is_float() =>
        {
            Scalar::I32
        }
        (Some((_, outer)), _)
            if let own = operand_dtype(&value, declared).part()
                && own != outer =>
        {
            own
        }
        _ => return header_argument(cx, value, declared),
    };
    passed_as(cx, value, declared, Type::of_scalar(own))
}

/// Whether it is a real type that holds a quantity, and not a truth.
fn is_quantity(ty: &Type) -> bool {
    ty.is_real() && *ty != Type::BINT
}

/// The scalars of a C number and of the real type that it is passed as.
fn scalars(value: &Expr, declared: &Type) -> Option<(Scalar, Scalar)> {
    let is_c_number = value.ty.is_real() && !matches!(value.repr, Repr::Unboxed(_));
    let applies = is_c_number && is_quantity(declared);
    applies.then(|| Some((value.dtype()?.part(), declared.scalar()?))).flatten()
}

/// Checks a value against the declared type, and converts it to its `own` if it keeps one.
fn passed_as(cx: &Context, value: Expr, declared: &Type, own: Option<Type>) -> Result<Expr> {
    let Some(own) = own else { return coerce(cx, value, declared) };
    coerce(cx, value.clone(), declared)?;
    match own.dtype() {
        // It may be checked once more, and so must still be an integer to Cython.
        Some(dtype) if value.ty.is_integer() && declared.is_integer() && !own.is_integer() => {
            Ok(cx.convert(value, declared, dtype))
        }
        _ => number_as(cx, value, &own),
    }
}

/// Whether every value of `inner` is one of `outer`.
fn holds(outer: Scalar, inner: Scalar) -> bool {
    match (outer.is_float(), inner.is_float()) {
        (true, true) => outer.bytes() >= inner.bytes(),
        (true, false) => outer.bytes() > inner.bytes(),
        (false, true) => false,
        (false, false) => outer.range().0 <= inner.range().0 && inner.range().1 <= outer.range().1,
    }
}

/// Calls a function of a header, or an accessor.
pub fn call_header(cx: &Context, function: FunctionId, values: Vec<Expr>) -> Result<Expr> {
    let function = &cx.declarations[function];
    let Origin::Header(wrapper) = &function.origin else {
        return Err(cx.error("this function is in no header"));
    };
    call_wrapper(
        cx,
        wrapper,
        &function.signature,
        values.into_iter().map(Argument::Value).collect(),
    )
}

/// Calls through a pointer whose type in C is `in_c`, and not the declared one.
pub fn call_through(
    cx: &Context,
    address: Expr,
    declared: &Signature,
    in_c: &str,
    values: Vec<Expr>,
) -> Result<Expr> {
    let pointer = Type::Void.pointer();
    let parameters = [std::slice::from_ref(&pointer), &declared.parameters].concat();
    let wrapper = Wrapper {
        operation: Operation::CallThrough,
        subject: in_c.into(),
        parameters: parameters.iter().map(|ty| operand(cx, ty)).collect::<Result<_>>()?,
        result: operand(cx, &declared.result)?,
        prototype: String::new(),
        expansion: None,
        span: cx.span,
    };
    let given = [cx.retype(address, &pointer)].into_iter().chain(values).map(Argument::Value);
    let signature = Signature { parameters, in_c: None, ..declared.clone() };
    call_wrapper(cx, &wrapper, &signature, given.collect())
}

fn operand(cx: &Context, ty: &Type) -> Result<Operand> {
    let operand = shim_operand(cx.declarations, cx.function.scope, None, ty);
    operand.ok_or_else(|| cx.mismatch(ty, &Type::Void.pointer()))
}

/// `declared` is the wrapper for the types of `signature`.
pub fn call_wrapper(
    cx: &Context,
    declared: &Wrapper,
    signature: &Signature,
    arguments: Vec<Argument>,
) -> Result<Expr> {
    let (mut wrapper, mut operands) =
        (Wrapper { parameters: Vec::new(), ..declared.clone() }, Vec::new());
    let mut variables = BTreeMap::new();
    for (at, argument) in arguments.into_iter().enumerate() {
        let needs = declared.expansion.as_ref().map(|it| it.needs(at)).unwrap_or_default();
        let (parameter, value) = match argument {
            Argument::Text(spelled) => (Operand { spelled, passing: Passing::Text }, None),
            Argument::Quoted(spelled, used) => {
                variables.extend(used);
                (Operand { spelled, passing: Passing::Text }, None)
            }
            _ if matches!(needs.text, Text::Quoted | Text::Required) => {
                let message = format!(
                    "the macro `{}` uses the text of its argument {}",
                    declared.subject,
                    at + 1
                );
                let help = match needs.text {
                    Text::Quoted if !needs.place => {
                        "assign it to a local C variable, and pass that"
                    }
                    _ => "give it a number, or a name of a header",
                };
                return Err(cx.error(message).with_help(help));
            }
            Argument::Pointer { spelled, value } => {
                (Operand { spelled, passing: Passing::Pointer }, Some(value))
            }
            Argument::Place { spelled, address } => {
                (Operand { spelled, passing: Passing::Memory }, Some(address))
            }
            Argument::Value(value) => {
                let ty = signature.parameters.get(at);
                let value = as_held(
                    cx,
                    match ty {
                        Some(ty) => rule_of(declared)(cx, value, ty)?,
                        None => variadic_argument(cx, value)?,
                    },
                )?;
                let same = declared.parameters.get(at).filter(|_| ty == Some(&value.ty));
                (same.cloned().map_or_else(|| operand(cx, &value.ty), Ok)?, Some(value))
            }
        };
        wrapper.parameters.push(parameter);
        operands.extend(value);
    }
    for (name, value) in variables {
        wrapper.add_variable(&name, operand(cx, &value.ty)?);
        operands.push(value);
    }
    // Only a macro's result can depend on its arguments.
    let probed = if declared.expansion.is_some() { wrapper.clone() } else { declared.clone() };
    let pointee = pointee_of(cx, &probed, signature)?;
    let fact = if signature.has_inline_result() {
        ask(cx, &probed, Question::Value(probed.clone()))?
    } else {
        None
    };
    let value = result_of(cx, wrapper, signature, fact, operands)?;
    Ok(Expr { repr: pointee.map_or(value.repr, Repr::PointsTo), ..value })
}

/// A number with the type that holds it.
fn as_held(cx: &Context, value: Expr) -> Result<Expr> {
    match value.repr {
        Repr::BitField(_) => number_as(cx, value, &Type::LONG),
        Repr::Promoted(dtype) if let Some(ty) = Type::of_scalar(dtype.part()) => {
            number_as(cx, value, &ty)
        }
        _ => Ok(value),
    }
}

/// The call itself, whose result the header describes as `fact`.
fn result_of(
    cx: &Context,
    mut wrapper: Wrapper,
    signature: &Signature,
    fact: Option<Fact>,
    operands: Vec<Expr>,
) -> Result<Expr> {
    // A function that returns nothing can be called as a statement, whatever result is declared.
    let is_void = fact.is_some_and(|fact| fact.class == Class::Void);
    let ty = if is_void { &Type::Void } else { &signature.result };
    let computed = fact.filter(|_| !is_void).and_then(|fact| ty.as_computed(&fact));
    let result = computed.clone().unwrap_or_else(|| ty.clone());
    match (computed, fact) {
        _ if is_void => wrapper.result = Operand::void(),
        (Some(computed), _) => wrapper.result = operand(cx, &computed)?,
        // C tests a pointer as it tests an integer.
        (None, Some(Fact { class: Class::Pointer, .. })) if *ty == Type::BINT => {
            wrapper.result.spelled = "_Bool".into()
        }
        (None, _) => {}
    }
    let value = match fact.and_then(|fact| result.bits(&fact.constant()?)) {
        Some(bits) => cx.apply(NumberOp::Constant(bits), result, []),
        None => {
            let parameters = operands.iter().map(|value| value.ty.clone()).collect();
            let signature =
                Signature { parameters, result, variadic: false, ..signature.clone() }.into();
            let callee = Callee::Wrapper(Arc::new(wrapper));
            c_call(cx, Call { callee, signature, skips_override: false }, operands)?
        }
    };
    let width = fact.and_then(|fact| fact.width).filter(|_| ty.is_integer());
    Ok(match fact.and_then(|fact| ty.held_as(fact.scalar()?)) {
        _ if width.is_some() => in_width(cx, cx.convert(value, ty, DType::Int64), width),
        Some(dtype) => cx.convert(value, ty, dtype),
        None => value,
    })
}

/// What a result points to, if the header makes that another thing than its declaration does.
fn pointee_of(cx: &Context, wrapper: &Wrapper, signature: &Signature) -> Result<Option<Pointee>> {
    let Some(question) = pointee_question(cx.declarations, wrapper, signature) else {
        return Ok(None);
    };
    Ok(ask(cx, wrapper, question)?.and_then(|fact| Pointee::of(&signature.result, &fact)))
}

/// A call that the compiler rejects is reported when its wrapper is compiled.
pub(super) fn ask(cx: &Context, wrapper: &Wrapper, question: Question) -> Result<Option<Fact>> {
    let asker = Asker { name: None, span: wrapper.span };
    Ok(match cx.declarations.headers.inquiry.ask(asker, question)? {
        Reply::Known(fact) => Some(fact),
        Reply::Pending | Reply::Rejected(_) => None,
    })
}
