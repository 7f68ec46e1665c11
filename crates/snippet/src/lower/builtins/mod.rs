//! Emits the builtins that [`crate::sema::builtins`] lists.

mod atomics;

use hotloop_ir::{BinaryOp, CompareOp, DType, ErrorKind, Expr, MathFn, Scalar, Value};
use hotloop_lower::floats::{compare_size_with_infinity, sign_bit};
use hotloop_lower::{ComplexDivision, c, complex_power};

use super::Context;
use super::convert::{Conversion, builtin_operand, convert, to_bool, to_scalar, typed_result};
use crate::emitter::{Emitter, Mode};
use crate::error::Fallible;
use crate::memory::reinterpret;
use crate::memory::term::Term;
use crate::sema::builtins::{Builtin, Complex, Real};
use crate::sema::resolve::overloads::no_match;
use crate::sema::resolve::types;
use crate::sema::{Call, TemplateArgument, Type};

/// The call has as many arguments as the builtin takes.
pub fn call<'a>(
    cx: &mut Context<'a>,
    builtin: Builtin,
    call: &Call<'a>,
    arguments: &[Term<'a>],
) -> Fallible<Term<'a>> {
    let (first, span) = (arguments[0], call.span);
    let result = match builtin {
        Builtin::Atomic(atomic) => return atomics::call(cx, atomic, call, arguments),
        Builtin::Complex(function) => return complex(cx, function, call, arguments),
        Builtin::Assert => {
            let holds = to_bool(cx, first)?;
            let violated = cx.ir().not(holds);
            let fail = |emit: &mut Emitter| {
                emit.fail(ErrorKind::Assertion, "assertion failed".into(), Vec::new(), span)
            };
            return cx.emit.guard(violated, span, fail).map(|()| Term::empty(Type::Void, span));
        }
        Builtin::Reinterpret(from, to) => {
            let value = convert(cx, first, from, Conversion::Implicit)
                .and_then(|term| cx.memory().read_scalar(term))?;
            let scalar = cx.types().leaves(to)[0].scalar;
            let bits = reinterpret(cx.ir(), value, scalar);
            return Ok(cx.value(to, &[bits], span));
        }
        Builtin::Convert(from, rounding, to) => {
            let mut term = convert(cx, first, from, Conversion::Implicit)?;
            if let (Some(rounding), Some(scalar)) = (rounding, from.promoted()) {
                let value = to_scalar(cx, term, scalar)?;
                let rounded = cx.ir().unary(rounding, value);
                term = cx.number(rounded, span);
            }
            return convert(cx, term, to, Conversion::Cast);
        }
        Builtin::Real(function, precision) => {
            let (terms, scalars) = numbers(cx, call, arguments)?;
            let scalar = precision.unwrap_or_else(|| function.precision(&scalars));
            let values = all_as(cx, &terms, scalar)?;
            real(&mut cx.emit, function, &values)
        }
        Builtin::Unary(op, fixed) => {
            let (terms, scalars) = numbers(cx, call, arguments)?;
            let value = to_scalar(cx, terms[0], fixed.unwrap_or(scalars[0]))?;
            cx.ir().unary(op, value)
        }
        Builtin::Count(op, scalar) => {
            let value = to_scalar(cx, first, scalar)?;
            let count = cx.ir().unary(op, value);
            cx.ir().convert(count, Scalar::I32)
        }
        Builtin::Binary(op, scalar) => {
            let values = all_as(cx, arguments, scalar)?;
            cx.ir().binary(op, values[0], values[1])
        }
        Builtin::Extreme(order, fixed) => {
            let (terms, scalars) = numbers(cx, call, arguments)?;
            let values = all_as(cx, &terms, fixed.unwrap_or(c::common(scalars[0], scalars[1])))?;
            let result = extreme(&mut cx.emit, order, values[0], values[1]);
            if let (Type::ShortFloat(..), true) = (terms[0].ty, terms[0].ty == terms[1].ty) {
                return convert(cx, cx.number(result, span), terms[0].ty, Conversion::Implicit);
            }
            if fixed.is_none() {
                return typed_result(cx, result, &[terms[0].ty, terms[1].ty], span);
            }
            result
        }
    };
    Ok(cx.number(result, span))
}

