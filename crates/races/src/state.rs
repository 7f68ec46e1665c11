//! All that is known at one point of a path, and how that merges where paths meet or a loop repeats.

use hotloop_ir::{Local, Scalar};

use crate::form::{Bounds, Facts, Form, Symbol, Symbols};
use crate::memory::{PrivateMemory, Widenings};
use crate::value::{Abstract, Choice, Sites, covers, join, range_of, widen};

/// What the conditions around a statement say about who runs it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Guards {
    /// One thread at most gets here.
    pub is_exclusive: bool,
    /// Data that differs between the iterations picks those that get here.
    pub is_picked_by_data: bool,
    /// How many conditions have been passed without knowing them, and how many of those were data.
    pub undecided: usize,
    pub on_data: usize,
}

impl Guards {
    pub fn pass(&mut self, choice: Choice) {
        self.undecided += 1;
        self.on_data += usize::from(choice.is_data);
        self.is_picked_by_data |= choice.is_data && choice.varies;
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub local: Local,
    pub scalar: Scalar,
    pub value: Abstract,
    /// Tells this assignment from all others.
    version: usize,
}

impl Variable {
    pub fn new(symbols: &mut Symbols, local: Local, scalar: Scalar, value: Abstract) -> Self {
        Self { local, scalar, value, version: symbols.new_version() }
    }

    pub fn assign(&mut self, symbols: &mut Symbols, value: Abstract) {
        (self.value, self.version) = (value, symbols.new_version());
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    /// The locals in scope, in the order of their declarations.
    pub variables: Vec<Variable>,
    pub memory: PrivateMemory,
    pub facts: Facts,
    pub guards: Guards,
    /// Whether a lock is held, or the GIL.
    pub is_locked: bool,
    /// The number of the team member that this thread acts as.
    pub member: Option<Abstract>,
}

impl State {
    pub fn variable(&mut self, local: Local) -> Option<&mut Variable> {
        self.variables.iter_mut().rfind(|it| it.local == local)
    }

    /// Takes in another path, whose variables begin with the same ones.
    pub fn join(&mut self, symbols: &mut Symbols, other: &Self, choice: Choice) {
        self.memory.join(symbols, &other.memory, [&self.facts, &other.facts], choice);
        for (position, theirs) in other.variables.iter().enumerate().take(self.variables.len()) {
            // Data that is described alike need not be the same data, if it has been assigned since.
            if self.variables[position].version != theirs.version {
                let own = self.variables[position].value.clone();
                let sides = [(&own, &self.facts), (&theirs.value, &other.facts)];
                let merged = join(symbols, sides, theirs.scalar, choice);
                self.memory.escape_lost(symbols, [&own, &theirs.value], &merged, theirs.scalar);
                self.variables[position].assign(symbols, merged);
            }
        }
        self.facts.join(&other.facts);
        self.is_locked &= other.is_locked;
        if self.member != other.member {
            self.member = None;
        }
    }
}

/// More iterations than any loop can run, and further than any index can move.
pub(crate) const MAX_TRIPS: i128 = 1 << 48;

/// What a loop does to a variable, as far as that has been found.
#[derive(Clone, Debug)]
enum Change {
    None,
    /// Each iteration adds this to the first value.
    Step(Form, i64),
    /// It stays on one side of the first value, at a distance within these bounds.
    Drift(Form, Bounds),
    Wide,
}

/// The state at the head of a loop, in terms of the number of iterations that are done. It starts as
/// the state before the loop, and is weakened until the body preserves it.
pub(crate) struct Invariant {
    pub head: State,
    changes: Vec<Change>,
    widenings: Widenings,
    /// The number of iterations that are done.
    done: Form,
}

impl Invariant {
    pub fn new(entry: State, done: Form) -> Self {
        let changes = vec![Change::None; entry.variables.len()];
        Self { head: entry, changes, widenings: Widenings::default(), done }
    }

