//! The data file of a built module.
//!
//! After [`MAGIC`] and a checksum comes the [`DataFile`], which every later version of hotloop
//! must be able to read. Its [`Product`] is read only where the stamp matches; anywhere else the
//! module is built again from the sources and the shim beside it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use hotloop_ir::limits::MAX_SOURCE_BYTES;
use hotloop_rt::{cache, debugging};
use serde::{Deserialize, Serialize};

use super::Recipe;
use super::finder::{Files, Finder, Gathered, Lookup};
use super::shim::{Answers, Library, Linked, Shim};
use super::tables::Tables;
use crate::program::target;
use crate::{Error, Result};

/// The version of the format follows it, as one byte.
const MAGIC: &[u8; 7] = b"hotloop";
const VERSION: u8 = 2;

/// The sources, with ample room for their paths.
const MAX_FILES_BYTES: usize = 4 * MAX_SOURCE_BYTES;

/// Sources hardly shrink further at higher levels, which take several times as long.
const COMPRESSION_LEVEL: u8 = 2;

#[derive(Serialize, Deserialize)]
pub struct DataFile<'a> {
    pub recipe: Recipe,
    pub stamp: &'a str,
    /// [`Files`], deflated.
    pub sources: &'a [u8],
    pub product: &'a [u8],
    /// `None` if the module needs no header.
    #[serde(borrow)]
    pub shim: Option<StoredShim<'a>>,
}

/// A [`Shim`], in a form of which an import need decode little.
#[derive(Serialize, Deserialize)]
pub struct StoredShim<'a> {
    /// Where its answers hold and its library can run: see [`platform`].
    pub platform: &'a str,
    /// Its answers, the names of its wrappers, and their bitcode if they have any, deflated.
    facts: &'a [u8],
    contents: &'a [u8],
    run_path: Vec<PathBuf>,
    room: Range<usize>,
}

/// Version 1, from when no header was read.
#[derive(Deserialize)]
struct FirstVersion<'a> {
    name: String,
    path: PathBuf,
    search: Vec<PathBuf>,
    directives: Vec<(String, String)>,
    libraries: Vec<Vec<String>>,
    is_optimised: bool,
    stamp: &'a str,
    sources: &'a [u8],
    product: &'a [u8],
}

impl<'a> From<FirstVersion<'a>> for DataFile<'a> {
    fn from(file: FirstVersion<'a>) -> Self {
        let FirstVersion { name, path, search, mut directives, libraries, is_optimised, .. } = file;
        directives.push(("error_on_unknown_names".into(), "False".into()));
        let (constants, trusts_declarations) = (String::new(), true);
        let recipe = Recipe {
            name,
            path,
            search,
            directives,
            libraries,
            is_optimised,
            constants,
            trusts_declarations,
        };
        Self { recipe, stamp: file.stamp, sources: file.sources, product: file.product, shim: None }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Product<'a> {
    pub tables: Tables,
    pub code: &'a [u8],
    /// The module's interpreted code, as a marshalled code object.
    pub python: &'a [u8],
    /// Whether some of that code comes from included files.
    pub has_includes: bool,
    pub lookups: Vec<Lookup>,
}

/// Says where a product can run. `python` names the interpreter's bytecode and ABI.
pub fn stamp(python: &str) -> Result<String> {
    let (version, sources) = (env!("CARGO_PKG_VERSION"), env!("HOTLOOP_CYTHON_FINGERPRINT"));
    let lines = if debugging::is_on() { " with lines" } else { "" };
    Ok(format!("hotloop {version}/{sources} {} {python}{lines}", target()?.name))
}

/// Says where a shim can be used. Its headers included Python's.
pub fn platform(python: &str) -> String {
    format!("Python {python} on {} {}", std::env::consts::OS, std::env::consts::ARCH)
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_allocvec(value)
        .map_err(|error| Error::Value(format!("the module cannot be stored: {error}")).into())
}

fn damaged<T>(_: T) -> Box<Error> {
    Box::new(Error::Value("its data file is damaged, or is from a newer version of hotloop".into()))
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec(bytes, COMPRESSION_LEVEL)
}

