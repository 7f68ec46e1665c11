//! The order of the passes, from what a front end and the driver built to what a back end takes.

use hotloop_ir::visit::walk;
use hotloop_ir::{Expr, Function, FunctionId, Isa, Linkage, Module, Scalar, Stmt};

pub use crate::inline::Inlining;
use crate::vectorise::Outcome;
use crate::{failure, hoist, inline, legalise, math, parallel, poll, simplify, vectorise};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub math: math::Options,
    /// Whether loops can be interrupted and recursion watches the stack.
    pub polls: bool,
    pub inlining: Inlining,
}

/// Makes `entry` function 0, and an export. The memory that it reads through a leading pointer, its
/// frame, may be written only through that pointer while it runs.
pub fn set_entry(module: &mut Module, entry: FunctionId) {
    let function = &mut module.functions[entry.index()];
    if function.linkage == Linkage::Private {
        function.linkage = Linkage::Entry;
    }
    let others = (0..module.functions.len()).map(FunctionId::new).filter(|id| *id != entry);
    inline::reorder(module, &Vec::from_iter([entry].into_iter().chain(others)));
    let function = &mut module.functions[0];
    function.has_constant_frame = function.linkage == Linkage::Entry && only_reads_frame(function);
}

fn only_reads_frame(function: &Function) -> bool {
    let Some(frame) = function.parameters.first() else { return false };
    let mut in_frame = vec![false; function.value_count()];
    in_frame[frame.index()] = true;
    let mut only_reads = function.type_of(*frame) == Scalar::Ptr.into();
    walk(&function.body, &mut |stmt| match stmt {
        Stmt::Let(value, Expr::Offset(base, _)) => in_frame[value.index()] = in_frame[base.index()],
        Stmt::Let(_, Expr::Load { .. }) => {}
        _ => stmt.operands(|value| only_reads &= !in_frame[value.index()]),
    });
    only_reads
}

/// Makes the scalar code that both tiers start from, for every export. Everything that decides the
/// bits of a result happens here.
pub fn lower(module: &mut Module, options: Options) {
    inline::run(module, options.inlining);
    simplify::run(module);
    parallel::lower(module);
    if options.polls {
        poll::insert(module);
    }
    failure::lower(module);
    // Before math is expanded into branches, a uniform call can leave its loop whole.
    hoist::run(module);
    simplify::run(module);
    math::expand(module, options.math);
    simplify::run(module);
}

/// Finishes lowered code for the baseline tier.
pub fn for_baseline(module: &mut Module, isa: Isa) {
    legalise::run(module, isa);
}

/// Finishes lowered code for the optimised tier, and says what became of each independent loop.
pub fn for_optimiser(module: &mut Module, isa: Isa, _fast: bool) -> Vec<Outcome> {
    hoist::run(module);
    let outcomes = vectorise::run(module, isa);
    simplify::remove_dead(module);
    legalise::run(module, isa);
    outcomes
}
