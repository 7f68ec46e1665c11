//! Finds the parallel loops whose iterations would race, and has them run in order.
//!
//! ```text
//! for i in prange(n):          =>    for i in prange(n):   # on one thread if n > len(y)
//!     y[i % len(y)] += a[i]              y[i % len(y)] += a[i]
//! ```
//!
//! Running in order is always legal, and keeps the tree of each reduction. The analysis looks for
//! evidence of a conflict, and takes the user's word that there is none where it finds no such
//! evidence, as with an index that is read from an array. So its approximations can cost threads or
//! miss a race, but never change what a loop without races computes.
//!
//! | Module | Job |
//! |---|---|
//! | `symbols` | Writes integers and addresses as polynomials in the iteration's number. |
//! | `conditions` | Sums up the conditions under which a statement runs. |
//! | `private` | Follows values through the memory that an iteration allocates. |
//! | `accesses` | Lists the loads and stores of a loop's body and of its callees. |
//! | `conflicts` | Finds two iterations that touch one address, and the test that they both run. |
//! | `overlaps` | Tests at run time whether they do so through two pointers into one array. |
//! | `samples` | Tests a few iterations at run time, where indices are not linear. |

mod accesses;
mod conditions;
mod conflicts;
mod overlaps;
mod private;
mod samples;
mod symbols;

use hotloop_ir::visit::walk;
use hotloop_ir::{Builder, Expr, For, Label, Module, Schedule, Span, Stmt, Value};
use rustc_hash::FxHashMap;

use crate::control::rewrite_block;
use accesses::{Access, Assumed};
use conflicts::Race;
use overlaps::Footprints;
use symbols::{Clamps, Symbols};

const MAX_WALKS: usize = 8;

#[derive(Default)]
pub struct Races {
    /// By a function's number and a loop's label, the condition under which it must run in order.
    pub in_order: FxHashMap<usize, FxHashMap<Label, Value>>,
    /// The loops that do so unless they are very short, or an option skips the race.
    pub certain: Vec<Span>,
}

/// Emits, before each loop that may race, the condition under which it does.
pub fn find(module: &mut Module) -> Races {
    let mut races = Races::default();
    for number in 0..module.functions.len() {
        let found = in_function(module, number);
        if found.is_empty() {
            continue;
        }
        let (mut builder, body) = Builder::resume(std::mem::take(&mut module.functions[number]));
        rewrite_block(&mut builder, body, &mut |builder, stmt| {
            if let Stmt::For(counted) = &stmt
                && let Some(Evidence { symbols, conflicts, footprints, sampled }) =
                    found.get(&counted.label)
            {
                let overlap = footprints.emit(builder, symbols, counted);
                let samples_meet = samples::emit(builder, &sampled.0, &sampled.1, counted);
                let mut condition = builder.or(overlap, samples_meet);
                for conflict in conflicts {
                    let holds = conflict.emit(builder, symbols, counted);
                    condition = builder.or(condition, holds);
                }
                races.in_order.entry(number).or_default().insert(counted.label, condition);
                let span = builder.function.label_span(counted.label);
                races.certain.extend(span.filter(|_| conflicts.iter().any(Race::is_certain)));
            }
            builder.push(stmt);
        });
        module.functions[number] = builder.finish();
    }
    races
}

/// What may keep one loop in order.
struct Evidence {
    symbols: Symbols,
    conflicts: Vec<Race>,
    footprints: Footprints,
    /// The pairs of accesses for `samples`, in the symbols of a walk that keeps clamps.
    sampled: (Symbols, Vec<[Access; 2]>),
}

fn in_function(module: &Module, number: usize) -> FxHashMap<Label, Evidence> {
    let (function, mut loops) = (&module.functions[number], Vec::new());
    outermost_parallel_loops(&function.body, &mut loops);
    let mut definitions: FxHashMap<Value, &Expr> = FxHashMap::default();
    if !loops.is_empty() {
        walk(&function.body, &mut |stmt| {
            if let Stmt::Let(value, expr) = stmt {
                definitions.insert(*value, expr);
            }
        });
    }
    let analyse = |counted: &For| {
        let (mut assumed, mut walks) = (Assumed::default(), 0);
        loop {
            let before = assumed.clone();
            let mut walk = |clamps| {
                accesses::of((module, function), &definitions, counted, clamps, &mut assumed)
            };
            let (symbols, accesses) = walk(Clamps::Ignored);
            let conflicts = conflicts::among(&symbols, &accesses);
            let mut sampled = (Symbols::default(), samples::pairs(&symbols, &accesses));
            if symbols.has_clamps() || !sampled.1.is_empty() {
                let (exact, accesses) = walk(Clamps::Kept);
                sampled.1 = samples::pairs(&exact, &accesses);
                sampled.0 = exact;
            }
            let is_clear = conflicts.is_empty() && sampled.1.is_empty();
            walks += 1;
            if is_clear || assumed == before || walks == MAX_WALKS {
                let footprints = Footprints::of(&symbols, &accesses);
                return (!is_clear || footprints.may_overlap()).then_some((
                    counted.label,
                    Evidence { symbols, conflicts, footprints, sampled },
                ));
            }
        }
    };
    loops.into_iter().filter_map(analyse).collect()
}

/// A parallel loop inside another is never shared.
fn outermost_parallel_loops<'a>(block: &'a [Stmt], found: &mut Vec<&'a For>) {
    for stmt in block {
        match stmt {
            Stmt::For(counted) if counted.schedule == Schedule::Parallel => found.push(counted),
            _ => stmt.blocks().for_each(|inner| outermost_parallel_loops(inner, found)),
        }
    }
}
