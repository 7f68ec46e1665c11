//! Cuts a loop's iterations into pieces until each is proved, and gathers the pieces in stages.
//!
//! A piece that cannot be proved as a whole is tried with more digits, with its inner loops unrolled,
//! and then in parts. A proved piece joins the current stage unless it meets one of that stage's
//! accesses.

use std::ops::Range;

use hotloop_ir::Module;

use crate::form::{Form, Hint, Losses, Symbols};
use crate::interpreter::Interpreter;
use crate::paths::{Exhausted, Paths, Unrolling};
use crate::region::{END_OF_MEMORY, Mode, Region};
use crate::solver::{self, Conflict};
use crate::stage::{SOLVER_STEPS, Stage, spend};
use crate::trace::{Peek, Reader, SharedMemory};
use crate::value::Abstract;

/// Each stage ends with the threads waiting for each other, so there are only a few. A loop that
/// needs more than one has at least so many iterations for each.
const MAX_STAGES: usize = 8;
const MIN_STAGE: i64 = 32;
/// A piece that fails is halved, unless it has no more iterations than this.
const MAX_ONE_BY_ONE: i64 = 16;
/// The steps that an inspection may take before it must show progress.
const HEAD_START: usize = 20_000;
/// Bounds the memory for a stage's regions, whatever the budget.
const MAX_STEPS: usize = 20_000_000;

/// How a loop may run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The end of each stage. The iterations after the last one run in order.
    pub stages: Vec<i64>,
    /// Whether a larger budget might prove more.
    pub is_cut_short: bool,
    /// The plan holds for the same inputs while memory holds these.
    pub peeks: Vec<Peek>,
}

/// The interpreter of one loop's slice.
pub struct Inspector {
    slice: Module,
}

impl Inspector {
    pub fn new(slice: Module) -> Self {
        Self { slice }
    }

    /// How many words [`Self::plan`] takes.
    pub fn input_count(&self) -> usize {
        self.slice.functions[0].parameters.len() - 1 + self.slice.externals.len()
    }

    /// Plans some iterations, which are numbered from zero, in about `budget` steps. A step is one
    /// statement of the slice. `inputs` has the bits of each [`crate::Input`].
    pub fn plan<'a>(
        &self,
        inputs: &[u64],
        iterations: Range<i64>,
        budget: usize,
        read: &'a mut Reader<'a>,
    ) -> Plan {
        let function = &self.slice.functions[0];
        let scalars = function.parameters[1..].iter().map(|it| function.type_of(*it).scalar);
        let scalars = scalars.chain(std::iter::repeat(hotloop_ir::Scalar::Ptr));
        let inputs =
            scalars.zip(inputs).map(|(scalar, bits)| Abstract::from_bits(scalar, *bits, false));
        let runner = Runner::new(&self.slice, inputs, SharedMemory::new(read));
        let mut planner = Planner {
            runner,
            iterations,
            budget: budget.min(MAX_STEPS),
            spent: 0,
            is_approximate: false,
        };
        let plan = planner.plan(Unrolling::Widened);
        let covered = |plan: &Plan| plan.stages.last().copied();
        if covered(&plan) == Some(planner.iterations.end)
            || plan.is_cut_short
            || !planner.is_approximate
        {
            return plan;
        }
        let closer = planner.plan(Unrolling::Approximate);
        if covered(&closer) > covered(&plan) {
            closer
        } else {
            Plan { is_cut_short: closer.is_cut_short, ..plan }
        }
    }

    /// Whether all iterations store to one place, whatever the inputs are.
    pub fn always_races(&self) -> bool {
        let read = &mut |_, _| None;
        let inputs = std::iter::repeat_n(Abstract::data(false), self.input_count());
        let mut runner = Runner::new(&self.slice, inputs, SharedMemory::new(read));
        let (piece, mut steps_left) = (Piece::new(0..1 << 20), HEAD_START);
        runner.run(&piece, Unrolling::None, &mut steps_left).is_ok_and(|run| {
            run.regions.iter().any(|it| it.start >= END_OF_MEMORY && !it.axes[0].bounds.is_point())
        })
    }
}

/// A range of iterations, and the number of values of each digit, from the lowest.
#[derive(Clone)]
struct Piece {
    iterations: Range<i64>,
    radices: Vec<i64>,
}

impl Piece {
    fn new(iterations: Range<i64>) -> Self {
        Self { radices: vec![iterations.end - iterations.start], iterations }
    }

    fn len(&self) -> i64 {
        self.iterations.end - self.iterations.start
    }

    fn number(&self) -> Form {
        let mut number = Form::from(self.iterations.start);
        let mut weight = 1;
        for (digit, radix) in self.radices.iter().enumerate().filter(|it| *it.1 > 1) {
            number.terms.push((digit, weight));
            weight *= radix;
        }
        number
    }

