//! The one description of a nest that the planner, every transformation and the guard share.
//!
//! It is a copy of the nest without bounds checks, with each local declared in the loop that it is private
//! to. Tables give the limits of each index and the element that each address stands for. They go by
//! values and not by position, so they still hold once loops or statements have been moved.

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{Block, Builder, Expr, For, Local, Scalar, Schedule, Stmt, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Hindrance;
use super::arrays::{Address, Arrays, Location};
use crate::control::{continues_to_breaks, ends_in_failure, leaves_early, zeroed_locals};
use crate::cost;
use crate::failure::can_fail;
use crate::loops::carried::{self, assigned};
use crate::loops::checks::Permissions;
use crate::loops::guard::Guard;
use crate::loops::indices::{Definitions, Indices, Range};
use crate::loops::liveness::{Liveness, Role};
use crate::loops::unchecked::{Unchecked, prune};
use crate::poll::fuel;
use crate::polynomial::Polynomial;

/// More pairs of arrays, or more elements, than this make the guard or the analysis too slow.
const MAX_PAIRS: usize = 96;
const MAX_LOCATIONS: usize = 96;
/// With every term of a limit or a subscript below this, no sum of them overflows. So they can be
/// reasoned about as plain integers.
const MAX_TERM: i64 = 1 << 44;

pub(super) struct Nest {
    pub root: For,
    pub arrays: Arrays,
    /// The integer reductions that outlive the nest.
    pub totals: Vec<Local>,
    indices: Vec<Range>,
    /// For each index, a name for its value in a second iteration.
    twins: FxHashMap<Value, Value>,
    /// The number of the location for each address and type.
    located: FxHashMap<(Value, Scalar), usize>,
    affine: FxHashSet<Value>,
}

/// A load or a store, at its place in a loop.
pub(super) struct Access {
    pub location: usize,
    pub is_store: bool,
    /// The indices of the loops around it, from that loop inwards.
    pub loops: Vec<Value>,
    /// For each of those, the position in its body of the statement that holds the access.
    pub positions: Vec<usize>,
}

/// A copy of a loop without polls and `continue`, and with its locals declared as late as can be.
pub(super) fn tidy(builder: &mut Builder, liveness: &Liveness, original: &For) -> For {
    fn declare(builder: &mut Builder, liveness: &Liveness, stmt: &mut Stmt) {
        stmt.blocks_mut().flatten().for_each(|inner| declare(builder, liveness, inner));
        let Stmt::For(counted) = stmt else { return };
        let mut body =
            continues_to_breaks(builder, std::mem::take(&mut counted.body), counted.label);
        let mut private = assigned(&body);
        private.retain(|local| liveness.role(counted.label, *local) == Role::Private);
        let types =
            Vec::from_iter(private.iter().map(|it| builder.function.local_type(*it).scalar));
        builder.open();
        let own = zeroed_locals(builder, &types);
        walk_mut(&mut body, &mut |stmt| {
            if let Some(local) = stmt.local_mut()
                && let Some(position) = private.iter().position(|it| it == local)
            {
                *local = own[position];
            }
        });
        builder.extend(body);
        counted.body = builder.close();
    }
    let mut block = vec![Stmt::For(original.clone())];
    fuel::remove(&mut block);
    declare(builder, liveness, &mut block[0]);
    match block.pop() {
        Some(Stmt::For(counted)) => counted,
        _ => original.clone(),
    }
}

/// What keeps a statement from running out of its order, or on another thread.
fn hindrance(stmt: &Stmt) -> Option<Hindrance> {
    match stmt {
        Stmt::Reraise | Stmt::Try { .. } | Stmt::Finally { .. } => Some(Hindrance::MayFail),
        Stmt::Call { .. } | Stmt::Atomic { .. } | Stmt::Let(_, Expr::Slot(_)) => {
            Some(Hindrance::Call)
        }
        Stmt::Return(_) => Some(Hindrance::EarlyExit),
        Stmt::Reduce(..) => Some(Hindrance::Carried),
        Stmt::For(counted) => (counted.schedule != Schedule::Serial).then_some(Hindrance::Call),
        // Each transformation minds failures itself.
        Stmt::Fail { .. }
        | Stmt::Let(..)
        | Stmt::Var(..)
        | Stmt::Set(..)
        | Stmt::Store { .. }
        | Stmt::If { .. }
        | Stmt::Rare
        | Stmt::Prefetch(_)
        | Stmt::Poll(_)
        | Stmt::Block { .. }
        | Stmt::Loop { .. }
        | Stmt::Break(_)
        | Stmt::Continue(_) => None,
    }
}

/// Refuses a block for its first hindrance, unless that is on the way to a failure. A guard may stand
/// in for the check.
pub(super) fn refuse_hindrances(block: &[Stmt]) -> Result<(), Hindrance> {
    block.iter().try_for_each(|stmt| {
        hindrance(stmt).map_or(Ok(()), Err)?;
        stmt.blocks()
            .filter(|inner| !ends_in_failure(inner))
            .try_for_each(|it| refuse_hindrances(it))
    })
}

/// Whether all that a loop carries are reductions of integers, whose terms may come in any order.
pub(super) fn carries_only_totals(builder: &Builder, counted: &For) -> bool {
    assigned(&counted.body).into_iter().all(|local| {
        !builder.function.local_type(local).scalar.is_float()
            && carried::reduction(builder, &counted.body, local).is_some()
    })
}

impl Nest {
    /// Describes a [tidy] loop, and emits the guard under which the description is true.
    pub fn of(
        builder: &mut Builder,
        definitions: &Definitions,
        tidied: &For,
    ) -> Result<(Self, Guard), Hindrance> {
        if leaves_early(tidied) {
            return Err(Hindrance::EarlyExit);
        }
        let permissions =
            Permissions { assumes: true, takes_hulls: true, ..Permissions::default() };
        let Unchecked { counted: mut root, indices, inductions, mut guard, .. } =
            Unchecked::attempt(builder, definitions, tidied, permissions);
        if any(&root.body, &mut |stmt| hindrance(stmt).is_some()) {
            return Err(Hindrance::MayFail);
        }
        drop_unread_locals(&mut root.body);
        root.label = builder.function.new_label(builder.function.label_span(tidied.label));
        // A failure would lose the totals.
        let loses_totals = can_fail(&root.body) && !assigned(&root.body).is_empty();
        if !inductions.is_empty() || loses_totals || !carries_only_totals(builder, &root) {
            return Err(Hindrance::Carried);
        }
        let (mut found, mut affine) = (Vec::new(), FxHashSet::default());
        walk(&root.body, &mut |stmt| {
            found.extend(memory_operands(stmt).map(|it| (it, matches!(stmt, Stmt::Store { .. }))));
            stmt.definitions(|it| affine.extend(indices.affine(builder, *it).map(|_| *it)));
        });
        let address = |&((address, value), is_store): &_| {
            let affine = indices.affine(builder, address).filter(|it| !indices.depends_on_data(it));
            Some(Address { affine: affine?, scalar: builder.scalar_of(value), is_store })
        };
        let addresses: Vec<_> =
            found.iter().map(address).collect::<Option<_>>().ok_or(Hindrance::Irregular)?;
        let (mut arrays, numbers) = Arrays::of(builder, &indices, &addresses);
        if arrays.pairs() > MAX_PAIRS || arrays.locations.len() > MAX_LOCATIONS {
            return Err(Hindrance::ManyArrays);
        }
        let keys = found.iter().map(|((address, value), _)| (*address, builder.scalar_of(*value)));
        let located = keys.zip(numbers).collect();
        arrays.require_apart(builder, &indices, &mut guard);
        require_small_terms(builder, &indices, &arrays, &mut guard);
        for range in indices.ranges.iter().skip(1).filter(|range| is_rectangular(range)) {
            let [first, last] = [&range.first, &range.last].map(|it| it.emit(builder));
            guard.compare(builder, hotloop_ir::CompareOp::Le, first, last);
        }
        if builder.constant_of(guard.0) == Some(0) {
            return Err(Hindrance::MayFail);
        }
        let twin = |range: &Range| (range.index, builder.function.new_value(Scalar::I64));
        let (twins, totals) = (indices.ranges.iter().map(twin).collect(), assigned(&root.body));
        Ok((Self { root, arrays, totals, indices: indices.ranges, twins, located, affine }, guard))
    }

    /// The range of a loop's index, unless its bounds depend on data.
    pub fn range(&self, index: Value) -> Option<&Range> {
        self.indices.iter().find(|range| range.index == index)
    }

    /// The first and the last index of a loop that runs over all between them.
    pub fn limits(&self, counted: &For) -> Option<&[Polynomial; 2]> {
        let range = self.range(counted.index).filter(|range| range.is_exact && counted.step == 1);
        range.map(|range| &range.limits)
    }

    /// Whether the guard has shown that a loop is never empty.
    pub fn is_entered(&self, counted: &For) -> bool {
        self.range(counted.index).is_some_and(is_rectangular)
    }

    /// Whether a loop's bounds may depend on `index`.
    pub fn is_bounded_by(&self, counted: &For, index: Value) -> bool {
        self.limits(counted).is_none_or(|limits| limits.iter().any(|it| it.mentions(index)))
    }

    /// Whether every loop is counted, and has a range.
    pub fn is_regular(&self) -> bool {
        !any(&self.root.body, &mut |stmt| match stmt {
            Stmt::For(counted) => self.range(counted.index).is_none(),
            _ => stmt.is_loop(),
        })
    }

    pub fn twin(&self, index: Value) -> Option<Value> {
        self.twins.get(&index).copied()
    }

    /// Whether a value is index arithmetic, which mostly folds into addresses.
    pub fn is_affine(&self, value: Value) -> bool {
        self.affine.contains(&value)
    }

    /// The operations in a block, apart from index arithmetic.
    pub fn operations(&self, block: &[Stmt]) -> u32 {
        let mut affine = 0;
        walk(block, &mut |stmt| match stmt {
            Stmt::Let(value, expr) if self.is_affine(*value) => affine += cost::of_expr(expr),
            _ => {}
        });
        cost::of_block(block).operations - affine
    }

    fn number_of(&self, builder: &Builder, stmt: &Stmt) -> Option<usize> {
        let (address, value) = memory_operands(stmt)?;
        self.located.get(&(address, builder.scalar_of(value))).copied()
    }

    /// The element that a statement loads or stores.
    pub fn location(&self, builder: &Builder, stmt: &Stmt) -> Option<&Location> {
        self.number_of(builder, stmt).map(|number| &self.arrays.locations[number])
    }

    pub fn accesses(&self, builder: &Builder, counted: &For) -> Vec<Access> {
        let mut found = Vec::new();
        for (position, stmt) in counted.body.iter().enumerate() {
            let first = found.len();
            self.collect(builder, stmt, &mut found);
            for access in &mut found[first..] {
                access.loops.insert(0, counted.index);
                access.positions.insert(0, position);
            }
        }
        found
    }

    /// Whether an access moves with the loop's index, so that the size of memory bounds the loop.
    pub fn walks_memory(&self, builder: &Builder, counted: &For) -> bool {
        any(&counted.body, &mut |it| {
            self.location(builder, it).is_some_and(|it| it.mentions(counted.index))
        })
    }

    fn collect(&self, builder: &Builder, stmt: &Stmt, found: &mut Vec<Access>) {
        if let Stmt::For(inner) = stmt {
            return found.extend(self.accesses(builder, inner));
        }
        if let Some(location) = self.number_of(builder, stmt) {
            let is_store = matches!(stmt, Stmt::Store { .. });
            found.push(Access { location, is_store, loops: Vec::new(), positions: Vec::new() });
        }
        stmt.blocks().flatten().for_each(|inner| self.collect(builder, inner, found));
    }
}

fn is_rectangular(range: &Range) -> bool {
    range.is_exact && range.limits[0] == range.first && range.limits[1] == range.last
}

/// The address and the value of a load or a store.
fn memory_operands(stmt: &Stmt) -> Option<(Value, Value)> {
    match *stmt {
        Stmt::Store { address, value, .. } | Stmt::Let(value, Expr::Load { address, .. }) => {
            Some((address, value))
        }
        _ => None,
    }
}

/// Removes the locals that a block declares and never reads, such as the variable of a loop.
fn drop_unread_locals(body: &mut Block) {
    let mut unread = FxHashSet::default();
    walk(body, &mut |stmt| match stmt {
        Stmt::Var(local, _) => _ = unread.insert(*local),
        Stmt::Let(_, Expr::Get(local)) => _ = unread.remove(local),
        _ => {}
    });
    let is_kept =
        |stmt: &Stmt| !matches!(stmt, Stmt::Var(it, _) | Stmt::Set(it, _) if unread.contains(it));
    body.retain(is_kept);
    walk_mut(body, &mut |stmt| stmt.blocks_mut().for_each(|inner| inner.retain(is_kept)));
    prune(body, &mut FxHashSet::default());
}

fn require_small_terms(
    builder: &mut Builder,
    indices: &Indices,
    arrays: &Arrays,
    guard: &mut Guard,
) {
    let stored = arrays.locations.iter().filter(|it| arrays.all[it.array].is_stored);
    let subscripts = stored.flat_map(|location| &location.subscripts);
    let mut required = Vec::new();
    for polynomial in indices.ranges.iter().flat_map(|range| &range.limits).chain(subscripts) {
        for (factors, coefficient) in polynomial.terms() {
            let is_symbolic =
                !factors.is_empty() && factors.iter().all(|it| indices.is_invariant(*it));
            let most = if factors.is_empty() { MAX_TERM } else { 1 << 14 };
            if coefficient.unsigned_abs() > most as u64 {
                *guard = Guard(builder.bool(false));
            } else if is_symbolic && !required.contains(&factors) {
                required.push(factors);
                let product = Polynomial::from_iter([(factors.to_vec(), 1)]);
                guard.below(builder, product + MAX_TERM / 2, MAX_TERM);
            }
        }
    }
}
