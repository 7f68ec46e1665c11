//! Relocations, and the stubs through which code reaches the C functions that it imports.

use cranelift_codegen::binemit::Reloc;
use object::{Architecture, elf};

pub(crate) const ELF_MACHINE: Architecture = Architecture::X86_64;
pub(crate) const ELF_MACHINE_NUMBER: u16 = elf::EM_X86_64;

/// The largest size of page that a system may have.
pub(crate) const MAX_PAGE: usize = 4096;

/// What fills the gaps in an image: `int3`.
pub(crate) const PADDING: u8 = 0xcc;

/// `jmp [rip + 2]` and padding. The address to jump to follows it.
pub(crate) const STUB: [u8; 8] = [0xff, 0x25, 2, 0, 0, 0, PADDING, PADDING];

/// A call's displacement counts from the end of the instruction, four bytes after its own start.
const CALL_ADDEND: i64 = -4;

/// A reference from one position in an image to another. Each is a 32-bit displacement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relocation {
    Relative,
    Call,
    /// To the word that holds the symbol's address, as in a global offset table.
    Indirect,
}

impl Relocation {
    /// The size of the field that a relocation fills.
    pub const BYTES: u64 = 4;

    pub fn from_elf(kind: u32) -> Option<Self> {
        match kind {
            elf::R_X86_64_PC32 => Some(Self::Relative),
            elf::R_X86_64_PLT32 => Some(Self::Call),
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                Some(Self::Indirect)
            }
            _ => None,
        }
    }

    pub fn from_cranelift(kind: Reloc) -> Option<Self> {
        match kind {
            Reloc::X86PCRel4 => Some(Self::Relative),
            Reloc::X86CallPCRel4 => Some(Self::Call),
            _ => None,
        }
    }

    pub fn is_indirect(self) -> bool {
        self == Self::Indirect
    }

    /// Whether it is a call of the symbol itself, which [`bypass_stub`] can redirect.
    pub fn is_plain_call(self, addend: i64) -> bool {
        self == Self::Call && addend == CALL_ADDEND
    }

    /// Makes the field at `field` refer to `target + addend`, if that is within reach.
    pub fn apply(self, image: &mut [u8], field: usize, target: usize, addend: i64) -> Option<()> {
        let distance = i32::try_from(target as i128 + i128::from(addend) - field as i128).ok()?;
        *image.get_mut(field..)?.first_chunk_mut()? = distance.to_le_bytes();
        Some(())
    }
}

/// Makes the call whose displacement is at `field` go straight to where its stub would jump, if that
/// is within reach. `memory` must lie where it will run.
pub(crate) fn bypass_stub(memory: &mut [u8], field: usize) -> Option<()> {
    let distance = i32::from_le_bytes(*memory.get(field..)?.first_chunk()?);
    let stub = (field + 4).checked_add_signed(distance as isize)?;
    let target = usize::from_le_bytes(*memory.get(stub + STUB.len()..)?.first_chunk()?);
    Relocation::Call.apply(memory, field, target, CALL_ADDEND - memory.as_ptr().addr() as i64)
}
