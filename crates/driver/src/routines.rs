//! Finds the addresses of the routines and other symbols that machine code refers to.

use std::collections::HashMap;
use std::sync::OnceLock;

pub use hotloop_ir::{CType, Routine, Scalar, routine_addresses};
use hotloop_ir::{Callee, Module, Stmt, context, visit};
use hotloop_rt::text::{build, codecs, format, search};
use hotloop_rt::{abi, heap, parallel, routines, stand_in};

use crate::prange;

const _: () = assert!(
    heap::SIZE_OFFSET as i64 == context::BLOCK_SIZE_OFFSET
        && routines::THREAD_STATE_WORDS as i64 == context::THREAD_STATE_WORDS
);

/// Gives the addresses of the routines in one section of the table.
pub type Addresses = fn(Routine) -> Option<usize>;

const RUNTIME: Addresses = routine_addresses!(runtime);

static HOST: OnceLock<Addresses> = OnceLock::new();

/// Supplies the routines that know of Python, before any code that calls them is loaded.
pub fn provide(addresses: Addresses) {
    HOST.get_or_init(|| addresses);
}

/// Finds a symbol among a module's bindings, or else among the routines of hotloop.
pub fn symbols(bindings: &[(String, usize)]) -> impl Fn(&str) -> Option<usize> {
    let bound: HashMap<_, _> =
        bindings.iter().map(|(name, address)| (name.as_str(), *address)).collect();
    let routine = |routine| RUNTIME(routine).or_else(|| HOST.get()?(routine));
    move |name| bound.get(name).copied().or_else(|| Routine::from_symbol(name).and_then(routine))
}

/// Removes every call of some routines that have no result.
pub(crate) fn drop_calls(module: &mut Module, routines: &[Routine]) {
    let is_kept = |stmt: &Stmt| !matches!(stmt, Stmt::Call { callee: Callee::Routine(it), .. } if routines.contains(it));
    for function in &mut module.functions {
        function.body.retain(is_kept);
        visit::walk_mut(&mut function.body, &mut |stmt| {
            stmt.blocks_mut().for_each(|block| block.retain(is_kept))
        });
    }
}
