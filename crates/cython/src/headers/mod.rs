//! What C headers say about the names in `cdef extern` blocks.
//!
//! Such a declaration may be approximate, since Cython leaves the truth to the C compiler. So do
//! we, and parse no C. The compiler is given a *shim*: the blocks' `#include`s and verbatim code,
//! followed by small functions of two kinds.
//!
//! | Kind | Is compiled | Gives |
//! |---|---|---|
//! | [Probe](probes) | To an object file, which is only read | A size, a sign, an offset, a constant or a macro's expansion |
//! | [Wrapper](wrappers) | To a library, which the built module carries | A call, or an access to a variable or a bit field |
//!
//! ```text
//! ctypedef int rlim_t         sizeof(rlim_t), (rlim_t)-1 < 0, ...
//! int imaxabs(int)            long hotloop_imaxabs_8c1f(int a) { return imaxabs(a); }
//! ```
//!
//! A module is compiled in rounds: see [`Inquiry`]. Its wrappers are built last, when it is known
//! which are called, and with what.
//!
//! A built module stores the answers and the library, and a later version of hotloop rebuilds it
//! from those. It finds both by name, so [`stable_name`] and the descriptions that it is given are
//! part of the stored format.

pub(crate) mod cpp;
mod inquiry;
pub mod macros;
mod mentions;
pub(crate) mod probes;
pub(crate) mod publics;
pub mod wrappers;

use std::collections::BTreeMap;

pub(crate) use inquiry::{Asker, Inquiry, Reply};

/// A wrapper that a module calls.
pub(crate) struct Export {
    pub piece: Piece,
    /// What a message about it names, and where that points.
    pub subject: String,
    pub span: hotloop_ir::Span,
}

/// A C function of the shim.
#[derive(Clone)]
pub struct Piece {
    pub name: String,
    /// Its text. If the compiler rejects one, the next takes its place.
    pub alternatives: Vec<String>,
}

/// The bytes of a probe's record, or the compiler's reason for rejecting it.
pub type Answer = Result<Vec<u8>, String>;
/// By the name of each probe.
pub type Answers = BTreeMap<String, Answer>;

/// Builds shims. In each method, `preamble` is the C that precedes the pieces, in several parts.
pub trait ShimBuilder {
    /// The answers may include those of other probes that have followed this preamble.
    fn answer(&mut self, preamble: &[String], probes: &[Piece]) -> Result<Answers, Failure>;

    /// Makes the library in which the module's code will find these wrappers.
    fn link(&mut self, preamble: &[String], wrappers: &[Piece]) -> Result<(), Failure>;

    /// Whether further C files go into that library.
    fn has_c_files(&self) -> bool;

    /// Whether a build system links the shim, with C that is not known here.
    fn is_linked_later(&self) -> bool;
}

/// Why a shim cannot be built.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub culprit: Option<Culprit>,
    pub message: String,
    /// The compiler's own words.
    pub notes: Vec<String>,
    pub help: Option<String>,
}

/// A position among the arguments of a [`ShimBuilder`], or a word of a `# distutils:` comment.
#[derive(Clone, Debug)]
pub enum Culprit {
    Preamble(usize),
    Piece(usize),
    Setting(String),
}

/// A C identifier that depends only on its arguments. It ends in their FNV-1a hash.
pub(crate) fn stable_name(hint: &str, description: &str) -> String {
    let hash = description.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    let hint = hint.chars().filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_');
    format!("hotloop_{}_{hash:016x}", hint.take(40).collect::<String>())
}

/// Whether a symbol that a module imports has the form of a [`stable_name`].
pub fn is_wrapper(symbol: &str) -> bool {
    let hash = symbol.strip_prefix("hotloop_").and_then(|rest| rest.rsplit_once('_'));
    hash.is_some_and(|(_, hash)| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
}

/// The words of a text that could be identifiers.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}
