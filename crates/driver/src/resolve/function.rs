//! Picks the loop of a Python function, or makes one for the types of a call.

use hotloop_ir::DType;

use super::Resolution;
use super::loops::{self, Preference};
use crate::casting::Casting;
use crate::error::bail;
use crate::typed_loop::TypedLoop;
use crate::ufunc::{self, PythonUfunc};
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
    // As in Numba, a new loop takes a Python number as 64-bit whatever the arrays beside it are.
    let own_inputs = Vec::from_iter(inputs.iter().filter_map(dtype_of));
    let chosen = match options.dtype {
        _ if function.is_generalised => {
            let outputs = outputs.iter().map(|output| options.dtype.or(dtype_of(output)));
            let Some(outputs) = outputs.collect() else {
                bail!(
                    Type,
                    "{} has no signatures, so a call must pass its outputs or dtype=",
                    kernel.name
                );
            };
            let own = TypedLoop { inputs: own_inputs, outputs };
            earlier_generalised_loop(function, inputs, &own, options)?.unwrap_or(own)
        }
        Some(dtype) => TypedLoop { inputs: vec![dtype; inputs.len()], outputs: vec![dtype] },
        None => match earlier_loop(kernel, function, arguments, options)? {
            Some(earlier) => earlier,
            None => TypedLoop { outputs: vec![function.result(&own_inputs)?], inputs: own_inputs },
        },
    };
    loops::check_casts(kernel, &chosen, arguments, options)?;
    Ok(Resolution::of([chosen.inputs, chosen.outputs].concat()))
}

/// As in Numba, the first loop so far that holds the inputs, even if a later one fits them exactly.
/// Numba raises if `casting` forbids that loop, and here the call then gets another.
fn earlier_loop(
    kernel: &Description,
    function: &PythonUfunc,
    arguments: &[Argument],
    options: &Options,
) -> Result<Option<TypedLoop>> {
    for signature in (function.earlier_loops)()? {
        let dtypes = Vec::from_iter(signature.parameters.iter().filter_map(ufunc::dtype_of));
        if loops::are_held(&arguments[..kernel.input_count], &dtypes) {
            let earlier = function.to_loop(&signature, kernel.input_count)?;
            if loops::check_casts(kernel, &earlier, arguments, options).is_ok() {
                return Ok(Some(earlier));
            }
        }
    }
    Ok(None)
}

/// The same for a generalised ufunc, which prefers a loop for the very types of its inputs. Numba would
/// also take one whose outputs are narrower than those of the call, and lose digits. One without outputs
/// writes to its inputs, and Numba would lose that.
fn earlier_generalised_loop(
    function: &PythonUfunc,
    inputs: &[Argument],
    own: &TypedLoop,
    options: &Options,
) -> Result<Option<TypedLoop>> {
    let can_cast = !options.keeps_arrays && options.casting == Casting::SameKind;
    if !can_cast || options.dtype.is_some() || own.outputs.is_empty() {
        return Ok(None);
    }
    let earlier = (function.earlier_loops)()?;
    let earlier = earlier.iter().map(|it| function.to_loop(it, inputs.len()));
    let mut earlier = earlier.collect::<Result<Vec<_>>>()?;
    earlier.retain(|it| {
        let suits = |(made, given): (&DType, &DType)| {
            given.fits_in(*made) && options.casting.allows(*made, *given, false)
        };
        loops::are_held(inputs, &it.inputs) && it.outputs.iter().zip(&own.outputs).all(suits)
    });
    Ok(earlier.into_iter().min_by_key(|it| it.inputs != own.inputs))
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
