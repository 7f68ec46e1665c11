//! Compares, hashes, finds and replaces. No result depends on the width of a text.

use memchr::memmem;
use smallvec::{SmallVec, smallvec};

use super::{Out, Text, deliver};

/// An odd number whose bits look random: 2⁶⁴ divided by the golden ratio.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Below zero, zero or above zero, as `a` comes before `b`, equals it or comes after it.
pub extern "C" fn compare(a: &Text, b: &Text) -> i64 {
    let are_narrow = a.width() == 1 && b.width() == 1;
    (if are_narrow { a.units().cmp(b.units()) } else { a.codes().cmp(b.codes()) }) as i64
}

fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word) * u128::from(MULTIPLIER);
    product as u64 ^ (product >> 64) as u64
}

/// The code for a hash table. It takes eight code points at a time: their low bytes as one word,
/// and then the rest of each that has more.
pub extern "C" fn hash(text: &Text) -> u64 {
    let mut state = mix(MULTIPLIER, text.len() as u64);
    let pack = |low: u64, byte: u8| low << 8 | u64::from(byte);
    if text.width() == 1 {
        let (groups, rest) = text.units().as_chunks();
        state = groups.iter().fold(state, |state, group| mix(state, u64::from_be_bytes(*group)));
        return if rest.is_empty() {
            state
        } else {
            mix(state, rest.iter().copied().fold(0, pack))
        };
    }
    for start in (0..text.len()).step_by(8) {
        let codes = text.codes_at(start..text.len().min(start + 8));
        state = mix(state, codes.clone().map(|code| code as u8).fold(0, pack));
        state = codes.filter(|code| *code > 0xff).map(u64::from).fold(state, mix);
    }
    state
}

/// Calls `search` with the units of `part` in the width of `text`, unless it cannot occur there.
fn in_width_of<R>(text: &Text, part: &Text, search: impl FnOnce(&[u8]) -> R) -> Option<R> {
    if part.len() > text.len() {
        return None;
    } else if part.width() == text.width() {
        return Some(search(part.units()));
    } else if part.least_width() > text.width() {
        return None;
    }
    let mut units: SmallVec<[u8; 64]> = smallvec![0; part.len() * text.width()];
    part.write_to(&mut units, text.width());
    Some(search(&units))
}

/// Where `part` starts in `text` each time, in bytes, from the left and without overlap.
fn matches<'a>(text: &'a Text, part: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let (units, width, mut from) = (text.units(), text.width(), 0);
    let mut finder = None;
    std::iter::from_fn(move || {
        loop {
            let rest = units.get(from..)?;
            let found = match *part {
                [only] => memchr::memchr(only, rest),
                // Making a finder would take longer than this search.
                _ if rest.len() < 64 => memmem::find(rest, part),
                _ => finder.get_or_insert_with(|| memmem::Finder::new(part)).find(rest),
            };
            let start = from + found?;
            if start & (width - 1) == 0 {
                from = start + part.len().max(width);
                return Some(start);
            }
            from = start + 1;
        }
    })
}

fn last_match(text: &Text, part: &[u8]) -> Option<usize> {
    let mut rest = text.units();
    loop {
        let start = match *part {
            [only] => memchr::memrchr(only, rest),
            _ => memmem::rfind(rest, part),
        }?;
        if start & (text.width() - 1) == 0 {
            return Some(start);
        }
        rest = &rest[..start + part.len() - 1];
    }
}

/// The position of the first or the last occurrence of `part`, or -1.
pub extern "C" fn find(text: &Text, part: &Text, is_backward: bool) -> i64 {
    let search = |part: &[u8]| match (part, is_backward) {
        (_, true) => last_match(text, part),
        ([only], _) => memchr::memchr(*only, text.units()),
        _ => matches(text, part).next(),
    };
    let start = in_width_of(text, part, search).flatten();
    start.map_or(-1, |start| (start >> text.width().ilog2()) as i64)
}

pub extern "C" fn count(text: &Text, part: &Text) -> usize {
    let search = |part: &[u8]| match *part {
        [only] => memchr::memchr_iter(only, text.units()).count(),
        _ => matches(text, part).count(),
    };
    in_width_of(text, part, search).unwrap_or(0)
}

/// A copy of `text` with `new` in place of the first `count` occurrences of `old`, or of all.
pub extern "C" fn replace(
    out: &mut Out<Text>,
    text: &Text,
    old: &Text,
    new: &Text,
    count: usize,
) -> bool {
    let (count, width) = (count.min(self::count(text, old)), text.width().max(new.width()));
    let fill = |mut units: &mut [u8]| {
        let mut append = |piece: &Text| {
            piece.write_to(units.split_off_mut(..piece.len() * width).unwrap_or_default(), width)
        };
        let from = |start: usize, end: usize| Text {
            data: text.data.wrapping_add(start),
            length: (end - start) >> text.width().ilog2(),
            ..*text
        };
        let mut done = 0;
        in_width_of(text, old, |old| {
            for start in matches(text, old).take(count) {
                append(&from(done, start));
                append(new);
                done = start + old.len();
            }
        });
        append(&from(done, text.units().len()));
    };
    let kept = text.len() - count * old.len();
    let length = count.checked_mul(new.len()).and_then(|added| added.checked_add(kept));
    deliver(out, length.and_then(|length| Text::filled(length, width, fill)))
}
