//! The code that makes structs, and reads and writes their fields.

use hotloop_ir::{CompareOp, Routine, Scalar, Value};

use super::code::{Code, owners};
use crate::typed::{Access, Parts};
use crate::{BLOCK_HEADER, BlockLayout, Type};

fn layout_of(ty: &Type) -> &BlockLayout {
    let Type::Struct(inner) = ty else { unreachable!("{ty} is not a struct") };
    inner.layout()
}

/// The address of each word of a field.
fn addresses(code: &mut Code, (ty, parts): &Parts, field: usize) -> Vec<Value> {
    let address = |word: &usize| code.builder.offset_by(parts[0], BLOCK_HEADER + 8 * *word as i64);
    layout_of(ty).positions[field].iter().map(address).collect()
}

fn load(code: &mut Code, whole: &Parts, field: usize, stored: &Type) -> Vec<Value> {
    let words = addresses(code, whole, field).into_iter().zip(stored.scalars());
    words.map(|(address, scalar)| code.builder.load(scalar, address)).collect()
}

pub fn allocate(code: &mut Code, ty: &Type) -> Value {
    let &BlockLayout { cells, words_in_a_cell, owners, .. } = layout_of(ty);
    let [count, words, bytes] = [cells, words_in_a_cell, 8 * cells * words_in_a_cell]
        .map(|number| code.builder.index(number as i64));
    let mask = code.builder.constant(Scalar::U64, owners);
    let block = code.builder.routine_result(Routine::AllocateCells, &[count, words, mask]);
    code.check_allocation(block, bytes);
    block
}

pub fn read(
    code: &mut Code,
    whole: &Parts,
    field: usize,
    access: Access,
    stored: &Type,
) -> Vec<Value> {
    if access == Access::Speculative {
        return read_unless_null(code, whole, field, stored);
    }
    let parts = load(code, whole, field, stored);
    if access == Access::Counted {
        owners(stored, &parts).into_iter().for_each(|owner| code.counting().1.retain(owner));
    }
    parts
}

fn read_unless_null(code: &mut Code, whole: &Parts, field: usize, stored: &Type) -> Vec<Value> {
    let declare = |scalar| {
        let zero = code.builder.constant(scalar, 0);
        code.builder.var(zero)
    };
    let locals: Vec<_> = stored.scalars().into_iter().map(declare).collect();
    let condition = code.builder.compare_with(CompareOp::Ne, whole.1[0], 0);
    code.builder.open();
    for (local, part) in locals.iter().zip(load(code, whole, field, stored)) {
        code.builder.set(*local, part);
    }
    let then = code.builder.close();
    code.builder.push(hotloop_ir::Stmt::If { condition, then, otherwise: Vec::new() });
    locals.into_iter().map(|local| code.builder.get(local)).collect()
}

pub fn write(code: &mut Code, whole: &Parts, field: usize, (stored, parts): &Parts) {
    let addresses = addresses(code, whole, field);
    let load = |address| code.builder.load(Scalar::Ptr, address);
    let old: Vec<_> = owners(stored, &addresses).into_iter().map(load).collect();
    owners(stored, parts).into_iter().for_each(|owner| code.counting().1.retain(owner));
    addresses.iter().zip(parts).for_each(|(address, part)| code.builder.store(*address, *part));
    old.into_iter().for_each(|owner| code.counting().1.release(owner));
}
