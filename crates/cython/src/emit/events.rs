//! Events for profilers and tracers, under the directives `profile` and `linetrace`.
//!
//! One word of the runtime says who is listening. A call from Python brings it up to date, and all
//! other code only tests it, so these directives cost little while nobody listens.

use hotloop_ir::{self as ir, BinaryOp, Builder, Callee, ErrorKind, Routine, Scalar, Stmt, Value};

use super::Code;
use crate::model::symbols::{Function, FunctionKind};
use crate::model::types::Exceptions;
use crate::unit::Unit;
use crate::unit::stack_guards::profiled_name;
use crate::unit::tables::observers;
use hotloop_ir::CompareOp;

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

/// Calls the routine while one of these observers listens, and fails with what that raises.
fn notify(code: &mut Code, observers: u32, place: impl FnOnce(&mut Code) -> [Value; 2]) {
    let is_observed = is_observed_by(code, observers);
    code.when(is_observed, |code| {
        code.builder.push(Stmt::Rare);
        let place = place(code);
        let status = code.builder.routine_result(Routine::TraceLine, &place);
        let failed = code.builder.compare_with(CompareOp::Lt, status, 0);
        code.propagate_if(failed);
    });
}

/// Who hears of the calls of a function. A `nogil` one counts as part of its caller in a profile.
fn observers_of(Function { directives, signature, .. }: &Function) -> u32 {
    let is_profiled = directives.profile && (signature.with_gil || !signature.nogil);
    (u32::from(is_profiled) * observers::PROFILER)
        | (u32::from(directives.linetrace) * observers::TRACER)
}

/// Starts a function's body, which fails if a tool has raised an exception on hearing of the call.
pub(super) fn start(code: &mut Code, function: &Function) {
    if let observers @ 1.. = observers_of(function) {
        notify(code, observers, |code| {
            [code.instance(), code.builder.constant(Scalar::U32, observers::START.into())]
        });
    }
}

/// Tells a tracer of the lines of one function, once for all the nodes that a statement has become.
pub(super) struct Lines {
    is_on: bool,
    /// The line that the code before has told of.
    last: Option<usize>,
}

impl Lines {
    pub fn new(code: &Code, function: &Function) -> Self {
        // The search for an override is no line of the source.
        let last = (function.kind == FunctionKind::Cpdef && function.directives.linetrace)
            .then(|| code.unit.sources.line_number(function.span));
        Self { is_on: function.directives.linetrace, last }
    }

    /// A statement starts.
    pub fn reach(&mut self, code: &mut Code) {
        if self.is_on && self.last != Some(code.unit.sources.line_number(code.span)) {
            self.repeat(code);
        }
    }

    /// A loop comes back to its first line.
    pub fn repeat(&mut self, code: &mut Code) {
        if self.is_on {
            self.last = Some(code.unit.sources.line_number(code.span));
            notify(code, observers::TRACER, place);
        }
    }
}

/// Puts a function around `inner` that runs it inside a Python frame while a tool listens. For a
/// generator, `inner` is its resume function.
pub(super) fn observed(
    unit: &mut Unit,
    function: &Function,
    mut inner: ir::Function,
) -> ir::Function {
    let (observers, signature) = (observers_of(function), &function.signature);
    if observers == 0 {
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
    if function.kind != FunctionKind::Cdef && !signature.nogil {
        code.builder.call_routine(Routine::FindObservers, &[]);
    }
    let outcome = match signature.exceptions {
        _ if function.is_generator() => observers::NEVER_RAISES,
        _ if signature.result.is_object() => observers::GIVES_OBJECT,
        Exceptions::Never => observers::NEVER_RAISES,
        _ => observers::MAY_RAISE,
    };
    let is_observed = is_observed_by(&mut code, observers);
    code.when(is_observed, |code| {
        code.builder.push(Stmt::Rare);
        let frame = code.builder.slot(8 * arguments.len().max(1) as u32);
        store_words(&mut code.builder, frame, &arguments);
        let body = code.builder.emit(Scalar::Ptr, ir::Expr::FunctionAddress(over_frame));
        let ([module, site], outcome) =
            (place(code), code.builder.constant(Scalar::U32, outcome.into()));
        let status = code
            .builder
            .routine_result(Routine::CallProfiled, &[module, site, body, frame, outcome]);
        let failed = code.builder.compare_with(CompareOp::Lt, status, 0);
        let result = |scalar: &Scalar| {
            let (value, signal) = (
                code.builder.load(*scalar, frame),
                code.builder.constant(*scalar, signature.exceptions.signal()),
            );
            code.builder.select(failed, signal, value)
        };
        let values = results.iter().map(result).collect();
        code.builder.push(Stmt::Return(values));
    });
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
