//! Links one of LLVM's ELF objects into an [`Image`].
//!
//! The object is position-independent, has no writable data, and exports only functions. Its sections
//! are laid end to end, with a stub for each function that it imports. Every size and offset is
//! checked, so a damaged file is an error. What its instructions do cannot be checked: that is for
//! the cache's checksum.

use std::collections::HashMap;

use hotloop_ir::SourceMap;
use object::read::elf::{ElfFile64, ElfSymbol64, SectionHeader};
use object::{
    LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationFlags,
    RelocationTarget, SectionIndex, SymbolIndex, SymbolKind, elf,
};

use crate::architecture::{ELF_MACHINE, Relocation, STUB};
use crate::code::{Placement, append};
use crate::debugging::{self, DebugInfo};
use crate::{Code, Error, Image, Symbols};

const UNWIND_TABLES: &str = ".eh_frame";
const PAGE: u64 = 4096;
/// Far more than any kernel needs, and within reach of 32-bit distances.
const MAX_IMAGE: usize = 1 << 30;

pub fn load(object: &[u8], symbols: Symbols) -> Result<Code, Error> {
    link(object, None)?.load(symbols)
}

/// `map` is that of the module that the object was made from.
pub fn link(object: &[u8], map: Option<&SourceMap>) -> Result<Image<'static>, Error> {
    let file = ElfFile64::<LittleEndian>::parse(object)?;
    if file.architecture() != ELF_MACHINE || file.kind() != ObjectKind::Relocatable {
        return Err(bad("it is not relocatable code for this architecture"));
    }
    let (image, sections, stubs, imports, calls) = Default::default();
    let mut linker = Linker { file: &file, image, sections, stubs, imports, calls };
    linker.place_sections()?;
    for section in file.sections() {
        if let Some(&placed) = linker.sections.get(&section.index()) {
            section.relocations().try_for_each(|(at, how)| linker.relocate(placed, at, &how))?;
        }
    }
    let debug = map.map(|map| linker.debug_info(map)).transpose()?;
    let (mut exports, mut private) = (Vec::new(), Vec::new());
    for symbol in file.symbols().filter(|symbol| symbol.is_definition()) {
        let parts = symbol.name()?.strip_prefix('f').and_then(|rest| rest.split_once('.'));
        let numbered = parts.and_then(|(number, name)| Some((number.parse::<u32>().ok()?, name)));
        let (number, name) = match numbered.filter(|_| symbol.kind() == SymbolKind::Text) {
            Some(function) => function,
            None if symbol.is_local() => continue,
            None => return Err(bad("it exports something other than a function of a module")),
        };
        let start = linker.locate(&symbol, symbol.size().max(1))?;
        let function = Placement { name: name.into(), start, size: symbol.size() as usize };
        if symbol.is_global() { exports.push((number, function)) } else { private.push(function) }
    }
    exports.sort_unstable_by_key(|export| export.0);
    let exports = exports.into_iter().map(|export| export.1).collect();
    let Linker { image, imports, calls, .. } = linker;
    Ok(Image { is_optimised: true, bytes: image.into(), exports, private, imports, calls, debug })
}

fn bad(reason: &str) -> Error {
    Error::BadObject(reason.into())
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::BadObject(error.to_string())
    }
}

/// Where a section lies in the image.
#[derive(Clone, Copy)]
struct Placed {
    start: usize,
    size: usize,
}

impl Placed {
    /// The position in the image of `length` bytes at `offset`, if they lie inside the section.
    fn at(self, offset: u64, length: u64) -> Result<usize, Error> {
        let fits = offset.checked_add(length).is_some_and(|end| end <= self.size as u64);
        if fits { Ok(self.start + offset as usize) } else { Err(bad("an offset is out of range")) }
    }
}

struct Linker<'a> {
    file: &'a ElfFile64<'a, LittleEndian>,
    image: Vec<u8>,
    sections: HashMap<SectionIndex, Placed>,
    stubs: HashMap<SymbolIndex, usize>,
    imports: Vec<(String, Vec<usize>)>,
    calls: Vec<usize>,
}

