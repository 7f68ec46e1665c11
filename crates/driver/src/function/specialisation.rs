//! A function compiled for one list of types, and a run of it.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::time::Instant;

use hotloop_ir::{Callee, Module, Schedule, Site, SiteId, Sources, Stmt, visit};
use hotloop_jit::Code;
use hotloop_rt::abi::{Context, Entry, Stop};
use hotloop_rt::heap::Block;
use hotloop_rt::system::stack;

use super::tier::{History, WORTH_OPTIMISING};
use super::{
    Compiler, Container, Frame, Raise, Signature, Type, compile, entry, owner_words, routines,
    word_count,
};
use crate::program::{Program, Urgency};
use crate::{Error, Result, Tier};

pub struct Specialisation {
    pub parameters: Vec<Type>,
    pub result: Type,
    pub effects: Effects,
    pub(super) program: Program,
    pub(super) sources: Sources,
    pub(super) history: History,
    raises: HashMap<SiteId, Raise>,
    result_words: usize,
    result_owners: Vec<usize>,
}

/// What the host must prepare for.
#[derive(Clone, Copy, Debug)]
pub struct Effects {
    /// Python lists and sets among the arguments may change.
    pub changes_lists: bool,
    /// An array argument may end up in a container that outlives the call, so it needs an owner.
    pub keeps_arrays: bool,
    /// It works on containers that other threads can reach, and that only the GIL protects.
    pub shares_containers: bool,
    /// It calls C functions, such as those of BLAS, which never poll.
    pub calls_c: bool,
    pub calls_python: bool,
    pub is_parallel: bool,
    /// Nothing but its result shows that it ran, so a call can be abandoned and begun again.
    is_pure: bool,
}

/// Why a call has no result.
pub enum Stopped<'a> {
    Failed(Failure<'a>),
    Error(Box<Error>),
}

/// An exception, as compiled code left it.
pub struct Failure<'a> {
    pub site: &'a Site,
    pub values: [i64; 2],
    pub raise: Option<&'a Raise>,
    pub sources: &'a Sources,
}

impl Effects {
    fn of(module: &Module, parameters: &[Type], result: &Type, changes_lists: bool) -> Self {
        let takes = |test: fn(&Type) -> bool| parameters.iter().any(|ty| ty.contains(&test));
        let keeps_arrays = |ty: &Type| is_shared(ty) && ty.contains(&is_memory);
        let has = |mut test: fn(&Stmt) -> bool| {
            module.functions.iter().any(|function| visit::any(&function.body, &mut test))
        };
        let calls_c = has(|stmt| matches!(stmt, Stmt::Call { callee: Callee::Indirect(_), .. }));
        let is_heap = |name: &str| {
            [routines::ALLOCATE, routines::ALLOCATE_CELLS, routines::RETAIN, routines::RELEASE]
                .contains(&name)
        };
        let is_mutable = |ty: &Type| match ty {
            Type::Array(array) => array.writable,
            _ => matches!(ty, Type::Record(_, true) | Type::Container(..)),
        };
        Self {
            changes_lists,
            keeps_arrays: takes(keeps_arrays) || result.contains(&keeps_arrays),
            shares_containers: takes(is_shared),
            calls_c,
            calls_python: entry::calls_python(module),
            is_parallel: has(
                |stmt| matches!(stmt, Stmt::For(counted) if counted.schedule == Schedule::Parallel),
            ),
            is_pure: !calls_c
                && !takes(is_mutable)
                && module.externals.iter().all(|external| is_heap(&external.name)),
        }
    }
}

/// Whether Python holds such a value by reference, and not as a copy.
fn is_shared(ty: &Type) -> bool {
    matches!(ty, Type::Container(Container::TypedList | Container::Dict, _))
}

fn is_memory(ty: &Type) -> bool {
    matches!(ty, Type::Array(_) | Type::Record(..))
}

