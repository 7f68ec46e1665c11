//! Decides which `def`s and which top-level statements become machine code: those that involve C.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::Parameter;
use hotloop_syntax::deeper;

use super::functions::Home;
use super::{Declarer, Result};
use crate::directives::{Collection, Directives, Target};
use crate::model::query::any_expression;
use crate::model::query::any_statement;
use crate::model::special;
use crate::model::symbols::{
    ClassId, Construct, Declarations, Function, FunctionKind, Origin, ScopeId, Symbol,
};
use crate::model::types::{ObjectClass, Signature, Type};
use hotloop_syntax::ast::{CmpOp, Expr, ExprKind, FunctionDef, Operator, Stmt, StmtKind};
use hotloop_syntax::build::{prepend, start_of};
use hotloop_syntax::scoping::bindings;
use hotloop_syntax::visit::{walk_expressions, walk_statements};

/// The block that is being looked at.
pub(super) struct Context {
    class: Option<ClassId>,
    enclosing: Vec<String>,
    directives: Directives,
    is_nested: bool,
    /// The methods that the class rebinds, as in `f = classmethod(f)`. They take no instance.
    rebound: Vec<String>,
    /// The class is a `sequence` that Python indexes as such: it adds the length to a negative
    /// index.
    wraps_indices: bool,
}

impl Context {
    pub fn module(directives: Directives) -> Self {
        Self {
            class: None,
            enclosing: Vec::new(),
            directives,
            is_nested: false,
            rebound: Vec::new(),
            wraps_indices: false,
        }
    }
}

/// What a piece of code holds, in its own scope.
#[derive(Default)]
struct Traits {
    mentions_c: bool,
    /// It names a class or a function of this module that Python knows too.
    mentions_shared: bool,
    /// It has something that no Python object can stand for.
    needs_machine: bool,
    divides: bool,
    has_definitions: bool,
    has_imports: bool,
    has_variables: bool,
}

impl Declarations {
    /// Whether an inner function has C's types or names in it, apart from the variables that it captures.
    pub(crate) fn involves_c(&self, definition: &FunctionDef, directives: &Directives) -> bool {
        let traits = self.traits(&definition.body);
        let is_typed = |it: &Parameter| {
            it.accepts_none == Some(false)
                || self.written_type(it).is_some_and(|ty| ty != Type::OBJECT)
        };
        let private = || self.private_members().into_iter().map(str::to_owned).collect();
        traits.mentions_c
            || traits.divides && directives.cdivision
            || definition.parameters.iter().any(is_typed)
            || traits.mentions_shared && uses_attribute(&definition.body, &private())
            || self.has_typed_closure(definition, directives)
    }

    fn written_type(&self, parameter: &Parameter) -> Option<Type> {
        self.generic_type(ScopeId::MAIN.into(), parameter.c_type.as_ref()?).ok()
    }

