//! The strings and bytes of compiled Python functions.
//!
//! Both are a [`Text`]: a view of code points, which all take one, two or four bytes. A slice has
//! the width of the string that it is cut from, so equal strings may differ in width. Lone
//! surrogates are code points like any other, as in Python.
//!
//! A routine takes each text by reference. One that makes a text writes it through its first
//! parameter, with one reference to its owner, and returns false if there is no room.
//!
//! | Module | Job |
//! |---|---|
//! | `search` | Compares, hashes, finds and replaces. |
//! | `build` | Makes texts of the pieces of others, and reads and writes the elements of arrays. |
//! | `codecs` | Encodes and decodes UTF-8, Latin-1 and ASCII. |
//! | `format` | Python's `format` of numbers and strings. |

#![allow(unsafe_code)]

pub mod build;
pub mod codecs;
pub mod format;
pub mod search;

use std::iter::Map;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

use crate::heap::Block;

/// A short text gets room for this many bytes, so that a little can be appended in place.
const MIN_CAPACITY: usize = 24;

/// Every text of one character below 256 is a view of this.
static LATIN_1: [u8; 256] = {
    let (mut table, mut code) = ([0; 256], 0);
    while code < table.len() {
        table[code] = code as u8;
        code += 1;
    }
    table
};

/// The four words of a string or of bytes. `data` leads to `length` code points of `width` bytes,
/// which do not change while the text is in use. With every word zero, it is empty.
#[repr(C)]
pub struct Text {
    /// The heap block that holds the code points, or null if they outlive the call.
    owner: u64,
    data: *const u8,
    length: usize,
    width: usize,
}

/// Where a routine writes its result.
pub type Out<T> = MaybeUninit<T>;

/// A result that may be `None`, as compiled code lays it out.
#[repr(C)]
pub struct Optional<T> {
    is_some: u64,
    value: T,
}

impl<T: Default> From<Option<T>> for Optional<T> {
    fn from(value: Option<T>) -> Self {
        Self { is_some: value.is_some().into(), value: value.unwrap_or_default() }
    }
}

/// Writes a routine's result, unless there was no room for it, and says which.
pub fn deliver<T>(out: &mut Out<T>, result: Option<impl Into<T>>) -> bool {
    result.map(|result| out.write(result.into())).is_some()
}

/// The fewest bytes that hold a code point.
pub fn width_of(code: u32) -> usize {
    match code {
        ..0x100 => 1,
        0x100..0x1_0000 => 2,
        _ => 4,
    }
}

/// Fills `units` with code points that fit in `width` bytes.
#[inline]
fn write_units(units: &mut [u8], width: usize, codes: impl Iterator<Item = u32>) {
    match width {
        1 => units.iter_mut().zip(codes).for_each(|(unit, code)| *unit = code as u8),
        2 => (units.as_chunks_mut().0.iter_mut().zip(codes))
            .for_each(|(unit, code)| *unit = (code as u16).to_le_bytes()),
        _ => (units.as_chunks_mut().0.iter_mut().zip(codes))
            .for_each(|(unit, code)| *unit = code.to_le_bytes()),
    }
}

impl Default for Text {
    fn default() -> Self {
        Self { owner: 0, data: ptr::null(), length: 0, width: 0 }
    }
}

