//! Runs a slice on abstract values, for a range of iterations at once.
//!
//! A branch whose condition is not decided runs both ways, and the states are joined where the paths
//! meet. An inner loop runs once with a symbol for its counter, and again while its
//! [`Invariant`] has to be weakened.

use hotloop_ir::{
    Callee, Effect, Expr, For, FunctionId, Label, Local, Module, Routine, Stmt, Value,
};
use smallvec::SmallVec;

use crate::form::{Bounds, Form, Losses, Symbols};
use crate::frame::Frame;
use crate::memory::{PrivateBlock, Rest};
use crate::operations::{Calculator, Operand};
use crate::region::Region;
use crate::state::{Guards, Invariant, MAX_TRIPS, State, Variable};
use crate::trace::{Access, SharedMemory};
use crate::value::{Abstract, Choice, Origin, Shape, covers, join, widen};

/// How deep blocks and calls may nest, which bounds the interpreter's own stack.
const MAX_DEPTH: usize = 160;
/// After this many single iterations of a loop, the interpreter tries to take several at once.
const FIRST_LEAP: i64 = 4;

/// Which loops and recursions run step by step, where they can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unrolling {
    None,
    /// Those whose summary has widened a value.
    Widened,
    /// Those whose summary has lost any precision.
    Approximate,
}

/// The run has taken all its steps, or nests too deeply.
pub(crate) struct Exhausted;

/// The state after a statement. It is `None` if control does not get there.
type Flow = Result<Option<State>, Exhausted>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Break(Label),
    Continue(Label),
    Return,
    Handler,
}

/// A path that has left its statement, and waits for the interpreter to reach its target.
struct Jump {
    target: Target,
    state: State,
    choice: Choice,
}

/// What a statement must know of its start, to join the paths at its end or to run again.
#[derive(Clone, Copy)]
struct Mark {
    jumps: usize,
    regions: usize,
    losses: Losses,
    variables: usize,
    guards: Guards,
}

/// A call that has not returned.
struct ActiveCall {
    callee: FunctionId,
    arguments: Vec<Abstract>,
    /// Which arguments stand for those of all deeper calls.
    are_wide: Vec<bool>,
    guards: Guards,
}

/// A loop's body.
#[derive(Clone, Copy)]
struct Body<'a> {
    label: Label,
    statements: &'a [Stmt],
}

pub(crate) struct Interpreter<'a, 'm> {
    module: &'a Module,
    /// The addresses of the module's externals.
    externals: &'a [Abstract],
    memory: &'a mut SharedMemory<'m>,
    unrolling: Unrolling,
    pub symbols: Symbols,
    pub regions: Vec<Region>,
    pub steps_left: usize,
    jumps: Vec<Jump>,
    calls: Vec<ActiveCall>,
    /// How many handlers, blocks and calls are open, and how many blocks have been allocated.
    handlers: usize,
    depth: usize,
    allocations: usize,
}

impl<'a, 'm> Interpreter<'a, 'm> {
    pub fn new(
        (module, externals): (&'a Module, &'a [Abstract]),
        memory: &'a mut SharedMemory<'m>,
        symbols: Symbols,
        unrolling: Unrolling,
        steps_left: usize,
    ) -> Self {
        let (regions, jumps, calls, handlers, depth, allocations) = Default::default();
        Self {
            module,
            externals,
            memory,
            unrolling,
            symbols,
            regions,
            steps_left,
            jumps,
            calls,
            handlers,
            depth,
            allocations,
        }
    }

    /// Runs the module's first function.
    pub fn run(&mut self, arguments: &[Abstract]) -> Result<(), Exhausted> {
        let function = &self.module.functions[0];
        self.block(&mut Frame::new(function, arguments, 0), &function.body, State::default())
            .map(drop)
    }