    /// Only a function that is machine code can make a closure that is.
    fn has_typed_closure(
        &self,
        FunctionDef { body, .. }: &FunctionDef,
        directives: &Directives,
    ) -> bool {
        let is_typed =
            |inner| deeper(|| self.involves_c(inner, directives)) && self.can_compile(inner);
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
    pub(crate) fn can_compile(&self, definition: &FunctionDef) -> bool {
        if !definition.suspends() {
            return true;
        }
        let is_yield = |it: &Expr| matches!(it.kind, ExprKind::Yield(_) | ExprKind::YieldFrom(_));
        let is_pointer = |it| matches!(self.written_type(it), Some(Type::Pointer { .. }));
        let is_coroutine =
            |it: &Expr| it.as_path().is_some_and(|path| path.ends_with(&["coroutine"]));
        !definition.is_async
            && !definition.decorator_list.iter().any(is_coroutine)
            && !definition.parameters.iter().any(is_pointer)
            && !any_statement(
                &definition.body,
                |it| matches!(&it.kind, StmtKind::Gil { body, .. } if any_expression(body, is_yield)),
            )
    }

    fn traits(&self, body: &[Stmt]) -> Traits {
        let mut traits = Traits::default();
        walk_statements(body, &mut |statement| match &statement.kind {
            StmtKind::FunctionDef(_) | StmtKind::ClassDef(_) => traits.has_definitions = true,
            StmtKind::Import(_) | StmtKind::ImportFrom { .. } => traits.has_imports = true,
            StmtKind::Gil { .. } => traits.needs_machine = true,
            StmtKind::ForFrom(_) | StmtKind::Unsupported(_) => traits.mentions_c = true,
            StmtKind::CVariables(variables) => {
                (traits.mentions_c, traits.has_variables) = (true, true);
                let types =
                    variables.iter().map(|it| self.generic_type(ScopeId::MAIN.into(), &it.c_type));
                traits.needs_machine |= types.flatten().any(|ty| lives_in_memory(&ty));
            }
            _ => {}
        });
        walk_expressions(body, &mut |expression| self.note_expression(expression, &mut traits));
        traits.mentions_c |= traits.needs_machine;
        traits
    }

    fn note_expression(&self, expression: &Expr, traits: &mut Traits) {
        use ExprKind::*;
        match &expression.kind {
            BinOp { op: Operator::Div, .. } => traits.divides = true,
            AddressOf(_) | Null => traits.needs_machine = true,
            Cast { .. } | SizeOf(_) | CInteger { .. } | CCharacter(_) | Type(_) => {
                traits.mentions_c = true
            }
            Name(_) | Attribute { .. } => {
                match expression.as_path().and_then(|path| self.lookup_path(ScopeId::MAIN, &path)) {
                    None | Some(Symbol::Module(_)) => {}
                    Some(symbol) if self.is_shared(&symbol) => traits.mentions_shared = true,
                    Some(_) => traits.mentions_c = true,
                }
            }
            _ => {}
        }
    }

    /// Whether the module's dictionary has the symbol too, under its name.
    fn is_shared(&self, symbol: &Symbol) -> bool {
        match symbol {
            Symbol::Function(ids) => {
                // A call in C may name a parameter that Python's cannot.
                let takes_keywords = |it: &Function| it.directives.always_allow_keywords;
                matches!(**ids, [id] if self[id].kind == FunctionKind::Cpdef && self[id].scope == ScopeId::MAIN && takes_keywords(&self[id]))
            }
            Symbol::Type(Type::Object { class: ObjectClass::Class(id), .. }) => {
                let class = &self[*id];
                class.scope == ScopeId::MAIN
                    && class.extern_module.is_none()
                    && !class.directives.internal
            }
            _ => false,
        }
    }
}

fn rebound_method(statement: &Stmt) -> Option<String> {
    let StmtKind::Assign { value, .. } = &statement.kind else { return None };
    let ExprKind::Call { func, args, .. } = &value.kind else { return None };
    let method = args.first()?.as_name()?;
    matches!(func.as_name()?, "classmethod" | "staticmethod").then(|| method.into())
}

/// Starts a subscript method with `if index < 0: index += self.__len__()`, if that is a C integer.
fn wrap_index(function: &mut Function, definition: &FunctionDef) {
    let ([receiver, index, ..], [_, Type::Int(_), ..]) =
        (&function.parameters[..], &function.signature.parameters[..])
    else {
        return;
    };
    let span = start_of(definition.span);
    let (target, zero) = (Expr::name(&index.name, span), Expr::integer(0, span));
    let left = Box::new(target.clone());
    let test =
        Expr::new(ExprKind::Compare { left, ops: vec![CmpOp::Lt], comparators: vec![zero] }, span);
    let value = Expr::name(&receiver.name, span).attribute("__len__").call([]);
    let body = vec![Stmt::new(StmtKind::AugAssign { target, op: Operator::Add, value }, span)];
    let mut definition = definition.clone();
    prepend(
        &mut definition.body,
        [Stmt::new(StmtKind::If { test, body, orelse: Vec::new() }, span)],
    );
    function.origin = Origin::Defined(Arc::new(definition));
}

fn lives_in_memory(ty: &Type) -> bool {
    matches!(ty, Type::Pointer { .. } | Type::Struct(_) | Type::Array(..)) && !ty.is_string()
}

fn uses_attribute(body: &[Stmt], names: &BTreeSet<String>) -> bool {
    let mut found = false;
    walk_expressions(body, &mut |expression| {
        found |=
            matches!(&expression.kind, ExprKind::Attribute { attr, .. } if names.contains(attr));
    });
    found
        || names.contains("__enter__")
            && any_statement(body, |it| matches!(it.kind, StmtKind::With { .. }))
}

impl Declarer<'_> {
    pub(super) fn choose_native(&mut self, body: &[Stmt], context: &mut Context) -> Result {
        let private = self.declarations.private_members().into_iter().map(str::to_owned).collect();
        self.native_block(body, context, &private)
    }

