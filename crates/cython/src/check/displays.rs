//! Tuples, lists, sets, dicts and f-strings, written out or by comprehension.

use hotloop_ir::{Diagnostic, Routine};
use hotloop_syntax::ast::{self, Comprehension, ExprKind};

use super::assignments::assign;
use super::iterables::loop_source;
use super::rules::{header_record, new_record};
use super::{ExprChecker, Locals, Result, Steps};
use crate::model::symbols::{StructId, Value as Literal};
use crate::model::types::Type;
use crate::resolve::VariableId;
use crate::typed::{Block, Expr, Kind, ObjectOp, VariableOp};

/// A tuple or a list. Without a `*` it is built only if an object is wanted of it.
pub fn display(
    cx: &ExprChecker,
    ty: Type,
    items: &[ast::Expr],
    wanted: Option<&Type>,
) -> Result<Expr> {
    if !items.iter().any(|item| matches!(item.kind, ExprKind::Starred(_))) {
        let each =
            wanted.and_then(|ty| if ty.is_object() { Some(&Type::OBJECT) } else { ty.pointee() });
        let items = items.iter().map(|item| cx.expression_for(item, each));
        return Ok(cx.node(Kind::Display(items.collect::<Result<_>>()?), ty));
    }
    let mut steps = Steps::default();
    let list = steps.bind(cx.new_list());
    for item in items {
        steps.push(match &item.kind {
            ExprKind::Starred(iterable) => add_to(cx, &list, Routine::ExtendList, &[iterable])?,
            _ => add_to(cx, &list, Routine::PyListAppend, &[item])?,
        });
    }
    Ok(if ty == Type::LIST { list } else { cx.apply(Routine::PyListAsTuple, ty, [list]) }
        .after(steps.0))
}

/// Calls a routine with a container and the values of `operands`.
fn add_to(
    cx: &ExprChecker,
    container: &Expr,
    routine: Routine,
    operands: &[&ast::Expr],
) -> Result<Expr> {
    let operands: Result<Vec<_>> = [Ok(container.clone())]
        .into_iter()
        .chain(operands.iter().map(|it| cx.object_of(it)))
        .collect();
    Ok(cx.scoped(cx.perform(routine, operands?)))
}

pub fn dict_display(
    cx: &ExprChecker,
    items: &[(Option<ast::Expr>, ast::Expr)],
    wanted: Option<&Type>,
) -> Result<Expr> {
    let members =
        items.iter().map(|(key, value)| (key.as_ref().and_then(ast::Expr::as_str), value));
    if let Some(Type::Struct(id)) = wanted
        && members.clone().all(|(name, _)| name.is_some())
    {
        return struct_value(cx, *id, members);
    }
    let mut steps = Steps::default();
    let dict = steps.bind(cx.new_dict());
    for (key, value) in items {
        steps.push(match key {
            Some(key) => add_to(cx, &dict, Routine::PyDictSetItem, &[key, value])?,
            None => add_to(cx, &dict, Routine::UpdateDict, &[value])?,
        });
    }
    Ok(dict.after(steps.0))
}

/// A struct with these values in the fields of these names.
pub fn struct_value<'e>(
    cx: &ExprChecker,
    id: StructId,
    members: impl Iterator<Item = (Option<&'e str>, &'e ast::Expr)>,
) -> Result<Expr> {
    let record = &cx.declarations[id];
    let members = members.map(|(name, value)| {
        let field = record.fields.iter().find(|field| Some(&*field.name) == name);
        let field = field.ok_or_else(|| {
            Diagnostic::new(format!("`{}` has no field for this", record.name), value.span)
        })?;
        Ok((field, cx.expression_for(value, Some(&field.ty))?))
    });
    let (ty, members) = (Type::Struct(id), members.collect::<Result<Vec<_>>>()?);
    if record.is_partial {
        return header_record(cx, &ty, members);
    }
    new_record(
        cx,
        &ty,
        members.into_iter().map(|(field, value)| ((field.ty.clone(), field.offset), value)),
    )
}

