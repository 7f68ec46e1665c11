//! `prange`: its private variables and reductions, and whether its iterations may run side by side.

use std::collections::BTreeSet;
use std::rc::Rc;

use hotloop_ir::{CompareOp, Schedule};
use hotloop_lower::prange::{Dialect, Kind, Role};
use hotloop_syntax::ast;
use hotloop_syntax::ast::Expr;

use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::operations::iteration::{begin_indices, range_of};
use crate::infer::solution::{JoinKind, JoinPoint};
use crate::infer::walk::assignment::assign_item;
use crate::infer::walk::closures::invalidate_closures;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::joins::carry_to_handlers;
use crate::infer::walk::loops::{Loop, Target};
use crate::infer::walk::names::assign_name;
use crate::infer::walk::reductions::{ArrayReduction, Reduction, in_blocks, start_reduction};
use crate::infer::walk::statements::Enclosing;
use crate::infer::walk::states::{Binding, State, States};
use crate::resolve::Symbol;
use crate::resolve::prange::{Uses, usages};
use crate::typed::{Block, Builder, Header, Label, Operand, Origin, Pure, Region, Stmt, Word};
use crate::{Container, Type};

fn kind_of(ty: &Type) -> Kind {
    match ty {
        _ if let Some(dtype) = ty.dtype() => Kind::Number(dtype),
        Type::Array(_) => Kind::Array,
        _ if ty.is_either_sign() => Kind::EitherSign,
        _ => Kind::Other,
    }
}

/// The variables as an iteration sees them: others can reach their memory, and keep it alive.
fn shared(mut states: States) -> States {
    for (symbol, binding) in states.bindings() {
        let value = Operand { origin: Origin::Shared, is_stable: true, ..binding.value.clone() };
        states.set(symbol, State::from(Binding { value, ..(*binding).clone() }));
    }
    states
}

/// The range that threads share: a `prange`, or the first axis of a `pndindex`.
fn outer_range(iterable: &Operand) -> Operand {
    range_of(iterable).unwrap_or_else(|| Operand::range(Word::ZERO, iterable.words[0], Word::ONE))
}

/// Begins the loops over the other axes of a `pndindex`. Gives the item, and the label by which to
/// go on to the next.
fn begin_inner_axes(
    cx: &mut Context,
    iterable: &Operand,
    (first, label): (Word, Label),
) -> (Operand, Label) {
    match &iterable.words[1..] {
        _ if range_of(iterable).is_some() => (Operand::int(first), label),
        [] => (Operand::ints(&[first]), label),
        extents => {
            let (rest, label) = begin_indices(cx, extents);
            (Operand::ints(&[vec![first], rest].concat()), label)
        }
    }
}

/// Whether a loop may run on several threads.
enum Verdict {
    Safe,
    /// Unless the loop's variable can be negative, or the lists of one of these pairs are the same.
    SafeUnless(Vec<[Rc<Binding>; 2]>),
    InOrder,
}

/// Iterations cannot free memory that another is using if they resize no container from outside,
/// and replace an array or a container in one only by `items[i] = ...`, where `i` is the loop's
/// variable, and read no other item of that list. `states` are the variables from before the loop.
fn judge(cx: &Context, uses: &Uses, states: &States) -> Verdict {
    let named = |(symbol, binding)| (&*cx.source().resolution.variable(symbol).name, binding);
    let mentioned: Vec<(_, Rc<Binding>)> = states
        .bindings()
        .into_iter()
        .map(named)
        .filter(|it| uses.mentioned.contains(it.0))
        .collect();
    let reaching = |ty: &Type| {
        Vec::from_iter(mentioned.iter().filter(|it| it.1.value.ty.reaches(|inner| inner == ty)))
    };
    if cx.effects.resized.iter().any(|ty| !reaching(ty).is_empty()) {
        return Verdict::InOrder;
    }
    let mut pairs = None;
    for (ty, node) in cx.effects.replaced.iter().filter(|it| !reaching(&it.0).is_empty()) {
        let (reaching, is_list) = (
            reaching(ty),
            matches!(ty, Type::Container(Container::List | Container::TypedList, _)),
        );
        let written = reaching
            .iter()
            .find(|it| uses.by_iteration.get(it.0).is_some_and(|all| all.contains(node)));
        let Some((_, written)) =
            written.filter(|_| is_list && reaching.iter().all(|it| it.1.value.ty == *ty))
        else {
            return Verdict::InOrder;
        };
        let read_anywhere = reaching.iter().filter(|it| !uses.by_iteration.contains_key(it.0));
        pairs
            .get_or_insert_with(Vec::new)
            .extend(read_anywhere.map(|read| [written.clone(), read.1.clone()]));
    }
    pairs.map_or(Verdict::Safe, Verdict::SafeUnless)
}

