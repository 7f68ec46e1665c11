//! Inlines calls, and drops the functions that no export then reaches.
//!
//! A call becomes a copy of the callee's body with fresh names, in a block that each `return`
//! leaves. Arguments are immutable values and a failure goes to the handlers around the call, so the
//! copy means what the call did. Callees are finished before their callers, so each is measured as
//! it would be copied.
//!
//! ```text
//! func f(x) {                        block 'f {
//!   if x < 0 { return 0 }              if a < 0 { result = 0; break 'f }
//!   return x                   =>      result = a; break 'f
//! }                                  }
//! y = f(a)                           y = result
//! ```

use hotloop_ir::visit::{walk, walk_mut};
use hotloop_ir::{
    Block, Builder, CallGraph, Callee, Expr, For, Function, FunctionId, InlinedCall, Linkage,
    Module, Schedule, Stmt,
};

use crate::control::{returns_to_breaks, zeroed_locals};
use crate::copy::Renaming;
use crate::simplify;

/// The largest callee that is inlined outside loops, in one loop, and in more.
const MAX_SIZE: [usize; 3] = [24, 250, 400];
/// The same for a callee with loops of its own, which make the cost of a call matter less.
const MAX_SIZE_WITH_LOOPS: [usize; 3] = [0, 60, 150];
/// The same for a callee that is called once. Larger functions would only slow the back ends.
const MAX_SIZE_IF_ONLY_CALL: usize = 600;
/// The same where a call would keep a loop from running in lanes.
const MAX_SIZE_IN_LANES: usize = 5000;
/// The same for a function that is inlined into itself.
const MAX_SIZE_IF_RECURSIVE: usize = 40;
/// A call that passes more values than this takes the back ends longer than any body does.
const MAX_PASSED: usize = 128;
/// A caller with more elementwise loops than this only prepares tasks, and is left without other loops.
const MAX_ELEMENTWISE: usize = 32;
/// A caller that has grown by this much takes only the smallest callees.
const MAX_GROWTH: usize = 10_000;
/// The same for calls in lanes. Such loops move into functions of their own later.
const MAX_GROWTH_IN_LANES: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inlining {
    /// Every call that is not recursive.
    Everything,
    /// Where the size of the callee and the depth of the loops around the call make it pay.
    BySize,
}

/// Afterwards the exports come first, in their order, and nothing calls one directly.
pub fn run(module: &mut Module, inlining: Inlining) {
    separate_called_exports(module);
    let graph = CallGraph::new(module);
    let (recursive, order) = (graph.recursive(), graph.callees_first(exports(module)));
    let mut calls = vec![0; module.functions.len()];
    order.iter().flat_map(|id| graph.callees(*id)).for_each(|id| calls[id.index()] += 1);
    let mut candidates = vec![None; module.functions.len()];
    let mut depths = Vec::from_iter(recursive.iter().copied().map(usize::from));
    for id in order.iter().rev() {
        pass_on_depth(&module.function(*id).body, depths[id.index()], &mut depths);
    }
    for id in order {
        let mut function = std::mem::take(&mut module.functions[id.index()]);
        if !graph.callees(id).is_empty() {
            let (builder, body) = Builder::resume(function);
            let (candidates, takes_loops) =
                (&candidates, count_elementwise(&body) <= MAX_ELEMENTWISE);
            let mut inliner =
                Inliner { module, inlining, candidates, builder, growth: 0, takes_loops };
            inliner
                .block(body, CallSite { outer_loops: depths[id.index()], ..CallSite::default() });
            function = inliner.builder.finish();
        }
        if inlining == Inlining::BySize && calls[id.index()] > 0 {
            function = simplify::function(function);
        }
        if inlining == Inlining::BySize && recursive[id.index()] {
            for _ in 0..2 {
                function = inline_into_itself(module, &mut candidates, id, function);
            }
        }
        candidates[id.index()] =
            (!recursive[id.index()]).then(|| Candidate::new(&function, calls[id.index()]));
        module.functions[id.index()] = function;
    }
    let mut kept = exports(module);
    let reached = CallGraph::new(module).callees_first(kept.clone());
    kept.extend(reached.iter().filter(|id| module.function(**id).linkage == Linkage::Private));
    reorder(module, &kept);
}

