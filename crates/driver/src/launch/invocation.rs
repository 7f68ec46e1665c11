//! Runs one program of a launch. The tier policy picks its code, and the runtime's scheduler its
//! threads. Both go by the time of one element, which starts as a guess and is then measured.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use hotloop_ir::{Diagnostic, FunctionId, Module};
use hotloop_jit::Code;
use hotloop_rt::abi::{Entry, Stop, stream_word};
use hotloop_rt::nest::Nest;
use hotloop_rt::schedule::{self, Parallelism, Scheduler, Speed, Workload};
use hotloop_rt::system::{CACHE_LINE_BYTES, stack};
use hotloop_rt::work::Work;

use super::{Cache, Caller};
use crate::program::Program;
use crate::report::{self, Report};
use crate::specialise::Specialisation;
use crate::tier::{Forecast, Tier, Urgency};
use crate::{Description, Error, Raised, Result};

/// An element with loops of its own can cost anything, so a call times this many first. They fill
/// a vector register.
const FIRST_PIECE: usize = 16;

/// A store that straddles two cache lines costs as much as two, so the tasks of a row this long
/// start where a line of its output does.
const LONG_ROW: usize = 4096;

/// Compiles a kernel loop. `is_scalar` says that its elements do not run in vector lanes.
pub(super) fn compile(
    kernel: &Description,
    specialisation: &Specialisation,
    entry: (Module, FunctionId),
    is_scalar: bool,
) -> Result<Program> {
    let Specialisation { function, effects, storage, cost, sources, .. } = specialisation;
    let program = if function.is_some() && is_scalar {
        // A Python function may call much of the prelude, which is too large to inline throughout.
        let mut program = Program::function(kernel.name(), entry, kernel.fast_math)?;
        program.needs_room |= effects.calls_python;
        program
    } else {
        Program::kernel(kernel.name(), entry, kernel.fast_math)?
    };
    // The loop adds a load or a store for each operand, and its own step.
    let operations = cost.operations as usize + storage.len() + 1;
    let bytes = storage.iter().map(|storage| storage.dtype.bytes()).sum();
    program.policy.guess_speed(operations, bytes, !is_scalar);
    Ok(program.with_sources(sources))
}

/// How much an invocation has to do, and how that may be cut up.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// The positions of the nest, which are the scheduler's units.
    pub count: usize,
    /// How many of the user's elements each position stands for.
    pub weight: usize,
    /// A task should be a multiple of this many positions, if there are enough.
    pub grain: usize,
    /// Whether the elements must run one after another.
    pub is_serial: bool,
    /// Why they do not run in vector lanes.
    pub kept_scalar: Option<&'static str>,
    /// A stream that whole vectors are stored to, one after another.
    pub stored: Option<usize>,
}

/// A program with a frame that is ready to run.
pub(super) struct Invocation<'a> {
    pub cache: &'a Cache,
    pub specialisation: &'a Arc<Specialisation>,
    pub program: &'a Arc<Program>,
    pub nest: &'a Nest,
    pub frame: &'a [u64],
    pub extent: &'a Extent,
}

