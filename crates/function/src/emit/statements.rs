//! The code of a function's statements.

use hotloop_ir::visit::falls_through;
use hotloop_ir::{self as ir, Builder, Callee, For, Routine, Scalar, Schedule, Span};
use hotloop_lower::Number;
use hotloop_lower::references::LocalFrame;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Code, owners};
use super::elements::{Nest, Rows, StandIn};
use super::failures::{caught_block, emit_raise, handler_matches, take_caught_block};
use super::generators::{copies_if_inlined, emit_machine};
use super::ops::emit_op;
use super::output::{Emitted, Output};
use super::state_machine::Suspensions;
use crate::resolve::Symbol;
use crate::typed::{self, Yields};
use crate::typed::{
    Arm, Block, Elements, Function, FunctionId, Handler, Header, Label, Op, Operand, Parts,
    Program, Region, Stmt, Value, Word, range_of,
};
use crate::with_room;

/// Emits a function, unless it has been emitted or is being emitted.
pub fn emit_function(program: &Program, output: &mut Output, id: FunctionId) -> Emitted {
    if let Some(emitted) = &output.emitted[id.0] {
        return emitted.clone();
    }
    let (function, own) =
        (&program.functions[id.0], output.module.add_function(ir::Function::default()));
    output.emitted[id.0] = Some(Emitted { id: own, constants: Vec::new() });
    let mut code = new_code(output, function, own);
    let scalars = function.parameters.iter().flat_map(|it| function.type_of(it.1).scalars());
    let arguments = Vec::from_iter(scalars.map(|scalar| code.builder.parameter(scalar)));
    let mut emitter = Emitter::new(program, code, Activation::new(function, &arguments));
    let (body, results) = (emitter.region(&function.body), function.result.scalars());
    let builder = &mut emitter.code.builder;
    let needs_return = falls_through(&body);
    builder.extend(body);
    if needs_return {
        let zeros = results.iter().map(|ty| builder.constant(*ty, 0)).collect();
        builder.push(ir::Stmt::Return(zeros));
    }
    finish_function(emitter.code, function, own, results);
    let emitted = Emitted { id: own, constants: emitter.own.returned.unwrap_or_default() };
    output.emitted[id.0].insert(emitted).clone()
}

/// The body of a generator, with a mark for each yield.
pub fn emit_suspending<'a>(
    program: &'a Program,
    mut code: Code<'a>,
    function: &'a Function,
    arguments: &[ir::Value],
) -> (Code<'a>, Suspensions, ir::Block) {
    let role = Role::Machine(Suspensions::new(&mut code.builder, &function.result));
    let mut emitter =
        Emitter::new(program, code, Activation { role, ..Activation::new(function, arguments) });
    let body = emitter.region(&function.body);
    let Role::Machine(suspensions) = emitter.own.role else { unreachable!("a role lasts") };
    (emitter.code, suspensions, body)
}

/// Begins the IR function `id`, which holds code of `function`.
pub fn new_code<'a>(output: &'a mut Output, function: &Function, id: ir::FunctionId) -> Code<'a> {
    let name = function.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let builder = Builder::new(format!("{name}.{}", id.index()));
    Code { builder, output, span: None, frames: Vec::new() }
}

pub fn finish_function(code: Code, function: &Function, id: ir::FunctionId, results: Vec<Scalar>) {
    let mut finished = code.builder.finish();
    finished.results = results;
    if function.fastmath {
        finished.make_fast();
    }
    finished.flatten_ladders();
    code.output.module.functions[id.index()] = finished;
}

struct Emitter<'a> {
    program: &'a Program,
    code: Code<'a>,
    /// That of the function which this statement is written in.
    own: Activation<'a>,
    /// How many times the inlining of generators emits this statement.
    copies: usize,
}

/// What `return` and `yield` mean.
#[derive(Default)]
enum Role<'a> {
    #[default]
    Function,
    /// A generator with a frame.
    Machine(Suspensions),
    /// A generator that is inlined into this loop.
    Inlined(Box<Consumer<'a>>),
}