pub fn list_comprehension(
    cx: &ExprChecker,
    element: &ast::Expr,
    loops: &[Comprehension],
) -> Result<Expr> {
    collect_into(cx, cx.new_list(), Routine::PyListAppend, &[element], loops)
}

/// A comprehension that gives `elements` to a new container, by a routine.
pub fn collect_into(
    cx: &ExprChecker,
    container: Expr,
    routine: Routine,
    elements: &[&ast::Expr],
    loops: &[Comprehension],
) -> Result<Expr> {
    let mut steps = Steps::default();
    let container = steps.bind(container);
    steps.push(cx.block(comprehension(cx, loops, &|| {
        Ok(vec![cx.evaluate(add_to(cx, &container, routine, elements)?)])
    })?));
    Ok(container.after(steps.0))
}

fn own_variables(cx: &Locals, target: &ast::Expr) -> Vec<VariableId> {
    match target.kind {
        ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
            let mut all = Vec::new();
            target.children(|part| all.extend(own_variables(cx, part)));
            all
        }
        _ => cx.names.variable(target).into_iter().collect(),
    }
}

/// `innermost`, inside the loops.
pub fn comprehension(
    cx: &ExprChecker,
    loops: &[Comprehension],
    innermost: &dyn Fn() -> Result<Block>,
) -> Result<Block> {
    // All the rounds of a loop have one variable, so closures that outlive a round share a
    // cell.
    let variables = loops.iter().flat_map(|each| own_variables(cx, &each.target));
    let shared = variables.filter(|id| cx.names[*id].needs_cell(&Type::OBJECT));
    let cells = shared.map(|id| cx.on_variable(VariableOp::Reserve, id, Type::Void, [])).collect();
    Ok(vec![cx.evaluate(cx.block(nested_loops(cx, loops, innermost)?).after(cells))])
}

fn nested_loops(
    cx: &ExprChecker,
    loops: &[Comprehension],
    innermost: &dyn Fn() -> Result<Block>,
) -> Result<Block> {
    let [first, rest @ ..] = loops else { return innermost() };
    if first.is_async {
        return Err(cx.error("`async for` needs an `async def`"));
    }
    let hidden = cx.names.variable(&first.target).and_then(|id| match cx.names[id].origin {
        crate::resolve::Origin::Comprehension { hides } => cx.declared_type(hides?),
        _ => None,
    });
    let mut steps = Steps::default();
    let iteration = loop_source(cx, &first.iter, hidden.as_ref(), &mut steps)?;
    own_variables(cx, &first.target).into_iter().for_each(|id| cx.variables.borrow_mut().open(id));
    let repeated = iteration.repeat(cx, |item| {
        let assignment = assign(cx, &first.target, item, VariableOp::Take)?;
        let inner = filtered(cx, &first.ifs, &|| nested_loops(cx, rest, innermost))?;
        Ok(vec![cx.evaluate(cx.block(inner).after(vec![assignment]))])
    })?;
    Ok(vec![cx.prepared(steps, repeated)])
}

fn filtered(
    cx: &ExprChecker,
    tests: &[ast::Expr],
    body: &dyn Fn() -> Result<Block>,
) -> Result<Block> {
    let [first, rest @ ..] = tests else { return body() };
    let passes = cx.condition(first)?;
    let then =
        if passes.known_truth() == Some(false) { Vec::new() } else { filtered(cx, rest, body)? };
    Ok(vec![cx.when(passes, then)])
}

pub fn joined_string(cx: &ExprChecker, parts: &[ast::Expr]) -> Result<Expr> {
    match parts {
        [] => Ok(cx.literal(Literal::Str(String::new()))),
        [only] => cx.expression(only),
        _ => Ok(cx.apply(
            ObjectOp::Gather(Routine::JoinStrings),
            Type::STR,
            parts.iter().map(|part| cx.object_of(part)).collect::<Result<Vec<_>>>()?,
        )),
    }
}
