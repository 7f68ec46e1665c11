//! `prange` and `with parallel()`.
//!
//! Both become parallel loops of the IR, whose iterations are *tasks*: each has a frame and its own
//! private variables. A `prange` has a task for each of its iterations. A `parallel()` block has a
//! loop for each of its phases, with a task for each member of the team.

use hotloop_ir::{
    self as ir, BinaryOp, CompareOp, ErrorKind, Label, Local, ReduceOp, Routine, Scalar, Schedule,
    Value,
};
use hotloop_lower::prange::Member;
use hotloop_lower::scopes::{Exit, Scope};

use super::exits::{Cleanup, Crossing, Target};
use super::loops::{Ends, counted, over};
use super::value::{Val, registers};
use super::variables::{Home, Storage};
use super::{Code, Emitter};
use crate::model::types::Type;
use crate::typed::{Block, Expr, Gil, Parallel, Sharing, Stmt, VariableId};

/// A member of a team, and the `chunksize` by which it gets iterations if there is one.
type Dealt = (Member, Option<Value>);

/// Who runs the code that is being emitted.
#[derive(Clone, Copy)]
pub enum Threads {
    One,
    Pool,
    Team(Member),
}

impl Threads {
    pub fn number(self, code: &mut Code) -> Value {
        let number = if let Self::Team(member) = self {
            member.number
        } else {
            code.builder.routine_result(Routine::ThreadNumber, &[])
        };
        code.builder.convert(number, Scalar::I32)
    }

    pub fn count(self, code: &mut Code) -> Value {
        let count = match self {
            Self::One => code.builder.index(1),
            Self::Pool => team_size(code, None),
            Self::Team(member) => member.team_size,
        };
        code.builder.convert(count, Scalar::I32)
    }
}

fn team_size(code: &mut Code, wanted: Option<Value>) -> Value {
    let wanted = wanted.unwrap_or_else(|| code.builder.index(0));
    code.builder.routine_result(Routine::TeamSize, &[wanted])
}

/// Emits `body`, whose parallel loops use at most this many threads.
fn limited(code: &mut Code, threads: Option<Value>, body: impl FnOnce(&mut Code)) {
    let Some(count) = threads else { return body(code) };
    // Zero asks for the default, and so must not lift the caller's limit.
    let (is_given, unchanged) =
        (code.builder.compare_with(CompareOp::Gt, count, 0), code.builder.index(-1));
    let count = code.builder.select(is_given, count, unchanged);
    let before = code.builder.routine_result(Routine::LimitThreads, &[count]);
    code.guarded(Cleanup::Call(Routine::LimitThreads, before), |code| body(code));
}

/// Emits `body`, in which this thread may act as members of a team, and then gives it back its own
/// number.
fn keeping_number(code: &mut Code, body: impl FnOnce(&mut Code)) {
    let none = code.builder.index(-1);
    let own = code.builder.routine_result(Routine::SetThreadNumber, &[none]);
    code.builder.call_routine(Routine::SetThreadNumber, &[own]);
    code.guarded(Cleanup::Call(Routine::SetThreadNumber, own), |code| body(code));
}

/// Makes the functions that this thread calls see the number of `member`.
fn act_as(code: &mut Code, member: Member) {
    code.builder.call_routine(Routine::SetThreadNumber, &[member.number]);
}

/// Emits `body` for each part of a loop that a static schedule deals to `member`.
fn deal(
    code: &mut Code,
    (start, end): Ends,
    (member, chunk): Dealt,
    body: impl FnOnce(&mut Code, Ends),
) {
    let Some(chunk) = chunk else {
        let share = member.share(&mut code.builder, (start, end));
        return body(code, share);
    };
    let builder = &mut code.builder;
    let (count, one) = (builder.sub(end, start), builder.index(1));
    let chunk = builder.min(chunk, count);
    let chunk = builder.max(chunk, one);
    let (skipped, step) = (builder.mul(member.number, chunk), builder.mul(member.team_size, chunk));
    let firsts = hotloop_lower::Range { start: builder.add(start, skipped), stop: end, step };
    let ends = (builder.index(0), firsts.count(builder));
    let (label, index) = (builder.label(), builder.function.new_value(Scalar::I64));
    let body = code.block(|code| {
        let first = firsts.item(&mut code.builder, index);
        let beyond = code.builder.add(first, chunk);
        let beyond = code.builder.min(beyond, end);
        body(code, (first, beyond));
    });
    code.builder.push(over(label, index, ends, Schedule::Serial, body));
}

