//! Lowers parallel loops and their reductions.

use hotloop_ir::visit::any;
use hotloop_ir::{Builder, For, Module, Schedule, Stmt};

use crate::control::rewrite_block;

pub fn lower(module: &mut Module) {
    module.rewrite_functions(|_, function| {
        let mut is_concerned = |stmt: &Stmt| {
            matches!(stmt, Stmt::Reduce(..) | Stmt::For(For { schedule: Schedule::Parallel, .. }))
        };
        if !any(&function.body, &mut is_concerned) {
            return function;
        }
        let (mut builder, body) = Builder::resume(function);
        rewrite_block(&mut builder, body, &mut |builder, stmt| match stmt {
            Stmt::Reduce(op, local, value) => {
                let total = builder.get(local);
                let total = builder.fold(op, total, value);
                builder.set(local, total);
            }
            Stmt::For(counted) if counted.schedule == Schedule::Parallel => {
                builder.push(Stmt::For(For { schedule: Schedule::Serial, ..counted }));
            }
            other => builder.push(other),
        });
        builder.finish()
    });
}
