//! Strings and bytes. Both are *texts*: views of code points, with the words of a 1-d array.
//!
//! An index or a slice gives another view, and one character is compared as an integer. So those
//! allocate nothing, and constants fold. The methods are in the prelude, over the runtime's routines.

pub mod elements;
pub mod formatting;
mod templates;

use hotloop_ir::{CompareOp, DType, ErrorKind, Routine};
use hotloop_syntax::ast::Operator;

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::views::{Strided, load};
use crate::infer::operations::branches::choose;
use crate::infer::operations::calls::{Arguments, call_method};
use crate::infer::operations::convert::{as_index, force, present};
use crate::infer::operations::interpreter::{call_python, call_python_with};
use crate::infer::operations::iteration::length_of;
use crate::infer::operations::subscripts::{checked_position, item_of, slice_positions};
use crate::infer::operations::text::elements::borrow;
use crate::infer::operations::text::formatting::Format;
use crate::typed::{Number, Op, Operand, Pure, Word};
use crate::{Element, Layout, Type};

/// A character is looked for in a constant of up to this length by comparing it with each.
const MAX_COMPARED: u64 = 16;

/// Whether it is a string or bytes, once it has been computed.
pub fn is_text(operand: &Operand) -> bool {
    operand.computed_type().is_text()
}

/// Bytes as a read-only array. Anything else is unchanged.
pub fn as_byte_array(operand: Operand) -> Operand {
    if operand.ty == Type::Bytes { Operand { ty: Type::byte_array(), ..operand } } else { operand }
}

/// The view of `length` code points from `start`, which are in range.
fn substring(cx: &mut Context, text: &Operand, start: Word, length: Word) -> Operand {
    let width = text.text_width();
    let offset = cx.builder.mul(start, width);
    let data = match (text.words[1].bits().zip(offset.bits()), length) {
        (_, Word::ZERO) => return Operand::zero(&text.ty),
        (Some((data, offset)), _) => Word::Constant(data.wrapping_add(offset)),
        _ => unit_at(cx, text, offset, DType::UInt8).words[1],
    };
    Operand::new(text.ty.clone(), vec![text.words[0], data, length, width]).within(text)
}

fn unit_at(cx: &mut Context, text: &Operand, offset: Word, dtype: DType) -> Operand {
    let view = Strided { offset, shape: Vec::new(), strides: Vec::new() };
    view.over(cx, text, Element::Number(dtype), Layout::C)
}

/// The code point at a position that is in range, as `int64`.
///
/// Each width has a branch of its own, which is the same throughout a loop over one string. So the
/// addresses in each are linear in the position, and such a loop can run in lanes.
fn code_at(cx: &mut Context, text: &Operand, position: Word) -> Result<Word> {
    let constant = position.bits().and_then(|at| text.constant_codes()?.nth(at as usize));
    if let Some(code) = constant {
        return Ok(Word::int(code.into()));
    } else if let (Word::ZERO, Some(code)) = (position, cx.first_codes.get(&text.words[1])) {
        return Ok(*code);
    }
    let read = |dtype: DType| {
        move |cx: &mut Context| {
            let offset = cx.builder.mul(position, Word::int(dtype.bytes() as i64));
            let view = unit_at(cx, text, offset, dtype);
            let unit = load(cx, &view);
            Ok(cx.builder.pure(Pure::Cast, vec![unit], Type::INT))
        }
    };
    let [is_one, is_two] =
        [1, 2].map(|width| cx.builder.compare(CompareOp::Eq, text.text_width(), Word::int(width)));
    let wide = |cx: &mut Context| choose(cx, is_two, read(DType::UInt16), read(DType::UInt32));
    Ok(choose(cx, is_one, read(DType::UInt8), wide)?.words[0])
}

/// `text[position]`, for a position that is in range. Bytes give a `uint8`, as in Numba.
pub fn text_item(cx: &mut Context, text: &Operand, position: Word) -> Result<Operand> {
    let code = code_at(cx, text, position)?;
    if text.ty == Type::Bytes {
        let byte = Number::real(DType::Int64, code);
        return Ok(cx.builder.cast(byte, DType::UInt8).into());
    }
    let character = substring(cx, text, position, Word::ONE);
    if let data @ Word::Of(..) = character.words[1] {
        cx.first_codes.insert(data, code);
    }
    Ok(character)
}

