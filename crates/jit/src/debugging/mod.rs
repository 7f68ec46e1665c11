//! Shows machine code to debuggers and profilers, as a shared library.
//!
//! Each such tool already knows how to find a library's names, lines and unwind tables. So an image
//! that has [`DebugInfo`] is written as one and loaded by the system, and no tool needs an interface
//! of its own.

mod dwarf;
mod library;
mod unwinding;

pub(crate) use dwarf::read_rows;
use hotloop_ir::{Position, SourceMap};
pub(crate) use library::write;
use serde::{Deserialize, Serialize};
pub(crate) use unwinding::{append_cranelift, append_tables};

use crate::Error;

/// What an image needs besides its code, to be shown.
#[derive(Serialize, Deserialize)]
pub(crate) struct DebugInfo {
    files: Vec<String>,
    #[serde(with = "positions")]
    positions: Vec<Position>,
    /// Offsets in the image in ascending order, each with the number of the position from there on.
    rows: Vec<(usize, u32)>,
    /// Where the image holds its unwind tables, in the format of `.eh_frame`. They end it.
    unwind_tables: usize,
}

impl DebugInfo {
    pub fn new(map: &SourceMap, mut rows: Vec<(usize, u32)>, unwind_tables: usize) -> Self {
        rows.sort_by_key(|row| row.0);
        Self { files: map.files.clone(), positions: map.positions.clone(), rows, unwind_tables }
    }
}

/// The IR knows nothing of serialisation, so a position is stored as a tuple.
mod positions {
    use hotloop_ir::Position;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(all: &[Position], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(all.iter().map(|it| (&it.function, it.file, it.line, it.caller)))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<Position>, D::Error> {
        let position = |(function, file, line, caller)| Position { function, file, line, caller };
        Ok(Vec::deserialize(input)?.into_iter().map(position).collect())
    }
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Self::BadObject(error.to_string())
    }
}

impl From<gimli::write::Error> for Error {
    fn from(error: gimli::write::Error) -> Self {
        Self::BadObject(error.to_string())
    }
}
