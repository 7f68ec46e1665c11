//! `prange`: its private variables and reductions, and whether its iterations may run side by side.

use std::collections::BTreeSet;
use std::rc::Rc;

use hotloop_ir::{CompareOp, DType, ReduceOp, Schedule};
use hotloop_lower::prange::{Blocks, Dialect, Kind, Role, Update};
use hotloop_syntax::ast;
use hotloop_syntax::ast::{Expr, Operator};

use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::operations::arrays::assignment::assign_elements;
use crate::infer::operations::arrays::views::{allocate, element_of, first_axis_item, view_at};
use crate::infer::operations::convert::{as_number, convert, unwrapped};
use crate::infer::operations::iteration::{begin_indices, length_of, range_at, range_of};
use crate::infer::operations::operators::{binary, in_place};
use crate::infer::solution::{JoinKind, JoinPoint, Joined};
use crate::infer::walk::Walker;
use crate::infer::walk::closures::invalidate_closures;
use crate::infer::walk::joins::carry_to_handlers;
use crate::infer::walk::loops::Target;
use crate::infer::walk::states::{Binding, State, States};
use crate::resolve::Symbol;
use crate::resolve::prange::{Accumulation, Uses, accumulation, usages};
use crate::typed::{
    Block, Builder, Header, Label, Local, Op, Operand, Origin, Pure, Region, Stmt, Strength, Word,
};
use crate::{Container, Layout, Type};

/// A number that the iterations of a parallel loop combine their contributions into.
#[derive(Clone)]
pub struct Reduction {
    symbol: Symbol,
    dtype: DType,
    local: Local,
    point: JoinPoint,
}

/// An array that the iterations update whole. Each block of iterations has a copy.
struct ArrayReduction {
    symbol: Symbol,
    op: ReduceOp,
    array: Operand,
}

fn kind_of(ty: &Type) -> Kind {
    match ty {
        Type::Number(dtype) => Kind::Number(*dtype),
        Type::Array(_) => Kind::Array,
        _ if ty.is_either_sign() => Kind::EitherSign,
        _ => Kind::Other,
    }
}