pub fn text_subscript(cx: &mut Context, text: Operand, index: Operand) -> Result<Operand> {
    let length = text.text_length();
    match &index.ty {
        Type::Slice(_) => {
            let range = slice_positions(cx, &index, length)?;
            let count = length_of(cx, &range)?;
            match range.words[..] {
                [start, _, Word::ONE] => Ok(substring(cx, &text, start, count)),
                _ => {
                    let [start, step] = [range.words[0], range.words[2]];
                    call_method(cx, text, "_stepped", [start, step, count].map(Operand::int))
                }
            }
        }
        _ if text.ty == Type::Bytes && index.array().is_some() => {
            item_of(cx, as_byte_array(text), index)
        }
        _ => {
            let message = if text.ty == Type::Str {
                "string index out of range"
            } else {
                "index out of range"
            };
            let position = checked_position(cx, index, length, message)?;
            text_item(cx, &text, position)
        }
    }
}

/// One of some texts of one type, if they are all constant. They are laid end to end, so that
/// picking one takes two look-ups in tables however many there are.
pub fn pick_constant(cx: &mut Context, texts: &[Operand], position: Word) -> Option<Operand> {
    let (mut all, mut starts, mut lengths) = (Vec::new(), vec![position], vec![position]);
    for text in texts {
        starts.push(Word::int(all.len() as i64));
        all.extend(text.constant_codes()?);
        lengths.push(text.text_length());
    }
    let mut pick = |words: Vec<Word>| match words[1..].iter().all(|word| *word == words[1]) {
        true => words[1],
        false => {
            cx.op(Op::Pick, Vec::from_iter(words.into_iter().map(Operand::int)), Type::INT).words[0]
        }
    };
    let (ty, start, length) = (texts.first()?.ty.clone(), pick(starts), pick(lengths));
    Some(substring(cx, &Operand::text(ty, &all), start, length))
}

/// `ord(text)`.
pub fn ordinal(cx: &mut Context, text: Operand) -> Result<Operand> {
    let text = present(cx, text);
    let text = borrow(cx, text)?;
    if !text.ty.is_text() {
        refuse!(cx, "ord takes a string of one character, not {}", text.ty);
    }
    let is_single = cx.builder.compare(CompareOp::Eq, text.text_length(), Word::ONE);
    let message = "ord() expected a character, but string of length {0} found";
    cx.fail_unless(is_single, ErrorKind::Type, message, &[text.text_length()]);
    code_at(cx, &text, Word::ZERO).map(Operand::int)
}

/// Compares two texts.
pub fn compare_texts(cx: &mut Context, op: CompareOp, a: Operand, b: Operand) -> Result<Operand> {
    let (a, b) = (borrow(cx, a)?, borrow(cx, b)?);
    let is_equality = matches!(op, CompareOp::Eq | CompareOp::Ne);
    let differ = |_: &mut Context| Ok(Operand::bool(op == CompareOp::Ne));
    if a.ty != b.ty && is_equality {
        return differ(cx);
    } else if a.ty != b.ty {
        refuse!(cx, "{} cannot be compared with {}", a.ty, b.ty; "encode or decode one of them");
    } else if let Some((a, b)) = a.constant_codes().zip(b.constant_codes()) {
        return Ok(Operand::bool(cx.builder.compare(op, Word::int(a.cmp(b) as i64), Word::ZERO)));
    }
    let lengths = [a.text_length(), b.text_length()];
    let are = |length| lengths == [length; 2] || (is_equality && lengths.contains(&length));
    let by_codes = |cx: &mut Context| {
        let [left, right] = if are(Word::ZERO) {
            [Word::ZERO; 2]
        } else if are(Word::ONE) {
            [code_at(cx, &a, Word::ZERO)?, code_at(cx, &b, Word::ZERO)?]
        } else {
            let compare = Op::CallRoutine(Routine::CompareTexts);
            [cx.op(compare, [a.clone(), b.clone()], Type::INT).words[0], Word::ZERO]
        };
        Ok(Operand::bool(cx.builder.compare(op, left, right)))
    };
    let are_as_long = cx.builder.compare(CompareOp::Eq, lengths[0], lengths[1]);
    // Equal constants share their memory, so an option that is passed as one needs no call.
    let has_constant = a.constant_codes().is_some() || b.constant_codes().is_some();
    let by_address = |cx: &mut Context| {
        if !is_equality || !has_constant || are(Word::ZERO) || are(Word::ONE) {
            return by_codes(cx);
        }
        let is_same = cx.builder.pure(Pure::Identical, vec![a.clone(), b.clone()], Type::BOOL);
        choose(cx, is_same.words[0], |_| Ok(Operand::bool(op == CompareOp::Eq)), by_codes)
    };
    choose(cx, if is_equality { are_as_long } else { Word::ONE }, by_address, differ)
}

