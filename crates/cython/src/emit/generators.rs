//! Generator functions. Each becomes two functions of the IR.
//!
//! The *resume function* is the body as a [state machine](hotloop_lower::state_machine). All that
//! an ordinary function keeps on the stack lies in its [`generator_frame`]. The function that
//! Python calls hands the arguments to the runtime, which makes the generator and resumes it once.
//! That runs the prologue, after which the body yields for the first time.

use hotloop_ir::{self as ir, Block, Builder, Routine, Scalar, Stmt, Value};
use hotloop_lower::state_machine::{Resumption, StateMachine, Yields};

use super::code::Code;
use super::frame::Slot;
use super::function::{Incoming, emit_body};
use super::value::Val;
use super::variables::{Home, Storage};
use crate::model::symbols::Function;
use crate::model::types::Type;
use crate::typed::Body;
use crate::unit::tables::{Constant, generator_frame};
use crate::unit::{Unit, stack_guards};

/// The yields of the generator that is being emitted.
pub struct Suspensions {
    frame: Value,
    yields: Yields,
}

impl Suspensions {
    /// Gives the caller an item, or an iterable to delegate to. It may take over a temporary at or
    /// above `mark`.
    pub fn offer(&self, code: &mut Code, object: &Val, delegates: bool, mark: u32) {
        let offset = if delegates { generator_frame::ITERABLE } else { generator_frame::ITEM };
        let slot = Slot::at(code.builder.offset_by(self.frame, offset.into()));
        Home::with(&Type::OBJECT, Storage::Object { slot, is_result: true })
            .assign(code, object, mark);
    }

    /// Returns to the caller. Gives the object that the next one sends, or fails with what it throws.
    pub fn suspend(&mut self, code: &mut Code) -> Value {
        // The caller must not see the exceptions that the generator is handling.
        let handlers = code.exits.handlers.clone();
        let switch = |code: &mut Code, routine, handler: &Slot| {
            let slots = code.slot_address(*handler);
            code.api_void(routine, &[slots]);
        };
        handlers.iter().rev().for_each(|it| switch(code, Routine::SuspendHandler, it));
        self.yields.mark(&mut code.builder);
        handlers.iter().for_each(|it| switch(code, Routine::ResumeHandler, it));
        let sent = code.load_at(Scalar::Ptr, self.frame, generator_frame::SENT);
        let is_thrown = code.is_null(sent);
        code.propagate_if(is_thrown);
        sent
    }
}

/// Hands out the bytes of a frame.
struct Layout {
    size: i64,
}

impl Layout {
    fn add(&mut self, bytes: u32) -> i64 {
        let alignment = if bytes < 16 { 8 } else { generator_frame::ALIGNMENT };
        let offset = (self.size as u64).next_multiple_of(alignment.into()) as i64;
        self.size = offset + i64::from(bytes);
        offset
    }
}

struct ResumeFunction {
    code: ir::Function,
    frame_bytes: i64,
    owning_slots: u32,
}

/// The function that Python calls, which is named `name`.
pub fn emit(unit: &mut Unit, function: &Function, name: &str, body: &Body) -> ir::Function {
    let resume = resume_function(unit, function, stack_guards::resume_name(name), body);
    let observed = super::events::observed(unit, function, resume.code);
    let address = ir::Expr::FunctionAddress(unit.module.add_function(observed));
    let mut code = Code::new(unit, Builder::new(name), function.span);
    code.builder.function.results.push(Scalar::Ptr);
    let parameters = function.signature.abi().parameters;
    let arguments = code.builder.slot(8 * parameters.len().max(1) as u32);
    for ((_, scalar), position) in parameters.into_iter().zip(0..) {
        let value = code.builder.parameter(scalar);
        let word = code.builder.offset_by(arguments, 8 * position);
        code.builder.store(word, value);
    }
    let names = [function.name.clone(), function.qualified_name()].map(Constant::Str);
    let operands = [
        code.builder.emit(Scalar::Ptr, address),
        code.builder.int(Scalar::U64, resume.frame_bytes),
        code.builder.int(Scalar::U64, resume.owning_slots.into()),
        code.constant_object(Constant::Tuple(names.into())),
        code.builder.int(Scalar::I32, function.directives.has_generator_stop().into()),
        arguments,
    ];
    let generator = code.builder.routine_result(Routine::StartGenerator, &operands);
    code.builder.push(Stmt::Return(vec![generator]));
    code.builder.finish()
}