/// The offsets of variables in a record, and its size.
fn layout(code: &Code, homes: &[Home]) -> (Vec<u32>, u32) {
    code.unit.declarations.lay_out(homes.iter().map(|home| &home.ty), 0)
}

fn save(code: &mut Code, homes: &[Home], record: Value) {
    for (home, offset) in homes.iter().zip(layout(code, homes).0) {
        let (value, address) = (home.read(code), code.builder.offset_by(record, offset.into()));
        value.store_bits(code, &home.ty, address);
    }
}

fn restore(code: &mut Code, homes: &[Home], record: Value) {
    for (home, offset) in homes.iter().zip(layout(code, homes).0) {
        let address = code.builder.offset_by(record, offset.into());
        let value = Val::load(code, &home.ty, address);
        home.write(code, &value);
    }
}

/// The value of a private variable from the highest iteration that has assigned to it.
#[derive(Clone, Debug)]
enum Highest {
    /// A number or a pointer is cut into pieces, each of which goes below the iteration's
    /// [stamp](Home::stamp) in one word. The maxima of those words all come from one iteration, so
    /// they need no lock.
    Pieces(Vec<Local>),
    /// Anything else is copied to this record if its stamp is the highest so far. The tasks then
    /// run one at a time.
    Copy(Value, Local),
}

impl Highest {
    const PIECE_BITS: u32 = 16;
    /// The stamp of an iteration that breaks, which outranks all others.
    const BROKE: i64 = i64::MAX >> Self::PIECE_BITS;

    fn shifts(scalar: Scalar) -> impl Iterator<Item = i64> {
        (0..scalar.bits()).step_by(Self::PIECE_BITS as usize).map(i64::from)
    }

    fn new(code: &mut Code, outer: &Home) -> Self {
        let zero = code.builder.index(0);
        match registers(&outer.ty).into_iter().flat_map(Self::shifts).count() {
            0 => Self::Copy(outer.read(code).copied(code, &outer.ty), code.builder.var(zero)),
            count => Self::Pieces((0..count).map(|_| code.builder.var(zero)).collect()),
        }
    }

    /// Offers a task's value, if the task has assigned one.
    fn offer(&self, code: &mut Code, private: &Home, has_broken: bool) {
        let Some(stamp) = private.stamp.map(|stamp| code.builder.get(stamp)) else { return };
        let is_assigned = code.builder.convert(stamp, Scalar::Bool);
        code.when(is_assigned, |code| {
            code.builder.push(ir::Stmt::Rare);
            let stamp = if has_broken { code.builder.index(Self::BROKE) } else { stamp };
            let (value, mut totals) = match self {
                &Self::Copy(record, highest) => {
                    let before = code.builder.get(highest);
                    let is_higher = code.builder.gt(stamp, before);
                    return code.when(is_higher, |code| {
                        code.builder.set(highest, stamp);
                        save(code, std::slice::from_ref(private), record);
                    });
                }
                Self::Pieces(totals) => (private.read(code), totals.iter()),
            };
            let builder = &mut code.builder;

            let rank = builder.binary_with(BinaryOp::Shl, stamp, Self::PIECE_BITS.into());
            for part in value.parts() {
                let scalar = builder.scalar_of(part);
                let bits =
                    if scalar.is_float() { builder.bitcast(part, scalar.unsigned()) } else { part };
                let bits = builder.convert(bits, Scalar::I64);
                for (shift, total) in Self::shifts(scalar).zip(&mut totals) {
                    let piece = builder.binary_with(BinaryOp::Shr, bits, shift);
                    let piece =
                        builder.binary_with(BinaryOp::And, piece, (1 << Self::PIECE_BITS) - 1);
                    let word = builder.or(rank, piece);
                    builder.push(ir::Stmt::Reduce(ReduceOp::Max, *total, word));
                }
            }
        });
    }

