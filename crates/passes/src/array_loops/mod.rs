//! Gives lanes and threads to the loops whose independence the front end vouches for: those of array
//! statements, and those that the prelude marks.
//!
//! They need no guard and no dependence test. That keeps their code small, which matters because a
//! function may have a hundred of them. The nest of an array statement moves into a task, which equal
//! statements share.
//!
//! ```text
//! for i in 0..m elementwise {           if m * n is large { call hotloop_share(task, frame, m) }
//!   for j in 0..n elementwise {    =>   else { call task(frame, 0, m) }
//!     b[i, j] = f(a[i, j])
//!   }                                   func task(frame, first, end) {
//! }                                       for i in first..end { the row, in lanes }
//!                                       }
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | [`tidy`] | Puts a body in the form that makes the best vector code. |
//! | [`streams`] | Finds the arrays that an innermost loop walks, and their strides. |
//! | [`lanes`] | Rewrites such a loop as groups of lanes, whatever those strides turn out to be. |
//! | [`tasks`] | Cuts a nest into units, and moves it into a task. |

mod lanes;
mod streams;
mod tasks;
mod tidy;

use hotloop_ir::effects::Effects;
use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{Block, Builder, Expr, For, Function, Module, Schedule, Stmt, Target};

use crate::captures::{Captures, Constants};
use crate::control::leaves_early;
use crate::hoist;
use crate::loops::nests::Remark;
use crate::poll::fuel;
use crate::vectorise::Outcome;
use lanes::Budget;
use tasks::Tasks;

/// A row of up to this many elements is better unrolled, if its length is constant.
const MAX_UNROLLED: u64 = 16;
/// A function with more array statements than this gets smaller code for each.
const FEW_STATEMENTS: usize = 16;

fn is_elementwise(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(For { schedule: Schedule::Elementwise, .. }))
}

fn is_marked(stmt: &Stmt) -> bool {
    is_elementwise(stmt) || matches!(stmt, Stmt::For(For { schedule: Schedule::Shareable, .. }))
}

/// Makes serial the loops that turn out, once calls are inlined, to be unfit for their schedules.
/// Unless `is_wanted`, all are.
pub fn confirm(module: &mut Module, is_wanted: bool) {
    for number in 0..module.functions.len() {
        if !any(&module.functions[number].body, &mut |stmt| is_marked(stmt)) {
            continue;
        }
        let function = &module.functions[number];
        let (mut unfit, mut constants) = (Vec::new(), Constants::default());
        walk(&function.body, &mut |stmt| {
            constants.note(stmt);
            if let Stmt::Finally { cleanup, .. } = stmt {
                // A shared loop can be cancelled, and a cleanup must run to its end.
                let mut note = |it: &Stmt| unfit.extend(it.label().filter(|_| is_marked(it)));
                walk(cleanup, &mut note);
            }
            let Stmt::For(counted) = stmt else { return };
            let is_fit = match counted.schedule {
                Schedule::Elementwise => {
                    !has_effects(&counted.body) && !has_short_rows(function, &constants, counted)
                }
                // The order of the calls could show, as that of random numbers does.
                Schedule::Shareable => !Effects::of_block(module, &counted.body).has_state,
                _ => return,
            };
            if !(is_wanted && is_fit && is_self_contained(counted)) {
                unfit.push(counted.label);
            }
        });
        walk_mut(&mut module.functions[number].body, &mut |stmt| match stmt {
            Stmt::For(counted) if unfit.contains(&counted.label) => {
                counted.schedule = Schedule::Serial
            }
            _ => {}
        });
    }
}

/// Whether `block` does anything but compute, load and store.
fn has_effects(block: &[Stmt]) -> bool {
    use Stmt::{Block, Break, Continue, For, If, Let, Loop, Prefetch, Rare, Set, Store, Var};
    any(block, &mut |stmt| match stmt {
        Let(_, expr) => matches!(expr, Expr::Slot(_)),
        Var(..) | Set(..) | Store { .. } | Rare | Prefetch(_) => false,
        If { .. } | Block { .. } | Loop { .. } | For(_) | Break(_) | Continue(_) => false,
        _ => true,
    })
}

/// Whether an iteration sets only its own locals, and does not end the loop.
fn is_self_contained(counted: &For) -> bool {
    let outer = Captures::of(&counted.body, Some(counted.index));
    let sets_outer = |stmt: &Stmt| matches!(stmt, Stmt::Set(it, _) if outer.locals.contains(it));
    !leaves_early(counted)
        && outer.reductions.is_empty()
        && !any(&counted.body, &mut |stmt| sets_outer(stmt))
}

/// Whether this is a loop of a whole array statement. A part of one, or a loop that the prelude has
/// marked, is not reported to the user, and has no place in the source.
fn is_statement(function: &Function, counted: &For) -> bool {
    counted.schedule == Schedule::Elementwise && function.label_span(counted.label).is_some()
}

/// The loop directly inside this one, if both belong to one nest.
fn inner_level(counted: &For) -> Option<&For> {
    match counted.body.last() {
        Some(last @ Stmt::For(inner)) if is_elementwise(last) => Some(inner),
        _ => None,
    }
}

