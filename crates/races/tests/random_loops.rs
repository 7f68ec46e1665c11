//! Random parallel loops are planned, and then run iteration by iteration on plain numbers. No two
//! iterations of a stage may touch an element that one of them writes.

use std::collections::HashMap;

use fastrand::Rng;
use hotloop_ir::{
    BinaryOp, Builder, CompareOp, For, Local, Module, Scalar, Schedule, Stmt, Value, evaluate,
};
use hotloop_races::{Input, Inspector, Slice};

const VARIABLES: usize = 3;
const BASE: u64 = 1 << 32;

enum Term {
    Constant(i64),
    /// The index of one of the loops around, counted from the parallel one.
    Index(usize),
    Variable(usize),
    Binary(BinaryOp, Box<[Term; 2]>),
    Select(Box<Test>, Box<[Term; 2]>),
    /// Goes through a narrower type, or a float that is scaled.
    Through(Scalar, Box<Term>),
}

struct Test(CompareOp, Scalar, [Term; 2]);

enum Step {
    Access {
        is_store: bool,
        index: Term,
    },
    Assign(usize, Term),
    If(Test, Vec<Step>, Vec<Step>),
    /// Skips the rest of the innermost loop's iteration.
    Continue(Test),
    For([Term; 2], u32, Vec<Step>),
    /// While the variable is below a limit, it is multiplied and then increased.
    While {
        variable: usize,
        limit: Term,
        factor: i64,
        addend: i64,
        body: Vec<Step>,
    },
}

fn term(rng: &mut Rng, loops: usize, depth: u32) -> Term {
    use BinaryOp::*;
    let binary = |op, a, b| Term::Binary(op, Box::new([a, b]));
    let inner = |rng: &mut Rng| term(rng, loops, depth.saturating_sub(1));
    match rng.u32(0..if depth == 0 { 5 } else { 16 }) {
        0 => Term::Constant(rng.i64(-2..12)),
        1 => Term::Index(0),
        2 | 3 => Term::Index(rng.usize(..loops)),
        4 => Term::Variable(rng.usize(..VARIABLES)),
        5..=7 => binary([Add, Add, Sub][rng.usize(..3)], inner(rng), inner(rng)),
        8..=12 => {
            let op = [Mul, Div, Rem, And, Or, Xor, Shl, Shr][rng.usize(..8)];
            binary(op, inner(rng), Term::Constant([1, 2, 3, 4, 7, 8, -4][rng.usize(..7)]))
        }
        13 => binary([Mul, Div, Rem, And, Or, Xor][rng.usize(..6)], inner(rng), inner(rng)),
        14 => Term::Select(Box::new(test(rng, loops)), Box::new([inner(rng), inner(rng)])),
        _ => Term::Through(
            [Scalar::I8, Scalar::U8, Scalar::F64][rng.usize(..3)],
            Box::new(inner(rng)),
        ),
    }
}

fn test(rng: &mut Rng, loops: usize) -> Test {
    let scalar = if rng.u32(..5) == 0 { Scalar::U64 } else { Scalar::I64 };
    Test(CompareOp::ALL[rng.usize(..6)], scalar, [term(rng, loops, 1), term(rng, loops, 0)])
}

/// A term whose size is small, so that a loop up to it is short.
fn small(rng: &mut Rng, loops: usize) -> Term {
    match rng.u32(..3) {
        0 => Term::Constant(rng.i64(0..40)),
        1 => Term::Index(rng.usize(..loops)),
        _ => Term::Binary(BinaryOp::Rem, Box::new([term(rng, loops, 1), Term::Constant(9)])),
    }
}

fn steps(rng: &mut Rng, loops: usize, depth: u32, frozen: Option<usize>) -> Vec<Step> {
    let step = |rng: &mut Rng| match rng.u32(0..if depth == 0 { 5 } else { 11 }) {
        0..=2 => {
            // Most accesses are near the iteration's own row, so that many loops are independent.
            let row = [Term::Index(0), Term::Constant([0, 1, 16, 64, 64, 64][rng.usize(..6)])];
            let parts = [Term::Binary(BinaryOp::Mul, Box::new(row)), term(rng, loops, 2)];
            Step::Access {
                is_store: rng.bool(),
                index: Term::Binary(BinaryOp::Add, Box::new(parts)),
            }
        }
        3 | 4
            if let Some(variable) =
                Some(rng.usize(..VARIABLES)).filter(|it| Some(*it) != frozen) =>
        {
            let stepped = [Term::Variable(variable), Term::Constant(rng.i64(-1..3))];
            let stepped = Term::Binary(BinaryOp::Add, Box::new(stepped));
            Step::Assign(variable, if rng.bool() { stepped } else { term(rng, loops, 2) })
        }
        5 | 6 => Step::If(
            test(rng, loops),
            steps(rng, loops, depth - 1, frozen),
            steps(rng, loops, 0, frozen),
        ),
        7 | 8 => Step::For(
            [small(rng, loops), small(rng, loops)],
            rng.u32(1..5).min(rng.u32(1..5)),
            steps(rng, loops + 1, depth - 1, frozen),
        ),
        9 if frozen.is_none() => {
            let (variable, limit) = (rng.usize(..VARIABLES), small(rng, loops));
            let body = steps(rng, loops, depth - 1, Some(variable));
            Step::While { variable, limit, factor: rng.i64(1..3), addend: rng.i64(1..4), body }
        }
        _ => Step::Continue(test(rng, loops)),
    };
    (0..rng.u32(1..4)).map(|_| step(rng)).collect()
}

