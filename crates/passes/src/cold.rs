//! Marks the large functions that LLVM would take long to optimise, for next to no gain. It compiles
//! those as they stand, about six times as fast. That changes no result.
//!
//! - The code between the statements of a long array program works out shapes and calls tasks.
//! - A function that runs once in a call, and only moves words, passes a large tuple in or out.

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{CallGraph, Callee, Expr, Function, FunctionId, Module, Routine, Stmt};

/// A smaller function is soon optimised.
const MIN_SIZE: usize = 600;
/// So is a module whose candidates have fewer statements than this in all.
const MIN_TOTAL_SIZE: usize = 4000;
/// A function that only prepares tasks has no more statements than this for each.
const MAX_SIZE_PER_TASK: usize = 500;
/// A function that only moves words computes in no more than one of this many statements.
const MIN_SIZE_PER_OPERATION: usize = 20;

pub fn run(module: &mut Module) {
    let repeated = repeated(module);
    let sizes = module.functions.iter().zip(repeated).map(|(function, is_repeated)| {
        let size = count(function, |_| true);
        let is_cold = size >= MIN_SIZE
            && (prepares_tasks(function, size) || (!is_repeated && moves_words(function, size)));
        if is_cold { size } else { 0 }
    });
    let sizes = Vec::from_iter(sizes);
    if sizes.iter().sum::<usize>() >= MIN_TOTAL_SIZE {
        module.functions.iter_mut().zip(sizes).for_each(|(it, size)| it.is_cold = size > 0);
    }
}

fn count(function: &Function, test: impl Fn(&Stmt) -> bool) -> usize {
    let mut count = 0;
    walk(&function.body, &mut |stmt| count += usize::from(test(stmt)));
    count
}

fn shares(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Call { callee: Callee::Routine(Routine::Share), .. })
}

fn prepares_tasks(function: &Function, size: usize) -> bool {
    let does_work =
        |stmt: &Stmt| stmt.is_loop() && !any(std::slice::from_ref(stmt), &mut |it| shares(it));
    size <= MAX_SIZE_PER_TASK * count(function, shares) && count(function, does_work) == 0
}

fn moves_words(function: &Function, size: usize) -> bool {
    let computes = |stmt: &Stmt| {
        use Expr::{Binary, Fma, Unary};
        matches!(stmt, Stmt::Let(_, Binary(..) | Unary(..) | Fma(..)))
    };
    count(function, Stmt::is_loop) == 0
        && size >= MIN_SIZE_PER_OPERATION * count(function, computes)
}

/// For each function, whether one call of the module may run it many times.
fn repeated(module: &Module) -> Vec<bool> {
    let graph = CallGraph::new(module);
    let recursive = (0..).zip(graph.recursive()).filter(|it| it.1);
    let mut roots = Vec::from_iter(recursive.map(|it| FunctionId::new(it.0)));
    for function in &module.functions {
        walk(&function.body, &mut |stmt| match stmt {
            Stmt::Let(_, Expr::FunctionAddress(task)) => roots.push(*task),
            _ if stmt.is_loop() => walk(std::slice::from_ref(stmt), &mut |inner| {
                if let Stmt::Call { callee: Callee::Function(id), .. } = inner {
                    roots.push(*id);
                }
            }),
            _ => {}
        });
    }
    let mut repeated = vec![false; module.functions.len()];
    graph.callees_first(roots).into_iter().for_each(|id| repeated[id.index()] = true);
    repeated
}