/// `part in text`.
pub fn text_contains(cx: &mut Context, text: Operand, part: Operand) -> Result<Word> {
    let is_alike = text.ty == part.ty;
    match (text.constant_codes().filter(|_| is_alike), part.constant_codes()) {
        (Some(all), Some(part)) => {
            let (all, part) = (Vec::from_iter(all), Vec::from_iter(part));
            Ok((part.is_empty() || all.windows(part.len()).any(|window| window == part)).into())
        }
        (Some(all), _)
            if part.text_length() == Word::ONE
                && text.text_length().bits() <= Some(MAX_COMPARED) =>
        {
            let code = code_at(cx, &part, Word::ZERO)?;
            Ok(all.fold(Word::ZERO, |found, other| {
                let is_this = cx.builder.compare(CompareOp::Eq, code, Word::int(other.into()));
                cx.builder.or(found, is_this)
            }))
        }
        _ => Ok(call_method(cx, text, "__contains__", [part])?.words[0]),
    }
}

/// An operator whose left operand is a text.
pub fn text_operator(
    cx: &mut Context,
    op: Operator,
    left: Operand,
    right: Operand,
) -> Result<Operand> {
    match (op, left.computed_type(), right.computed_type()) {
        (Operator::Add, Type::Str, Type::Str) => {
            let mut format = Format::default();
            [left, right]
                .into_iter()
                .try_for_each(|text| format.push(cx, text, None, Format::default()))?;
            Ok(format.finish())
        }
        (Operator::Add, Type::Bytes, Type::Bytes) => {
            match left.constant_codes().zip(right.constant_codes()) {
                Some((a, b)) => Ok(Operand::text(Type::Bytes, &Vec::from_iter(a.chain(b)))),
                None => {
                    let (left, right) = (force(cx, left)?, force(cx, right)?);
                    call_method(cx, left, "_followed_by", [right])
                }
            }
        }
        (Operator::Mult, _, count) if count.is_number() => {
            let count = as_index(cx, right, "the number of repetitions")?;
            call_method(cx, left, "__mul__", [Operand::int(count)])
        }
        (Operator::Mod, ty, _) => {
            let right = force(cx, right)?;
            match templates::percent(cx, &left, &right)? {
                Some(formatted) => Ok(formatted),
                None => call_python(cx, "operator.mod", &[left, right], &ty),
            }
        }
        (_, Type::Str, other) => {
            refuse!(cx, "{} is not defined for str and {other}", op.symbol(); "use an f-string")
        }
        (_, _, other) => refuse!(cx, "{} is not defined for bytes and {other}", op.symbol();
            "np.frombuffer(data, np.uint8) gives an array"
        ),
    }
}

/// `template.format(arguments...)`. Only a constant template is formatted without the GIL.
pub fn format_method(
    cx: &mut Context,
    template: Operand,
    mut arguments: Arguments,
) -> Result<Operand> {
    if let Some(formatted) = templates::braces(cx, &template, &arguments)? {
        return Ok(formatted);
    }
    arguments.positional.insert(0, template);
    call_python_with(cx, "builtins.str.format", arguments, &Type::Str)
}