/// A loop that waits while its generator is being emitted.
struct Consumer<'a> {
    activation: Activation<'a>,
    /// How many of the code's frames are its own.
    frame_count: usize,
    header: &'a Yields,
    body: &'a Block,
    end: ir::Label,
}

/// Knows what each name of a typed function is in the IR.
struct Activation<'a> {
    function: &'a Function,
    role: Role<'a>,
    values: Vec<Vec<ir::Value>>,
    locals: Vec<Vec<ir::Local>>,
    /// Beside each label, the number of temporaries that outlive a jump to it.
    labels: FxHashMap<Label, (ir::Label, u32)>,
    /// The labels of loops over yields. Each is that of a block around one iteration.
    iterations: FxHashSet<Label>,
    /// The owning slots of each variable in the innermost region.
    slots: FxHashMap<Symbol, Vec<ir::Local>>,
    /// How many `try` bodies lie around this statement.
    guards: usize,
    /// Whether this statement lies in a `finally` clause.
    is_in_cleanup: bool,
    /// In a handler, the block with the exception's arguments, which may be null.
    caught: Option<ir::Value>,
    /// The constants on which the returns so far agree.
    returned: Option<Vec<Option<u64>>>,
}

impl<'a> Activation<'a> {
    fn new(function: &'a Function, mut arguments: &[ir::Value]) -> Self {
        let mut values = vec![Vec::new(); function.values.len()];
        for (_, value) in &function.parameters {
            let parts = arguments.split_off(..function.type_of(*value).word_count());
            values[value.0 as usize] = parts.unwrap_or_default().into();
        }
        Self {
            function,
            role: Role::Function,
            values,
            locals: vec![Vec::new(); function.locals.len()],
            labels: FxHashMap::default(),
            iterations: FxHashSet::default(),
            slots: FxHashMap::default(),
            guards: 0,
            is_in_cleanup: false,
            caught: None,
            returned: None,
        }
    }

    /// Whether it is `function`, or is inlined into that.
    fn is_within(&self, function: &Function) -> bool {
        std::ptr::eq(self.function, function)
            || matches!(&self.role, Role::Inlined(it) if it.activation.is_within(function))
    }
}

impl<'a> Emitter<'a> {
    fn new(program: &'a Program, code: Code<'a>, own: Activation<'a>) -> Self {
        Self { program, code, own, copies: 1 }
    }

    fn define(&mut self, value: Value, parts: Vec<ir::Value>) {
        self.own.values[value.0 as usize] = parts;
    }

    fn part(&mut self, word: Word, scalar: Scalar) -> ir::Value {
        match word {
            Word::Of(value, at) => self.own.values[value.0 as usize][at as usize],
            Word::Constant(address) if scalar == Scalar::Ptr => self.code.address(address as usize),
            Word::Constant(bits) => self.code.builder.constant(scalar, bits),
        }
    }

    fn parts(&mut self, operand: &Operand) -> Vec<ir::Value> {
        operand
            .words
            .iter()
            .zip(operand.ty.scalars())
            .map(|(word, ty)| self.part(*word, ty))
            .collect()
    }

