//! Turns code that yields into code that goes on from where it last yielded.
//!
//! The IR has no `goto`, so the code *rewinds*: it enters the same loops and branches again, and
//! skips every statement until it meets the yield whose number is its state. This works on IR, since
//! only there are loop counters and temporaries explicit.
//!
//! ```text
//! n = size                         if state == 0 { n = size;  frame.n = n;  i = 0 }
//! for i in 0, n {                  loop {
//!   x = i * i                        if state == 0 { if i >= frame.n { break };  x = i * i;  ... }
//!   yield                  =>        if state == 0 { state = 1;  break suspended }
//!   work                             state = 0
//! }                                  work
//!                                  }
//! ```
//!
//! A *run* is a sequence of statements with no yield in it. A value that another run reads is stored
//! in the frame when it is computed. A local that several runs use is left to the caller, which
//! loads it on entry and saves it on suspension, so that inner loops keep it in a register.
//!
//! No yield may lie in the handler of a `Try` or the cleanup of a `Finally`, and no `Slot` may be
//! used on both sides of one.

use std::collections::{HashMap, HashSet};

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{BinaryOp, Block, Builder, CompareOp, Expr, For, Label, Local, Stmt, Value};

/// The yields of code that is being emitted. Each is marked by an empty block.
#[derive(Default)]
pub struct Yields(HashSet<Label>);

impl Yields {
    pub fn mark(&mut self, builder: &mut Builder) {
        let label = builder.label();
        self.0.insert(label);
        builder.push(Stmt::Block { label, body: Vec::new() });
    }

    pub fn are_in(&self, block: &[Stmt]) -> bool {
        any(block, &mut |statement| statement.label().is_some_and(|label| self.0.contains(&label)))
    }
}

/// What the function around the code provides.
pub struct Resumption<'a> {
    /// The address of memory that lasts from one call to the next.
    pub frame: Value,
    /// An `i64`: on entry the yield to go on from, or zero to start. Yields count from 1, in the
    /// order of the text.
    pub state: Local,
    /// A yield leaves this block, with its number in `state`.
    pub suspended: Label,
    /// Gives the offset of a further word of the frame.
    pub new_word: &'a mut dyn FnMut() -> i64,
}

pub struct StateMachine {
    pub body: Block,
    /// The locals that last from one call to the next. `body` does not declare them.
    pub saved: Vec<Local>,
}

impl StateMachine {
    /// Values and locals that `body` does not define must be in scope on every call.
    pub fn new(builder: &mut Builder, body: Block, yields: &Yields, around: Resumption) -> Self {
        let (mut states, mut origins) = (HashMap::new(), HashMap::new());
        walk(&body, &mut |statement| {
            if let Some(label) = statement.label().filter(|label| yields.0.contains(label)) {
                states.insert(label, states.len() as i64 + 1);
            }
            statement.definitions(|value| {
                let origin = match statement {
                    Stmt::Let(_, expr @ (Expr::Const(_) | Expr::Symbol(_))) => {
                        Origin::Constant(expr.clone())
                    }
                    _ => Origin::Computed(None),
                };
                origins.insert(*value, origin);
            });
        });
        let (used_later, saved) = Default::default();
        let mut rewriter = Rewriter { builder, around, states, origins, used_later, saved };
        Self { body: rewriter.block(body), saved: rewriter.saved }
    }
}

/// How a run gets a value that another defines.
enum Origin {
    /// It is computed again, so that passes can see it.
    Constant(Expr),
    /// From this offset in the frame, once some run has needed it.
    Computed(Option<i64>),
}

/// Takes the statements from last to first, and so meets every use before its definition.
struct Rewriter<'a, 'around> {
    builder: &'a mut Builder,
    around: Resumption<'around>,
    /// The number of each yield, by its label.
    states: HashMap<Label, i64>,
    origins: HashMap<Value, Origin>,
    /// The locals that the runs so far mention.
    used_later: HashSet<Local>,
    saved: Vec<Local>,
}

impl Rewriter<'_, '_> {
    /// The number of the last yield in `statement`, if it has any.
    fn last_yield(&self, statement: &Stmt) -> Option<i64> {
        let mut last = None;
        walk(std::slice::from_ref(statement), &mut |inner| {
            last = last.max(inner.label().and_then(|label| self.states.get(&label).copied()));
        });
        last
    }

