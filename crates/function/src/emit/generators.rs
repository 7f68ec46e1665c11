//! The two forms of a generator's code.
//!
//! A loop over an unstarted generator is *inlined* if possible: the generator's body is emitted in
//! place of the loop, and the loop's body in place of each yield. Otherwise the generator is a
//! [`Machine`], with a frame on the heap.
//!
//! ```text
//! def evens(a):                                  for x in a:
//!     for x in a:                                    if x % 2 == 0:
//!         if x % 2 == 0:                =>               y = x
//!             yield x                                    total += y
//! for y in evens(a):
//!     total += y
//! ```

use hotloop_ir::{self as ir, Builder, Callee, Scalar, Value};

use super::code::Code;
use super::output::Output;
use super::state_machine::{FrameLayout, emit_resumable};
use super::statements::{emit_suspending, finish_function, new_code};
use crate::Type;
use crate::typed::{Block, Function, Generator, Program, Stmt, walk};

/// Inlining copies a loop's body for each yield, and nested loops multiply that.
const MAX_COPIES: usize = 8;

/// The most typed statements that the copies of one loop's body may add.
const MAX_ADDED_STATEMENTS: usize = 600;

/// The functions of a generator that has a frame.
#[derive(Clone, Copy)]
pub struct Machine {
    /// Takes the generator's arguments, and gives a new frame.
    pub start: ir::FunctionId,
    /// Takes a frame. Gives whether there is another item, and then that or zeros.
    pub resume: ir::FunctionId,
}

impl Machine {
    pub fn call_start(self, builder: &mut Builder, arguments: Vec<Value>) -> Value {
        builder.call(Callee::Function(self.start), arguments, &[Scalar::Ptr])[0]
    }

    pub fn call_resume(self, builder: &mut Builder, frame: Value, item: &Type) -> Vec<Value> {
        builder.call(Callee::Function(self.resume), vec![frame], &resume_results(item))
    }
}

fn resume_results(item: &Type) -> Vec<Scalar> {
    [vec![Scalar::Bool], item.scalars()].concat()
}

/// Emits a generator's machine, unless it has been emitted or is being emitted.
pub fn emit_machine(program: &Program, output: &mut Output, generator: Generator) -> Machine {
    if let Some(machine) = output.machines.get(&generator.id) {
        return *machine;
    }
    let [start, resume] = [(); 2].map(|()| output.module.add_function(ir::Function::default()));
    output.machines.insert(generator.id, Machine { start, resume });
    let function = &program.functions[generator.function.0];
    let arguments =
        Type::tuple(function.parameters.iter().map(|it| function.type_of(it.1).clone()));
    let mut layout = FrameLayout::new(&arguments);

    let mut code = new_code(output, function, resume);
    let parts = Vec::from_iter(
        arguments.scalars().into_iter().map(|scalar| code.builder.function.new_value(scalar)),
    );
    let (mut code, suspensions, body) = emit_suspending(program, code, function, &parts);
    emit_resumable(&mut code, &mut layout, &parts, &suspensions, body, generator.restarts);
    finish_function(code, function, resume, resume_results(&function.result));

    let mut code = new_code(output, function, start);
    emit_start(&mut code, &layout, &arguments);
    finish_function(code, function, start, vec![Scalar::Ptr]);
    Machine { start, resume }
}

fn emit_start(code: &mut Code, layout: &FrameLayout, arguments: &Type) {
    let frame = layout.allocate(code);
    for (part, offset) in arguments.parts().into_iter().zip(&layout.arguments) {
        let value = code.builder.parameter(part.scalar);
        if part.is_owner {
            code.counter().retain(value);
        }
        let address = code.builder.offset_by(frame, *offset);
        code.builder.store(address, value);
    }
    code.builder.push(ir::Stmt::Return(vec![frame]));
}

fn count(block: &Block, test: impl Fn(&Stmt) -> bool) -> usize {
    let mut count = 0;
    walk(block, &mut |statement| count += usize::from(test(statement)));
    count
}

/// How many copies of the loop's `body` there are once `generator` is inlined into `consumer`, where
/// there were `copies` before. `None` if that would be wrong, or would make too much code.
pub fn copies_if_inlined(
    generator: &Function,
    consumer: &Function,
    body: &Block,
    copies: usize,
) -> Option<usize> {
    let yields_in = |block| count(block, |statement| matches!(statement, Stmt::Yield(_)));
    let yields = yields_in(&generator.body.body).max(1);
    // A handler of the generator's must not catch what the loop's body raises.
    let mut is_guarded = false;
    walk(&generator.body.body, &mut |statement| {
        is_guarded |= matches!(statement, Stmt::Try { body, .. } if yields_in(body) > 0);
    });
    let is_small = copies * yields <= MAX_COPIES
        && (yields - 1) * count(body, |_| true) <= MAX_ADDED_STATEMENTS;
    (is_small && !is_guarded && generator.fastmath == consumer.fastmath).then_some(copies * yields)
}
