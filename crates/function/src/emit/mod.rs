//! Emission: turns the typed tree into IR. It runs once, decides no type and cannot fail.
//!
//! What it adds is representation: the addresses of elements and fields, loop nests, the counting
//! of references, and the tables by which a handler recognises a failure.

mod arrays;
mod code;
mod elements;
mod failures;
mod generators;
mod ops;
mod output;
mod routines;
mod state_machine;
mod statements;
mod structs;

use crate::typed::Program;
use crate::{Compiled, Host, Resumer, Type};
use output::Output;

/// Emits the entry of `program` as function 0, and all that it calls.
pub fn emit(program: Program, host: &mut dyn Host) -> Compiled {
    let mut output = Output::new(&program);
    let function = statements::emit_function(&program, &mut output, program.entry).id;
    let resumers = Vec::from_iter(program.escaping.iter().map(|(frame, generator)| Resumer {
        frame: frame.clone(),
        function: generators::emit_machine(&program, &mut output, *generator).resume,
        result: Type::Optional(program.functions[generator.function.0].result.clone().into()),
    }));
    failures::fill_handler_tables(&mut output, host);
    Compiled {
        module: output.module,
        function,
        resumers,
        result: program.functions[program.entry.0].result.clone(),
        raises: output.raises.into_iter().collect(),
        changes_lists: output.changes_lists,
        frees_in_containers: program.frees_in_containers,
        frees_in_structs: program.frees_in_structs,
        uses_owning_fields: output.uses_owning_fields,
        foreign_calls: output.foreign_calls,
        sources: program.sources,
    }
}
