//! The parts of LLVM's text that differ between architectures.

use hotloop_ir::target::{Architecture, Target};

use super::aarch64::Aarch64;
use super::syntax::{Operand, Ty};
use super::writer::Writer;
use super::x86_64::X86_64;

/// What an architecture spells in its own way. Each is implemented in a module named for it.
pub(super) trait Instructions {
    /// The function attributes that select the CPU, its features and its stack probe.
    fn attributes(&self) -> String;

    /// `Expr::ConvertOrLeast` of a scalar float, to `i32` or `i64`.
    fn convert_or_least(&self, out: &mut Writer, float: Operand, to: Ty) -> Operand;

    /// Rounds `float` lanes to the bits of `half` lanes. Needs [`Target::has_half_conversions`].
    fn narrow_to_half(&self, out: &mut Writer, float: Operand) -> Operand;

    /// Looks up each lane of `index` in a table that is held in registers, and returns integers
    /// of `entry_bits` bits. Returns `None`, and writes nothing, if loads are quicker.
    fn lookup_in_registers(
        &self,
        out: &mut Writer,
        entries: &[u64],
        entry_bits: u32,
        index: Operand,
    ) -> Option<Operand>;

    /// Takes each integer that is about to be shifted right or divided, and returns an equal one.
    fn before_right_shift(&self, out: &mut Writer, integer: Operand) -> Operand;
}

pub(super) fn instructions(target: &Target) -> Box<dyn Instructions> {
    match target.architecture {
        Architecture::Aarch64 => Box::new(Aarch64),
        Architecture::X86_64(level) => {
            Box::new(X86_64 { level, vector_bits: 8 * target.vector_bytes })
        }
    }
}
