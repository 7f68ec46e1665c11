//! A function compiled for one list of types, and a run of it.

#![allow(unsafe_code)]

use std::collections::HashMap;

use hotloop_ir::{ErrorKind, Routine, Site, SiteId, Sources};
use hotloop_jit::Code;
use hotloop_rt::abi::{Context, Entry, OwningSites, Stop};
use hotloop_rt::heap::Block;
use hotloop_rt::system::stack;

use super::{
    CallFrame, Compiler, Effects, Raise, Signature, Type, compile, entry, forecast, owner_words,
    word_count,
};
use super::{Compiled, Resumer};
use crate::program::Program;
use crate::routines::drop_calls;
use crate::tier::{BaselineTimer, Urgency};
use crate::{Error, Failure, Result, Tier};

pub struct Specialisation {
    pub parameters: Vec<Type>,
    pub result: Type,
    pub effects: Effects,
    /// The code that resumes each type of generator that the result can lead to.
    pub resumers: Vec<Self>,
    pub(super) program: Program,
    pub(super) sources: Sources,
    loop_depth: usize,
    raises: HashMap<SiteId, Raise>,
    /// See [`OwningSites`].
    owning_sites: Vec<bool>,
    result_words: usize,
    result_owners: Vec<usize>,
}

/// Why a call has no result. It is small, since every call moves a `Result` that could hold one.
pub enum Stopped<'a> {
    Failed(Box<Failure<'a>>),
    Error(Box<Error>),
}

impl Specialisation {
    pub(super) fn new(signature: &Signature, compiler: &mut Compiler) -> Result<Self> {
        let Signature { parameters, result } = signature;
        let compiled = compile(compiler.host, compiler.function, parameters, result.as_ref());
        let compiled = compiled.map_err(Error::Compile)?;
        let resumers =
            compiled.resumers.iter().cloned().map(|Resumer { frame, function, result }| {
                Self::of(Compiled { function, result, ..compiled.clone() }, &[frame])
            });
        let resumers = resumers.collect::<Result<_>>()?;
        Ok(Self { resumers, ..Self::of(compiled, parameters)? })
    }

    fn of(compiled: Compiled, parameters: &[Type]) -> Result<Self> {
        let effects = Effects::of(&compiled, parameters);
        let Compiled { mut module, sources, function, result, raises, .. } = compiled;
        if effects.foreign_calls.generator && !effects.is_parallel {
            // The host's lock on a generator is enough for one thread.
            drop_calls(&mut module, &[Routine::LockGenerator, Routine::UnlockGenerator]);
        }
        let is_owning = |(number, site): (usize, &Site)| {
            site.kind == ErrorKind::Raised
                && raises.get(&SiteId::new(number)).is_none_or(|raise| raise.is_in_block)
        };
        let owning_sites = module.sites.iter().enumerate().map(is_owning).collect();
        let numbered = module.function(function).name.clone();
        let name = numbered.split('.').next().unwrap_or_default();
        let entry = entry::over_frame(&mut module, function);
        let program = Program::function(name, (module, entry), false)?.with_sources(&sources);
        Ok(Self {
            parameters: parameters.into(),
            resumers: Vec::new(),
            effects,
            loop_depth: forecast::loop_depth(&program),
            program,
            sources,
            raises,
            owning_sites,
            result_words: word_count(&result),
            result_owners: owner_words(&result),
            result,
        })
    }

    /// Waits for optimised code if a call on `frame` would, so that the host need not hold the GIL
    /// meanwhile.
    #[inline]
    pub fn await_code(
        &self,
        frame: &[u64],
        always_optimised: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        if self.program.optimised().is_some() {
            return Ok(());
        }
        match self.urgency(frame, always_optimised) {
            Urgency::IfCalledAgain | Urgency::Soon => Ok(()),
            urgency => stack::with_ample_room(|| self.program.code(urgency, should_stop)).map(drop),
        }
    }

    /// Runs the code on the arguments in `frame`, and returns the words of the result, which go to
    /// [`Self::release`] in the end. `always_optimised` means that the user asked for optimised code.
    ///
    /// # Safety
    /// `frame` holds a live value of each parameter's type.
    // Out of line, the result is written in words and read whole, which stalls the processor.
    #[inline(always)]
    pub unsafe fn call<'a>(
        &self,
        frame: &'a mut CallFrame,
        always_optimised: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> std::result::Result<&'a [u64], Stopped<'_>> {
        let arguments = frame.len();
        frame.resize(arguments + self.result_words, 0);
        let outcome = match self.program.optimised() {
            // SAFETY: the caller's promise.
            Some(code) if !self.program.needs_room => unsafe { self.run(code, frame, should_stop) },
            // SAFETY: the caller's promise.
            _ => stack::with_ample_room(|| unsafe {
                self.run_any(frame, always_optimised, should_stop)
            })
            .map_err(Stopped::Error)?,
        };
        outcome.map(|()| &frame[arguments..]).map_err(|stop| self.stopped(stop))
    }

