//! The last steps on each function, once it is known which arrays remain.

use rustc_hash::FxHashSet;

use super::Functions;
use super::lifetimes::{Lifetimes, owners};
use super::memory::{Memory, Roots, name_of};
use crate::typed::{
    Elements, Function, Header, Op, Operand, Role, Stmt, Word, any, retain, walk, walk_mut,
};
use crate::{Layout, Type};

/// The most bytes on the stack for one array, and for all those of a function.
const MAX_ARRAY_BYTES: u64 = 512;
const MAX_FUNCTION_BYTES: u64 = 4096;

pub fn run(function: &mut Function, functions: &Functions) {
    if any(&function.body.body, super::makes_array) {
        let memory = Memory::of(function, functions);
        find_suspects(function, &memory);
        blend_masked_stores(function, &memory);
        move_to_stack(function, &memory, functions);
    }
    drop_needless_references(function);
}

/// Says of each assignment which of its arrays may overlap its target.
fn find_suspects(function: &mut Function, memory: &Memory) {
    // The strided views whose elements are known to be distinct.
    let mut slices = FxHashSet::default();
    walk_mut(&mut function.body.body, &mut |statement| {
        let is_distinct = |array: &Operand| {
            array.array().is_some_and(|ty| ty.layout != Layout::Any)
                || slices.contains(&name_of(array))
        };
        match statement {
            Stmt::Let { value, op: Op::Subscript, operands, .. } if is_distinct(&operands[0]) => {
                slices.insert(Word::Of(*value, 1));
            }
            Stmt::Nested(
                Header::Elements(Elements { arrays, role: Role::Assign { suspects, .. }, .. }),
                _,
            ) => {
                let (target, roots) = (&arrays[0], memory.roots(&arrays[0]));
                let is_suspect = |(position, array): &(usize, &Operand)| match position {
                    0 => !is_distinct(target),
                    _ => {
                        array.words[1..] != target.words[1..]
                            && memory.roots(array).may_meet(&roots)
                    }
                };
                *suspects = arrays.iter().enumerate().filter(is_suspect).map(|it| it.0).collect();
            }
            _ => {}
        }
    });
}

/// Makes a masked assignment store the old value where the mask is false, which is several times quicker
/// in lanes. Another thread could be storing there, unless the array is this function's own.
fn blend_masked_stores(function: &mut Function, memory: &Memory) {
    if any(&function.body.body, |it| matches!(it, Stmt::Region(_))) {
        return;
    }
    let mut body = std::mem::take(&mut function.body.body);
    walk_mut(&mut body, &mut |statement| {
        let Stmt::Nested(Header::Elements(elements), body) = statement else { return };
        let roots = memory.all(elements.arrays.first());
        if matches!(elements.role, Role::Assign { is_masked: true, .. })
            && !(roots.is_unknown || roots.has_outside())
            && let Some(Stmt::If { condition, mut arms, .. }) = body.pop()
            && let Some(Stmt::Let { operands, .. }) = arms[0].body.pop()
            && let Ok([view, new]) = <[Operand; 2]>::try_from(operands)
        {
            let (value, blended) = function.new_value(new.ty.clone());
            arms[1].result = function.push(body, Op::Load, vec![view.clone()], new.ty.clone());
            arms[0].result = new;
            body.push(Stmt::If { condition, arms, value });
            function.push(body, Op::Store, vec![view, blended], Type::None);
        }
    });
    function.body.body = body;
}

/// Moves the small arrays of constant shape that nothing refers to after the end of their block.
fn move_to_stack(function: &mut Function, memory: &Memory, functions: &Functions) {
    let Function { body, values, is_library, .. } = function;
    let (mut escaping, mut room) = (Roots::default(), MAX_FUNCTION_BYTES);
    walk(&body.body, &mut |statement| {
        escaping.add(&memory.kept_by(statement, *is_library, functions));
        match statement {
            // A generator's stack does not last from one item to the next.
            Stmt::Yield(_) => room = 0,
            Stmt::If { .. } | Stmt::Declare(..) | Stmt::Set(..) | Stmt::Return(_) => {
                statement.operands(|operand| escaping.add(&memory.roots(operand)))
            }
            _ => {}
        }
    });
    walk_mut(&mut body.body, &mut |statement| {
        let Stmt::Let { value, op: op @ Op::Allocate, operands, .. } = statement else { return };
        let Type::Array(array) = &values[value.0 as usize] else { return };
        let mut extents = operands[0].words.iter().map(|extent| extent.bits());
        let bytes = extents.try_fold(array.element.bytes() as u64, |all, it| all.checked_mul(it?));
        if let Some(bytes) = bytes.filter(|bytes| (1..=MAX_ARRAY_BYTES.min(room)).contains(bytes))
            && !escaping.sites.contains(value)
        {
            (*op, room) = (Op::OnStack, room - bytes);
        }
    });
}

fn drop_needless_references(function: &mut Function) {
    let lifetimes = Lifetimes::of(function);
    let lasts = |value: &Operand| owners(value).all(|owner| lifetimes.lasts(owner));
    let mut owning = FxHashSet::default();
    walk_mut(&mut function.body.body, &mut |statement| match statement {
        Stmt::Own { value, .. } if lasts(value) => *value = Operand::none(),
        Stmt::Own { variable, .. } => _ = owning.insert(*variable),
        _ => {}
    });
    retain(&mut function.body.body, &mut |statement| match statement {
        Stmt::Own { variable, .. } => owning.contains(variable),
        Stmt::Let { op: Op::Keep, operands, .. } => !lasts(&operands[0]),
        _ => true,
    });
}
