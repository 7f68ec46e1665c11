//! The `printf` family, for calls that pass floats.
//!
//! On x86-64 a variadic function is told in `al` how many vector registers carry arguments. Neither
//! back end knows of that, so each of these says "up to all eight" and jumps to the real function.
//! On Arm such a call is like any other, so they only jump.

macro_rules! trampolines {
    ($($name:ident)*) => {
        $(
        /// # Safety
        /// It is called with the arguments that C's function of this name needs.
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("mov al, 8", "jmp {}@PLT", sym libc::$name);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("b {}", sym libc::$name);
        })*

        /// These have no one signature, so code calls them by address and not as routines.
        pub fn address(symbol: &str) -> Option<usize> {
            match symbol {
                $(concat!("hotloop_cython_", stringify!($name)) => {
                    Some(($name as *const ()).expose_provenance())
                })*
                _ => None,
            }
        }
    };
}

trampolines!(fprintf printf snprintf sprintf);
