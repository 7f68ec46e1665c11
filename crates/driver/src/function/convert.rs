//! Converts a call's words to the types of a signature that the user gave.

use hotloop_ir::DType;

use super::{CallFrame, Type, word_count};
use crate::error::bail;
use crate::number::Misfit;
use crate::{Number, Origin, Result};

/// The number that `words` hold.
pub fn number(dtype: DType, words: &[u64]) -> Number {
    let (size, mut bytes) = (dtype.part().bytes() as usize, [0; 16]);
    for (part, word) in bytes.chunks_mut(size).zip(&words[..dtype.part_count()]) {
        part.copy_from_slice(&word.to_le_bytes()[..size]);
    }
    Number::from_element(dtype, &bytes)
}

/// The words of `number` as a `dtype`, of which the second matters only if that is complex.
pub fn number_words(number: Number, dtype: DType) -> Result<[u64; 2]> {
    match number.to_parts(dtype) {
        Ok(parts) => Ok(parts),
        Err(Misfit::OutOfRange) => bail!(Overflow, "{number} is out of bounds for {dtype}"),
        Err(Misfit::NotANumber) => bail!(Value, "cannot convert {number} to {dtype}"),
        Err(Misfit::Complex | Misfit::Fraction) => {
            bail!(Type, "cannot convert {number} to {dtype}")
        }
    }
}

/// Replaces values of the types `from` with the same values in the types `to`.
pub fn convert(from: &[Type], to: &[Type], frame: &mut CallFrame) -> Result<()> {
    let given = CallFrame::from_slice(frame);
    frame.clear();
    each(from, to, &mut &given[..], frame)
}

fn each(from: &[Type], to: &[Type], given: &mut &[u64], frame: &mut CallFrame) -> Result<()> {
    from.iter().zip(to).try_for_each(|(from, to)| value(from, to, given, frame))
}

fn value(from: &Type, to: &Type, given: &mut &[u64], frame: &mut CallFrame) -> Result<()> {
    let mut take = || given.split_off(..word_count(from)).unwrap_or_default();
    match (from, to) {
        (Type::Array(_) | Type::Bytes, Type::Array(_)) => frame.extend_from_slice(take()),
        _ if from == to => frame.extend_from_slice(take()),
        (Type::Number(from), Type::Number(to)) => {
            let mut number = number(*from, take());
            // These are the types of Python's integers, which must fit.
            if matches!(from, DType::Int64 | DType::UInt64) {
                number.origin = Origin::Python;
            }
            frame.extend_from_slice(&number_words(number, *to)?[..to.part_count()]);
        }
        (Type::None, Type::Optional(_)) => frame.resize(frame.len() + word_count(to), 0),
        (_, Type::Optional(inner)) => {
            frame.push(1);
            value(from, inner, given, frame)?;
        }
        (Type::Tuple(_, from), Type::Tuple(_, to)) if from.len() == to.len() => {
            each(from, to, given, frame)?
        }
        _ => bail!(Type, "an argument of type {from} cannot be passed as {to}"),
    }
    Ok(())
}
