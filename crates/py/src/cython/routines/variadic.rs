//! The `printf` family, for calls that pass floats.
//!
//! On x86-64 a variadic function is told in `al` how many vector registers carry arguments. Neither
//! back end knows of that, so each of these says "up to all eight" and jumps to the real function.

macro_rules! trampolines {
    ($($name:ident)*) => {$(
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            std::arch::naked_asm!("mov al, 8", "jmp {}@PLT", sym libc::$name)
        }
    )*};
}

trampolines!(fprintf printf snprintf sprintf);