    fn block(&mut self, frame: &mut Frame<'a>, block: &'a [Stmt], mut state: State) -> Flow {
        // Copying a state takes time too.
        let steps = block.len() + 1 + (state.variables.len() + state.blocks.len()) / 8;
        self.steps_left = self
            .steps_left
            .checked_sub(steps)
            .filter(|_| self.depth < MAX_DEPTH)
            .ok_or(Exhausted)?;
        let variables = state.variables.len();
        for stmt in block {
            if self.simple(frame, stmt, &mut state) {
                continue;
            }
            self.depth += 1;
            let after = self.control(frame, stmt, state)?;
            self.depth -= 1;
            let Some(after) = after else { return Ok(None) };
            state = after;
        }
        state.variables.truncate(variables);
        Ok(Some(state))
    }

    /// Runs a statement that always goes on to the next. Returns false for any other.
    fn simple(&mut self, frame: &mut Frame<'a>, stmt: &'a Stmt, state: &mut State) -> bool {
        match stmt {
            Stmt::Let(name, expr) => {
                let value = self.expression(frame, stmt, (*name, expr), state);
                frame.set(*name, value);
                frame.definitions[name.index()] = Some(expr);
            }
            Stmt::Var(local, name) => {
                let value = frame.get(*name).clone();
                state.variables.push(Variable::new(
                    &mut self.symbols,
                    *local,
                    frame.scalar(*name),
                    value,
                ));
            }
            Stmt::Set(local, name) => {
                let assign =
                    |it: &mut Variable| it.assign(&mut self.symbols, frame.get(*name).clone());
                state.variable(*local).into_iter().for_each(assign);
            }
            Stmt::Store { address, value, .. } => {
                self.access(frame.site(stmt), state).store(
                    frame.get(*address),
                    frame.scalar(*value),
                    frame.get(*value),
                );
            }
            Stmt::Call { callee: Callee::Function(_), .. } => return false,
            Stmt::Call { results, callee, arguments, .. } => {
                let result = self.external_call(frame, stmt, (*callee, arguments), state);
                results.iter().for_each(|name| frame.set(*name, result.clone()));
            }
            Stmt::Rare | Stmt::Prefetch(_) | Stmt::Poll(_) => {}
            _ => return false,
        }
        true
    }

    fn access<'s>(&'s mut self, site: usize, state: &'s mut State) -> Access<'s> {
        Access { site, symbols: &mut self.symbols, state, regions: &mut self.regions }
    }

    fn allocate(&mut self, state: &mut State, rest: Rest) -> Abstract {
        self.allocations += 1;
        state.blocks.push(PrivateBlock::new(self.allocations, rest));
        Abstract::of(Abstract::start_of(self.allocations), false)
    }

    fn expression(
        &mut self,
        frame: &Frame<'a>,
        stmt: &Stmt,
        (name, expr): (Value, &Expr),
        state: &mut State,
    ) -> Abstract {
        let scalar = frame.scalar(name);
        match *expr {
            Expr::Const(bits) => Abstract::from_bits(scalar, bits, false),
            Expr::Get(local) => {
                state.variable(local).map_or(Abstract::data(true), |it| it.value.clone())
            }
            Expr::Load { address, .. } => {
                let (symbols, regions) = (&mut self.symbols, &mut self.regions);
                Access { site: frame.site(stmt), symbols, state, regions }.load(
                    self.memory,
                    frame.get(address),
                    scalar,
                )
            }
            Expr::Slot(_) => self.allocate(state, Rest::Nothing),
            Expr::Symbol(external) => self.externals[external.index()].clone(),
            Expr::Context => Abstract::data(false),
            Expr::Select(condition, a, b) => self.select(frame, condition, [a, b], state),
            _ => {
                let mut operands = SmallVec::<[Operand; 3]>::new();
                expr.operands(|&name| {
                    operands.push(Operand {
                        name,
                        scalar: frame.scalar(name),
                        value: frame.get(name),
                    })
                });
                Calculator { symbols: &mut self.symbols, facts: &state.facts }
                    .evaluate(expr, scalar, &operands)
            }
        }
    }

