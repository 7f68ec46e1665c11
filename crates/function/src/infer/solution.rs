//! What one pass over a function hands to the next. It only grows, so passes reach a fixed point.
//! If that has an error, [`Solution::reconsider`] drops some of it and lets them try again.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::Span;
use hotloop_syntax::ast::NodeId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::resolve::{Location, Symbol};
use crate::rules::unify;
use crate::typed::{Operand, Strength};
use crate::{Internal, Type};

/// A place where paths meet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct JoinPoint {
    pub statement: NodeId,
    pub kind: JoinKind,
    /// Tells apart the copies of the statement in unrolled loops.
    pub copy: usize,
}

/// The joins that one statement can have: first those of loops, and then those of `try`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum JoinKind {
    NextIteration,
    /// Where a `while` loop's condition has failed.
    Exhausted,
    AfterLoop,
    AfterParallelIteration,
    Reductions,
    Handlers,
    Else,
    AfterHandlers,
    Cleanup,
    AfterCleanup,
    /// Where a `break` or a `continue` has come through a `finally` clause.
    Detour {
        is_break: bool,
    },
}

/// The least type that holds several values.
#[derive(Clone, PartialEq)]
pub struct Joined {
    /// If none does, two types that have nothing in common.
    pub ty: std::result::Result<Type, Rc<[Type; 2]>>,
    /// With `int64`, every value is a constant that is not negative. With `uint64`, some value is
    /// one, so the result is [`Strength::Exact`].
    is_natural: bool,
    /// Whether some value is [`Strength::Widened`], or which of its members are.
    widening: Strength,
}

impl Joined {
    pub fn of(operand: &Operand) -> Self {
        let is_natural = operand.strength == Strength::Exact
            || (operand.ty == Type::INT && operand.constant_int() >= Some(0));
        Self { ty: Ok(operand.ty.clone()), is_natural, widening: operand.strength.widening() }
    }

    pub fn conflict(types: Rc<[Type; 2]>) -> Self {
        Self { ty: Err(types), is_natural: false, widening: Strength::Plain }
    }

    /// That of all of `operands`, if there are any and a type holds them.
    pub fn common_type<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Option<Type> {
        operands.into_iter().map(Self::of).reduce(|a, b| a.join(&b))?.ty.ok()
    }

    pub fn join(&self, other: &Self) -> Self {
        let (Ok(a), Ok(b)) = (&self.ty, &other.ty) else {
            return if self.ty.is_err() { self.clone() } else { other.clone() };
        };
        let is_unsigned =
            (self.is_natural && *b == Type::UINT) || (other.is_natural && *a == Type::UINT);
        let ty = if is_unsigned { Some(Type::UINT) } else { unify(a, b) };
        let is_natural = match ty {
            Some(Type::UINT) => self.is_natural || other.is_natural,
            Some(Type::INT) => self.is_natural && other.is_natural && a == b,
            _ => false,
        };
        let ty = ty.ok_or_else(|| Rc::new([a.clone(), b.clone()]));
        Self { ty, is_natural, widening: self.widening.join(&other.widening) }
    }

    /// The strength of what it holds, if the paths that are at hand give the strength `own`.
    pub fn strength(&self, own: Strength) -> Strength {
        match &self.ty {
            Ok(Type::UINT) if self.is_natural => Strength::Exact,
            Ok(ty) if self.widening != Strength::Plain && ty.contains(&|it| *it == Type::UINT) => {
                self.widening.clone()
            }
            Ok(Type::UINT | Type::Range) => own,
            _ if own == Strength::Literal => own,
            _ => Strength::Plain,
        }
    }

    fn gives_same_tree(&self, other: &Self) -> bool {
        self.ty.as_ref().ok() == other.ty.as_ref().ok()
            && self.strength(Strength::Plain) == other.strength(Strength::Plain)
    }
}

/// What to try next at a fixed point that has an error.
#[derive(Clone, Copy, Default, PartialEq)]
enum Retry {
    /// No pass has been repeated, so nothing is left over from one.
    #[default]
    Nothing,
    Conflicts,
    ItemTypes,
    Peeling,
}