    /// Weakens the head so that it covers the end of the body. `count` is what decides how often the
    /// loop runs. Returns whether anything has changed.
    pub fn admit(&mut self, symbols: &mut Symbols, end: &State, count: Choice) -> bool {
        let (mut has_changed, mut merges) = (false, Vec::new());
        for (position, after) in end.variables.iter().enumerate().take(self.changes.len()) {
            let (before, scalar) = (self.head.variables[position].value.clone(), after.scalar);
            let forms = before.form().zip(after.value.form());
            let step = forms.and_then(|(before, after)| after.minus(before)?.as_constant());
            let is_countable = !count.is_data
                && !scalar.is_float()
                && scalar != Scalar::Bool
                && before.block(scalar) == after.value.block(scalar);
            let keeps_varying = before.varies || !after.value.varies;
            let distance =
                |first: &Form| Some(end.facts.bounds(symbols, &after.value.form()?.minus(first)?));
            let (change, value) = match (&self.changes[position], step, before.form()) {
                (Change::None, ..) if before.shape == after.value.shape && keeps_varying => {
                    continue;
                }
                (Change::Step(_, known), Some(step), _)
                    if *known == step && is_countable && keeps_varying =>
                {
                    continue;
                }
                (Change::Drift(first, room), ..)
                    if is_countable
                        && keeps_varying
                        && distance(first).is_some_and(|it| room.contains(it)) =>
                {
                    continue;
                }
                (Change::Wide, ..) if covers(&before, &after.value, scalar, count) => continue,
                (Change::None, Some(step), Some(first))
                    if is_countable && let Some(form) = first.plus(&self.done, step) =>
                {
                    (
                        Change::Step(first.clone(), step),
                        Abstract::of(form, before.varies || after.value.varies),
                    )
                }
                (Change::None, _, Some(first)) | (Change::Step(first, _), ..)
                    if is_countable
                        && scalar != Scalar::Ptr
                        && let Some(moved) = distance(first)
                        && (moved.low >= 0 || moved.high <= 0) =>
                {
                    let (start, range) = (self.head.facts.bounds(symbols, first), range_of(scalar));
                    let room = match moved.low >= 0 {
                        true => Bounds::new(0, (range.high - start.high).clamp(1, MAX_TRIPS)),
                        false => Bounds::new((range.low - start.low).clamp(-MAX_TRIPS, -1), 0),
                    };
                    symbols.losses.widenings += 1;
                    let mut form = first.clone();
                    form.terms.push((symbols.add(room), 1));
                    (
                        Change::Drift(first.clone(), room),
                        Abstract::of(form, before.varies || after.value.varies || count.varies),
                    )
                }
                _ => (Change::Wide, widen(symbols, [&before, &after.value], scalar, count)),
            };
            merges.push(([before, after.value.clone()], value.clone(), scalar));
            self.changes[position] = change;
            self.head.variables[position].assign(symbols, value);
            has_changed = true;
        }
        let mut live = Sites::default();
        for variable in &end.variables[..self.changes.len().min(end.variables.len())] {
            live |= variable.value.sites(variable.scalar).unwrap_or_default();
        }
        let memory = &mut self.head.memory;
        has_changed |= memory.admit(symbols, &end.memory, (count, live), &mut self.widenings);
        for (sources, merged, scalar) in merges {
            memory.escape_lost(symbols, sources.each_ref(), &merged, scalar);
        }
        has_changed |= self.head.is_locked && !end.is_locked;
        self.head.is_locked &= end.is_locked;
        has_changed
    }

    /// Narrows `counter`, which counts the iterations that are done, to those in which no variable
    /// has wrapped. If the loop can go on from there, the body does not preserve the head.
    pub fn keep_from_wrapping(&self, symbols: &mut Symbols, counter: Symbol) {
        let mut bounds = symbols.bounds(counter);
        for (change, variable) in self.changes.iter().zip(&self.head.variables) {
            if let Change::Step(first, step) = change
                && *step != 0
            {
                let (first, range) =
                    (self.head.facts.bounds(symbols, first), range_of(variable.scalar));
                let room = if *step > 0 { range.high - first.high } else { first.low - range.low };
                bounds.high = bounds.high.min(room / i128::from(*step).abs()).max(0);
            }
        }
        symbols.set_bounds(counter, bounds);
    }

    /// Whether every variable that changes does so by a constant step.
    pub fn is_linear(&self) -> bool {
        let is_exact = |(change, variable): (&Change, &Variable)| {
            matches!(change, Change::None | Change::Step(..)) || variable.value.is_opaque()
        };
        self.changes.iter().zip(&self.head.variables).all(is_exact) && !self.widenings.has_cells()
    }

    /// The state after `count` iterations.
    pub fn after(
        mut self,
        symbols: &mut Symbols,
        count: impl Fn(&mut Symbols) -> Abstract,
    ) -> State {
        for (change, variable) in self.changes.iter().zip(&mut self.head.variables) {
            if let Change::Step(first, step) = change {
                let count = count(symbols);
                let varies = variable.value.varies || count.varies;
                let last = count.form().and_then(|count| first.plus(count, *step));
                let fits = |it: &Form| {
                    range_of(variable.scalar).contains(self.head.facts.bounds(symbols, it))
                };
                let last = match last.filter(fits) {
                    Some(last) => Abstract::of(last, varies),
                    None => Abstract::any(symbols, variable.scalar, varies),
                };
                variable.assign(symbols, last);
            }
        }
        self.head
    }
}