    fn operands(&mut self, operands: &'a [Operand]) -> Vec<Parts<'a>> {
        operands.iter().map(|operand| (&operand.ty, self.parts(operand))).collect()
    }

    fn set(&mut self, locals: &[ir::Local], operand: &Operand) {
        for (local, part) in locals.iter().zip(self.parts(operand)) {
            self.code.builder.set(*local, part);
        }
    }

    /// The block of the statements that `emit` appends.
    fn block(&mut self, emit: impl FnOnce(&mut Self)) -> ir::Block {
        self.code.builder.open();
        emit(self);
        self.code.builder.close()
    }

    fn statements(&mut self, block: &'a Block) {
        with_room(|| block.iter().for_each(|statement| self.statement(statement)))
    }

    fn region(&mut self, region: &'a Region) -> ir::Block {
        let (mut frame, outer) = (LocalFrame::default(), std::mem::take(&mut self.own.slots));
        for local in &region.locals {
            let scalars = self.own.function.locals[local.0].1.scalars().into_iter();
            self.own.locals[local.0] =
                scalars.map(|it| frame.local(&mut self.code.builder, it)).collect();
        }
        self.code.frames.push(frame);
        let body = self.block(|this| this.statements(&region.body));
        let (frame, mut counter) = self.code.counting();
        let block = std::mem::take(frame).close(&mut counter, body);
        self.code.frames.pop();
        self.own.slots = outer;
        block
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Let { value, op, operands, span, place } => {
                self.code.move_to(*place);
                self.code.span = *span;
                self.operation(*value, op, operands);
            }
            Stmt::Declare(local, value) => {
                let parts = self.parts(value).into_iter();
                self.own.locals[local.0] = parts.map(|part| self.code.builder.var(part)).collect();
            }
            Stmt::Set(local, value) => self.set(&self.own.locals[local.0].clone(), value),
            Stmt::Reduce(update, local, value) => {
                if let Some(dtype) = value.dtype() {
                    let value = Number::new(dtype, &self.parts(value));
                    update.contribute(&mut self.code.builder, &self.own.locals[local.0], value);
                }
            }
            Stmt::Own { variable, value, may_move, .. } => {
                let owners = owners(&value.ty, &self.parts(value));
                let (frame, mut counter) = self.code.counting();
                frame.assign(
                    &mut counter,
                    self.own.slots.entry(*variable).or_default(),
                    &owners,
                    *may_move,
                );
            }
            Stmt::If { condition, arms, value } => self.branch(*condition, arms, *value),
            Stmt::Nested(header, body) => self.nested(header, body),
            Stmt::Region(region) => {
                let block = self.region(region);
                self.code.builder.extend(block);
            }
            Stmt::Try { body, handlers } => {
                let body = self.guarded(body);
                let handler = self.block(|this| this.handlers(handlers));
                self.code.builder.push(ir::Stmt::Try { body, handler });
            }
            Stmt::Finally { body, cleanup } => self.finally(body, cleanup),
            Stmt::Break(label) => self.jump(*label, ir::Stmt::Break),
            Stmt::Continue(label) if self.own.iterations.contains(label) => {
                self.jump(*label, ir::Stmt::Break)
            }
            Stmt::Continue(label) => self.jump(*label, ir::Stmt::Continue),
            Stmt::Yield(item) => self.yield_item(item),
            Stmt::Return(_) if let Role::Machine(suspensions) = &self.own.role => {
                suspensions.finish(&mut self.code.builder)
            }
            Stmt::Return(_) if let Role::Inlined(consumer) = &self.own.role => {
                self.code.builder.push(ir::Stmt::Break(consumer.end))
            }
            Stmt::Return(value) => {
                let parts = self.parts(value);
                let (frame, mut counter) = self.code.counting();
                frame.acquire_result(&mut counter, &owners(&value.ty, &parts), self.own.guards > 0);
                let constants = parts.iter().map(|part| self.code.builder.constant_of(*part));
                self.own.returned = Some(match self.own.returned.take() {
                    Some(old) => constants.zip(old).map(|(a, b)| a.filter(|_| a == b)).collect(),
                    None => constants.collect(),
                });
                self.code.builder.push(ir::Stmt::Return(parts));
            }
            Stmt::Raise { raise, arguments, span } => {
                let parts = self.parts(arguments);
                self.code.move_to(*span);
                emit_raise(&mut self.code, raise, parts);
            }
            Stmt::Reraise => {
                self.own.caught.inspect(|block| self.code.counting().1.retain(*block));
                self.code.builder.push(ir::Stmt::Reraise);
            }
        }
    }

