//! The function that is being built: its blocks, its calls of routines, and the module's state.

use hotloop_ir::{Block, Builder, CompareOp, Expr, Label, Routine, Scalar, Span, Stmt, Value};

use super::exits::Exits;
use super::frame::Frame;
use super::indices::Indices;
use crate::model::types::Type;
use crate::typed::{Gil, VariableId};
use crate::unit::tables::{self, Constant, state};
use crate::unit::{PythonUse, Unit};

pub struct Code<'a, 'unit> {
    pub unit: &'a mut Unit<'unit>,
    pub builder: Builder,
    /// What tracebacks point at.
    pub span: Span,
    pub gil: Gil,
    pub frame: Frame,
    pub exits: Exits,
    pub indices: Indices,
    facts: Vec<Fact>,
}

/// What a check has shown, which holds to the end of its block.
#[derive(Clone, Copy, PartialEq)]
pub enum Fact {
    Bound(VariableId),
    NotNone(Value),
}

impl<'a, 'unit> Code<'a, 'unit> {
    pub fn new(unit: &'a mut Unit<'unit>, mut builder: Builder, span: Span) -> Self {
        builder.function.move_to(span);
        Self {
            unit,
            frame: Frame::new(&mut builder),
            builder,
            span,
            gil: Gil::Held,
            exits: Exits::new(span),
            indices: Indices::default(),
            facts: Vec::new(),
        }
    }

    pub fn size_of(&self, ty: &Type) -> u32 {
        self.unit.declarations.size_of(ty)
    }

    pub fn knows(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }

    pub fn learn(&mut self, fact: Fact) {
        if !self.knows(fact) {
            self.facts.push(fact);
        }
    }

    /// The block of what `emit` emits, which may or may not run.
    pub fn block(&mut self, emit: impl FnOnce(&mut Self)) -> Block {
        let known = self.facts.len();
        self.builder.open();
        emit(self);
        let mut block = self.builder.close();
        self.facts.truncate(known);
        block.truncate(block.iter().position(Stmt::is_exit).map_or(block.len(), |exit| exit + 1));
        block
    }

    /// An `if` without an `else`.
    pub fn when(&mut self, condition: Value, emit: impl FnOnce(&mut Self)) {
        if self.builder.constant_of(condition) != Some(0) {
            let then = self.block(emit);
            self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
        }
    }

    /// A block that `emit` may leave by the label that it is given.
    pub fn labelled(&mut self, emit: impl FnOnce(&mut Self, Label)) {
        let label = self.builder.label();
        let body = self.block(|code| emit(code, label));
        self.builder.push(Stmt::Block { label, body });
    }

    /// The label and the index of a new counted loop.
    pub fn loop_header(&mut self) -> (Label, Value) {
        let function = &mut self.builder.function;
        (function.new_label(Some(self.span)), function.new_value(Scalar::I64))
    }

    /// Stores values of one size side by side.
    pub fn store_words(&mut self, address: Value, words: &[Value]) {
        for (position, word) in (0..).zip(words) {
            let address = self
                .builder
                .offset_by(address, position * i64::from(self.builder.scalar_of(*word).bytes()));
            self.builder.store(address, *word);
        }
    }

    pub fn load_at(&mut self, scalar: Scalar, address: Value, offset: u32) -> Value {
        let address = self.builder.offset_by(address, offset.into());
        self.builder.load(scalar, address)
    }

    pub fn null(&mut self) -> Value {
        self.builder.constant(Scalar::Ptr, 0)
    }

    pub fn is_null(&mut self, pointer: Value) -> Value {
        self.builder.compare_with(CompareOp::Eq, pointer, 0)
    }

    pub fn symbol_address(&mut self, name: &str) -> Value {
        let symbol = self.unit.module.add_symbol(name);
        self.builder.emit(Scalar::Ptr, Expr::Symbol(symbol))
    }

    /// The address at an offset in the module's state.
    pub fn state_address(&mut self, offset: u32) -> Value {
        let state = self.builder.emit(Scalar::Ptr, Expr::Symbol(self.unit.state_symbol));
        self.builder.offset_by(state, offset.into())
    }

    pub fn state_word(&mut self, offset: u32) -> Value {
        let address = self.state_address(offset);
        self.builder.load(Scalar::Ptr, address)
    }

    pub fn instance(&mut self) -> Value {
        self.state_word(state::INSTANCE)
    }

    /// What the loader puts in a word of the state. An object there is borrowed.
    pub fn loaded(&mut self, slot: tables::Slot) -> Value {
        let offset = self.unit.state.slot(slot);
        self.state_word(offset)
    }

    pub fn constant_object(&mut self, constant: Constant) -> Value {
        self.loaded(tables::Slot::Constant(constant))
    }

    pub fn string_object(&mut self, text: &str) -> Value {
        self.constant_object(Constant::Str(text.into()))
    }

    /// The run-time description of a type that converts to and from objects.
    pub fn shape(&mut self, ty: &Type) -> Value {
        let offset = self.unit.shape(ty).expect("the checker has found that the type converts");
        self.state_word(offset)
    }

    /// Records, for the build's report, that this line works on an object.
    pub fn use_objects(&mut self) {
        assert_eq!(self.gil, Gil::Held, "`passes::gil` has missed an operation that needs the GIL");
        self.unit.sites.note(self.span, PythonUse::Object);
    }

    /// Calls `routine` where the GIL is held, and elsewhere its form that takes the GIL.
    pub fn routine_anywhere(&mut self, routine: Routine, detached: Routine, arguments: &[Value]) {
        let routine = if self.gil == Gil::Held { routine } else { detached };
        self.builder.call_routine(routine, arguments);
    }

    /// Calls a routine that needs the GIL and cannot fail.
    pub fn api_void(&mut self, routine: Routine, arguments: &[Value]) {
        self.use_objects();
        self.builder.call_routine(routine, arguments);
    }

    /// Calls a routine that needs the GIL, and returns a new reference or fails with null.
    pub fn api_object(&mut self, routine: Routine, arguments: &[Value]) -> Value {
        self.use_objects();
        let object = self.builder.routine_result(routine, arguments);
        let failed = self.is_null(object);
        self.propagate_if(failed);
        self.adopt(object);
        object
    }

    /// Calls a routine that needs the GIL, and returns an integer that is negative if it fails.
    pub fn api_status(&mut self, routine: Routine, arguments: &[Value]) -> Value {
        self.use_objects();
        let status = self.builder.routine_result(routine, arguments);
        let failed = self.builder.compare_with(CompareOp::Lt, status, 0);
        self.propagate_if(failed);
        status
    }

    /// As [`Self::api_status`], for a routine that answers yes or no.
    pub fn api_test(&mut self, routine: Routine, arguments: &[Value]) -> Value {
        let answer = self.api_status(routine, arguments);
        self.builder.convert(answer, Scalar::Bool)
    }
}
