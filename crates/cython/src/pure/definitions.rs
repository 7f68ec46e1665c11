//! Functions: what their decorators, annotations and `.pxd` make of them.

use std::collections::HashSet;
use std::sync::Arc;

use hotloop_ir::Diagnostic;

use super::annotations::Annotations;
use super::docstrings::accessor;
use super::names::{Names, Special};
use super::types::TypeReader;
use super::{Result, Scope, ScopeKind, is_true};
use crate::model::special::is_special;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::prepend;
use hotloop_syntax::visit::walk_statements;

/// What the decorators of a function declare.
#[derive(Default)]
struct Decorated {
    c: CFunction,
    is_c: bool,
    locals: Vec<CVariable>,
}

/// Gives a function the C signature that its decorators or its `.pxd` declare. Returns the
/// variables of `cython.locals`.
pub(super) fn apply_decorators(
    types: TypeReader,
    function: &mut FunctionDef,
    outer: &Scope,
) -> Result<Vec<CVariable>> {
    let mut decorated = Decorated::default();
    for decorator in std::mem::take(&mut function.decorator_list) {
        if types.names.is_special(&decorator, "staticmethod") {
            function.decorator_list.push(Expr::name("staticmethod", decorator.span));
        } else if !decorate(types, &decorator, &mut decorated)? {
            function.decorator_list.push(decorator);
        }
    }
    let prototype = outer.pxd.iter().find_map(|statement| match &statement.kind {
        StmtKind::FunctionDef(it) if it.name == function.name && it.body.is_empty() => Some(it),
        _ => None,
    });
    if let Some(prototype) = prototype.filter(|_| function.c.is_none()) {
        for decorator in &prototype.decorator_list {
            decorate(types, decorator, &mut decorated)?;
        }
        if !decorated.is_c {
            augment(types, function, prototype)?;
        }
    }
    if decorated.is_c && function.c.is_none() {
        if outer.kind == ScopeKind::Function || function.is_async {
            let message = "a nested or `async` function cannot be a C function";
            return Err(Diagnostic::new(message, function.span));
        }
        function.c = Some(decorated.c);
    }
    // As in Cython, a `cdef` method is given its instance even so.
    if function.c.as_ref().is_some_and(|c| !c.overridable) {
        function.decorator_list.retain(|it| it.as_name() != Some("classmethod"));
    }
    Ok(decorated.locals)
}

/// In a definition a lone word is the name of a parameter, even if it is that of a C type.
pub(super) fn name_parameters(function: &mut FunctionDef) {
    let is_defined = !function.body.is_empty();
    for parameter in function.parameters.iter_mut().filter(|it| is_defined && it.name.is_empty()) {
        if let Some(CTypeKind::Named(path)) = parameter.c_type.as_ref().map(|it| &it.kind)
            && let [word] = &path[..]
            && word != "void"
            && !word.contains(' ')
        {
            (parameter.name, parameter.c_type) = (word.clone(), None);
        }
    }
}

/// Records what `decorator` declares, and says whether it has no other effect.
fn decorate(types: TypeReader, decorator: &Expr, decorated: &mut Decorated) -> Result<bool> {
    let Some(special) = types.names.special(decorator) else { return Ok(false) };
    let (c, is_on) = (&mut decorated.c, special.args.first().is_none_or(is_true));
    match (&*special.name, special.args) {
        ("cfunc", _) => decorated.is_c = true,
        ("ccall", _) => (decorated.is_c, c.overridable) = (true, true),
        ("inline", _) => c.inline = true,
        ("nogil", _) => c.signature.nogil = is_on,
        ("with_gil" | "gil", _) => c.signature.with_gil = is_on,
        ("returns", [result]) => c.signature.result = Some(types.c_type(result)?),
        ("returns", _) => return special.misused("type"),
        ("exceptval", _) => c.signature.exception = exception_spec(&special),
        ("locals", _) => decorated.locals.extend(types.variables(&special)?),
        _ => return Ok(false),
    }
    Ok(true)
}

