//! Python 2's imports, which `py2_import` and `language_level=2` ask for: within a package, a name
//! means the module beside this one if there is one.

use crate::dynamic::support;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::start_of;

/// `relative` if the package has `module`, and else `absolute`.
fn either(module: &str, relative: StmtKind, absolute: StmtKind, span: hotloop_ir::Span) -> Stmt {
    let here = start_of(span);
    let test = support("is_in_package", here)
        .call([Expr::string(module, here), Expr::name("__package__", here)]);
    let [body, orelse] = [relative, absolute].map(|kind| vec![Stmt::new(kind, span)]);
    Stmt::new(StmtKind::If { test, body, orelse }, span)
}

/// `import a.b` as `from . import a`, and `import a.b as c` as `from .a import b as c`.
fn relative(alias: &Alias) -> StmtKind {
    let (module, name) = match (&alias.asname, alias.name.rsplit_once('.')) {
        (Some(_), Some((module, name))) => (Some(module.to_owned()), name),
        (Some(_), None) => (None, &*alias.name),
        (None, _) => (None, alias.bound_name()),
    };
    let names = vec![Alias { name: name.to_owned(), ..alias.clone() }];
    StmtKind::ImportFrom { module, names, level: 1 }
}

/// What takes the place of `statement`, if it is an import.
pub(super) fn implicit_import(statement: &Stmt) -> Option<Vec<Stmt>> {
    match &statement.kind {
        StmtKind::Import(aliases) => {
            let one = |alias: &Alias| {
                let absolute = StmtKind::Import(vec![alias.clone()]);
                either(&alias.name, relative(alias), absolute, statement.span)
            };
            Some(aliases.iter().map(one).collect())
        }
        StmtKind::ImportFrom { module: Some(name), names, level: 0 } if name != "__future__" => {
            let (module, names) = (Some(name.clone()), names.clone());
            let relative = StmtKind::ImportFrom { module, names, level: 1 };
            Some(vec![either(name, relative, statement.kind.clone(), statement.span)])
        }
        _ => None,
    }
}