    /// The optimised code, if it can run in the context of other code that calls it: it needs little
    /// stack, starts no threads, and calls nothing that could lead back to it.
    pub fn as_leaf(&self) -> Option<Entry> {
        let Effects { is_parallel, calls_c, calls_python, foreign_calls, .. } = &self.effects;
        let is_leaf = !(*is_parallel || *calls_c || *calls_python || foreign_calls.plain);
        let code = self.program.optimised().filter(|_| is_leaf && !self.program.needs_room)?;
        // SAFETY: every program's entry has this signature.
        Some(unsafe { std::mem::transmute::<*const u8, Entry>(code.entry()) })
    }

    /// Takes out of `context` the failure that the code of [`Self::as_leaf`] has left there.
    ///
    /// # Safety
    /// The context has a failure, and it is this code's.
    #[cold]
    pub unsafe fn take_failure(&self, context: &mut Context) -> Stopped<'_> {
        // SAFETY: the caller's promise.
        self.stopped(context.take_stop(unsafe { OwningSites::new(&self.owning_sites) }))
    }

    /// # Safety
    /// `result` is what a call returned, and is not used again.
    #[inline]
    pub unsafe fn release(&self, result: &[u64]) {
        for word in &self.result_owners {
            // SAFETY: a result comes with one reference to each owner.
            drop(unsafe { Block::from_word(result[*word]) });
        }
    }

    /// # Safety
    /// `code` is this program's. `frame` holds a live value of each parameter's type, and has room
    /// for the result.
    #[inline]
    unsafe fn run(
        &self,
        code: &Code,
        frame: &mut [u64],
        should_stop: &mut dyn FnMut() -> bool,
    ) -> std::result::Result<(), Stop> {
        // SAFETY: every program's entry has this signature, the frame is as `call` demands, and
        // the sites are this code's.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(code.entry());
            let mut context = Context::new(should_stop, self.program.is_recursive);
            context.owning_sites = OwningSites::new(&self.owning_sites);
            context.call_at(entry, frame.as_mut_ptr())
        }
    }

    /// Chooses the tier and runs. A baseline run that turns out long asks for optimised code, and
    /// then for the continuations in which it goes on.
    ///
    /// # Safety
    /// `frame` is as [`Self::run`] needs it.
    #[inline(never)]
    unsafe fn run_any(
        &self,
        frame: &mut [u64],
        always_optimised: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<std::result::Result<(), Stop>> {
        let (code, tier) = self.code(frame, always_optimised, should_stop)?;
        if tier == Tier::Optimised || self.loop_depth == 0 {
            // SAFETY: as for `call`.
            return Ok(unsafe { self.run(code, frame, should_stop) });
        }
        let mut timer = BaselineTimer::start();
        let mut poll = || {
            // After an error here the call goes on as it is, and the next one reports it.
            if timer.is_due()
                && self
                    .program
                    .code(Urgency::Soon, &mut || false)
                    .is_ok_and(|it| it.1 == Tier::Optimised)
            {
                _ = self.program.hand_over(false);
            }
            should_stop()
        };
        // SAFETY: as for `call`.
        let outcome = unsafe { self.run(code, frame, &mut poll) };
        self.program.policy.record_call(timer.elapsed());
        Ok(outcome)
    }

    pub(super) fn code(
        &self,
        frame: &[u64],
        always_optimised: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(&Code, Tier)> {
        match self.program.optimised() {
            Some(code) => Ok((code, Tier::Optimised)),
            None => self.program.code(self.urgency(frame, always_optimised), should_stop),
        }
    }

    fn urgency(&self, frame: &[u64], always_optimised: bool) -> Urgency {
        if always_optimised {
            return Urgency::Always;
        }
        self.program.policy.urgency(forecast::of_call(self.loop_depth, &self.parameters, frame))
    }

    #[cold]
    fn stopped(&self, stop: Stop) -> Stopped<'_> {
        let Stop::Failed { site, values } = stop else { return Stopped::Error(Error::Host.into()) };
        let (raise, sources) = (self.raises.get(&SiteId::new(site)), &self.sources);
        let site = &self.program.module.sites[site];
        Stopped::Failed(Box::new(Failure { site, values, raise, sources }))
    }
}
