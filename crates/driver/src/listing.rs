//! What each line of the source became, for the annotated view.

use std::collections::{BTreeSet, HashSet};

use hotloop_ir::visit::walk;
use hotloop_ir::{
    CallGraph, Callee, Effect, Expr, Function, FunctionId, Module, Position, Routine, SourceMap,
    Sources, Span, Stmt, Target,
};
use hotloop_passes::vectorise::Outcome;
use hotloop_rt::optimiser::{self, Output};

use crate::program::await_reply;
use crate::{Error, Result};

/// Something that a line's code does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Lanes,
    Threads,
    Allocation,
    Gil,
}

pub struct Listing {
    /// The name of each source, and its lines with their numbers.
    pub files: Vec<(String, Vec<(u32, String)>)>,
    pub positions: Vec<Position>,
    /// Each with the number of a position.
    pub marks: BTreeSet<(u32, Mark)>,
    /// The file and line of each loop that stays out of lanes, and why.
    pub scalar_loops: Vec<(usize, usize, String)>,
    /// Its `.loc` directives give the numbers of positions, from 1, as their lines.
    pub assembly: String,
}

impl Listing {
    /// Describes a module that is ready for the optimiser, and compiles it once more, to text.
    pub(crate) fn new(
        mut module: Module,
        outcomes: &[Outcome],
        sources: &Sources,
        target: &Target,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<Self> {
        let map = SourceMap::new(&module, sources);
        let marks = marks(&module, &map);
        let positions = map.positions.clone();
        module.source_map = Some(map.into());
        let at = |span: &Span, reason| (span.source.index(), sources.line_number(*span), reason);
        let scalar_loops = outcomes.iter().filter_map(|outcome| match outcome {
            Outcome::Scalar(reason, Some(span)) => Some(at(span, reason.to_string())),
            _ => None,
        });
        let files = sources.ids().map(|id| (sources.name(id).into(), sources.numbered_lines(id)));
        Ok(Self {
            files: files.collect(),
            positions,
            marks,
            scalar_loops: scalar_loops.collect(),
            assembly: if module.functions.is_empty() {
                String::new()
            } else {
                assembly(&module, target, should_stop)?
            },
        })
    }
}

/// The optimised tier's instructions for a module.
pub(crate) fn assembly(
    module: &Module,
    target: &Target,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<String> {
    let text = hotloop_emit::llvm::emit(module, target).map_err(Error::internal)?;
    let reply = await_reply(&optimiser::submit(text, target.name, Output::Assembly), should_stop)?;
    let failed =
        |error: optimiser::Error| Error::Failed(hotloop_ir::ErrorKind::Runtime, error.message);
    Ok(String::from_utf8_lossy(&reply.map_err(failed)?).into())
}

fn marks(module: &Module, map: &SourceMap) -> BTreeSet<(u32, Mark)> {
    let tasks = module.functions.iter().flat_map(tasks_of);
    let tasks: HashSet<_> = CallGraph::new(module).callees_first(tasks).into_iter().collect();
    let mut marks = BTreeSet::new();
    for (index, function) in module.functions.iter().enumerate() {
        let id = FunctionId::new(index);
        walk_usual(&function.body, &mut |stmt| {
            let Some(number) = map.number(id, function.origin_of_statement(stmt)) else { return };
            marks.extend(mark_of(function, stmt).map(|mark| (number, mark)));
            marks.extend(tasks.contains(&id).then_some((number, Mark::Threads)));
        });
    }
    marks
}

/// Visits the statements that are not on a path to a failure or another rare event.
fn walk_usual(block: &[Stmt], visit: &mut impl FnMut(&Stmt)) {
    if !block.contains(&Stmt::Rare) {
        for stmt in block {
            visit(stmt);
            stmt.blocks().for_each(|inner| walk_usual(inner, visit));
        }
    }
}

fn mark_of(function: &Function, stmt: &Stmt) -> Option<Mark> {
    match stmt {
        // These only bring a scalar into a loop that may lie on another line.
        Stmt::Let(_, Expr::Const(_) | Expr::Splat(_)) => None,
        Stmt::Let(value, _) | Stmt::Store { value, .. } => {
            function.type_of(*value).is_vector().then_some(Mark::Lanes)
        }
        Stmt::Call { callee, .. } if callee.has(Effect::Allocates) => Some(Mark::Allocation),
        Stmt::Call { callee, .. } if callee.has(Effect::CallsPython) => Some(Mark::Gil),
        _ => None,
    }
}

/// The functions that this one gives to the pool.
fn tasks_of(function: &Function) -> Vec<FunctionId> {
    let (mut addresses, mut given) = (Vec::new(), Vec::new());
    walk(&function.body, &mut |stmt| match stmt {
        Stmt::Let(value, Expr::FunctionAddress(id)) => addresses.push((*value, *id)),
        Stmt::Call {
            callee: Callee::Routine(Routine::Parallel | Routine::Share),
            arguments,
            ..
        } => given.extend_from_slice(arguments),
        _ => {}
    });
    addresses.into_iter().filter(|it| given.contains(&it.0)).map(|it| it.1).collect()
}
