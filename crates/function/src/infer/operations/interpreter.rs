//! Values that become Python's objects, and calls of the interpreter, which take the GIL.

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::calls::Arguments;
use crate::infer::operations::containers::items::require_item_types;
use crate::infer::operations::convert::force;
use crate::infer::operations::text::formatting::unformatted;
use crate::typed::{Op, Operand, Origin};
use crate::{Internal, Type};

/// Values that are about to become Python objects. An f-string stays unformatted until then, and a
/// constant string becomes one, which has no words. So most exceptions need no heap block.
pub fn for_python(cx: &mut Context, operands: Vec<Operand>) -> Result<Vec<Operand>> {
    let prepare = |operand: Operand| match &operand.ty {
        _ if let Some(text) = operand.constant_text() => Ok(unformatted(&text)),
        Type::Internal(Internal::Fused(_) | Internal::Stored, _) => force(cx, operand),
        ty if ty.reaches(Type::is_reflected) => {
            refuse!(cx, "{ty} cannot be handed to Python during a call"; "use its fields")
        }
        ty if ty.is_internal() => {
            refuse!(cx, "{ty} cannot be handed to Python")
        }
        _ => require_item_types(cx, &operand).map(|()| operand),
    };
    operands.into_iter().map(prepare).collect()
}

/// Calls the function with this library name.
pub fn call_python(
    cx: &mut Context,
    function: &str,
    arguments: &[Operand],
    result: &Type,
) -> Result<Operand> {
    call_python_with(cx, function, arguments.to_vec().into(), result)
}

/// The same with keyword arguments.
pub fn call_python_with(
    cx: &mut Context,
    function: &str,
    arguments: Arguments,
    result: &Type,
) -> Result<Operand> {
    let (keywords, values) = arguments.split();
    let values = for_python(cx, values.collect())?;
    let types: Vec<_> = values.iter().map(|value| value.ty.clone()).collect();
    let record = cx.ask(|host| host.callback(function, &types, &keywords, result))?;
    let op = Op::CallPython { function: function.into(), record, is_block: false };
    Ok(Operand { origin: Origin::Fresh, ..cx.op(op, values, result.clone()) })
}
