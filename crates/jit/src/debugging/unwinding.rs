//! Unwind tables, by which a tool finds the caller of a frame.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::systemv::UnwindInfo;
use gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use gimli::{BaseAddresses, CieOrFde, LittleEndian, UnwindSection, constants};

use crate::Error;
use crate::code::append;

/// Signed offsets of four bytes, from where each is stored.
const RELATIVE: u8 = constants::DW_EH_PE_pcrel.0 | constants::DW_EH_PE_sdata4.0;

const ALIGNMENT: usize = 8;

/// Ends an image with an `.eh_frame` and the zero that closes it, and returns where that starts.
pub(crate) fn append_tables(image: &mut Vec<u8>, tables: &[u8]) -> usize {
    append(image, ALIGNMENT, &[tables, &[0; 4]].concat())
}

/// As [`append_tables`], for Cranelift's functions. Each comes with its offset in the image.
pub(crate) fn append_cranelift<'a>(
    image: &mut Vec<u8>,
    back_end: &dyn TargetIsa,
    functions: impl Iterator<Item = (usize, &'a UnwindInfo)>,
) -> Result<usize, Error> {
    let offset = image.len().next_multiple_of(ALIGNMENT);
    let mut table = FrameTable::default();
    if let Some(mut common) = back_end.create_systemv_cie() {
        common.fde_address_encoding = constants::DwEhPe(RELATIVE);
        let common = table.add_cie(common);
        for (start, info) in functions {
            let from_section = start.wrapping_sub(offset) as u64;
            table.add_fde(common, info.to_fde(Address::Constant(from_section)));
        }
    }
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table.write_eh_frame(&mut section)?;
    Ok(append_tables(image, section.0.slice()))
}

/// The `.eh_frame_hdr` at `address` for the `.eh_frame` at `tables_address`: a sorted list of its
/// functions, which is all that profilers search.
pub(super) fn index(tables: &[u8], tables_address: u64, address: u64) -> Result<Vec<u8>, Error> {
    let section = gimli::EhFrame::new(tables, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(tables_address);
    let (mut entries, mut functions) = (section.entries(&bases), Vec::new());
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(partial) = entry {
            let function = partial.parse(gimli::EhFrame::cie_from_offset)?;
            functions.push([function.initial_address(), tables_address + function.offset() as u64]);
        }
    }
    functions.sort_unstable();
    let from_start = constants::DW_EH_PE_datarel.0 | constants::DW_EH_PE_sdata4.0;
    let version_and_encodings = [1, RELATIVE, constants::DW_EH_PE_udata4.0, from_start];
    let distance = |to: u64| to.wrapping_sub(address) as u32;
    let header = [distance(tables_address - 4), functions.len() as u32];
    let words = header.into_iter().chain(functions.into_iter().flatten().map(distance));
    Ok(version_and_encodings.into_iter().chain(words.flat_map(u32::to_le_bytes)).collect())
}
