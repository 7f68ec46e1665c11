//! Sees through a function that only jumps to another.

#![allow(unsafe_code)]

use std::ops::Range;

/// `endbr64`, which marks a target of indirect jumps and does nothing else.
const LANDING: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
/// `jmp rel32` and `jmp [rip + rel32]`.
const DIRECT: [u8; 1] = [0xe9];
const INDIRECT: [u8; 2] = [0xff, 0x25];

/// The function that a call of `address` ends up in, if it does nothing before.
///
/// An indirect jump is followed only if its word lies among `constants`. Any other may go through a
/// variable of the program.
///
/// # Safety
///
/// `address` must be the start of a function that stays loaded.
pub unsafe fn after_jumps(address: usize, constants: &Range<usize>) -> usize {
    // SAFETY: each byte is read only if those before it show that its instruction goes on.
    let after = |at: usize, code: &[u8]| unsafe {
        let matches = (at..).zip(code).all(|(at, byte)| (at as *const u8).read() == *byte);
        matches.then_some(at + code.len())
    };
    // SAFETY: the instruction ends with this displacement.
    let target = |field: usize| unsafe {
        (field + 4).wrapping_add_signed((field as *const i32).read_unaligned() as isize)
    };
    let start = |function: usize| after(function, &LANDING).unwrap_or(function);
    let direct = after(start(address), &DIRECT).map_or(address, target);
    match after(start(direct), &INDIRECT).map(target) {
        // SAFETY: the jump reads this word.
        Some(word) if constants.contains(&word) => unsafe { (word as *const usize).read() },
        _ => direct,
    }
}
