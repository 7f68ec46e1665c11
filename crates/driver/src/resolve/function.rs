//! Picks the loop of a Python function, or makes one for the types of a call.

use hotloop_ir::DType;

use super::Resolution;
use super::loops::{self, Preference};
use crate::error::bail;
use crate::typed_loop::TypedLoop;
use crate::ufunc::PythonUfunc;
use crate::{Argument, Description, Options, Result};

pub(super) fn resolve(
    kernel: &Description,
    function: &PythonUfunc,
    arguments: &[Argument],
    options: &Options,
) -> Result<Resolution> {
    let declared = function.loops(kernel.input_count)?;
    if !declared.is_empty() {
        // Numba's plain ufuncs go by the order of their signatures alone.
        let is_plain = !function.is_generalised && !function.is_parallel;
        let preference = if is_plain { Preference::First } else { Preference::Exact };
        return loops::resolve(kernel, declared, preference, arguments, options);
    }
    let (inputs, outputs) = arguments[..kernel.parameters.len()].split_at(kernel.input_count);
    let made = match options.dtype {
        _ if function.is_generalised => {
            let outputs = outputs.iter().map(|output| options.dtype.or(dtype_of(output)));
            let Some(outputs) = outputs.collect() else {
                bail!(
                    Type,
                    "{} has no signatures, so a call must pass its outputs or dtype=",
                    kernel.name
                );
            };
            TypedLoop { inputs: inputs.iter().filter_map(dtype_of).collect(), outputs }
        }
        Some(dtype) => TypedLoop { inputs: vec![dtype; inputs.len()], outputs: vec![dtype] },
        None => {
            // As in Numba, a Python number is 64-bit whatever the arrays beside it are.
            function.loop_for(inputs.iter().filter_map(dtype_of).collect(), kernel.input_count)?
        }
    };
    loops::check_casts(kernel, &made, arguments, options)?;
    Ok(Resolution::of([made.inputs, made.outputs].concat()))
}

/// The types of [`Description::tree`], which folds in that of its first item.
pub(super) fn resolve_tree(arguments: &[Argument]) -> Resolution {
    let dtype = dtype_of(&arguments[2]).unwrap_or(DType::Float64);
    Resolution::of(vec![dtype, DType::Bool, dtype, DType::Bool, dtype])
}

fn dtype_of(argument: &Argument) -> Option<DType> {
    match argument {
        Argument::Array(view) => Some(view.dtype),
        Argument::Number(number) => Some(number.dtype),
        Argument::Absent => None,
    }
}