fn count_elementwise(block: &Block) -> usize {
    let mut count = 0;
    walk(block, &mut |stmt| {
        count += usize::from(matches!(stmt, Stmt::For(For { schedule: Schedule::Elementwise, .. })))
    });
    count
}

/// Raises, for each function that `block` calls, the most loops that it is known to run in.
fn pass_on_depth(block: &Block, depth: usize, depths: &mut [usize]) {
    for stmt in block {
        if let Stmt::Call { callee: Callee::Function(id), .. } = stmt {
            depths[id.index()] = depths[id.index()].max(depth);
        }
        let inside = depth + usize::from(stmt.is_loop());
        stmt.blocks().for_each(|inner| pass_on_depth(inner, inside, depths));
    }
}

/// Halves the depth of a small function's recursion, and so spares most of its calls.
fn inline_into_itself(
    module: &mut Module,
    candidates: &mut [Option<Candidate>],
    id: FunctionId,
    function: Function,
) -> Function {
    let own = Candidate::new(&function, 1);
    if own.size > MAX_SIZE_IF_RECURSIVE || own.has_loops {
        return function;
    }
    module.functions[id.index()] = function.clone();
    candidates[id.index()] = Some(own);
    let (builder, body) = Builder::resume(function);
    let mut inliner = Inliner {
        module,
        inlining: Inlining::BySize,
        candidates,
        builder,
        growth: 0,
        takes_loops: true,
    };
    inliner.block(body, CallSite::default());
    simplify::function(inliner.builder.finish())
}

fn exports(module: &Module) -> Vec<FunctionId> {
    let ids = (0..module.functions.len()).map(FunctionId::new);
    ids.filter(|id| module.function(*id).linkage != Linkage::Private).collect()
}

/// Keeps only these functions, in this order.
pub(crate) fn reorder(module: &mut Module, kept: &[FunctionId]) {
    let mut renamed = vec![FunctionId::new(0); module.functions.len()];
    kept.iter().enumerate().for_each(|(new, old)| renamed[old.index()] = FunctionId::new(new));
    let take = |id: &FunctionId| std::mem::take(&mut module.functions[id.index()]);
    module.functions = kept.iter().map(take).collect();
    for function in &mut module.functions {
        walk_mut(&mut function.body, &mut |stmt| {
            if let Stmt::Call { callee: Callee::Function(id), .. }
            | Stmt::Let(_, Expr::FunctionAddress(id)) = stmt
            {
                *id = renamed[id.index()];
            }
        });
    }
}

/// An export has another convention than a private function, so one that is also called from
/// inside the module becomes a wrapper around a private one.
fn separate_called_exports(module: &mut Module) {
    let graph = CallGraph::new(module);
    let mut bodies = vec![None; module.functions.len()];
    for id in exports(module).into_iter().filter(|id| !graph.callers(*id).is_empty()) {
        let body = FunctionId::new(module.functions.len());
        let export = &mut module.functions[id.index()];
        let mut wrapper = Builder::new(&export.name);
        wrapper.function.linkage = std::mem::take(&mut export.linkage);
        wrapper.function.results = export.results.clone();
        let forward = |value: &_| wrapper.parameter(export.type_of(*value).scalar);
        let arguments = export.parameters.iter().map(forward).collect();
        let results = wrapper.call(Callee::Function(body), arguments, &export.results);
        wrapper.push(Stmt::Return(results));
        export.name += ".body";
        let private = std::mem::replace(export, wrapper.finish());
        bodies[id.index()] = Some(module.add_function(private));
    }
    for function in &mut module.functions {
        walk_mut(&mut function.body, &mut |stmt| {
            if let Stmt::Call { callee: Callee::Function(id), .. } = stmt
                && let Some(Some(body)) = bodies.get(id.index())
            {
                *id = *body;
            }
        });
    }
}