    fn operation(&mut self, value: Value, op: &Op, operands: &'a [Operand]) {
        let (operands, ty) = (self.operands(operands), self.own.function.type_of(value));
        let builder = &mut self.code.builder;
        let parts: Vec<_> = match op {
            Op::Get(local) => self.own.locals[local.0].iter().map(|it| builder.get(*it)).collect(),
            Op::Call(callee) => {
                let Emitted { id, constants } =
                    emit_function(self.program, self.code.output, *callee);
                let arguments = operands.into_iter().flat_map(|operand| operand.1).collect();
                let mut parts = builder.call(Callee::Function(id), arguments, &ty.scalars());
                for (part, bits) in parts.iter_mut().zip(constants) {
                    *part = bits.map_or(*part, |it| builder.constant(builder.type_of(*part), it));
                }
                parts
            }
            Op::Start(generator) => {
                let machine = emit_machine(self.program, self.code.output, *generator);
                vec![machine.call_start(builder, operands[0].1.clone())]
            }
            Op::Resume(generator) => {
                let machine = emit_machine(self.program, self.code.output, *generator);
                machine.call_resume(builder, operands[0].1[0], &ty.inner()[0])
            }
            _ => emit_op(&mut self.code, op, &operands, ty),
        };
        if op.gives_references() {
            self.code.adopt(&owners(ty, &parts));
        }
        self.define(value, parts);
    }

    fn branch(&mut self, condition: Word, arms: &'a [Arm; 2], value: Value) {
        let condition = self.part(condition, Scalar::Bool);
        let zeros = self.parts(&Operand::zero(self.own.function.type_of(value))).into_iter();
        let locals: Vec<_> = zeros.map(|zero| self.code.builder.var(zero)).collect();
        let [then, otherwise] = arms.each_ref().map(|arm| {
            self.block(|this| {
                this.statements(&arm.body);
                this.set(&locals, &arm.result);
            })
        });
        self.code.builder.push(ir::Stmt::If { condition, then, otherwise });
        let parts = locals.iter().map(|local| self.code.builder.get(*local)).collect();
        self.define(value, parts);
    }

    fn label(&mut self, label: Label, span: Option<Span>) -> ir::Label {
        let own = self.code.builder.function.new_label(span);
        self.own.labels.insert(label, (own, self.code.counting().0.stack().top()));
        own
    }

    fn jump(&mut self, label: Label, jump: fn(ir::Label) -> ir::Stmt) {
        let ((label, mark), (frame, mut counter)) = (self.own.labels[&label], self.code.counting());
        frame.release_from(&mut counter, mark);
        self.code.builder.push(jump(label));
    }

    fn nested(&mut self, header: &'a Header, body: &'a Block) {
        let statement = match header {
            Header::Block(label) => {
                let label = self.label(*label, None);
                ir::Stmt::Block { label, body: self.block(|this| this.statements(body)) }
            }
            Header::Loop(label, span) => {
                let label = self.label(*label, Some(*span));
                ir::Stmt::Loop { label, body: self.block(|this| this.loop_body(body)) }
            }
            Header::For { label, span, range, item, schedule } => {
                self.code.builder.function.move_to(*span);
                let range = range_of(&self.parts(range));
                let (start, end) = range.bounds(&mut self.code.builder);
                let label =
                    self.label(*label, Some(*span).filter(|_| *schedule != Schedule::Elementwise));
                let index = self.code.builder.function.new_value(Scalar::I64);
                let body = self.block(|this| {
                    let number = range.at(&mut this.code.builder, index);
                    this.define(*item, vec![number]);
                    this.loop_body(body);
                });
                ir::Stmt::For(For { label, index, start, end, step: 1, schedule: *schedule, body })
            }
            Header::Elements(elements) if elements.role.stores() => {
                return self.scoped(true, |this| this.elements(elements, body));
            }
            Header::Elements(elements) => return self.elements(elements, body),
            Header::Yields(yields) => return self.yields(yields, body),
            Header::InOrderIf(condition) => {
                let condition = self.part(*condition, Scalar::Bool);
                let before = self.code.builder.routine_result(Routine::KeepInOrder, &[condition]);
                let restore =
                    |it: &mut Builder| _ = it.call_routine(Routine::KeepInOrder, &[before]);
                let cleanup = self.code.builder.block(restore);
                ir::Stmt::Finally { body: self.block(|this| this.statements(body)), cleanup }
            }
            Header::Temporaries { falls_through } => {
                return self.scoped(*falls_through, |this| this.statements(body));
            }
        };
        self.code.builder.push(statement);
    }

