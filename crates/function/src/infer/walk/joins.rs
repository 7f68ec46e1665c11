//! Joins: on each path to one, variables are converted to the types that all its paths share.

use std::collections::{BTreeMap, BTreeSet};

use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::operations::convert::convert;
use crate::infer::solution::{JoinKind, JoinPoint, Joined};
use crate::infer::walk::closures::invalidate_closures;
use crate::infer::walk::states::{Binding, State, States, is_same_binding};
use crate::infer::walk::variables::Variables;
use crate::resolve::{Changes, Symbol};
use crate::typed::{Arm, Operand, Stmt, Strength};

#[derive(Clone)]
pub struct Join {
    pub point: JoinPoint,
    /// The variables before the statement. The values of those that no path changes stay visible.
    pub entry: States,
    /// What the paths so far agree on.
    pub merged: Option<States>,
}

fn widen_at(
    cx: &mut Context,
    point: JoinPoint,
    symbol: Symbol,
    binding: &Binding,
    is_used: bool,
) -> Joined {
    // An error so far may be a read of this variable, earlier in a loop.
    if cx.recorded_error().is_some() && cx.solution().joined(point, symbol).is_none() {
        cx.solution().has_changed = true;
    }
    cx.solution().widen(point, symbol, Joined::of(&binding.value), is_used)
}

/// Puts a variable in the local that it has at a join.
fn carry(
    cx: &mut Context,
    variables: &mut Variables,
    symbol: Symbol,
    binding: &Binding,
    joined: Joined,
) -> Result<State> {
    let strength = joined.strength(binding.value.strength.clone());
    let ty = match joined.ty {
        Ok(ty) => ty,
        Err(types) => return Ok(State::Conflict(types)),
    };
    let local = variables.local(cx, symbol, &ty);
    if binding.local != Some(local) {
        let value = binding.read(&mut cx.builder);
        let value = convert(cx, value, &ty)?;
        cx.builder.set(local, value);
    }
    let value = Operand { strength, ..Operand::new(ty, Vec::new()).within(&binding.value) };
    Ok(Binding { value, local: Some(local), ..binding.clone() }.into())
}

/// Makes an assignment visible to the handlers that a later failure would run.
pub fn carry_to_handlers(
    cx: &mut Context,
    variables: &mut Variables,
    symbol: Symbol,
) -> Result<()> {
    let Some(binding) = variables.binding(symbol) else { return Ok(()) };
    variables.handlers.clone().into_iter().try_for_each(|point| {
        let joined = widen_at(cx, point, symbol, &binding, true);
        carry(cx, variables, symbol, &binding, joined).map(drop)
    })
}

/// Joins the two ways of a branch that starts from the current path. Both are at hand, so this
/// needs nothing of an earlier pass.
pub fn join_branch(
    cx: &mut Context,
    variables: &mut Variables,
    paths: [Option<States>; 2],
    arms: &mut [Arm; 2],
) -> Result<()> {
    let entry = variables.path.take().unwrap_or_default();
    let joined = |symbol| {
        let bindings = paths.iter().flatten().filter_map(|path| path.binding(symbol));
        Some((symbol, bindings.map(|it| Joined::of(&it.value)).reduce(|a, b| a.join(&b))?))
    };
    let changed: BTreeMap<_, _> = paths
        .iter()
        .flatten()
        .flat_map(|path| path.differences(&entry))
        .filter_map(joined)
        .collect();
    let mut merged = None;
    for (path, arm) in paths.into_iter().zip(arms) {
        let Some(mut path) = path else { continue };
        for (&symbol, joined) in &changed {
            if let Some(binding) = path.binding(symbol) {
                path.set(
                    symbol,
                    cx.append(&mut arm.body, |cx| {
                        carry(cx, variables, symbol, &binding, joined.clone())
                    })?,
                );
            }
        }
        merged = Some(merge(cx, variables, merged, path));
    }
    variables.path = merged;
    Ok(())
}

fn merge(
    cx: &mut Context,
    variables: &mut Variables,
    earlier: Option<States>,
    mut path: States,
) -> States {
    let Some(earlier) = earlier else { return path };
    for symbol in path.differences(&earlier) {
        let (a, b) = match (path.get(symbol).cloned(), earlier.get(symbol).cloned()) {
            (Some(bad @ (State::Conflict(_) | State::Stale(_) | State::Undeclared)), _)
            | (_, Some(bad @ (State::Conflict(_) | State::Stale(_) | State::Undeclared))) => {
                path.set(symbol, bad);
                continue;
            }
            (Some(State::Bound(a)), Some(State::Bound(b))) => (a, Some(b)),
            (Some(State::Bound(only)), _) | (_, Some(State::Bound(only))) => (only, None),
            (state, other) => {
                path.set(symbol, state.or(other));
                continue;
            }
        };
        let is_certain =
            a.bound_flag.is_none() && b.as_ref().is_some_and(|b| b.bound_flag.is_none());
        let (mut merged, b) =
            (variables.unknown(cx, symbol, &a.value.ty, is_certain), b.as_ref().unwrap_or(&a));
        merged.is_inherited = a.is_inherited && b.is_inherited;
        merged.value.origin = a.value.origin.join(b.value.origin);
        merged.value.is_stable = a.value.is_stable && b.value.is_stable;
        merged.value.strength = a.value.strength.join(&b.value.strength);
        path.set(symbol, State::from(merged));
    }
    path
}

