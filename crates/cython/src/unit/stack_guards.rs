//! Makes a function raise `RecursionError` where it would overflow its thread's stack.
//!
//! A module's functions have C's signatures, so there is no context that could hold a limit, and
//! reading a thread-local one costs a call. A guard therefore seldom makes that call:
//!
//! ```text
//! if here < main_stack_limit            # never on the main thread, whose stack is the highest
//!         and here % 16 KiB < window:   # a recursion in smaller steps cannot jump over this
//!     if not check_stack(...): return the function's exception value
//! ```
//!
//! A function with a large frame must ask before it takes that frame, so it becomes two.

use std::collections::HashMap;

use hotloop_ir::visit::walk;
use hotloop_ir::{
    BinaryOp, Builder, CallGraph, Callee, CompareOp, Expr, Function, FunctionId, Linkage, Module,
    Routine, Scalar, Stmt, Table, Value,
};

use crate::model::symbols::Origin;
use crate::model::types::{Exceptions, Type};
use crate::unit::Unit;
use crate::unit::tables::MAIN_STACK_LIMIT;

/// Each stretch of this many bytes of a stack starts with a window.
const PERIOD: i64 = 16 << 10;
/// The window of a function that may recur through the frames of the runtime and of Python.
const USUAL_WINDOW: i64 = 4 << 10;
/// The window of a short function that recurs directly, and so has little to keep in its frame.
const NARROW_WINDOW: i64 = 1 << 10;
const MAX_STATEMENTS_IF_NARROW: usize = 400;
/// A frame with more variables than this could jump over the usual window.
const SMALL_FRAME_BYTES: u64 = 1 << 10;
/// A frame with more than this might not fit in what the runtime keeps free.
const LARGE_FRAME_BYTES: u64 = 8 << 10;

const RESUME: &str = ".resume";

/// The name of a generator's resume function, which fails as the function `name` does.
pub(crate) fn resume_name(name: &str) -> String {
    format!("{name}{RESUME}")
}

const PROFILED: &str = ".profiled";

/// The name of the code inside the function `name`, when that one only serves profilers.
pub(crate) fn profiled_name(name: &str) -> String {
    format!("{name}{PROFILED}")
}

/// How each of the user's functions fails, by its name in the IR.
pub struct StackGuards(HashMap<String, Failure>);

struct Failure {
    /// For the message.
    name: String,
    /// The result that says so.
    bits: u64,
    is_noexcept: bool,
    /// The size of the result if it is a memoryview, which must then be `None`.
    view_bytes: u32,
}

impl StackGuards {
    pub(super) fn of(unit: &Unit) -> Self {
        let failures = unit.functions.iter().filter_map(|(id, lowered)| {
            let function = &unit.declarations[*id];
            let (result, exceptions) = (&function.signature.result, &function.signature.exceptions);
            let failure = Failure {
                name: function.qualified_name(),
                bits: exceptions.signal(),
                is_noexcept: *exceptions == Exceptions::Never,
                view_bytes: match result {
                    Type::View(_) => unit.declarations.size_of(result),
                    _ => 0,
                },
            };
            matches!(function.origin, Origin::Defined(_) | Origin::Statements(_))
                .then(|| (unit.module.function(*lowered).name.clone(), failure))
        });
        Self(failures.collect())
    }

    /// Runs after inlining, which fixes the frames and which functions still recurse.
    pub fn insert(&self, module: &mut Module) {
        let graph = CallGraph::new(module);
        let is_recursive = graph.recursive();
        let calls_out: Vec<_> = module.functions.iter().map(|it| calls_out(&it.body)).collect();
        let frames: Vec<_> =
            module.functions.iter().map(|it| self.frame_bytes(module, it)).collect();
        for (index, bytes) in frames.into_iter().enumerate() {
            let (id, function) = (FunctionId::new(index), &module.functions[index]);
            let Some(failure) = self.failure_of(function) else { continue };
            // A cycle through a pointer or through Python enters the module at an export.
            let may_recur = is_recursive[index]
                || function.linkage != Linkage::Private
                    && graph.callees_first([id]).iter().any(|callee| calls_out[callee.index()]);
            if bytes > LARGE_FRAME_BYTES {
                failure.guard_frame(module, id, bytes);
            } else if may_recur {
                let mut statements = 0;
                walk(&function.body, &mut |_| statements += 1);
                let is_short =
                    bytes <= SMALL_FRAME_BYTES / 8 && statements <= MAX_STATEMENTS_IF_NARROW;
                let window = match function.linkage {
                    _ if bytes > SMALL_FRAME_BYTES => PERIOD,
                    Linkage::Private if is_short => NARROW_WINDOW,
                    _ => USUAL_WINDOW,
                };
                failure.guard_recursion(module, id, window);
            }
        }
    }

