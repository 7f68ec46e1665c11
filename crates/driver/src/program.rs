//! A program: one entry function, and its machine code in each tier as that becomes available.

use std::hash::{Hash, Hasher};
use std::mem::offset_of;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hotloop_ir::limits::MAX_STATEMENTS;
use hotloop_ir::{
    ErrorKind, Expr, Function, FunctionId, Module, Schedule, SourceMap, Sources, Span, Stmt,
    Target, context, verify, visit,
};
use hotloop_jit::{Code, baseline, loader};
use hotloop_passes::handover::Regions;
use hotloop_passes::pipeline::{self, Kind, Options};
use hotloop_passes::vectorise::Outcome;
use hotloop_rt::abi::Context;
use hotloop_rt::fork::{OnceCell, PerProcess};
use hotloop_rt::optimiser::{self, Output, Ticket};
use hotloop_rt::settings::{self, TierSetting};
use hotloop_rt::system::{self, stack};
use hotloop_rt::{cache, debugging, warnings};

use crate::error::bail;
use crate::routines::symbols;
use crate::tier::{Step, Tier, TierPolicy, Urgency};
use crate::{Error, Result, tools};

const _: () = assert!(
    offset_of!(Context, poll_budget) as i64 == context::POLL_BUDGET
        && offset_of!(Context, stack_limit) as i64 == context::STACK_LIMIT
        && offset_of!(Context, failure) as i64 == context::FAILURE
        && size_of::<Context>() <= context::BYTES as usize
);

/// A program within these limits (on the bytes of a stack slot, and on its statements without and
/// with vector loops) fits the smallest stack that Python allows.
const SMALL_SLOT_BYTES: u32 = 32;
const SMALL_PROGRAM: usize = 1000;
const SMALL_VECTOR_PROGRAM: usize = 100;

/// The statements that a typical math function expands to.
const MATH_SIZE: usize = 80;

/// A module with no more values than this cannot nest deeply.
const SHALLOW_MODULE: usize = 2000;

/// How often a wait for the optimiser looks for Ctrl-C.
const WAIT_SLICE: Duration = Duration::from_millis(20);

/// The best target that the CPU can run and the settings allow.
pub fn target() -> Result<&'static Target> {
    let supported =
        hotloop_jit::host_targets().map_err(|error| Error::Compile(error.to_string()))?;
    let named = supported.iter().find(|target| target.name == settings::get().isa);
    Ok(named.unwrap_or(&supported[supported.len() - 1]))
}

fn value_count(module: &Module) -> usize {
    module.functions.iter().map(Function::value_count).sum()
}

/// Runs passes or a back end on a module of this many values.
fn with_room<R>(values: usize, action: impl FnOnce() -> R) -> R {
    if values > SHALLOW_MODULE {
        stack::with_vast_room(action)
    } else {
        stack::with_ample_room(action)
    }
}

pub struct Program {
    /// The user's name for it, which only profilers and messages see.
    name: String,
    /// Empty unless a debugger wants its lines.
    sources: Sources,
    /// That of the module which the optimiser was given.
    source_map: OnceCell<Option<Box<SourceMap>>>,
    /// Lowered, and still scalar.
    pub module: Module,
    pub target: &'static Target,
    options: Options,
    /// The parallel loops that run in order, because their iterations would race.
    pub racing_loops: Vec<Span>,
    pub is_recursive: bool,
    /// Whether it has loops or recursion, without which a call is short in either tier.
    pub has_loops: bool,
    /// Whether its frame, or its recursion, could outgrow a small stack.
    pub needs_room: bool,
    pub policy: TierPolicy,
    baseline: OnceCell<Code>,
    /// Empty until the optimiser has answered, and then `None` if it has failed.
    optimised: OnceCell<Option<Code>>,
    request: PerProcess<OnceCell<Ticket>>,
    /// Where its optimised code is cached, if there is a cache.
    key: Option<cache::Key>,
    /// For each of a function's [`Regions`], the address of its continuation, or zero. The baseline
    /// code reads these.
    slots: OnceCell<Box<[AtomicUsize]>>,
    continuations: OnceCell<Box<Self>>,
}

impl Program {
    /// A kernel loop, into which all that it calls is inlined.
    pub fn kernel(
        name: &str,
        (mut module, entry): (Module, FunctionId),
        fast: bool,
    ) -> Result<Self> {
        pipeline::set_entry(&mut module, entry);
        Self::lower(name, module, Kind::Kernel, fast)
    }

    /// A function of the user's, with all that it calls.
    pub fn function(
        name: &str,
        (mut module, entry): (Module, FunctionId),
        fast: bool,
    ) -> Result<Self> {
        pipeline::set_entry(&mut module, entry);
        Self::lower(name, module, Kind::Function, fast)
    }

    /// Every export of a module, with neither polls nor checks of the stack.
    pub fn library(name: &str, module: Module, fast: bool) -> Result<Self> {
        Self::lower(name, module, Kind::Library, fast)
    }

