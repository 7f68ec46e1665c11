//! Makes texts of the pieces of others, and moves them to and from the elements of arrays.

use std::slice;

use super::{Out, Text, deliver, write_units};

/// A text that starts with `first`, and that [`copy_into`] completes.
///
/// # Safety
/// `length` is at least that of `first`, and the rest is written before anything reads it.
pub unsafe extern "C" fn extend(
    out: &mut Out<Text>,
    first: &Text,
    length: usize,
    width: usize,
) -> bool {
    deliver(out, if length == 0 { Some(Text::default()) } else { first.extended(length, width) })
}

/// # Safety
/// `target` is from [`extend`] and at least as wide as `source`. That fits at `position`, in the
/// part that is yet to be written.
pub unsafe extern "C" fn copy_into(target: &Text, position: usize, source: &Text) {
    let start = target.data.cast_mut().wrapping_add(position * target.width);
    // SAFETY: the caller's promise.
    unsafe { source.copy_to(start, target.width) }
}

pub extern "C" fn repeat(out: &mut Out<Text>, text: &Text, count: usize) -> bool {
    let fill = |units: &mut [u8]| {
        let mut done = text.units().len();
        text.write_to(units, text.width());
        while done < units.len() {
            let step = done.min(units.len() - done);
            units.copy_within(..step, done);
            done += step;
        }
    };
    let length = text.len().checked_mul(count);
    deliver(out, length.and_then(|length| Text::filled(length, text.width(), fill)))
}

/// A copy of every `step`th code point, from the first, or from the last if `step` is negative.
pub extern "C" fn every_nth(out: &mut Out<Text>, text: &Text, step: isize) -> bool {
    let distance = step.unsigned_abs().max(1);
    let copy = match step {
        1 if text.width() == 1 => Text::from_bytes(text.units()),
        1 => Text::from_codes(text.codes()),
        0.. => Text::from_codes(text.codes_at((0..text.len()).step_by(distance))),
        _ => Text::from_codes(text.codes_at((0..text.len()).rev().step_by(distance))),
    };
    deliver(out, copy)
}

pub extern "C" fn character(out: &mut Out<Text>, code: u32) -> bool {
    deliver(out, Text::from_codes([code].into_iter()))
}

/// The length of an array's element without the zeros that pad it.
pub extern "C" fn unpadded_length(element: &Text) -> usize {
    element.codes().rposition(|code| code != 0).map_or(0, |last| last + 1)
}

/// Writes an array's element of `length` code points: `source`, cut short or padded with zeros.
///
/// # Safety
/// `element` is writable and has that room. `width` holds each code point of `source`, which
/// overlaps the element only if it has the same width.
pub unsafe extern "C" fn store_padded(
    element: *mut u8,
    source: &Text,
    length: usize,
    width: usize,
) {
    let kept = source.len().min(length) * width;
    // SAFETY: the caller's promise.
    unsafe {
        match kept {
            0 => {}
            _ if source.width == width => element.copy_from(source.data, kept),
            _ => write_units(slice::from_raw_parts_mut(element, kept), width, source.codes()),
        }
        element.add(kept).write_bytes(0, length * width - kept);
    }
}
