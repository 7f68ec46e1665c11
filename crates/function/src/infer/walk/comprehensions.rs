//! Displays and comprehensions.

use std::sync::Arc;

use hotloop_syntax::ast::{BoolOp, Comprehension, Expr};

use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::calls::call_method;
use crate::infer::operations::containers::items::empty_container;
use crate::infer::operations::containers::{add_row, filled_container};
use crate::infer::operations::iteration::{begin_iteration, known_items, unrolled_items};
use crate::infer::operations::subscripts::assign_item_of;
use crate::infer::walk::assignment::assign;
use crate::infer::walk::cells::declare_cell;
use crate::infer::walk::closures::{copied_variables, share};
use crate::infer::walk::expressions::{computed_items, condition, expression, iterable_expression};
use crate::infer::walk::flow::Flow;
use crate::resolve::Symbol;
use crate::rules::unify;
use crate::typed::{Operand, Word};
use crate::{Container, Type};

/// Walks the innermost part of a comprehension.
type Each<'a> = &'a mut dyn FnMut(&mut Flow) -> Result<()>;

pub fn container_display(flow: &mut Flow, container: Container, items: &[Expr]) -> Result<Operand> {
    let rows = computed_items(flow, items)?.into_iter().map(|item| vec![item]).collect();
    filled_container(flow.cx, container, rows)
}

pub fn dict_display(flow: &mut Flow, entries: &[(Option<Expr>, Expr)]) -> Result<Operand> {
    // A `**` has no key. The entries before the first give the dict its types.
    let plain = entries.iter().map_while(|(key, value)| Some([key.as_ref()?, value]));
    let row = |pair: [&Expr; 2]| pair.iter().map(|part| expression(flow, part)).collect();
    let rows: Vec<_> = plain.map(row).collect::<Result<_>>()?;
    let rest = &entries[rows.len()..];
    let whole = filled_container(flow.cx, Container::Dict, rows)?;
    for (key, value) in rest {
        let key = key.as_ref().map(|key| expression(flow, key)).transpose()?;
        let value = expression(flow, value)?;
        match key {
            Some(key) => assign_item_of(flow.cx, whole.clone(), key, value)?,
            None if matches!(value.ty, Type::Container(Container::Dict, _)) => {
                call_method(flow.cx, whole.clone(), "update", [value])?;
            }
            None => refuse!(flow.cx, "** takes a dict, not {}", value.ty),
        }
    }
    Ok(whole)
}

pub fn comprehension(
    flow: &mut Flow,
    container: Container,
    row: &[&Expr],
    generators: &[Comprehension],
) -> Result<Operand> {
    let (mut whole, site) = (empty_container(flow.cx, container, None)?, flow.cx.location.node);
    let mut add = |flow: &mut Flow| {
        let row = row.iter().map(|item| expression(flow, item)).collect::<Result<Vec<_>>>()?;
        flow.cx.provenance.note_first_items(site, row.iter().map(|item| item.ty.clone()).collect());
        let Type::Container(_, held) = &whole.ty else { return Err(Error::Consequent) };
        let wider: Option<Arc<[Type]>> =
            held.iter().zip(&row).map(|(held, item)| unify(held, &item.ty)).collect();
        let wider = wider.unwrap_or_else(|| row.iter().map(|item| item.ty.clone()).collect());
        if matches!(held[0], Type::Unknown(_)) {
            // Nothing has been put in it, and an empty container is the same for any type.
            flow.cx.solution().record_items(site, &wider);
        } else {
            flow.cx.variants.constrain(site, &wider);
        }
        flow.cx.builder.retype(&mut whole, Type::Container(container, wider));
        check_closures(flow, &whole.ty, generators)?;
        add_row(flow.cx, container, &whole, row)
    };
    generate(flow, generators, false, &mut add)?;
    Ok(whole)
}

/// Appends the loops and conditions of a comprehension around what `each` appends. With
/// `unrolls`, there must be no loop or branch at run time.
pub fn generate(
    flow: &mut Flow,
    generators: &[Comprehension],
    unrolls: bool,
    each: Each,
) -> Result<()> {
    let Some((generator, inner)) = generators.split_first() else { return each(flow) };
    let iterable = iterable_expression(flow, &generator.iter)?;
    let outer = flow.variables.path.clone();
    for symbol in target_symbols(flow, generators) {
        if let Some(&site) = flow.cx.solution().shared().get(&symbol)
            && flow.variables.cell(symbol).is_none()
        {
            flow.scoped(|flow| declare_cell(flow, symbol, site, false))?;
        }
    }
    let mut visit = |flow: &mut Flow, item: Operand| {
        assign(flow, &generator.target, item, false)?;
        let mut holds = Word::from(true);
        for test in &generator.ifs {
            holds = flow.short_circuit(BoolOp::And, holds, |flow| condition(flow, test))?;
        }
        if unrolls && holds.bits().is_none() {
            refuse!(
                flow.cx, "a tuple's length must be known when the function is compiled";
                "use a list"
            );
        }
        flow.branch(holds, |flow| generate(flow, inner, unrolls, each), |_| Ok(()))
    };
    match if unrolls { known_items(flow.cx, &iterable) } else { unrolled_items(flow.cx, &iterable) }
    {
        Some(items) => flow.each_copy(items, visit)?,
        None if unrolls => {
            refuse!(
                flow.cx, "a tuple's length must be known when the function is compiled";
                "use a list"
            )
        }
        None => flow.nested(|flow| {
            let (item, _) = begin_iteration(flow.cx, &iterable)?;
            flow.scoped(|flow| visit(flow, item))
        })?,
    }
    flow.variables.path = outer;
    Ok(())
}

fn target_symbols(flow: &Flow, generators: &[Comprehension]) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for Comprehension { target, .. } in generators {
        target.walk(&mut |name| symbols.extend(flow.source.resolution.symbol(name)));
    }
    symbols
}

/// Shares the comprehension's variables that a closure in one of its items would copy.
pub fn check_closures(flow: &mut Flow, item: &Type, generators: &[Comprehension]) -> Result<()> {
    let targets = target_symbols(flow, generators);
    let copied = copied_variables(flow.cx, item).into_iter().find(|it| targets.contains(it));
    copied.map_or(Ok(()), |symbol| Err(share(flow.cx, symbol)))
}