fn inflate(bytes: &[u8]) -> Result<Vec<u8>> {
    miniz_oxide::inflate::decompress_to_vec_with_limit(bytes, MAX_FILES_BYTES).map_err(damaged)
}

/// The files in [`DataFile::sources`].
pub fn unpack(sources: &[u8]) -> Result<Files> {
    postcard::from_bytes(&inflate(sources)?).map_err(damaged)
}

impl StoredShim<'_> {
    pub fn library(&self) -> Library {
        Library {
            contents: self.contents.into(),
            run_path: self.run_path.clone(),
            room: self.room.clone(),
        }
    }

    /// What a new build needs of it, which is not the library.
    pub fn facts(&self) -> Result<Shim> {
        let facts = inflate(self.facts)?;
        let ((answers, wrappers), bitcode): ((Answers, BTreeSet<String>), _) =
            postcard::take_from_bytes(&facts).map_err(damaged)?;
        let linked = Linked { library: Library::default(), bitcode: bitcode.into() };
        Ok(Shim { answers, wrappers, linked })
    }
}

impl<'a> DataFile<'a> {
    /// `python` is as for [`stamp`].
    pub fn write(sources: Gathered, shim: Shim, product: &[u8], python: &str) -> Result<Vec<u8>> {
        let Linked { library: Library { contents, run_path, room }, bitcode } = &shim.linked;
        let facts = [&encode(&(&shim.answers, &shim.wrappers))?[..], bitcode].concat();
        let (platform, facts) = (platform(python), deflate(&facts));
        let shim = (!shim.is_empty()).then(|| StoredShim {
            platform: &platform,
            facts: &facts,
            contents,
            run_path: run_path.clone(),
            room: room.clone(),
        });
        let (stamp, files) = (stamp(python)?, deflate(&encode(&sources.files)?));
        let contents = encode(&DataFile {
            recipe: sources.recipe,
            stamp: &stamp,
            sources: &files,
            product,
            shim,
        })?;
        Ok([MAGIC.as_slice(), &[VERSION], &crc32fast::hash(&contents).to_le_bytes(), &contents]
            .concat())
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let parts = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let ([version, checksum @ ..], contents): (&[u8; 5], _) =
            parts.ok_or_else(|| damaged(()))?;
        match *version {
            _ if *checksum != crc32fast::hash(contents).to_le_bytes() => Err(damaged(())),
            1 => postcard::from_bytes::<FirstVersion>(contents).map(Self::from).map_err(damaged),
            VERSION => postcard::from_bytes(contents).map_err(damaged),
            _ => Err(damaged(())),
        }
    }

    /// Whether building with this finder would make this file again, its shim apart.
    pub fn is_current(&self, mut finder: Finder, stamp: &str) -> bool {
        if self.stamp != stamp {
            return false;
        }
        let Ok(product) = Product::read(self.product) else { return false };
        let is_readable = product.lookups.into_iter().all(|lookup| finder.look_up(lookup).is_ok());
        let now = finder.finish();
        is_readable
            && now.recipe == self.recipe
            && unpack(self.sources).is_ok_and(|files| files == now.files)
    }

    /// Where the cache keeps the product for another stamp.
    pub fn cache_key(&self, stamp: &str) -> Result<cache::Key> {
        Ok(cache::Key::builder()
            .part(hotloop_rt::optimiser::llvm_version())
            .part(stamp)
            .part(encode(&self.recipe)?)
            .part(self.sources)
            .part(self.shim.as_ref().map_or(&[][..], |shim| shim.facts))
            .finish())
    }
}

impl<'a> Product<'a> {
    pub fn write(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(damaged)
    }

    /// The bytes of each part, for the build's report.
    pub fn sizes(&self) -> Result<Vec<(&'static str, usize)>> {
        let tables = &self.tables;
        Ok(vec![
            ("machine code", self.code.len()),
            ("Python code", self.python.len()),
            ("constants", encode(&tables.slots)?.len()),
            ("types", encode(&(&tables.shapes, &tables.enums))?.len()),
            ("functions", encode(&(&tables.callables, &tables.accessors, &tables.exports))?.len()),
            ("classes", encode(&tables.classes)?.len()),
            ("error sites", encode(&(&tables.sites, &tables.strings))?.len()),
        ])
    }
}
