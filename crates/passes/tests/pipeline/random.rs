//! Seeded random loop bodies, heavy on control flow, through every stage.

use fastrand::Rng;
use hotloop_ir::{
    AtomicOp, BinaryOp, Builder, CompareOp, ErrorKind, Expr, For, Label, Local, Module, Scalar,
    Schedule, Site, SiteId, Stmt, Value,
};

use crate::harness::{Events, Machine, seeds, stages};

/// Each element owns this many consecutive inputs and outputs, less a random few.
const MAX_STEP: i64 = 5;

struct Generator {
    rng: Rng,
    builder: Builder,
    index: Value,
    /// The input, the output, and one counter for atomics.
    arrays: [Value; 3],
    step: i64,
    uniform: Value,
    locals: Vec<Local>,
    exits: Vec<Stmt>,
    may_fail: bool,
}

impl Generator {
    fn address(&mut self, array: usize) -> Value {
        // Through 32 bits, the address is no longer evidently linear.
        let narrow = self
            .builder
            .convert(self.index, if self.rng.bool() { Scalar::I32 } else { Scalar::I64 });
        let index = self.builder.convert(narrow, Scalar::I64);
        let bytes = self.builder.binary_with(BinaryOp::Mul, index, 4 * self.step);
        let first = self.builder.offset(self.arrays[array], bytes);
        self.builder.offset_by(first, 4 * self.rng.i64(0..self.step))
    }

    fn value(&mut self, depth: u32) -> Value {
        match self.rng.u32(if depth == 0 { 0..7 } else { 0..14 }) {
            0 => self.builder.int(Scalar::I32, self.rng.i64(-1..4)),
            1 => self.uniform,
            2 => self.builder.convert(self.index, Scalar::I32),
            3 => {
                let address = self.address(0);
                self.builder.load(Scalar::I32, address)
            }
            4..7 => self.builder.get(self.rng.choice(self.locals.clone()).unwrap()),
            7 => {
                let (condition, a, b) = (self.condition(), self.value(0), self.value(0));
                self.builder.select(condition, a, b)
            }
            8 => {
                let mut value = self.value(depth - 1);
                for _ in 0..2 {
                    value = self
                        .builder
                        .convert(value, self.rng.choice(Scalar::ALL[..11].to_vec()).unwrap());
                }
                self.builder.convert(value, Scalar::I32)
            }
            _ => {
                let op = self.rng.choice(
                    BinaryOp::ALL.iter().filter(|op| op.accepts(Scalar::I32)).collect::<Vec<_>>(),
                );
                let (a, b) = (self.value(depth - 1), self.value(depth - 1));
                self.builder.binary(*op.unwrap(), a, b)
            }
        }
    }

    fn condition(&mut self) -> Value {
        let (a, b) = (self.value(0), self.value(0));
        self.builder.compare(*self.rng.choice(CompareOp::ALL).unwrap(), a, b)
    }

    fn block(&mut self, depth: u32, exits: &[Stmt]) -> Vec<Stmt> {
        let before = (self.locals.len(), self.exits.len());
        self.exits.extend_from_slice(exits);
        self.builder.open();
        (0..self.rng.u32(0..5)).for_each(|_| self.statement(depth));
        if self.rng.u32(0..4) == 0 {
            self.builder.push(self.rng.choice(self.exits.clone()).unwrap());
        }
        self.locals.truncate(before.0);
        self.exits.truncate(before.1);
        self.builder.close()
    }