fn resume_function(
    unit: &mut Unit,
    function: &Function,
    name: String,
    body: &Body,
) -> ResumeFunction {
    let mut code = Code::new(unit, Builder::new(name), function.span);
    code.builder.function.results.push(Scalar::Ptr);
    let frame = code.builder.parameter(Scalar::Ptr);
    let mut suspensions = Suspensions { frame, yields: Yields::default() };
    let mut owning = None;
    let mut block = code.block(|code| {
        let words = code.load_at(Scalar::Ptr, frame, generator_frame::SENT);
        let parameters = function.signature.abi().parameters.into_iter().zip(0..);
        let arguments = parameters.map(|((_, scalar), at)| code.load_at(scalar, words, 8 * at));
        let call = Incoming { arguments: arguments.collect(), ..Incoming::default() };
        code.framed(|code| {
            emit_body(code, function, body, call, Some(&mut suspensions));
            owning = Some((code.slot_address(code.frame.slot(0)), code.frame.stack.high()));
        });
    });
    let (slots, owning_slots) = owning.expect("the frame has been emitted");
    let mut builder = code.builder;
    let mut layout = Layout { size: (generator_frame::SLOTS + 8 * owning_slots).into() };
    move_memory(&mut builder, &mut block, [frame, slots], &mut layout);
    emit_resumable(&mut builder, block, &suspensions, &mut layout);
    ResumeFunction { code: builder.finish(), frame_bytes: layout.size, owning_slots }
}

/// Takes the stack memory out of `block`, and defines its addresses as places in the frame.
fn move_memory(
    builder: &mut Builder,
    block: &mut Block,
    [frame, owning_slots]: [Value; 2],
    layout: &mut Layout,
) {
    block.retain(|statement| {
        let &Stmt::Let(address, ir::Expr::Slot(bytes)) = statement else { return true };
        let offset =
            if address == owning_slots { generator_frame::SLOTS.into() } else { layout.add(bytes) };
        let offset = builder.index(offset);
        builder.push(Stmt::Let(address, ir::Expr::Offset(frame, offset)));
        false
    });
}

fn emit_resumable(
    builder: &mut Builder,
    block: Block,
    Suspensions { frame, yields }: &Suspensions,
    layout: &mut Layout,
) {
    let state_word = builder.offset_by(*frame, generator_frame::STATE.into());
    let (state, finished) =
        (builder.load(Scalar::I64, state_word), builder.index(generator_frame::FINISHED));
    let (state, suspended) = (builder.var(state), builder.label());
    // Only a yield takes this back, so any other way out ends the generator.
    builder.store(state_word, finished);
    let around = Resumption { frame: *frame, state, suspended, new_word: &mut || layout.add(8) };
    let machine = StateMachine::new(builder, block, yields, around);
    let mut saved = vec![(state, state_word)];
    for local in machine.saved {
        let address = builder.offset_by(*frame, layout.add(8));
        let value = builder.load(builder.function.local_type(local), address);
        builder.push(Stmt::Var(local, value));
        saved.push((local, address));
    }
    builder.push(Stmt::Block { label: suspended, body: machine.body });
    for (local, address) in saved {
        let value = builder.get(local);
        builder.store(address, value);
    }
    let null = builder.constant(Scalar::Ptr, 0);
    builder.push(Stmt::Return(vec![null]));
}
