//! A ufunc's typed loops, and the choice between them.

use hotloop_ir::{DType, DTypeKind};

use super::Resolution;
use super::promotion::{Casting, category};
use crate::error::bail;
use crate::{Argument, Kernel, Options, Origin, Result};

/// NumPy's one-letter type codes, and ml-dtypes' for bfloat16.
const CODES: [(char, DType); 19] = [
    ('?', DType::Bool),
    ('b', DType::Int8),
    ('h', DType::Int16),
    ('i', DType::Int32),
    ('l', DType::Int64),
    ('q', DType::Int64),
    ('p', DType::Int64),
    ('B', DType::UInt8),
    ('H', DType::UInt16),
    ('I', DType::UInt32),
    ('L', DType::UInt64),
    ('Q', DType::UInt64),
    ('P', DType::UInt64),
    ('e', DType::Float16),
    ('E', DType::BFloat16),
    ('f', DType::Float32),
    ('d', DType::Float64),
    ('F', DType::Complex64),
    ('D', DType::Complex128),
];

pub(crate) struct Loop {
    pub inputs: Vec<DType>,
    pub outputs: Vec<DType>,
}

impl Loop {
    /// Reads loops such as `"ff->f"`. There is at least one, and all have the same arity.
    pub fn parse_all<'a>(kernel: &str, texts: impl Iterator<Item = &'a str>) -> Result<Vec<Self>> {
        let dtypes = |codes: &str| {
            let dtype = |letter| CODES.iter().find(|code| code.0 == letter).map(|code| code.1);
            codes
                .trim()
                .chars()
                .map(dtype)
                .collect::<Option<Vec<_>>>()
                .filter(|found| !found.is_empty())
        };
        let mut loops: Vec<Self> = Vec::new();
        for text in texts {
            // As in CuPy, "ff" is short for "ff->ff".
            let (inputs, outputs) = text.split_once("->").unwrap_or((text, text));
            let (Some(inputs), Some(outputs)) = (dtypes(inputs), dtypes(outputs)) else {
                bail!(
                    Value,
                    "{kernel}: bad types {text:?}; write NumPy's type codes, as in \"ff->f\""
                );
            };
            if loops.first().is_some_and(|first| {
                (first.inputs.len(), first.outputs.len()) != (inputs.len(), outputs.len())
            }) {
                bail!(
                    Value,
                    "{kernel}: {text:?} has other numbers of inputs and outputs than the first op"
                );
            }
            loops.push(Self { inputs, outputs });
        }
        if loops.is_empty() {
            bail!(Value, "{kernel}: a ufunc needs at least one op");
        }
        Ok(loops)
    }
}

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
    kernel: &Kernel,
    loops: &[Loop],
    preference: Preference,
    arguments: &[Argument],
    options: &Options,
) -> Result<Resolution> {
    let name = &kernel.name;
    let inputs = inputs(&arguments[..kernel.input_count], options.dtype);
    let has_dtype = |candidate: &Loop| {
        options.dtype.is_none_or(|dtype| candidate.outputs.iter().all(|o| *o == dtype))
    };
    let first = |accepts: &dyn Fn(Input, DType) -> bool| {
        let takes =
            |candidate: &Loop| inputs.iter().zip(&candidate.inputs).all(|(i, to)| accepts(*i, *to));
        loops.iter().position(|candidate| has_dtype(candidate) && takes(candidate))
    };
    let exact = first(&|input, to| {
        if input.is_weak { input.fits(to, Casting::No) } else { input.dtype == to }
    })
    .filter(|_| preference == Preference::Exact);
    let safe = || first(&|input, to| input.fits(to, Casting::No) || input.dtype.fits_in(to));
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
    kernel: &Kernel,
    chosen: &Loop,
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