fn innermost(counted: &For) -> &For {
    inner_level(counted).map_or(counted, innermost)
}

fn has_short_rows(function: &Function, constants: &Constants, counted: &For) -> bool {
    let mut constants_inside = Constants::default();
    walk(&counted.body, &mut |stmt| constants_inside.note(stmt));
    let end = innermost(counted).end;
    let end = constants.get(end).or(constants_inside.get(end));
    is_statement(function, counted) && matches!(end, Some(Expr::Const(..=MAX_UNROLLED)))
}

/// Leaves the loops that it has handled with their schedule, so that later passes pass them by.
pub fn run(module: &mut Module, target: &Target, outcomes: &mut Vec<Outcome>) {
    let mut tasks = Tasks::default();
    for number in 0..module.functions.len() {
        if !any(&module.functions[number].body, &mut |stmt| is_marked(stmt)) {
            continue;
        }
        let mut function = std::mem::take(&mut module.functions[number]);
        remove_polls(&mut function.body);
        hoist::function(&mut function);
        let mut statements = 0;
        walk(&function.body, &mut |stmt| {
            statements += usize::from(
                matches!(stmt, Stmt::For(it) if is_statement(&function, it) && inner_level(it).is_none()),
            );
        });
        let budget = Budget { target, is_tight: statements > FEW_STATEMENTS };
        let (builder, body) = Builder::resume(function);
        let (constants, definitions) = Default::default();
        let tasks = &mut tasks;
        let mut rewriter =
            Rewriter { module, builder, constants, definitions, budget, tasks, outcomes };
        rewriter.block(body);
        module.functions[number] = rewriter.builder.finish();
    }
}

/// The runtime looks for Ctrl-C between the tasks of a statement. Any other elementwise loop is short.
fn remove_polls(block: &mut Block) {
    for position in 0..block.len() {
        // A long loop has been cut into strips, by a loop that leaves it last.
        let inner = match &block[position] {
            Stmt::Loop { body, .. } => body.last(),
            other => Some(other),
        };
        if let Some(whole) = inner
            .filter(|it| is_elementwise(it))
            .and_then(|_| fuel::joined(&block[..position], &block[position]))
        {
            block[position] = Stmt::For(whole);
        }
        let rewrite = if is_elementwise(&block[position]) { fuel::remove } else { remove_polls };
        block[position].blocks_mut().for_each(rewrite);
    }
}

struct Rewriter<'a> {
    module: &'a mut Module,
    builder: Builder,
    constants: Constants,
    definitions: streams::Definitions,
    budget: Budget<'a>,
    tasks: &'a mut Tasks,
    outcomes: &'a mut Vec<Outcome>,
}

impl Rewriter<'_> {
    fn note(&mut self, stmt: &Stmt) {
        self.constants.note(stmt);
        if let Stmt::Let(value, expr) = stmt {
            self.definitions.insert(*value, expr.clone());
        }
    }

    fn block(&mut self, block: Block) {
        for mut stmt in block {
            self.note(&stmt);
            if is_elementwise(&stmt) {
                walk(std::slice::from_ref(&stmt), &mut |inner| self.note(inner));
            } else {
                for inner in stmt.blocks_mut() {
                    self.builder.open();
                    self.block(std::mem::take(inner));
                    *inner = self.builder.close();
                }
            }
            match stmt {
                Stmt::For(counted) if counted.schedule == Schedule::Elementwise => {
                    self.elementwise(counted)
                }
                Stmt::For(counted) if counted.schedule == Schedule::Shareable => {
                    tasks::share_parts(self.module, &mut self.builder, &self.constants, &counted)
                }
                _ => self.builder.push(stmt),
            }
        }
    }

    fn elementwise(&mut self, mut counted: For) {
        tidy::run(&mut self.builder, &self.definitions, &mut counted.body);
        let Self { module, builder, constants, definitions, budget, tasks, outcomes } = self;
        if !is_statement(&builder.function, &counted) {
            return match builder.constant_of(counted.end) {
                Some(_) => {
                    builder.push(Stmt::For(For { schedule: Schedule::Independent, ..counted }))
                }
                None => lanes::Row::new(builder, definitions, &counted, *budget, true)
                    .emit(builder, (counted.start, counted.end)),
            };
        }
        let span = builder.function.label_span(counted.label);
        outcomes.push(Outcome::Nest(Remark::Shared, span));
        let is_nest = inner_level(&counted).is_some();
        let row = lanes::Row::new(builder, definitions, innermost(&counted), *budget, is_nest);
        let mut call = |builder: &mut Builder| {
            tasks.share_statement(module, builder, &*constants, &counted, &row, *budget)
        };
        match row.shortest_in_lanes().filter(|_| !is_nest && !budget.is_tight) {
            // A call would take longer than so few elements do.
            Some(shortest) => {
                let count = builder.sub(counted.end, counted.start);
                let condition = builder.compare_with(hotloop_ir::CompareOp::Lt, count, shortest);
                let range = (counted.start, counted.end);
                let then = builder.block(|builder| row.emit_scalar(builder, range));
                let otherwise = builder.block(call);
                builder.push(Stmt::If { condition, then, otherwise });
            }
            None => call(builder),
        }
    }
}
