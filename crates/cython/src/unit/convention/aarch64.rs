//! The procedure call standard of 64-bit Arm.
//!
//! An aggregate of up to four floats of one type takes a register for each. Any other of up to 16
//! bytes takes general registers, and a larger one is passed as the address of a copy.
//!
//! ```text
//! f(Big b, float complex z, int n)        f(&copy of b, z.real, z.imag, n)
//! ```
//!
//! The IR cannot spell three cases, which so have no convention: a `long double`, a small aggregate
//! for which no registers are left, and a large result, whose address has a register of its own.

use hotloop_ir::Scalar;

use super::members::{collect_leaves, has_extended, is_passed_by_address};
use super::{Convention, Returned, Word, offsets};
use crate::model::symbols::Declarations;
use crate::model::types::Type;

/// Of each kind.
const REGISTERS: usize = 8;
const MAX_FLOATS: u32 = 4;

enum Class {
    Registers(Vec<Scalar>),
    Indirect,
}

pub(super) fn convention(
    declarations: &Declarations,
    parameters: &[Type],
    result: &Type,
) -> Option<Convention> {
    let result = match result {
        ty if !ty.is_aggregate() => Returned::Scalar(ty.scalar()),
        ty if is_passed_by_address(declarations, ty) => return None,
        ty => match classify(declarations, ty)? {
            Class::Registers(scalars) => Returned::Registers(scalars, declarations.size_of(ty)),
            Class::Indirect => return None,
        },
    };
    let mut words = Vec::new();
    for (at, ty) in parameters.iter().enumerate() {
        match ty.scalar().or(is_passed_by_address(declarations, ty).then_some(Scalar::Ptr)) {
            Some(scalar) => words.push((Word::Scalar(at), scalar)),
            None => match classify(declarations, ty)? {
                Class::Indirect => words.push((Word::Copy(at), Scalar::Ptr)),
                Class::Registers(scalars) => {
                    let parts = offsets(&scalars).map(|offset| Word::Part(at, offset));
                    words.extend(parts.zip(scalars.iter().copied()));
                    let of_its_kind =
                        words.iter().filter(|it| it.1.is_float() == scalars[0].is_float());
                    (of_its_kind.count() <= REGISTERS).then_some(())?;
                }
            },
        }
    }
    let sizes = parameters.iter().map(|ty| declarations.size_of(ty)).collect();
    Some(Convention { words, sizes, result })
}

fn classify(declarations: &Declarations, ty: &Type) -> Option<Class> {
    let layout = declarations.layout_of(ty);
    if layout.size > 8 * MAX_FLOATS && !has_extended(declarations, ty) {
        return Some(Class::Indirect);
    } else if layout.size == 0 || layout.align > 8 || has_extended(declarations, ty) {
        return None;
    }
    let (mut leaves, mut is_partial) = (Vec::new(), false);
    collect_leaves(declarations, ty, 0, &mut leaves, &mut is_partial);
    let first = leaves.first().map(|leaf| leaf.1);
    if leaves.iter().all(|leaf| leaf.1.is_float() && Some(leaf.1) == first) {
        // Undeclared fields may or may not be floats of that type too.
        let float = first?;
        let count = layout.size / float.bytes();
        let is_covered = (0..count).all(|at| leaves.contains(&(at * float.bytes(), float)));
        if count <= MAX_FLOATS {
            return is_covered.then(|| Class::Registers(vec![float; count as usize]));
        }
    }
    Some(match layout.size {
        ..=16 => Class::Registers(vec![Scalar::U64; layout.size.div_ceil(8) as usize]),
        _ => Class::Indirect,
    })
}
