//! Strings and bytes as operands, and the constants among them.

use std::sync::Arc;

use super::{Operand, Word};
use crate::{Type, literals};

impl Operand {
    /// A constant `str`, or `bytes`, of these code points.
    pub fn text(ty: Type, codes: &[u32]) -> Self {
        let width = match codes.iter().max() {
            None => return Self::zero(&ty),
            Some(..0x100) => 1,
            Some(..0x1_0000) => 2,
            Some(_) => 4,
        };
        let units = codes.iter().flat_map(|code| code.to_le_bytes().into_iter().take(width));
        let words =
            [0, literals::address_of(&Vec::from_iter(units)), codes.len() as u64, width as u64];
        Self { is_stable: true, ..Self::new(ty, words.map(Word::Constant).into()) }
    }

    pub fn string(text: &str) -> Self {
        Self::text(Type::Str, &Vec::from_iter(text.chars().map(u32::from)))
    }

    /// The number of code points in a string or in bytes.
    pub fn text_length(&self) -> Word {
        self.words[2]
    }

    /// The bytes that each of those takes. It may be zero if there are none.
    pub fn text_width(&self) -> Word {
        if self.ty == Type::Bytes { Word::ONE } else { self.words[3] }
    }

    /// The code points of a string or of bytes, if they are known.
    pub fn constant_codes(&self) -> Option<impl Iterator<Item = u32> + Clone + use<>> {
        let length = self.words.get(2).filter(|_| self.ty.is_text())?.bits()? as usize;
        let (units, width) = match length {
            0 => (&[][..], 1),
            _ => (literals::bytes_from(self.words[1].bits()?)?, self.text_width().bits()? as usize),
        };
        let code = |unit: &[u8]| unit.iter().rfold(0, |code, byte| code << 8 | u32::from(*byte));
        Some(units.chunks_exact(width.max(1)).take(length).map(code))
    }

    /// A constant string, unless it has a lone surrogate.
    pub fn constant_text(&self) -> Option<Arc<str>> {
        let letters = self.constant_codes().filter(|_| self.ty == Type::Str)?.map(char::from_u32);
        letters.collect::<Option<String>>().map(Arc::from)
    }
}
