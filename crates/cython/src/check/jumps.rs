//! `setjmp`, which works only in the frame of its caller, and so cannot have a wrapper.

use super::calls::Arguments;
use super::rules::to_pointer;
use super::{ExprChecker, Result};
use crate::model::symbols::{Function, Origin};
use crate::model::types::{Exceptions, Signature, Type};
use crate::typed::{Call, Callee, Expr};

/// `None` unless it is a call of `setjmp` or `sigsetjmp`.
pub fn setjmp_call(
    cx: &ExprChecker,
    function: &Function,
    arguments: Arguments,
) -> Result<Option<Expr>> {
    let Origin::Header(wrapper) = &function.origin else { return Ok(None) };
    let (written, saves_signals) = match (&*wrapper.subject, arguments.positional) {
        ("setjmp" | "_setjmp", [buffer]) => (buffer, cx.constant(Type::INT, 0)),
        ("sigsetjmp", [buffer, flag]) => (buffer, cx.expression_as(flag, &Type::INT)?),
        _ => return Ok(None),
    };
    let (buffer, pointer) = (cx.expression(written)?, Type::Void.pointer());
    if !buffer.is_address() {
        return Err(cx.at(written.span).error("this is not a `jmp_buf`"));
    }
    let signature = Signature {
        result: Type::INT,
        exceptions: Exceptions::Never,
        nogil: true,
        ..Signature::plain(vec![pointer.clone(), Type::INT])
    };
    let call = Call { callee: Callee::Setjmp, signature: signature.into(), skips_override: false };
    let buffer = cx.retype(to_pointer(cx, buffer)?, &pointer);
    Ok(Some(cx.apply(call, Type::INT, [buffer, saves_signals])))
}
