//! What sort of character a code point is, by the tables of the running interpreter.

use std::ffi::c_int;

use hotloop_rt::text::Text;

// The macros of CPython's public headers, such as `Py_UNICODE_ISALPHA`, expand to these. Each looks
// any number up in constant tables.
unsafe extern "C" {
    safe fn _PyUnicode_IsAlpha(code: u32) -> c_int;
    safe fn _PyUnicode_IsDecimalDigit(code: u32) -> c_int;
    safe fn _PyUnicode_IsDigit(code: u32) -> c_int;
    safe fn _PyUnicode_IsLowercase(code: u32) -> c_int;
    safe fn _PyUnicode_IsNumeric(code: u32) -> c_int;
    safe fn _PyUnicode_IsPrintable(code: u32) -> c_int;
    safe fn _PyUnicode_IsTitlecase(code: u32) -> c_int;
    safe fn _PyUnicode_IsUppercase(code: u32) -> c_int;
    safe fn _PyUnicode_IsWhitespace(code: u32) -> c_int;
    safe fn _PyUnicode_ToDecimalDigit(code: u32) -> c_int;
}

/// What the method `isalnum`, `isalpha` and so on asks. `_prelude/text/properties.py` has these numbers.
#[derive(Clone, Copy)]
enum Property {
    Alnum,
    Alpha,
    Ascii,
    Decimal,
    Digit,
    Lower,
    Numeric,
    Printable,
    Space,
    Title,
    Upper,
}

const PROPERTIES: [Property; 11] = {
    use Property::*;
    [Alnum, Alpha, Ascii, Decimal, Digit, Lower, Numeric, Printable, Space, Title, Upper]
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Lower,
    Title,
    Upper,
}

#[inline]
pub fn case_of(code: u32, is_bytes: bool) -> Option<Case> {
    match code {
        0x41..=0x5a => Some(Case::Upper),
        0x61..=0x7a => Some(Case::Lower),
        _ if code < 0x80 || is_bytes => None,
        _ if _PyUnicode_IsLowercase(code) != 0 => Some(Case::Lower),
        _ if _PyUnicode_IsUppercase(code) != 0 => Some(Case::Upper),
        _ => (_PyUnicode_IsTitlecase(code) != 0).then_some(Case::Title),
    }
}

pub fn is_printable(code: u32) -> bool {
    _PyUnicode_IsPrintable(code) != 0
}

pub fn is_space(code: u32) -> bool {
    _PyUnicode_IsWhitespace(code) != 0
}

pub fn decimal_digit(code: u32) -> Option<u8> {
    u8::try_from(_PyUnicode_ToDecimalDigit(code)).ok()
}

/// Whether each cased character that follows another is lower case, and no other is.
fn is_title(cases: impl Iterator<Item = Option<Case>>) -> bool {
    let (mut follows_cased, mut has_cased) = (false, false);
    for case in cases {
        if case.is_some_and(|case| (case == Case::Lower) != follows_cased) {
            return false;
        }
        follows_cased = case.is_some();
        has_cased |= follows_cased;
    }
    has_cased
}

pub extern "C" fn has_property(text: &Text, property: usize, is_bytes: bool) -> bool {
    let cases = text.codes().map(|code| case_of(code, is_bytes));
    let is_only =
        |case| cases.clone().flatten().try_fold(false, |_, it| (it == case).then_some(true));
    // Whether there are some characters, and each passes the test for ASCII or one of the others.
    let all = |ascii: fn(&u8) -> bool, others: &[extern "C" fn(u32) -> c_int]| {
        let passes = |code: u32| match code {
            ..0x80 => ascii(&(code as u8)),
            _ => !is_bytes && others.iter().any(|test| test(code) != 0),
        };
        !text.is_empty() && text.codes().all(passes)
    };
    match PROPERTIES[property % PROPERTIES.len()] {
        Property::Alnum => all(
            u8::is_ascii_alphanumeric,
            &[_PyUnicode_IsAlpha, _PyUnicode_IsDigit, _PyUnicode_IsNumeric],
        ),
        Property::Alpha => all(u8::is_ascii_alphabetic, &[_PyUnicode_IsAlpha]),
        Property::Ascii => text.as_ascii().is_some() || text.codes().all(|code| code < 0x80),
        Property::Decimal => all(u8::is_ascii_digit, &[_PyUnicode_IsDecimalDigit]),
        Property::Digit => all(u8::is_ascii_digit, &[_PyUnicode_IsDigit]),
        Property::Lower => is_only(Case::Lower) == Some(true),
        Property::Numeric => all(u8::is_ascii_digit, &[_PyUnicode_IsNumeric]),
        Property::Printable => text.codes().all(is_printable),
        Property::Space if is_bytes => all(|byte| matches!(byte, 9..=13 | b' '), &[]),
        Property::Space => all(|byte| matches!(byte, 9..=13 | 28..=32), &[_PyUnicode_IsWhitespace]),
        Property::Title => is_title(cases),
        Property::Upper => is_only(Case::Upper) == Some(true),
    }
}
