//! Chooses among a ufunc's typed loops by NumPy's rules of promotion.

use hotloop_ir::{DType, DTypeKind};

use super::Resolution;
use crate::casting::{Casting, category};
use crate::error::bail;
use crate::typed_loop::TypedLoop;
use crate::{Argument, Description, Options, Origin, Result};

/// An input as promotion sees it.
#[derive(Clone, Copy)]
struct Input {
    dtype: DType,
    is_weak: bool,
    swapped: bool,
}

impl Input {
    fn fits(self, to: DType, casting: Casting) -> bool {
        (self.is_weak && category(self.dtype) <= category(to))
            || casting.allows(self.dtype, to, self.swapped)
    }

    fn is_held_by(self, to: DType) -> bool {
        self.fits(to, Casting::No) || self.dtype.fits_in(to)
    }
}

/// Whether a call's inputs can safely be cast to these dtypes.
pub(super) fn are_held(arguments: &[Argument], dtypes: &[DType]) -> bool {
    inputs(arguments, None).iter().zip(dtypes).all(|(input, to)| input.is_held_by(*to))
}

/// A weak scalar stays weak beside an array or a `dtype=` of its category or a higher one. Otherwise it has its
/// default type, except that a complex scalar keeps the precision of a float array.
fn inputs(arguments: &[Argument], requested: Option<DType>) -> Vec<Input> {
    let describe = |argument: &Argument| match argument {
        Argument::Array(view) => {
            Some(Input { dtype: view.dtype, is_weak: false, swapped: view.flags.swapped })
        }
        Argument::Number(n) => {
            Some(Input { dtype: n.dtype, is_weak: n.origin == Origin::Weak, swapped: false })
        }
        Argument::Absent => None,
    };
    let mut inputs: Vec<_> = arguments.iter().filter_map(describe).collect();
    let strong = inputs
        .iter()
        .filter(|input| !input.is_weak)
        .map(|input| input.dtype)
        .chain(requested)
        .reduce(DType::promote);
    for input in inputs.iter_mut().filter(|input| input.is_weak) {
        input.is_weak = strong.is_some_and(|strong| category(strong) >= category(input.dtype));
        if let Some(strong) =
            strong.filter(|strong| !input.is_weak && strong.kind() == DTypeKind::Float)
        {
            input.dtype = strong.promote(DType::Complex64);
        }
    }
    inputs
}

/// Which of the loops that can take a call's inputs is chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Preference {
    /// One that needs no cast, or else the first.
    Exact,
    First,
}

pub(super) fn resolve(
    kernel: &Description,
    loops: &[TypedLoop],
    preference: Preference,
    arguments: &[Argument],
    options: &Options,
) -> Result<Resolution> {
    let name = &kernel.name;
    let inputs = inputs(&arguments[..kernel.input_count], options.dtype);
    let has_dtype = |candidate: &TypedLoop| {
        options.dtype.is_none_or(|dtype| candidate.outputs.iter().all(|o| *o == dtype))
    };
    let first = |accepts: &dyn Fn(Input, DType) -> bool| {
        let takes = |candidate: &TypedLoop| {
            inputs.iter().zip(&candidate.inputs).all(|(i, to)| accepts(*i, *to))
        };
        loops.iter().position(|candidate| has_dtype(candidate) && takes(candidate))
    };
    let exact = first(&|input, to| {
        if input.is_weak { input.fits(to, Casting::No) } else { input.dtype == to }
    })
    .filter(|_| preference == Preference::Exact);
    let safe = || first(&Input::is_held_by);
    let allowed = || {
        options.dtype.and_then(|_| {
            first(&|input, to| input.fits(to, options.casting)).or(first(&|_, _| true))
        })
    };
    let Some(snippet) = exact.or_else(safe).or_else(allowed) else {
        let given: Vec<_> = inputs.iter().map(|input| input.dtype.name()).collect();
        let wanted = options.dtype.map(|dtype| format!(" and dtype={dtype}")).unwrap_or_default();
        let taken = loops.iter().map(|known| {
            let names: Vec<_> = known.inputs.iter().map(|dtype| dtype.name()).collect();
            format!("({})", names.join(", "))
        });
        bail!(
            Type,
            "ufunc '{name}' has no loop for the input types ({}){wanted}; its loops take {}",
            given.join(", "),
            taken.collect::<Vec<_>>().join(", ")
        );
    };
    let chosen = &loops[snippet];
    check_casts(kernel, chosen, arguments, options)?;
    let dtypes = [&chosen.inputs[..], &chosen.outputs].concat();
    let typedefs = kernel
        .parameters
        .iter()
        .zip(&dtypes)
        .map(|(p, dtype)| (format!("{}_type", p.name), *dtype));
    Ok(Resolution { typedefs: typedefs.collect(), dtypes, snippet })
}

/// Checks that `casting` lets the arguments be cast to and from the types of the `chosen` loop.
pub(super) fn check_casts(
    kernel: &Description,
    chosen: &TypedLoop,
    arguments: &[Argument],
    options: &Options,
) -> Result<()> {
    let (name, rule) = (&kernel.name, options.casting.name());
    let inputs = inputs(&arguments[..kernel.input_count], options.dtype);
    for (number, (input, to)) in inputs.iter().zip(&chosen.inputs).enumerate() {
        if !input.fits(*to, options.casting) {
            let from = input.dtype;
            bail!(
                Type,
                "cannot cast ufunc '{name}' input {number} from {from} to {to} with casting rule '{rule}'"
            );
        }
    }
    for (number, (argument, from)) in
        arguments[kernel.input_count..].iter().zip(&chosen.outputs).enumerate()
    {
        if let Some(view) = argument
            .view()
            .filter(|view| !options.casting.allows(*from, view.dtype, view.flags.swapped))
        {
            let to = view.dtype;
            bail!(
                Type,
                "cannot cast ufunc '{name}' output {number} from {from} to {to} with casting rule '{rule}'"
            );
        }
    }
    Ok(())
}