fn combiner(op: ReduceOp) -> Operator {
    match op {
        ReduceOp::Mul => Operator::Mult,
        ReduceOp::And => Operator::BitAnd,
        ReduceOp::Or => Operator::BitOr,
        ReduceOp::Xor => Operator::BitXor,
        _ => Operator::Add,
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

impl Walker<'_, '_, '_> {
    /// Gives false, and no loop, if it has a reduction that can only be done in order, or if two
    /// iterations might free the same memory of a container.
    pub(super) fn parallel_for(
        &mut self,
        target: &Expr,
        iterable: &Operand,
        body: &[ast::Stmt],
    ) -> Result<bool> {
        let (range, point) = (outer_range(iterable), self.join(JoinKind::Reductions).point);
        if self.cx.solution().in_order.contains(&point) {
            return Ok(false);
        }
        let (mut reductions, mut arrays) = (Vec::new(), Vec::new());
        let mut private = self.changes(body, Some(target)).assigned;
        for (name, usage) in usages(body) {
            let is_bound =
                |it: &Symbol| self.variables.binding(*it).is_some() && usage.operation().is_some();
            let Some(symbol) = self.source.scope.symbol_named(name).filter(is_bound) else {
                continue;
            };
            let value = self.variables.read(self.cx, symbol)?;
            match usage.role(Dialect::Numba, kind_of(&value.ty)) {
                Role::Reduction(op) if value.array().is_some() => {
                    arrays.push(ArrayReduction { symbol, op, array: value })
                }
                role @ Role::Reduction(_) => match self.start_reduction(point, symbol, value)? {
                    // The contributions may have widened it to a type that has another role.
                    Some(it) if usage.role(Dialect::Numba, Kind::Number(it.dtype)) == role => {
                        reductions.push(it)
                    }
                    _ => return Ok(false),
                },
                Role::InOrder => return Ok(false),
                // No reduction combines strings or times, so the loop runs in order.
                _ if value.ty.is_text() || matches!(value.ty, Type::Time(..)) => return Ok(false),
                _ => continue,
            }
            private.remove(&symbol);
        }
        if private.iter().any(|symbol| self.cx.solution().carried_in_parallel.contains(symbol)) {
            return Ok(false);
        }
        let mut outer = self.variables.path.take().unwrap_or_default();
        for symbol in reductions.iter().map(|it| it.symbol).chain(private.iter().copied()) {
            invalidate_closures(self.cx, &mut outer, symbol);
        }
        for &symbol in
            private.iter().filter(|it| !matches!(outer.get(**it), None | Some(State::Racy)))
        {
            let solution = self.cx.solution();
            solution.has_changed |= solution.lost_in_parallel.insert(symbol);
        }
        let mut inner = shared(outer.clone());
        reductions.iter().for_each(|reduction| inner.set(reduction.symbol, State::Racy));
        private.iter().for_each(|symbol| outer.set(*symbol, State::Racy));
        let handlers = std::mem::take(&mut self.variables.handlers);
        let resized_before = std::mem::take(&mut self.cx.effects.resized);
        let replaced_before = std::mem::take(&mut self.cx.effects.replaced);
        self.reductions = reductions;
        let iteration = |this: &mut Self, begun: (Word, Label), partials: Vec<Operand>| {
            let (item, label) = begin_inner_axes(this.cx, iterable, begun);
            (this.variables.path, this.cx.is_parallel) = (Some(inner.clone()), true);
            this.variables.begin_region();
            let block = this.block(|this| {
                private.iter().for_each(|symbol| this.variables.inherit(this.cx, *symbol));
                arrays
                    .iter()
                    .zip(partials)
                    .try_for_each(|(it, own)| this.assign_name(it.symbol, own, false))?;
                let next = Target {
                    join: this.join(JoinKind::AfterParallelIteration),
                    label,
                    jump: Stmt::Continue,
                };
                this.assign_item(target, Some(item));
                this.breakable(body, &[], |this| this.iteration(next, body).map(drop))
            });
            let locals = this.variables.end_region();
            (this.variables.path, this.cx.is_parallel) = (Some(outer.clone()), false);
            block.map(|(body, ())| this.cx.builder.push(Stmt::Region(Region { locals, body })))
        };
        let whole = self.block(|this| match arrays.is_empty() {
            true => {
                let begun = this.cx.begin_for(range.clone(), Schedule::Parallel);
                iteration(this, begun, Vec::new())
            }
            false => this.in_blocks(&range, &arrays, iteration),
        });
        self.variables.handlers = handlers;
        let verdict = judge(self.cx, &Uses::of(&self.source.scope.tree.body, target, body), &inner);
        self.cx.effects.replaced.extend(replaced_before);
        resized_before.iter().for_each(|resized| self.cx.effects.note_resized(resized));
        let reductions = std::mem::take(&mut self.reductions);
        let body = match verdict {
            Verdict::Safe => whole?.0,
            Verdict::SafeUnless(pairs) => {
                let condition = must_keep_order(&mut self.cx.builder, &range, &pairs);
                vec![Stmt::Nested(Header::InOrderIf(condition), whole?.0)]
            }
            Verdict::InOrder => {
                let solution = self.cx.solution();
                solution.has_changed |= solution.in_order.insert(point);
                whole.map(|_| Vec::new())?
            }
        };
        self.push_and_unbind(body, &private)?;
        reductions
            .iter()
            .try_for_each(|it| carry_to_handlers(self.cx, &mut self.variables, it.symbol))?;
        Ok(true)
    }

    /// Appends a loop, after which its private variables have no value, however it ends. A path that
    /// joins this one may still give them one, so that is recorded at run time.
    fn push_and_unbind(&mut self, body: Block, private: &BTreeSet<Symbol>) -> Result<()> {
        let (cleanup, ()) = self.block(|this| {
            for &symbol in private {
                this.variables.set_bound(this.cx, symbol, Operand::bool(false));
            }
            Ok(())
        })?;
        if self.variables.handlers.is_empty() {
            self.cx.builder.extend([body, cleanup].into_iter().flatten().collect());
        } else {
            self.cx.builder.push(Stmt::Finally { body, cleanup });
        }
        Ok(())
    }

    /// Gives the variable a type that holds every contribution seen so far, if a dtype does.
    fn start_reduction(
        &mut self,
        point: JoinPoint,
        symbol: Symbol,
        value: Operand,
    ) -> Result<Option<Reduction>> {
        let joined = self.cx.solution().widen(point, symbol, Joined::of(&value), false);
        let Ok(ty @ Type::Number(dtype)) = &joined.ty else { return Ok(None) };
        let (value, local) =
            (convert(self.cx, value, ty)?, self.variables.local(self.cx, symbol, ty));
        let mut binding = self.variables.unknown(self.cx, symbol, ty, true);
        binding.value.strength = joined.strength(Strength::Plain);
        self.cx.builder.set(local, value);
        self.variables.set_state(symbol, State::from(binding));
        Ok(Some(Reduction { symbol, dtype: *dtype, local, point }))
    }

    /// Walks `statement` if it contributes to a reduction of the loop around it.
    pub(super) fn contribute(&mut self, statement: &ast::Stmt) -> Option<Result<()>> {
        self.reductions.first()?;
        let Accumulation { name, contributions, .. } =
            accumulation(statement).filter(|it| !it.is_sliced)?;
        let symbol = self.source.scope.symbol_named(name)?;
        let reduction = self.reductions.iter().find(|known| known.symbol == symbol)?.clone();
        Some(contributions.into_iter().try_for_each(|(expr, update)| {
            let value = self.expression(expr)?;
            reduce(self.cx, &reduction, update, value)
        }))
    }

    /// Runs blocks of iterations in parallel, each on its own copy of the reduced arrays, and then
    /// combines the copies in order.
    fn in_blocks(
        &mut self,
        range: &Operand,
        arrays: &[ArrayReduction],
        iteration: impl Fn(&mut Self, (Word, Label), Vec<Operand>) -> Result<()>,
    ) -> Result<()> {
        let cx = &mut *self.cx;
        let bytes = arrays.iter().fold(Word::ONE, |bytes, it| {
            let size = cx.builder.product(&[it.array.shape(), &[Word::int(8)]].concat());
            cx.builder.add(bytes, size)
        });
        let iterations = length_of(cx, range)?;
        let blocks =
            cx.op(Op::BlockCount, [iterations, bytes].map(Operand::int), Type::INT).words[0];
        let mut copies = Vec::new();
        for ArrayReduction { op, array, .. } in arrays {
            let all = allocate(
                cx,
                Op::Allocate,
                element_of(array),
                &[&[blocks], array.shape()].concat(),
                Layout::C,
            );
            assign_elements(cx, &all, Blocks::identity(*op).into())?;
            copies.push(Operand { is_stable: true, ..all });
        }
        self.nested(|this| {
            let (block, _) = this.cx.begin_counting(blocks, Schedule::Parallel);
            let positions = this.cx.op(
                Op::BlockRange,
                [iterations, bytes, block].map(Operand::int),
                Type::Range,
            );
            let own = copies
                .iter()
                .map(|all| Operand { origin: Origin::Unknown, ..view_at(this.cx, all, &[block]) })
                .collect();
            let (position, label) = this.cx.begin_for(positions, Schedule::Serial);
            let item = range_at(this.cx, range, position);
            iteration(this, (item, label), own)
        })?;
        arrays.iter().zip(&copies).try_for_each(|(ArrayReduction { op, array, .. }, all)| {
            self.nested(|this| {
                let (block, _) = this.cx.begin_counting(blocks, Schedule::Serial);
                let (array, partial) = (
                    Operand { origin: Origin::Shared, ..array.clone() },
                    first_axis_item(this.cx, all, block),
                );
                this.scoped(|this| in_place(this.cx, combiner(*op), array, partial).map(drop))
            })
        })
    }
}

fn reduce(cx: &mut Context, reduction: &Reduction, update: Update, value: Operand) -> Result<()> {
    let (value, ty) = (unwrapped(cx, value), Type::Number(reduction.dtype));
    let so_far = cx.builder.placeholder(&ty);
    let (_, combined) = cx.block(|cx| match update.op {
        ReduceOp::Min | ReduceOp::Max => Ok(value.clone()),
        _ if update.divides() => binary(cx, Operator::Div, so_far, value.clone()),
        op => binary(cx, combiner(op), so_far, value.clone()),
    })?;
    if !combined.ty.is_either_sign() {
        as_number(cx, combined.clone(), "a contribution to a reduction")?;
    }
    let found = Joined::of(&combined.converted(combined.ty.clone(), Vec::new()));
    cx.solution().widen(reduction.point, reduction.symbol, found, true);
    let mut value = convert(cx, value, &ty)?;
    if update.divides() {
        let inverse = binary(cx, Operator::Div, Operand::from(1).literal_if(true), value)?;
        value = convert(cx, inverse, &ty)?;
    }
    cx.builder.push(Stmt::Reduce(update, reduction.local, value));
    Ok(())
}
