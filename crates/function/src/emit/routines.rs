//! Calls of the runtime's routines.

use hotloop_ir::{ErrorKind, Routine, Value};

use super::code::Code;
use crate::Type;
use crate::typed::Parts;

/// The code of [`Op::CallRoutine`](crate::typed::Op::CallRoutine).
pub fn call_routine(
    code: &mut Code,
    routine: Routine,
    operands: &[Parts],
    result: &Type,
) -> Vec<Value> {
    let argument = |(ty, parts): &Parts| match ty {
        Type::Str | Type::Bytes => {
            let slot = code.builder.slot(8 * parts.len() as u32);
            code.store_words(slot, parts);
            slot
        }
        Type::Array(_) => parts[1],
        _ => parts[0],
    };
    let mut arguments = Vec::from_iter(operands.iter().map(argument));
    if arguments.len() == routine.parameters().len() {
        return Vec::from_iter(code.builder.call_routine(routine, &arguments));
    }
    let out = code.builder.slot(8 * result.word_count() as u32);
    arguments.insert(0, out);
    if let Some(has_room) = code.builder.call_routine(routine, &arguments) {
        let has_failed = code.builder.not(has_room);
        code.fail_if(has_failed, ErrorKind::Memory, "there is no room for a string", &[]);
    }
    code.load_words(result, out)
}