    /// The inliner gives this suffix to the code of an export that is also called directly.
    fn failure_of(&self, function: &Function) -> Option<&Failure> {
        let name = function.name.trim_end_matches(".body");
        self.0.get(name.trim_end_matches(PROFILED).trim_end_matches(RESUME))
    }

    /// The body of a parallel loop counts, since the calling thread runs it too.
    fn frame_bytes(&self, module: &Module, function: &Function) -> u64 {
        let mut total = 0;
        walk(&function.body, &mut |stmt| match stmt {
            Stmt::Let(_, Expr::Slot(bytes)) => total += u64::from(*bytes),
            Stmt::Let(_, Expr::FunctionAddress(id))
                if let task = module.function(*id)
                    && self.failure_of(task).is_none() =>
            {
                walk(&task.body, &mut |stmt| {
                    if let Stmt::Let(_, Expr::Slot(bytes)) = stmt {
                        total += u64::from(*bytes);
                    }
                });
            }
            _ => {}
        });
        total
    }
}

/// Whether the code calls anything outside the module, except to handle a failure.
fn calls_out(block: &[Stmt]) -> bool {
    block.iter().any(|stmt| match stmt {
        Stmt::Call { callee, .. } => !matches!(callee, Callee::Function(_)),
        Stmt::Try { body, .. } => calls_out(body),
        _ => stmt.blocks().any(|inner| calls_out(inner)),
    })
}

impl Failure {
    fn guard_recursion(&self, module: &mut Module, id: FunctionId, window: i64) {
        let (mut builder, body) =
            Builder::resume(std::mem::take(&mut module.functions[id.index()]));
        let limit = module.add_symbol(MAIN_STACK_LIMIT);
        let limit = builder.emit(Scalar::Ptr, Expr::Symbol(limit));
        let (limit, here) = (builder.load(Scalar::U64, limit), builder.slot(0));
        let address = builder.convert(here, Scalar::U64);
        let is_low = builder.lt(address, limit);
        let place = builder.binary_with(BinaryOp::And, address, PERIOD - window);
        let is_in_window = builder.compare_with(CompareOp::Eq, place, 0);
        let must_ask = builder.and(is_low, is_in_window);
        builder.when(must_ask, |builder| {
            builder.push(Stmt::Rare);
            let (any, no_name) =
                (builder.constant(Scalar::Ptr, 1), builder.constant(Scalar::Ptr, 0));
            self.check(builder, 0, any, no_name);
        });
        builder.extend(body);
        module.functions[id.index()] = builder.finish();
    }

    fn guard_frame(&self, module: &mut Module, id: FunctionId, bytes: u64) {
        let mut inner = std::mem::take(&mut module.functions[id.index()]);
        let mut builder = Builder::new(&inner.name);
        builder.function.linkage = std::mem::replace(&mut inner.linkage, Linkage::C);
        builder.function.results = inner.results.clone();
        let forward = |value: &Value| builder.parameter(inner.type_of(*value).scalar);
        let arguments = inner.parameters.iter().map(forward).collect();
        let results = inner.results.clone();
        inner.name += ".frame";
        let code = builder.emit(Scalar::Ptr, Expr::FunctionAddress(module.add_function(inner)));
        let entries = self.name.bytes().chain([0]).map(u64::from).collect();
        let name = module.add_table(Table { scalar: Scalar::U8, entries });
        let name = builder.emit(Scalar::Ptr, Expr::TableAddress(name));
        // The address comes back from the routine, so that no back end can inline the call.
        let code = self.check(&mut builder, bytes, code, name);
        let results = builder.call(Callee::Indirect(code), arguments, &results);
        builder.push(Stmt::Return(results));
        module.functions[id.index()] = builder.finish();
    }

    /// Emits a failure unless the stack has room for `bytes`. The result is `token` again.
    fn check(&self, builder: &mut Builder, bytes: u64, token: Value, name: Value) -> Value {
        let (bytes, is_noexcept) = (
            builder.constant(Scalar::U64, bytes),
            builder.int(Scalar::I32, self.is_noexcept.into()),
        );
        let token = builder.routine_result(Routine::CheckStack, &[bytes, token, name, is_noexcept]);
        let has_failed = builder.compare_with(CompareOp::Eq, token, 0);
        builder.when(has_failed, |builder| {
            builder.push(Stmt::Rare);
            for offset in (0..self.view_bytes).step_by(8) {
                let word = builder.offset_by(builder.function.parameters[0], offset.into());
                let zero = builder.index(0);
                builder.store(word, zero);
            }
            let results = builder.function.results.clone().into_iter();
            let results = results.map(|scalar| builder.constant(scalar, self.bits)).collect();
            builder.push(Stmt::Return(results));
        });
        token
    }
}
