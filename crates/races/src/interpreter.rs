//! Runs a slice on abstract values, for a range of iterations at once.
//!
//! A branch whose condition is not decided runs both ways, and the states are joined where the paths
//! meet.

use hotloop_ir::{Callee, Expr, FunctionId, Label, Local, Module, Stmt, Value};
use smallvec::SmallVec;

use crate::form::Symbols;
use crate::frame::Frame;
use crate::loops::{Body, Loop, Range};
use crate::memory::{Allocations, Start};
use crate::operations::{Calculator, Operand};
use crate::paths::{Exhausted, Flow, Jump, Mark, Paths, Target, Unrolling};
use crate::recursion::ActiveCall;
use crate::routines::ExternalCall;
use crate::state::{State, Variable};
use crate::trace::{Access, SharedMemory};
use crate::value::{Abstract, Choice, Origin, Shape, join, widen};

/// How deep blocks and calls may nest, which bounds the interpreter's own stack.
const MAX_DEPTH: usize = 160;

pub(crate) struct Interpreter<'a, 'm> {
    module: &'a Module,
    /// The addresses of the module's externals.
    externals: &'a [Abstract],
    memory: &'a mut SharedMemory<'m>,
    unrolling: Unrolling,
    pub paths: Paths,
    pub steps_left: usize,
    calls: Vec<ActiveCall>,
    allocations: Allocations,
    /// How many handlers are open, and how many blocks and calls.
    handlers: usize,
    depth: usize,
}

/// A loop's body in one call.
struct Statements<'s, 'a, 'm> {
    interpreter: &'s mut Interpreter<'a, 'm>,
    frame: &'s mut Frame<'a>,
    index: Option<Value>,
    block: &'a [Stmt],
}

impl Body for Statements<'_, '_, '_> {
    fn paths(&mut self) -> &mut Paths {
        &mut self.interpreter.paths
    }

    fn set_index(&mut self, index: Abstract) {
        if let Some(name) = self.index {
            self.frame.set(name, index);
        }
    }

    fn run(&mut self, head: State) -> Flow {
        self.interpreter.block(self.frame, self.block, head)
    }
}

