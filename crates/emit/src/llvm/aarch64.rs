//! The attributes and intrinsics of 64-bit Arm.

use super::architecture::Instructions;
use super::syntax::{Element, Operand, Ty};
use super::writer::Writer;

pub(super) struct Aarch64;

impl Instructions for Aarch64 {
    /// The optimiser puts the host's name in place of `generic`.
    fn attributes(&self) -> String {
        "\"tune-cpu\"=\"generic\" \"target-features\"=\"+neon\" \"probe-stack\"=\"inline-asm\""
            .into()
    }

    /// Arm's instruction saturates, which is right only below the least integer.
    fn convert_or_least(&self, out: &mut Writer, float: Operand, to: Ty) -> Operand {
        let least = 1u64 << (to.bits() - 1);
        let limit = match float.ty.element {
            Element::Double => (least as f64).to_bits(),
            _ => (least as f32).to_bits().into(),
        };
        let is_below = out.compare_with("fcmp olt", float, limit);
        let name = format!("fptosi.sat.{}.{}", to.suffix(), float.ty.suffix());
        let saturated = out.intrinsic(&name, to, &[float]);
        out.select(is_below, saturated, Operand::constant(to, least))
    }

    fn narrow_to_half(&self, out: &mut Writer, float: Operand) -> Operand {
        out.piecewise(float, 4, |out, piece| {
            out.intrinsic("aarch64.neon.vcvtfp2hf", piece.ty.with_int(16), &[piece])
        })
    }

    fn lookup_in_registers(
        &self,
        _: &mut Writer,
        _: &[u64],
        _: u32,
        _: Operand,
    ) -> Option<Operand> {
        None
    }

    fn before_right_shift(&self, _: &mut Writer, integer: Operand) -> Operand {
        integer
    }
}