/// The test of [`Verdict::SafeUnless`].
fn must_keep_order(builder: &mut Builder, range: &Operand, pairs: &[[Rc<Binding>; 2]]) -> Word {
    // The indices -1 and `n - 1` are one item.
    let starts_below = builder.compare(CompareOp::Lt, range.words[0], Word::ZERO);
    let ends_below = builder.compare(CompareOp::Lt, range.words[1], Word::int(-1));
    pairs.iter().fold(builder.or(starts_below, ends_below), |must, pair| {
        let lists = pair.iter().map(|list| list.read(builder)).collect();
        let is_same = builder.pure(Pure::Identical, lists, Type::BOOL).words[0];
        builder.or(must, is_same)
    })
}

/// A `prange` loop, with the role of each variable that it assigns.
pub struct ParallelLoop {
    point: JoinPoint,
    reductions: Vec<Reduction>,
    arrays: Vec<ArrayReduction>,
    private: BTreeSet<Symbol>,
}

impl ParallelLoop {
    /// Gives `None` if the loop has a reduction that can only be done in order, or if an earlier pass
    /// has found that two iterations might free the same memory of a container.
    pub fn new(flow: &mut Flow, target: &Expr, body: &[ast::Stmt]) -> Result<Option<Self>> {
        let point = flow.join(JoinKind::Reductions).point;
        if flow.cx.solution().in_order.contains(&point) {
            return Ok(None);
        }
        let (mut reductions, mut arrays) = (Vec::new(), Vec::new());
        let mut private = flow.changes(body, Some(target)).assigned;
        for (name, usage) in usages(body) {
            let is_bound =
                |it: &Symbol| flow.variables.binding(*it).is_some() && usage.operation().is_some();
            let Some(symbol) = flow.source.scope.symbol_named(name).filter(is_bound) else {
                continue;
            };
            let value = flow.variables.read(flow.cx, symbol)?;
            match usage.role(Dialect::Numba, kind_of(&value.ty)) {
                Role::Reduction(op) if value.array().is_some() => {
                    arrays.push(ArrayReduction { symbol, op, array: value })
                }
                role @ Role::Reduction(_) => match start_reduction(flow, point, symbol, value)? {
                    // The contributions may have widened it to a type that has another role.
                    Some(it) if usage.role(Dialect::Numba, Kind::Number(it.dtype)) == role => {
                        reductions.push(it)
                    }
                    _ => return Ok(None),
                },
                Role::InOrder => return Ok(None),
                // No reduction combines strings or times, so the loop runs in order.
                _ if value.ty.is_text() || matches!(value.ty, Type::Time(..)) => return Ok(None),
                _ => continue,
            }
            private.remove(&symbol);
        }
        if private.iter().any(|symbol| flow.cx.solution().carried_in_parallel.contains(symbol)) {
            return Ok(None);
        }
        Ok(Some(Self { point, reductions, arrays, private }))
    }

