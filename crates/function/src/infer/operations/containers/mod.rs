//! Lists, sets and dicts. Their methods are in the prelude, and stand on fields and cells.

pub mod items;

use std::sync::Arc;

use crate::infer::context::Context;
use crate::infer::effects::note_resize;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::containers::items::empty_container;
use crate::infer::operations::convert::convert;
use crate::infer::operations::library::call_library;
use crate::infer::solution::Joined;
use crate::typed::{Op, Operand, Origin, Word};
use crate::{Container, Type};

/// Refuses an item whose owners a heap block cannot describe.
pub fn check_storable(cx: &Context, item: &Type) -> Result<()> {
    if item.owner_mask().is_none() {
        refuse!(cx, "{item} is too large to keep in a container");
    }
    Ok(())
}

/// A block of `count` values of type `item`, all zero.
pub fn new_cells(cx: &mut Context, item: &Type, count: Word) -> Result<Operand> {
    check_storable(cx, item)?;
    Ok(cx.op(Op::NewCells, [Operand::int(count)], Type::Cells(Arc::new(item.clone()))))
}

/// With no position, there is only one cell.
pub fn read_cell(cx: &mut Context, cells: &Operand, position: Option<Word>) -> Operand {
    let (item, operands) =
        (&cells.ty.inner()[0], [cells.clone()].into_iter().chain(position.map(Operand::int)));
    let strength = cx.variants.widened_items.read(item);
    Operand { strength, ..cx.op(Op::Item, Vec::from_iter(operands), item.clone()) }
}

pub fn write_cell(cx: &mut Context, cells: &Operand, position: Option<Word>, value: Operand) {
    cx.variants.widened_items.store(&value);
    cx.run(
        Op::SetItem,
        Vec::from_iter([value, cells.clone()].into_iter().chain(position.map(Operand::int))),
    );
}

pub fn new_container(cx: &mut Context, container: Container, items: Arc<[Type]>) -> Operand {
    Operand {
        origin: Origin::Fresh,
        ..cx.op(Op::NewContainer, [], Type::Container(container, items))
    }
}

fn find_field(cx: &Context, container: &Operand, name: &str) -> Result<(&'static str, Type)> {
    let field = container.ty.fields().into_iter().find(|field| field.0 == name);
    field.ok_or_else(|| cx.error(format!("{} has no field '{name}'", container.ty)))
}

pub fn read_field(cx: &mut Context, container: &Operand, name: &str) -> Result<Operand> {
    let (name, ty) = find_field(cx, container, name)?;
    Ok(cx.op(Op::Field(name), [container.clone()], ty))
}

pub fn assign_field(
    cx: &mut Context,
    container: &Operand,
    name: &str,
    value: Operand,
) -> Result<()> {
    let (name, ty) = find_field(cx, container, name)?;
    let value = convert(cx, value, &ty)?;
    cx.run(Op::SetField(name), [container.clone(), value]);
    note_resize(cx, container);
    Ok(())
}

/// Adds an item, or a key and a value.
pub fn add_row(
    cx: &mut Context,
    container: Container,
    whole: &Operand,
    row: Vec<Operand>,
) -> Result<()> {
    let method = match container {
        Container::List | Container::TypedList => "list.append",
        Container::Set => "set.add",
        Container::Dict => "dict.__setitem__",
    };
    call_library(cx, method, [vec![whole.clone()], row].concat().into()).map(drop)
}

/// Each of `rows` is an item, or a key and a value.
pub fn filled_container(
    cx: &mut Context,
    container: Container,
    rows: Vec<Vec<Operand>>,
) -> Result<Operand> {
    let column = |position: usize| match Joined::common_type(rows.iter().map(|row| &row[position]))
    {
        Some(ty) => Ok(ty),
        None => {
            refuse!(cx, "the items of a {} must have one type", container.name(); "use a tuple")
        }
    };
    let types = (0..rows.first().map_or(0, Vec::len)).map(column).collect::<Result<Vec<_>>>()?;
    let whole = empty_container(cx, container, Some(types).filter(|types| !types.is_empty()))?;
    let Type::Container(_, types) = &whole.ty else { return Err(Error::Consequent) };
    for row in rows {
        let row = row.into_iter().zip(&**types).map(|(item, ty)| convert(cx, item, ty));
        let row = row.collect::<Result<_>>()?;
        add_row(cx, container, &whole, row)?;
    }
    Ok(whole)
}
