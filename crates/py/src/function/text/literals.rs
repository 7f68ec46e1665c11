//! Python's literals as text: `repr` of a string or of bytes, and `int` and `float` of one.

use hotloop_rt::text::{Optional, Out, Text, deliver};
use smallvec::SmallVec;

use super::properties::{decimal_digit, is_printable, is_space};

type Ascii = SmallVec<[u8; 64]>;

/// A character as it stands between the quotes of a literal.
fn escaped(code: u32, quote: char, is_ascii: bool) -> impl Iterator<Item = u32> + Clone {
    let (letter, digits) = match char::from_u32(code) {
        Some(special) if special == quote || special == '\\' => (Some(special), 0),
        Some('\t') => (Some('t'), 0),
        Some('\n') => (Some('n'), 0),
        Some('\r') => (Some('r'), 0),
        Some(' '..='~') => (None, 0),
        _ if !is_ascii && is_printable(code) => (None, 0),
        _ if code < 0x100 => (Some('x'), 2),
        _ if code < 0x1_0000 => (Some('u'), 4),
        _ => (Some('U'), 8),
    };
    let head = letter.map_or([Some(code), None], |it| ['\\', it].map(|it| Some(u32::from(it))));
    let digit = move |at: u32| char::from_digit(code >> (4 * at) & 0xf, 16).map(u32::from);
    head.into_iter().flatten().chain((0..digits).rev().filter_map(digit))
}

/// `repr`, or with `is_ascii` the builtin `ascii`, without the `b` of bytes.
pub extern "C" fn quoted(out: &mut Out<Text>, text: &Text, is_ascii: bool) -> bool {
    let has = |quote: char| text.codes().any(|code| code == u32::from(quote));
    let quote = if has('\'') && !has('"') { '"' } else { '\'' };
    let inside = text.codes().flat_map(|code| escaped(code, quote, is_ascii));
    deliver(out, Text::from_codes([quote.into()].into_iter().chain(inside).chain([quote.into()])))
}

/// A numeral in ASCII, in lower case and without the space around it.
fn normalised(text: &Text, is_bytes: bool) -> Option<Ascii> {
    let letter = |code: u32| match code {
        9..=13 => Some(b' '),
        ..0x80 => Some((code as u8).to_ascii_lowercase()),
        _ if is_bytes => None,
        _ if is_space(code) => Some(b' '),
        _ => Some(b'0' + decimal_digit(code)?),
    };
    Some(Ascii::from_slice(text.codes().map(letter).collect::<Option<Ascii>>()?.trim_ascii()))
}

/// `numeral` without its underscores, if each stands between two digits.
fn without_underscores(numeral: &[u8], is_digit: fn(&u8) -> bool) -> Option<Ascii> {
    let is_misplaced = |(at, letter): (usize, &u8)| {
        let neighbours = [at.wrapping_sub(1), at + 1].map(|at| numeral.get(at));
        *letter == b'_' && !neighbours.iter().all(|it| it.is_some_and(is_digit))
    };
    let is_valid = !numeral.iter().enumerate().any(is_misplaced);
    is_valid.then(|| numeral.iter().copied().filter(|letter| *letter != b'_').collect())
}

/// `None` unless the numeral is valid. A value beyond 2⁶⁴ comes out as some other such value.
fn integer_value(numeral: &[u8], base: u32) -> Option<i128> {
    let (sign, unsigned) = match numeral {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    let (radix, digits) = match (unsigned, base) {
        ([b'0', b'b', b'_', rest @ ..] | [b'0', b'b', rest @ ..], 0 | 2) => (2, rest),
        ([b'0', b'o', b'_', rest @ ..] | [b'0', b'o', rest @ ..], 0 | 8) => (8, rest),
        ([b'0', b'x', b'_', rest @ ..] | [b'0', b'x', rest @ ..], 0 | 16) => (16, rest),
        // A literal starts with a zero only if it has no other digit.
        ([b'0', ..], 0) => (1, unsigned),
        (_, 0) => (10, unsigned),
        _ => (base, unsigned),
    };
    let digits = without_underscores(digits, u8::is_ascii_alphanumeric)?;
    let append = |value: i128, letter: &u8| {
        let digit = char::from(*letter).to_digit(36).filter(|digit| *digit < radix)?;
        Some((value * i128::from(radix) + i128::from(digit)).min(1 << 64))
    };
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty()).map(|value| sign * value)
}

/// Gives the value, and 1 if that is too large for an `int64`.
pub extern "C" fn parse_integer(
    out: &mut Out<Optional<[i64; 2]>>,
    text: &Text,
    base: u32,
    is_bytes: bool,
) {
    let value = normalised(text, is_bytes).and_then(|numeral| integer_value(&numeral, base));
    out.write(value.map(|value| [value as i64, i64::try_from(value).is_err().into()]).into());
}

pub extern "C" fn parse_float(out: &mut Out<Optional<f64>>, text: &Text, is_bytes: bool) {
    let numeral = normalised(text, is_bytes);
    let numeral = numeral.and_then(|numeral| without_underscores(&numeral, u8::is_ascii_digit));
    out.write(numeral.and_then(|numeral| str::from_utf8(&numeral).ok()?.parse().ok()).into());
}