impl Specialisation {
    pub(super) fn new(signature: &Signature, compiler: &mut Compiler) -> Result<Self> {
        let Signature { parameters, result } = signature;
        let compiled = compile(compiler.host, compiler.function, parameters, result.as_ref());
        let super::Compiled { mut module, sources, function, result, raises, changes_lists } =
            compiled.map_err(Error::Compile)?;
        let effects = Effects::of(&module, parameters, &result, changes_lists);
        entry::bind_routines(&mut module);
        let numbered = module.function(function).name.clone();
        let name = numbered.split('.').next().unwrap_or_default();
        let entry = entry::over_frame(&mut module, function);
        let program = Program::function(name, (module, entry), compiler.fastmath)?;
        Ok(Self {
            parameters: parameters.clone(),
            effects,
            history: History::new(&program),
            program,
            sources,
            raises,
            result_words: word_count(&result),
            result_owners: owner_words(&result),
            result,
        })
    }

    /// Runs the code on the arguments in `frame`, and returns the words of the result, which go to
    /// [`Self::release`] in the end. `insisted` means that the user asked for optimised code.
    ///
    /// # Safety
    /// `frame` holds a live value of each parameter's type.
    #[inline]
    pub unsafe fn call<'a>(
        &self,
        frame: &'a mut Frame,
        insisted: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> std::result::Result<&'a [u64], Stopped<'_>> {
        let arguments = frame.len();
        frame.resize(arguments + self.result_words, 0);
        let outcome = match self.program.optimised() {
            // SAFETY: the caller's promise.
            Some(code) if !self.program.needs_room => unsafe { self.run(code, frame, should_stop) },
            // SAFETY: the caller's promise.
            _ => stack::with_ample_room(|| unsafe { self.run_any(frame, insisted, should_stop) })
                .map_err(Stopped::Error)?,
        };
        outcome.map(|()| &frame[arguments..]).map_err(|stop| self.stopped(stop))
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

    #[inline]
    unsafe fn run(
        &self,
        code: &Code,
        frame: &mut [u64],
        should_stop: &mut dyn FnMut() -> bool,
    ) -> std::result::Result<(), Stop> {
        // SAFETY: every program's entry has this signature, and the frame is as `call` demands.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(code.entry());
            Context::new(should_stop, self.program.is_recursive).call_at(entry, frame.as_mut_ptr())
        }
    }

    /// Chooses the tier, and learns from a baseline run how much optimised code would matter.
    #[inline(never)]
    unsafe fn run_any(
        &self,
        frame: &mut [u64],
        insisted: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<std::result::Result<(), Stop>> {
        let (code, tier) = self.code(frame, insisted, should_stop)?;
        if tier == Tier::Optimised || !self.history.can_be_long() {
            // SAFETY: as for `call`.
            return Ok(unsafe { self.run(code, frame, should_stop) });
        }
        let (began, mut next_look, mut restart) = (Instant::now(), WORTH_OPTIMISING, None);
        let mut watch = || {
            if should_stop() {
                return true;
            }
            if began.elapsed() > next_look {
                next_look = began.elapsed() + WORTH_OPTIMISING;
                _ = self.program.code(Urgency::Soon, false, &mut || false);
                restart = self.program.optimised().filter(|_| self.effects.is_pure);
            }
            restart.is_some()
        };
        // SAFETY: as for `call`.
        let outcome = unsafe { self.run(code, frame, &mut watch) };
        self.history.record(began.elapsed());
        Ok(match (restart, outcome) {
            // SAFETY: as for `call`; the abandoned run wrote nothing to the arguments.
            (Some(code), Err(Stop::Cancelled)) => unsafe { self.run(code, frame, should_stop) },
            _ => outcome,
        })
    }

    pub(super) fn code(
        &self,
        frame: &[u64],
        insisted: bool,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(&Code, Tier)> {
        match self.program.optimised() {
            Some(code) => Ok((code, Tier::Optimised)),
            None => {
                let urgency = self.history.urgency(&self.parameters, frame);
                self.program.code(urgency, insisted, should_stop)
            }
        }
    }

    #[cold]
    fn stopped(&self, stop: Stop) -> Stopped<'_> {
        let Stop::Failed { site, values } = stop else { return Stopped::Error(Error::Host.into()) };
        let (raise, sources) = (self.raises.get(&SiteId::new(site)), &self.sources);
        Stopped::Failed(Failure { site: &self.program.module.sites[site], values, raise, sources })
    }
}