impl Join {
    /// A join of the current statement.
    pub fn new(cx: &Context, variables: &Variables, kind: JoinKind) -> Self {
        let point = JoinPoint { statement: cx.location.node, kind, copy: variables.copy };
        Self { point, entry: variables.path.clone().unwrap_or_default(), merged: None }
    }

    /// A join that any point of some statements can lead to. It converts the variables that they
    /// change, so that its `entry` is what holds there.
    pub fn head(
        cx: &mut Context,
        variables: &mut Variables,
        kind: JoinKind,
        changes: &Changes,
    ) -> Result<Self> {
        let mut join = Self::new(cx, variables, kind);
        for &symbol in &changes.assigned {
            match variables.state(symbol).cloned() {
                Some(State::Bound(binding)) => {
                    let joined = widen_at(cx, join.point, symbol, &binding, false);
                    let mut state = carry(cx, variables, symbol, &binding, joined)?;
                    if let State::Bound(carried) = &state {
                        let can_be_lost = changes.deleted.contains(&symbol)
                            || cx.solution().is_peeled(symbol)
                            || cx.solution().lost_in_parallel.contains(&symbol);
                        let is_certain = !can_be_lost && binding.bound_flag.is_none();
                        let mut own = variables.unknown(cx, symbol, &carried.value.ty, is_certain);
                        (own.value.strength, own.is_inherited) =
                            (carried.value.strength.clone(), binding.is_inherited);
                        state = own.into();
                    }
                    join.entry.set(symbol, state);
                }
                Some(State::Racy | State::Conflict(_) | State::Stale(_) | State::Undeclared) => {}
                _ => join.first_assigned(cx, variables, symbol),
            }
        }
        changes
            .assigned
            .iter()
            .for_each(|symbol| invalidate_closures(cx, &mut join.entry, *symbol));
        join.merged = Some(join.entry.clone());
        Ok(join)
    }

    /// Adds to `entry` a variable that had no value before the statement, if some path gives it
    /// one.
    fn first_assigned(&mut self, cx: &mut Context, variables: &mut Variables, symbol: Symbol) {
        let Some(joined) = cx.solution().joined(self.point, symbol).cloned() else { return };
        let strength = joined.strength(Strength::Plain).widening();
        self.entry.set(
            symbol,
            joined.ty.map_or_else(State::Conflict, |ty| {
                let mut binding = variables.unknown(cx, symbol, &ty, false);
                binding.value.strength = strength;
                binding.into()
            }),
        );
    }

    /// Ends the current path here.
    pub fn arrive(&mut self, cx: &mut Context, variables: &mut Variables) -> Result<()> {
        let Some(mut path) = variables.path.take() else { return Ok(()) };
        let mut symbols = BTreeSet::from_iter(path.differences(&self.entry));
        symbols.extend(cx.solution().variables_at(self.point));
        for symbol in symbols {
            // A head's states are fixed before its paths arrive, so the next pass must be told.
            if let (JoinKind::NextIteration, Some(State::Conflict(types))) =
                (self.point.kind, path.get(symbol))
            {
                cx.solution().widen(self.point, symbol, Joined::conflict(types.clone()), true);
            }
            let (Some(binding), before) = (path.binding(symbol), self.entry.get(symbol)) else {
                continue;
            };
            if cx.solution().joined(self.point, symbol).is_none() {
                if is_same_binding(before, path.get(symbol)) {
                    continue;
                }
                let earlier = self.merged.as_ref().and_then(|merged| merged.get(symbol));
                if let Some(State::Bound(unchanged)) =
                    earlier.filter(|_| is_same_binding(earlier, before))
                {
                    widen_at(cx, self.point, symbol, unchanged, false);
                }
            }
            let joined = widen_at(cx, self.point, symbol, &binding, self.merged.is_some());
            path.set(symbol, carry(cx, variables, symbol, &binding, joined)?);
        }
        self.merged = Some(merge(cx, variables, self.merged.take(), path));
        Ok(())
    }

    /// Ends the current path with `jump`, which leads here.
    pub fn arrive_by(
        &mut self,
        cx: &mut Context,
        variables: &mut Variables,
        jump: Stmt,
    ) -> Result<()> {
        if variables.is_reached() {
            self.arrive(cx, variables)?;
            cx.builder.push(jump);
        }
        Ok(())
    }

    /// What holds at a head, with the variables that this pass has found on the way back to it.
    pub fn at_head(mut self, cx: &mut Context, variables: &mut Variables) -> States {
        for symbol in cx.solution().variables_at(self.point) {
            if matches!(self.entry.get(symbol), None | Some(State::Racy | State::Failed)) {
                self.first_assigned(cx, variables, symbol);
            }
        }
        let (mut states, merged) = (self.entry, self.merged.unwrap_or_default());
        for symbol in states.differences(&merged) {
            if let (Some(own), Some(merged)) = (states.binding(symbol), merged.binding(symbol))
                && own.is_inherited
                && !merged.is_inherited
            {
                states.set(symbol, State::from(Binding { is_inherited: false, ..(*own).clone() }));
            }
        }
        states.fill_from(&merged);
        states
    }
}