    /// Its parts, when it is cut before these values of the highest digit.
    fn cut(&self, values: impl Iterator<Item = i64>) -> Vec<Self> {
        let Range { start, end } = self.iterations;
        let weight = self.len() / self.radices[self.radices.len() - 1];
        let mut ends =
            Vec::from_iter(values.map(|value| start + value * weight).chain([start, end]));
        ends.sort_unstable();
        ends.dedup();
        ends.windows(2).map(|pair| Self::new(pair[0]..pair[1])).collect()
    }
}

/// What one run of the slice has found.
struct Run {
    regions: Vec<Region>,
    hints: Vec<Hint>,
    losses: Losses,
}

impl Run {
    /// The first conflict between two iterations of the piece.
    fn conflict(
        &self,
        piece: &Piece,
        steps_left: &mut usize,
    ) -> Result<Option<Conflict>, Exhausted> {
        let stores =
            self.regions.iter().enumerate().filter(|it| it.1.mode != Mode::Read && piece.len() > 1);
        for (position, store) in stores {
            spend(steps_left, self.regions.len() / 16)?;
            for (earlier, other) in self.regions.iter().enumerate() {
                let is_new = other.mode == Mode::Read || earlier <= position;
                if is_new
                    && store.mode.conflicts_with(other.mode)
                    && store.hull.overlaps(other.hull)
                {
                    spend(steps_left, SOLVER_STEPS)?;
                    if let Err(conflict) = solver::test(store, other, piece.radices.len()) {
                        return Ok(Some(conflict));
                    }
                }
            }
        }
        Ok(None)
    }
}

/// Runs a slice with one set of inputs.
struct Runner<'a, 'm> {
    slice: &'a Module,
    /// The iteration's number, and then the inputs.
    arguments: Vec<Abstract>,
    memory: SharedMemory<'m>,
}

impl<'a, 'm> Runner<'a, 'm> {
    fn new(
        slice: &'a Module,
        inputs: impl Iterator<Item = Abstract>,
        memory: SharedMemory<'m>,
    ) -> Self {
        Self {
            slice,
            arguments: [Abstract::data(true)].into_iter().chain(inputs).collect(),
            memory,
        }
    }

    fn run(
        &mut self,
        piece: &Piece,
        unrolling: Unrolling,
        steps_left: &mut usize,
    ) -> Result<Run, Exhausted> {
        self.arguments[0] = Abstract::of(piece.number(), true);
        let (arguments, externals) =
            self.arguments.split_at(self.slice.functions[0].parameters.len());
        let symbols = Symbols::new(&piece.radices);
        let mut interpreter = Interpreter::new(
            (self.slice, externals),
            &mut self.memory,
            symbols,
            unrolling,
            *steps_left,
        );
        let outcome = interpreter.run(arguments);
        *steps_left = interpreter.steps_left;
        let Paths { regions, symbols: Symbols { hints, losses, .. }, .. } = interpreter.paths;
        outcome.map(|()| Run { regions, hints, losses })
    }
}

enum Verdict {
    Independent(Run),
    /// These must be tried in its place.
    Undecided(Vec<Piece>),
    Racing,
}

/// The stages so far, with their ends.
type Stages = Vec<(Stage, i64)>;

struct Planner<'a, 'm> {
    runner: Runner<'a, 'm>,
    iterations: Range<i64>,
    budget: usize,
    spent: usize,
    /// Whether some piece has been taken with more addresses than it touches.
    is_approximate: bool,
}

impl Planner<'_, '_> {
    /// `unrolling` is that of single iterations.
    fn plan(&mut self, unrolling: Unrolling) -> Plan {
        loop {
            let mut stages = Stages::new();
            let is_cut_short = self.gather(&mut stages, unrolling).is_err();
            let Range { start, end } = self.iterations;
            let covered = stages.last().map_or(start, |it| it.1);
            if (stages.len() > 1 || covered < end)
                && covered - start < MIN_STAGE * stages.len() as i64
            {
                stages.clear();
            }
            let peeks = self.runner.memory.take_peeks();
            match self.find_volatile(&mut stages, &peeks) {
                Ok(true) => {}
                Ok(false) => {
                    return Plan {
                        stages: stages.iter().map(|it| it.1).collect(),
                        is_cut_short,
                        peeks,
                    };
                }
                Err(Exhausted) => return Plan { stages: Vec::new(), is_cut_short: true, peeks },
            }
        }
    }

    /// Notes the places that have been read as constants, though the loop writes them. Returns
    /// whether there are any.
    fn find_volatile(&mut self, stages: &mut Stages, peeks: &[Peek]) -> Result<bool, Exhausted> {
        let (mut found, mut steps_left) = (false, self.budget);
        for peek in peeks.iter().filter(|it| it.bits.is_some()) {
            let place = Region::at(peek.address as i64, peek.bytes.into());
            for (stage, _) in stages.iter_mut() {
                if stage.meets(&place, |mode| mode != Mode::Read, &mut steps_left)? {
                    self.runner.memory.make_volatile(peek.address);
                    found = true;
                }
            }
        }
        Ok(found)
    }

