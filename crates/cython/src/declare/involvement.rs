//! Whether a piece of Python code involves C, and whether machine code can stand for it.

use std::collections::BTreeSet;

use hotloop_syntax::ast::{Expr, ExprKind, FunctionDef, Operator, Parameter, Stmt, StmtKind};
use hotloop_syntax::deeper;
use hotloop_syntax::visit::{walk_expressions, walk_statements};

use crate::directives::Directives;
use crate::model::lookup::generic_type;
use crate::model::query::{any_expression, any_statement};
use crate::model::symbols::{Declarations, Function, FunctionKind, ScopeId, Symbol};
use crate::model::types::{ObjectClass, Type};

/// What a piece of code holds, in its own scope.
#[derive(Default)]
pub(super) struct Traits {
    pub mentions_c: bool,
    /// It names a class or a function of this module that Python knows too.
    pub mentions_shared: bool,
    /// It has something that no Python object can stand for.
    pub needs_machine: bool,
    pub divides: bool,
    pub has_definitions: bool,
    pub has_imports: bool,
    pub has_variables: bool,
}

/// Whether an inner function has C's types or names in it, apart from the variables that it captures.
pub(crate) fn involves_c(
    declarations: &Declarations,
    definition: &FunctionDef,
    directives: &Directives,
) -> bool {
    let traits = traits(declarations, &definition.body);
    let is_typed = |it: &Parameter| {
        it.accepts_none == Some(false)
            || written_type(declarations, it).is_some_and(|ty| ty != Type::OBJECT)
    };
    let private = || declarations.private_members().into_iter().map(str::to_owned).collect();
    traits.mentions_c
        || traits.divides && directives.cdivision
        || may_stop_quietly(definition, directives)
        || definition.parameters.iter().any(is_typed)
        || traits.mentions_shared && uses_attribute(&definition.body, &private())
        || has_typed_closure(declarations, definition, directives)
}

/// Whether it is a generator that a `StopIteration` may end, as in Python 2. Python's own would raise
/// `RuntimeError` for that.
pub(super) fn may_stop_quietly(definition: &FunctionDef, directives: &Directives) -> bool {
    let may_raise = |it: &Expr| match &it.kind {
        ExprKind::Name(name) | ExprKind::Attribute { attr: name, .. } => {
            matches!(&**name, "StopIteration" | "next" | "__next__")
        }
        _ => false,
    };
    !directives.has_generator_stop()
        && definition.yields()
        && any_expression(&definition.body, may_raise)
}

fn written_type(declarations: &Declarations, parameter: &Parameter) -> Option<Type> {
    generic_type(declarations, ScopeId::MAIN.into(), parameter.c_type.as_ref()?).ok()
}

/// Only a function that is machine code can make a closure that is.
pub(super) fn has_typed_closure(
    declarations: &Declarations,
    FunctionDef { body, .. }: &FunctionDef,
    directives: &Directives,
) -> bool {
    let is_typed = |inner| {
        deeper(|| involves_c(declarations, inner, directives)) && can_compile(declarations, inner)
    };
    let mut inner = Vec::new();
    walk_statements(body, &mut |it| {
        if let StmtKind::FunctionDef(function) = &it.kind {
            inner.push(&**function)
        }
    });
    walk_expressions(body, &mut |it| {
        if let ExprKind::Lambda(function) = &it.kind {
            inner.push(&**function)
        }
    });
    inner.into_iter().any(is_typed)
}