    fn lower(name: &str, mut module: Module, kind: Kind, fast: bool) -> Result<Self> {
        let target = target()?;
        let options = Options { kind, target, fast };
        let racing_loops = with_room(value_count(&module), || {
            let racing_loops = pipeline::lower(&mut module, options);
            verify(&module).map(|()| racing_loops).map_err(Error::internal)
        })?;
        Ok(Self { racing_loops, ..Self::of_lowered(name, module, options)? })
    }

    fn of_lowered(name: &str, module: Module, options: Options) -> Result<Self> {
        let is_recursive = module.sites.iter().any(|site| site.kind == ErrorKind::Recursion);
        let (mut size, mut has_slots, mut has_lanes) = (0, false, false);
        let mut has_loops = is_recursive;
        for function in &module.functions {
            visit::walk(&function.body, &mut |stmt| {
                size += if matches!(stmt, Stmt::Let(_, Expr::Math(..))) { MATH_SIZE } else { 1 };
                has_loops |= stmt.is_loop();
                has_lanes |=
                    matches!(stmt, Stmt::For(counted) if counted.schedule == Schedule::Independent);
                has_slots |=
                    matches!(stmt, Stmt::Let(_, Expr::Slot(bytes)) if *bytes > SMALL_SLOT_BYTES);
            });
        }
        if size > MAX_STATEMENTS {
            bail!(Compile, "{name} is too large to compile; use loops in place of repeated code");
        }
        let settings = settings::get();
        // The cache knows no lines.
        let is_cached = settings.cache_dir.is_some() && !debugging::is_on();
        let key = is_cached.then(|| cache_key(&module, options));
        let program = Self {
            name: name.into(),
            sources: Sources::default(),
            source_map: OnceCell::new(),
            options,
            key,
            racing_loops: Vec::new(),
            is_recursive,
            has_loops,
            needs_room: is_recursive
                || has_slots
                || size > if has_lanes { SMALL_VECTOR_PROGRAM } else { SMALL_PROGRAM },
            policy: TierPolicy::new(size),
            module,
            target: options.target,
            slots: OnceCell::new(),
            continuations: OnceCell::new(),
            baseline: OnceCell::new(),
            optimised: OnceCell::new(),
            request: PerProcess::new(),
        };
        if !matches!(settings.tier, TierSetting::Baseline | TierSetting::Mixed)
            && let Some(object) = program.key.as_ref().and_then(cache::load)
            && let Ok(code) = program.load(&object)
        {
            program.optimised.get_or_init(|| Some(code));
        }
        Ok(program)
    }

    fn load(&self, object: &[u8]) -> std::result::Result<Code, hotloop_jit::Error> {
        let image = loader::link(object, self.source_map.get().and_then(Option::as_deref))?;
        tools::load(image, &self.name, &symbols(&self.module.bindings))
    }

    /// Gives it the texts that its spans refer to.
    pub(crate) fn with_sources(self, sources: &Sources) -> Self {
        if debugging::is_on() { Self { sources: sources.clone(), ..self } } else { self }
    }

    #[inline]
    pub fn optimised(&self) -> Option<&Code> {
        self.optimised.get()?.as_ref()
    }

