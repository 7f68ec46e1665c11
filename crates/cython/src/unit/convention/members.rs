//! What an aggregate consists of, as far as it is known.

use hotloop_ir::Scalar;

use crate::model::cpp::Standard;
use crate::model::cpp::layout::known_traits;
use crate::model::cpp::standard::standard_class;
use crate::model::symbols::Declarations;
use crate::model::types::Type;

/// C++ passes a class that is more than its bytes by the address of the caller's copy, as we do.
pub(super) fn is_passed_by_address(declarations: &Declarations, ty: &Type) -> bool {
    ty.holds_class() && !known_traits(declarations, ty).passes_plainly
}

/// Whether there is a `long double` in `ty`.
pub(super) fn has_extended(declarations: &Declarations, ty: &Type) -> bool {
    ty.is_long_double()
        || members(declarations, ty).iter().any(|it| has_extended(declarations, it.1))
}

/// Whether there is nothing else in it.
pub(super) fn is_extended(declarations: &Declarations, ty: &Type) -> bool {
    has_extended(declarations, ty)
        && members(declarations, ty).iter().all(|it| is_extended(declarations, it.1))
}

/// Appends the offset and the type of each scalar that is known to lie in `ty`.
pub(super) fn collect_leaves(
    declarations: &Declarations,
    ty: &Type,
    start: u32,
    leaves: &mut Vec<(u32, Scalar)>,
    is_partial: &mut bool,
) {
    if let Type::Complex(part) = ty {
        let parts = [start, start + part.bytes()];
        return leaves.extend(parts.into_iter().filter_map(|at| Some((at, part.scalar()?))));
    }
    *is_partial |= matches!(ty, Type::Struct(id) if declarations[*id].is_partial);
    *is_partial |= matches!(ty, Type::Cpp(_)) && members(declarations, ty).is_empty();
    leaves.extend(ty.scalar().map(|scalar| (start, scalar)));
    leaves.extend(
        [start, start + 8].into_iter().filter(|_| ty.is_int128()).map(|at| (at, Scalar::U64)),
    );
    for (offset, member) in members(declarations, ty) {
        collect_leaves(declarations, member, start + offset, leaves, is_partial);
    }
}

/// The known members of a small array, tuple or struct, with their offsets.
fn members<'a>(declarations: &'a Declarations, ty: &'a Type) -> Vec<(u32, &'a Type)> {
    match ty {
        Type::Array(item, length) => {
            (0..(*length).min(16)).map(|at| (at * declarations.size_of(item), &**item)).collect()
        }
        Type::Tuple(items) => {
            declarations.lay_out(items.iter(), 0).0.into_iter().zip(&**items).collect()
        }
        Type::Cpp(class) => match standard_class(declarations, class) {
            Some(Standard::Pair(first, second)) => {
                let parts = [&first.ty, &second.ty];
                declarations.lay_out(parts.into_iter(), 0).0.into_iter().zip(parts).collect()
            }
            Some(Standard::StringView) => vec![(0, &Type::SIZE_T), (8, &Type::SIZE_T)],
            _ => Vec::new(),
        },
        Type::Struct(id) => {
            let record = &declarations[*id];
            // An undeclared member of a union may lie under any of the others.
            let is_telling = |ty: &&Type| {
                !(record.is_partial && record.is_union)
                    || ty.scalar().is_some_and(|it| !it.is_float())
            };
            record
                .fields
                .iter()
                .filter_map(|it| Some((it.offset, it.stored_type().filter(is_telling)?)))
                .collect()
        }
        _ => Vec::new(),
    }
}
