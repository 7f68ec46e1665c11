//! Random bodies of a kernel's loop, heavy on control flow, through every stage.
//!
//! A program is generated as a tree, which proptest can shrink, and then built as IR. Every tree
//! gives a valid program. Each choice lists its simplest alternative first, which is the direction
//! in which proptest shrinks.

use hotloop_ir::{
    AtomicOp, BinaryOp, Block, Builder, CompareOp, ErrorKind, Expr, For, Label, Local, Module,
    Scalar, Schedule, Site, SiteId, Stmt, Value,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::{Events, Machine, stages};
use crate::property::{agree, check_each_seed, index, pick};

/// The most consecutive inputs and outputs that one element owns.
const MAX_STEP: i64 = 5;

#[derive(Clone, Debug)]
struct Case {
    body: Vec<Statement>,
    /// What each element stores as it ends: the first at `first_address`, and the second beside it.
    results: [Expression; 2],
    first_address: Address,
    /// How many inputs and outputs each element owns.
    step: i64,
    /// Whether [`Statement::Effect`] is a check or an atomic. After a failure, other elements may or
    /// may not have run, so a program cannot have both.
    may_fail: bool,
    count: i64,
    uniform: u64,
    input_seed: u64,
}

#[derive(Clone, Debug)]
enum Statement {
    Set(u8, Expression),
    Declare(Expression),
    Store(Address, Expression),
    Effect(Expression, Check),
    If(Condition, Body, Body),
    Block(Body),
    Try(Body, Body),
    Loop(Expression, Body),
}

/// Statements, and then perhaps one of the exits that are in scope.
#[derive(Clone, Debug)]
struct Body(Vec<Statement>, Option<u8>);

/// When an element fails.
#[derive(Clone, Debug)]
enum Check {
    ValueIsSeven,
    /// Unless `scale * index + offset` is in `0..length`.
    Bounds {
        scale: i64,
        offset: i64,
        length: i64,
    },
}

#[derive(Clone, Debug)]
enum Expression {
    Operand(Operand),
    Select(Condition, Operand, Operand),
    /// Converted to each of these types in turn, and back.
    Convert(Box<Self>, [Scalar; 2]),
    Binary(BinaryOp, Box<[Self; 2]>),
}

#[derive(Clone, Debug)]
struct Condition(CompareOp, Operand, Operand);

#[derive(Clone, Debug)]
enum Operand {
    Constant(i64),
    Uniform,
    Index,
    Local(u8),
    Load(Address),
}

#[derive(Clone, Copy, Debug)]
struct Address {
    /// Which of the element's own items it is.
    item: i64,
    /// Whether the index goes through 32 bits, after which it is not evidently linear.
    is_narrowed: bool,
}

fn address() -> impl Strategy<Value = Address> {
    (0..MAX_STEP, any::<bool>()).prop_map(|(item, is_narrowed)| Address { item, is_narrowed })
}

fn operand() -> impl Strategy<Value = Operand> {
    prop_oneof![
        1 => Just(Operand::Uniform),
        1 => (-1..4i64).prop_map(Operand::Constant),
        1 => Just(Operand::Index),
        3 => index().prop_map(Operand::Local),
        1 => address().prop_map(Operand::Load),
    ]
}

fn condition() -> impl Strategy<Value = Condition> {
    (select(CompareOp::ALL), operand(), operand()).prop_map(|(op, a, b)| Condition(op, a, b))
}

fn expression(depth: u32) -> BoxedStrategy<Expression> {
    let leaf = operand().prop_map(Expression::Operand);
    if depth == 0 {
        return leaf.boxed();
    }
    let (inner, scalar) = (expression(depth - 1), select(&Scalar::ALL[..11]));
    let ops = Vec::from_iter(BinaryOp::ALL.iter().copied().filter(|op| op.accepts(Scalar::I32)));
    prop_oneof![
        7 => leaf,
        1 => (condition(), operand(), operand()).prop_map(|(c, a, b)| Expression::Select(c, a, b)),
        1 => (inner.clone(), [scalar.clone(), scalar])
            .prop_map(|(a, types)| Expression::Convert(a.into(), types)),
        5 => (select(ops), [inner.clone(), inner])
            .prop_map(|(op, pair)| Expression::Binary(op, pair.into())),
    ]
    .boxed()
}

fn statement(depth: u32) -> BoxedStrategy<Statement> {
    let value = expression(2);
    let bounds = (-1..3i64, -1..50i64, 40..200i64)
        .prop_map(|(scale, offset, length)| Check::Bounds { scale, offset, length });
    let check = prop_oneof![Just(Check::ValueIsSeven), bounds];
    let simple = prop_oneof![
        3 => (index(), value.clone()).prop_map(|(local, a)| Statement::Set(local, a)),
        1 => value.clone().prop_map(Statement::Declare),
        1 => (address(), value.clone()).prop_map(|(to, a)| Statement::Store(to, a)),
        1 => (value.clone(), check).prop_map(|(a, check)| Statement::Effect(a, check)),
    ];
    if depth == 0 {
        return simple.boxed();
    }
    let body = (vec(statement(depth - 1), 0..5), option::weighted(0.25, index()))
        .prop_map(|(statements, exit)| Body(statements, exit));
    prop_oneof![
        12 => simple,
        2 => body.clone().prop_map(Statement::Block),
        8 => (condition(), body.clone(), body.clone()).prop_map(|(c, a, b)| Statement::If(c, a, b)),
        1 => (body.clone(), body.clone()).prop_map(|(a, b)| Statement::Try(a, b)),
        3 => (value, body).prop_map(|(bound, body)| Statement::Loop(bound, body)),
    ]
    .boxed()
}

fn case() -> impl Strategy<Value = Case> {
    let program = (vec(statement(3), 0..10), [expression(2), expression(2)], address());
    let mode = (1..=MAX_STEP, proptest::bool::weighted(0.33));
    let input = (select(&[1, 3, 8, 15, 17, 33, 64, 67][..]), 0..4u64, any::<u64>().no_shrink());
    (program, mode, input).prop_map(
        |((body, results, first_address), (step, may_fail), (count, uniform, input_seed))| Case {
            body,
            results,
            first_address,
            step,
            may_fail,
            count,
            uniform,
            input_seed,
        },
    )
}

/// Builds the IR of a case.
struct Emitter<'a> {
    case: &'a Case,
    builder: Builder,
    index: Value,
    input: Value,
    output: Value,
    /// What atomics add to.
    counter: Value,
    uniform: Value,
    /// The locals and the exits that are in scope.
    locals: Vec<Local>,
    exits: Vec<Stmt>,
}