fn complex<'a>(
    cx: &mut Context<'a>,
    function: Complex,
    call: &Call<'a>,
    arguments: &[Term<'a>],
) -> Fallible<Term<'a>> {
    let (terms, scalars) = numbers(cx, call, arguments)?;
    let is_single = scalars.into_iter().reduce(c::common) == Some(Scalar::F32);
    let dtype = if is_single { DType::Complex64 } else { DType::Complex128 };
    let values = all_as(cx, &terms, dtype.part())?;
    let [x, y] = [0, values.len() - 2].map(|at| [values[at], values[at + 1]]);
    let division = ComplexDivision::ByReciprocal;
    let parts = match function {
        Complex::Divide => division.apply(cx.ir(), x, y),
        Complex::Power => complex_power(cx.ir(), division, [x, y]),
        Complex::Elementary(function) => function.apply(cx.ir(), x),
    };
    let ty = types::of_dtype(cx, dtype, call.span)?;
    Ok(cx.value(ty, &parts, call.span))
}

/// The arguments as numbers, and the types that they are promoted to. `max<float>(a, b)` makes
/// them all of one type.
fn numbers<'a>(
    cx: &mut Context<'a>,
    call: &Call<'a>,
    arguments: &[Term<'a>],
) -> Fallible<(Vec<Term<'a>>, Vec<Scalar>)> {
    let number = |argument: &Term<'a>| {
        let term = match call.template_arguments {
            Some([TemplateArgument::Type(ty), ..]) => {
                convert(cx, *argument, ty.ty, Conversion::Implicit)?
            }
            _ => builtin_operand(cx, *argument)?,
        };
        let scalar = term.ty.promoted().ok_or_else(|| {
            let mut failure = no_match(cx.types(), call, None);
            failure.help = cx.types().not_a_number_help(term.ty);
            failure
        })?;
        Ok((term, scalar))
    };
    arguments.iter().map(number).collect()
}

fn all_as<'a>(cx: &mut Context<'a>, terms: &[Term<'a>], scalar: Scalar) -> Fallible<Vec<Value>> {
    terms.iter().map(|term| to_scalar(cx, *term, scalar)).collect()
}

/// `min` for `Lt` and `max` for `Gt`. As in CUDA, they ignore a NaN.
fn extreme(emit: &mut Emitter, order: CompareOp, a: Value, b: Value) -> Value {
    if emit.ir().scalar_of(a).is_float() {
        return math(
            emit,
            if order == CompareOp::Lt { MathFn::Fmin } else { MathFn::Fmax },
            &[a, b],
        );
    }
    let first = emit.ir().compare(order, a, b);
    emit.ir().select(first, a, b)
}

/// Folds the call only in a constant expression. Elsewhere the compiled formula may round unlike
/// the host's routine, and a result must not depend on whether its argument happens to be known.
fn math(emit: &mut Emitter, function: MathFn, values: &[Value]) -> Value {
    let scalar = emit.ir().scalar_of(values[0]);
    let known = |value: Option<&Value>| Some(scalar.to_float(emit.constant_of(*value?)?));
    match (emit.mode(), function.routine(), known(values.first()), known(values.last())) {
        (Mode::Constant, Some(routine), Some(x), Some(y)) => emit.ir().float(scalar, routine(x, y)),
        _ => emit.ir().math(function, values),
    }
}

fn real(emit: &mut Emitter, function: Real, values: &[Value]) -> Value {
    let (x, ir) = (values[0], emit.ir());
    let scalar = ir.scalar_of(x);
    match function {
        Real::Math(function) => math(emit, function, values),
        Real::Unary(op) => ir.unary(op, x),
        Real::CopySign => ir.binary(BinaryOp::CopySign, x, values[1]),
        Real::Fma => ir.emit(scalar, Expr::Fma(x, values[1], values[2])),
        Real::IsNan => ir.ne(x, x),
        Real::Magnitude(order) => compare_size_with_infinity(ir, order, x),
        Real::SignBit => sign_bit(ir, x),
    }
}
