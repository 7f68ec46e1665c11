//! What a run has found so far, and the paths that have left their statements.

use hotloop_ir::Label;

use crate::form::{Losses, Symbols};
use crate::region::Region;
use crate::state::{Guards, State};
use crate::value::Choice;

/// The run has taken all its steps, or nests too deeply.
pub(crate) struct Exhausted;

/// The state after a statement. It is `None` if control does not get there.
pub(crate) type Flow = Result<Option<State>, Exhausted>;

/// Which loops and recursions run step by step, where they can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unrolling {
    None,
    /// Those whose summary has widened a value.
    Widened,
    /// Those whose summary has lost any precision.
    Approximate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Break(Label),
    Continue(Label),
    Return,
    Handler,
}

/// A path that has left its statement, and waits for the interpreter to reach its target.
pub(crate) struct Jump {
    pub target: Target,
    pub state: State,
    pub choice: Choice,
}

/// What a statement must know of its start, to join the paths at its end or to run again.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub jumps: usize,
    pub regions: usize,
    pub losses: Losses,
    pub variables: usize,
    pub guards: Guards,
}

pub(crate) struct Paths {
    pub symbols: Symbols,
    pub regions: Vec<Region>,
    pub jumps: Vec<Jump>,
}

impl Paths {
    pub fn new(symbols: Symbols) -> Self {
        Self { symbols, regions: Vec::new(), jumps: Vec::new() }
    }

    pub fn mark(&self, state: &State) -> Mark {
        Mark {
            jumps: self.jumps.len(),
            regions: self.regions.len(),
            losses: self.symbols.losses,
            variables: state.variables.len(),
            guards: state.guards,
        }
    }

    pub fn roll_back(&mut self, mark: Mark) {
        self.jumps.truncate(mark.jumps);
        self.regions.truncate(mark.regions);
    }

    /// Joins the jumps to `target` since `mark`, and the path that gets there without a jump.
    pub fn arrive(
        &mut self,
        mark: Mark,
        target: Target,
        direct: Option<State>,
        mut choice: Choice,
    ) -> Option<State> {
        let arrived = Vec::from_iter(self.jumps.extract_if(mark.jumps.., |it| it.target == target));
        arrived.iter().for_each(|jump| choice |= jump.choice);
        let passing = &mut self.jumps[mark.jumps..];
        passing.iter_mut().for_each(|jump| jump.choice |= choice);
        // A path that is the only one to get here is still under its conditions.
        let keeps_guards = passing.iter().any(|it| it.target != Target::Handler)
            && arrived.len() + usize::from(direct.is_some()) == 1;
        let mut states = direct.into_iter().chain(arrived.into_iter().map(|jump| jump.state));
        let mut joined = states.next()?;
        joined.variables.truncate(mark.variables);
        states.for_each(|other| joined.join(&mut self.symbols, &other, choice));
        if !keeps_guards {
            joined.guards = mark.guards;
        }
        Some(joined)
    }

    /// Joins the ends of two alternatives.
    pub fn merge(&mut self, mark: Mark, ends: [Option<State>; 2], choice: Choice) -> Option<State> {
        let passing = &mut self.jumps[mark.jumps..];
        passing.iter_mut().for_each(|jump| jump.choice |= choice);
        let mut keeps_guards = passing.iter().any(|it| it.target != Target::Handler);
        let mut ends = ends.into_iter().flatten();
        let mut joined = ends.next()?;
        for other in ends {
            joined.join(&mut self.symbols, &other, choice);
            keeps_guards = false;
        }
        if !keeps_guards {
            joined.guards = mark.guards;
        }
        Some(joined)
    }

    /// What decides whether the jumps since `mark` that `count` are taken, if there are any.
    pub fn choice_since(&self, mark: Mark, count: impl Fn(Target) -> bool) -> Option<Choice> {
        let jumps = self.jumps[mark.jumps..].iter().filter(|it| count(it.target));
        jumps.map(|it| it.choice).reduce(|mut all, one| {
            all |= one;
            all
        })
    }
}
