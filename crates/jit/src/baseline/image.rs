//! Baseline code before it is bound to a process, and the form in which it is stored.
//!
//! Stored, it is [`MAGIC`], the bytes, the exports, the imports and the private functions. Each
//! list starts with its length, and each number takes four bytes.

use crate::code::Placement;
use crate::{Code, Error, Symbols, symbols};

pub(crate) const MAGIC: &[u8] = b"hotloop baseline 1\n";

#[derive(Default)]
pub struct Image {
    pub(super) bytes: Vec<u8>,
    pub(super) exports: Vec<Placement>,
    pub(super) private: Vec<Placement>,
    /// Each C name, with the places that are to hold its address.
    pub(super) imports: Vec<(String, Vec<usize>)>,
}

impl Image {
    pub fn load(mut self, symbols: Symbols) -> Result<Code, Error> {
        for (name, places) in &self.imports {
            let address = symbols::resolve(symbols, name)?.to_le_bytes();
            for place in places {
                let room = self.bytes.get_mut(*place..).and_then(<[u8]>::first_chunk_mut);
                *room.ok_or_else(damaged)? = address;
            }
        }
        Code::new(&self.bytes, self.exports, self.private)
    }

    /// What [`crate::loader::load`] takes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        out.bytes(&self.bytes);
        out.functions(&self.exports);
        out.number(self.imports.len());
        for (name, places) in &self.imports {
            out.bytes(name.as_bytes());
            out.number(places.len());
            places.iter().for_each(|place| out.number(*place));
        }
        out.functions(&self.private);
        out.0
    }

    /// Reads what follows [`MAGIC`].
    pub(crate) fn from_bytes(stored: &[u8]) -> Result<Self, Error> {
        let mut input = Reader(stored);
        let bytes = input.bytes()?.to_vec();
        let exports = input.functions(bytes.len())?;
        let imports = input.list(|input| Ok((input.name()?, input.list(Reader::number)?)))?;
        let private = input.functions(bytes.len())?;
        Ok(Self { bytes, exports, private, imports })
    }
}

fn damaged() -> Error {
    Error::BadObject("an offset is out of range".into())
}

struct Writer(Vec<u8>);

impl Writer {
    /// Every number is a position within reach of a call, or a count of such.
    fn number(&mut self, number: usize) {
        self.0.extend((number as u32).to_le_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.0.extend(bytes);
    }

    fn functions(&mut self, functions: &[Placement]) {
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
