//! Events for profilers and tracers, under the directives `profile` and `linetrace`.
//!
//! One word of the runtime says who is listening. A call from Python brings it up to date, and all
//! other code only tests it, so these directives cost little while nobody listens.

use hotloop_ir::{self as ir, BinaryOp, Builder, Callee, ErrorKind, Routine, Scalar, Stmt, Value};

use super::Code;
use crate::model::symbols::{Function, FunctionKind};
use crate::unit::Unit;
use crate::unit::stack_guards::profiled_name;
use crate::unit::tables::observers;

fn is_observed_by(code: &mut Code, observer: u32) -> Value {
    let word = code.symbol_address(observers::SYMBOL);
    let word = code.builder.load(Scalar::U32, word);
    let bit = code.builder.binary_with(BinaryOp::And, word, observer.into());
    code.builder.convert(bit, Scalar::Bool)
}

/// The module, and the number of a site that gives the current line.
fn place(code: &mut Code) -> [Value; 2] {
    let site = ir::Site { kind: ErrorKind::Raised, message: String::new(), span: Some(code.span) };
    let site = code.unit.module.add_site(site);
    [code.instance(), code.builder.constant(Scalar::U32, site.index() as u64)]
}

/// Tells a tracer that the current line starts.
pub(super) fn line(code: &mut Code) {
    let is_traced = is_observed_by(code, observers::TRACER);
    code.when(is_traced, |code| {
        code.builder.push(Stmt::Rare);
        let place = place(code);
        code.builder.call_routine(Routine::TraceLine, &place);
    });
}

/// Puts a function around `inner` that runs it inside a Python frame while a profiler listens.
/// Without the GIL there can be no such frame, so a `nogil` function counts as part of its caller.
pub(super) fn observed(
    unit: &mut Unit,
    function: &Function,
    mut inner: ir::Function,
) -> ir::Function {
    let Function { directives, signature, .. } = function;
    if !(directives.profile || directives.linetrace) || signature.nogil || signature.with_gil {
        return inner;
    }
    let name = std::mem::take(&mut inner.name);
    inner.name = profiled_name(&name);
    let scalars = Vec::from_iter(inner.parameters.iter().map(|it| inner.type_of(*it).scalar));
    let results = inner.results.clone();
    let inner = Callee::Function(unit.module.add_function(inner));
    let over_frame = unit.module.add_function(over_frame(&name, inner, &scalars, &results));

    let mut code = Code::new(unit, Builder::new(name), function.span);
    code.builder.function.results.clone_from(&results);
    let arguments = Vec::from_iter(scalars.iter().map(|it| code.builder.parameter(*it)));
    if function.kind != FunctionKind::Cdef {
        code.builder.call_routine(Routine::FindObservers, &[]);
    }
    if directives.profile {
        let is_profiled = is_observed_by(&mut code, observers::PROFILER);
        code.when(is_profiled, |code| {
            code.builder.push(Stmt::Rare);
            let frame = code.builder.slot(8 * arguments.len().max(1) as u32);
            store_words(&mut code.builder, frame, &arguments);
            let body = code.builder.emit(Scalar::Ptr, ir::Expr::FunctionAddress(over_frame));
            let [module, site] = place(code);
            code.builder.call_routine(Routine::CallProfiled, &[module, site, body, frame]);
            let values = results.iter().map(|it| code.builder.load(*it, frame)).collect();
            code.builder.push(Stmt::Return(values));
        });
    }
    let values = code.builder.call(inner, arguments, &results);
    code.builder.push(Stmt::Return(values));
    code.builder.finish()
}

/// `void f(uint64_t *frame)`, which takes the arguments from the frame and leaves the result there.
fn over_frame(name: &str, inner: Callee, scalars: &[Scalar], results: &[Scalar]) -> ir::Function {
    let mut builder = Builder::new(format!("{name}.over_frame"));
    let frame = builder.parameter(Scalar::Ptr);
    let load = |(scalar, at): (&Scalar, i64)| {
        let word = builder.offset_by(frame, 8 * at);
        builder.load(*scalar, word)
    };
    let arguments = scalars.iter().zip(0..).map(load).collect();
    let values = builder.call(inner, arguments, results);
    store_words(&mut builder, frame, &values);
    builder.push(Stmt::Return(Vec::new()));
    builder.finish()
}

fn store_words(builder: &mut Builder, frame: Value, values: &[Value]) {
    for (value, at) in values.iter().zip(0..) {
        let word = builder.offset_by(frame, 8 * at);
        builder.store(word, *value);
    }
}
