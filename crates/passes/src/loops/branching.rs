//! Takes bounds checks out of a loop whose inner loops and calls all lie in branches.
//!
//! Such a loop often tests each item and seldom does more, as a search for the best few does. It then
//! spends its time as an innermost loop would, so it gets a guarded copy as those do ([`super::scalar`]).
//! The inner loops of both versions are optimised afterwards, those of the original for short code.
//!
//! ```text
//! for i in 0..n {                      if n <= len(a) && n <= len(b) {
//!   check i < len(a), i < len(b)         for i in 0..n { if a[i] > b[i] { insert(i) } }
//!   if a[i] > b[i] { insert(i) }  =>   } else { the original loop }
//! }
//! ```

use hotloop_ir::visit::walk;
use hotloop_ir::{Builder, Callee, For, Function, Label, Schedule, Stmt};

use super::checks::Permissions;
use super::indices::Definitions;
use super::unchecked::Unchecked;
use super::vector::refuse_effects;
use super::{MAX_HEIGHT, height};
use crate::control::{ends_in_failure, is_slow_call, rewrite_block};
use crate::cost;

/// A copy takes as long to compile as its original, so it must spare each iteration this many checks.
const MIN_REMOVED_CHECKS: u32 = 6;
const MAX_COPIED_OPERATIONS: u32 = 2500;

/// Returns the labels of the loops that have got a copy. `is_wanted` says which ones may.
pub(super) fn run(function: &mut Function, is_wanted: &dyn Fn(Label) -> bool) -> Vec<Label> {
    let mut chosen = Vec::new();
    choose(&function.body, is_wanted, &mut chosen);
    if chosen.is_empty() {
        return chosen;
    }
    let mut definitions = Definitions::default();
    walk(&function.body, &mut |stmt| {
        if let Stmt::Let(value, expr) = stmt {
            definitions.insert(*value, expr.clone());
        }
    });
    let ((mut builder, body), mut copied) = (Builder::resume(std::mem::take(function)), Vec::new());
    rewrite_block(&mut builder, body, &mut |builder, stmt| match stmt {
        Stmt::For(counted) if chosen.contains(&counted.label) => {
            copied.extend(emit_versions(builder, &definitions, counted));
        }
        other => builder.push(other),
    });
    *function = builder.finish();
    copied
}

/// Finds the outermost loops that may gain from a copy.
fn choose(block: &[Stmt], is_wanted: &dyn Fn(Label) -> bool, chosen: &mut Vec<Label>) {
    for stmt in block {
        match stmt {
            Stmt::For(counted) if counted.schedule != Schedule::Serial => {}
            Stmt::For(counted) if !is_wanted(counted.label) => {}
            Stmt::For(counted) if is_candidate(counted) => chosen.push(counted.label),
            _ => stmt.blocks().for_each(|inner| choose(inner, is_wanted, chosen)),
        }
    }
}

/// A loop that might run in lanes with its inner loops is left to [`super::vector`].
fn is_candidate(For { body, .. }: &For) -> bool {
    let height = height(body);
    height > 0
        && checks_on_short_path(body) >= Some(MIN_REMOVED_CHECKS)
        && (height >= MAX_HEIGHT || refuse_effects(body).is_err())
        && cost::of_block(body).operations <= MAX_COPIED_OPERATIONS
}

/// The most checks on a path through `block` that meets no loop and no call, if there is such a path.
fn checks_on_short_path(block: &[Stmt]) -> Option<u32> {
    let of_statement = |stmt: &Stmt| match stmt {
        Stmt::For(_) | Stmt::Loop { .. } | Stmt::Call { callee: Callee::Function(_), .. } => None,
        Stmt::If { then, otherwise, .. } if ends_in_failure(then) => {
            Some(1 + checks_on_short_path(otherwise)?)
        }
        Stmt::If { .. } => stmt
            .blocks()
            .filter(|arm| !is_slow_call(arm))
            .map(|arm| checks_on_short_path(arm))
            .max()?,
        _ => stmt.blocks().next().map_or(Some(0), |inner| checks_on_short_path(inner)),
    };
    block.iter().map(of_statement).sum()
}

/// Returns the original's label if the copy has turned out to pay.
fn emit_versions(builder: &mut Builder, definitions: &Definitions, original: For) -> Option<Label> {
    let permissions = Permissions {
        assumes: true,
        follows_flags: true,
        skips_loops: true,
        ..Permissions::default()
    };
    builder.open();
    let Unchecked { counted, guard, .. } =
        Unchecked::attempt(builder, definitions, &original, permissions);
    let preheader = builder.close();
    let [before, after] =
        [&original, &counted].map(|it| checks_on_short_path(&it.body).unwrap_or(0));
    if before < after + MIN_REMOVED_CHECKS {
        builder.push(Stmt::For(original));
        return None;
    }
    builder.extend(preheader);
    let label = original.label;
    let (then, otherwise) = (vec![Stmt::For(counted)], vec![Stmt::Rare, Stmt::For(original)]);
    builder.push(Stmt::If { condition: guard.0, then, otherwise });
    Some(label)
}
