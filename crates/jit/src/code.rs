//! Machine code in memory. It is filled while it cannot run, and runs only once it cannot be written.

use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions};

use crate::{Error, architecture, system};

/// Where a function lies in an image.
#[derive(Debug)]
pub(crate) struct Placement {
    pub name: String,
    pub start: usize,
    pub size: usize,
}

/// Machine code with its constants. Dropping it unmaps them, so nothing may still be running it.
#[derive(Debug)]
pub struct Code {
    start: usize,
    size: usize,
    /// No longer writable, whatever its type says. A library has none, and is never unloaded.
    memory: Option<Arc<MmapMut>>,
    entry: usize,
    /// In order of name.
    exports: Vec<Placement>,
    private: Vec<Placement>,
}

impl Code {
    /// `image` must work at any page-aligned address. `exports` starts with the entry. `bind`
    /// may change the copy, which lies where it will run.
    pub(crate) fn new(
        image: &[u8],
        exports: Vec<Placement>,
        private: Vec<Placement>,
        bind: impl FnOnce(&mut [u8]) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut memory = MmapOptions::new().len(image.len()).populate().map_anon()?;
        memory.copy_from_slice(image);
        bind(&mut memory)?;
        system::seal(&mut memory)?;
        architecture::synchronise(&memory);
        let code = Self::at(memory.as_ptr().expose_provenance(), image.len(), exports, private)?;
        Ok(Self { memory: Some(memory.into()), ..code })
    }

    /// Code that lies at `start` already.
    pub(crate) fn at(
        start: usize,
        size: usize,
        mut exports: Vec<Placement>,
        private: Vec<Placement>,
    ) -> Result<Self, Error> {
        let entry = exports.first().ok_or(Error::NoEntry)?.start;
        exports.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { start, size, memory: None, entry, exports, private })
    }

    /// Code that needs no linking, and whose entry is its first byte.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let whole = Placement { name: String::new(), start: 0, size: bytes.len() };
        Self::new(bytes, vec![whole], Vec::new(), |_| Ok(()))
    }

    fn export(&self, name: &str) -> Option<&Placement> {
        self.exports.get(self.exports.binary_search_by_key(&name, |export| &export.name).ok()?)
    }

    /// The address of the exported function called `name`.
    pub fn address(&self, name: &str) -> Option<*const u8> {
        Some(std::ptr::with_exposed_provenance(self.start + self.export(name)?.start))
    }

    /// The address of function 0.
    pub fn entry(&self) -> *const u8 {
        std::ptr::with_exposed_provenance(self.start + self.entry)
    }

    /// The name, address and size of every function, for a profiler. From now on the code is never
    /// unmapped, so that no other can come to lie at these addresses.
    pub fn pin_functions(&self) -> impl Iterator<Item = (&str, usize, usize)> {
        std::mem::forget(self.memory.clone());
        let base = self.start;
        self.exports
            .iter()
            .chain(&self.private)
            .map(move |it| (&*it.name, base + it.start, it.size))
    }

    /// The number of bytes of code and constants.
    pub fn size(&self) -> usize {
        self.size
    }
}

/// Appends `bytes` at the next multiple of `alignment`, and returns where.
pub(crate) fn append(image: &mut Vec<u8>, alignment: usize, bytes: &[u8]) -> usize {
    let start = image.len().next_multiple_of(alignment);
    image.resize(start, architecture::PADDING);
    image.extend_from_slice(bytes);
    start
}