impl Emitter<'_> {
    fn address(&mut self, array: Value, Address { item, is_narrowed }: Address) -> Value {
        let (b, step) = (&mut self.builder, self.case.step);
        let narrow = b.convert(self.index, if is_narrowed { Scalar::I32 } else { Scalar::I64 });
        let index = b.convert(narrow, Scalar::I64);
        let bytes = b.binary_with(BinaryOp::Mul, index, 4 * step);
        let first = b.offset(array, bytes);
        b.offset_by(first, 4 * (item % step))
    }

    fn operand(&mut self, operand: &Operand) -> Value {
        match *operand {
            Operand::Constant(number) => self.builder.int(Scalar::I32, number),
            Operand::Uniform => self.uniform,
            Operand::Index => self.builder.convert(self.index, Scalar::I32),
            Operand::Local(local) => self.builder.get(pick(&self.locals, local)),
            Operand::Load(address) => {
                let address = self.address(self.input, address);
                self.builder.load(Scalar::I32, address)
            }
        }
    }

    fn condition(&mut self, Condition(op, a, b): &Condition) -> Value {
        let (a, b) = (self.operand(a), self.operand(b));
        self.builder.compare(*op, a, b)
    }

    fn value(&mut self, expression: &Expression) -> Value {
        match expression {
            Expression::Operand(operand) => self.operand(operand),
            Expression::Select(condition, a, b) => {
                let (condition, a, b) =
                    (self.condition(condition), self.operand(a), self.operand(b));
                self.builder.select(condition, a, b)
            }
            Expression::Convert(a, [first, second]) => [*first, *second, Scalar::I32]
                .into_iter()
                .fold(self.value(a), |value, to| self.builder.convert(value, to)),
            Expression::Binary(op, pair) => {
                let [a, b] = pair.each_ref().map(|operand| self.value(operand));
                self.builder.binary(*op, a, b)
            }
        }
    }

    fn block(&mut self, Body(statements, exit): &Body, own_exits: &[Stmt]) -> Block {
        let before = (self.locals.len(), self.exits.len());
        self.exits.extend_from_slice(own_exits);
        self.builder.open();
        statements.iter().for_each(|statement| self.statement(statement));
        self.builder.extend(Vec::from_iter(exit.map(|exit| pick(&self.exits, exit))));
        self.locals.truncate(before.0);
        self.exits.truncate(before.1);
        self.builder.close()
    }

    fn statement(&mut self, statement: &Statement) {
        let label = self.builder.label();
        let stmt = match statement {
            Statement::Set(local, value) => {
                Stmt::Set(pick(&self.locals, *local), self.value(value))
            }
            Statement::Declare(value) => {
                let value = self.value(value);
                return self.locals.push(self.builder.var(value));
            }
            Statement::Store(address, value) => {
                let (value, address) = (self.value(value), self.address(self.output, *address));
                Stmt::Store { address, value, mask: None, origin: Default::default() }
            }
            Statement::Effect(value, check) if self.case.may_fail => self.check(value, check),
            Statement::Effect(value, _) => Stmt::Atomic {
                result: self.builder.function.new_value(Scalar::I32),
                op: AtomicOp::Add,
                address: self.counter,
                operands: vec![self.value(value)],
            },
            Statement::If(condition, then, otherwise) => Stmt::If {
                condition: self.condition(condition),
                then: self.block(then, &[]),
                otherwise: self.block(otherwise, &[]),
            },
            Statement::Block(body) => {
                Stmt::Block { label, body: self.block(body, &[Stmt::Break(label)]) }
            }
            Statement::Try(body, handler) => {
                Stmt::Try { body: self.block(body, &[]), handler: self.block(handler, &[]) }
            }
            Statement::Loop(bound, body) => self.inner_loop(label, bound, body),
        };
        self.builder.push(stmt);
    }

    fn check(&mut self, value: &Expression, check: &Check) -> Stmt {
        let (value, b) = (self.value(value), &mut self.builder);
        let condition = match *check {
            Check::ValueIsSeven => b.compare_with(CompareOp::Eq, value, 7),
            Check::Bounds { scale, offset, length } => {
                let scaled = b.binary_with(BinaryOp::Mul, self.index, scale);
                let moved = b.binary_with(BinaryOp::Add, scaled, offset);
                let unsigned = b.convert(moved, Scalar::U64);
                b.compare_with(CompareOp::Ge, unsigned, length)
            }
        };
        // The second value tells the checks apart.
        let values = vec![self.index, b.index(condition.index() as i64)];
        let then = vec![Stmt::Fail { site: SiteId::new(0), values }];
        Stmt::If { condition, then, otherwise: Vec::new() }
    }

    fn inner_loop(&mut self, label: Label, bound: &Expression, body: &Body) -> Stmt {
        let bound = self.value(bound);
        let bound = self.builder.binary_with(BinaryOp::And, bound, 3);
        let (start, end) = (self.builder.index(0), self.builder.convert(bound, Scalar::I64));
        let body = self.block(body, &[Stmt::Break(label), Stmt::Continue(label)]);
        let index = self.builder.function.new_value(Scalar::I64);
        Stmt::For(For { label, index, start, end, step: 1, schedule: Schedule::Serial, body })
    }

    /// With a step of two, these are the adjacent stores that a complex result makes.
    fn store_results(&mut self) {
        let Case { results, first_address, step, .. } = self.case;
        let [first, second] = results.each_ref().map(|result| self.value(result));
        let (address, b) = (self.address(self.output, *first_address), &mut self.builder);
        let bytes = b.binary_with(BinaryOp::Mul, self.index, 4 * step);
        let pair = b.offset(self.output, bytes);
        let four = b.index(if *step > 1 { 4 } else { 0 });
        let next = b.emit(Scalar::Ptr, Expr::Offset(pair, four));
        b.store(if *step == 2 { pair } else { address }, first);
        b.store(next, second);
    }
}

