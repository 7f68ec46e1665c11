//! Python's operators, by the types of their operands.

use hotloop_ir::limits::MAX_REPEATED_TUPLE;
use hotloop_ir::{CompareOp, DTypeKind};
use hotloop_lower::Arithmetic;
use hotloop_syntax::ast::{CmpOp, Operator, UnaryOp};

use crate::formula::Operation;
use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::assignment::assign_elements;
use crate::infer::operations::arrays::expression::{elementwise, unfused};
use crate::infer::operations::branches::choose;
use crate::infer::operations::calls::{call_method, try_method};
use crate::infer::operations::convert::{as_index, convert, force, present, truth, try_type};
use crate::infer::operations::instances;
use crate::infer::operations::iteration::is_iterator;
use crate::infer::operations::iteration::length_of;
use crate::infer::operations::library::call_library;
use crate::infer::operations::numbers::{Rules, operate};
use crate::infer::operations::text::{compare_texts, is_text, text_contains, text_operator};
use crate::infer::solution::Joined;
use crate::typed::{Op, Operand, Pure, Word};
use crate::{Internal, Type};

/// The name of an operator's method, without its underscores.
fn method_name(op: Operator) -> &'static str {
    match op {
        Operator::Add => "add",
        Operator::Sub => "sub",
        Operator::Mult => "mul",
        Operator::BitOr => "or",
        Operator::BitAnd => "and",
        Operator::BitXor => "xor",
        _ => op.symbol(),
    }
}

fn has_only_identity(ty: &Type) -> bool {
    matches!(
        ty,
        Type::None | Type::Static(_) | Type::Function(_) | Type::Internal(Internal::Choice, _)
    )
}

/// Whether what sort of value it is varies at run time.
fn varies(ty: &Type) -> bool {
    matches!(ty, Type::Optional(_) | Type::Function(_) | Type::Internal(Internal::Choice, _))
}

fn is_time(operand: &Operand) -> bool {
    matches!(operand.ty, Type::Time(_))
}

fn is_container(operand: &Operand) -> bool {
    matches!(operand.ty, Type::Container(..))
}

/// Applies an operator of numbers, to scalars or to each element.
pub fn numeric(cx: &mut Context, operation: Operation, operands: Vec<Operand>) -> Result<Operand> {
    let operands: Vec<_> = operands.into_iter().map(|operand| present(cx, operand)).collect();
    if let (Operation::Unary(op), true) = (operation, operands[0].ty.is_nominal()) {
        return instances::unary(cx, op, operands[0].clone());
    }
    if operands.iter().any(|operand| operand.array().is_some()) {
        check_no_buffer(cx, &Vec::from_iter(&operands))?;
        return elementwise(cx, operation, operands);
    }
    operate(cx, operation, operands, Rules::Python)
}

pub fn unary(cx: &mut Context, op: UnaryOp, operand: Operand) -> Result<Operand> {
    if op == UnaryOp::Not {
        let holds = truth(cx, operand)?;
        return Ok(Operand::bool(cx.builder.not(holds)));
    }
    numeric(cx, Operation::Unary(op), vec![operand])
}

/// Python joins, repeats and compares a `bytearray` and its kin as wholes. Beside an array, NumPy's
/// operator applies.
fn check_no_buffer(cx: &Context, operands: &[&Operand]) -> Result<()> {
    let mut arrays = operands.iter().filter_map(|it| it.array()).peekable();
    if arrays.peek().is_some() && arrays.all(|it| it.is_buffer()) && !cx.is_library() {
        refuse!(cx, "operators cannot be compiled for a bytearray, a memoryview or an array.array";
            "convert it with np.asarray to work on each element, or with bytes"
        );
    }
    Ok(())
}