    /// Gives the value to the variable outside, if any task has offered one.
    fn finish(&self, code: &mut Code, outer: &Home) {
        let totals: Vec<_> = match self {
            Self::Copy(record, _) => return outer.write(code, &Val::Word(*record)),
            Self::Pieces(totals) => totals.iter().map(|total| code.builder.get(*total)).collect(),
        };
        let is_assigned = code.builder.convert(totals[0], Scalar::Bool);
        code.when(is_assigned, |code| {
            let (builder, mut totals) = (&mut code.builder, totals.into_iter());
            let part = |scalar: Scalar| {
                let mut bits = builder.index(0);
                for (shift, total) in Self::shifts(scalar).zip(&mut totals) {
                    let piece =
                        builder.binary_with(BinaryOp::And, total, (1 << Self::PIECE_BITS) - 1);
                    let piece = builder.binary_with(BinaryOp::Shl, piece, shift);
                    bits = builder.or(bits, piece);
                }
                let bits = builder
                    .convert(bits, if scalar.is_float() { scalar.unsigned() } else { scalar });
                builder.bitcast(bits, scalar)
            };
            let parts: Vec<_> = registers(&outer.ty).into_iter().map(part).collect();
            let value = Val::from_parts(code, &outer.ty, &parts);
            outer.write(code, &value);
        });
    }
}

/// The private variables of one iteration that may outlast its `prange`.
#[derive(Clone, Debug)]
pub struct Outcome {
    last: Vec<Home>,
    highest: Vec<(Highest, Home)>,
    /// A word that the first iteration to break sets, and then a record of its `last`.
    at_break: Value,
}

impl Outcome {
    /// At a `break`: keeps the variables, unless another iteration has broken.
    pub fn claim(&self, code: &mut Code) {
        let is_first = code.builder.routine_result(Routine::Claim, &[self.at_break]);
        let is_first = code.builder.convert(is_first, Scalar::Bool);
        let record = code.builder.offset_by(self.at_break, 8);
        code.when(is_first, |code| {
            save(code, &self.last, record);
            self.highest.iter().for_each(|(highest, private)| highest.offer(code, private, true));
        });
    }
}

/// One parallel loop of the IR, which is being emitted.
struct Tasks {
    highest: Vec<Highest>,
    label: Label,
    index: Value,
    /// The record of an exit.
    taken: Value,
    /// The record of `keep_first_exception`.
    exception: Value,
    /// The exits that a task may take, and whether it may keep an exception.
    exits: Vec<Exit>,
    keeps_exception: bool,
}

impl Tasks {
    /// One task. A failure that is only a site can leave as it is. An exception belongs to its
    /// thread, so the task catches it and hands it over.
    fn task(&mut self, code: &mut Code, body: impl FnOnce(&mut Code)) -> ir::Block {
        let (gil, raised) = (std::mem::replace(&mut code.gil, Gil::Released), code.exits.raised);
        let whole = code.block(|code| {
            code.framed(|code| {
                let body = code
                    .block(|code| self.exits = code.intercepting(self.taken, |code| body(code)));
                self.keeps_exception = code.exits.raised > raised
                    || code.frame.stack.high() > 0
                        && ir::visit::any(&body, &mut |one| matches!(one, ir::Stmt::Fail { .. }));
                if self.keeps_exception {
                    let handler = code.block(|code| {
                        code.make_exception();
                        code.builder.call_routine(
                            Routine::KeepFirstException,
                            &[self.exception, self.index],
                        );
                    });
                    code.builder.push(ir::Stmt::Try { body, handler });
                } else {
                    code.builder.extend(body);
                }
                code.clear_slots(0, code.frame.stack.high());
            })
        });
        code.gil = gil;
        code.block(|code| {
            self.skip_if_stopped(code);
            code.builder.extend(whole);
        })
    }

