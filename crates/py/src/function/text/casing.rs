//! `upper`, `lower`, `title` and the like.
//!
//! CPython does not export its full case mappings, in which one character may become three. So they
//! are read once from the methods of `str`, while the first function that needs them is compiled.

use std::sync::OnceLock;

use hotloop_rt::text::{Out, Text, deliver};
use pyo3::prelude::*;
use pyo3::types::PyString;
use smallvec::SmallVec;

use super::properties::{Case, case_of};

const CAPITAL_SIGMA: u32 = 'Σ' as u32;
const FINAL_SIGMA: char = 'ς';

/// Every character that has a case lies below this.
const CASED_LIMIT: u32 = 0x2_0000;

/// The methods of `str` that convert it. `_prelude/text/casing.py` has these numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Conversion {
    Casefold,
    Lower,
    Title,
    Upper,
    Capitalize,
    Swapcase,
}

const CONVERSIONS: [Conversion; 6] = {
    use Conversion::*;
    [Casefold, Lower, Title, Upper, Capitalize, Swapcase]
};

/// The names of the first four, which say what one character becomes.
const MAPPINGS: [&str; 4] = ["casefold", "lower", "title", "upper"];

type Mapped = SmallVec<[u32; 3]>;

struct Tables {
    /// For each code point below [`CASED_LIMIT`], zero or one more than its position in `mappings`.
    positions: Vec<u16>,
    mappings: Vec<[Mapped; 4]>,
    /// The characters that the rule for a final sigma looks past, such as accents, in order.
    ignorable: Vec<u32>,
}

static TABLES: OnceLock<Tables> = OnceLock::new();

/// Asks `lower` whether each character is ignorable, by putting it before a sigma. That is final if
/// the last character before it that is not ignorable has a case.
fn find_ignorable(py: Python<'_>) -> PyResult<Vec<u32>> {
    // The gaps hold ideographs, Hangul syllables and characters for private use.
    let ranges = [0x21..0x3400, 0xa000..0xac00, 0xfb00..CASED_LIMIT, 0xe_0000..0xe_0200];
    let letters = ranges.into_iter().flatten().filter_map(char::from_u32);
    let letters: Vec<_> = letters.map(|it| (it, case_of(it.into(), false).is_some())).collect();
    let probe = |&(letter, is_cased)| [if is_cased { '0' } else { 'A' }, letter, 'Σ', ' '];
    let probes: String = letters.iter().flat_map(probe).collect();
    let lowered: String = PyString::new(py, &probes).call_method0("lower")?.extract()?;
    let answers = letters.iter().zip(lowered.split(' '));
    let ignorable = answers.filter(|((_, is_cased), it)| it.ends_with(FINAL_SIGMA) != *is_cased);
    Ok(ignorable.map(|((letter, _), _)| u32::from(*letter)).collect())
}

/// Readies [`convert_case`] for characters beyond ASCII.
#[pyfunction]
pub fn load_case_tables(py: Python<'_>) -> PyResult<()> {
    let (mut positions, mut mappings) = (vec![0; CASED_LIMIT as usize], Vec::new());
    let names = MAPPINGS.map(|name| PyString::intern(py, name));
    let cased = (0x80..CASED_LIMIT).filter(|code| case_of(*code, false).is_some());
    for letter in cased.filter_map(char::from_u32) {
        let (text, mut row) = (letter.into_pyobject(py)?, <[Mapped; 4]>::default());
        for (mapped, name) in row.iter_mut().zip(&names) {
            mapped.extend(text.call_method0(name)?.extract::<&str>()?.chars().map(u32::from));
        }
        mappings.push(row);
        positions[letter as usize] = mappings.len() as u16;
    }
    _ = TABLES.set(Tables { positions, mappings, ignorable: find_ignorable(py)? });
    Ok(())
}

impl Tables {
    /// Whether the sigma at `position` ends a word.
    fn is_final(&self, text: &Text, position: usize) -> bool {
        let counts = |code: &u32| self.ignorable.binary_search(code).is_err();
        let is_cased = |code: Option<u32>| code.is_some_and(|code| case_of(code, false).is_some());
        is_cased(text.codes_at(0..position).rfind(counts))
            && !is_cased(text.codes_at(position + 1..text.len()).find(counts))
    }

    fn mapped(&self, code: u32, mapping: Conversion) -> Option<&[u32]> {
        let position = usize::from(*self.positions.get(code as usize)?).checked_sub(1)?;
        Some(self.mappings[position].get(mapping as usize)?)
    }
}

impl Conversion {
    /// The mapping for a character of this case. `previous` is the case of the one before, if any.
    #[inline]
    fn mapping(self, case: Option<Case>, previous: Option<Option<Case>>) -> Option<Self> {
        Some(match (self, case?) {
            (Self::Title, _) if previous.flatten().is_some() => Self::Lower,
            (Self::Capitalize, _) if previous.is_some() => Self::Lower,
            (Self::Capitalize, _) => Self::Title,
            (Self::Swapcase, Case::Lower) => Self::Upper,
            (Self::Swapcase, Case::Upper) => Self::Lower,
            (Self::Swapcase, Case::Title) => return None,
            _ => self,
        })
    }

    #[inline]
    fn of_ascii(self, letter: u8) -> u8 {
        match self {
            Self::Title | Self::Upper => letter.to_ascii_uppercase(),
            _ => letter.to_ascii_lowercase(),
        }
    }

    /// Converts the letters of ASCII, and leaves other bytes as they are.
    fn of_bytes(self, bytes: &mut [u8]) {
        match self {
            Self::Casefold | Self::Lower => return bytes.make_ascii_lowercase(),
            Self::Upper => return bytes.make_ascii_uppercase(),
            _ => {}
        }
        let mut previous = None;
        for byte in bytes {
            let case = case_of(u32::from(*byte), true);
            *byte =
                self.mapping(case, previous.replace(case)).map_or(*byte, |it| it.of_ascii(*byte));
        }
    }

    fn of_string(self, text: &Text, tables: &Tables) -> Option<Text> {
        let (mut codes, mut previous) = (SmallVec::<[u32; 64]>::new(), None);
        codes.try_reserve(3 * text.len()).ok()?;
        for (position, code) in text.codes().enumerate() {
            let case = case_of(code, false);
            match self.mapping(case, previous.replace(case)) {
                Some(mapping) if code < 0x80 => codes.push(mapping.of_ascii(code as u8).into()),
                Some(Self::Lower) if code == CAPITAL_SIGMA && tables.is_final(text, position) => {
                    codes.push(FINAL_SIGMA.into())
                }
                mapping => match mapping.and_then(|mapping| tables.mapped(code, mapping)) {
                    Some(mapped) => codes.extend(mapped.iter().copied()),
                    None => codes.push(code),
                },
            }
        }
        Text::from_codes(codes.iter().copied())
    }
}

pub extern "C" fn convert_case(
    out: &mut Out<Text>,
    text: &Text,
    conversion: usize,
    is_bytes: bool,
) -> bool {
    let conversion = CONVERSIONS[conversion % CONVERSIONS.len()];
    if !is_bytes && text.as_ascii().is_none() {
        return deliver(out, TABLES.get().and_then(|tables| conversion.of_string(text, tables)));
    }
    let fill = |units: &mut [u8]| {
        text.write_to(units, 1);
        conversion.of_bytes(units);
    };
    deliver(out, Text::filled(text.len(), 1, fill))
}