/// Takes `(input, output, counter, count, uniform)`.
fn program(case: &Case) -> Module {
    let mut builder = Builder::new("main");
    let [input, output, counter] = [Scalar::Ptr; 3].map(|scalar| builder.parameter(scalar));
    let (end, uniform) = (builder.parameter(Scalar::I64), builder.parameter(Scalar::I32));
    let (start, label, index) =
        (builder.index(0), builder.label(), builder.function.new_value(Scalar::I64));
    builder.open();
    let locals = (0..3).map(|_| builder.var(uniform)).collect();
    let exits = vec![Stmt::Continue(label)];
    let mut emitter =
        Emitter { case, builder, index, input, output, counter, uniform, locals, exits };
    case.body.iter().for_each(|statement| emitter.statement(statement));
    emitter.store_results();
    let mut builder = emitter.builder;
    let (body, schedule) = (builder.close(), Schedule::Independent);
    builder.push(Stmt::For(For { label, index, start, end, step: 1, schedule, body }));
    let mut module = Module::default();
    module.add_site(Site { kind: ErrorKind::Value, message: "a check".into(), span: None });
    module.add_function(builder.finish());
    module
}

#[test]
fn random_programs_do_the_same_at_every_stage() {
    check_each_seed(250, case(), |case| {
        let mut rng = fastrand::Rng::with_seed(case.input_seed);
        let input = Vec::from_iter((0..case.count * case.step).map(|_| rng.i32(-2..6)));
        let written = program(&case);
        agree(&written, &stages(&written), |module| {
            let events = Events::default();
            let mut machine = Machine::new(module, &events);
            let [from, to, counter] = [&input[..], &input, &[0]].map(|items| machine.array(items));
            let ran = machine.try_run(&[from, to, counter, case.count as u64, case.uniform])?;
            Ok(ran.map(|_| (machine.read(to, input.len()), machine.read(counter, 1))))
        })
    });
}