    /// The body of a loop. Its item may be a temporary, as a string that is copied from an array is.
    fn loop_body(&mut self, body: &'a Block) {
        let statement = self.code.counting().0.begin_statement();
        let block = self.block(|this| this.statements(body));
        let is_end_reached = falls_through(&block);
        self.code.builder.extend(block);
        let (frame, mut counter) = self.code.counting();
        frame.end_statement(&mut counter, statement, is_end_reached);
    }

    /// Runs `emit`, and then frees the temporaries that it has made.
    fn scoped(&mut self, falls_through: bool, emit: impl FnOnce(&mut Self)) {
        let statement = self.code.counting().0.begin_statement();
        emit(self);
        let (frame, mut counter) = self.code.counting();
        frame.end_statement(&mut counter, statement, falls_through);
    }

    fn elements(&mut self, elements: &'a Elements, body: &'a Block) {
        let (shape, mut arrays) = (self.parts(&elements.shape), self.operands(&elements.arrays));
        let (window, schedule) =
            (elements.window.as_ref().map(|it| self.parts(it)), elements.schedule);
        self.code.span = Some(elements.span);
        let stand_in = match &elements.role {
            typed::Role::Assign { suspects, is_masked } if !suspects.is_empty() => {
                Some(StandIn::begin(&mut self.code, &mut arrays, suspects, *is_masked))
            }
            _ => None,
        };
        let builder = &mut self.code.builder;
        let (nest, rows) = match window.as_deref().zip(arrays.split_first()) {
            Some((&[start, count], arrays)) => {
                Rows::begin(builder, &shape, [start, count], arrays, schedule)
            }
            _ => (Nest::new(builder, &shape, elements.layout, &arrays, schedule), None),
        };
        let span = window.is_none().then_some(elements.span);
        let start = builder.index(0);
        let indices =
            Vec::from_iter(nest.loops.iter().map(|_| builder.function.new_value(Scalar::I64)));
        // `continue` goes to the innermost loop, whose label is the last.
        let labels = Vec::from_iter(indices.iter().map(|_| self.label(elements.label, span)));
        let mut body = self.block(|this| {
            let mut views = Vec::new();
            for (array, view) in arrays.iter().zip(&nest.views) {
                views.extend([array.1[0], view.address(&mut this.code.builder, &indices)]);
            }
            this.define(elements.views, views);
            this.loop_body(body);
        });
        for ((label, index), (end, schedule)) in
            labels.into_iter().zip(indices).zip(nest.loops).rev()
        {
            body = vec![ir::Stmt::For(For { label, index, start, end, step: 1, schedule, body })];
        }
        self.code.builder.extend(body);
        rows.into_iter().for_each(|rows| rows.end(&mut self.code.builder));
        stand_in.into_iter().for_each(|stand_in| stand_in.end(&mut self.code.builder));
    }

    fn yields(&mut self, header: &'a Yields, body: &'a Block) {
        let generator = &self.program.functions[header.generator.function.0];
        let arguments = self.parts(&header.arguments);
        let copies = copies_if_inlined(generator, self.own.function, body, self.copies);
        let Some(copies) = copies.filter(|_| !self.own.is_within(generator)) else {
            return self.scoped(true, |this| this.resuming_loop(header, body, arguments));
        };
        let (end, frame_count) = (self.code.builder.label(), self.code.frames.len());
        let activation = std::mem::replace(&mut self.own, Activation::new(generator, &arguments));
        self.own.role =
            Role::Inlined(Consumer { activation, frame_count, header, body, end }.into());
        let outer = std::mem::replace(&mut self.copies, copies);
        let inlined = self.region(&generator.body);
        self.copies = outer;
        if let Role::Inlined(consumer) = std::mem::take(&mut self.own.role) {
            self.own = consumer.activation;
        }
        self.code.builder.push(ir::Stmt::Block { label: end, body: inlined });
    }

