//! Scalar promotion: keeps in a register the memory that a loop accesses at an invariant address,
//! such as `total[i]` in a loop over `j`, or the length of a list.
//!
//! The guard requires that no other access of the loop overlaps it. The load moves before the loop
//! only if the first iteration would surely have made it. A vector copy stores once, after the loop.
//! A scalar copy can fail at any point, so it keeps its stores.
//!
//! ```text
//! for j in 0..n {                    t = total[i]
//!   total[i] += a[j]           =>    for j in 0..n { t += a[j] }
//! }                                  total[i] = t
//! ```

use hotloop_ir::visit::walk;
use hotloop_ir::{Block, Builder, Expr, Local, Scalar, Stmt, Value};

use super::accesses::require_disjoint;
use super::guard::Guard;
use super::indices::Indices;
use crate::control::{ends_in_failure, zeroed_locals};

/// More pairs of addresses than this make the guard too slow.
const MAX_PAIRS: usize = 32;

/// A promoted scalar: one item of memory that is loaded before the loop.
pub(super) struct Promoted {
    pub address: Value,
    /// What it held then.
    pub first: Value,
    /// What it holds now, if the loop stores to it.
    pub local: Option<Local>,
}

impl Promoted {
    /// Emits the read, which happens only if `condition` holds.
    pub fn read(
        builder: &mut Builder,
        condition: Value,
        address: Value,
        scalar: Scalar,
        is_stored: bool,
    ) -> Self {
        let local = zeroed_locals(builder, &[scalar])[0];
        builder.when(condition, |builder| {
            let value = builder.load(scalar, address);
            builder.set(local, value);
        });
        Self { address, first: builder.get(local), local: is_stored.then_some(local) }
    }

    /// Emits the store that a loop has put off. If the value is unchanged, the original loop may not
    /// have stored at all, so neither does this.
    pub fn write_back(&self, builder: &mut Builder) {
        let Some(last) = self.local.map(|local| builder.get(local)) else { return };
        let scalar = builder.scalar_of(last);
        let bits = if scalar.is_float() { scalar.unsigned() } else { scalar };
        let [before, after] = [self.first, last].map(|value| builder.bitcast(value, bits));
        let has_changed = builder.ne(before, after);
        builder.when(has_changed, |builder| builder.store(self.address, last));
    }
}

/// The address and the value of each store in `body`, unless it can also change memory in other ways.
pub(super) fn stores(body: &Block) -> Option<Vec<(Value, Value)>> {
    let mut found = Vec::new();
    for stmt in body {
        match stmt {
            Stmt::Store { address, value, .. } => found.push((*address, *value)),
            Stmt::Call { .. } | Stmt::Atomic { .. } | Stmt::Try { .. } => {
                return None;
            }
            _ => {}
        }
        for inner in stmt.blocks().filter(|inner| !ends_in_failure(inner)) {
            found.extend(stores(inner)?);
        }
    }
    Some(found)
}

/// Requires that nothing else in `body` stores to a promoted scalar. If their own stores are put
/// off, nothing else may load one that is stored to either. Returns `None` if no guard can
/// show that.
pub(super) fn require_private(
    builder: &mut Builder,
    indices: &Indices,
    promoted: &[Promoted],
    body: &Block,
    stores_are_put_off: bool,
    guard: &mut Guard,
) -> Option<()> {
    let mut others = Vec::new();
    walk(body, &mut |stmt| match *stmt {
        Stmt::Store { address, value, .. } => {
            others.push((address, builder.scalar_of(value), true))
        }
        Stmt::Let(value, Expr::Load { address, .. }) => {
            others.push((address, builder.scalar_of(value), false))
        }
        _ => {}
    });
    let mut pairs = Vec::new();
    for item in promoted {
        let own = (item.address, builder.scalar_of(item.first));
        let is_stale = stores_are_put_off && item.local.is_some();
        let earlier = promoted.iter().take_while(|other| !std::ptr::eq(*other, item));
        let earlier =
            earlier.filter(|other| stores_are_put_off && (is_stale || other.local.is_some()));
        pairs.extend(earlier.map(|other| [own, (other.address, builder.scalar_of(other.first))]));
        for &(address, scalar, is_store) in &others {
            let is_own_store = is_store && item.local.is_some() && (address, scalar) == own;
            if (is_store || is_stale) && !is_own_store && !pairs.contains(&[own, (address, scalar)])
            {
                pairs.push([own, (address, scalar)]);
            }
        }
    }
    (pairs.len() <= MAX_PAIRS).then_some(())?;
    pairs.into_iter().try_for_each(|[a, b]| {
        let [a, b] =
            [a, b].map(|(address, scalar)| Some((indices.affine(builder, address)?, scalar)));
        let (a, b) = (a?, b?);
        require_disjoint(builder, indices, [(&a.0, a.1), (&b.0, b.1)], guard).ok()
    })
}
