//! Summarises a recursion.
//!
//! The arguments of a recursive call are widened until they stand for those of all deeper calls. Such a
//! deeper call is then skipped, since the active one records its accesses. The private memory that it is
//! given may then hold any numbers, which are data only if data decides that it is made or is stored there.

use hotloop_ir::{Function, FunctionId};

use crate::contents::Contents;
use crate::form::Symbols;
use crate::state::{Guards, State};
use crate::value::{Abstract, Choice, covers, widen};

/// A call that has not returned.
pub(crate) struct ActiveCall {
    callee: FunctionId,
    pub arguments: Vec<Abstract>,
    /// Which arguments stand for those of all deeper calls.
    are_wide: Vec<bool>,
    guards: Guards,
}

impl ActiveCall {
    pub fn new(callee: FunctionId, arguments: Vec<Abstract>, guards: Guards) -> Self {
        Self { callee, are_wide: vec![false; arguments.len()], arguments, guards }
    }

    /// The innermost of `calls` that has the same callee.
    pub fn repeats<'a>(&self, calls: &'a [Self]) -> Option<&'a Self> {
        calls.iter().rfind(|it| it.callee == self.callee)
    }

    /// Whether it is certain that `active` makes this call, with these very arguments.
    pub fn follows_from(&self, active: &Self) -> bool {
        self.guards.undecided == active.guards.undecided && !active.are_wide.contains(&true)
    }

    /// Makes it stand for all deeper calls. If `active` already stands for it, returns what decides
    /// that it is made.
    pub fn widen(
        &mut self,
        (active, function): (&Self, &Function),
        symbols: &mut Symbols,
        state: &mut State,
    ) -> Option<Choice> {
        let is_data = self.guards.on_data > active.guards.on_data;
        let choice = Choice { is_data, varies: is_data && self.guards.is_picked_by_data };
        let scalars = function.parameters.iter().map(|name| function.type_of(*name).scalar);
        let mut is_new = false;
        for (position, (before, scalar)) in active.arguments.iter().zip(scalars.clone()).enumerate()
        {
            let after = &self.arguments[position];
            if active.are_wide[position] || before != after {
                is_new |= !(active.are_wide[position] && covers(before, after, scalar, choice));
                let wide = widen(symbols, [before, after], scalar, choice);
                state.memory.escape_lost(symbols, [before, after], &wide, scalar);
                (self.arguments[position], self.are_wide[position]) = (wide, true);
            }
        }
        if is_new {
            return None;
        }
        let stored = Contents::unknown(Choice { varies: true, ..choice });
        for (value, scalar) in self.arguments.iter().zip(scalars) {
            if value.sites(scalar).is_some() {
                state.memory.scribble(symbols, value, &stored);
            }
        }
        Some(choice)
    }
}