    fn statement(&mut self, depth: u32) {
        let (value, label) = (self.value(2), self.builder.label());
        match self.rng.u32(if depth == 0 { 0..6 } else { 0..13 }) {
            0 => self.locals.push(self.builder.var(value)),
            1..4 => self.builder.set(self.rng.choice(self.locals.clone()).unwrap(), value),
            4 => {
                let address = self.address(1);
                self.builder.store(address, value);
            }
            5 if self.may_fail => {
                let rare = if self.rng.bool() {
                    self.builder.compare_with(CompareOp::Eq, value, 7)
                } else {
                    let scaled =
                        self.builder.binary_with(BinaryOp::Mul, self.index, self.rng.i64(-1..3));
                    let moved =
                        self.builder.binary_with(BinaryOp::Add, scaled, self.rng.i64(-1..50));
                    let unsigned = self.builder.convert(moved, Scalar::U64);
                    self.builder.compare_with(CompareOp::Ge, unsigned, self.rng.i64(40..200))
                };
                let values = vec![self.index, self.builder.index(self.rng.i64(..))];
                self.builder.when(rare, |b| b.push(Stmt::Fail { site: SiteId::new(0), values }));
            }
            5 => {
                let (result, address) =
                    (self.builder.function.new_value(Scalar::I32), self.arrays[2]);
                self.builder.push(Stmt::Atomic {
                    result,
                    op: AtomicOp::Add,
                    address,
                    operands: vec![value],
                });
            }
            6..10 => {
                let condition = self.condition();
                let (then, otherwise) = (self.block(depth - 1, &[]), self.block(depth - 1, &[]));
                self.builder.push(Stmt::If { condition, then, otherwise });
            }
            10 => {
                let body = self.block(depth - 1, &[Stmt::Break(label)]);
                self.builder.push(Stmt::Block { label, body });
            }
            11 if self.may_fail => {
                let (body, handler) = (self.block(depth - 1, &[]), self.block(depth - 1, &[]));
                self.builder.push(Stmt::Try { body, handler });
            }
            _ => self.inner_loop(depth, label, value),
        }
    }

    fn inner_loop(&mut self, depth: u32, label: Label, bound: Value) {
        let bound = self.builder.binary_with(BinaryOp::And, bound, 3);
        let (start, end) = (self.builder.index(0), self.builder.convert(bound, Scalar::I64));
        let body = self.block(depth - 1, &[Stmt::Break(label), Stmt::Continue(label)]);
        let index = self.builder.function.new_value(Scalar::I64);
        self.builder.push(Stmt::For(For {
            label,
            index,
            start,
            end,
            step: 1,
            schedule: Schedule::Serial,
            body,
        }));
    }
}

fn program(seed: u64) -> Module {
    let (mut rng, mut builder) = (Rng::with_seed(seed), Builder::new("main"));
    let arrays = [Scalar::Ptr; 3].map(|scalar| builder.parameter(scalar));
    let (end, uniform) = (builder.parameter(Scalar::I64), builder.parameter(Scalar::I32));
    let (start, label, index) =
        (builder.index(0), builder.label(), builder.function.new_value(Scalar::I64));
    builder.open();
    let locals = (0..3).map(|_| builder.var(uniform)).collect();
    let (step, may_fail, exits) =
        (rng.i64(1..=MAX_STEP), rng.u32(0..3) == 0, vec![Stmt::Continue(label)]);
    let mut generator =
        Generator { rng, builder, index, arrays, step, uniform, locals, exits, may_fail };
    (0..5).for_each(|_| generator.statement(3));
    let (first, second) = (generator.value(2), generator.value(2));
    let address = generator.address(1);
    let mut builder = generator.builder;
    let bytes = builder.binary_with(BinaryOp::Mul, index, 4 * step);
    let pair = builder.offset(arrays[1], bytes);
    let four = builder.index(if step > 1 { 4 } else { 0 });
    let next = builder.emit(Scalar::Ptr, Expr::Offset(pair, four));
    builder.store(if step == 2 { pair } else { address }, first);
    builder.store(next, second);
    let body = builder.close();
    builder.push(Stmt::For(For {
        label,
        index,
        start,
        end,
        step: 1,
        schedule: Schedule::Independent,
        body,
    }));
    let mut module = Module::default();
    module.add_site(Site { kind: ErrorKind::Value, message: "seven".into(), span: None });
    module.add_function(builder.finish());
    module
}

#[test]
fn random_programs_do_the_same_at_every_stage() {
    for seed in seeds(250) {
        let mut rng = Rng::with_seed(!seed);
        let count = rng.choice([1, 3, 8, 15, 17, 33, 64, 67]).unwrap();
        let input: Vec<_> = (0..count * MAX_STEP).map(|_| rng.i32(-2..6)).collect();
        let uniform = rng.u64(0..4);
        let outcome = |module: &Module| {
            let events = Events::default();
            let mut machine = Machine::new(module, &events);
            let arrays = [&input[..], &input[..], &[0]].map(|contents| machine.array(contents));
            let ran = machine.run(&[arrays[0], arrays[1], arrays[2], count as u64, uniform]);
            ran.map(|_| (machine.read(arrays[1], input.len()), machine.read(arrays[2], 1)))
        };
        let stages = stages(&program(seed));
        let expected = outcome(&stages[0]);
        for stage in &stages[1..] {
            assert_eq!(outcome(stage), expected, "seed {seed}\n{}\n{stage}", stages[0]);
        }
    }
}
