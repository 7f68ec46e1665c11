//! A thread's floating-point mode: the register FPCR.
//!
//! Loading a library built with `-ffast-math` can set flush-to-zero on the loading thread alone.
//! Workers copy the caller's mode, so that a result does not depend on which thread computed it.

#![allow(unsafe_code)]

use std::arch::asm;

/// Rounding direction, flush-to-zero, default NaNs and the exception masks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatMode(u64);

impl FloatMode {
    #[inline]
    pub fn current() -> Self {
        let register;
        // SAFETY: this only reads the register.
        unsafe {
            asm!("mrs {}, fpcr", out(reg) register, options(nomem, nostack, preserves_flags))
        };
        Self(register)
    }

    /// Makes this the mode of the calling thread.
    #[inline]
    pub fn adopt(self) {
        if self != Self::current() {
            // SAFETY: the value was read from FPCR, so it sets no reserved bit. The code that runs
            // under it would otherwise have run under it on the thread that it was read from.
            unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack)) };
        }
    }
}
