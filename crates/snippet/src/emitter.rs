//! The IR module being built. The emitter knows blocks, run-time checks and source locations, and
//! nothing of C++.

use std::collections::HashMap;

use hotloop_ir::element::Arguments;
use hotloop_ir::limits::{MAX_FRAME_BYTES, MAX_LOCAL_BYTES};
use hotloop_ir::{
    Block, Builder, Diagnostic, ErrorKind, Function, Module, Site, SiteId, Span, Stmt, Value,
};

use crate::error::{Fallible, advise, error, not_constant};
use crate::library;
use crate::limits::CodeSize;
use crate::unit::Unit;

/// Why an expression is being lowered.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// To emit code that will run.
    Run,
    /// To get its value at compile time. The builder folds each operation, branches are taken and
    /// loops are iterated.
    Constant,
    /// To get only its type, as in `sizeof`.
    Unevaluated,
}

/// A block of IR. An object that is made in a region lives until the region is closed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RegionId(usize);

#[derive(Clone, Copy)]
enum Region {
    Open,
    Closed,
    SplicedInto(RegionId),
}

/// An IR function that has been begun and not yet finished.
pub struct OpenFunction {
    builder: Builder,
    arguments: Arguments,
    /// Outermost first. The first is the function's body, and identifies the function.
    regions: Vec<RegionId>,
    loop_depth: usize,
    slot_bytes: u32,
    recursion_depth: Option<Value>,
    /// The innermost call in the user's code that is being inlined.
    inlined_at: Option<Span>,
}

/// What [`Emitter::discard`] goes back to.
pub struct Checkpoint {
    mode: Mode,
    nesting: usize,
    loop_depth: usize,
}

pub struct Emitter<'a> {
    pub unit: &'a Unit<'a>,
    pub module: Module,
    pub warnings: Vec<Diagnostic>,
    sites: HashMap<(Option<Span>, String), SiteId>,
    regions: Vec<Region>,
    function: OpenFunction,
    mode: Mode,
}

impl OpenFunction {
    fn new(unit: &Unit, name: &str, body: RegionId) -> Self {
        let mut builder = Builder::new(name);
        Self {
            arguments: Arguments::declare(&mut builder, unit.signature),
            builder,
            regions: vec![body],
            loop_depth: 0,
            slot_bytes: 0,
            recursion_depth: None,
            inlined_at: None,
        }
    }
}

impl<'a> Emitter<'a> {
    /// Starts in a scratch function, in which the preamble's constants are evaluated.
    pub fn new(unit: &'a Unit<'a>) -> Self {
        Self {
            unit,
            module: Module::default(),
            warnings: Vec::new(),
            sites: HashMap::new(),
            regions: vec![Region::Open],
            function: OpenFunction::new(unit, "preamble", RegionId(0)),
            mode: Mode::Run,
        }
    }

    pub fn ir(&mut self) -> &mut Builder {
        &mut self.function.builder
    }

