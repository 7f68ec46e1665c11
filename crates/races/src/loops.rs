//! Summarises an inner loop.
//!
//! Its body runs once with a symbol for the counter, and again while the [`Invariant`] has to be
//! weakened. If that has lost what a proof needs, the loop runs iteration by iteration instead.

use hotloop_ir::Label;

use crate::form::{Bounds, Form, Symbols};
use crate::paths::{Exhausted, Flow, Mark, Paths, Target, Unrolling};
use crate::state::{Invariant, MAX_TRIPS, State};
use crate::value::{Abstract, Choice};

/// After this many single iterations of a loop, several are tried at once.
const FIRST_LEAP: i64 = 4;

/// The statements of a loop, with something that can run them.
pub(crate) trait Body {
    fn paths(&mut self) -> &mut Paths;
    fn set_index(&mut self, index: Abstract);
    fn run(&mut self, head: State) -> Flow;
}

/// The indices of a counted loop.
pub(crate) struct Range {
    pub start: Abstract,
    pub end: Abstract,
    pub step: u32,
}

pub(crate) struct Loop<B> {
    pub body: B,
    pub label: Label,
    pub unrolling: Unrolling,
}

impl<B: Body> Loop<B> {
    fn paths(&mut self) -> &mut Paths {
        self.body.paths()
    }

    fn symbols(&mut self) -> &mut Symbols {
        &mut self.paths().symbols
    }

    /// One iteration. Returns the state in which the next begins.
    fn trip(&mut self, head: State) -> Flow {
        let (mark, target) = (self.paths().mark(&head), Target::Continue(self.label));
        let end = self.body.run(head)?;
        let next = self.paths().arrive(mark, target, end, Choice::default());
        Ok(next.map(|state| State { guards: mark.guards, ..state }))
    }

    /// What decides whether the jumps since `mark`, other than failures, are taken.
    fn exits_since(&mut self, mark: Mark) -> Option<Choice> {
        self.paths().choice_since(mark, |target| target != Target::Handler)
    }

    /// Joins the `break`s since `mark`, and the path that has run all iterations.
    fn leave(&mut self, mark: Mark, end: Option<State>, choice: Choice) -> Flow {
        let target = Target::Break(self.label);
        Ok(self.paths().arrive(mark, target, end, choice))
    }

    /// Whether a loop should run again step by step, after its summary. If so, that is taken back.
    fn reconsiders(&mut self, mark: Mark) -> bool {
        let losses = self.symbols().losses;
        let has_lost = match self.unrolling {
            Unrolling::None => false,
            Unrolling::Widened => losses.widenings > mark.losses.widenings,
            Unrolling::Approximate => losses != mark.losses,
        };
        if has_lost {
            self.paths().roll_back(mark);
            self.symbols().losses = mark.losses;
        }
        has_lost
    }

    /// Runs a loop that only a jump ends.
    pub fn open(&mut self, entry: State) -> Flow {
        let mark = self.paths().mark(&entry);
        let kept = (self.unrolling != Unrolling::None).then(|| entry.clone());
        self.summarise_open(entry)?;
        if let Some(entry) = kept.filter(|_| self.reconsiders(mark)) {
            self.unroll_open(entry)?;
        }
        self.leave(mark, None, Choice::default())
    }

    /// Runs iterations one by one while it is known that the loop goes on. A long stretch in which
    /// all variables move by constant steps is crossed in leaps.
    fn unroll_open(&mut self, mut head: State) -> Result<(), Exhausted> {
        for singles in (0..32).map(|round| FIRST_LEAP << round) {
            for _ in 0..singles {
                let mark = self.paths().mark(&head);
                let Some(next) = self.trip(head)? else { return Ok(()) };
                if self.exits_since(mark).is_some() {
                    return self.summarise_open(next);
                }
                head = next;
            }
            let (mut length, mut is_growing) = (FIRST_LEAP, true);
            while (FIRST_LEAP..MAX_TRIPS as i64).contains(&length) {
                match self.leap(&head, length)? {
                    Some(after) => head = after,
                    None => is_growing = false,
                }
                length = if is_growing { length * 2 } else { length / 2 };
            }
        }
        Err(Exhausted)
    }

    /// Runs `length` iterations at once, if none leaves the loop and they are all alike.
    fn leap(&mut self, head: &State, length: i64) -> Flow {
        let (mark, counter) =
            (self.paths().mark(head), self.symbols().add(Bounds::new(0, i128::from(length) - 1)));
        let mut invariant = Invariant::new(head.clone(), Form::symbol(counter));
        while invariant.is_linear()
            && let Some(end) = self.trip(invariant.head.clone())?
            && self.exits_since(mark).is_none()
        {
            if !invariant.admit(self.symbols(), &end, Choice::default()) {
                return Ok(Some(invariant.after(self.symbols(), |_| Abstract::of(length, false))));
            }
            self.paths().roll_back(mark);
        }
        self.paths().roll_back(mark);
        self.symbols().losses = mark.losses;
        Ok(None)
    }