    /// Skips a task after a `break` or `return`, or one beyond a task that has raised.
    fn skip_if_stopped(&self, code: &mut Code) {
        let mut skips = code.builder.bool(false);
        if !self.exits.is_empty() {
            let taken = code.builder.load(Scalar::I64, self.taken);
            skips = code.builder.convert(taken, Scalar::Bool);
        }
        if self.keeps_exception {
            let first = code.load_at(Scalar::I64, self.exception, 8);
            let is_beyond = code.builder.gt(self.index, first);
            skips = code.builder.or(skips, is_beyond);
        }
        code.when(skips, |code| code.builder.push(ir::Stmt::Continue(self.label)));
    }

    /// The loop of tasks. With `dealt`, a team deals them out.
    fn run(&self, code: &mut Code, ends: Ends, dealt: Option<Dealt>, body: ir::Block) {
        let is_ordered = self.highest.iter().any(|it| matches!(it, Highest::Copy(..)));
        let schedule = if is_ordered { Schedule::Serial } else { Schedule::Parallel };
        let tasks = |ends, schedule| over(self.label, self.index, ends, schedule, body);
        let Some(dealt @ (member, _)) = dealt else {
            return code.builder.push(tasks(ends, schedule));
        };
        let body = code.block(|code| {
            act_as(code, member);
            deal(code, ends, dealt, |code, part| code.builder.push(tasks(part, Schedule::Serial)))
        });
        let (label, members) = (code.builder.label(), (code.builder.index(0), member.team_size));
        code.builder.push(over(label, member.number, members, schedule, body));
    }
}