/// Gives a `def` the C signature that the `.pxd` has for it.
fn augment(types: TypeReader, function: &mut FunctionDef, prototype: &FunctionDef) -> Result<()> {
    if function.parameters.len() != prototype.parameters.len() {
        let error = Diagnostic::new("the .pxd gives this function other parameters", function.span);
        return Err(error.with_help(format!("see {}", types.sources.location(prototype.span))));
    }
    for (parameter, declared) in function.parameters.iter_mut().zip(&prototype.parameters) {
        let is_type = types.names.is_declared(&[&declared.name]) && declared.name != parameter.name;
        let unnamed = is_type.then(|| CType::named(&declared.name, declared.span));
        let written = declared.c_type.clone().or(unnamed).or(parameter.c_type.take());
        // The `.pxd` overrides an annotation, even where it gives no type.
        parameter.c_type = written.or_else(|| {
            parameter.annotation.as_ref().map(|_| CType::named("object", parameter.span))
        });
    }
    function.c = prototype.c.clone();
    function.returns = None;
    Ok(())
}

pub(super) fn signature(
    annotations: &Annotations,
    function: &mut FunctionDef,
    locals: &[CVariable],
    outer: ScopeKind,
) {
    let is_called_from_python = function.c.as_ref().is_none_or(|c| c.overridable);
    for parameter in &mut function.parameters {
        let is_starred =
            matches!(parameter.kind, ParameterKind::VarPositional | ParameterKind::VarKeyword);
        if is_starred || parameter.c_type.is_some() {
            continue;
        }
        if let Some(local) = locals.iter().find(|local| local.name == parameter.name) {
            parameter.c_type = Some(local.c_type.clone());
        } else if let Some(annotation) = &parameter.annotation {
            let defaults_to_none = parameter.default.as_ref().is_some_and(Expr::is_none);
            if let Some(typed) = annotations.annotated(annotation) {
                let typed = if defaults_to_none { typed.or_none() } else { typed };
                parameter.accepts_none = is_called_from_python.then_some(typed.is_optional);
                parameter.c_type = Some(typed.c_type);
            }
        }
    }
    let result =
        function.returns.as_ref().and_then(|it| annotations.annotated(it)).map(|it| it.c_type);
    let is_slot = outer == ScopeKind::ExtensionClass
        && (is_special(&function.name) || accessor(function).is_some());
    match &mut function.c {
        Some(c) => c.signature.result = c.signature.result.take().or(result),
        None => function.result_type = result.filter(|_| !is_slot && !function.suspends()),
    }
}

/// Moves the items of `with cython.cfunc:` and its like to the definitions in its body.
pub(super) fn hand_down(names: &Names, items: &mut Vec<WithItem>, body: &mut [Stmt]) {
    let is_decorator = |item: &mut WithItem| {
        let name = names.special(&item.context_expr).map(|special| special.name);
        matches!(name.as_deref(), Some("cfunc" | "ccall" | "cclass" | "inline"))
    };
    for item in items.extract_if(.., is_decorator) {
        let is_for_classes = names.in_cython(&item.context_expr).is_some_and(|it| it == "cclass");
        for statement in &mut *body {
            let decorators = match &mut statement.kind {
                StmtKind::FunctionDef(it) if !is_for_classes => {
                    &mut Arc::make_mut(it).decorator_list
                }
                StmtKind::ClassDef(it) if is_for_classes => &mut Arc::make_mut(it).decorator_list,
                _ => continue,
            };
            decorators.push(item.context_expr.clone());
        }
    }
}

fn exception_spec(call: &Special) -> ExceptionSpec {
    let value = call.args.first().or(call.keyword("value")).filter(|value| !value.is_none());
    let check = call.args.get(1).or(call.keyword("check")).map_or(value.is_none(), is_true);
    match (value.cloned().map(Box::new), check) {
        (Some(value), true) => ExceptionSpec::MaybeValue(value),
        (Some(value), false) => ExceptionSpec::Value(value),
        (None, true) => ExceptionSpec::Check,
        (None, false) => ExceptionSpec::Never,
    }
}

/// Declares each variable at the top of the function, unless something else declares its name.
pub(super) fn declare_locals(function: &mut FunctionDef, mut variables: Vec<CVariable>) {
    if variables.is_empty() || function.body.is_empty() {
        return;
    }
    let mut taken: HashSet<String> = function.parameters.iter().map(|it| it.name.clone()).collect();
    walk_statements(&function.body, &mut |statement| {
        if let StmtKind::CVariables(all) = &statement.kind {
            taken.extend(all.iter().map(|variable| variable.name.clone()));
        }
    });
    variables.retain(|variable| taken.insert(variable.name.clone()));
    let span = variables.first().map(|first| first.span);
    prepend(&mut function.body, span.map(|span| Stmt::new(StmtKind::CVariables(variables), span)));
}