    fn native_block(
        &mut self,
        body: &[Stmt],
        context: &mut Context,
        private: &BTreeSet<String>,
    ) -> Result {
        body.iter().try_for_each(|statement| self.native_statement(statement, context, private))
    }

    fn native_statement(
        &mut self,
        statement: &Stmt,
        context: &mut Context,
        private: &BTreeSet<String>,
    ) -> Result {
        let is_c = match &statement.kind {
            StmtKind::FunctionDef(definition) => definition.c.is_some(),
            StmtKind::ClassDef(definition) => definition.c.is_some(),
            kind => matches!(
                kind,
                StmtKind::CVariables(_)
                    | StmtKind::CStruct(_)
                    | StmtKind::CEnum(_)
                    | StmtKind::CExtern { .. }
                    | StmtKind::CTypedef { .. }
                    | StmtKind::CFused { .. }
                    | StmtKind::CImport(_)
                    | StmtKind::CImportFrom { .. }
            ),
        };
        if is_c && (context.is_nested || (context.class.is_none() && !context.enclosing.is_empty()))
        {
            return Err(Diagnostic::new("a C declaration is not allowed here", statement.span)
                .with_help("move it to the top level of the module or of a `cdef class`"));
        }
        match &statement.kind {
            StmtKind::FunctionDef(definition) if !is_c => {
                self.native_def(definition, context, private)
            }
            StmtKind::ClassDef(definition) => {
                let class = match self.declarations.constructs.get(&definition.span) {
                    Some(Construct::Class(id)) => Some(*id),
                    _ if is_c => return Ok(()),
                    _ => None,
                };
                let directives = self.declarations.apply_directives(
                    ScopeId::MAIN,
                    context.directives,
                    &definition.decorator_list,
                    Target::Class,
                )?;
                let rebound = definition.body.iter().filter_map(rebound_method).collect();
                let wraps_indices = class
                    .is_some_and(|id| self.declarations[id].base == ObjectClass::Any)
                    && directives.collection_type == Some(Collection::Sequence)
                    && bindings(&definition.body).iter().any(|it| it.name == "__len__");
                let enclosing =
                    [&context.enclosing[..], std::slice::from_ref(&definition.name)].concat();
                self.native_block(
                    &definition.body,
                    &mut Context {
                        class,
                        enclosing,
                        directives,
                        is_nested: false,
                        rebound,
                        wraps_indices,
                    },
                    private,
                )
            }
            StmtKind::CVariables(variables) if context.enclosing.is_empty() => {
                let assignments = variables.iter().filter_map(|variable| {
                    let target = Expr::new(ExprKind::Name(variable.name.clone()), variable.span);
                    let kind =
                        StmtKind::Assign { targets: vec![target], value: variable.value.clone()? };
                    Some(Stmt::new(kind, variable.span))
                });
                self.native_run(statement, assignments.collect(), context);
                Ok(())
            }
            _ if is_c => Ok(()),
            _ => self.native_python(statement, context, private),
        }
    }

