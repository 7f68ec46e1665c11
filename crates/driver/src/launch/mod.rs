//! The launch path that every kind of kernel shares.
//!
//! Everything that can be wrong with a call is found before any output is written.

mod broadcast;
mod cache;
mod caller;
mod cuda;
mod frame;
mod function;
mod invocation;
mod map;
mod overlap;
mod reduce;
mod replay;

use smallvec::SmallVec;

pub(crate) use cache::Cache;
use cache::Variant;
pub use caller::Caller;

use crate::error::bail;
use crate::specialise::{Specialisation, Specialiser};
use crate::{Argument, Description, Kind, NewArray, Options, Result};

type Shape = SmallVec<[usize; 8]>;

/// A call in progress.
struct Launch<'k, 'a, C> {
    kernel: &'k Description,
    cache: &'k Cache,
    arguments: &'k mut [Argument<'a>],
    options: &'k Options<'k>,
    caller: &'k mut C,
    /// A bit for each output that has been allocated.
    allocated: u64,
    /// A bit for each argument that has been replaced by a copy.
    copied: u128,
    /// Whether the plan so far depends on nothing but the options, types, shapes and strides.
    is_replayable: bool,
}

/// See `Kernel::launch`.
#[inline]
pub(crate) fn run<'a>(
    kernel: &Description,
    cache: &Cache,
    arguments: &mut [Argument<'a>],
    options: &Options,
    caller: &mut impl Caller<'a>,
) -> Result<()> {
    let mut launch = Launch {
        kernel,
        cache,
        arguments,
        options,
        caller,
        allocated: 0,
        copied: 0,
        is_replayable: true,
    };
    // Plans are for the CPU, which must never be given a GPU's addresses.
    if launch.caller.device().is_some() {
        return launch.plan_and_run();
    }
    match launch.find_plan() {
        Some((plan, flat_shape)) if launch.replay(plan, flat_shape)? => Ok(()),
        _ => launch.plan_and_run(),
    }
}

impl<'k, 'a, C: Caller<'a>> Launch<'k, 'a, C> {
    #[inline(never)]
    fn plan_and_run(&mut self) -> Result<()> {
        self.check_outputs()?;
        if self.kernel.has_arrays && self.kernel.function().is_none() {
            self.normalise_arrays()?;
        }
        if self.kernel.kind == Kind::Reduction { self.reduce() } else { self.map() }
    }

    #[inline]
    fn allocate(
        &mut self,
        operand: usize,
        specialisation: &Specialisation,
        shape: &[usize],
        fortran: bool,
    ) -> Result<()> {
        let (dtype, zeroed) =
            (specialisation.storage[operand].dtype, specialisation.zeroes(operand));
        let array = NewArray { dtype, shape, fortran, zeroed };
        self.arguments[operand] = Argument::Array(self.caller.allocate(operand, array)?);
        self.allocated |= 1 << operand;
        Ok(())
    }

    #[inline]
    fn was_allocated(&self, operand: usize) -> bool {
        self.allocated != 0 && self.allocated.unbounded_shr(operand as u32) & 1 != 0
    }

    #[inline]
    fn outputs(&self) -> std::ops::Range<usize> {
        self.kernel.input_count..self.kernel.parameters.len()
    }

    #[inline]
    fn check_outputs(&self) -> Result<()> {
        for operand in self.outputs() {
            let (name, this) = (&self.kernel.name, &self.kernel.parameters[operand].name);
            match &self.arguments[operand] {
                Argument::Number(_) => {
                    bail!(Type, "{name}: the output '{this}' must be an array, not a scalar")
                }
                Argument::Array(view) if !view.flags.writable => {
                    bail!(Value, "{name}: the output '{this}' is read-only")
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The code for these arguments. It fails if the code writes to an input that is read-only, or
    /// that has been replaced by a copy.
    fn variant(&self, ndim: usize) -> Result<&'k Variant> {
        let (kernel, arguments) = (self.kernel, &*self.arguments);
        let keeps_arrays =
            kernel.has_arrays && kernel.function().is_some() && self.caller.device().is_some();
        let options = &Options { keeps_arrays, ..*self.options };
        let variant = self.cache.variant(Specialiser { kernel, arguments, options, ndim })?;
        let specialisation = &variant.specialisation;
        let mut written = specialisation.effects.written;
        for &operand in specialisation.body.written_inputs() {
            let (name, this) = (&self.kernel.name, self.kernel.operand_name(operand));
            if self.arguments[operand].view().is_some_and(|view| !view.flags.writable) {
                bail!(
                    Value,
                    "{name}: the input '{this}' is read-only, but the kernel writes to it"
                );
            }
            written |= 1 << operand;
        }
        let lost = self.copied & u128::from(written);
        if lost != 0 {
            let (name, this) = (&self.kernel.name, self.kernel.operand_name(lost.ilog2() as usize));
            bail!(
                Value,
                "{name}: the kernel writes to the input '{this}', so it must be aligned, \
                in native byte order and apart from the outputs; or declare it as an output"
            );
        }
        Ok(variant)
    }

    /// Code indexes arrays and takes pointers into them, so they must be aligned and native.
    fn normalise_arrays(&mut self) -> Result<()> {
        for (operand, parameter) in self.kernel.parameters.iter().enumerate() {
            let is_foreign = |view: &crate::View| view.flags.swapped || !view.flags.aligned;
            if parameter.is_array() && self.arguments[operand].view().is_some_and(is_foreign) {
                // Writing the copy back would undo the other output.
                if parameter.is_output && self.meets_another_output(operand) {
                    let (name, this) = (&self.kernel.name, &parameter.name);
                    bail!(
                        Value,
                        "{name}: the output '{this}' overlaps another, so it must be aligned and in native byte order"
                    );
                }
                self.copy(operand)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn copy(&mut self, operand: usize) -> Result<()> {
        if let Argument::Array(view) = &mut self.arguments[operand] {
            self.is_replayable = false;
            self.copied |= 1 << operand;
            *view = self.caller.copy(operand, view.dtype)?;
        }
        Ok(())
    }

    /// How many of an argument's last axes stay out of broadcasting, or `None` if all of it does.
    #[inline]
    fn core_ndim(&self, operand: usize) -> Option<usize> {
        match self.kernel.parameters.get(operand).filter(|_| self.kernel.has_arrays) {
            Some(parameter) if parameter.is_raw => None,
            Some(parameter) => Some(parameter.core.len()),
            None => Some(0),
        }
    }

    /// An argument's stride along one axis of a loop over `ndim` axes.
    #[inline]
    fn stride(&self, operand: usize, axis: usize, ndim: usize) -> isize {
        match (self.arguments[operand].view(), self.core_ndim(operand)) {
            (Some(view), Some(core)) => view.broadcast_stride(core, axis, ndim),
            _ => 0,
        }
    }
}
