//! One pass over one variant, as the operations see it: the tree so far, its effects and its error.

use std::rc::Rc;

use hotloop_ir::{Diagnostic, ErrorKind, Schedule, Span};
use hotloop_syntax::ast::NodeId;
use rustc_hash::FxHashMap;

use crate::infer::effects::Effects;
use crate::infer::error::{Error, Result};
use crate::infer::loader::Source;
use crate::infer::operations::containers::items::Provenance;
use crate::infer::solution::Solution;
use crate::infer::variants::{Mode, Variants};
use crate::resolve::Location;
use crate::typed::{Block, Builder, Header, Label, Op, Operand, Word};
use crate::{Answer, Handle, Host, Options, Type, with_room};

pub struct Context<'v, 'h> {
    pub variants: &'v mut Variants<'h>,
    pub builder: Builder,
    pub effects: Effects,
    pub provenance: Provenance,
    /// By the address of a character that an index has given, its code point.
    pub first_codes: FxHashMap<Word, Word>,
    /// The expression or statement that is being typed.
    pub location: Location,
    /// The operands that have been passed over and not yet used, and that refer to memory.
    pub waiting: Vec<NodeId>,
    /// Whether this is inside an iteration of a parallel loop.
    pub is_parallel: bool,
    source: Rc<Source>,
    /// The host's handle for the values of the globals that this variant sees.
    globals: Handle,
    mode: Mode,
    /// In a library function, the user's call that led here.
    call_site: Option<Span>,
    /// The one that is most worth showing.
    error: Option<Error>,
}

impl<'v, 'h> Context<'v, 'h> {
    pub fn new(
        variants: &'v mut Variants<'h>,
        source: Rc<Source>,
        globals: Handle,
        mode: Mode,
        call_site: Option<Span>,
    ) -> Self {
        let location = Location { node: source.scope.id, span: source.scope.tree.span };
        let (builder, effects, provenance, waiting, is_parallel, error) = Default::default();
        Self {
            variants,
            builder,
            effects,
            provenance,
            first_codes: FxHashMap::default(),
            location,
            waiting,
            is_parallel,
            source,
            globals,
            mode,
            call_site,
            error,
        }
    }

    pub fn source(&self) -> &Rc<Source> {
        &self.source
    }

    pub fn options(&self) -> &Options {
        &self.source.definition.options
    }

    pub fn is_library(&self) -> bool {
        self.options().is_library
    }

    pub fn globals(&self) -> Handle {
        self.globals
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn may_start_threads(&self) -> bool {
        self.options().parallel && !self.is_parallel
    }

    pub fn solution(&mut self) -> &mut Solution {
        self.variants.solution()
    }

    pub fn load(&mut self, function: Handle) -> Result<Rc<Source>> {
        self.variants.loader.load(self.variants.host, function, Some(self.location.span))
    }

    /// Asks the host, whose refusal becomes an error here.
    pub fn ask<T>(&mut self, question: impl FnOnce(&mut dyn Host) -> Answer<T>) -> Result<T> {
        question(self.variants.host).map_err(|reason| self.error(reason))
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Diagnostic::new(message, self.location.span).into()
    }

    /// Keeps an error, if it is the best to show so far, and lets the pass go on.
    pub fn record(&mut self, error: Error) {
        if self.error.as_ref().is_none_or(|kept| error.rank() < kept.rank()) {
            self.error = Some(error);
        }
    }

    pub fn recorded_error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// This place in the user's code: never in the library, but at the user's call of it.
    pub fn user_span(&self) -> Option<Span> {
        if self.is_library() { self.call_site } else { Some(self.location.span) }
    }

    /// Where a failure here points.
    pub fn failure_span(&mut self) -> Option<Span> {
        self.effects.names_call_site |= self.is_library();
        self.user_span()
    }

    pub fn op(&mut self, op: Op, operands: impl Into<Vec<Operand>>, ty: Type) -> Operand {
        let span = if op.can_fail() { self.failure_span() } else { None };
        self.builder.op(op, operands.into(), ty, span)
    }

    /// An operation that has no result.
    pub fn run(&mut self, op: Op, operands: impl Into<Vec<Operand>>) {
        self.op(op, operands, Type::None);
    }

    /// `{0}` and `{1}` in `message` stand for `values`, which are `int64`.
    pub fn fail_if(&mut self, condition: Word, kind: ErrorKind, message: &str, values: &[Word]) {
        if condition != Word::ZERO {
            let mut operands = vec![Operand::bool(condition)];
            operands.extend(values.iter().copied().map(Operand::int));
            self.run(Op::Check(kind, message.into()), operands);
        }
    }

    pub fn fail_unless(
        &mut self,
        condition: Word,
        kind: ErrorKind,
        message: &str,
        values: &[Word],
    ) {
        let condition = self.builder.not(condition);
        self.fail_if(condition, kind, message, values);
    }

    /// Keeps a value alive to the end of the statement, whatever is assigned meanwhile.
    pub fn keep(&mut self, operand: &Operand) {
        if !operand.is_stable && operand.ty.has_owners() {
            self.run(Op::Keep, [operand.clone()]);
        }
    }

    /// The block of the statements that `build` appends. Dropping it leaves only the types.
    pub fn block<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Block, T)> {
        let depth = self.builder.open();
        let outcome = with_room(|| build(self));
        let block = self.builder.close(depth);
        Ok((block, outcome?))
    }

    /// Appends to a block that has been closed.
    pub fn append<T>(
        &mut self,
        block: &mut Block,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (rest, outcome) = self.block(build)?;
        block.extend(rest);
        Ok(outcome)
    }

    /// Begins a loop over a range, which [`Builder::end`] ends. Gives its item and its label.
    pub fn begin_for(&mut self, range: Operand, schedule: Schedule) -> (Word, Label) {
        let (label, (item, operand)) =
            (self.builder.new_label(), self.builder.new_value(Type::INT));
        self.builder.begin(Header::For { label, span: self.location.span, range, item, schedule });
        (operand.words[0], label)
    }

    /// The same for the positions below `count`.
    pub fn begin_counting(&mut self, count: Word, schedule: Schedule) -> (Word, Label) {
        self.begin_for(Operand::range(Word::ZERO, count, Word::ONE), schedule)
    }
}