    fn summarise_open(&mut self, entry: State) -> Result<(), Exhausted> {
        let counter = self.symbols().add(Bounds::new(0, MAX_TRIPS));
        let (mut mark, mut choice) = (self.paths().mark(&entry), Choice::default());
        let (mut invariant, mut is_first, mut is_bounded) =
            (Invariant::new(entry, Form::symbol(counter)), true, false);
        loop {
            let Some(end) = self.trip(invariant.head.clone())? else { return Ok(()) };
            choice |= self.exits_since(mark).unwrap_or_default();
            if invariant.admit(self.symbols(), &end, choice) {
                self.symbols().set_bounds(counter, Bounds::new(0, MAX_TRIPS));
                invariant.keep_from_wrapping(self.symbols(), counter);
                is_bounded = false;
            } else {
                // No iteration follows the last one that can reach the end of the body.
                let last = end.facts.bounds_of(self.symbols(), counter).high + 1;
                if is_bounded || last >= self.symbols().bounds(counter).high {
                    self.symbols().losses.widenings += usize::from(!is_bounded && !choice.is_data);
                    return Ok(());
                }
                self.symbols().set_bounds(counter, Bounds::new(0, last));
                is_bounded = true;
            }
            // The first iteration is exact, and may show a race that later ones leave to the data.
            if std::mem::take(&mut is_first) {
                mark.regions = self.paths().regions.len();
            }
            self.paths().roll_back(mark);
        }
    }

    pub fn counted(&mut self, range: &Range, entry: State) -> Flow {
        let mark = self.paths().mark(&entry);
        let Range { start, end, .. } = range;
        let length = start
            .form()
            .zip(end.form())
            .map(|(start, end)| end.minus(start).ok_or(Exhausted))
            .transpose()?;
        let choice = Choice { is_data: length.is_none(), varies: start.varies || end.varies };
        let (Some(first), Some(length)) = (start.form(), length) else {
            let after = self.summarise_on_data(range, entry, choice)?;
            return self.leave(mark, Some(after), choice);
        };
        let fixed = length.as_constant();
        let (mut state, step) = (Some(entry), i64::from(range.step));
        // The last iteration is often a short one, so the others may be exact without it.
        let all_but_last = fixed.filter(|it| *it > 2 * step).map(|it| (it - 1) / step * step);
        let mut done = 0;
        for part in [length].into_iter().chain(all_but_last.map(Form::from)) {
            let Some(head) = state.take_if(|_| fixed.is_none_or(|length| length > step)) else {
                break;
            };
            let kept = (fixed.is_some() && self.unrolling != Unrolling::None).then(|| head.clone());
            state = self.summarise_counted(range, &part, head)?;
            if kept.is_none() || !self.reconsiders(mark) {
                done = part.as_constant().unwrap_or(0);
                break;
            }
            state = kept;
        }
        for distance in (done..fixed.unwrap_or(0)).step_by(range.step as usize) {
            let Some(head) = state else { break };
            self.body
                .set_index(Abstract::of(first.shifted(distance).ok_or(Exhausted)?, start.varies));
            state = self.trip(head)?;
        }
        self.leave(mark, state, Choice::default())
    }

    /// A loop whose ends depend on data. So does its index, after the first iteration.
    fn summarise_on_data(
        &mut self,
        range: &Range,
        mut entry: State,
        choice: Choice,
    ) -> Result<State, Exhausted> {
        entry.guards.pass(choice);
        let mut invariant = Invariant::new(entry, Form::default());
        self.body.set_index(range.start.clone());
        let mut is_first = true;
        while let Some(end) = self.trip(invariant.head.clone())?
            && (invariant.admit(self.symbols(), &end, choice) | std::mem::take(&mut is_first))
        {
            self.body.set_index(Abstract::data(range.start.varies));
        }
        Ok(invariant.head)
    }

    /// Returns the state after the last iteration. `length` is the distance between the loop's ends.
    fn summarise_counted(&mut self, range: &Range, length: &Form, entry: State) -> Flow {
        let Range { start, end, .. } = range;
        let first = start.form().ok_or(Exhausted)?;
        let beyond = first.plus(length, 1).ok_or(Exhausted)?;
        let (step, lengths) = (i64::from(range.step), entry.facts.bounds(self.symbols(), length));
        if lengths.high <= 0 {
            return Ok(Some(entry));
        }
        self.symbols().losses.approximations += usize::from(!lengths.is_point());
        // The index is a symbol itself if that bounds it better than its distance from the start does.
        let (index, done) = if step == 1 && beyond.terms.is_empty() {
            let lowest = entry.facts.bounds(self.symbols(), first).low.max(Bounds::WORD.low);
            let index = Form::symbol(
                self.symbols().add(Bounds::new(lowest, i128::from(beyond.constant) - 1)),
            );
            (Some(index.clone()), index.minus(first))
        } else {
            let most = ((lengths.high - 1) / i128::from(step)).min(Bounds::WORD.high);
            let done = Form::symbol(self.symbols().add(Bounds::new(0, most)));
            (first.plus(&done, step), Some(done))
        };
        let (index, done) = index.zip(done).ok_or(Exhausted)?;
        let left = beyond.minus(&index).and_then(|it| it.shifted(-1)).ok_or(Exhausted)?;
        let mark = self.paths().mark(&entry);
        let (mut invariant, choice) = (
            Invariant::new(entry, done.clone()),
            Choice { is_data: false, varies: start.varies || end.varies },
        );
        self.body.set_index(Abstract::of(index, start.varies));
        loop {
            let mut head = invariant.head.clone();
            if !(head.facts.assume(self.symbols(), &done)
                && head.facts.assume(self.symbols(), &left))
            {
                break;
            }
            head.guards.undecided += 1;
            let Some(end) = self.trip(head)? else { break };
            if !invariant.admit(self.symbols(), &end, choice) {
                break;
            }
            self.paths().roll_back(mark);
        }
        let counts = [lengths.low, lengths.high]
            .map(|it| (it.clamp(0, Bounds::WORD.high) + i128::from(step) - 1) / i128::from(step));
        Ok(Some(invariant.after(self.symbols(), |symbols| {
            let is_length = step == 1 && lengths.low >= 0;
            let count = if is_length {
                length.clone()
            } else {
                symbols.approximate(Bounds::new(counts[0], counts[1]))
            };
            Abstract::of(count, choice.varies)
        })))
    }
}
