//! Wraps an image in an ELF shared library that imports and exports nothing.
//!
//! ```text
//! headers, an empty dynamic section     writable, since the system's loader adjusts it
//! the image, the index of its unwind tables     executable, from the next page
//! DWARF and symbols                     not loaded
//! ```

use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use super::{DebugInfo, dwarf, unwinding};
use crate::Error;
use crate::architecture::{ELF_MACHINE_NUMBER, MAX_PAGE};
use crate::code::Placement;

/// The dynamic section's entries, with the one that ends it.
const DYNAMIC_ENTRIES: usize = 6;

/// The file. The image lies [`MAX_PAGE`] bytes after the address at which that is loaded. Each
/// function comes with the name of its symbol.
pub(crate) fn write(
    image: &[u8],
    info: &DebugInfo,
    functions: &[(&Placement, String)],
) -> Result<Vec<u8>, Error> {
    let tables = MAX_PAGE + info.unwind_tables..MAX_PAGE + image.len();
    let index_start = tables.end.next_multiple_of(4);
    let index =
        unwinding::index(&image[info.unwind_tables..], tables.start as u64, index_start as u64)?;
    let debug = dwarf::sections(info, functions, MAX_PAGE)?;

    let mut file = Vec::new();
    let mut out = Writer::new(Endianness::Little, true, &mut file);
    out.reserve_file_header();
    out.reserve_program_headers(5);
    out.reserve_dynsym_section_index();
    out.reserve_dynstr_section_index();
    out.reserve_hash_section_index();
    out.reserve_dynamic_section_index();
    let mut add_section =
        |name: &'static str| (out.add_section_name(name.as_bytes()), out.reserve_section_index());
    let loaded = [".text", ".eh_frame", ".eh_frame_hdr"].map(&mut add_section);
    let unloaded = Vec::from_iter(debug.iter().map(|section| add_section(section.0)));
    out.reserve_symtab_section_index();
    out.reserve_strtab_section_index();
    out.reserve_shstrtab_section_index();
    let text = loaded[0].1;
    let mut names = Vec::new();
    for (_, name) in functions {
        out.reserve_symbol_index(Some(text));
        names.push(out.add_string(name.as_bytes()));
    }
    out.reserve_null_dynamic_symbol_index();
    out.add_dynamic_string(b"hotloop");
    let symbols = out.reserve_dynsym() as u64;
    let strings = out.reserve_dynstr() as u64;
    let hash = out.reserve_hash(1, 1) as u64;
    let dynamic = out.reserve_dynamic(DYNAMIC_ENTRIES);
    let head = 0..out.reserved_len();
    out.reserve_until(index_start + index.len());
    let debug_starts = Vec::from_iter(debug.iter().map(|section| out.reserve(section.1.len(), 1)));
    out.reserve_symtab();
    out.reserve_strtab();
    out.reserve_shstrtab();
    out.reserve_section_headers();

    out.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: ELF_MACHINE_NUMBER,
        e_entry: 0,
        e_flags: 0,
    })
    .map_err(|error| Error::BadObject(error.to_string()))?;
    out.write_align_program_headers();
    let index_range = index_start..index_start + index.len();
    for (p_type, p_flags, range, alignment) in [
        (elf::PT_LOAD, elf::PF_R | elf::PF_W, head.clone(), MAX_PAGE),
        (elf::PT_LOAD, elf::PF_R | elf::PF_X, MAX_PAGE..index_range.end, MAX_PAGE),
        (elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, dynamic..head.end, 8),
        (elf::PT_GNU_EH_FRAME, elf::PF_R, index_range.clone(), 4),
        // Without this the loader would make every stack executable.
        (elf::PT_GNU_STACK, elf::PF_R | elf::PF_W, 0..0, 16),
    ] {
        let (start, size) = (range.start as u64, range.len() as u64);
        out.write_program_header(&ProgramHeader {
            p_type,
            p_flags,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: size,
            p_memsz: size,
            p_align: alignment as u64,
        });
    }
    out.write_null_dynamic_symbol();
    out.write_dynstr();
    out.write_hash(1, 1, |_| None);
    out.write_align_dynamic();
    let entries: [_; DYNAMIC_ENTRIES] = [
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, size_of::<elf::Sym64<Endianness>>() as u64),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, out.dynstr_len() as u64),
        (elf::DT_HASH, hash),
        (elf::DT_NULL, 0),
    ];
    for (tag, value) in entries {
        out.write_dynamic(tag, value).map_err(|error| Error::BadObject(error.to_string()))?;
    }
    out.pad_until(MAX_PAGE);
    out.write(image);
    out.pad_until(index_start);
    out.write(&index);
    debug.iter().for_each(|section| out.write(&section.1));
    out.write_null_symbol();
    for ((function, _), name) in functions.iter().zip(names) {
        out.write_symbol(&Sym {
            name: Some(name),
            section: Some(text),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
            st_other: 0,
            st_shndx: 0,
            st_value: (MAX_PAGE + function.start) as u64,
            st_size: function.size as u64,
        });
    }
    out.write_strtab();
    out.write_shstrtab();

    out.write_null_section_header();
    out.write_dynsym_section_header(symbols, 1);
    out.write_dynstr_section_header(strings);
    out.write_hash_section_header(hash);
    out.write_dynamic_section_header(dynamic as u64);
    let loaded_contents = [
        (MAX_PAGE..tables.start, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
        (tables, elf::SHF_ALLOC),
        (index_range, elf::SHF_ALLOC),
    ];
    let debug_contents =
        debug.iter().zip(debug_starts).map(|(section, start)| (start..start + section.1.len(), 0));
    let contents = loaded_contents.into_iter().chain(debug_contents);
    for ((name, _), (range, flags)) in loaded.into_iter().chain(unloaded).zip(contents) {
        out.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: flags.into(),
            sh_addr: if flags == 0 { 0 } else { range.start as u64 },
            sh_offset: range.start as u64,
            sh_size: range.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 1,
            sh_entsize: 0,
        });
    }
    out.write_symtab_section_header(1);
    out.write_strtab_section_header();
    out.write_shstrtab_section_header();
    Ok(file)
}
