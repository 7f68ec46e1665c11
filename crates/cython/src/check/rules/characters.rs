//! Tests of a `Py_UCS4` that need no object.

use hotloop_ir::{BinaryOp, CompareOp, ErrorKind};
use hotloop_lower::Arithmetic;

use super::{conditional, number_as};
use crate::check::{Context, Result, Steps};
use crate::model::types::{Exceptions, Integer, Signature, Type};
use crate::typed::{Call, Callee, Expr, NumberOp, Test};

/// A method of `str`, the ASCII characters that pass it as ranges, and the classes of CPython's
/// tables that hold the others.
type Predicate = (&'static str, &'static [(u8, u8)], &'static [&'static str]);

const DIGITS: (u8, u8) = (b'0', b'9');
const LOWER: (u8, u8) = (b'a', b'z');
const UPPER: (u8, u8) = (b'A', b'Z');

const PREDICATES: &[Predicate] = &[
    ("isalnum", &[DIGITS, LOWER, UPPER], &["Alpha", "DecimalDigit", "Digit", "Numeric"]),
    ("isalpha", &[LOWER, UPPER], &["Alpha"]),
    ("isdecimal", &[DIGITS], &["DecimalDigit"]),
    ("isdigit", &[DIGITS], &["Digit"]),
    ("islower", &[LOWER], &["Lowercase"]),
    ("isnumeric", &[DIGITS], &["Numeric"]),
    ("isprintable", &[(b' ', b'~')], &["Printable"]),
    ("isspace", &[(b'\t', b'\r'), (0x1c, b' ')], &["Whitespace"]),
    ("istitle", &[UPPER], &["Titlecase", "Uppercase"]),
    ("isupper", &[UPPER], &["Uppercase"]),
];

const CODE: Type = Type::Int(Integer::UnsignedInt);

/// `character.name()`, if that is a test such as `isdigit`.
pub fn character_method(cx: &Context, character: &Expr, name: &str) -> Result<Option<Expr>> {
    let Some((_, ranges, classes)) = PREDICATES.iter().find(|it| it.0 == name) else {
        return Ok(None);
    };
    let mut steps = Steps::default();
    let code = steps.bind(number_as(cx, character.clone(), &CODE)?);
    let is_within = |&(first, last): &(u8, u8)| {
        let operands = [code.clone(), cx.constant(CODE, first.into())];
        let distance = cx.apply(NumberOp::Arithmetic(Arithmetic::Subtract), CODE, operands);
        cx.test(CompareOp::Le, [distance, cx.constant(CODE, (last - first).into())])
    };
    let is_of_class = |class: &&str| {
        let answer = call(cx, format!("_PyUnicode_Is{class}"), Type::INT, true, vec![code.clone()]);
        cx.test(CompareOp::Ne, [answer, cx.constant(Type::INT, 0)])
    };
    let either = |a, b| cx.test(NumberOp::Binary(BinaryOp::Or), [a, b]);
    let sides = [
        ranges.iter().map(is_within).fold(cx.flag(false), either),
        classes.iter().map(is_of_class).fold(cx.flag(false), either),
    ];
    Ok(Some(conditional(cx, is_within(&(0, 127)), sides, &Type::BINT)?.after(steps.0)))
}

/// Whether a `str` has a character.
pub fn has_character(cx: &Context, text: Expr, character: Expr) -> Expr {
    let message = "argument of type 'NoneType' is not iterable";
    let text = cx.check(text, Test::IsNone, ErrorKind::Type, message);
    let operands =
        vec![text, character, cx.index(0), cx.index(i64::MAX), cx.constant(Type::INT, 1)];
    let position = call(cx, "PyUnicode_FindChar".into(), Type::SSIZE_T, false, operands);
    cx.test(CompareOp::Ge, [position, cx.index(0)])
}

/// Calls a function of CPython that cannot fail on these operands.
fn call(cx: &Context, symbol: String, result: Type, nogil: bool, operands: Vec<Expr>) -> Expr {
    let plain = Signature::plain(operands.iter().map(|it| it.ty.clone()).collect());
    let signature =
        Signature { result: result.clone(), exceptions: Exceptions::Never, nogil, ..plain };
    let callee = Callee::Variadic(symbol);
    cx.apply(Call { callee, signature: signature.into(), skips_override: false }, result, operands)
}
