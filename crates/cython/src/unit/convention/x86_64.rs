//! The System V convention of x86-64.
//!
//! C cuts an aggregate of up to 16 bytes into words, which go in registers if all of them fit, and
//! copies any other to the stack. A back end puts arguments on the stack once the registers have run
//! out. So the list has first all that goes in registers, then unused words up to the last integer
//! register, and then the words of the stack.
//!
//! ```text
//! f(Big b, double complex z, int n)       f(z.real, z.imag, n, _, _, _, _, _, b[0], b[1], b[2])
//! ```

use hotloop_ir::Scalar;

use super::members::{collect_leaves, has_extended, is_extended, is_passed_by_address};
use super::{Convention, Returned, Word};
use crate::model::symbols::Declarations;
use crate::model::types::Type;

const INTEGER_REGISTERS: usize = 6;
const FLOAT_REGISTERS: usize = 8;
/// Each word of a struct is an argument, so there must be a limit.
const MAX_BYTES: u32 = 1 << 10;

enum Class {
    Registers(Vec<Scalar>),
    Memory,
}

/// `None` if C cannot pass one of the types, or if too little is known of it.
pub(super) fn convention(
    declarations: &Declarations,
    parameters: &[Type],
    result: &Type,
) -> Option<Convention> {
    let result = match result {
        ty if !ty.is_aggregate() => Returned::Scalar(ty.scalar()),
        ty if is_passed_by_address(declarations, ty) => Returned::Memory,
        ty if ty.is_long_double()
            || declarations.size_of(ty) == 16 && is_extended(declarations, ty) =>
        {
            Returned::Extended(declarations.size_of(ty) / 16)
        }
        ty => match classify(declarations, ty)? {
            Class::Registers(scalars) => Returned::Registers(scalars, declarations.size_of(ty)),
            Class::Memory => Returned::Memory,
        },
    };
    let mut words =
        Vec::from_iter(matches!(result, Returned::Memory).then_some((Word::Result, Scalar::Ptr)));
    let count = |words: &[(Word, Scalar)], is_float| {
        words.iter().filter(|it| it.1.is_float() == is_float).count()
    };
    let mut stack = Vec::new();
    for (at, ty) in parameters.iter().enumerate() {
        let part = |(number, scalar): (u32, Scalar)| (Word::Part(at, 8 * number), scalar);
        let scalar = ty.scalar().or(is_passed_by_address(declarations, ty).then_some(Scalar::Ptr));
        let wanted = match scalar {
            Some(scalar) => Some(vec![(Word::Scalar(at), scalar)]),
            None => match classify(declarations, ty)? {
                Class::Registers(scalars) => Some((0..).zip(scalars).map(part).collect()),
                Class::Memory => None,
            },
        };
        let fits = |wanted: &Vec<_>| {
            count(&words, false) + count(wanted, false) <= INTEGER_REGISTERS
                && count(&words, true) + count(wanted, true) <= FLOAT_REGISTERS
        };
        match (wanted.filter(fits), scalar) {
            (Some(wanted), _) => words.extend(wanted),
            (None, Some(scalar)) => stack.push((Word::Scalar(at), scalar)),
            (None, None) => {
                if declarations.layout_of(ty).align > 8 && stack.len() % 2 == 1 {
                    stack.push((Word::Unused, Scalar::U64));
                }
                stack.extend(
                    (0..declarations.size_of(ty).div_ceil(8))
                        .map(|number| part((number, Scalar::U64))),
                );
            }
        }
    }
    // A float is on the stack only if its registers have run out by themselves.
    let unused = if stack.is_empty() { 0 } else { INTEGER_REGISTERS - count(&words, false) };
    words.extend(std::iter::repeat_n((Word::Unused, Scalar::U64), unused).chain(stack));
    Some(Convention {
        words,
        sizes: parameters.iter().map(|ty| declarations.size_of(ty)).collect(),
        result,
    })
}

fn classify(declarations: &Declarations, ty: &Type) -> Option<Class> {
    let layout = declarations.layout_of(ty);
    if !(1..=MAX_BYTES).contains(&layout.size) || layout.align > 16 {
        return None;
    } else if layout.size > 16 || has_extended(declarations, ty) {
        return Some(Class::Memory);
    }
    let (mut leaves, mut is_partial) = (Vec::new(), false);
    collect_leaves(declarations, ty, 0, &mut leaves, &mut is_partial);
    if leaves.iter().any(|(offset, scalar)| offset % scalar.bytes() != 0) {
        return Some(Class::Memory);
    }
    // A word is a float's only if nothing else is in it, not even an undeclared field.
    let scalar = |start: u32| {
        let inside = || leaves.iter().filter(|(offset, _)| offset / 8 == start / 8);
        let is_covered =
            |byte| inside().any(|(offset, it)| (*offset..offset + it.bytes()).contains(&byte));
        match inside().all(|(_, scalar)| scalar.is_float()) {
            false => Some(Scalar::U64),
            true => (!is_partial || (start..layout.size.min(start + 8)).all(is_covered))
                .then_some(Scalar::F64),
        }
    };
    (0..layout.size).step_by(8).map(scalar).collect::<Option<_>>().map(Class::Registers)
}