impl Linker<'_> {
    fn place_sections(&mut self) -> Result<(), Error> {
        for section in self.file.sections() {
            let header = section.elf_section_header();
            let has = |flag: u32| header.sh_flags(LittleEndian) & u64::from(flag) != 0;
            let kind = header.sh_type(LittleEndian);
            if !has(elf::SHF_ALLOC) || section.name() == Ok(UNWIND_TABLES) {
                continue;
            }
            if has(elf::SHF_WRITE) || kind != elf::SHT_PROGBITS {
                return Err(bad("a section holds neither code nor constants"));
            }
            let (bytes, alignment) = (section.data()?, section.align().max(1));
            if !alignment.is_power_of_two() || alignment > PAGE {
                return Err(bad("a section has an impossible alignment"));
            }
            if self.image.len() + bytes.len() > MAX_IMAGE {
                return Err(bad("it is too large"));
            }
            let start = append(&mut self.image, alignment as usize, bytes);
            self.sections.insert(section.index(), Placed { start, size: bytes.len() });
        }
        Ok(())
    }

    /// Ends the image with the object's unwind tables, and reads its lines.
    fn debug_info(&mut self, map: &SourceMap) -> Result<DebugInfo, Error> {
        let section =
            |name| self.file.section_by_name(name).ok_or_else(|| bad("a section is missing"));
        let (text, tables) = (section(".text")?, section(UNWIND_TABLES)?);
        let size = tables.data()?.len();
        let start = debugging::append_tables(&mut self.image, tables.data()?);
        tables
            .relocations()
            .try_for_each(|(at, how)| self.relocate(Placed { start, size }, at, &how))?;
        // All code is in one section, so the line table's only relocation is that of its start.
        let rows = match self.file.section_by_name(".debug_line").filter(|it| it.size() > 0) {
            Some(lines) => debugging::read_rows(lines.data()?, self.sections[&text.index()].start)?,
            None => Vec::new(),
        };
        Ok(DebugInfo::new(map, rows, start))
    }

    /// The position of a symbol that the object defines, with at least `length` bytes after it.
    fn locate(&self, symbol: &ElfSymbol64<LittleEndian>, length: u64) -> Result<usize, Error> {
        let section = symbol.section_index().and_then(|index| self.sections.get(&index));
        section.ok_or_else(|| bad("a symbol is in no loaded section"))?.at(symbol.address(), length)
    }

    /// The position of an import's stub.
    fn stub(&mut self, symbol: &ElfSymbol64<LittleEndian>) -> Result<usize, Error> {
        if let Some(&stub) = self.stubs.get(&symbol.index()) {
            return Ok(stub);
        }
        let name = symbol.name()?;
        let name = name.strip_prefix("address.").unwrap_or(name);
        let stub = append(&mut self.image, 16, &[STUB, [0; 8]].concat());
        self.imports.push((name.into(), vec![stub + STUB.len()]));
        self.stubs.insert(symbol.index(), stub);
        Ok(stub)
    }

    fn relocate(
        &mut self,
        section: Placed,
        offset: u64,
        how: &object::Relocation,
    ) -> Result<(), Error> {
        let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
            (how.target(), how.flags())
        else {
            return Err(bad("a relocation names no symbol"));
        };
        let symbol = self.file.symbol_by_index(index)?;
        let relocation = Relocation::from_elf(r_type)
            .filter(|relocation| symbol.is_undefined() || !relocation.is_indirect())
            .ok_or_else(|| Error::BadObject(format!("it has a relocation of type {r_type}")))?;
        let target = match symbol.is_undefined() {
            false => self.locate(&symbol, 0)?,
            true if relocation.is_indirect() => self.stub(&symbol)? + STUB.len(),
            true => self.stub(&symbol)?,
        };
        let field = section.at(offset, Relocation::BYTES)?;
        if symbol.is_undefined() && relocation.is_plain_call(how.addend()) {
            self.calls.push(field);
        }
        relocation
            .apply(&mut self.image, field, target, how.addend())
            .ok_or_else(|| bad("a relocation is out of reach"))
    }
}