    fn block(&mut self, block: Block) -> Block {
        self.builder.open();
        for statement in block {
            match (self.last_yield(&statement), statement) {
                (Some(_), Stmt::For(counted)) => as_open_loop(self.builder, counted),
                (_, other) => self.builder.push(other),
            }
        }
        let (mut rest, mut pieces) = (self.builder.close(), Vec::new());
        // Only what comes before some yield of this block is ever skipped.
        let mut may_be_skipped = false;
        while let Some(last) = rest.pop() {
            let state = self.last_yield(&last);
            let piece = if state.is_some() {
                self.yielding(last)
            } else {
                let before = rest.iter().rposition(|it| self.last_yield(it).is_some());
                let run = rest.drain(before.map_or(0, |at| at + 1)..).chain([last]).collect();
                self.run(run)
            };
            pieces.push(if may_be_skipped { self.up_to(state.unwrap_or(0), piece) } else { piece });
            may_be_skipped |= state.is_some();
        }
        pieces.into_iter().rev().flatten().collect()
    }

    /// Runs `then` unless the code is rewinding to a yield after the one with the number `last`.
    fn up_to(&mut self, last: i64, then: Block) -> Block {
        self.builder.block(|builder| {
            let state = builder.get(self.around.state);
            let condition = builder.compare_with(CompareOp::Le, state, last);
            builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
        })
    }

    /// A yield, or a statement with one inside. A branch finds its old condition in the frame.
    fn yielding(&mut self, mut statement: Stmt) -> Block {
        if let Some(&state) = statement.label().and_then(|label| self.states.get(&label)) {
            let mut leave = self.set_state(state);
            leave.push(Stmt::Break(self.around.suspended));
            return [self.up_to(0, leave), self.set_state(0)].concat();
        }
        for inner in statement.blocks_mut() {
            *inner = self.block(std::mem::take(inner));
        }
        self.builder.open();
        statement.operands_mut(|operand| *operand = self.reload(*operand));
        self.builder.push(statement);
        self.builder.close()
    }

    fn set_state(&mut self, state: i64) -> Block {
        self.builder.block(|builder| {
            let state = builder.index(state);
            builder.set(self.around.state, state);
        })
    }

    fn run(&mut self, mut run: Block) -> Block {
        for statement in &mut run {
            if let Stmt::Var(local, value) = *statement
                && self.used_later.contains(&local)
            {
                self.saved.push(local);
                *statement = Stmt::Set(local, value);
            }
        }
        let (mut names, mut wanted) = (HashMap::new(), Vec::new());
        self.builder.open();
        walk_mut(&mut run, &mut |statement| {
            self.used_later.extend(statement.local_mut().copied());
            statement.operands_mut(|operand| {
                *operand = *names.entry(*operand).or_insert_with(|| self.reload(*operand));
            });
            statement.definitions(|value| {
                names.insert(*value, *value);
                if let Some(Origin::Computed(Some(home))) = self.origins.get(value) {
                    wanted.push((*value, *home));
                }
            });
        });
        let exit = run.pop_if(|last| last.is_exit());
        self.builder.extend(run);
        for (value, home) in wanted {
            let address = self.builder.offset_by(self.around.frame, home);
            self.builder.store(address, value);
        }
        self.builder.extend(exit.into_iter().collect());
        self.builder.close()
    }

    /// Appends what gets a value that the run at hand does not define.
    fn reload(&mut self, value: Value) -> Value {
        let ty = self.builder.type_of(value);
        match self.origins.get_mut(&value) {
            None => value,
            Some(Origin::Constant(expr)) => self.builder.emit(ty, expr.clone()),
            Some(Origin::Computed(home)) => {
                let home = *home.get_or_insert_with(&mut self.around.new_word);
                let address = self.builder.offset_by(self.around.frame, home);
                self.builder.load(ty, address)
            }
        }
    }
}

/// Appends a counted loop as one whose counter is a local, which can be saved.
fn as_open_loop(builder: &mut Builder, counted: For) {
    let For { label, index, start, end, step, body, .. } = counted;
    let counter = builder.var(start);
    let body = builder.block(|builder| {
        builder.push(Stmt::Let(index, Expr::Get(counter)));
        let is_done = builder.ge(index, end);
        builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
        let next = builder.binary_with(BinaryOp::Add, index, step.into());
        builder.set(counter, next);
        builder.extend(body);
    });
    builder.push(Stmt::Loop { label, body });
}
