//! Moves a nest into a function of its own, and calls that on one thread or on several.
//!
//! Threads may share a loop without `prange` because nothing can show it: no iteration can fail, none
//! touches memory that another writes, and no variable outlives an iteration.

use hotloop_ir::{
    BinaryOp, Block, Builder, Callee, Expr, Function, FunctionId, Linkage, Local, Module, Routine,
    Scalar, Stmt, Value,
};

use crate::control::set_all;
use crate::loops::indices::Definitions;
use crate::{parallel, poll};

/// Code that runs some of the iterations of a loop, which are numbered from 0.
pub(super) struct Task {
    pub body: Block,
    /// The names that the body has for the first of those numbers, and for their end.
    pub units: [Value; 2],
    pub count: Value,
    /// The locals that it updates for its caller.
    pub totals: Vec<Local>,
}

/// When and how threads may share a task.
pub(super) struct Sharing {
    pub condition: Value,
    /// About how many operations one iteration takes.
    pub operations: Value,
    /// Each thread's iterations are a multiple of this many.
    pub grain: Value,
}

impl Task {
    /// Emits the call, and returns the new function.
    pub fn call(
        self,
        module: &mut Module,
        builder: &mut Builder,
        recomputed: &Definitions,
        sharing: Option<Sharing>,
    ) -> FunctionId {
        let name = format!("{}.nest{}", builder.function.name, module.functions.len());
        let (mut body, frame) = parallel::outline(
            builder,
            name,
            &|it| recomputed.get(&it).cloned(),
            &self.body,
            self.units,
            &self.totals,
        );
        body.linkage = Linkage::Private;
        let (types, body) = (body.results.clone(), module.add_function(body));
        let direct = builder.block(|builder| {
            let zero = builder.index(0);
            let totals =
                builder.call(Callee::Function(body), vec![frame, zero, self.count], &types);
            set_all(builder, &self.totals, &totals);
        });
        let Some(Sharing { condition, operations, grain }) = sharing else {
            builder.extend(direct);
            return body;
        };
        let entry = module.add_function(entry_for(module.function(body), body));
        let then = builder.block(|builder| {
            let context = builder.emit(Scalar::Ptr, Expr::Context);
            let entry = builder.emit(Scalar::Ptr, Expr::FunctionAddress(entry));
            let [one, cancelled] = [1, poll::cancellation_word(module)].map(|it| builder.index(it));
            let operations = builder.max(operations, one);
            builder.call_routine(
                Routine::Share,
                &[context, entry, frame, self.count, operations, grain, cancelled],
            );
        });
        builder.push(Stmt::If { condition, then, otherwise: direct });
        body
    }
}

/// Whether a task computes a value again, instead of getting it from its frame. The guards of the
/// task's own loops then still see how its addresses and bounds are related.
pub(super) fn is_recomputed(builder: &Builder, value: Value, expr: &Expr) -> bool {
    let is_index = |value| builder.scalar_of(value).is_integer();
    let is_constant = |value| builder.constant_of(value).is_some();
    match *expr {
        Expr::Offset(..) | Expr::Symbol(_) | Expr::TableAddress(_) | Expr::Context => true,
        Expr::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) => {
            is_index(a) && (is_constant(a) || is_constant(b))
        }
        Expr::Binary(BinaryOp::Mul, a, _) | Expr::Convert(a) | Expr::Bitcast(a) => {
            is_index(a) && is_index(value)
        }
        _ => false,
    }
}

/// The export through which the runtime calls a task's body.
fn entry_for(body: &Function, id: FunctionId) -> Function {
    let mut builder = Builder::new(format!("{}.task", body.name));
    builder.function.linkage = Linkage::Entry;
    let arguments = body.parameters.iter().map(|it| builder.parameter(body.type_of(*it).scalar));
    let arguments = arguments.collect();
    builder.call(Callee::Function(id), arguments, &[]);
    builder.finish()
}
