//! The variables and arrays that the iterations of a `prange` loop combine their contributions into.

use hotloop_ir::{DType, ReduceOp, Schedule};
use hotloop_lower::prange::{Blocks, Update};
use hotloop_syntax::ast;
use hotloop_syntax::ast::Operator;

use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::operations::arrays::assignment::assign_elements;
use crate::infer::operations::arrays::views::{allocate, element_of, first_axis_item, view_at};
use crate::infer::operations::convert::{as_number, convert, unwrapped};
use crate::infer::operations::iteration::{length_of, range_at};
use crate::infer::operations::operators::{binary, in_place};
use crate::infer::solution::{JoinPoint, Joined};
use crate::infer::walk::expressions::expression;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::states::State;
use crate::resolve::Symbol;
use crate::resolve::prange::{Accumulation, accumulation};
use crate::typed::{Label, Local, Op, Operand, Origin, Stmt, Strength, Word};
use crate::{Layout, Type};

/// A number that the iterations of a parallel loop combine their contributions into.
pub struct Reduction {
    pub symbol: Symbol,
    pub dtype: DType,
    local: Local,
    point: JoinPoint,
}

/// An array that the iterations update whole. Each block of iterations has a copy.
pub struct ArrayReduction {
    pub symbol: Symbol,
    pub op: ReduceOp,
    pub array: Operand,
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

/// Gives the variable a type that holds every contribution seen so far, if a dtype does.
pub fn start_reduction(
    flow: &mut Flow,
    point: JoinPoint,
    symbol: Symbol,
    value: Operand,
) -> Result<Option<Reduction>> {
    let joined = flow.cx.solution().widen(point, symbol, Joined::of(&value), false);
    let Ok(ty @ Type::Number(dtype)) = &joined.ty else { return Ok(None) };
    let (value, local) = (convert(flow.cx, value, ty)?, flow.variables.local(flow.cx, symbol, ty));
    let mut binding = flow.variables.unknown(flow.cx, symbol, ty, true);
    binding.value.strength = joined.strength(Strength::Plain);
    flow.cx.builder.set(local, value);
    flow.variables.set_state(symbol, State::from(binding));
    Ok(Some(Reduction { symbol, dtype: *dtype, local, point }))
}

/// Walks `statement` if it contributes to a reduction of the loop around it.
pub fn contribute(
    flow: &mut Flow,
    reductions: &[Reduction],
    statement: &ast::Stmt,
) -> Option<Result<()>> {
    reductions.first()?;
    let Accumulation { name, contributions, .. } =
        accumulation(statement).filter(|it| !it.is_sliced)?;
    let symbol = flow.source.scope.symbol_named(name)?;
    let reduction = reductions.iter().find(|known| known.symbol == symbol)?;
    Some(contributions.into_iter().try_for_each(|(expr, update)| {
        let value = expression(flow, expr)?;
        reduce(flow.cx, reduction, update, value)
    }))
}

/// Runs blocks of iterations in parallel, each on its own copy of the reduced arrays, and then
/// combines the copies in order.
pub fn in_blocks(
    flow: &mut Flow,
    range: &Operand,
    arrays: &[ArrayReduction],
    iteration: impl Fn(&mut Flow, (Word, Label), Vec<Operand>) -> Result<()>,
) -> Result<()> {
    let cx = &mut *flow.cx;
    let bytes = arrays.iter().fold(Word::ONE, |bytes, it| {
        let size = cx.builder.product(&[it.array.shape(), &[Word::int(8)]].concat());
        cx.builder.add(bytes, size)
    });
    let iterations = length_of(cx, range)?;
    let blocks = cx.op(Op::BlockCount, [iterations, bytes].map(Operand::int), Type::INT).words[0];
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
    flow.nested(|flow| {
        let (block, _) = flow.cx.begin_counting(blocks, Schedule::Parallel);
        let positions =
            flow.cx.op(Op::BlockRange, [iterations, bytes, block].map(Operand::int), Type::Range);
        let own = copies
            .iter()
            .map(|all| Operand { origin: Origin::Unknown, ..view_at(flow.cx, all, &[block]) })
            .collect();
        let (position, label) = flow.cx.begin_for(positions, Schedule::Serial);
        let item = range_at(flow.cx, range, position);
        iteration(flow, (item, label), own)
    })?;
    arrays.iter().zip(&copies).try_for_each(|(ArrayReduction { op, array, .. }, all)| {
        flow.nested(|flow| {
            let (block, _) = flow.cx.begin_counting(blocks, Schedule::Serial);
            let (array, partial) = (
                Operand { origin: Origin::Shared, ..array.clone() },
                first_axis_item(flow.cx, all, block),
            );
            flow.scoped(|flow| in_place(flow.cx, combiner(*op), array, partial).map(drop))
        })
    })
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
