//! The order of the passes, from what a front end and the driver built to what a back end takes.
//!
//! ```text
//! lower           inline, simplify, pin formulas, outline parallel loops, insert polls
//! for_baseline    expand polls, lower failures, hoist, simplify, expand math, legalise
//! for_optimiser   transform nests, array statements and serial loops, then as for_baseline; vectorise and split before legalising
//! ```
//!
//! Both tiers start from the output of [`lower`], so that they give the same bits.

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{
    Expr, Function, FunctionId, Linkage, Module, Scalar, Schedule, Span, Stmt, Target,
};

use crate::inline::Inlining;
use crate::vectorise::Outcome;
use crate::{
    array_loops, cold, failure, hoist, inline, legalise, loops, math, parallel, poll, simplify,
    split, vectorise,
};

/// A hoisted value is live all through its loop, and Cranelift pays for that in each of its blocks.
const MAX_HOISTED_IN_BASELINE: usize = 128;

/// How many branches to put in each piece of a function that is too large for LLVM to take whole.
const PIECE_WEIGHT: usize = 128;

/// What a module is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Loops around element functions, which are inlined whole.
    Kernel,
    /// A function of the user's, with all that it calls.
    Function,
    /// Functions that behave as C's do: their loops never poll, and their stack is not watched.
    Library,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Options {
    pub kind: Kind,
    pub target: &'static Target,
    /// Whether the user has traded accuracy for speed in the whole module. A front end can do so
    /// for one function, with [`Function::make_fast`].
    pub fast: bool,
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

/// Makes the scalar code that both tiers start from, for every export. Nothing after this adds a
/// site, or changes the bits of a result unless its operation is marked as fast.
///
/// Returns the parallel loops that run in order, because their iterations would race.
pub fn lower(module: &mut Module, options: Options) -> Vec<Span> {
    if options.fast {
        module.functions.iter_mut().for_each(Function::make_fast);
    }
    if options.kind == Kind::Kernel {
        module.functions.iter_mut().skip(1).for_each(forget_independence);
        inline::run(module, Inlining::Everything);
    } else {
        inline::run(module, Inlining::BySize);
        module.functions.iter_mut().for_each(forget_independence);
    }
    simplify::run(module);
    array_loops::confirm(module, options.kind == Kind::Function);
    math::pin_formulas(module);
    let racing = parallel::lower(module, options.kind != Kind::Library);
    if options.kind == Kind::Kernel {
        module.functions.iter_mut().for_each(loops::prefer_inner_lanes);
    }
    if options.kind != Kind::Library {
        poll::cancellation(module);
        poll::check_recursion(module);
        poll::fuel::insert(module, options.kind == Kind::Kernel);
    }
    racing
}

/// Only a kernel's loops over elements are vectorised as they stand. Any other loop goes through
/// [`loops`], which checks that it pays and keeps the order of its failures and stores.
fn forget_independence(function: &mut Function) {
    walk_mut(&mut function.body, &mut |stmt| match stmt {
        Stmt::For(each) if each.schedule == Schedule::Independent => {
            each.schedule = Schedule::Serial
        }
        _ => {}
    });
}

/// Finishes lowered code for the baseline tier.
pub fn for_baseline(module: &mut Module, options: Options) {
    lower_control_flow(module, MAX_HOISTED_IN_BASELINE);
    expand_math(module, options);
    legalise::run(module, options.target);
}

/// Finishes lowered code for the optimised tier, and says what became of each loop.
pub fn for_optimiser(module: &mut Module, options: Options) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    let nests = loops::nests::run(module, options, &mut outcomes);
    array_loops::run(module, options.target, &mut outcomes);
    let plans = loops::run(module, options, &nests, &mut outcomes);
    if plans.is_empty() {
        loops::finish(module, options);
        lower_control_flow(module, usize::MAX);
        expand_math(module, options);
    } else {
        expand_math(module, options);
        hoist::run(module);
        vectorise::serial::run(module, options, &plans);
        loops::finish(module, options);
        lower_control_flow(module, usize::MAX);
    }
    hoist::run(module);
    outcomes.splice(0..0, vectorise::run(module, options.target));
    simplify::remove_dead(module);
    split::run(module, PIECE_WEIGHT);
    if options.kind == Kind::Function {
        cold::run(module);
    }
    legalise::run(module, options.target);
    outcomes
}

/// Leaves no control flow but branches, loops and exits.
fn lower_control_flow(module: &mut Module, max_hoisted: usize) {
    poll::fuel::expand(module);
    failure::lower(module);
    // An invariant math call can be hoisted only until it is expanded into branches.
    hoist::run_within(module, max_hoisted);
    simplify::run(module);
}

fn expand_math(module: &mut Module, options: Options) {
    module.rewrite_functions(|_, function| {
        let is_math = &mut |stmt: &Stmt| matches!(stmt, Stmt::Let(_, Expr::Math(..)));
        if function.has_fast_values() || any(&function.body, is_math) {
            simplify::function(math::expand_in(function, options.target.has_fma))
        } else {
            function
        }
    });
}