    fn select(
        &mut self,
        frame: &Frame<'a>,
        condition: Value,
        [a, b]: [Value; 2],
        state: &mut State,
    ) -> Abstract {
        let (chooser, scalar, [a, b]) =
            (frame.get(condition), frame.scalar(a), [a, b].map(|it| frame.get(it)));
        let chosen = |it: &Abstract| Abstract { varies: it.varies || chooser.varies, ..it.clone() };
        if let Some(truth) = chooser.as_constant() {
            return chosen(if truth != 0 { a } else { b });
        }
        match frame.sides(&self.symbols, &state.facts, condition) {
            [Some(then), Some(otherwise)] => {
                [&then, &otherwise].into_iter().for_each(|facts| self.symbols.hint_at(facts));
                let merged = join(
                    &mut self.symbols,
                    [(a, &then), (b, &otherwise)],
                    scalar,
                    chooser.choice(),
                );
                state.escape_lost([a, b], &merged, scalar);
                merged
            }
            [then, _] => chosen(if then.is_some() { a } else { b }),
        }
    }

    /// A call of a routine or of a C function. Gives its result, if it has one.
    fn external_call(
        &mut self,
        frame: &Frame<'a>,
        stmt: &Stmt,
        (callee, arguments): (Callee, &[Value]),
        state: &mut State,
    ) -> Abstract {
        let argument = |position: usize| frame.get(arguments[position]);
        match callee {
            Callee::Routine(Routine::Allocate) => {
                let is_zeroed = argument(1).as_constant() != Some(0);
                return self
                    .allocate(state, if is_zeroed { Rest::SameData } else { Rest::Nothing });
            }
            Callee::Routine(Routine::SetThreadNumber) => {
                let is_member = |it: &Abstract| it.form().is_some() && it.as_constant() != Some(-1);
                let member = Some(argument(0).clone()).filter(is_member);
                return std::mem::replace(&mut state.member, member)
                    .unwrap_or(Abstract::data(true));
            }
            Callee::Routine(Routine::Memcpy | Routine::Memmove) => {
                self.access(frame.site(stmt), state).copy(
                    argument(0),
                    Some(argument(1)),
                    argument(2),
                );
                return argument(0).clone();
            }
            Callee::Routine(Routine::Memset) => {
                self.access(frame.site(stmt), state).copy(argument(0), None, argument(2));
                return argument(0).clone();
            }
            _ if callee.has(Effect::Copies) => {
                self.access(frame.site(stmt), state).copy(argument(0), None, &Abstract::data(true));
            }
            _ if callee.has(Effect::IdentifiesThread) => {
                let own = Abstract { shape: Shape::Opaque(Origin::Thread), varies: true };
                return state.member.clone().unwrap_or(own);
            }
            _ if callee.has(Effect::Locks) => state.is_locked = true,
            _ if callee.has(Effect::Unlocks) => state.is_locked = false,
            _ => arguments.iter().for_each(|it| state.escape(frame.get(*it), frame.scalar(*it))),
        }
        Abstract::data(true)
    }

    fn mark(&self, state: &State) -> Mark {
        Mark {
            jumps: self.jumps.len(),
            regions: self.regions.len(),
            losses: self.symbols.losses,
            variables: state.variables.len(),
            guards: state.guards,
        }
    }

    fn roll_back(&mut self, mark: Mark) {
        self.jumps.truncate(mark.jumps);
        self.regions.truncate(mark.regions);
    }

    fn jump(&mut self, target: Target, state: State) -> Flow {
        if target != Target::Handler || self.handlers > 0 {
            self.jumps.push(Jump { target, state, choice: Choice::default() });
        }
        Ok(None)
    }

