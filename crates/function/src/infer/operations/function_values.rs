//! Functions of a declared signature, as `types.FunctionType` gives them.
//!
//! Such a value is the address of the host's record for a function that is compiled apart. So it
//! can stand for any function, also one that is made after its caller was compiled, and can pass
//! through the interpreter. Where the candidates are known, an [`Internal::Choice`] is faster.
//!
//! [`Internal::Choice`]: crate::Internal::Choice

use std::sync::Arc;

use hotloop_ir::ErrorKind;

use crate::infer::context::Context;
use crate::infer::effects::{note_resize, note_write};
use crate::infer::error::{Result, refuse};
use crate::infer::operations::branches::each_alternative;
use crate::infer::operations::calls::{Arguments, call};
use crate::infer::operations::convert::convert;
use crate::typed::{Op, Operand, Origin, Pure, Word};
use crate::{FunctionType, Static, Type};

/// A function, or one of several, as a value of the type `to`.
pub fn as_function_value(
    cx: &mut Context,
    operand: &Operand,
    to: &Arc<FunctionType>,
) -> Result<Operand> {
    each_alternative(cx, operand, &|cx, one| {
        let Type::Static(Static::Function(function)) = one.ty else {
            refuse!(
                cx, "only a decorated function can be a {}", Type::Function(to.clone());
                "define it at the top level, with njit or cfunc"
            );
        };
        let source = cx.load(function)?;
        let (name, declared) = (&source.scope.tree.name, &source.definition.signatures);
        let has_other_signature =
            !declared.is_empty() && declared.iter().all(|it| it.parameters != to.parameters);
        if has_other_signature || source.scope.tree.parameters.len() != to.parameters.len() {
            refuse!(cx, "{name} does not have the signature of {}", Type::Function(to.clone()));
        }
        // It is compiled when it is first called. Its errors belong here, as do its globals.
        cx.block(|cx| {
            let arguments =
                Vec::from_iter(to.parameters.iter().map(|ty| cx.builder.placeholder(ty)));
            let result = call(cx, one.clone(), arguments.into())?;
            if to.result == Type::None { Ok(result) } else { convert(cx, result, &to.result) }
        })?;
        let record = cx.ask(|host| host.function_value(function, to))?;
        Ok(Operand::new(Type::Function(to.clone()), vec![Word::Constant(record as u64)]))
    })
}

pub fn call_function_value(
    cx: &mut Context,
    callee: &Operand,
    ty: &FunctionType,
    arguments: Arguments,
) -> Result<Operand> {
    if arguments.positional.len() != ty.parameters.len() || !arguments.keywords.is_empty() {
        refuse!(cx, "a {} takes {} positional arguments", callee.ty, ty.parameters.len());
    }
    let mut operands = vec![callee.clone()];
    for (argument, parameter) in arguments.positional.into_iter().zip(&ty.parameters) {
        let argument = convert(cx, argument, parameter)?;
        note_resize(cx, &Operand { origin: Origin::Unknown, ..argument.clone() });
        operands.push(argument);
    }
    note_write(cx, Origin::Unknown);
    let both = vec![callee.clone(), Operand::zero(&callee.ty)];
    let is_missing = cx.builder.pure(Pure::Identical, both, Type::BOOL).words[0];
    cx.fail_if(is_missing, ErrorKind::Attribute, "no function has been put here", &[]);
    Ok(cx.op(Op::CallValue, operands, ty.result.clone()))
}
