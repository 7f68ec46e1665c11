//! The passes must not change what a program does. The interpreter says what that is.

mod harness;
mod programs;
mod random;
mod serial;
mod shape;