impl Emitter<'_> {
    fn homes(&self, variables: &[VariableId]) -> Vec<Home> {
        variables.iter().map(|id| self.variables.home(*id).clone()).collect()
    }

    /// Emits a parallel loop. `body` is given each task's index, and the variables that it must
    /// offer when it ends. The caller resumes the exits.
    fn tasks(
        &mut self,
        code: &mut Code,
        ends: Ends,
        dealt: Option<Dealt>,
        sharing: &Sharing,
        body: impl FnOnce(&mut Self, &mut Code, Value, Vec<(Highest, Home)>),
    ) -> Tasks {
        let reduced: Vec<_> = sharing.reductions.iter().map(|(id, _)| *id).collect();
        let (outer, outer_totals) = (self.homes(&sharing.private), self.homes(&reduced));
        let firsts: Vec<_> = outer.iter().map(|home| home.read(code)).collect();
        for (id, home) in reduced.iter().zip(&outer_totals) {
            let totals =
                home.read(code).parts().into_iter().map(|part| code.builder.var(part)).collect();
            self.variables.replace(*id, Home::with(&home.ty, Storage::Registers(totals)));
        }
        let highest: Vec<_> =
            self.homes(&sharing.highest).iter().map(|home| Highest::new(code, home)).collect();
        let (label, index) = code.loop_header();
        let mut tasks = Tasks {
            highest: highest.clone(),
            label,
            index,
            taken: code.exit_record(),
            exception: code.memory(16),
            exits: Vec::new(),
            keeps_exception: false,
        };
        let nothing_kept = [code.null(), code.builder.index(i64::MAX)];
        code.store_words(tasks.exception, &nothing_kept);
        let task = tasks.task(code, |code| {
            for (id, first) in sharing.private.iter().zip(firsts) {
                let stamp = sharing.highest.contains(id).then(|| {
                    let zero = code.builder.index(0);
                    code.builder.var(zero)
                });
                self.variables.privatise(code, *id, stamp);
                if !matches!(self.variables.home(*id).ty, Type::View(_)) {
                    self.variables.home(*id).write(code, &first);
                }
            }
            self.set_position(code, index, ends.0, None);
            let offered = highest.into_iter().zip(self.homes(&sharing.highest)).collect();
            body(self, code, index, offered);
        });
        tasks.run(code, ends, dealt, task);
        sharing.private.iter().zip(outer).for_each(|(id, home)| self.variables.replace(*id, home));
        for (id, home) in reduced.into_iter().zip(outer_totals) {
            let total = self.variables.home(id).read(code);
            home.write(code, &total);
            self.variables.replace(id, home);
        }
        tasks
            .highest
            .iter()
            .zip(self.homes(&sharing.highest))
            .for_each(|(highest, home)| highest.finish(code, &home));
        if tasks.keeps_exception {
            let kept = code.builder.load(Scalar::Ptr, tasks.exception);
            let has_raised = code.builder.compare_with(CompareOp::Ne, kept, 0);
            code.when(has_raised, |code| {
                code.builder.call_routine(Routine::RaiseKeptException, &[tasks.exception]);
                code.propagate_silently();
            });
        }
        tasks
    }

    /// Makes assignments stamp their variables with the rank of `index`, counted from one, or from
    /// above `base`.
    fn set_position(&mut self, code: &mut Code, index: Value, start: Value, base: Option<Value>) {
        let (distance, one) = (code.builder.sub(index, start), code.builder.index(1));
        self.variables.position = Some(
            [one].into_iter().chain(base).fold(distance, |sum, term| code.builder.add(sum, term)),
        );
    }

    fn run_by(&mut self, threads: Threads, body: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.threads, threads);
        body(self);
        self.threads = outer;
    }

    /// After the loop, each variable of [`Sharing::last`] has the value that it had at a `break`,
    /// or else in the last iteration.
    pub(super) fn parallel_loop(
        &mut self,
        code: &mut Code,
        ends: Ends,
        parallel: &Parallel,
        exit: Option<Label>,
        visit: impl FnOnce(&mut Self, &mut Code, Value),
    ) {
        let Parallel { threads, is_static, chunk, sharing, epilogue } = parallel;
        let [threads, chunk] =
            [threads, chunk].map(|option| option.as_ref().map(|it| self.word(code, it)));
        let dealt = is_static.then(|| {
            let number = code.builder.function.new_value(Scalar::I64);
            (Member { number, team_size: team_size(code, threads) }, chunk)
        });
        let whole = |code: &mut Code| {
            let outer = self.homes(&sharing.last);
            let (mut record, at_break) =
                (code.memory(layout(code, &outer).1), code.memory(8 + layout(code, &outer).1));
            save(code, &outer, record);
            code.zero(at_break, 8);
            let last_index = code.builder.binary_with(BinaryOp::Sub, ends.1, 1);
            let tasks = self.tasks(code, ends, dealt, sharing, |this, code, index, highest| {
                let outcome = Outcome { last: this.homes(&sharing.last), highest, at_break };
                let threads = dealt.map_or(Threads::Pool, |(member, _)| Threads::Team(member));
                code.within(Scope::Cleanup(Crossing::Task(outcome.clone())), |code| {
                    code.round(|code| this.run_by(threads, |this| visit(this, code, index)))
                });
                outcome
                    .highest
                    .iter()
                    .for_each(|(highest, private)| highest.offer(code, private, false));
                if !outer.is_empty() {
                    let is_last = code.builder.eq(index, last_index);
                    code.when(is_last, |code| save(code, &outcome.last, record));
                }
            });
            if tasks.exits.contains(&Exit::Break) {
                let claimed = code.builder.load(Scalar::I64, at_break);
                let has_broken = code.builder.convert(claimed, Scalar::Bool);
                let values = code.builder.offset_by(at_break, 8);
                record = code.builder.select(has_broken, values, record);
            }
            restore(code, &outer, record);
            code.resume(tasks.taken, &tasks.exits);
        };
        let whole =
            |code: &mut Code| if *is_static { keeping_number(code, whole) } else { whole(code) };
        code.labelled(|code, done| {
            let scope =
                Scope::Loop { end: Target::End(exit.unwrap_or(done)), next: Target::Next(done) };
            code.within(scope, |code| limited(code, threads, whole));
        });
        self.statements(code, epilogue);
    }

    /// A member's part of a `prange` in a `parallel()` block.
    pub(super) fn share(
        &mut self,
        code: &mut Code,
        ends: Ends,
        chunk: Option<&Expr>,
        exit: Option<Label>,
        visit: impl FnOnce(&mut Self, &mut Code, Value),
    ) {
        let Threads::Team(member) = self.threads else {
            unreachable!("the checker shares a loop only within a team")
        };
        let (chunk, outer) = (chunk.map(|it| self.word(code, it)), self.variables.position);
        let part = |code: &mut Code, part, exit| {
            counted(code, part, exit, |code, index| {
                // An iteration outranks what any member has assigned before the loop.
                self.set_position(code, index, ends.0, Some(member.team_size));
                visit(self, code, index);
            })
        };
        code.labelled(|code, done| {
            deal(code, ends, (member, chunk), |code, ends| part(code, ends, exit.or(Some(done))))
        });
        self.variables.position = outer;
    }

    pub(super) fn alone(&mut self, code: &mut Code, body: &[Stmt]) {
        let member = Member { number: code.builder.index(0), team_size: code.builder.index(1) };
        keeping_number(code, |code| {
            act_as(code, member);
            self.run_by(Threads::Team(member), |this| this.statements(code, body));
        });
    }

    /// Between phases, each member keeps its private variables in a record.
    pub(super) fn team(
        &mut self,
        code: &mut Code,
        threads: Option<&Expr>,
        phases: &[(Sharing, Block)],
    ) {
        let Some((Sharing { last, highest, .. }, _)) = phases.first() else { return };
        let (kept, wanted) = ([&last[..], highest].concat(), threads.map(|it| self.word(code, it)));
        let (zero, size) = (code.builder.index(0), team_size(code, wanted));
        let stride = code.builder.index(layout(code, &self.homes(&kept)).1.max(1).into());
        let counts = [size, stride].map(|count| code.builder.convert(count, Scalar::U64));
        let records = code.builder.routine_result(Routine::Calloc, &counts);
        let has_no_room = code.is_null(records);
        code.fail_if(has_no_room, ErrorKind::Memory, "");
        let record_of = |code: &mut Code, member| {
            let offset = code.builder.mul(member, stride);
            code.builder.offset(records, offset)
        };
        code.guarded(Cleanup::Call(Routine::Free, records), |code| {
            for (phase, (sharing, body)) in phases.iter().enumerate() {
                let task =
                    |this: &mut Self, code: &mut Code, number, highest: Vec<(Highest, _)>| {
                        let (record, homes) = (record_of(code, number), this.homes(&kept));
                        if phase > 0 {
                            restore(code, &homes, record);
                        }
                        let member = Member { number, team_size: size };
                        act_as(code, member);
                        this.run_by(Threads::Team(member), |this| this.statements(code, body));
                        save(code, &homes, record);
                        highest.iter().for_each(|(it, private)| it.offer(code, private, false));
                    };
                let run = |code: &mut Code| {
                    let tasks = self.tasks(code, (zero, size), None, sharing, task);
                    code.resume(tasks.taken, &tasks.exits);
                };
                limited(code, Some(size), |code| keeping_number(code, run));
            }
            // The last member has run the last iteration of each loop.
            let member = code.builder.binary_with(BinaryOp::Sub, size, 1);
            let record = record_of(code, member);
            restore(code, &self.homes(last), record);
        });
    }
}