struct Emitter {
    builder: Builder,
    base: Value,
    variables: Vec<Local>,
    indices: Vec<Value>,
    labels: Vec<hotloop_ir::Label>,
}

impl Emitter {
    fn term(&mut self, term: &Term) -> Value {
        match term {
            Term::Constant(value) => self.builder.index(*value),
            Term::Index(depth) => self.indices[*depth],
            Term::Variable(number) => self.builder.get(self.variables[*number]),
            Term::Binary(op, sides) => {
                let [a, b] = sides.each_ref().map(|it| self.term(it));
                self.builder.binary(*op, a, b)
            }
            Term::Select(test, sides) => {
                let (condition, [a, b]) =
                    (self.test(test), sides.each_ref().map(|it| self.term(it)));
                self.builder.select(condition, a, b)
            }
            Term::Through(scalar, inner) => {
                let inner = self.term(inner);
                let mut value = self.builder.convert(inner, *scalar);
                if scalar.is_float() {
                    let scale = self.builder.float(*scalar, 0.7);
                    value = self.builder.mul(value, scale);
                }
                self.builder.convert(value, Scalar::I64)
            }
        }
    }

    fn test(&mut self, Test(op, scalar, sides): &Test) -> Value {
        let [a, b] = sides.each_ref().map(|it| self.term(it));
        let [a, b] = [a, b].map(|it| self.builder.convert(it, *scalar));
        self.builder.compare(*op, a, b)
    }

    fn block(&mut self, steps: &[Step]) -> Vec<Stmt> {
        self.builder.open();
        steps.iter().for_each(|step| self.step(step));
        self.builder.close()
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Access { is_store, index } => {
                let index = self.term(index);
                let address = self.builder.offset(self.base, index);
                let value = self.builder.convert(self.indices[0], Scalar::U8);
                if *is_store {
                    self.builder.store(address, value)
                } else {
                    _ = self.builder.load(Scalar::U8, address)
                }
            }
            Step::Assign(variable, term) => {
                let value = self.term(term);
                self.builder.set(self.variables[*variable], value);
            }
            Step::If(test, then, otherwise) => {
                let (condition, then, otherwise) =
                    (self.test(test), self.block(then), self.block(otherwise));
                self.builder.push(Stmt::If { condition, then, otherwise });
            }
            Step::Continue(test) => {
                let (condition, label) = (self.test(test), self.labels[self.labels.len() - 1]);
                self.builder.when(condition, |builder| builder.push(Stmt::Continue(label)));
            }
            Step::For(ends, step, body) => {
                let [start, end] = ends.each_ref().map(|it| self.term(it));
                let (label, index) =
                    (self.builder.label(), self.builder.function.new_value(Scalar::I64));
                self.indices.push(index);
                self.labels.push(label);
                let body = self.block(body);
                let _ = (self.indices.pop(), self.labels.pop());
                self.builder.push(Stmt::For(For {
                    label,
                    index,
                    start,
                    end,
                    step: *step,
                    schedule: Schedule::Serial,
                    body,
                }));
            }
            Step::While { variable, limit, factor, addend, body } => {
                let (label, limit, local) =
                    (self.builder.label(), self.term(limit), self.variables[*variable]);
                let first = self.builder.get(local);
                let first = self.builder.binary_with(BinaryOp::And, first, 7);
                self.builder.set(local, first);
                self.labels.push(label);
                self.builder.open();
                let value = self.builder.get(local);
                let is_done = self.builder.ge(value, limit);
                self.builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
                let next = self.builder.binary_with(BinaryOp::Mul, value, *factor);
                let next = self.builder.binary_with(BinaryOp::Add, next, *addend);
                self.builder.set(local, next);
                body.iter().for_each(|step| self.step(step));
                let body = self.builder.close();
                self.labels.pop();
                self.builder.push(Stmt::Loop { label, body });
            }
        }
    }
}

