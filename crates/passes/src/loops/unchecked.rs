//! Makes the copy of a loop that both the vector and the scalar version start from.

use hotloop_ir::{Block, Builder, For, Scalar, Stmt, Value};
use rustc_hash::FxHashSet;

use super::carried::Induction;
use super::checks::{Eliminator, Permissions};
use super::guard::Guard;
use super::indices::{Definitions, Indices};
use super::promotion::{self, Promoted};
use crate::copy::Renaming;

/// A copy of a loop without the checks that a guard can stand in for, and that guard.
pub(super) struct Unchecked<'a> {
    pub counted: For,
    pub indices: Indices<'a>,
    pub inductions: Vec<Induction>,
    pub promoted: Vec<Promoted>,
    pub guard: Guard,
}

impl<'a> Unchecked<'a> {
    /// Emits what must precede the copy. If `bails_out`, the checks that remain end the loop instead
    /// of failing, and stores to promoted scalars are left for [`Promoted::write_back`].
    pub fn new(
        builder: &mut Builder,
        definitions: &'a Definitions,
        original: &For,
        bails_out: bool,
    ) -> Self {
        let permissions = Permissions {
            assumes: true,
            bails_out,
            promotes: true,
            follows_flags: !bails_out,
            ..Permissions::default()
        };
        builder.open();
        let mut copy = Self::attempt(builder, definitions, original, permissions);
        let Self { counted, indices, promoted, guard, .. } = &mut copy;
        let private =
            promotion::require_private(builder, indices, promoted, &counted.body, bails_out, guard);
        let preheader = builder.close();
        if private.is_none() {
            return Self::attempt(
                builder,
                definitions,
                original,
                Permissions { promotes: false, ..permissions },
            );
        }
        builder.extend(preheader);
        copy
    }

    pub fn attempt(
        builder: &mut Builder,
        definitions: &'a Definitions,
        original: &For,
        permissions: Permissions,
    ) -> Self {
        let (label, index) = (builder.label(), builder.function.new_value(Scalar::I64));
        let mut renaming = Renaming::default();
        renaming.labels.insert(original.label, label);
        renaming.values.insert(original.index, index);
        let body = renaming.copy(&original.body, None, &mut builder.function);
        let mut counted = For { label, index, body, ..*original };
        let indices = Indices::new(builder, definitions, &counted);
        let inductions = Induction::replace_all(builder, &indices, &mut counted);
        let new = if permissions.takes_hulls { Indices::with_hulls } else { Indices::new };
        let mut indices = new(builder, definitions, &counted);
        let mut eliminator = Eliminator::new(builder, &mut indices, &counted, permissions);
        counted.body = eliminator.body(std::mem::take(&mut counted.body));
        let Eliminator { preheader, promoted, guard, .. } = eliminator;
        builder.extend(preheader);
        prune(&mut counted.body, &mut FxHashSet::default());
        Self { counted, indices, inductions, promoted, guard }
    }
}

/// Removes the values that nothing uses, such as what was left of checks, so that no cost
/// estimate counts them.
pub(super) fn prune(block: &mut Block, used: &mut FxHashSet<Value>) {
    block.reverse();
    block.retain_mut(|stmt| {
        let is_needed = !matches!(stmt, Stmt::Let(value, _) if !used.contains(value));
        if is_needed {
            stmt.blocks_mut().for_each(|inner| prune(inner, used));
            stmt.operands(|operand| _ = used.insert(*operand));
        }
        is_needed
    });
    block.reverse();
}
