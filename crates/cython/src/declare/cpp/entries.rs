//! The ways from Python to C++ values. The runtime knows no C++ type, so machine code converts them.
//!
//! ```text
//! cpdef string f(vector[int] v): ...      def f(vector[int] v): return f(v)
//!
//! cdef public string name                 property name:
//!                                             def __get__(self): return self.name
//!                                             def __set__(self, value): self.name = value
//! ```

use std::sync::Arc;

use hotloop_ir::Span;
use hotloop_syntax::ast::{
    Expr, FunctionDef, Parameter, ParameterKind, Stmt, StmtKind, Visibility,
};
use hotloop_syntax::scoping::bindings;

use crate::declare::Result;
use crate::declare::functions::{Home, add_functions, specialise};
use crate::model::cpp::standard::cpp_converts;
use crate::model::cpp::{held_by, pickling_property};
use crate::model::symbols::{
    ClassId, Construct, Declarations, Field, FunctionId, FunctionKind, Origin, ScopeId,
};
use crate::model::types::ObjectClass;

/// `body` is the module's.
pub fn add_python_entries(declarations: &mut Declarations, body: &mut [Stmt]) -> Result {
    for statement in body {
        match &mut statement.kind {
            StmtKind::FunctionDef(function) => replace_entry(declarations, function)?,
            StmtKind::ClassDef(class)
                if let Some(&Construct::Class(id)) = declarations.constructs.get(&class.span) =>
            {
                let class = Arc::make_mut(class);
                add_python_entries(declarations, &mut class.body)?;
                let is_pickled = is_pickled(declarations, id, &class.body);
                class.body.extend(properties(declarations, id, class.span, is_pickled));
            }
            StmtKind::CExtern { body, .. } => add_python_entries(declarations, body)?,
            _ => {}
        }
    }
    Ok(())
}

/// Lets Python call a `def` in place of a `cpdef` function that passes C++ values, or may throw.
fn replace_entry(declarations: &mut Declarations, definition: &FunctionDef) -> Result {
    let Some(Construct::Native(ids)) = declarations.constructs.get(&definition.span) else {
        return Ok(());
    };
    let passes_cpp = |id: &&FunctionId| {
        let signature = &declarations[**id].signature;
        declarations.cpp.header_functions.contains_key(&definition.span)
            || signature.parameters.iter().chain([&signature.result]).any(|ty| ty.needs_cpp())
    };
    let Some(function) = ids.iter().find(passes_cpp).map(|id| declarations[*id].clone()) else {
        return Ok(());
    };
    if function.kind != FunctionKind::Cpdef {
        return Ok(());
    }
    let span = definition.span;
    // Through its class, a method is called whatever overrides it.
    let callee = match function.enclosing.last() {
        Some(class) => Expr::name(class, span).attribute(&definition.name),
        None => Expr::name(&definition.name, span),
    };
    let mut parameters = definition.parameters.clone();
    for (at, parameter) in parameters.iter_mut().enumerate().filter(|it| it.1.name.is_empty()) {
        parameter.name = format!(".{at}");
    }
    let call =
        callee.call(Vec::from_iter(parameters.iter().map(|it| Expr::name(&it.name, it.span))));
    let body = vec![call.into_return()];
    let entry =
        Arc::new(FunctionDef { c: None, parameters, body, returns: None, ..definition.clone() });
    let home = Home {
        scope: ScopeId::MAIN,
        class: function.class,
        enclosing: &function.enclosing,
        directives: function.directives,
    };
    let functions = specialise(declarations, home, &entry, Origin::Defined(entry.clone()))?;
    let ids = add_functions(declarations, functions);
    declarations.constructs.insert(span, Construct::Native(ids));
    Ok(())
}

/// Whether the class may be pickled by default, as far as its own definition says.
fn is_pickled(declarations: &Declarations, id: ClassId, body: &[Stmt]) -> bool {
    let (class, names) = (&declarations[id], bindings(body));
    let converts = |field: &Field| {
        let ty = held_by(declarations, &field.ty).unwrap_or(&field.ty);
        let is_struct = ty.as_class().is_some_and(|it| declarations[it.class].is_struct);
        cpp_converts(declarations, ty) && (!is_struct || class.directives.auto_pickle == Some(true))
    };
    class.directives.auto_pickle != Some(false)
        && !names.iter().any(|it| matches!(it.name, "__cinit__" | "__reduce__" | "__reduce_ex__"))
        && class.fields.iter().all(converts)
}

/// Makes the class's fields of C++ types private, and gives the properties that take their place:
/// one for each that is `public` or `readonly`, and a hidden one for each if it `is_pickled`.
fn properties(
    declarations: &mut Declarations,
    id: ClassId,
    class: Span,
    is_pickled: bool,
) -> Vec<Stmt> {
    let inherited = match declarations[id].base {
        ObjectClass::Class(base) => declarations[base].fields.len(),
        _ => 0,
    };
    // A definition is known by its span, and no other ends where the class's statement starts.
    let mut spans =
        (0..class.end - class.start).map(|length| Span { end: class.start + 1 + length, ..class });
    let fields = declarations[id].fields.iter_mut().skip(inherited);
    let mut statements = Vec::new();
    for field in fields.filter(|it| it.ty.holds_class()) {
        let visibility = std::mem::take(&mut field.visibility);
        let mut method = |name: &str, parameters: &[&str], body: &dyn Fn(Expr, Span) -> Stmt| {
            let span = spans.next().unwrap_or(class);
            let parameter = |name: &&str| Parameter {
                name: (*name).into(),
                kind: ParameterKind::PositionalOrKeyword,
                annotation: None,
                default: None,
                c_type: None,
                accepts_none: None,
                span,
            };
            let body = vec![body(Expr::name("self", span).attribute(&field.name), span)];
            let function =
                FunctionDef::new(name, parameters.iter().map(parameter).collect(), body, span);
            Stmt::new(StmtKind::FunctionDef(function.into()), span)
        };
        let is_visible = matches!(visibility, Visibility::Public | Visibility::Readonly);
        let visible = is_visible.then(|| (field.name.clone(), visibility == Visibility::Public));
        let hidden = is_pickled.then(|| (pickling_property(&field.name), true));
        for (name, has_setter) in visible.into_iter().chain(hidden) {
            let mut body = vec![method("__get__", &["self"], &|it, _| it.into_return())];
            if has_setter {
                body.push(method("__set__", &["self", "value"], &|it, span| {
                    it.assign(Expr::name("value", span))
                }));
            }
            statements.push(Stmt::new(StmtKind::Property { name, body }, class));
        }
    }
    statements
}