    /// The best code there is, after asking or waiting for optimised code as `urgency` demands.
    pub fn code(
        &self,
        urgency: Urgency,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(&Code, Tier)> {
        if self.optimised.get().is_none() {
            match self.policy.step(urgency, settings::get().tier) {
                Step::Nothing => {}
                step => self.optimise(step == Step::Wait, should_stop)?,
            }
        }
        if let Some(code) = self.optimised() {
            return Ok((code, Tier::Optimised));
        }
        let code = match self.baseline.get() {
            Some(code) => code,
            None => {
                let compile = || {
                    let mut module = self.baseline_module();
                    tools::add_lines(&mut module, &self.sources);
                    let image = baseline::image(&module, self.target)?;
                    tools::load(image, &self.name, &symbols(&self.module.bindings))
                };
                let code =
                    with_room(value_count(&self.module), compile).map_err(Error::internal)?;
                if settings::get().tier == TierSetting::Mixed {
                    self.hand_over(true)?;
                }
                self.baseline.get_or_init(|| code)
            }
        };
        Ok((code, Tier::Baseline))
    }

    /// The scalar module, with the tests that let a function's running call change tier.
    fn baseline_module(&self) -> Module {
        if self.options.kind != Kind::Function || settings::get().tier == TierSetting::Baseline {
            return self.scalar_module();
        }
        let regions = Regions::of(&self.module);
        let slots = self.slots.get_or_init(|| (0..regions.count()).map(|_| 0.into()).collect());
        let mut module = regions.baseline(slots.as_ptr().expose_provenance());
        pipeline::for_baseline(&mut module, self.options);
        module
    }

    /// Asks for the continuations of the baseline code's loops. Once they have come, each call that
    /// is running it goes on in them.
    pub(crate) fn hand_over(&self, wait: bool) -> Result<()> {
        let Some(slots) = self.slots.get().filter(|slots| !slots.is_empty()) else { return Ok(()) };
        let program = match self.continuations.get() {
            Some(program) => program,
            None => {
                let made = with_room(value_count(&self.module), || {
                    let module = Regions::of(&self.module).continuations();
                    Self::of_lowered(&self.name, module, self.options)
                })?;
                self.continuations.get_or_init(|| made.with_sources(&self.sources).into())
            }
        };
        if program.optimised.get().is_none() {
            program.optimise(wait, &mut || false)?;
        }
        for (number, slot) in slots.iter().enumerate() {
            let address = program.optimised().and_then(|it| it.address(&Regions::export(number)));
            slot.store(address.map_or(0, <*const u8>::expose_provenance), Ordering::Release);
        }
        Ok(())
    }

    /// Asks for optimised code if this process has not, and takes it if it has come.
    fn optimise(&self, wait: bool, should_stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let request = self.request.get();
        let ticket = match request.get() {
            Some(request) => request,
            None => {
                // The process takes far longer to start than the text to write.
                optimiser::start();
                let text = with_room(value_count(&self.module), || self.llvm_text())?;
                request.get_or_init(|| optimiser::submit(text, self.target.name, Output::Object))
            }
        };
        if !wait && !ticket.is_ready() {
            return Ok(());
        }
        let what = format!("`{}`", self.name);
        let code = match await_object(ticket, &what, should_stop)? {
            Reply::Object(object) => self
                .load(&object)
                .inspect(|_| self.key.iter().for_each(|key| cache::store(key, &object)))
                .inspect_err(|error| warn_of_baseline(&what, &error.to_string()))
                .ok(),
            Reply::Failed => None,
            Reply::Abandoned => return Ok(()),
        };
        self.optimised.get_or_init(|| code);
        Ok(())
    }

    pub fn scalar_module(&self) -> Module {
        let mut module = self.module.clone();
        pipeline::for_baseline(&mut module, self.options);
        module
    }

    pub fn vector_module(&self) -> (Module, Vec<Outcome>) {
        let mut module = self.module.clone();
        let outcomes = pipeline::for_optimiser(&mut module, self.options);
        (module, outcomes)
    }

    pub fn llvm_text(&self) -> Result<String> {
        let mut module = self.vector_module().0;
        verify(&module).map_err(Error::internal)?;
        tools::add_lines(&mut module, &self.sources);
        let text = hotloop_emit::llvm::emit(&module, self.target).map_err(Error::internal)?;
        self.source_map.get_or_init(|| module.source_map);
        Ok(text)
    }
}

/// The outcome of asking the optimiser for an object file.
pub(crate) enum Reply {
    Object(Vec<u8>),
    /// There will be none, and the user has been warned.
    Failed,
    /// A signal handler forked while this thread waited, so the request would have to be made again.
    Abandoned,
}

/// Waits for an object file. `what` names the code in a warning.
pub(crate) fn await_object(
    ticket: &Ticket,
    what: &str,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<Reply> {
    Ok(match await_reply(ticket, should_stop)? {
        Ok(object) => Reply::Object(object),
        Err(error) => match error.kind {
            optimiser::ErrorKind::Abandoned => Reply::Abandoned,
            optimiser::ErrorKind::Unavailable => Reply::Failed,
            optimiser::ErrorKind::Rejected => {
                warn_of_baseline(what, &error.message);
                Reply::Failed
            }
        },
    })
}

fn warn_of_baseline(what: &str, reason: &str) {
    warnings::push(format!(
        "{what} stays at the baseline tier, because of a bug in hotloop: {reason}"
    ));
}

/// The module, the compiler's fingerprint and LLVM decide the code, so no edit and no change of a pass
/// can be missed, and a warm start runs no pass of the optimised tier.
fn cache_key(module: &Module, options: Options) -> cache::Key {
    static CPU: OnceCell<String> = OnceCell::new();
    let mut bytes = Transcript::default();
    let sites = Vec::from_iter(module.sites.iter().map(|site| site.kind));
    (options, &module.functions, &module.externals, sites, &module.tables).hash(&mut bytes);
    cache::Key::builder()
        .part(env!("HOTLOOP_FINGERPRINT"))
        .part(optimiser::llvm_version())
        .part(CPU.get_or_init(system::model_name))
        .part(bytes.0)
        .finish()
}

/// A `Hasher` that only collects its input, so that a cryptographic hash can be taken of that.
#[derive(Default)]
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

pub(crate) fn await_reply(
    ticket: &Ticket,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<std::result::Result<Vec<u8>, optimiser::Error>> {
    let mut reply = ticket.poll();
    loop {
        match reply {
            Some(reply) => return Ok(reply),
            None if should_stop() => return Err(Error::Host.into()),
            None => reply = ticket.wait(WAIT_SLICE),
        }
    }
}
