//! Stand-ins for the targets of array statements. If storing to a target could change what is still to
//! be read, compiled code stores to a dense stand-in, and then has that copied back.

#![allow(unsafe_code)]

use std::ops::Range;
use std::{ptr, slice};

use crate::heap::{self, Header};
use crate::schedule::{Parallelism, Scheduler, Speed, Workload};
use crate::{crowding, parallel};

/// A guess at the time of a copy from the second cache.
const NS_PER_BYTE: f32 = 0.04;
/// A shorter copy stays on one thread, as the loop that filled its source has.
const MIN_SHARED_NANOSECONDS: f32 = 20e3;

/// Copies `count` items of `bytes` each, given the address and the stride of each side.
///
/// # Safety
/// The items lie there, and the two sides do not overlap.
unsafe fn copy_items([to, from]: [(usize, isize); 2], count: usize, bytes: usize) {
    let mut target = ptr::with_exposed_provenance_mut::<u8>(to.0);
    let mut source = ptr::with_exposed_provenance::<u8>(from.0);
    let is_dense = to.1 == bytes as isize && from.1 == bytes as isize;
    let (count, bytes) = if is_dense { (1, count * bytes) } else { (count, bytes) };
    for _ in 0..count {
        // SAFETY: the caller's promise.
        unsafe {
            // A constant size makes the copy one move.
            match bytes {
                1 => ptr::copy_nonoverlapping(source, target, 1),
                4 => ptr::copy_nonoverlapping(source, target, 4),
                8 => ptr::copy_nonoverlapping(source, target, 8),
                _ => ptr::copy_nonoverlapping(source, target, bytes),
            }
        }
        (target, source) = (target.wrapping_offset(to.1), source.wrapping_offset(from.1));
    }
}

/// An array, as compiled code describes it: the size of an item, the number of axes, their extents
/// and their strides. There is at least one axis.
struct Geometry<'a> {
    bytes: usize,
    shape: &'a [usize],
    strides: &'a [isize],
}

#[derive(Clone, Copy)]
enum Direction {
    ToStandIn,
    ToTarget,
}

impl Geometry<'_> {
    /// # Safety
    /// The words are those of a geometry, and outlive the result.
    unsafe fn at(words: *const usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let (bytes, axes) = (*words, *words.add(1));
            let shape = slice::from_raw_parts(words.add(2), axes);
            Self { bytes, shape, strides: slice::from_raw_parts(words.add(2 + axes).cast(), axes) }
        }
    }

    fn size(&self) -> usize {
        self.shape.iter().fold(1, |size, extent| size.saturating_mul(*extent))
    }

    /// Whether each axis steps over all those after it, so that no two elements share memory.
    fn is_nested(&self) -> bool {
        let mut axes = self.shape.iter().zip(self.strides).rev().filter(|axis| *axis.0 > 1);
        let span = axes.try_fold(self.bytes, |span, (extent, stride)| {
            (stride.unsigned_abs() >= span).then(|| span + (extent - 1) * stride.unsigned_abs())
        });
        span.is_some()
    }

    /// Copies the elements at these positions in C order.
    ///
    /// # Safety
    /// `target` is the address of such an array, and `dense` that of as many items in a row.
    unsafe fn copy(&self, [target, dense]: [usize; 2], range: Range<usize>, direction: Direction) {
        let (last, bytes) = (self.shape.len() - 1, self.bytes);
        let mut position = range.start;
        while position < range.end {
            let (mut rest, mut offset) = (position, 0);
            for (extent, stride) in self.shape.iter().zip(self.strides).rev() {
                (rest, offset) = (rest / extent, offset + (rest % extent) as isize * stride);
            }
            let count = (self.shape[last] - position % self.shape[last]).min(range.end - position);
            let strided = (target.wrapping_add_signed(offset), self.strides[last]);
            let dense = (dense + position * bytes, bytes as isize);
            let sides = match direction {
                Direction::ToStandIn => [dense, strided],
                Direction::ToTarget => [strided, dense],
            };
            // SAFETY: the caller's promise.
            unsafe { copy_items(sides, count, bytes) };
            position += count;
        }
    }
}

/// A block with room for the elements of `target`, or null. With `is_copy`, it holds them.
///
/// # Safety
/// `geometry` describes the array at `target`.
pub unsafe extern "C" fn create(
    target: *mut u8,
    geometry: *const usize,
    is_copy: bool,
) -> *mut Header {
    // SAFETY: the caller's promise.
    let geometry = unsafe { Geometry::at(geometry) };
    let block = heap::allocate(geometry.size().saturating_mul(geometry.bytes) as i64, false);
    if is_copy && !block.is_null() {
        let addresses = [target.expose_provenance(), block.wrapping_add(1).expose_provenance()];
        // SAFETY: the same, and the block has that room.
        unsafe { geometry.copy(addresses, 0..geometry.size(), Direction::ToStandIn) };
    }
    block
}

/// Copies the elements of a stand-in to its target, with the result of doing so in C order.
///
/// # Safety
/// As for [`create`], and `dense` is the contents of what that has given.
pub unsafe extern "C" fn copy_back(target: *mut u8, dense: *const u8, geometry: *const usize) {
    // SAFETY: the caller's promise.
    let geometry = unsafe { Geometry::at(geometry) };
    let addresses = [target.expose_provenance(), dense.expose_provenance()];
    // SAFETY: the same. Ranges run side by side only if their elements are distinct.
    let copy = |range| unsafe { geometry.copy(addresses, range, Direction::ToTarget) };
    let (size, ns_per_unit) = (geometry.size(), NS_PER_BYTE * geometry.bytes as f32);
    if size as f32 * ns_per_unit < MIN_SHARED_NANOSECONDS
        || !geometry.is_nested()
        || parallel::is_in_loop()
        || crowding::is_crowded()
    {
        return copy(0..size);
    }
    let speed = Speed { ns_per_unit, is_provisional: false };
    let part = |range, _: &mut dyn FnMut() -> bool| {
        copy(range);
        Ok(())
    };
    let mut scheduler = Scheduler::new(Workload::new(size, Parallelism::Automatic), speed);
    // No part fails, and nothing asks it to stop.
    _ = scheduler.finish(&part, &mut || false);
}
