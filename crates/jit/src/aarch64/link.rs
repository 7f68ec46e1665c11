//! Relocations, and the stubs through which code reaches the C functions that it imports.

use cranelift_codegen::binemit::Reloc;
use object::{Architecture, elf};

pub(crate) const ELF_MACHINE: Architecture = Architecture::Aarch64;
pub(crate) const ELF_MACHINE_NUMBER: u16 = elf::EM_AARCH64;

/// The largest size of page that a system may have.
pub(crate) const MAX_PAGE: usize = 64 << 10;

/// What fills the gaps in an image: four of these are `udf`.
pub(crate) const PADDING: u8 = 0;

/// `ldr x16, 8` and `br x16`. The address to jump to follows them.
pub(crate) const STUB: [u8; 8] = [0x50, 0x00, 0x00, 0x58, 0x00, 0x02, 0x1f, 0xd6];

/// An address takes two instructions: one finds its block of 4 KiB, and one adds the low bits.
const LOW_BITS: u32 = 12;
/// The width of a call's distance, which counts instructions.
const CALL_BITS: u32 = 26;

/// A reference from one position in an image to another. Each lies in four bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Relocation {
    field: Field,
    /// It is to the word that holds the symbol's address, as in a global offset table.
    is_indirect: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    /// A plain distance, in data.
    Relative,
    Call,
    /// The distance in blocks, in an `adrp`.
    Block,
    /// The low bits, in an addition or an access of 2 to this power bytes.
    Low(u32),
}

impl Relocation {
    /// The size of the field that a relocation fills.
    pub const BYTES: u64 = 4;

    const CALL: Self = Self::direct(Field::Call);

    const fn direct(field: Field) -> Self {
        Self { field, is_indirect: false }
    }

    pub fn from_elf(kind: u32) -> Option<Self> {
        let indirect = |field| Some(Self { field, is_indirect: true });
        Some(Self::direct(match kind {
            elf::R_AARCH64_PREL32 => Field::Relative,
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => Field::Call,
            elf::R_AARCH64_ADR_PREL_PG_HI21 => Field::Block,
            elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => Field::Low(0),
            elf::R_AARCH64_LDST16_ABS_LO12_NC => Field::Low(1),
            elf::R_AARCH64_LDST32_ABS_LO12_NC => Field::Low(2),
            elf::R_AARCH64_LDST64_ABS_LO12_NC => Field::Low(3),
            elf::R_AARCH64_LDST128_ABS_LO12_NC => Field::Low(4),
            elf::R_AARCH64_ADR_GOT_PAGE => return indirect(Field::Block),
            elf::R_AARCH64_LD64_GOT_LO12_NC => return indirect(Field::Low(3)),
            _ => return None,
        }))
    }

    pub fn from_cranelift(kind: Reloc) -> Option<Self> {
        match kind {
            Reloc::Arm64Call => Some(Self::CALL),
            Reloc::Aarch64AdrPrelPgHi21 => Some(Self::direct(Field::Block)),
            Reloc::Aarch64AddAbsLo12Nc => Some(Self::direct(Field::Low(0))),
            _ => None,
        }
    }

    pub fn is_indirect(self) -> bool {
        self.is_indirect
    }

    /// Whether it is a call of the symbol itself, which [`bypass_stub`] can redirect.
    pub fn is_plain_call(self, addend: i64) -> bool {
        self == Self::CALL && addend == 0
    }

    /// Makes the field at `field` refer to `target + addend`, if that is within reach. The image
    /// will start at a block, so its offsets have the low bits of their addresses.
    pub fn apply(self, image: &mut [u8], field: usize, target: usize, addend: i64) -> Option<()> {
        let (target, here) = (target as i128 + i128::from(addend), field as i128);
        let (mask, bits) = match self.field {
            Field::Relative => (u32::MAX, signed(target - here, 32)?),
            Field::Call => ((1 << CALL_BITS) - 1, signed(whole(target - here, 2)?, CALL_BITS)?),
            Field::Block => {
                let blocks = signed((target >> LOW_BITS) - (here >> LOW_BITS), 21)?;
                (0x60ff_ffe0, (blocks & 3) << 29 | (blocks >> 2) << 5)
            }
            Field::Low(scale) => {
                let low = whole(target & ((1 << LOW_BITS) - 1), scale)?;
                (0xfff << 10, (low as u32) << 10)
            }
        };
        let word = image.get_mut(field..)?.first_chunk_mut()?;
        *word = (u32::from_le_bytes(*word) & !mask | bits).to_le_bytes();
        Some(())
    }
}

/// The low `bits` of a number, if they hold it with its sign.
fn signed(number: i128, bits: u32) -> Option<u32> {
    matches!(number >> (bits - 1), 0 | -1).then_some((number & ((1 << bits) - 1)) as u32)
}

/// A number of bytes in units of 2 to the power `scale`, if it is a whole number of them.
fn whole(bytes: i128, scale: u32) -> Option<i128> {
    (bytes.trailing_zeros() >= scale).then_some(bytes >> scale)
}

/// Makes the call at `field` go straight to where its stub would jump, if that is within reach.
/// `memory` must lie where it will run.
pub(crate) fn bypass_stub(memory: &mut [u8], field: usize) -> Option<()> {
    let call = i32::from_le_bytes(*memory.get(field..)?.first_chunk()?);
    let instructions = call << (32 - CALL_BITS) >> (32 - CALL_BITS);
    let stub = field.checked_add_signed(4 * instructions as isize)?;
    let target = usize::from_le_bytes(*memory.get(stub + STUB.len()..)?.first_chunk()?);
    Relocation::CALL.apply(memory, field, target, -(memory.as_ptr().addr() as i64))
}
