//! Gives recursion a fixed depth, since a GPU's stack is small and nothing reports its overflow.
//!
//! Each level gets its own copy of the recursive functions, which calls the next level's. The last
//! level fails. No function then reaches itself, so NVRTC knows how much stack the kernel needs.
//!
//! ```text
//! func f(n) { ... f(n - 1) }      =>      func f(n)    { ... f.1(n - 1) }
//!                                         func f.1(n)  { ... f.2(n - 1) }
//!                                         func f.32(n) { fail RecursionError }
//! ```

use hotloop_ir::{Callee, ErrorKind, Function, FunctionId, Module, Site, Stmt, visit};

const FEWEST_LEVELS: usize = 6;
const MOST_LEVELS: usize = 32;
/// How many statements the copies may add, since NVRTC compiles each of them.
const BUDGET: usize = 10_000;

/// The failure of a call that goes deeper.
pub(super) fn too_deep() -> Site {
    let message = format!(
        "recursion on a GPU is limited to {MOST_LEVELS} levels, or as few as {FEWEST_LEVELS} in large functions"
    );
    Site { kind: ErrorKind::Recursion, message, span: None }
}

/// All functions but the first must be recursive ones, as they are once the rest are inlined.
pub(super) fn unroll(module: &mut Module) {
    let (recursive, site) = (module.functions.split_off(1), module.add_site(too_deep()));
    let mut size = 1;
    for function in &recursive {
        visit::walk(&function.body, &mut |_| size += 1);
    }
    let levels = (BUDGET / size).clamp(FEWEST_LEVELS, MOST_LEVELS);
    for level in 0..=levels {
        for function in &recursive {
            let mut copy = function.clone();
            copy.name = format!("{}.{level}", copy.name);
            // NVRTC would otherwise inline the levels into each other.
            copy.is_cold = true;
            if level == levels {
                copy.body = vec![Stmt::Fail { site, values: Vec::new() }];
            }
            shift_callees(&mut copy, (level + 1) * recursive.len());
            module.add_function(copy);
        }
    }
}

fn shift_callees(function: &mut Function, distance: usize) {
    visit::walk_mut(&mut function.body, &mut |stmt| {
        if let Stmt::Call { callee: Callee::Function(id), .. } = stmt {
            *id = FunctionId::new(id.index() + distance);
        }
    });
}
