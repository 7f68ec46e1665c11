//! Linked code before it is bound to a process, and the form in which it is stored.
//!
//! The stored form has, in order: [`MAGIC`], the tier, the code, the exports, the imports, the calls
//! and the private functions, and then any information for debuggers.
//! Each list starts with its length, and each number takes four bytes.

use std::borrow::Cow;

use crate::architecture::{MAX_PAGE, bypass_stub};
use crate::code::Placement;
use crate::debugging::{self, DebugInfo};
use crate::{Code, Error, Symbols, symbols};

const MAGIC: &[u8] = b"hotloop image 1\n";

#[derive(Default)]
pub struct Image<'a> {
    pub is_optimised: bool,
    pub(crate) bytes: Cow<'a, [u8]>,
    /// The entry comes first.
    pub(crate) exports: Vec<Placement>,
    pub(crate) private: Vec<Placement>,
    /// Each C name, with the positions that are to hold its address.
    pub(crate) imports: Vec<(String, Vec<usize>)>,
    /// The positions of the relocations by which calls reach the stub of an import.
    pub(crate) calls: Vec<usize>,
    pub(crate) debug: Option<DebugInfo>,
}

impl<'a> Image<'a> {
    /// `symbols` is asked first for each import. `memcpy` and the like need no answer.
    pub fn load(self, symbols: Symbols) -> Result<Code, Error> {
        Code::new(&self.bytes, self.exports, self.private, |memory| {
            bind(memory, &self.imports, symbols)?;
            self.calls.iter().for_each(|position| _ = bypass_stub(memory, *position));
            Ok(())
        })
    }

    /// The bytes of each exported function, with what was inlined into it.
    pub fn sizes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.exports.iter().map(|export| (&*export.name, export.size))
    }

    /// Whether it was made from a module with a source map.
    pub fn has_debug_info(&self) -> bool {
        self.debug.is_some()
    }

    /// As [`Self::load`], in a way that debuggers and profilers see. `name` is given a function's name
    /// and whether it is the entry, and makes its symbol. `open` loads a shared library from its bytes.
    pub fn load_as_library(
        self,
        symbols: Symbols,
        name: &dyn Fn(&str, bool) -> String,
        open: &dyn Fn(&[u8]) -> std::io::Result<usize>,
    ) -> Result<Code, Error> {
        let Some(info) = &self.debug else { return self.load(symbols) };
        let mut bytes = self.bytes.into_owned();
        bind(&mut bytes, &self.imports, symbols)?;
        let functions = self.exports.iter().chain(&self.private).enumerate();
        let functions = Vec::from_iter(functions.map(|(at, it)| (it, name(&it.name, at == 0))));
        let address = open(&debugging::write(&bytes, info, &functions)?)?;
        Code::at(address + MAX_PAGE, bytes.len(), self.exports, self.private)
    }

    /// What [`Self::from_bytes`] takes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        out.number(self.is_optimised.into());
        out.bytes(&self.bytes);
        // In this order, loading has next to nothing to sort.
        let mut exports = Vec::from_iter(&self.exports);
        exports.get_mut(1..).unwrap_or_default().sort_by_key(|export| &export.name);
        out.functions(exports);
        out.number(self.imports.len());
        for (name, positions) in &self.imports {
            out.bytes(name.as_bytes());
            out.numbers(positions);
        }
        out.numbers(&self.calls);
        out.functions(self.private.iter().collect());
        postcard::to_extend(&self.debug, out.0).expect("a vector takes any bytes")
    }

    pub fn from_bytes(stored: &'a [u8]) -> Result<Self, Error> {
        let mut input = Reader(stored.strip_prefix(MAGIC).ok_or_else(damaged)?);
        let (is_optimised, bytes) = (input.number()? != 0, input.bytes()?);
        Ok(Self {
            is_optimised,
            bytes: bytes.into(),
            exports: input.functions(bytes.len())?,
            imports: input.list(|input| Ok((input.name()?, input.list(Reader::number)?)))?,
            calls: input.list(Reader::number)?,
            private: input.functions(bytes.len())?,
            debug: postcard::from_bytes(input.0).map_err(|_| damaged())?,
        })
    }
}

/// Writes the address of each import where the code expects it.
fn bind(code: &mut [u8], imports: &[(String, Vec<usize>)], symbols: Symbols) -> Result<(), Error> {
    for (name, positions) in imports {
        let address = symbols::resolve(symbols, name)?.to_le_bytes();
        for position in positions {
            let room = code.get_mut(*position..).and_then(<[u8]>::first_chunk_mut);
            *room.ok_or_else(damaged)? = address;
        }
    }
    Ok(())
}

fn damaged() -> Error {
    Error::BadObject("an offset is out of range".into())
}

struct Writer(Vec<u8>);

impl Writer {
    /// Four bytes are enough, since every number is a position in the image or a count.
    fn number(&mut self, number: usize) {
        self.0.extend((number as u32).to_le_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.0.extend(bytes);
    }

    fn numbers(&mut self, numbers: &[usize]) {
        self.number(numbers.len());
        numbers.iter().for_each(|number| self.number(*number));
    }

    fn functions(&mut self, functions: Vec<&Placement>) {
        self.number(functions.len());
        for function in functions {
            self.bytes(function.name.as_bytes());
            self.number(function.start);
            self.number(function.size);
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn number(&mut self) -> Result<usize, Error> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(damaged)?;
        self.0 = rest;
        Ok(u32::from_le_bytes(*first) as usize)
    }

    fn bytes(&mut self) -> Result<&'a [u8], Error> {
        let length = self.number()?;
        self.0.split_off(..length).ok_or_else(damaged)
    }

    fn name(&mut self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(self.bytes()?).into())
    }

    fn functions(&mut self, image_size: usize) -> Result<Vec<Placement>, Error> {
        self.list(|input| {
            let (name, start, size) = (input.name()?, input.number()?, input.number()?);
            (start + size <= image_size)
                .then_some(Placement { name, start, size })
                .ok_or_else(damaged)
        })
    }

    fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        (0..self.number()?).map(|_| item(self)).collect()
    }
}