/// A function that is finished, and may be inlined.
#[derive(Clone, Copy)]
struct Candidate {
    size: usize,
    has_loops: bool,
    calls: usize,
    /// How many parameters and results it has.
    passed: usize,
}

impl Candidate {
    fn new(function: &Function, calls: usize) -> Self {
        let (mut size, mut has_loops) = (0, false);
        walk(&function.body, &mut |stmt| {
            let is_free = matches!(
                stmt,
                Stmt::Let(_, Expr::Const(_) | Expr::Get(_) | Expr::Bitcast(_)) | Stmt::Var(..)
            );
            size += usize::from(!is_free);
            has_loops |= stmt.is_loop();
        });
        Self { size, has_loops, calls, passed: function.parameters.len() + function.results.len() }
    }
}

/// What surrounds a call.
#[derive(Clone, Copy, Default)]
struct CallSite {
    loops: usize,
    /// The most loops around any call of the caller itself.
    outer_loops: usize,
    in_lanes: bool,
    in_branch: bool,
}

struct Inliner<'a> {
    module: &'a Module,
    inlining: Inlining,
    candidates: &'a [Option<Candidate>],
    builder: Builder,
    growth: usize,
    takes_loops: bool,
}

impl Inliner<'_> {
    fn block(&mut self, block: Block, site: CallSite) {
        for mut stmt in block {
            let inside = CallSite {
                outer_loops: site.outer_loops,
                loops: site.loops + usize::from(stmt.is_loop()),
                in_branch: site.in_branch || matches!(stmt, Stmt::If { .. }),
                in_lanes: site.in_lanes
                    || matches!(
                        &stmt,
                        Stmt::For(For {
                            schedule: Schedule::Independent | Schedule::Elementwise,
                            ..
                        })
                    ),
            };
            for inner in stmt.blocks_mut() {
                self.builder.open();
                self.block(std::mem::take(inner), inside);
                *inner = self.builder.close();
            }
            match stmt {
                Stmt::Call { results, callee: Callee::Function(id), arguments, origin }
                    if let Some(candidate) = self.candidates[id.index()]
                        && self.pays(candidate, site) =>
                {
                    self.growth += candidate.size;
                    let (callee, builder) = (self.module.function(id), &mut self.builder);
                    let call = InlinedCall {
                        callee: callee.name.clone(),
                        origin: builder.function.origin(origin).cloned(),
                    };
                    let mut renaming = Renaming::default();
                    renaming.call = Some(call.into());
                    renaming.values.extend(callee.parameters.iter().copied().zip(arguments));
                    let body = renaming.copy(&callee.body, Some(callee), &mut builder.function);
                    builder.function.follow(origin);
                    let locals = zeroed_locals(builder, &callee.results);
                    let block = returns_to_breaks(builder, body, &locals);
                    builder.push(block);
                    for (result, local) in results.into_iter().zip(locals) {
                        builder.push(Stmt::Let(result, Expr::Get(local)));
                    }
                }
                other => self.builder.push(other),
            }
        }
    }

    fn pays(&self, callee: Candidate, site: CallSite) -> bool {
        let limits = if callee.has_loops { MAX_SIZE_WITH_LOOPS } else { MAX_SIZE };
        let limit = match callee.calls {
            _ if self.inlining == Inlining::Everything => usize::MAX,
            _ if site.in_lanes && self.growth <= MAX_GROWTH_IN_LANES => MAX_SIZE_IN_LANES,
            1 if callee.passed > MAX_PASSED => usize::MAX,
            _ if self.growth > MAX_GROWTH || (callee.has_loops && !self.takes_loops) => limits[0],
            // Probably a slow path, which would make its caller too large to inline in turn.
            _ if callee.has_loops && site.in_branch && site.loops == 0 => limits[0],
            1 => MAX_SIZE_IF_ONLY_CALL,
            _ if site.loops == 0 && site.outer_loops > 0 => limits[0].max(limits[1] / 4),
            _ => limits[site.loops.min(limits.len() - 1)],
        };
        callee.size <= limit
    }
}