impl<'a, 'm> Interpreter<'a, 'm> {
    pub fn new(
        (module, externals): (&'a Module, &'a [Abstract]),
        memory: &'a mut SharedMemory<'m>,
        symbols: Symbols,
        unrolling: Unrolling,
        steps_left: usize,
    ) -> Self {
        let (paths, (calls, allocations, handlers, depth)) =
            (Paths::new(symbols), Default::default());
        Self {
            module,
            externals,
            memory,
            unrolling,
            paths,
            steps_left,
            calls,
            allocations,
            handlers,
            depth,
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
        let steps = block.len() + 1 + (state.variables.len() + state.memory.block_count()) / 8;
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
                    &mut self.paths.symbols,
                    *local,
                    frame.scalar(*name),
                    value,
                ));
            }
            Stmt::Set(local, name) => {
                let assign = |it: &mut Variable| {
                    it.assign(&mut self.paths.symbols, frame.get(*name).clone())
                };
                state.variable(*local).into_iter().for_each(assign);
            }
            Stmt::Store { address, value, .. } => {
                Access::new(frame.site(stmt), &mut self.paths, state).store(
                    frame.get(*address),
                    frame.scalar(*value),
                    frame.get(*value),
                );
            }
            Stmt::Call { callee: Callee::Function(_), .. } => return false,
            Stmt::Call { results, callee, arguments, .. } => {
                let result = ExternalCall {
                    access: Access::new(frame.site(stmt), &mut self.paths, state),
                    allocations: &mut self.allocations,
                    arguments: &Vec::from_iter(arguments.iter().map(|it| frame.operand(*it))),
                    result: results.first().map(|name| frame.scalar(*name)),
                }
                .run(*callee);
                results.iter().for_each(|name| frame.set(*name, result.clone()));
            }
            Stmt::Rare | Stmt::Prefetch(_) | Stmt::Poll(_) => {}
            _ => return false,
        }
        true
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
                let mut access = Access::new(frame.site(stmt), &mut self.paths, state);
                access.load(self.memory, frame.get(address), scalar)
            }
            Expr::Slot(_) => {
                let start = Start { is_zeroed: false, has_header: false };
                state.memory.allocate(self.allocations.next(frame.site(stmt)), start)
            }
            Expr::Symbol(external) => self.externals[external.index()].clone(),
            Expr::Context => Abstract::data(false),
            Expr::Select(condition, a, b) => self.select(frame, condition, [a, b], state),
            _ => {
                let mut operands = SmallVec::<[Operand; 3]>::new();
                expr.operands(|name| operands.push(frame.operand(*name)));
                Calculator { symbols: &mut self.paths.symbols, facts: &state.facts }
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
        match frame.sides(&self.paths.symbols, &state.facts, condition) {
            [Some(then), Some(otherwise)] => {
                [&then, &otherwise].into_iter().for_each(|facts| self.paths.symbols.hint_at(facts));
                let merged = join(
                    &mut self.paths.symbols,
                    [(a, &then), (b, &otherwise)],
                    scalar,
                    chooser.choice(),
                );
                state.memory.escape_lost(&mut self.paths.symbols, [a, b], &merged, scalar);
                merged
            }
            [then, _] => chosen(if then.is_some() { a } else { b }),
        }
    }

    fn jump(&mut self, target: Target, state: State) -> Flow {
        if target != Target::Handler || self.handlers > 0 {
            self.paths.jumps.push(Jump { target, state, choice: Choice::default() });
        }
        Ok(None)
    }

    fn inner_loop<'s>(
        &'s mut self,
        frame: &'s mut Frame<'a>,
        (label, index): (Label, Option<Value>),
        block: &'a [Stmt],
    ) -> Loop<Statements<'s, 'a, 'm>> {
        let unrolling = self.unrolling;
        Loop { body: Statements { interpreter: self, frame, index, block }, label, unrolling }
    }

    fn control(&mut self, frame: &mut Frame<'a>, stmt: &'a Stmt, mut state: State) -> Flow {
        let mark = self.paths.mark(&state);
        match stmt {
            Stmt::If { condition, then, otherwise } => {
                self.branch(frame, *condition, [then, otherwise], state)
            }
            Stmt::Block { label, body } => {
                let end = self.block(frame, body, state)?;
                Ok(self.paths.arrive(mark, Target::Break(*label), end, Choice::default()))
            }
            Stmt::Loop { label, body } => self.inner_loop(frame, (*label, None), body).open(state),
            Stmt::For(counted) => {
                let [start, end] = [counted.start, counted.end].map(|it| frame.get(it).clone());
                self.inner_loop(frame, (counted.label, Some(counted.index)), &counted.body)
                    .counted(&Range { start, end, step: counted.step }, state)
            }
            Stmt::Call { results, callee: Callee::Function(callee), arguments, .. } => {
                let arguments = arguments.iter().map(|it| frame.get(*it).clone()).collect();
                self.call(frame, stmt, (*callee, arguments), results, state)
            }
            Stmt::Break(label) => self.jump(Target::Break(*label), state),
            Stmt::Continue(label) => self.jump(Target::Continue(*label), state),
            Stmt::Return(names) => {
                let result = |(position, name): (usize, &Value)| {
                    Variable::new(
                        &mut self.paths.symbols,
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
                let failures = self.paths.choice_since(mark, |target| target == Target::Handler);
                let choice = failures.unwrap_or_default();
                let caught = self.paths.arrive(mark, Target::Handler, None, choice);
                let handled = caught.map(|state| self.block(frame, handler, state)).transpose()?;
                Ok(self.paths.merge(mark, [end, handled.flatten()], choice))
            }
            Stmt::Finally { body, cleanup } => {
                let end = self.block(frame, body, state)?;
                for jump in self.paths.jumps.split_off(mark.jumps) {
                    let after = self.block(frame, cleanup, jump.state)?;
                    self.paths.jumps.extend(after.map(|state| Jump { state, ..jump }));
                }
                end.map_or(Ok(None), |state| self.block(frame, cleanup, state))
            }
            // A slice has no other statement.
            _ => Err(Exhausted),
        }
    }

    fn branch(
        &mut self,
        frame: &mut Frame<'a>,
        condition: Value,
        arms: [&'a Vec<Stmt>; 2],
        mut state: State,
    ) -> Flow {
        let (chooser, mark) = (frame.get(condition).clone(), self.paths.mark(&state));
        if let Some(truth) = chooser.as_constant() {
            return self.block(frame, arms[usize::from(truth == 0)], state);
        }
        let sides = frame.sides(&self.paths.symbols, &state.facts, condition);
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
            self.paths.symbols.losses.approximations += 1;
            [&then, &otherwise].into_iter().for_each(|facts| self.paths.symbols.hint_at(facts));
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
        let mut merged = self.paths.merge(mark, ends, chooser.choice());
        for variable in merged
            .iter_mut()
            .flat_map(|it| &mut it.variables)
            .filter(|it| conditions.contains(&it.local))
        {
            variable.assign(&mut self.paths.symbols, chooser.clone());
        }
        Ok(merged)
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
        let mut call = ActiveCall::new(callee, arguments, state.guards);
        let may_unroll = self.unrolling != Unrolling::None && self.depth < MAX_DEPTH / 2;
        if let Some(active) = call.repeats(&self.calls)
            && !(may_unroll && call.follows_from(active))
            && let Some(choice) =
                call.widen((active, function), &mut self.paths.symbols, &mut state)
        {
            for name in results {
                let (zero, scalar) = (Abstract::of(0, true), frame.scalar(*name));
                frame.set(*name, widen(&mut self.paths.symbols, [&zero, &zero], scalar, choice));
            }
            return Ok(Some(state));
        }
        let own = std::mem::take(&mut state.variables);
        let mark = Mark { variables: results.len(), ..self.paths.mark(&state) };
        let mut inner = Frame::new(function, &call.arguments, frame.site(stmt));
        self.steps_left = self.steps_left.saturating_sub(inner.values.len() / 8);
        self.calls.push(call);
        let end = self.block(&mut inner, &function.body, state)?;
        self.calls.pop();
        let after = self.paths.arrive(
            mark,
            Target::Return,
            end.filter(|_| results.is_empty()),
            Choice::default(),
        );
        self.paths.jumps[mark.jumps..]
            .iter_mut()
            .for_each(|failure| failure.state.variables = own.clone());
        Ok(after.map(|mut state| {
            let values = std::mem::replace(&mut state.variables, own);
            results.iter().zip(values).for_each(|(name, it)| frame.set(*name, it.value));
            state
        }))
    }
}