    /// Joins the jumps to `target` since `mark`, and the path that gets there without a jump.
    fn arrive(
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

    fn control(&mut self, frame: &mut Frame<'a>, stmt: &'a Stmt, mut state: State) -> Flow {
        let mark = self.mark(&state);
        match stmt {
            Stmt::If { condition, then, otherwise } => {
                self.branch(frame, *condition, [then, otherwise], state)
            }
            Stmt::Block { label, body } => {
                let end = self.block(frame, body, state)?;
                Ok(self.arrive(mark, Target::Break(*label), end, Choice::default()))
            }
            Stmt::Loop { label, body } => {
                self.open_loop(frame, Body { label: *label, statements: body }, state)
            }
            Stmt::For(counted) => self.counted_loop(frame, counted, state),
            Stmt::Call { results, callee: Callee::Function(callee), arguments, .. } => {
                let arguments = arguments.iter().map(|it| frame.get(*it).clone()).collect();
                self.call(frame, stmt, (*callee, arguments), results, state)
            }
            Stmt::Break(label) => self.jump(Target::Break(*label), state),
            Stmt::Continue(label) => self.jump(Target::Continue(*label), state),
            Stmt::Return(names) => {
                let result = |(position, name): (usize, &Value)| {
                    Variable::new(
                        &mut self.symbols,
                        Local::new(position),
                        frame.scalar(*name),
                        frame.get(*name).clone(),
                    )
                };
                // The results go below the locals, which cleanups may still use.
                let results = Vec::from_iter(names.iter().enumerate().map(result));
                state.variables.splice(0..0, results);
                self.jump(Target::Return, state)
            }
            Stmt::Fail { .. } | Stmt::Reraise => self.jump(Target::Handler, state),
            Stmt::Try { body, handler } => {
                self.handlers += 1;
                let end = self.block(frame, body, state)?;
                self.handlers -= 1;
                let mut choice = Choice::default();
                self.jumps[mark.jumps..]
                    .iter()
                    .filter(|it| it.target == Target::Handler)
                    .for_each(|it| choice |= it.choice);
                let caught = self.arrive(mark, Target::Handler, None, choice);
                let handled = caught.map(|state| self.block(frame, handler, state)).transpose()?;
                Ok(self.merge(mark, [end, handled.flatten()], choice))
            }
            Stmt::Finally { body, cleanup } => {
                let end = self.block(frame, body, state)?;
                for jump in self.jumps.split_off(mark.jumps) {
                    let after = self.block(frame, cleanup, jump.state)?;
                    self.jumps.extend(after.map(|state| Jump { state, ..jump }));
                }
                end.map_or(Ok(None), |state| self.block(frame, cleanup, state))
            }
            // A slice has no other statement.
            _ => Err(Exhausted),
        }
    }

    /// Joins the ends of two alternatives.
    fn merge(&mut self, mark: Mark, ends: [Option<State>; 2], choice: Choice) -> Option<State> {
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

    fn branch(
        &mut self,
        frame: &mut Frame<'a>,
        condition: Value,
        arms: [&'a Vec<Stmt>; 2],
        mut state: State,
    ) -> Flow {
        let (chooser, mark) = (frame.get(condition).clone(), self.mark(&state));
        if let Some(truth) = chooser.as_constant() {
            return self.block(frame, arms[usize::from(truth == 0)], state);
        }
        let sides = frame.sides(&self.symbols, &state.facts, condition);
        let [Some(then), Some(otherwise)] = sides else {
            let Some((arm, facts)) =
                arms.into_iter().zip(sides).find_map(|(arm, facts)| Some((arm, facts?)))
            else {
                return Ok(None);
            };
            return self.block(frame, arm, State { facts, ..state });
        };
        // A check that fails ends the whole loop, so no cut would help.
        let is_check = arms.iter().any(|arm| matches!(arm.last(), Some(Stmt::Fail { .. })));
        if !is_check && !chooser.is_opaque() {
            self.symbols.losses.approximations += 1;
            [&then, &otherwise].into_iter().for_each(|facts| self.symbols.hint_at(facts));
        }
        state.guards.pass(chooser.choice());
        let mut states =
            [State { facts: then, ..state.clone() }, State { facts: otherwise, ..state }];
        if let Shape::Opaque(Origin::OneThread(truth, _)) = chooser.shape {
            states[usize::from(!truth)].guards.is_exclusive = true;
        }
        let [first, second] = states;
        let ends = [self.block(frame, arms[0], first)?, self.block(frame, arms[1], second)?];
        // What the one thread assigns to such a condition, as in `a and b`, still holds on no other.
        let mut conditions = Vec::new();
        if let Shape::Opaque(Origin::OneThread(truth, _)) = chooser.shape
            && let Some(others) = &ends[usize::from(truth)]
        {
            conditions.extend(
                others
                    .variables
                    .iter()
                    .filter(|it| it.value.shape == chooser.shape)
                    .map(|it| it.local),
            );
        }
        let mut merged = self.merge(mark, ends, chooser.choice());
        for variable in merged
            .iter_mut()
            .flat_map(|it| &mut it.variables)
            .filter(|it| conditions.contains(&it.local))
        {
            variable.assign(&mut self.symbols, chooser.clone());
        }
        Ok(merged)
    }

    /// One iteration. Returns the state in which the next begins.
    fn trip(&mut self, frame: &mut Frame<'a>, body: Body<'a>, head: State) -> Flow {
        let mark = self.mark(&head);
        let end = self.block(frame, body.statements, head)?;
        let next = self.arrive(mark, Target::Continue(body.label), end, Choice::default());
        Ok(next.map(|state| State { guards: mark.guards, ..state }))
    }

    /// What decides whether the jumps since `mark`, other than failures, are taken.
    fn exits_since(&self, mark: Mark) -> Option<Choice> {
        let exits = self.jumps[mark.jumps..].iter().filter(|it| it.target != Target::Handler);
        exits.map(|it| it.choice).reduce(|mut all, one| {
            all |= one;
            all
        })
    }

    /// Whether a loop should run again step by step, after its summary. If so, that is taken back.
    fn reconsiders(&mut self, mark: Mark) -> bool {
        let losses = self.symbols.losses;
        let has_lost = match self.unrolling {
            Unrolling::None => false,
            Unrolling::Widened => losses.widenings > mark.losses.widenings,
            Unrolling::Approximate => losses != mark.losses,
        };
        if has_lost {
            self.roll_back(mark);
            self.symbols.losses = mark.losses;
        }
        has_lost
    }

    fn open_loop(&mut self, frame: &mut Frame<'a>, body: Body<'a>, entry: State) -> Flow {
        let mark = self.mark(&entry);
        let kept = (self.unrolling != Unrolling::None).then(|| entry.clone());
        self.summarise_open_loop(frame, body, entry)?;
        if let Some(entry) = kept.filter(|_| self.reconsiders(mark)) {
            self.unroll_open_loop(frame, body, entry)?;
        }
        Ok(self.arrive(mark, Target::Break(body.label), None, Choice::default()))
    }

    /// Runs iterations one by one while it is known that the loop goes on. A long stretch in which
    /// all variables move by constant steps is crossed in leaps.
    fn unroll_open_loop(
        &mut self,
        frame: &mut Frame<'a>,
        body: Body<'a>,
        mut head: State,
    ) -> Result<(), Exhausted> {
        for singles in (0..32).map(|round| FIRST_LEAP << round) {
            for _ in 0..singles {
                let mark = self.mark(&head);
                let Some(next) = self.trip(frame, body, head)? else { return Ok(()) };
                if self.exits_since(mark).is_some() {
                    return self.summarise_open_loop(frame, body, next);
                }
                head = next;
            }
            let (mut length, mut is_growing) = (FIRST_LEAP, true);
            while (FIRST_LEAP..MAX_TRIPS as i64).contains(&length) {
                match self.leap(frame, body, &head, length)? {
                    Some(after) => head = after,
                    None => is_growing = false,
                }
                length = if is_growing { length * 2 } else { length / 2 };
            }
        }
        Err(Exhausted)
    }

    /// Runs `length` iterations at once, if none leaves the loop and they are all alike.
    fn leap(&mut self, frame: &mut Frame<'a>, body: Body<'a>, head: &State, length: i64) -> Flow {
        let (mark, counter) =
            (self.mark(head), self.symbols.add(Bounds::new(0, i128::from(length) - 1)));
        let mut invariant = Invariant::new(head.clone(), Form::symbol(counter));
        while invariant.is_linear()
            && let Some(end) = self.trip(frame, body, invariant.head.clone())?
            && self.exits_since(mark).is_none()
        {
            if !invariant.admit(&mut self.symbols, &end, Choice::default()) {
                return Ok(Some(
                    invariant.after(&mut self.symbols, |_| Abstract::of(length, false)),
                ));
            }
            self.roll_back(mark);
        }
        self.roll_back(mark);
        self.symbols.losses = mark.losses;
        Ok(None)
    }

    fn summarise_open_loop(
        &mut self,
        frame: &mut Frame<'a>,
        body: Body<'a>,
        entry: State,
    ) -> Result<(), Exhausted> {
        let counter = self.symbols.add(Bounds::new(0, MAX_TRIPS));
        let (mut mark, mut choice) = (self.mark(&entry), Choice::default());
        let (mut invariant, mut is_first, mut is_bounded) =
            (Invariant::new(entry, Form::symbol(counter)), true, false);
        loop {
            let Some(end) = self.trip(frame, body, invariant.head.clone())? else { return Ok(()) };
            choice |= self.exits_since(mark).unwrap_or_default();
            if invariant.admit(&mut self.symbols, &end, choice) {
                self.symbols.set_bounds(counter, Bounds::new(0, MAX_TRIPS));
                invariant.keep_from_wrapping(&mut self.symbols, counter);
                is_bounded = false;
            } else {
                // No iteration follows the last one that can reach the end of the body.
                let last = end.facts.bounds_of(&self.symbols, counter).high + 1;
                if is_bounded || last >= self.symbols.bounds(counter).high {
                    self.symbols.losses.widenings += usize::from(!is_bounded && !choice.is_data);
                    return Ok(());
                }
                self.symbols.set_bounds(counter, Bounds::new(0, last));
                is_bounded = true;
            }
            // The first iteration is exact, and may show a race that later ones leave to the data.
            if std::mem::take(&mut is_first) {
                mark.regions = self.regions.len();
            }
            self.roll_back(mark);
        }
    }

    fn counted_loop(&mut self, frame: &mut Frame<'a>, counted: &'a For, entry: State) -> Flow {
        let (mark, body) =
            (self.mark(&entry), Body { label: counted.label, statements: &counted.body });
        let (start, end) = (frame.get(counted.start).clone(), frame.get(counted.end).clone());
        let length = start
            .form()
            .zip(end.form())
            .map(|(start, end)| end.minus(start).ok_or(Exhausted))
            .transpose()?;
        let choice = Choice { is_data: length.is_none(), varies: start.varies || end.varies };
        let (Some(first), Some(length)) = (start.form(), length) else {
            let after = self.loop_on_data(frame, counted, &start, entry, choice)?;
            return Ok(self.arrive(mark, Target::Break(body.label), Some(after), choice));
        };
        let fixed = length.as_constant();
        let (mut state, step) = (Some(entry), i64::from(counted.step));
        // The last iteration is often a short one, so the others may be exact without it.
        let all_but_last = fixed.filter(|it| *it > 2 * step).map(|it| (it - 1) / step * step);
        let mut done = 0;
        for part in [length].into_iter().chain(all_but_last.map(Form::from)) {
            let Some(head) = state.take_if(|_| fixed.is_none_or(|length| length > step)) else {
                break;
            };
            let kept = (fixed.is_some() && self.unrolling != Unrolling::None).then(|| head.clone());
            state = self.summarise_counted_loop(frame, counted, &part, head)?;
            if kept.is_none() || !self.reconsiders(mark) {
                done = part.as_constant().unwrap_or(0);
                break;
            }
            state = kept;
        }
        for distance in (done..fixed.unwrap_or(0)).step_by(counted.step as usize) {
            let Some(head) = state else { break };
            frame.set(
                counted.index,
                Abstract::of(first.shifted(distance).ok_or(Exhausted)?, start.varies),
            );
            state = self.trip(frame, body, head)?;
        }
        Ok(self.arrive(mark, Target::Break(body.label), state, Choice::default()))
    }

    /// A loop whose ends depend on data. So does its index, after the first iteration.
    fn loop_on_data(
        &mut self,
        frame: &mut Frame<'a>,
        counted: &'a For,
        start: &Abstract,
        mut entry: State,
        choice: Choice,
    ) -> Result<State, Exhausted> {
        let body = Body { label: counted.label, statements: &counted.body };
        entry.guards.pass(choice);
        let mut invariant = Invariant::new(entry, Form::default());
        frame.set(counted.index, start.clone());
        let mut is_first = true;
        while let Some(end) = self.trip(frame, body, invariant.head.clone())?
            && (invariant.admit(&mut self.symbols, &end, choice) | std::mem::take(&mut is_first))
        {
            frame.set(counted.index, Abstract::data(start.varies));
        }
        Ok(invariant.head)
    }

    /// Returns the state after the last iteration. `length` is the distance between the loop's ends.
    fn summarise_counted_loop(
        &mut self,
        frame: &mut Frame<'a>,
        counted: &'a For,
        length: &Form,
        entry: State,
    ) -> Flow {
        let (start, end) = (frame.get(counted.start).clone(), frame.get(counted.end).clone());
        let first = start.form().ok_or(Exhausted)?;
        let beyond = first.plus(length, 1).ok_or(Exhausted)?;
        let (step, lengths) = (i64::from(counted.step), entry.facts.bounds(&self.symbols, length));
        if lengths.high <= 0 {
            return Ok(Some(entry));
        }
        self.symbols.losses.approximations += usize::from(!lengths.is_point());
        // The index is a symbol itself if that bounds it better than its distance from the start does.
        let (index, done) = if step == 1 && beyond.terms.is_empty() {
            let lowest = entry.facts.bounds(&self.symbols, first).low.max(Bounds::WORD.low);
            let index = Form::symbol(
                self.symbols.add(Bounds::new(lowest, i128::from(beyond.constant) - 1)),
            );
            (Some(index.clone()), index.minus(first))
        } else {
            let most = ((lengths.high - 1) / i128::from(step)).min(Bounds::WORD.high);
            let done = Form::symbol(self.symbols.add(Bounds::new(0, most)));
            (first.plus(&done, step), Some(done))
        };
        let (index, done) = index.zip(done).ok_or(Exhausted)?;
        let left = beyond.minus(&index).and_then(|it| it.shifted(-1)).ok_or(Exhausted)?;
        let (mark, body) =
            (self.mark(&entry), Body { label: counted.label, statements: &counted.body });
        let (mut invariant, choice) = (
            Invariant::new(entry, done.clone()),
            Choice { is_data: false, varies: start.varies || end.varies },
        );
        frame.set(counted.index, Abstract::of(index, start.varies));
        loop {
            let mut head = invariant.head.clone();
            if !(head.facts.assume(&self.symbols, &done) && head.facts.assume(&self.symbols, &left))
            {
                break;
            }
            head.guards.undecided += 1;
            let Some(end) = self.trip(frame, body, head)? else { break };
            if !invariant.admit(&mut self.symbols, &end, choice) {
                break;
            }
            self.roll_back(mark);
        }
        let counts = [lengths.low, lengths.high]
            .map(|it| (it.clamp(0, Bounds::WORD.high) + i128::from(step) - 1) / i128::from(step));
        Ok(Some(invariant.after(&mut self.symbols, |symbols| {
            let is_length = step == 1 && lengths.low >= 0;
            let count = if is_length {
                length.clone()
            } else {
                symbols.approximate(Bounds::new(counts[0], counts[1]))
            };
            Abstract::of(count, choice.varies)
        })))
    }

    fn call(
        &mut self,
        frame: &mut Frame<'a>,
        stmt: &Stmt,
        (callee, arguments): (FunctionId, Vec<Abstract>),
        results: &[Value],
        mut state: State,
    ) -> Flow {
        let function = self.module.function(callee);
        let mut call = ActiveCall {
            callee,
            are_wide: vec![false; arguments.len()],
            arguments,
            guards: state.guards,
        };
        if let Some(choice) = self.widen_recursion(&mut call, &mut state) {
            for name in results {
                let (zero, scalar) = (Abstract::of(0, true), frame.scalar(*name));
                frame.set(*name, widen(&mut self.symbols, [&zero, &zero], scalar, choice));
            }
            return Ok(Some(state));
        }
        let own = std::mem::take(&mut state.variables);
        let mark = Mark { variables: results.len(), ..self.mark(&state) };
        let mut inner = Frame::new(function, &call.arguments, frame.site(stmt));
        self.steps_left = self.steps_left.saturating_sub(inner.values.len() / 8);
        self.calls.push(call);
        let end = self.block(&mut inner, &function.body, state)?;
        self.calls.pop();
        let after = self.arrive(
            mark,
            Target::Return,
            end.filter(|_| results.is_empty()),
            Choice::default(),
        );
        self.jumps[mark.jumps..]
            .iter_mut()
            .for_each(|failure| failure.state.variables = own.clone());
        Ok(after.map(|mut state| {
            let values = std::mem::replace(&mut state.variables, own);
            results.iter().zip(values).for_each(|(name, it)| frame.set(*name, it.value));
            state
        }))
    }

    /// Makes a recursive call stand for all deeper ones, unless it can run as it is. If an active
    /// call already stands for it, returns what decides that it is made.
    fn widen_recursion(&mut self, call: &mut ActiveCall, state: &mut State) -> Option<Choice> {
        let active = self.calls.iter().rfind(|it| it.callee == call.callee)?;
        let is_decided =
            state.guards.undecided == active.guards.undecided && !active.are_wide.contains(&true);
        if is_decided && self.unrolling != Unrolling::None && self.depth < MAX_DEPTH / 2 {
            return None;
        }
        let is_data = state.guards.on_data > active.guards.on_data;
        let choice = Choice { is_data, varies: is_data && state.guards.is_picked_by_data };
        let (function, mut is_new) = (self.module.function(call.callee), false);
        for (position, (before, name)) in
            active.arguments.iter().zip(&function.parameters).enumerate()
        {
            let (after, scalar) = (&call.arguments[position], function.type_of(*name).scalar);
            if active.are_wide[position] || before != after {
                is_new |= !(active.are_wide[position] && covers(before, after, scalar, choice));
                let wide = widen(&mut self.symbols, [before, after], scalar, choice);
                state.escape_lost([before, after], &wide, scalar);
                (call.arguments[position], call.are_wide[position]) = (wide, true);
            }
        }
        if is_new {
            return None;
        }
        let pointers = call.arguments.iter().zip(&function.parameters);
        pointers.for_each(|(value, name)| state.escape(value, function.type_of(*name).scalar));
        Some(choice)
    }
}