    /// A statement that is neither a definition nor a C declaration.
    fn native_python(
        &mut self,
        statement: &Stmt,
        context: &mut Context,
        private: &BTreeSet<String>,
    ) -> Result {
        let alone = std::slice::from_ref(statement);
        let traits = self.declarations.traits(alone);
        if context.enclosing.is_empty()
            && !traits.has_definitions
            && !traits.has_imports
            && !traits.has_variables
        {
            if traits.mentions_c || (traits.mentions_shared && uses_attribute(alone, private)) {
                self.native_run(statement, alone.to_vec(), context);
            }
            return Ok(());
        }
        let saved = (context.directives, context.is_nested);
        if let StmtKind::With { items, .. } = &statement.kind {
            let items = items.iter().map(|item| &item.context_expr);
            context.directives = self.declarations.apply_directives(
                ScopeId::MAIN,
                context.directives,
                items,
                Target::Block,
            )?;
        }
        context.is_nested = true;
        let mut blocks = Vec::new();
        statement.blocks(|block| blocks.push(block));
        let outcome =
            blocks.into_iter().try_for_each(|block| self.native_block(block, context, private));
        (context.directives, context.is_nested) = saved;
        outcome
    }

    fn native_def(
        &mut self,
        definition: &Arc<FunctionDef>,
        context: &Context,
        private: &BTreeSet<String>,
    ) -> Result {
        let Context { class, ref enclosing, directives, .. } = *context;
        let class = class.filter(|_| !context.rebound.contains(&definition.name));
        let home = Home { scope: ScopeId::MAIN, class, enclosing, directives };
        let mut traits = self.declarations.traits(&definition.body);
        for parameter in &definition.parameters {
            let (ty, _) = self.parameter(home, parameter, false)?;
            let is_collector = parameter.c_type.is_none();
            traits.mentions_c |=
                ty != Type::OBJECT && !is_collector || parameter.accepts_none == Some(false);
            traits.needs_machine |= lives_in_memory(&ty);
        }
        // Literals and lengths are C integers, which `cdivision` divides as C does.
        let involves_c = traits.mentions_c
            || traits.divides
                && self
                    .declarations
                    .apply_directives(
                        ScopeId::MAIN,
                        directives,
                        &definition.decorator_list,
                        Target::Function,
                    )?
                    .cdivision
            || context.class.is_some()
            || (traits.mentions_shared && uses_attribute(&definition.body, private));

        if (involves_c || self.declarations.has_typed_closure(definition, &directives))
            && self.declarations.can_compile(definition)
        {
            let mut functions =
                self.specialise(home, definition, Origin::Defined(definition.clone()))?;
            if context.wraps_indices && special::is_subscript(&definition.name) {
                functions.iter_mut().for_each(|function| wrap_index(function, definition));
            }
            let ids = self.add_functions(functions);
            self.declarations.constructs.insert(definition.span, Construct::Native(ids));
        }
        Ok(())
    }

    fn native_run(&mut self, statement: &Stmt, body: Vec<Stmt>, context: &Context) {
        if body.is_empty() {
            return;
        }
        let ids = self.add_functions(vec![Function {
            name: "<module>".into(),
            span: statement.span,
            kind: FunctionKind::Def,
            scope: ScopeId::MAIN,
            class: None,
            enclosing: Vec::new(),
            enclosure: None,
            signature: Arc::new(Signature::plain(Vec::new())),
            parameters: Vec::new(),
            origin: Origin::Statements(body),
            specialisation: Vec::new(),
            directives: context.directives,
        }]);
        self.declarations.constructs.insert(statement.span, Construct::Native(ids));
    }
}