    /// A loop over a generator that is not inlined.
    fn resuming_loop(&mut self, header: &'a Yields, body: &'a Block, arguments: Vec<ir::Value>) {
        let machine = emit_machine(self.program, self.code.output, header.generator);
        let frame = machine.call_start(&mut self.code.builder, arguments);
        self.code.adopt(&[frame]);
        let label = self.code.builder.function.new_label(Some(header.span));
        let step = |this: &mut Self| {
            let (builder, ty) = (&mut this.code.builder, this.own.function.type_of(header.item));
            let results = machine.call_resume(builder, frame, ty);
            let is_done = builder.not(results[0]);
            builder.when(is_done, |builder| builder.push(ir::Stmt::Break(label)));
            this.code.adopt(&owners(ty, &results[1..]));
            this.iteration(header, body, results[1..].into());
        };
        let body = self.block(|this| this.scoped(true, step));
        self.code.builder.push(ir::Stmt::Loop { label, body });
    }

    fn iteration(&mut self, header: &'a Yields, body: &'a Block, item: Vec<ir::Value>) {
        self.own.iterations.insert(header.label);
        self.define(header.item, item);
        let label = self.label(header.label, None);
        let body = self.block(|this| this.loop_body(body));
        self.code.builder.push(ir::Stmt::Block { label, body });
    }

    fn yield_item(&mut self, item: &'a Operand) {
        let (parts, mut role) = (self.parts(item), std::mem::take(&mut self.own.role));
        match &mut role {
            Role::Function => unreachable!("only a generator yields"),
            Role::Machine(suspensions) => {
                owners(&item.ty, &parts).into_iter().for_each(|it| self.code.counter().retain(it));
                suspensions.suspend(&mut self.code.builder, &parts);
            }
            Role::Inlined(consumer) => {
                let frames = self.code.frames.split_off(consumer.frame_count);
                std::mem::swap(&mut self.own, &mut consumer.activation);
                self.iteration(consumer.header, consumer.body, parts);
                std::mem::swap(&mut self.own, &mut consumer.activation);
                self.code.frames.extend(frames);
            }
        }
        self.own.role = role;
    }

    fn guarded(&mut self, body: &'a Block) -> ir::Block {
        self.own.guards += 1;
        let block = self.block(|this| this.statements(body));
        self.own.guards -= 1;
        block
    }

    /// Releases the temporaries that a failed statement may have left.
    fn release_abandoned(&mut self) {
        let (frame, mut counter) = self.code.counting();
        frame.release_abandoned(&mut counter);
    }

    fn handlers(&mut self, handlers: &'a [Handler]) {
        self.release_abandoned();
        for handler in handlers {
            let condition = handler_matches(&mut self.code, handler);
            let handle = |this: &mut Self| {
                let outer = this.own.caught.replace(take_caught_block(&mut this.code));
                this.statements(&handler.body);
                this.own.caught = outer;
            };
            let then = self.block(|this| this.scoped(false, handle));
            self.code.builder.push(ir::Stmt::If { condition, then, otherwise: Vec::new() });
        }
        self.code.builder.push(ir::Stmt::Reraise);
    }

    /// If the cleanup fails, what was on its way out is dropped: a result, or an exception.
    fn finally(&mut self, body: &'a Block, cleanup: &'a Block) {
        let null = self.code.address(0);
        let exception = self.code.output.raises_blocks.then(|| self.code.builder.var(null));
        let mut body = self.guarded(body);
        if let Some(exception) = exception {
            let handler = self.block(|this| {
                let block = caught_block(&mut this.code);
                this.code.builder.set(exception, block);
                this.code.builder.push(ir::Stmt::Reraise);
            });
            body = vec![ir::Stmt::Try { body, handler }];
        }
        let cleanup = self.block(|this| {
            this.release_abandoned();
            let is_nested = std::mem::replace(&mut this.own.is_in_cleanup, true);
            let body = this.block(|this| this.statements(cleanup));
            this.own.is_in_cleanup = is_nested;
            let handler = this.block(|this| {
                let (frame, mut counter) = this.code.counting();
                // A cleanup cannot return, so a result here is that of the outer one, which may
                // catch this failure and go on.
                if !is_nested {
                    frame.release_result(&mut counter);
                }
                if let Some(exception) = exception {
                    let block = counter.builder.get(exception);
                    counter.release(block);
                }
                this.code.builder.push(ir::Stmt::Reraise);
            });
            this.code.builder.push(ir::Stmt::Try { body, handler });
        });
        self.code.builder.push(ir::Stmt::Finally { body, cleanup });
    }
}
