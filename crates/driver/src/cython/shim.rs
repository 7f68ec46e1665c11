//! A module's shim: what the C compiler said about its headers, and the library of its wrappers.
//!
//! A data file keeps both, so that the module runs, and can be built again, where there is no
//! compiler and no header.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use hotloop_cython::headers::wrappers::START;
pub use hotloop_cython::headers::{Answers, Culprit, Failure, Piece};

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
    ) -> Result<Library, Failure>;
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
    pub library: Library,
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

    fn link(&self, _: &[PathBuf], _: &[String], wrappers: &[Piece]) -> Result<Library, Failure> {
        match wrappers.iter().position(|wrapper| !self.wrappers.contains(&wrapper.name)) {
            None => Ok(Library::default()),
            Some(missing) => Err(Failure {
                culprit: Some(Culprit::Piece(missing)),
                message: "the module was built without a wrapper for it".into(),
                notes: Vec::new(),
                help: Some("build the module again from its sources".into()),
            }),
        }
    }
}

impl Library {
    /// Its contents for a module whose root is this absolute path. `None` if the folders do not fit.
    pub fn placed_at(mut self, root: &Path) -> Option<Vec<u8>> {
        let folders: Vec<_> = self.run_path.iter().map(|folder| root.join(folder)).collect();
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
