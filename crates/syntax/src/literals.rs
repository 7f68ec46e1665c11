//! The values of number and string tokens.

use std::sync::OnceLock;

use super::Dialect;
use super::ast::{Constant, ExprKind};

type Decoded<T> = Result<T, &'static str>;

static CHARACTER_NAMES: OnceLock<fn(&str) -> Option<char>> = OnceLock::new();

/// Supplies the meaning of `\N{name}`. The interpreter has Unicode's names already, and a second
/// copy would be a large part of the extension.
pub fn set_character_names(lookup: fn(&str) -> Option<char>) {
    CHARACTER_NAMES.get_or_init(|| lookup);
}

pub fn number(text: &str, dialect: Dialect) -> Decoded<ExprKind> {
    const INVALID: &str = "this is not a valid number";
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let is_digit = |c: char| c.is_digit(radix);
    let separates_digits = |(at, _)| {
        (text[..at].ends_with(is_digit) || (radix != 10 && at == 2))
            && text[at + 1..].starts_with(is_digit)
    };
    if !text.match_indices('_').all(separates_digits) {
        return Err(INVALID);
    }
    let text = text.replace('_', "");
    if radix == 10 {
        if let Some(real) = text.strip_suffix(['j', 'J']) {
            return Ok(ExprKind::Constant(Constant::Imaginary(real.parse().or(Err(INVALID))?)));
        }
        if text.contains(['.', 'e', 'E']) {
            return Ok(ExprKind::Constant(Constant::Float(text.parse().or(Err(INVALID))?)));
        }
    }
    let body = if radix == 10 { &text } else { &text[2..] };
    let (digits, suffix) = body.split_at(body.find(|c| !is_digit(c)).unwrap_or(body.len()));
    if digits.is_empty() {
        return Err(INVALID);
    }
    if radix == 10 && digits.starts_with('0') && digits.contains(|c| c != '0') {
        // Cython still reads Python 2's octal.
        return match dialect {
            Dialect::Cython => number(&format!("0o{text}"), dialect),
            Dialect::Python => Err("an integer cannot start with 0: octal is written `0o17`"),
        };
    }
    let value = i128::from_str_radix(digits, radix).ok();
    if suffix.is_empty() {
        return Ok(ExprKind::Constant(value.map_or(Constant::BigInt(text), Constant::Int)));
    }
    let (unsigned, longness) = match suffix.to_ascii_lowercase().as_str() {
        _ if dialect == Dialect::Python => return Err(INVALID),
        "u" => (true, 0),
        "l" => (false, 1),
        "ll" => (false, 2),
        "ul" | "lu" => (true, 1),
        "ull" | "llu" => (true, 2),
        _ => return Err(INVALID),
    };
    let value = value.and_then(|value| u64::try_from(value).ok());
    let value = value.ok_or("this number does not fit in a C integer")?;
    Ok(ExprKind::CInteger { value, unsigned, longness })
}

/// A string or bytes value being put together.
#[derive(Default)]
pub struct Text {
    /// For bytes, one character each. A surrogate is a placeholder here.
    characters: String,
    /// The offset of each placeholder, and its code point.
    surrogates: Vec<(usize, u32)>,
}

impl Text {
    pub fn is_empty(&self) -> bool {
        self.characters.is_empty()
    }

    pub fn push_raw(&mut self, text: &str) {
        self.characters.push_str(text);
    }

    /// Appends `rest` with its escape sequences decoded.
    pub fn push_escaped(&mut self, mut rest: &str, is_bytes: bool) -> Decoded<()> {
        while let Some((plain, escape)) = rest.split_once('\\') {
            self.push_raw(plain);
            let (code, length) = escape_sequence(escape, is_bytes)?;
            if let Some(code) = code {
                let character = char::from_u32(code).unwrap_or_else(|| {
                    self.surrogates.push((self.characters.len(), code));
                    char::REPLACEMENT_CHARACTER
                });
                self.characters.push(character);
            }
            rest = &escape[length..];
        }
        self.push_raw(rest);
        Ok(())
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.characters.chars().map(|character| character as u8).collect()
    }

    pub fn into_string(self) -> Constant {
        if self.surrogates.is_empty() {
            return Constant::Str(self.characters);
        }
        let mut surrogates = self.surrogates.into_iter().peekable();
        let codes = self.characters.char_indices().map(|(offset, character)| {
            surrogates.next_if(|(at, _)| *at == offset).map_or(character.into(), |(_, code)| code)
        });
        Constant::CodePoints(codes.collect())
    }
}

/// The code that the text after a backslash stands for, and how much of that text it takes.
fn escape_sequence(text: &str, is_bytes: bool) -> Decoded<(Option<u32>, usize)> {
    const SIMPLE: &[u8] = b"\\'\"abfnrtv";
    const MEANINGS: &[u8] = b"\\'\"\x07\x08\x0c\n\r\t\x0b";
    let hexadecimal = |count: usize| {
        let digits = text.get(1..=count).filter(|digits| !digits.starts_with('+'));
        let code = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let code = code.filter(|&code| code <= char::MAX.into());
        Ok((Some(code.ok_or("this string has an invalid hexadecimal escape")?), count + 1))
    };
    match text.bytes().next() {
        Some(b'\n') => Ok((None, 1)),
        Some(b'0'..=b'7') => {
            let digits = text.chars().take(3).map_while(|digit| digit.to_digit(8));
            let (code, count) = digits.fold((0, 0), |(code, n), digit| (code * 8 + digit, n + 1));
            Ok((Some(code), count))
        }
        Some(b'x') => hexadecimal(2),
        Some(b'u') if !is_bytes => hexadecimal(4),
        Some(b'U') if !is_bytes => hexadecimal(8),
        Some(b'N') if !is_bytes => {
            let name = text.strip_prefix("N{").and_then(|rest| rest.split_once('}'));
            let found = name.and_then(|(name, _)| Some((CHARACTER_NAMES.get()?(name)?, name)));
            let (character, name) = found.ok_or("this string names an unknown character")?;
            Ok((Some(character.into()), name.len() + 3))
        }
        other => Ok(match SIMPLE.iter().position(|&letter| Some(letter) == other) {
            Some(index) => (Some(MEANINGS[index].into()), 1),
            None => (Some(b'\\'.into()), 0),
        }),
    }
}