pub fn binary(cx: &mut Context, op: Operator, left: Operand, right: Operand) -> Result<Operand> {
    let (left, right) = (present(cx, left), present(cx, right));
    check_no_buffer(cx, &[&left, &right])?;
    let has_array = left.array().is_some() || right.array().is_some();
    match (op, &left.ty, &right.ty) {
        (_, a, b) if a.is_nominal() || b.is_nominal() => instances::binary(cx, op, left, right),
        (Operator::MatMult, ..) => call_library(cx, "numpy.matmul", vec![left, right].into()),
        (Operator::Mod, ..) if is_text(&left) => text_operator(cx, op, left, right),
        _ if has_array
            || is_time(&left)
            || is_time(&right)
            || (left.ty.is_number() && right.ty.is_number()) =>
        {
            numeric(cx, Operation::Binary(op), vec![left, right])
        }
        (Operator::Add, a @ Type::Tuple(..), b @ Type::Tuple(..))
            if a.is_frozen_list() == b.is_frozen_list() =>
        {
            Ok(left.with_items(&[left.members(), right.members()].concat()))
        }
        (Operator::Mult, count, _) if count.is_number() => binary(cx, op, right, left),
        (Operator::Mult, Type::Tuple(_, items), count) if count.dtype().is_some() => {
            let count = right.constant_int().map(|count| count.max(0) as usize);
            match count.filter(|count| count.saturating_mul(items.len()) <= MAX_REPEATED_TUPLE) {
                Some(count) => Ok(left.with_items(&vec![left.members(); count].concat())),
                None => {
                    refuse!(cx, "a tuple can be repeated only a small, constant number of times";
                        "use a list or an array"
                    )
                }
            }
        }
        _ if is_text(&left) => text_operator(cx, op, left, right),
        _ if is_container(&left) => {
            let result = container_operator(cx, op, "", left.clone(), right)?;
            cx.provenance.inherit(&result, &left);
            Ok(result)
        }
        (_, a, b) => refuse!(cx, "{} is not defined for {a} and {b}", op.symbol()),
    }
}

/// Calls the operator's method, whose name has `prefix` if it works in place.
fn container_operator(
    cx: &mut Context,
    op: Operator,
    prefix: &str,
    left: Operand,
    right: Operand,
) -> Result<Operand> {
    let (name, a, b) =
        (format!("__{prefix}{}__", method_name(op)), left.ty.clone(), right.ty.clone());
    match try_method(cx, left, &name, vec![right].into())? {
        Some(result) => Ok(result),
        None => refuse!(cx,
            "{} is not defined for {a} and {b}", op.symbol();
            "for arithmetic on each item, convert it with np.array"
        ),
    }
}

/// `left op= right`: changes an array or a container, and gives the value to assign.
pub fn in_place(cx: &mut Context, op: Operator, left: Operand, right: Operand) -> Result<Operand> {
    let left = present(cx, left);
    match &left.ty {
        Type::Array(array) => {
            let result = unfused(binary(cx, op, left.clone(), right)?);
            if let (Some(from), Some(to)) = (result.element_dtype(), array.element.dtype())
                && from.kind() > to.kind().max(DTypeKind::Signed)
            {
                refuse!(cx, "the {from} result of {}= does not fit in {}", op.symbol(), left.ty;
                    "assign a new array instead, or convert this one with astype first"
                );
            }
            assign_elements(cx, &left, result).map(|()| left)
        }
        Type::Container(..) => {
            let right = force(cx, right)?;
            container_operator(cx, op, "i", left.clone(), right).map(|_| left)
        }
        ty if ty.is_nominal() => instances::in_place(cx, op, left, right),
        ty if ty.is_frozen_list() => {
            refuse!(cx, "compiled code cannot change a global list"; "copy it with list()")
        }
        _ => binary(cx, op, left, right),
    }
}

pub fn comparison(cx: &mut Context, op: CmpOp, left: Operand, right: Operand) -> Result<Operand> {
    let op = match op {
        CmpOp::Eq => CompareOp::Eq,
        CmpOp::NotEq => CompareOp::Ne,
        CmpOp::Lt => CompareOp::Lt,
        CmpOp::LtE => CompareOp::Le,
        CmpOp::Gt => CompareOp::Gt,
        CmpOp::GtE => CompareOp::Ge,
        CmpOp::Is | CmpOp::IsNot | CmpOp::In | CmpOp::NotIn => {
            let (left, right) = (force(cx, left)?, force(cx, right)?);
            let holds = match op {
                CmpOp::Is | CmpOp::IsNot => is_identical(cx, left, right)?,
                _ => has_item(cx, right, left)?,
            };
            let is_negated = matches!(op, CmpOp::IsNot | CmpOp::NotIn);
            return Ok(Operand::bool(if is_negated { cx.builder.not(holds) } else { holds }));
        }
    };
    if left.ty != Type::None && right.ty != Type::None {
        check_no_buffer(cx, &[&left, &right])?;
    }
    compare(cx, op, left, right)
}

