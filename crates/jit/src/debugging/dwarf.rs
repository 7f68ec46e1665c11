//! Names and lines in the DWARF format.
//!
//! Both tiers tag their code with the numbers of positions. LLVM is given each number as a line, and
//! its line table is read back here. The table that tools see is then written in one way for both.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, FileId, LineProgram, LineString, RangeList,
    Sections, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian, constants};

use super::DebugInfo;
use crate::Error;
use crate::code::Placement;

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };

/// The rows of LLVM's `.debug_line`, whose addresses count from `base`.
pub(crate) fn read_rows(section: &[u8], base: usize) -> Result<Vec<(usize, u32)>, Error> {
    let section = gimli::DebugLine::new(section, LittleEndian);
    let program = section.program(gimli::DebugLineOffset(0), ENCODING.address_size, None, None)?;
    let (mut rows, mut found) = (program.rows(), Vec::new());
    while let Some((_, row)) = rows.next_row()? {
        if let Some(line) = row.line().filter(|_| !row.end_sequence()) {
            found.push((base + row.address() as usize, line.get() as u32 - 1));
        }
    }
    Ok(found)
}

/// The sections that describe these functions of an image at `base`, each with its name.
pub(super) fn sections(
    info: &DebugInfo,
    functions: &[(&Placement, String)],
    base: usize,
) -> Result<Vec<(&'static str, Vec<u8>)>, Error> {
    let text = |text: &str| LineString::String(without_zeros(text));
    let mut lines =
        LineProgram::new(ENCODING, LineEncoding::default(), text("."), None, text("hotloop"), None);
    let folder = lines.default_directory();
    let files = info.files.iter().map(|name| lines.add_file(text(name), folder, None)).collect();
    let mut dwarf = DwarfUnit::new(ENCODING);
    dwarf.unit.line_program = lines;
    let mut writer = Writer { info, dwarf, files, base, inlined: HashMap::new() };
    let root = writer.dwarf.unit.root();
    writer.name(root, "hotloop");
    // With no base of its own, the unit's ranges hold plain addresses.
    writer.set(root, constants::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
    writer.set(root, constants::DW_AT_language, AttributeValue::Language(constants::DW_LANG_C99));
    let extent = |it: &Placement| it.start..it.start + it.size;
    writer.cover(root, functions.iter().map(|it| extent(it.0)));
    for (function, symbol) in functions {
        writer.function(extent(function), symbol);
    }
    let (mut sections, mut written) = (Sections::new(EndianVec::new(LittleEndian)), Vec::new());
    writer.dwarf.write(&mut sections)?;
    sections.for_each_mut(|id, bytes| {
        written.extend((!bytes.slice().is_empty()).then(|| (id.name(), bytes.take())));
        Ok::<_, Error>(())
    })?;
    Ok(written)
}

/// A name ends at a zero, and may not be empty.
fn without_zeros(text: &str) -> Vec<u8> {
    if text.is_empty() { "?".into() } else { text.replace('\0', "?").into() }
}

struct Writer<'a> {
    info: &'a DebugInfo,
    dwarf: DwarfUnit,
    files: Vec<FileId>,
    base: usize,
    /// The entry that names each function that has been inlined somewhere.
    inlined: HashMap<&'a str, UnitEntryId>,
}

/// One inlined call: the number of the position that makes it, and the name of the callee.
type Call<'a> = (usize, &'a str);

impl<'a> Writer<'a> {
    fn set(&mut self, entry: UnitEntryId, name: gimli::DwAt, value: AttributeValue) {
        self.dwarf.unit.get_mut(entry).set(name, value);
    }

    fn name(&mut self, entry: UnitEntryId, name: &str) {
        self.set(entry, constants::DW_AT_name, AttributeValue::String(without_zeros(name)));
    }

    fn address(&self, offset: usize) -> Address {
        Address::Constant((self.base + offset) as u64)
    }

    fn cover(&mut self, entry: UnitEntryId, ranges: impl Iterator<Item = Range<usize>>) {
        let ranges = ranges.filter(|it| !it.is_empty()).map(|it| gimli::write::Range::OffsetPair {
            begin: (self.base + it.start) as u64,
            end: (self.base + it.end) as u64,
        });
        let list = self.dwarf.unit.ranges.add(RangeList(ranges.collect()));
        self.set(entry, constants::DW_AT_ranges, AttributeValue::RangeListRef(list));
    }

    fn function(&mut self, code: Range<usize>, symbol: &str) {
        let info = self.info;
        let first = |offset: usize| info.rows.partition_point(|row| row.0 < offset);
        let rows = &info.rows[first(code.start)..first(code.end)];
        let (mut own_name, mut calls) = (symbol, BTreeMap::<Call, Vec<Range<usize>>>::new());
        let start = self.address(code.start);
        let lines = &mut self.dwarf.unit.line_program;
        lines.begin_sequence(Some(start));
        for (index, &(offset, number)) in rows.iter().enumerate() {
            // The prologue counts as the first line.
            let from = if index == 0 { code.start } else { offset };
            let range = from..rows.get(index + 1).map_or(code.end, |next| next.0);
            let mut position = &info.positions[number as usize];
            let row = lines.row();
            (row.address_offset, row.line) = ((from - code.start) as u64, position.line.into());
            row.file = self.files[position.file];
            lines.generate_row();
            while let Some(caller) = position.caller {
                let ranges = calls.entry((caller, &position.function)).or_default();
                match ranges.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => ranges.push(range.clone()),
                }
                position = &info.positions[caller];
            }
            own_name = &position.function;
        }
        lines.end_sequence(code.len() as u64);
        let entry = self.dwarf.unit.add(self.dwarf.unit.root(), constants::DW_TAG_subprogram);
        self.name(entry, own_name);
        self.set(entry, constants::DW_AT_low_pc, AttributeValue::Address(start));
        self.set(entry, constants::DW_AT_high_pc, AttributeValue::Udata(code.len() as u64));
        self.inlined_calls(entry, calls);
    }

    /// In their order, a call follows the one that it lies in.
    fn inlined_calls(&mut self, owner: UnitEntryId, calls: BTreeMap<Call<'a>, Vec<Range<usize>>>) {
        let mut entries = HashMap::new();
        for (call @ (site, callee), ranges) in calls {
            let site = &self.info.positions[site];
            let parent = site.caller.map_or(owner, |outer| entries[&(outer, &*site.function)]);
            let entry = self.dwarf.unit.add(parent, constants::DW_TAG_inlined_subroutine);
            let named = AttributeValue::UnitRef(self.inlined_function(callee));
            self.set(entry, constants::DW_AT_abstract_origin, named);
            let file = AttributeValue::FileIndex(Some(self.files[site.file]));
            self.set(entry, constants::DW_AT_call_file, file);
            self.set(entry, constants::DW_AT_call_line, AttributeValue::Udata(site.line.into()));
            self.cover(entry, ranges.into_iter());
            entries.insert(call, entry);
        }
    }

    fn inlined_function(&mut self, name: &'a str) -> UnitEntryId {
        if let Some(entry) = self.inlined.get(name) {
            return *entry;
        }
        let entry = self.dwarf.unit.add(self.dwarf.unit.root(), constants::DW_TAG_subprogram);
        self.name(entry, name);
        self.set(entry, constants::DW_AT_inline, AttributeValue::Inline(constants::DW_INL_inlined));
        self.inlined.insert(name, entry);
        entry
    }
}
