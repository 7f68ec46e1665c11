//! The metadata that makes LLVM write a line table.
//!
//! Its "lines" are the numbers of the module's positions, from 1. So files and inlined calls need
//! no metadata, and whoever reads the table or the assembly looks them up in the source map.

use std::fmt::{self, Display};

use hotloop_ir::{FunctionId, Module};

/// The nodes before this one are those of `weights`.
const FILE: usize = 10;
const UNIT: usize = FILE + 1;
const SIGNATURE: usize = FILE + 2;
const VERSION: usize = FILE + 3;
const FIRST_FUNCTION: usize = FILE + 4;

/// Keeps the frame pointer for profilers that follow it, and unwind tables for the others.
pub(super) const ATTRIBUTES: &str = " uwtable \"frame-pointer\"=\"all\"";

/// What follows a function's attributes.
pub(super) fn of_function(id: FunctionId) -> String {
    format!("!dbg !{} ", FIRST_FUNCTION + id.index())
}

/// What follows an instruction.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    pub function: FunctionId,
    /// LLVM drops all its lines if a call has no tag, so code with no position gets line zero.
    pub position: Option<u32>,
}

impl Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, scope) =
            (self.position.map_or(0, |it| it + 1), FIRST_FUNCTION + self.function.index());
        write!(f, ", !dbg !DILocation(line: {line}, scope: !{scope})")
    }
}

pub(super) fn metadata(module: &Module) -> String {
    let functions = (0..module.functions.len()).map(|index| {
        format!(
            "!{} = distinct !DISubprogram(name: \"f{index}\", file: !{FILE}, type: !{SIGNATURE}, \
             unit: !{UNIT}, spFlags: DISPFlagDefinition)\n",
            FIRST_FUNCTION + index
        )
    });
    format!(
        "!llvm.dbg.cu = !{{!{UNIT}}}\n\
         !llvm.module.flags = !{{!{VERSION}}}\n\
         !{FILE} = !DIFile(filename: \"positions\", directory: \"\")\n\
         !{UNIT} = distinct !DICompileUnit(language: DW_LANG_C99, file: !{FILE}, \
         emissionKind: LineTablesOnly)\n\
         !{SIGNATURE} = !DISubroutineType(types: !{{}})\n\
         !{VERSION} = !{{i32 2, !\"Debug Info Version\", i32 3}}\n{}",
        String::from_iter(functions)
    )
}
