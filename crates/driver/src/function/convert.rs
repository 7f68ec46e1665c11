//! Converts a call's words to the types of a signature that the user gave.

use std::slice;

use hotloop_ir::DType;

use super::{CallFrame, Host, Static, Type, word_count};
use crate::error::bail;
use crate::number::Misfit;
use crate::{Error, Number, Origin, Result};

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
    with_functions(from, to, &[], frame)
}

/// The same, with the words that [`find_functions`] has given for these types.
pub(super) fn with_functions(
    from: &[Type],
    to: &[Type],
    functions: &[u64],
    frame: &mut CallFrame,
) -> Result<()> {
    let words = CallFrame::from_slice(frame);
    frame.clear();
    each(from, to, &mut Given { words: &words, functions }, frame)
}

/// Adds the word of each decorated function among `from` that `to` takes as a `FunctionType`.
pub(super) fn find_functions(
    from: &[Type],
    to: &[Type],
    host: &mut dyn Host,
    found: &mut Vec<u64>,
) -> Result<()> {
    for (from, to) in from.iter().zip(to) {
        match (from, to) {
            (Type::Static(Static::Function(function)), Type::Function(ty)) => {
                let declared = host.definition(*function).map_err(Error::Compile)?.signatures;
                if !declared.is_empty() && declared.iter().all(|it| it.parameters != ty.parameters)
                {
                    bail!(Type, "{} does not have the signature of {to}", host.describe(*function));
                }
                found.push(host.function_value(*function, ty).map_err(Error::Compile)? as u64);
            }
            (Type::Tuple(_, from), Type::Tuple(_, to)) => find_functions(from, to, host, found)?,
            (_, Type::Optional(inner)) => {
                find_functions(slice::from_ref(from), slice::from_ref(inner), host, found)?
            }
            _ => {}
        }
    }
    Ok(())
}

/// What has not been converted yet.
struct Given<'a> {
    words: &'a [u64],
    functions: &'a [u64],
}

fn each(from: &[Type], to: &[Type], given: &mut Given, frame: &mut CallFrame) -> Result<()> {
    from.iter().zip(to).try_for_each(|(from, to)| value(from, to, given, frame))
}

fn value(from: &Type, to: &Type, given: &mut Given, frame: &mut CallFrame) -> Result<()> {
    let mut take = || given.words.split_off(..word_count(from)).unwrap_or_default();
    match (from, to) {
        (Type::Array(_) | Type::Bytes, Type::Array(_)) => frame.extend_from_slice(take()),
        _ if from == to => frame.extend_from_slice(take()),
        (Type::IntEnum(_), Type::Number(_) | Type::Time(_)) => value(&Type::INT, to, given, frame)?,
        (Type::Number(from), Type::Number(to)) => {
            let mut number = number(*from, take());
            // These are the types of Python's integers, which must fit.
            if matches!(from, DType::Int64 | DType::UInt64) {
                number.origin = Origin::Python;
            }
            frame.extend_from_slice(&number_words(number, *to)?[..to.part_count()]);
        }
        (Type::Static(Static::Function(_)), Type::Function(_))
            if let Some(word) = given.functions.split_off_first() =>
        {
            frame.push(*word)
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