impl Invocation<'_> {
    #[inline(always)]
    pub fn run<'a>(&self, caller: &mut impl Caller<'a>) -> Result<()> {
        if caller.reports().is_some() || self.program.needs_room {
            self.run_with_room(caller)
        } else {
            self.run_here(caller)
        }
    }

    #[inline(never)]
    fn run_with_room<'a>(&self, caller: &mut impl Caller<'a>) -> Result<()> {
        // The threads of a parallel loop inside it could otherwise wait for the GIL for ever.
        if self.specialisation.effects.calls_python && caller.should_stop() {
            return Err(Error::Host.into());
        }
        stack::with_ample_room(|| {
            if caller.reports().is_some() { self.describe(caller) } else { self.run_here(caller) }
        })
    }

    #[inline(always)]
    fn run_here<'a>(&self, caller: &mut impl Caller<'a>) -> Result<()> {
        match self.program.optimised() {
            Some(code) if self.is_small(Tier::Optimised) => {
                self.run_small(code, Tier::Optimised, &mut || caller.should_stop())
            }
            _ => self.run_any(&mut || caller.should_stop()),
        }
    }

    #[inline]
    fn speed(&self, tier: Tier) -> Speed {
        // Converting from `i64` is one instruction, and from `usize` several.
        let weight = self.extent.weight as i64 as f32;
        let ns_per_unit = self.program.policy.ns_per_element(tier) * weight;
        Speed { ns_per_unit, is_provisional: tier == Tier::Baseline }
    }

    fn record(&self, tier: Tier, ns_per_unit: f32) {
        self.program.policy.record_speed(tier, ns_per_unit / self.extent.weight as f32);
    }

    #[inline]
    fn is_small(&self, tier: Tier) -> bool {
        schedule::is_small(self.speed(tier).ns_per_unit * self.extent.count as i64 as f32)
            && !self.needs_probe()
    }

    #[inline]
    fn needs_probe(&self) -> bool {
        self.specialisation.cost.is_open_ended && self.extent.count > FIRST_PIECE
    }

    #[inline]
    fn work(&self, code: &Code) -> Work<'_> {
        // SAFETY: every program's entry has this signature. The launch built the nest and the
        // frame from views, which vouch for their memory, and chose the program by their layout.
        unsafe {
            Work::new(
                std::mem::transmute::<*const u8, Entry>(code.entry()),
                self.program.is_recursive,
                self.nest,
                self.frame,
            )
        }
    }

    /// Runs all of it here, reading no clock unless it turns out long after all.
    #[inline(always)]
    fn run_small(
        &self,
        code: &Code,
        tier: Tier,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let mut long_since = None;
        let outcome = self.work(code).run(0..self.extent.count, &mut || {
            long_since.get_or_insert_with(Instant::now);
            should_stop()
        });
        if let Some(since) = long_since {
            self.record(tier, since.elapsed().as_nanos() as f32 / self.extent.count as f32);
        }
        outcome.map_err(|stop| self.error(stop))
    }

    /// The code for a call that has `count` positions left.
    fn code(&self, count: usize, should_stop: &mut dyn FnMut() -> bool) -> Result<(&Code, Tier)> {
        let forecast = Forecast::Elements(count.saturating_mul(self.extent.weight));
        let urgency = match self.cache.is_always_optimised() {
            true => Urgency::Always,
            false => self.program.policy.urgency(forecast),
        };
        self.program.code(urgency, should_stop)
    }

    fn scheduler(&self, tier: Tier) -> Scheduler<'static> {
        let Extent { count, grain, is_serial, .. } = *self.extent;
        let parallelism = if is_serial { Parallelism::Serial } else { Parallelism::Automatic };
        let workload = Workload {
            is_uneven: self.specialisation.cost.is_open_ended,
            grain,
            first_piece: FIRST_PIECE,
            ..Workload::new(count, parallelism)
        };
        Scheduler::new(workload, self.speed(tier))
    }

    #[inline(never)]
    fn run_any(&self, should_stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let (code, mut tier) = self.code(self.extent.count, should_stop)?;
        if self.is_small(tier) {
            return self.run_small(code, tier, should_stop);
        }
        let (mut scheduler, mut work) = (self.scheduler(tier), self.work(code));
        let error = |stop| self.error(stop);
        if self.needs_probe() {
            scheduler.probe(&work.part(), should_stop).map_err(error)?;
            self.record(tier, scheduler.speed.ns_per_unit);
            if scheduler.remaining() == 0 {
                return Ok(());
            }
            // The measurement may have shown that optimised code is worth waiting for.
            let better = self.code(scheduler.remaining(), should_stop)?;
            (work, tier) = (self.work(better.0), better.1);
            scheduler.speed = self.speed(tier);
        } else if let Some(head @ 1..) = self.elements_before_a_line() {
            scheduler.run_here(head, &work.part(), should_stop).map_err(error)?;
        }
        scheduler.finish(&work.part(), should_stop).map_err(error)?;
        self.record(tier, scheduler.speed.ns_per_unit);
        Ok(())
    }

    /// How many elements come before the first whole cache line of the output, if that matters.
    fn elements_before_a_line(&self) -> Option<usize> {
        let is_one_long_row = (LONG_ROW..=self.nest.row_length()).contains(&self.extent.count);
        let stream = self.extent.stored.filter(|_| is_one_long_row)?;
        let bytes = (self.frame[stream_word(stream)] as usize).wrapping_neg() % CACHE_LINE_BYTES;
        bytes.checked_div(self.nest.row_strides()[stream] as usize)
    }

    #[cold]
    fn describe<'a>(&self, caller: &mut impl Caller<'a>) -> Result<()> {
        let tier = self.code(self.extent.count, &mut || caller.should_stop())?.1;
        let Specialisation { signature, sources, function, .. } = &**self.specialisation;
        let mut report = Report::new(self.program, sources, report::types(signature), tier);
        report.elements = self.extent.count * self.extent.weight;
        report.threads = self.scheduler(tier).threads();
        if let Some(reason) = self.extent.kept_scalar {
            // A Python function does not start at the first line of its file.
            let location = match function {
                Some(_) => "the loop over elements".into(),
                None => report::first_line(sources),
            };
            match report.of_elements {
                Some(remark) => report.nests.insert(0, (remark, location)),
                None => report.scalar_loops.insert(0, format!("{location}: {reason}")),
            }
            report.scalar_loops.dedup();
        }
        if let Some(reports) = caller.reports() {
            reports.push(report);
        }
        Ok(())
    }

    #[cold]
    fn error(&self, stop: Stop) -> Box<Error> {
        let Stop::Failed { site, values } = stop else { return Error::Host.into() };
        if let Some(compiled) = &self.specialisation.function {
            let raised = Raised::new(compiled, site, &self.program.module.sites[site], values);
            return Error::Raised(raised).into();
        }
        let (site, sources) = (&self.program.module.sites[site], &self.specialisation.sources);
        let rendered = Diagnostic::new(site.format(&values), site.span).render(sources);
        Error::Failed(site.kind, rendered).into()
    }
}