/// The stages that the inspector finds for `count` iterations.
fn stages(body: &[Step], count: i64) -> Vec<i64> {
    let mut builder = Builder::new("main");
    let (base, start, end) =
        (builder.parameter(Scalar::Ptr), builder.index(0), builder.index(count));
    let (label, index) = (builder.label(), builder.function.new_value(Scalar::I64));
    builder.open();
    let variables = (0..VARIABLES).map(|_| builder.var(start)).collect();
    let mut emitter =
        Emitter { builder, base, variables, indices: vec![index], labels: vec![label] };
    body.iter().for_each(|step| emitter.step(step));
    let body = emitter.builder.close();
    let counted = For { label, index, start, end, step: 1, schedule: Schedule::Parallel, body };
    emitter.builder.push(Stmt::For(counted.clone()));
    let Some(slice) = Slice::of(&Module::default(), &emitter.builder.finish(), &counted) else {
        return vec![count];
    };
    assert_eq!(slice.inputs, [Input::Value(base)]);
    let inspector = Inspector::new(slice.module.to_string().parse().unwrap());
    inspector.plan(&[BASE], 0..count, 100_000, &mut |_, _| None).stages
}

/// One iteration, on plain numbers.
struct Iteration {
    variables: [i64; VARIABLES],
    indices: Vec<i64>,
    accesses: Vec<(i64, bool)>,
}

impl Iteration {
    fn term(&self, term: &Term) -> i64 {
        match term {
            Term::Constant(value) => *value,
            Term::Index(depth) => self.indices[*depth],
            Term::Variable(number) => self.variables[*number],
            Term::Binary(op, sides) => evaluate::binary(
                *op,
                Scalar::I64,
                self.term(&sides[0]) as u64,
                self.term(&sides[1]) as u64,
            ) as i64,
            Term::Select(test, sides) => self.term(&sides[usize::from(!self.test(test))]),
            Term::Through(Scalar::I8, inner) => (self.term(inner) as i8).into(),
            Term::Through(Scalar::U8, inner) => (self.term(inner) as u8).into(),
            Term::Through(_, inner) => (self.term(inner) as f64 * 0.7) as i64,
        }
    }

    fn test(&self, Test(op, scalar, [a, b]): &Test) -> bool {
        evaluate::compare(*op, *scalar, self.term(a) as u64, self.term(b) as u64)
    }

    /// Returns whether control reaches the end.
    fn run(&mut self, steps: &[Step]) -> bool {
        steps.iter().all(|step| {
            match step {
                Step::Access { is_store, index } => {
                    self.accesses.push((self.term(index), *is_store))
                }
                Step::Assign(variable, term) => self.variables[*variable] = self.term(term),
                Step::If(test, then, otherwise) => {
                    return self.run(if self.test(test) { then } else { otherwise });
                }
                Step::Continue(test) => return !self.test(test),
                Step::For([start, end], step, body) => {
                    for index in (self.term(start)..self.term(end)).step_by(*step as usize) {
                        self.indices.push(index);
                        self.run(body);
                        self.indices.pop();
                    }
                }
                Step::While { variable, limit, factor, addend, body } => {
                    let limit = self.term(limit);
                    self.variables[*variable] &= 7;
                    while self.variables[*variable] < limit {
                        self.variables[*variable] = self.variables[*variable] * factor + addend;
                        self.run(body);
                    }
                }
            }
            true
        })
    }
}

fn has_race(body: &[Step], iterations: std::ops::Range<i64>) -> bool {
    // For each element, whether an earlier iteration has stored to it.
    let mut touched: HashMap<i64, bool> = HashMap::new();
    iterations.into_iter().any(|number| {
        let mut iteration =
            Iteration { variables: [0; VARIABLES], indices: vec![number], accesses: Vec::new() };
        iteration.run(body);
        let meets =
            |(index, is_store): &(i64, bool)| touched.get(index).is_some_and(|it| *it || *is_store);
        let races = iteration.accesses.iter().any(meets);
        iteration
            .accesses
            .iter()
            .for_each(|(index, is_store)| *touched.entry(*index).or_default() |= is_store);
        races
    })
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(default)
}

#[test]
fn no_stage_has_a_race_and_few_independent_loops_run_in_order() {
    let first = setting("HOTLOOP_TEST_FIRST_SEED", 0);
    let (mut independent, mut proved) = (0, 0);
    for seed in first..first + setting("HOTLOOP_TEST_SEEDS", 400) {
        let rng = &mut Rng::with_seed(seed);
        let (body, count) = (steps(rng, 1, 2, None), [5, 12, 16, 70][rng.usize(..4)]);
        let ends = stages(&body, count);
        for (start, end) in [0].iter().chain(&ends).zip(&ends) {
            assert!(!has_race(&body, *start..*end), "seed {seed}: {ends:?}");
        }
        independent += u32::from(!has_race(&body, 0..count));
        proved += u32::from(ends == [count]);
    }
    assert!(proved * 100 >= independent * 95, "{proved} of {independent}");
    println!("{proved} of {independent} independent loops were proved");
}