/// The inference state of one variant of a function.
#[derive(Default)]
pub struct Solution {
    joins: FxHashMap<JoinPoint, BTreeMap<Symbol, Joined>>,
    /// The item types of the containers and cells that the function makes, by allocation site.
    sites: FxHashMap<NodeId, Option<Arc<[Type]>>>,
    /// The allocation sites of Python lists.
    pub lists: Vec<NodeId>,
    /// Those of the lists that NumPy is given while nothing says what they hold.
    pub array_like_lists: FxHashSet<NodeId>,
    /// The operands that must be computed before those that follow them.
    pub eager: FxHashSet<NodeId>,
    /// The `prange` loops whose iterations might free the same memory of a container.
    pub in_order: FxHashSet<JoinPoint>,
    /// The variables that have a value before a `prange` loop which makes them private, and so have
    /// none after it.
    pub lost_in_parallel: FxHashSet<Symbol>,
    /// Those of them that an iteration may read before it assigns them. The value then comes from an
    /// earlier iteration or from before the loop, so the loop runs in order.
    pub carried_in_parallel: FxHashSet<Symbol>,
    /// The variables that lie in cells because a closure outlives one of their values, each with
    /// its cell's allocation site.
    shared: BTreeMap<Symbol, Location>,
    /// Whether that has just grown. The types of closures then change, wherever they are held.
    has_new_cell: bool,
    /// The loops whose first iteration is typed apart, each with a variable and the type with which
    /// that enters.
    peeled: Vec<(NodeId, Symbol, Type)>,
    /// The variables that have been read where their paths give them types with nothing in common.
    pub read_in_conflict: FxHashSet<Symbol>,
    retry: Retry,
    /// A number for each item of each unrolled loop, by the copy that the loop lies in.
    copies: FxHashMap<(usize, usize), usize>,
    result: Option<Joined>,
    is_result_given: bool,
    /// Whether this pass has relied on the result's type, or has found it missing.
    is_result_used: bool,
    pub has_changed: bool,
    /// Whether a container's item types have changed. No type holds both the old container and the
    /// new one, so the joins and the result start again.
    has_retyped: bool,
}

impl Solution {
    pub fn new(result: Option<&Type>) -> Self {
        let result = result.map(|ty| Joined::of(&Operand::new(ty.clone(), Vec::new())));
        Self { is_result_given: result.is_some(), result, ..Self::default() }
    }

    /// Ends a pass, and says whether another is needed.
    pub fn end_pass(&mut self) -> bool {
        self.is_result_used = false;
        if std::mem::take(&mut self.has_new_cell) {
            self.sites.clear();
            self.has_retyped = true;
        }
        if std::mem::take(&mut self.has_retyped) {
            self.joins.clear();
            self.result.take_if(|_| !self.is_result_given);
        }
        if self.has_changed && self.retry == Retry::Nothing {
            self.retry = Retry::Conflicts;
        }
        std::mem::take(&mut self.has_changed)
    }

    /// Changes a solution that has an error, and says whether further passes may get rid of that.
    ///
    /// An early pass sees types that later ones widen, and what it derives from them may not widen
    /// in turn: `np.full(3, total)` is an array of integers until `total` is known to be a float.
    /// So conflicts are derived again, and then item types too. One that remains at the head of a
    /// loop is real, and peeling may resolve it.
    pub fn reconsider(&mut self) -> bool {
        let retry = self.retry;
        let next = match retry {
            Retry::Conflicts => Retry::ItemTypes,
            Retry::ItemTypes => Retry::Peeling,
            Retry::Peeling if self.peel_conflicts() => Retry::Conflicts,
            Retry::Nothing | Retry::Peeling => return false,
        };
        self.retry = next;
        if retry != Retry::Conflicts {
            self.sites.clear();
        }
        // A choice among closures may have one whose variables have since been widened.
        let is_choice = |ty: &Type| matches!(ty, Type::Internal(Internal::Choice, _));
        let is_current = |it: &Joined| it.ty.as_ref().is_ok_and(|ty| !ty.contains(&is_choice));
        self.joins.values_mut().for_each(|joined| joined.retain(|_, it| is_current(it)));
        self.result.take_if(|_| !self.is_result_given);
        true
    }

    /// Says whether it has found a further loop to peel.
    fn peel_conflicts(&mut self) -> bool {
        let (count, is_memory) =
            (self.peeled.len(), |ty: &Type| matches!(ty, Type::Array(_) | Type::Container(..)));
        for (point, variables) in &self.joins {
            for (symbol, joined) in variables {
                if let (JoinKind::NextIteration, Err(types)) = (point.kind, &joined.ty)
                    && types[1].contains(&is_memory)
                    && self.read_in_conflict.contains(symbol)
                    && let found = (point.statement, *symbol, types[0].clone())
                    && !self.peeled.contains(&found)
                {
                    self.peeled.push(found);
                }
            }
        }
        // The order of a hash table must not decide that of the code.
        self.peeled.sort_by_key(|it| it.1);
        self.peeled.len() > count
    }

    pub fn peeled_at(&self, statement: NodeId) -> Vec<(Symbol, Type)> {
        let own = self.peeled.iter().filter(|it| it.0 == statement);
        own.map(|it| (it.1, it.2.clone())).collect()
    }

    pub fn is_peeled(&self, symbol: Symbol) -> bool {
        self.peeled.iter().any(|it| it.1 == symbol)
    }