pub fn compare(cx: &mut Context, op: CompareOp, left: Operand, right: Operand) -> Result<Operand> {
    let is_equality = matches!(op, CompareOp::Eq | CompareOp::Ne);
    let verdict = |cx: &mut Context, is_equal: Word| {
        Ok(Operand::bool(if op == CompareOp::Eq { is_equal } else { cx.builder.not(is_equal) }))
    };
    match (&left.ty, &right.ty) {
        (a, b) if is_equality && (has_only_identity(a) || has_only_identity(b)) => {
            let is_equal = is_identical(cx, left, right)?;
            verdict(cx, is_equal)
        }
        (Type::Optional(_), _) if is_equality => {
            let value = left.payload();
            let if_none = |cx: &mut Context| compare(cx, op, Operand::none(), right.clone());
            choose(cx, left.words[0], |cx| compare(cx, op, value, right.clone()), if_none)
        }
        (_, Type::Optional(_)) if is_equality => compare(cx, op, right, left),
        (Type::Optional(_), _) | (_, Type::Optional(_)) => {
            let (left, right) = (present(cx, left), present(cx, right));
            compare(cx, op, left, right)
        }
        (a, b) if a.is_nominal() || b.is_nominal() => instances::compare(cx, op, left, right),
        _ if left.array().is_some() || right.array().is_some() => {
            numeric(cx, Operation::Compare(op), vec![left, right])
        }
        _ if [&left, &right].iter().all(|it| it.ty.is_number() || is_time(it)) => {
            numeric(cx, Operation::Compare(op), vec![left, right])
        }
        (a @ Type::Tuple(..), b @ Type::Tuple(..)) if a.is_frozen_list() == b.is_frozen_list() => {
            compare_items(cx, op, &left.members(), &right.members()).map(Operand::bool)
        }
        _ if is_text(&left) && is_text(&right) => compare_texts(cx, op, left, right),
        (Type::Container(..), Type::Container(..)) if op == CompareOp::Ne => {
            let is_equal = call_method(cx, left, "__eq__", [right])?;
            verdict(cx, is_equal.words[0])
        }
        (Type::Container(..), Type::Container(..)) => {
            call_method(cx, left, &format!("__{op}__"), [right])
        }
        _ if is_equality
            && (is_text(&left) || is_text(&right))
            && !is_time(&left)
            && !is_time(&right) =>
        {
            Ok(Operand::bool(op == CompareOp::Ne))
        }
        (Type::Tuple(..), other) | (other, Type::Tuple(..))
            if is_equality && !matches!(other, Type::Container(..)) =>
        {
            Ok(Operand::bool(op == CompareOp::Ne))
        }
        (a, b) => refuse!(cx, "{a} cannot be compared with {b}"),
    }
}

/// Compares two tuples by their first items that differ.
fn compare_items(
    cx: &mut Context,
    op: CompareOp,
    left: &[Operand],
    right: &[Operand],
) -> Result<Word> {
    let is_equality = matches!(op, CompareOp::Eq | CompareOp::Ne);
    let [a, b] = [left, right].map(|items| Word::int(items.len() as i64));
    let mut outcome = cx.builder.compare(op, a, b);
    if is_equality && left.len() != right.len() {
        return Ok(outcome);
    }
    for (a, b) in left.iter().zip(right).rev() {
        let [is_tied, holds] = [CompareOp::Eq, op].map(|op| {
            let holds = compare(cx, op, a.clone(), b.clone())?;
            truth(cx, holds)
        });
        outcome = cx
            .builder
            .pure(Pure::Select, [is_tied?, outcome, holds?].map(Operand::bool).into(), Type::BOOL)
            .words[0];
    }
    Ok(outcome)
}