/// Whether machine code can stand for a `def`. It cannot for a coroutine. Nor can it for a generator
/// that yields within `with gil`, or whose `char *` parameter would outlive its text.
pub(crate) fn can_compile(declarations: &Declarations, definition: &FunctionDef) -> bool {
    if !definition.suspends() {
        return true;
    }
    let is_yield = |it: &Expr| matches!(it.kind, ExprKind::Yield(_) | ExprKind::YieldFrom(_));
    let is_pointer = |it| matches!(written_type(declarations, it), Some(Type::Pointer { .. }));
    let is_coroutine = |it: &Expr| it.as_path().is_some_and(|path| path.ends_with(&["coroutine"]));
    !definition.is_async
        && !definition.decorator_list.iter().any(is_coroutine)
        && !definition.parameters.iter().any(is_pointer)
        && !any_statement(
            &definition.body,
            |it| matches!(&it.kind, StmtKind::Gil { body, .. } if any_expression(body, is_yield)),
        )
}

pub(super) fn traits(declarations: &Declarations, body: &[Stmt]) -> Traits {
    let mut traits = Traits::default();
    walk_statements(body, &mut |statement| match &statement.kind {
        StmtKind::FunctionDef(_) | StmtKind::ClassDef(_) => traits.has_definitions = true,
        StmtKind::Import(_) | StmtKind::ImportFrom { .. } => traits.has_imports = true,
        StmtKind::Gil { .. } => traits.needs_machine = true,
        StmtKind::ForFrom(_) | StmtKind::CppClass(_) => traits.mentions_c = true,
        StmtKind::CVariables(variables) => {
            (traits.mentions_c, traits.has_variables) = (true, true);
            let types = variables
                .iter()
                .map(|it| generic_type(declarations, ScopeId::MAIN.into(), &it.c_type));
            traits.needs_machine |= types.flatten().any(|ty| lives_in_memory(&ty));
        }
        _ => {}
    });
    walk_expressions(body, &mut |expression| {
        note_expression(declarations, expression, &mut traits)
    });
    traits.mentions_c |= traits.needs_machine;
    traits
}

fn note_expression(declarations: &Declarations, expression: &Expr, traits: &mut Traits) {
    use ExprKind::*;
    match &expression.kind {
        BinOp { op: Operator::Div, .. } => traits.divides = true,
        AddressOf(_) | New(_) | Null => traits.needs_machine = true,
        Cast { .. } | SizeOf(_) | CInteger { .. } | CCharacter(_) | Type(_) => {
            traits.mentions_c = true
        }
        Name(_) | Attribute { .. } => {
            match expression
                .as_path()
                .and_then(|path| declarations.lookup_path(ScopeId::MAIN, &path))
            {
                None | Some(Symbol::Module(_)) => {}
                Some(symbol) if is_shared(declarations, &symbol) => traits.mentions_shared = true,
                Some(_) => traits.mentions_c = true,
            }
        }
        _ => {}
    }
}

/// Whether the module's dictionary has the symbol too, under its name.
fn is_shared(declarations: &Declarations, symbol: &Symbol) -> bool {
    match symbol {
        Symbol::Function(ids) => {
            // A call in C may name a parameter that Python's cannot.
            let takes_keywords = |it: &Function| it.directives.always_allow_keywords;
            matches!(**ids, [id] if declarations[id].kind == FunctionKind::Cpdef && declarations[id].scope == ScopeId::MAIN && takes_keywords(&declarations[id]))
        }
        Symbol::Type(Type::Object { class: ObjectClass::Class(id), .. }) => {
            let class = &declarations[*id];
            class.scope == ScopeId::MAIN
                && class.extern_module.is_none()
                && !class.directives.internal
        }
        _ => false,
    }
}

pub(super) fn lives_in_memory(ty: &Type) -> bool {
    matches!(ty, Type::Pointer { .. } | Type::Cpp(_) | Type::Struct(_) | Type::Array(..))
        && !ty.is_string()
}

pub(super) fn uses_attribute(body: &[Stmt], names: &BTreeSet<String>) -> bool {
    let mut found = false;
    walk_expressions(body, &mut |expression| {
        found |=
            matches!(&expression.kind, ExprKind::Attribute { attr, .. } if names.contains(attr));
    });
    found
        || names.contains("__enter__")
            && any_statement(body, |it| matches!(it.kind, StmtKind::With { .. }))
}