    pub fn has_peeled(&self) -> bool {
        !self.peeled.is_empty()
    }

    pub fn result(&self) -> Option<&Type> {
        self.result.as_ref()?.ty.as_ref().ok()
    }

    /// The strength of the result, if the returns so far give the strength `own`. A signature hides
    /// it.
    pub fn result_strength(&self, own: Strength) -> Option<Strength> {
        Some(self.result.as_ref().filter(|_| !self.is_result_given)?.strength(own))
    }

    pub fn rely_on_result(&mut self) -> Option<Type> {
        self.is_result_used = true;
        self.result().cloned()
    }

    /// Whether a recursive call has needed the result before any `return` gave it a type.
    pub fn is_result_awaited(&self) -> bool {
        self.is_result_used && self.result.is_none()
    }

    /// The result's type once it also holds `found`, or else the type that it had.
    pub fn widen_result(&mut self, found: Joined) -> std::result::Result<Type, Type> {
        if !self.is_result_given {
            let joined = self.result.as_ref().map_or(found.clone(), |known| known.join(&found));
            if let Err(types) = joined.ty {
                return Err(types[0].clone());
            }
            let is_same =
                |known: &Joined| known.ty == joined.ty && known.widening == joined.widening;
            self.has_changed |= self.is_result_used && !self.result.as_ref().is_some_and(is_same);
            self.result = Some(joined);
        }
        self.rely_on_result().ok_or(Type::None)
    }

    /// Widens a variable's type at a join. `is_used` says that this pass has relied on its type
    /// there.
    pub fn widen(
        &mut self,
        point: JoinPoint,
        symbol: Symbol,
        found: Joined,
        is_used: bool,
    ) -> Joined {
        let variables = self.joins.entry(point).or_default();
        let known = variables.get(&symbol);
        let joined = known.map_or(found.clone(), |known| known.join(&found));
        self.has_changed |= is_used && known.is_some_and(|known| !known.gives_same_tree(&joined));
        variables.insert(symbol, joined.clone());
        joined
    }

    pub fn joined(&self, point: JoinPoint, symbol: Symbol) -> Option<&Joined> {
        self.joins.get(&point)?.get(&symbol)
    }

    pub fn variables_at(&self, point: JoinPoint) -> Vec<Symbol> {
        self.joins.get(&point).into_iter().flat_map(BTreeMap::keys).copied().collect()
    }

    /// The [`JoinPoint::copy`] for one item of an unrolled loop that lies in the copy `outer`.
    pub fn copy(&mut self, outer: usize, item: usize) -> usize {
        let next = self.copies.len() + 1;
        *self.copies.entry((outer, item)).or_insert(next)
    }

    /// Puts a variable in a cell from the next pass on. `span` is the code that needs that.
    pub fn share(&mut self, symbol: Symbol, span: Span) {
        self.shared.entry(symbol).or_insert_with(|| {
            (self.has_changed, self.has_new_cell) = (true, true);
            Location { node: NodeId::fresh(), span }
        });
    }

    pub fn shared(&self) -> &BTreeMap<Symbol, Location> {
        &self.shared
    }

    /// Notes that the function allocates at `site`, and gives the item types if they are known.
    pub fn allocation(&mut self, site: NodeId) -> Option<Arc<[Type]>> {
        self.sites.entry(site).or_default().clone()
    }

    pub fn items_at(&self, site: NodeId) -> Option<&[Type]> {
        self.sites.get(&site)?.as_deref()
    }

    /// Sets the item types of an allocation site, and says whether the site is this function's.
    pub fn constrain(&mut self, site: NodeId, items: &Arc<[Type]>) -> bool {
        let Some(known) = self.sites.get_mut(&site) else { return false };
        self.has_changed |= known.as_ref() != Some(items);
        self.has_retyped |= known.replace(items.clone()).is_some_and(|old| old != *items);
        true
    }

    /// Records item types that the current pass already goes by.
    pub fn record_items(&mut self, site: NodeId, items: &Arc<[Type]>) {
        self.sites.insert(site, Some(items.clone()));
    }

    /// Gives a type to each list that nothing is put in, and says whether there was one. Such a
    /// list stays empty, as when the branch that appends to it has been pruned, so any type will
    /// do, except to NumPy, which makes an array of floats from it.
    pub fn default_empty_lists(&mut self) -> bool {
        let mut found = false;
        for site in std::mem::take(&mut self.lists) {
            if let Some(unknown @ None) = self.sites.get_mut(&site) {
                let is_array = self.array_like_lists.contains(&site);
                let item = if is_array { Type::FLOAT } else { Type::INT };
                (*unknown, found) = (Some([item].into()), true);
            }
        }
        found
    }
}