fn is_identical(cx: &mut Context, left: Operand, right: Operand) -> Result<Word> {
    Ok(match (&left.ty, &right.ty) {
        (Type::Optional(_), Type::None) => cx.builder.not(left.words[0]),
        (Type::None, Type::Optional(_)) => cx.builder.not(right.words[0]),
        (Type::Static(_), other) | (other, Type::Static(_)) if !varies(other) => {
            let types = [&left, &right].map(|operand| try_type(cx, operand));
            Word::from(left.ty == right.ty || (types[0].is_some() && types[0] == types[1]))
        }
        (Type::Array(_), Type::Array(_)) if left.words.len() == right.words.len() => {
            let both = [left, right].map(|array| {
                let address = cx.op(Op::Address, [array.clone()], Type::UINT);
                Operand::tuple(&[
                    address,
                    Operand::ints(array.shape()),
                    Operand::ints(&array.strides()),
                ])
            });
            cx.builder.pure(Pure::Identical, both.into(), Type::BOOL).words[0]
        }
        // As in Numba, texts are the same if they are equal.
        (a, b)
            if a.contains(&Type::is_text) && b.contains(&Type::is_text) && !is_container(&left) =>
        {
            compare(cx, CompareOp::Eq, left, right)?.words[0]
        }
        (a, b) if a == b => {
            cx.builder.pure(Pure::Identical, vec![left, right], Type::BOOL).words[0]
        }
        (a, b) if varies(a) || varies(b) => {
            let Some(ty) = Joined::common_type([&left, &right]) else {
                return Ok(Word::from(false));
            };
            let (left, right) = (convert(cx, left, &ty)?, convert(cx, right, &ty)?);
            cx.builder.pure(Pure::Identical, vec![left, right], Type::BOOL).words[0]
        }
        _ => Word::from(false),
    })
}

pub fn has_item(cx: &mut Context, whole: Operand, item: Operand) -> Result<Word> {
    let whole = present(cx, whole);
    match &whole.ty {
        Type::Tuple(..) => {
            whole.members().into_iter().try_fold(Word::from(false), |found, member| {
                let mut is_equal = Word::ZERO;
                let test = |cx: &mut Context| {
                    let holds = compare(cx, CompareOp::Eq, item.clone(), member)?;
                    is_equal = truth(cx, holds)?;
                    Ok(Operand::bool(is_equal))
                };
                let found = choose(cx, found, |_| Ok(Operand::bool(true)), test)?.words[0];
                Ok(if is_equal == Word::ONE { is_equal } else { found })
            })
        }
        Type::Range => {
            let (value, length) =
                (as_index(cx, item, "an item of a range")?, length_of(cx, &whole)?);
            let (distance, step) = (cx.builder.sub(value, whole.words[0]), whole.words[2]);
            let (position, excess) = (
                cx.builder.arithmetic(Arithmetic::Divide, distance, step),
                cx.builder.arithmetic(Arithmetic::Remainder, distance, step),
            );
            let is_outside = cx.builder.is_outside(position, length);
            let is_between = cx.builder.compare(CompareOp::Ne, excess, Word::ZERO);
            let is_missing = cx.builder.or(is_outside, is_between);
            Ok(cx.builder.not(is_missing))
        }
        Type::Str | Type::Bytes => text_contains(cx, whole, item),
        Type::Array(_) | Type::Container(..) => {
            let found = call_method(cx, whole, "__contains__", [item])?;
            truth(cx, found)
        }
        Type::Internal(Internal::View("keys"), _) => has_item(cx, whole.members().remove(0), item),
        ty if is_iterator(ty) || matches!(ty, Type::Internal(Internal::View(_), _)) => {
            Ok(call_library(cx, "iterator._contains", [whole, item].into())?.words[0])
        }
        ty if ty.is_nominal() => {
            let found = instances::required_operator(cx, "contains", &[whole, item])?;
            truth(cx, found)
        }
        other => refuse!(cx, "`in` is not defined for {other}"),
    }
}
