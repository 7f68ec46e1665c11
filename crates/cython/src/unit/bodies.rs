//! Lowers the body of every function that is needed.

use std::collections::HashSet;

use hotloop_ir::{self as ir, Diagnostic};

use crate::model::symbols::{FunctionId, Origin, ScopeId};
use crate::unit::Unit;
use crate::{Errors, emit};

/// Queues the module's own functions, used or not, so that all their errors are found.
pub fn reserve_all(unit: &mut Unit) {
    let functions = unit.declarations.functions.iter().zip(0..);
    for (function, id) in functions.filter(|(function, _)| function.scope == ScopeId::MAIN) {
        if matches!(function.origin, Origin::Defined(_) | Origin::Statements(_)) {
            unit.reserve(FunctionId(id));
        }
    }
    unit.pending.reverse();
}

/// Goes on after an error, so that one build shows those of all its functions.
pub fn lower_pending(unit: &mut Unit) -> Result<(), Errors> {
    let (mut errors, mut seen) = (Vec::new(), HashSet::new());
    while let Some((id, place)) = unit.pending.pop() {
        let body = match crate::check_body(unit.declarations, unit.sources, id) {
            Ok(body) => body,
            Err(found) => {
                // Specialisations share their lines, and functions the declarations that they use.
                let new = found.into_iter().filter(|error| seen.insert(error.span));
                errors.extend(new.map(|error| in_specialisation(unit, error, id)));
                continue;
            }
        };
        let name = unit.module.function(place).name.clone();
        let mut function = emit::emit(unit, id, &name, &body);
        function.linkage = ir::Linkage::Private;
        unit.module.functions[place.index()] = function;
        unit.sites.claim(&unit.module, id);
    }
    if errors.is_empty() { Ok(()) } else { Err(Errors(errors)) }
}

fn in_specialisation(unit: &Unit, mut error: Diagnostic, id: FunctionId) -> Diagnostic {
    let declarations = unit.declarations;
    error.notes.extend(declarations[id].specialisation.iter().map(|bound| {
        format!(
            "where `{}` is `{}`",
            declarations[bound.fused].name,
            declarations.type_name(&bound.ty)
        )
    }));
    error
}
