//! Decides which `def`s and which top-level statements become machine code: those that involve C.

use std::collections::BTreeSet;
use std::sync::Arc;

use hotloop_ir::Diagnostic;

use super::functions::{Home, add_functions, specialise};
use super::involvement::{can_compile, has_typed_closure, lives_in_memory, traits, uses_attribute};
use super::{Result, parameters};
use crate::directives::{Collection, Directives, Target};
use crate::model::directives::apply_directives;
use crate::model::special;
use crate::model::symbols::{
    ClassId, Construct, Declarations, Function, FunctionKind, Origin, ScopeId,
};
use crate::model::types::{ObjectClass, Signature, Type};
use hotloop_syntax::ast::{
    CmpOp, Expr, ExprKind, FunctionDef, Operator, ParameterKind, Stmt, StmtKind,
};
use hotloop_syntax::build::{prepend, start_of};
use hotloop_syntax::scoping::bindings;

/// The block that is being looked at.
struct Context {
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
    fn module(directives: Directives) -> Self {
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

/// Declares the functions that the module's Python code becomes.
pub(super) fn choose_native(declarations: &mut Declarations, body: &[Stmt]) -> Result {
    let private = declarations.private_members().into_iter().map(str::to_owned).collect();
    let mut context = Context::module(declarations[ScopeId::MAIN].directives);
    let old_methods = ["viewitems", "viewkeys", "viewvalues"].map(String::from).into();
    Chooser { declarations, private, old_methods }.block(body, &mut context)
}

struct Chooser<'a> {
    declarations: &'a mut Declarations,
    /// The names of the fields and methods that Python cannot freely use.
    private: BTreeSet<String>,
    /// The methods that only what is inferred to be a `dict` has.
    old_methods: BTreeSet<String>,
}

impl Chooser<'_> {
    fn block(&mut self, body: &[Stmt], context: &mut Context) -> Result {
        body.iter().try_for_each(|statement| self.statement(statement, context))
    }

    fn statement(&mut self, statement: &Stmt, context: &mut Context) -> Result {
        let is_c = match &statement.kind {
            StmtKind::FunctionDef(definition) => definition.c.is_some(),
            StmtKind::ClassDef(definition) => definition.c.is_some(),
            kind => matches!(
                kind,
                StmtKind::CVariables(_)
                    | StmtKind::CStruct(_)
                    | StmtKind::CppClass(_)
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
            StmtKind::FunctionDef(definition) if !is_c => self.def(definition, context),
            StmtKind::ClassDef(definition) => {
                let class = match self.declarations.constructs.get(&definition.span) {
                    Some(Construct::Class(id)) => Some(*id),
                    _ if is_c => return Ok(()),
                    _ => None,
                };
                let directives = apply_directives(
                    self.declarations,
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
                self.block(
                    &definition.body,
                    &mut Context {
                        class,
                        enclosing,
                        directives,
                        is_nested: false,
                        rebound,
                        wraps_indices,
                    },
                )
            }
            StmtKind::CVariables(variables) if context.enclosing.is_empty() => {
                let assignments = variables.iter().filter_map(|variable| {
                    let target = Expr::new(ExprKind::Name(variable.name.clone()), variable.span);
                    let kind =
                        StmtKind::Assign { targets: vec![target], value: variable.value.clone()? };
                    Some(Stmt::new(kind, variable.span))
                });
                self.run(statement, assignments.collect(), context);
                Ok(())
            }
            _ if is_c => Ok(()),
            _ => self.python(statement, context),
        }
    }

    /// A statement that is neither a definition nor a C declaration.
    fn python(&mut self, statement: &Stmt, context: &mut Context) -> Result {
        let alone = std::slice::from_ref(statement);
        let traits = traits(self.declarations, alone);
        if context.enclosing.is_empty()
            && !traits.has_definitions
            && !traits.has_imports
            && !traits.has_variables
        {
            if traits.mentions_c || (traits.mentions_shared && uses_attribute(alone, &self.private))
            {
                self.run(statement, alone.to_vec(), context);
            }
            return Ok(());
        }
        let saved = (context.directives, context.is_nested);
        if let StmtKind::With { items, .. } = &statement.kind {
            let items = items.iter().map(|item| &item.context_expr);
            context.directives = apply_directives(
                self.declarations,
                ScopeId::MAIN,
                context.directives,
                items,
                Target::Block,
            )?;
        }
        context.is_nested = true;
        let mut blocks = Vec::new();
        statement.blocks(|block| blocks.push(block));
        let outcome = blocks.into_iter().try_for_each(|block| self.block(block, context));
        (context.directives, context.is_nested) = saved;
        outcome
    }

    fn def(&mut self, definition: &Arc<FunctionDef>, context: &Context) -> Result {
        let Context { class, ref enclosing, directives, .. } = *context;
        let class = class.filter(|_| !context.rebound.contains(&definition.name));
        let home = Home { scope: ScopeId::MAIN, class, enclosing, directives };
        let mut traits = traits(self.declarations, &definition.body);
        for parameter in &definition.parameters {
            let (ty, _) = parameters::parameter(self.declarations, home, parameter, false)?;
            let is_collector = parameter.c_type.is_none();
            traits.mentions_c |=
                ty != Type::OBJECT && !is_collector || parameter.accepts_none == Some(false);
            traits.needs_machine |= lives_in_memory(&ty);
        }
        // Literals and lengths are C integers, which `cdivision` divides as C does.
        let decorators = &definition.decorator_list;
        let own = || {
            apply_directives(
                self.declarations,
                ScopeId::MAIN,
                directives,
                decorators,
                Target::Function,
            )
        };
        // Only a compiled function refuses keywords as `always_allow_keywords=False` says.
        let is_simple = matches!(&definition.parameters[..], [only] if only.kind == ParameterKind::PositionalOnly);
        let involves_c = traits.mentions_c
            || traits.divides && own()?.cdivision
            || is_simple && !own()?.always_allow_keywords
            || uses_attribute(&definition.body, &self.old_methods)
            || super::involvement::may_stop_quietly(definition, &directives)
            || context.class.is_some()
            || (traits.mentions_shared && uses_attribute(&definition.body, &self.private));

        if (involves_c || has_typed_closure(self.declarations, definition, &directives))
            && can_compile(self.declarations, definition)
        {
            let mut functions = specialise(
                self.declarations,
                home,
                definition,
                Origin::Defined(definition.clone()),
            )?;
            if context.wraps_indices && special::is_subscript(&definition.name) {
                functions.iter_mut().for_each(|function| wrap_index(function, definition));
            }
            let ids = add_functions(self.declarations, functions);
            self.declarations.constructs.insert(definition.span, Construct::Native(ids));
        }
        Ok(())
    }

    fn run(&mut self, statement: &Stmt, body: Vec<Stmt>, context: &Context) {
        if body.is_empty() {
            return;
        }
        let ids = add_functions(
            self.declarations,
            vec![Function {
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
            }],
        );
        self.declarations.constructs.insert(statement.span, Construct::Native(ids));
    }
}