    pub fn builder(&self) -> &Builder {
        &self.function.builder
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn arguments(&self) -> &Arguments {
        &self.function.arguments
    }

    /// Counts work against the budget, and checks the size of the current function.
    pub fn charge(&self, steps: usize, span: Span) -> Fallible<()> {
        let values = self.builder().function.value_count();
        self.unit.budget.charge_for_code(steps, CodeSize { values, nesting: self.nesting() }, span)
    }

    pub fn constant_of(&self, value: Value) -> Option<u64> {
        self.builder().constant_of(value)
    }

    pub fn require_constant(&self, value: Value, span: Span) -> Fallible<u64> {
        self.constant_of(value).ok_or_else(|| not_constant(span))
    }

    /// The outcome of a condition, if it is known. In a constant expression it must be.
    pub fn known_condition(&self, condition: Value, span: Span) -> Fallible<Option<bool>> {
        match self.constant_of(condition) {
            None if self.mode == Mode::Constant => Err(not_constant(span)),
            bits => Ok(bits.map(|bits| bits != 0)),
        }
    }

    /// Starts a function that takes the kernel's [`Arguments`] first. Returns the suspended one.
    pub fn begin_function(&mut self, name: &str) -> OpenFunction {
        let function = OpenFunction::new(self.unit, name, self.new_region());
        std::mem::replace(&mut self.function, function)
    }

    /// Ends the current function with a return of `results`, and resumes `outer`.
    pub fn finish_function(
        &mut self,
        outer: OpenFunction,
        results: Fallible<Vec<Value>>,
    ) -> Fallible<Function> {
        let mut builder = std::mem::replace(&mut self.function, outer).builder;
        let results = results?;
        builder.function.results = results.iter().map(|value| builder.scalar_of(*value)).collect();
        builder.push(Stmt::Return(results));
        Ok(builder.finish())
    }

    /// The outermost region of the current function.
    pub fn function_body(&self) -> RegionId {
        self.function.regions[0]
    }

    /// In a recursive function, the parameter that counts the calls in progress.
    pub fn recursion_depth(&self) -> Option<Value> {
        self.function.recursion_depth
    }

    pub fn add_recursion_depth_parameter(&mut self) {
        self.function.recursion_depth = Some(self.ir().parameter(hotloop_ir::Scalar::I64));
    }

    fn new_region(&mut self) -> RegionId {
        self.regions.push(Region::Open);
        RegionId(self.regions.len() - 1)
    }

    pub fn current_region(&self) -> RegionId {
        self.function.regions[self.nesting() - 1]
    }

    fn nesting(&self) -> usize {
        self.function.regions.len()
    }

    pub fn is_open(&self, mut region: RegionId) -> bool {
        while let Region::SplicedInto(outer) = self.regions[region.0] {
            region = outer;
        }
        matches!(self.regions[region.0], Region::Open)
    }

    pub fn open(&mut self) {
        let region = self.new_region();
        self.function.regions.push(region);
        self.ir().open();
    }

    pub fn close(&mut self) -> Block {
        let region = self.current_region();
        self.function.regions.pop();
        self.regions[region.0] = Region::Closed;
        self.ir().close()
    }

    /// Ends a region that needs no block. Its statements and objects join the enclosing region.
    pub fn splice(&mut self) {
        let (region, block) = (self.current_region(), self.close());
        self.regions[region.0] = Region::SplicedInto(self.current_region());
        self.ir().extend(block);
    }

    pub fn loop_depth(&self) -> usize {
        self.function.loop_depth
    }

    pub fn open_loop(&mut self) {
        self.open();
        self.function.loop_depth += 1;
    }

    pub fn close_loop(&mut self) -> Block {
        self.function.loop_depth -= 1;
        self.close()
    }

    /// Switches to `mode`, for code that [`Self::discard`] will throw away.
    pub fn checkpoint(&mut self, mode: Mode) -> Checkpoint {
        let mode = std::mem::replace(&mut self.mode, mode);
        let checkpoint =
            Checkpoint { mode, nesting: self.nesting(), loop_depth: self.loop_depth() };
        self.open();
        checkpoint
    }

    /// Drops the code emitted since `checkpoint`, including any regions that an error left open.
    pub fn discard(&mut self, checkpoint: Checkpoint) {
        while self.nesting() > checkpoint.nesting {
            self.close();
        }
        (self.mode, self.function.loop_depth) = (checkpoint.mode, checkpoint.loop_depth);
    }

    /// Reserves stack memory, within the limits on one variable and on one function.
    pub fn stack_slot(&mut self, bytes: u32, span: Span) -> Fallible<Value> {
        let help = "pass the space as a `raw` output";
        if bytes > MAX_LOCAL_BYTES as u32 {
            let message =
                format!("this local variable is larger than {} KiB", MAX_LOCAL_BYTES >> 10);
            return Err(advise(message, help, span));
        }
        self.function.slot_bytes += bytes * u32::from(self.mode == Mode::Run);
        if self.function.slot_bytes > MAX_FRAME_BYTES as u32 {
            let message = format!("the local arrays take more than {} KiB", MAX_FRAME_BYTES >> 10);
            return Err(advise(message, help, span));
        }
        Ok(self.ir().slot(bytes.max(1).next_multiple_of(8)))
    }

    /// Gives the code that follows the line of `span`, unless that is library code.
    pub fn move_to(&mut self, span: Span) {
        if span.source != library::SOURCE {
            self.function.builder.function.move_to(span);
        }
    }

    /// `span`, or for library code the call in the user's code that led to it.
    pub fn user_span(&self, span: Span) -> Option<Span> {
        if span.source == library::SOURCE { self.function.inlined_at } else { Some(span) }
    }

    /// Sets the call to which library code is attributed. Returns the previous one.
    pub fn set_inlined_at(&mut self, call: Option<Span>) -> Option<Span> {
        std::mem::replace(&mut self.function.inlined_at, call)
    }

    /// Warns once for each source location.
    pub fn warn(&mut self, message: &str, help: impl Into<String>, span: Span) {
        let span = self.user_span(span);
        if self.warnings.iter().all(|earlier| earlier.span != span) {
            self.warnings.push(Diagnostic::new(message, span).with_help(help));
        }
    }

    /// Emits a run-time error. `{0}` and so on in `message` stand for the `values`.
    pub fn fail(&mut self, kind: ErrorKind, message: String, values: Vec<Value>, span: Span) {
        let (span, sites) = (self.user_span(span), &mut self.module.sites);
        let site = *self.sites.entry((span, message)).or_insert_with_key(|(_, message)| {
            sites.push(Site { kind, message: message.clone(), span });
            SiteId::new(sites.len() - 1)
        });
        self.ir().push(Stmt::Fail { site, values });
    }

    /// Emits a run-time check. `on_failure` emits the code for when `violated` is true, which must
    /// end in [`Self::fail`].
    pub fn guard(
        &mut self,
        violated: Value,
        span: Span,
        on_failure: impl FnOnce(&mut Self),
    ) -> Fallible<()> {
        match self.known_condition(violated, span)? {
            Some(false) => return Ok(()),
            Some(true) if self.mode == Mode::Constant => {
                return Err(error("this fails when it is evaluated", span));
            }
            _ => {}
        }
        self.open();
        on_failure(self);
        let then = self.close();
        self.ir().push(Stmt::If { condition: violated, then, otherwise: Vec::new() });
        Ok(())
    }
}
