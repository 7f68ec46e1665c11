//! Lowers the syntax tree to IR in one recursive walk, which also evaluates constant expressions.
//!
//! Every call is inlined where it is met, which also instantiates function templates. A struct is a
//! list of scalars and a reference is the place that it names, so most kernels become one function
//! of scalar locals.
//!
//! The walk is made of plain functions, in one module for each part of the grammar. They get
//! decisions from [`crate::sema`] as data, and carry them out with [`crate::memory`] and the
//! [`Emitter`]. A [`Context`] bundles those, and each keeps its state to itself.

mod builtins;
mod call_stack;
mod calls;
mod constants;
mod convert;
mod expressions;
mod initialize;
mod inline;
pub mod kernel;
mod lambdas;
mod operands;
mod operators;
mod recursion;
mod returns;
mod statements;
mod variables;

use hotloop_ir::{Block, Builder, Function, Span, Value};

use crate::emitter::{Emitter, Mode};
use crate::error::Fallible;
use crate::memory::term::Term;
use crate::memory::{LateFacts, Memory, Objects, PointsTo};
use crate::sema::{Call, ExprType, GLOBAL, Model, ScopeId, Type, TypeTable};
use crate::unit::Unit;
use call_stack::{CallStack, InlinedCall};
use recursion::OutlinedFunctions;
use variables::Variables;

struct Context<'a> {
    unit: &'a Unit<'a>,
    model: Model<'a>,
    emit: Emitter<'a>,
    objects: Objects<'a>,
    points_to: PointsTo<'a>,
    variables: Variables<'a>,
    calls: CallStack<'a>,
    outlined: OutlinedFunctions<'a>,
    /// The scope of the code being lowered.
    scope: ScopeId,
}

impl<'a> Context<'a> {
    fn new(unit: &'a Unit<'a>, late: LateFacts<'a>) -> Self {
        let mut cx = Self {
            unit,
            model: Model::new(unit),
            emit: Emitter::new(unit),
            objects: Objects::new(unit),
            points_to: PointsTo::new(unit, late),
            variables: Variables::default(),
            calls: CallStack::default(),
            outlined: OutlinedFunctions::default(),
            scope: GLOBAL,
        };
        cx.memory().add_operands();
        cx
    }

    fn ir(&mut self) -> &mut Builder {
        self.emit.ir()
    }

    fn types(&self) -> &TypeTable<'a> {
        &self.model.types
    }

    fn memory(&mut self) -> Memory<'_, 'a> {
        let Self { emit, model, objects, points_to, .. } = self;
        Memory { emit, types: &model.types, objects, points_to }
    }

    fn value(&self, ty: Type<'a>, values: &[Value], span: Span) -> Term<'a> {
        Term::value(self.unit, ty, values, span)
    }

    /// An IR value, as the C type that its scalar type maps to.
    fn number(&self, value: Value, span: Span) -> Term<'a> {
        self.value(Type::number(self.emit.builder().scalar_of(value)), &[value], span)
    }

    /// These bits as a number of type `ty`.
    fn constant(&mut self, ty: Type<'a>, bits: u64, span: Span) -> Term<'a> {
        let scalar = self.types().leaves(ty)[0].scalar;
        let value = self.ir().constant(scalar, bits);
        self.value(ty, &[value], span)
    }

    fn classify(&self, term: Term<'a>) -> ExprType<'a> {
        term.classify(&self.emit)
    }

    /// Describes a call for overload resolution.
    fn call(&self, name: &'a str, arguments: &[Term<'a>], span: Span) -> Call<'a> {
        Call::new(name, Term::classify_all(arguments, &self.emit), span)
    }

    fn in_region<T>(
        &mut self,
        lower: impl FnOnce(&mut Self) -> Fallible<T>,
    ) -> Fallible<(Block, T)> {
        self.emit.open();
        let result = lower(self)?;
        Ok((self.emit.close(), result))
    }

    fn in_scope<T>(&mut self, scope: ScopeId, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = lower(self);
        self.scope = outer;
        result
    }

    fn in_new_scope<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let scope = self.model.scopes.new_scope(self.scope);
        self.in_scope(scope, lower)
    }

    fn in_call<T>(
        &mut self,
        call: InlinedCall<'a>,
        span: Span,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.emit.set_inlined_at(self.emit.user_span(span));
        self.calls.push(call);
        let result = lower(self);
        self.calls.pop();
        self.emit.set_inlined_at(outer);
        result
    }

    /// Builds an IR function that returns what `lower` gives.
    fn in_function(
        &mut self,
        name: &str,
        lower: impl FnOnce(&mut Self) -> Fallible<Vec<Value>>,
    ) -> Fallible<Function> {
        let (outer, calls) = (self.emit.begin_function(name), std::mem::take(&mut self.calls));
        let results = lower(self);
        self.calls = calls;
        self.emit.finish_function(outer, results)
    }

    /// Lowers in `scope` and `mode`, and throws the code away. Lowering can go on if this fails.
    fn evaluate<T>(
        &mut self,
        scope: ScopeId,
        mode: Mode,
        lower: impl FnOnce(&mut Self) -> Fallible<T>,
    ) -> Fallible<T> {
        let checkpoint = self.emit.checkpoint(mode);
        let result = self.in_scope(scope, lower);
        self.emit.discard(checkpoint);
        result
    }
}