    /// Adds pieces to stages, until the iterations end or the rest must run in order.
    fn gather(&mut self, stages: &mut Stages, unrolling: Unrolling) -> Result<(), Exhausted> {
        let Range { start, end } = self.iterations;
        let (mut pieces, spent_before) = (vec![Piece::new(start..end)], self.spent);
        while let Some(piece) = pieces.pop() {
            // The budget is released as the proof advances, so one that cannot finish stops early.
            let progress = (piece.iterations.start - start) as f64 / (end - start) as f64;
            let released =
                spent_before + HEAD_START + (self.budget as f64 * (progress + 0.125)) as usize;
            let allowed = released.min(self.budget).saturating_sub(self.spent);
            let (mut steps_left, reached) = (allowed, piece.iterations.end);
            let goes_on =
                self.judge(piece, unrolling, &mut steps_left).and_then(|verdict| match verdict {
                    Verdict::Independent(run) => {
                        add_to_stages(stages, run.regions, reached, &mut steps_left)
                    }
                    Verdict::Undecided(parts) => {
                        pieces.extend(parts.into_iter().rev());
                        Ok(true)
                    }
                    Verdict::Racing => Ok(false),
                });
            self.spent += allowed - steps_left;
            if !goes_on? {
                break;
            }
        }
        Ok(())
    }

    fn judge(
        &mut self,
        mut piece: Piece,
        unrolling: Unrolling,
        steps_left: &mut usize,
    ) -> Result<Verdict, Exhausted> {
        let run = self.runner.run(
            &piece,
            if piece.len() == 1 { unrolling } else { Unrolling::None },
            steps_left,
        )?;
        let Some(conflict) = run.conflict(&piece, steps_left)? else {
            self.is_approximate |= run.losses != Losses::default();
            return Ok(Verdict::Independent(run));
        };
        let Run { mut hints, losses, .. } = run;
        let is_whole =
            piece.iterations == self.iterations && hints.is_empty() && conflict.pivot.is_none();
        let attempts = [
            (Unrolling::Widened, losses.widenings > 0),
            (Unrolling::Approximate, is_whole && losses.approximations > 0),
        ];
        for (unrolling, _) in attempts.into_iter().filter(|it| it.1) {
            // Smaller pieces may still succeed, so this attempt leaves them some steps.
            let mut share = *steps_left - *steps_left / 4;
            *steps_left -= share;
            let unrolled = self.runner.run(&piece, unrolling, &mut share);
            *steps_left += share;
            if let Ok(run) = unrolled {
                if run.conflict(&piece, steps_left)?.is_none() {
                    return Ok(Verdict::Independent(run));
                }
                hints = run.hints;
            }
        }
        let cuts = hints
            .iter()
            .filter_map(|hint| if let Hint::Cut(value) = hint { Some(*value) } else { None });
        let mut parts =
            piece.cut(cuts.chain(conflict.pivot.into_iter().flat_map(|it| [it, it + 1])));
        // The first hint comes from the earliest operation, on which the later ones may depend.
        let considered = if parts.len() == 1 { hints.len() } else { 1 };
        let split = hints.iter().take(considered).find(|it| matches!(it, Hint::Split { .. }));
        if let Some(&Hint::Split { digit, radix }) = split {
            piece.radices[digit] /= radix;
            piece.radices.insert(digit, radix);
            parts = vec![piece];
        } else if parts.len() == 1 && losses == Losses::default() {
            return Ok(Verdict::Racing);
        } else if parts.len() == 1 {
            let (whole, length) = (Piece::new(piece.iterations.clone()), piece.len());
            parts = if length <= MAX_ONE_BY_ONE {
                whole.cut(1..length)
            } else {
                whole.cut([length / 2].into_iter())
            };
        }
        Ok(Verdict::Undecided(parts))
    }
}

/// Adds the regions of a proved piece, which ends at `end`. Returns false if there is no stage for it.
fn add_to_stages(
    stages: &mut Stages,
    regions: Vec<Region>,
    end: i64,
    steps_left: &mut usize,
) -> Result<bool, Exhausted> {
    let mut fits = !stages.is_empty();
    if let Some((stage, _)) = stages.last_mut() {
        for region in &regions {
            fits = fits
                && !stage.meets(region, |mode| mode.conflicts_with(region.mode), steps_left)?;
        }
    }
    if !fits {
        if stages.len() == MAX_STAGES {
            return Ok(false);
        }
        stages.push((Stage::default(), end));
    }
    if let Some((stage, stage_end)) = stages.last_mut() {
        regions.into_iter().for_each(|region| stage.add(region));
        *stage_end = end;
    }
    Ok(true)
}
