//! Notes what [`crate::model::cython_abi`] needs of declarations as they are written.

use hotloop_syntax::ast::{Stmt, StmtKind};

use crate::model::cython_abi::GeneratedType;
use crate::model::symbols::{Declarations, ScopeId, Symbol};
use crate::unit::export_name;

/// Notes the types that a file declares outside `cdef extern` blocks. Our own files declare the types
/// of headers in that way too, and only NumPy's has others.
pub(super) fn note_types(
    declarations: &mut Declarations,
    scope: ScopeId,
    is_library: bool,
    body: &[Stmt],
) {
    for statement in body {
        let (tag, name) = match &statement.kind {
            StmtKind::CTypedef { name, .. } => ("", name),
            StmtKind::CStruct(it) if it.is_typedef => ("", &it.name),
            StmtKind::CStruct(it) => (if it.is_union { "union " } else { "struct " }, &it.name),
            StmtKind::CEnum(it) if let Some(name) = &it.name => {
                (if it.is_typedef { "" } else { "enum " }, name)
            }
            _ => continue,
        };
        let is_generated =
            !is_library || declarations[scope].name == "numpy" && name.ends_with("_t");
        if is_generated && let Some(Symbol::Type(ty)) = declarations.lookup(scope, name) {
            let in_c = format!("{tag}{}", declarations.mangled("__pyx_t_", scope, name));
            declarations.generated_types.push(GeneratedType { name: name.clone(), ty, in_c });
        }
    }
}

/// Names the capsules of the functions and variables in the module's own `.pxd` file.
pub(super) fn name_capsules(declarations: &Declarations, pxd: &[Stmt]) -> Vec<(String, String)> {
    let mut capsules = Vec::new();
    for statement in pxd {
        match &statement.kind {
            StmtKind::FunctionDef(written)
                if let Some(Symbol::Function(ids)) =
                    declarations.lookup(ScopeId::MAIN, &written.name) =>
            {
                capsules.extend(ids.iter().map(|id| &declarations[*id]).filter_map(|function| {
                    Some((export_name(function), declarations.function_capsule(function, written)?))
                }));
            }
            StmtKind::CVariables(variables) => capsules.extend(variables.iter().filter_map(|it| {
                Some((it.name.clone(), declarations.in_cython_c(ScopeId::MAIN.into(), &it.c_type)?))
            })),
            _ => {}
        }
    }
    capsules
}
