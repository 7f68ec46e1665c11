//! A module's shim: what the C compiler said about its headers, and the library of its wrappers.
//!
//! A data file keeps both, so that the module runs, and can be built again, where there is no
//! compiler and no header.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use hotloop_cython::headers::wrappers::START;
pub use hotloop_cython::headers::{Answers, Culprit, Failure, Piece, is_wrapper};
use hotloop_cython::tables::PUBLIC_SYMBOLS;
pub use hotloop_jit::{after_jumps, relocated_constants};

/// The function of a shim that lists what inlined wrappers share with it: each name and then its
/// address, up to a null pointer. A module imports them with [`SHARED`] before their names.
pub const TABLE: &str = "hotloop_shim_symbols";
pub const SHARED: &str = "shim.";

/// As the front end's `ShimBuilder`. `files` are the module's Cython files, as found so far.
pub trait Compiler: Sync {
    fn answer(
        &self,
        files: &[PathBuf],
        preamble: &[String],
        probes: &[Piece],
    ) -> Result<Answers, Failure>;

    fn link(
        &self,
        files: &[PathBuf],
        preamble: &[String],
        wrappers: &[Piece],
    ) -> Result<Linked, Failure>;

    /// Whether the module has further C files, and so a library even if it needs no wrapper.
    fn has_c_files(&self) -> bool;

    fn is_linked_later(&self) -> bool {
        false
    }

    /// Where to write the headers for `public` and `api` names: the path of `NAME.h` without `.h`.
    fn headers(&self) -> Option<&Path> {
        None
    }
}

/// The forms in which a module has its wrappers.
#[derive(Clone, Debug, Default)]
pub struct Linked {
    pub library: Library,
    /// LLVM's bitcode of those that the optimised tier can inline. It is empty without clang.
    pub bitcode: Vec<u8>,
}

/// A shared library.
#[derive(Clone, Debug, Default)]
pub struct Library {
    /// Empty if there are no wrappers, or if an extension module has them and loads the data file.
    pub contents: Vec<u8>,
    /// The folders of the libraries that it needs. A relative one starts at the module's root.
    pub run_path: Vec<PathBuf>,
    /// The part of `contents` that the dynamic linker reads those from.
    pub room: Range<usize>,
}

/// All that a build has had from the C compiler.
#[derive(Clone, Debug, Default)]
pub struct Shim {
    pub answers: Answers,
    /// The names of the functions in the library.
    pub wrappers: BTreeSet<String>,
    pub linked: Linked,
}

impl Shim {
    pub fn is_empty(&self) -> bool {
        self.answers.is_empty() && self.wrappers.is_empty()
    }
}

/// A stored shim stands in for the compiler.
impl Compiler for Shim {
    fn answer(&self, _: &[PathBuf], _: &[String], _: &[Piece]) -> Result<Answers, Failure> {
        Ok(self.answers.clone())
    }

    fn link(&self, _: &[PathBuf], _: &[String], wrappers: &[Piece]) -> Result<Linked, Failure> {
        // A shim that was built without the module's `public` names has no C that uses them.
        let is_missing =
            |it: &Piece| !self.wrappers.contains(&it.name) && it.name != PUBLIC_SYMBOLS;
        match wrappers.iter().position(is_missing) {
            None => Ok(self.linked.clone()),
            Some(missing) => Err(Failure {
                culprit: Some(Culprit::Piece(missing)),
                message: "the module was built without a wrapper for it".into(),
                notes: Vec::new(),
                help: Some("build the module again from its sources".into()),
            }),
        }
    }

    fn has_c_files(&self) -> bool {
        false
    }
}

impl Library {
    /// A folder of its libraries that cannot be searched, since colons separate the folders.
    pub fn unsearchable(&self, root: &Path) -> Option<PathBuf> {
        self.run_path.iter().map(|folder| root.join(folder)).find(|folder| has_colon(folder))
    }

    /// Its contents for a module whose root is this absolute path. `None` if the folders do not fit.
    pub fn placed_at(mut self, root: &Path) -> Option<Vec<u8>> {
        let folders = self.run_path.iter().map(|folder| root.join(folder));
        let folders: Vec<_> = folders.filter(|folder| !has_colon(folder)).collect();
        let folders: Vec<_> = folders.iter().map(|it| it.as_os_str().as_encoded_bytes()).collect();
        let text = folders.join(&b':');
        // The user's flags may have put more folders after the room, so the last one is padded.
        let (start, padding) =
            self.contents.get_mut(self.room)?.split_at_mut_checked(text.len())?;
        start.copy_from_slice(&text);
        padding.fill(b'/');
        Some(self.contents)
    }
}

fn has_colon(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().contains(&b':')
}