    /// Appends the loop, without its `else` clause.
    pub fn walk(
        self,
        flow: &mut Flow,
        statement: Loop,
        target: &Expr,
        iterable: &Operand,
    ) -> Result<()> {
        let Self { point, reductions, arrays, private } = self;
        let (range, body) = (outer_range(iterable), statement.body);
        let within = Enclosing { reductions: &reductions, ..statement.within };
        let each = Loop { within, body, orelse: &[] };
        let mut outer = flow.variables.path.take().unwrap_or_default();
        for symbol in reductions.iter().map(|it| it.symbol).chain(private.iter().copied()) {
            invalidate_closures(flow.cx, &mut outer, symbol);
        }
        for &symbol in
            private.iter().filter(|it| !matches!(outer.get(**it), None | Some(State::Racy)))
        {
            let solution = flow.cx.solution();
            solution.has_changed |= solution.lost_in_parallel.insert(symbol);
        }
        let mut inner = shared(outer.clone());
        reductions.iter().for_each(|reduction| inner.set(reduction.symbol, State::Racy));
        private.iter().for_each(|symbol| outer.set(*symbol, State::Racy));
        let handlers = std::mem::take(&mut flow.variables.handlers);
        let resized_before = std::mem::take(&mut flow.cx.effects.resized);
        let replaced_before = std::mem::take(&mut flow.cx.effects.replaced);
        let iteration = |flow: &mut Flow, begun: (Word, Label), partials: Vec<Operand>| {
            let (item, label) = begin_inner_axes(flow.cx, iterable, begun);
            (flow.variables.path, flow.cx.is_parallel) = (Some(inner.clone()), true);
            flow.variables.begin_region();
            let block = flow.block(|flow| {
                private.iter().for_each(|symbol| flow.variables.inherit(flow.cx, *symbol));
                arrays
                    .iter()
                    .zip(partials)
                    .try_for_each(|(it, own)| assign_name(flow, it.symbol, own, false))?;
                let next =
                    Target::next_iteration(flow.join(JoinKind::AfterParallelIteration), label);
                assign_item(flow, target, Some(item));
                each.breakable(flow, |flow, end| each.iteration(flow, next, end, &[]).map(drop))
            });
            let locals = flow.variables.end_region();
            (flow.variables.path, flow.cx.is_parallel) = (Some(outer.clone()), false);
            block.map(|(body, ())| flow.cx.builder.push(Stmt::Region(Region { locals, body })))
        };
        let whole = flow.block(|flow| match arrays.is_empty() {
            true => {
                let begun = flow.cx.begin_for(range.clone(), Schedule::Parallel);
                iteration(flow, begun, Vec::new())
            }
            false => in_blocks(flow, &range, &arrays, iteration),
        });
        flow.variables.handlers = handlers;
        let verdict = judge(flow.cx, &Uses::of(&flow.source.scope.tree.body, target, body), &inner);
        flow.cx.effects.replaced.extend(replaced_before);
        resized_before.iter().for_each(|resized| flow.cx.effects.note_resized(resized));
        let body = match verdict {
            Verdict::Safe => whole?.0,
            Verdict::SafeUnless(pairs) => {
                let condition = must_keep_order(&mut flow.cx.builder, &range, &pairs);
                vec![Stmt::Nested(Header::InOrderIf(condition), whole?.0)]
            }
            Verdict::InOrder => {
                let solution = flow.cx.solution();
                solution.has_changed |= solution.in_order.insert(point);
                whole.map(|_| Vec::new())?
            }
        };
        push_and_unbind(flow, body, &private)?;
        reductions
            .iter()
            .try_for_each(|it| carry_to_handlers(flow.cx, &mut flow.variables, it.symbol))
    }
}

/// Appends a loop, after which its private variables have no value, however it ends. A path that
/// joins this one may still give them one, so that is recorded at run time.
fn push_and_unbind(flow: &mut Flow, body: Block, private: &BTreeSet<Symbol>) -> Result<()> {
    let (cleanup, ()) = flow.block(|flow| {
        for &symbol in private {
            flow.variables.set_bound(flow.cx, symbol, Operand::bool(false));
        }
        Ok(())
    })?;
    if flow.variables.handlers.is_empty() {
        flow.cx.builder.extend([body, cleanup].into_iter().flatten().collect());
    } else {
        flow.cx.builder.push(Stmt::Finally { body, cleanup });
    }
    Ok(())
}
