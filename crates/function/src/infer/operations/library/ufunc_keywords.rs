//! The keywords `where` and `dtype`, which every ufunc takes.

use hotloop_ir::DType;

use crate::formula::Operation;
use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::expression::{array_like, elementwise, unfused};
use crate::infer::operations::arrays::views::require_writable;
use crate::infer::operations::attributes::host_attribute;
use crate::infer::operations::calls::{Arguments, deliver};
use crate::infer::operations::convert::as_type;
use crate::infer::operations::library::call_library;
use crate::rules::is_integral;
use crate::typed::Operand;
use crate::{Static, Type};

/// Calls a ufunc that is given one of those keywords. Any other call gives `None`.
pub fn call_with_keywords(
    cx: &mut Context,
    name: &str,
    arguments: &Arguments,
) -> Result<Option<Operand>> {
    if !arguments.keywords.iter().any(|(keyword, _)| keyword == "where" || keyword == "dtype") {
        return Ok(None);
    }
    let inputs = host_attribute(cx, &Static::Library(name.into()), "nin").ok().flatten();
    let Some(inputs) = inputs.and_then(|count| count.constant_int()) else { return Ok(None) };
    let mut arguments = arguments.clone();
    let has_output = arguments.positional.len() as i128 > inputs;
    let out = if has_output { arguments.positional.pop() } else { arguments.remove("out") };
    let [mask, dtype] = ["where", "dtype"].map(|keyword| arguments.remove(keyword));
    let result = match dtype.filter(|dtype| dtype.ty != Type::None) {
        Some(dtype) => call_in(cx, name, arguments, &dtype)?,
        None => call_library(cx, name, arguments)?,
    };
    let Some(mask) = mask else { return deliver(cx, result, out).map(Some) };
    let out = out.unwrap_or_else(Operand::none);
    if out.ty != Type::None {
        require_writable(cx, &out)?;
    }
    let mask = array_like(cx, mask)?;
    call_library(cx, "ndarray._deliver_where", [unfused(result), mask, out].into()).map(Some)
}

/// Calls a ufunc with its inputs converted to the dtype of its result.
fn call_in(
    cx: &mut Context,
    name: &str,
    mut arguments: Arguments,
    dtype: &Operand,
) -> Result<Operand> {
    let Some(dtype) = as_type(cx, dtype)?.dtype().filter(|dtype| *dtype != DType::Bool) else {
        refuse!(cx, "the dtype of a ufunc must be that of a number"; "convert with astype");
    };
    for input in &mut arguments.positional {
        let given = array_like(cx, input.clone())?;
        if is_integral(dtype) && !given.element_dtype().is_some_and(is_integral) {
            refuse!(cx, "a ufunc does not cast {} to {dtype}", given.ty; "convert it with astype");
        }
        *input = elementwise(cx, Operation::Cast(dtype), vec![given])?;
    }
    let result = unfused(call_library(cx, name, arguments)?);
    if result.element_dtype() != Some(dtype) {
        refuse!(cx, "{name} cannot compute in {dtype}"; "convert its result with astype");
    }
    Ok(result)
}