impl Text {
    /// # Safety
    /// `words` are a string or bytes of compiled code, which lives as long as the result is used.
    pub unsafe fn from_words(words: &[u64]) -> Self {
        let data = ptr::with_exposed_provenance(words[1] as usize);
        Self { owner: words[0], data, length: words[2] as usize, width: words[3] as usize }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The bytes that each code point takes.
    pub fn width(&self) -> usize {
        self.width.max(1)
    }

    /// The code points as they lie in memory.
    #[inline]
    pub fn units(&self) -> &[u8] {
        match self.length {
            0 => &[],
            // SAFETY: the type's invariant.
            length => unsafe { slice::from_raw_parts(self.data, length * self.width) },
        }
    }

    /// The code points at some positions, which are in range.
    #[inline]
    pub fn codes_at<I: Iterator<Item = usize>>(
        &self,
        positions: I,
    ) -> Map<I, impl Fn(usize) -> u32 + Copy> {
        let (units, width) = (self.units(), self.width);
        let code = move |at: usize| match width {
            1 => units[at].into(),
            2 => u16::from_le_bytes(units.as_chunks().0[at]).into(),
            _ => u32::from_le_bytes(units.as_chunks().0[at]),
        };
        positions.map(code)
    }

    #[inline]
    pub fn codes(&self) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator + Clone {
        self.codes_at(0..self.length)
    }

    /// Its characters, if it has one byte for each and all are ASCII.
    pub fn as_ascii(&self) -> Option<&[u8]> {
        Some(self.units()).filter(|units| self.width() == 1 && units.is_ascii())
    }

    /// The fewest bytes that hold each of its code points.
    pub fn least_width(&self) -> usize {
        if self.width() == 1 { 1 } else { width_of(self.codes().fold(0, |all, code| all | code)) }
    }

    /// Writes its code points to `units` in a width that holds them all.
    #[inline]
    pub fn write_to(&self, units: &mut [u8], width: usize) {
        match (self.units(), self.width() == width) {
            ([only], true) => units[0] = *only,
            (own, true) => units[..own.len()].copy_from_slice(own),
            _ => write_units(units, width, self.codes()),
        }
    }

    /// A new text, whose units `fill` writes. `None` if there is no room, here and below.
    pub fn filled(length: usize, width: usize, fill: impl FnOnce(&mut [u8])) -> Option<Self> {
        if length == 0 {
            return Some(Self::default());
        } else if length == 1 && width == 1 {
            let mut unit = [0];
            fill(&mut unit);
            return Some(Self { owner: 0, data: &LATIN_1[usize::from(unit[0])], length, width });
        }
        let text = Self::blank(length, width, 0)?;
        // SAFETY: the new block has room for these bytes, and nothing else refers to it.
        unsafe {
            text.data.cast_mut().write_bytes(0, length * width);
            fill(slice::from_raw_parts_mut(text.data.cast_mut(), length * width));
        }
        Some(text)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::filled(bytes.len(), 1, |units| units.copy_from_slice(bytes))
    }

    /// A new text in the least width that holds it.
    pub fn from_codes(codes: impl Iterator<Item = u32> + Clone) -> Option<Self> {
        let (length, all) =
            codes.clone().fold((0, 0), |(count, all), code| (count + 1, all | code));
        Self::filled(length, width_of(all), |units| write_units(units, width_of(all), codes))
    }

    /// A new text whose code points are yet to be written, with `spare` bytes of room after them.
    ///
    /// Its block starts with the number of bytes that texts have taken of the rest.
    fn blank(length: usize, width: usize, spare: usize) -> Option<Self> {
        let bytes = length.checked_mul(width)?;
        let capacity = bytes.checked_add(spare)?.max(MIN_CAPACITY);
        let block = Block::text(capacity.checked_add(size_of::<AtomicUsize>())?)?;
        let taken = block.contents().cast::<AtomicUsize>();
        // SAFETY: the block is new, and has room for the count.
        unsafe { taken.write(AtomicUsize::new(bytes)) };
        Some(Self { owner: block.into_word(), data: taken.wrapping_add(1).cast(), length, width })
    }

    /// A text of `length` code points that starts with this one. The rest is yet to be written.
    ///
    /// If no other text goes on from the end of this one, the result takes the room that follows
    /// in the same block. So `s += c` in a loop takes linear time.
    fn extended(&self, length: usize, width: usize) -> Option<Self> {
        let (width, mut spare) = (width.max(self.width()), 0);
        // SAFETY: the owner of a live text is null or alive.
        if let Some((start, capacity)) = unsafe { Block::text_contents(self.owner) } {
            // SAFETY: such a block is made by `blank`, and lives as long as this text.
            let taken = unsafe { &*start.cast::<AtomicUsize>() };
            let offset = self.data.addr() - start.addr() - size_of::<AtomicUsize>();
            let (end, new_end) =
                (offset + self.units().len(), length.checked_mul(width)?.checked_add(offset)?);
            let fits = width == self.width && new_end <= capacity - size_of::<AtomicUsize>();
            if fits && taken.compare_exchange(end, new_end, Relaxed, Relaxed).is_ok() {
                // SAFETY: the owner is alive.
                let owner = unsafe { Block::share(self.owner) }?.into_word();
                return Some(Self { owner, data: self.data, length, width });
            } else if taken.load(Relaxed) == end {
                spare = self.units().len() / 2;
            }
        }
        let text = Self::blank(length, width, spare)?;
        // SAFETY: the new text is at least as long and as wide, and nothing else refers to it.
        unsafe { self.copy_to(text.data.cast_mut(), width) };
        Some(text)
    }

    /// # Safety
    /// `target` has room for the code points in `width` bytes each, and nothing reads it meanwhile.
    #[inline]
    unsafe fn copy_to(&self, target: *mut u8, width: usize) {
        if !self.is_empty() {
            // SAFETY: the caller's promise.
            self.write_to(unsafe { slice::from_raw_parts_mut(target, self.length * width) }, width);
        }
    }
}
