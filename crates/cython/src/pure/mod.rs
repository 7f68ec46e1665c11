//! Cython's pure-Python mode, as a rewrite into the declarations that a `.pyx` file would have.
//!
//! It runs on both dialects, since a `.pyx` file may use the same decorators and annotations.
//! It also obeys the directives that amount to a change of a definition or an import. Directives
//! stay in the tree, as do the functions of the `cython` module that have no other spelling.

mod annotations;
mod calling;
mod dataclasses;
mod definitions;
mod docstrings;
mod expressions;
mod generators;
mod imports;
mod names;
mod signatures;
pub mod spelling;
mod statements;
mod types;

use std::sync::Arc;

use hotloop_ir::{Diagnostic, Sources, Span};

use super::dynamic::support;
use crate::directives::{Directives, Target};
use crate::model::constants::evaluate_constant;
use crate::model::symbols::{Declarations, ScopeId};
use annotations::Annotations;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::{prepend, start_of};
use hotloop_syntax::deeper;
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::try_each;
use names::{Names, Special};
use types::TypeReader;

type Result<T> = std::result::Result<T, Diagnostic>;

/// Rewrites the top level of a module, given that of its own `.pxd`.
pub fn rewrite(
    body: &mut Vec<Stmt>,
    pxd: &[Stmt],
    sources: &Sources,
    declarations: &Declarations,
) -> Result<()> {
    let (names, mut first) = Names::collect(body, pxd);
    let types = TypeReader { sources, names: &names };
    let mut walker = Desugarer::new(body, types, declarations, ScopeId::MAIN);
    let Some(span) = body.last().map(|last| start_of(last.span)) else { return Ok(()) };
    walker.block(body, &mut Scope { pxd, ..Scope::new(ScopeKind::Module) })?;
    if declarations.is_free_threaded() && !walker.directives.freethreading_compatible {
        let name = Expr::string(&declarations[ScopeId::MAIN].name, span);
        first.push(support("enable_gil", span).call([name]).into_statement());
    }
    prepend(body, first);
    if walker.directives.autotestdict && !names.is_bound("__test__") {
        body.push(walker.examples.dictionary(span));
    }
    Ok(())
}

/// Rewrites the functions of a `.pxd` file whose names are in `scope`.
pub fn rewrite_pxd(
    body: &mut Vec<Stmt>,
    sources: &Sources,
    declarations: &Declarations,
    scope: ScopeId,
) -> Result<()> {
    let (names, cimports) = Names::collect(body, &[]);
    let types = TypeReader { sources, names: &names };
    Desugarer::new(body, types, declarations, scope).pxd_functions(body, ScopeKind::Module)?;
    prepend(body, cimports);
    Ok(())
}

/// Walks the statements and the definitions, and knows what holds at each.
struct Desugarer<'a> {
    types: TypeReader<'a>,
    /// So far it has only the `DEF` constants, and what `.pxd` files declare.
    declarations: &'a Declarations,
    module: ScopeId,
    directives: Directives,
    /// See [`Annotations::hidden`].
    hidden: Vec<String>,
    dataclasses: dataclasses::Dataclasses,
    examples: docstrings::Examples,
    /// The other names under which `functools.total_ordering` has been imported.
    orderings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ScopeKind {
    Module,
    Function,
    Class,
    ExtensionClass,
}

struct Scope<'a> {
    kind: ScopeKind,
    /// What the `.pxd` says about this module or class.
    pxd: &'a [Stmt],
    /// A function's C variables.
    hoisted: Vec<CVariable>,
    /// The name of the class, and of the `property` block, that this is the body of.
    class: Option<String>,
    property: Option<String>,
    /// The signature that `embedsignature` has for the class's docstring.
    constructor: Option<String>,
    /// It is a function's scope, or lies within one.
    is_in_function: bool,
    /// The statement at hand lies in a block of another.
    is_nested: bool,
}

impl Scope<'_> {
    fn new(kind: ScopeKind) -> Self {
        Self {
            kind,
            pxd: &[],
            hoisted: Vec::new(),
            class: None,
            property: None,
            constructor: None,
            is_in_function: kind == ScopeKind::Function,
            is_nested: false,
        }
    }
}

fn is_true(flag: &Expr) -> bool {
    matches!(flag.kind, ExprKind::Constant(Constant::Bool(true) | Constant::Int(1..)))
}

impl<'a> Desugarer<'a> {
    fn new(
        body: &[Stmt],
        types: TypeReader<'a>,
        declarations: &'a Declarations,
        module: ScopeId,
    ) -> Self {
        let (directives, (hidden, dataclasses, examples, orderings)) =
            (declarations[module].directives, Default::default());
        let mut walker = Self {
            types,
            declarations,
            module,
            directives,
            hidden,
            dataclasses,
            examples,
            orderings,
        };
        bound_names(body, &mut |name| walker.hide(name));
        walker
    }

    fn annotations(&self) -> Annotations<'_> {
        let give_types = self.directives.annotation_typing;
        Annotations { types: self.types, hidden: &self.hidden, give_types }
    }

    /// Whether an import looks in the module's own package first.
    fn has_implicit_imports(&self) -> bool {
        let is_old = self.directives.is_python2() && !self.types.names.has_absolute_imports;
        (self.directives.py2_import || is_old)
            && self.declarations[ScopeId::MAIN].name.contains('.')
    }

    /// Notes that the code at hand binds `name`.
    fn hide(&mut self, name: &str) {
        self.hidden.extend(annotations::builtin_type(name).map(|_| name.to_owned()));
    }

    /// Applies the directives among decorators or the items of a `with`. The first counts most.
    fn direct<'e>(
        &mut self,
        written: impl DoubleEndedIterator<Item = &'e Expr>,
        target: Target,
    ) -> Result<()> {
        let evaluate =
            |value: &Expr| evaluate_constant(self.declarations, self.module.into(), value);
        for expression in written.rev() {
            if let Some(Special { name, .. }) =
                self.types.names.special(expression).filter(|it| Directives::has(&it.name))
            {
                self.directives.apply(&name, expression, target, evaluate)?;
            }
        }
        Ok(())
    }

    fn block(&mut self, body: &mut Vec<Stmt>, scope: &mut Scope) -> Result<()> {
        let first = body.first().map(|statement| statement.span);
        for statement in std::mem::take(body) {
            let done = body.len();
            deeper(|| self.statement(statement, scope, body))?;
            if matches!(scope.kind, ScopeKind::Class | ScopeKind::ExtensionClass) {
                bound_names(&body[done..], &mut |name| self.hide(name));
            }
        }
        // An empty body would make a definition look like a forward declaration.
        body.extend(first.filter(|_| body.is_empty()).map(|span| Stmt::new(StmtKind::Pass, span)));
        Ok(())
    }

    fn statement(
        &mut self,
        mut statement: Stmt,
        scope: &mut Scope,
        out: &mut Vec<Stmt>,
    ) -> Result<()> {
        let (span, directives, names) = (statement.span, self.directives, self.types.names);
        if self.has_implicit_imports()
            && let Some(imports) = imports::implicit_import(&statement)
        {
            out.extend(imports);
            return Ok(());
        }
        match &mut statement.kind {
            StmtKind::ImportFrom { module: Some(module), names, .. } if module == "functools" => {
                let orderings = names.iter().filter(|alias| alias.name == "total_ordering");
                self.orderings.extend(orderings.flat_map(|alias| alias.asname.clone()));
            }
            StmtKind::CVariables(variables) => {
                if scope.kind == ScopeKind::ExtensionClass {
                    variables.retain(|it| annotations::qualified(&it.c_type, "ClassVar").is_none());
                }
                variables
                    .iter_mut()
                    .for_each(|it| self.types.names.rename_containers(&mut it.c_type));
            }
            StmtKind::Property { name, body } => {
                docstrings::embed_property(self.types.sources, &directives, name, body, scope);
                scope.property = Some(name.clone());
            }
            StmtKind::FunctionDef(function) => self.function(Arc::make_mut(function), scope)?,
            StmtKind::ClassDef(class) => self.class(Arc::make_mut(class), scope)?,
            StmtKind::If { test, body, orelse } => {
                if let Some(holds) = statements::when_compiled(names, test) {
                    let taken = if holds { body } else { orelse };
                    self.block(taken, scope)?;
                    out.append(taken);
                    return Ok(());
                }
            }
            StmtKind::With { items, body, is_async: false } => {
                definitions::hand_down(names, items, body);
                if items.is_empty() {
                    self.block(body, scope)?;
                    out.append(body);
                    return Ok(());
                }
                if let Some(kind) = statements::split_at_gil(names, items, body, span) {
                    return self.statement(Stmt::new(kind, span), scope, out);
                }
                self.direct(items.iter().map(|item| &item.context_expr), Target::Block)?;
            }
            // Such an annotation is for other tools.
            StmtKind::AnnAssign { target, value: Some(value), .. }
                if names.is_special(value, "declare") =>
            {
                return self.statement(target.take().assign(value.take()), scope, out);
            }
            StmtKind::AnnAssign { target, annotation, value, simple: true } => {
                let is_field = scope.kind == ScopeKind::ExtensionClass && value.is_none();
                let declared = match scope.kind {
                    ScopeKind::Function => self.annotations().variable_type(annotation),
                    _ if is_field => self.annotations().field_type(annotation),
                    _ => None,
                };
                if let (Some(c_type), Some(name)) = (declared, target.as_name()) {
                    statements::declare(names, CVariable::new(name, c_type, span), scope, out);
                    let Some(value) = value.take() else { return Ok(()) };
                    let kind = target.take().assign(value).kind;
                    return self.statement(Stmt::new(kind, span), scope, out);
                }
            }
            StmtKind::Assign { targets, value } => {
                if let ([target], Some(call)) = (&targets[..], names.special(value))
                    && let (Some(name), true) = (target.as_name(), call.is_call)
                {
                    if let Some(kind) = self.types.type_definition(name, &call)? {
                        out.push(Stmt::new(kind, span));
                        return Ok(());
                    }
                    if call.name == "declare" {
                        let Some(initial) =
                            statements::declare_one(self.types, name, &call, scope, out)?
                        else {
                            return Ok(());
                        };
                        *value = initial;
                    }
                }
            }
            // Only a string on the very next line is the docstring of an attribute.
            StmtKind::Expr(text)
                if text.as_str().is_some()
                    && let Some(Stmt { kind: StmtKind::CVariables(declared), .. }) = out.last()
                    && let Some(last) =
                        declared.last().map(|it| Span { start: it.span.end, ..it.span })
                    && self.types.sources.line_number(span)
                        > self.types.sources.line_number(last) + 1 =>
            {
                return Ok(());
            }
            StmtKind::Expr(value) => {
                if let Some(call) = names.special(value).filter(|call| call.name == "declare") {
                    for variable in self.types.variables(&call)? {
                        statements::declare(names, variable, scope, out);
                    }
                    return Ok(());
                }
            }
            _ => {}
        }
        try_each(
            |each| statement.expressions_mut(each),
            |it| expressions::rewrite(self.types, it),
        )?;
        let is_nested = std::mem::replace(&mut scope.is_nested, true);
        try_each(|each| statement.blocks_mut(each), |it| self.block(it, scope))?;
        (self.directives, scope.is_nested) = (directives, is_nested);
        scope.property.take_if(|_| matches!(statement.kind, StmtKind::Property { .. }));
        out.push(statement);
        Ok(())
    }

    fn function(&mut self, function: &mut FunctionDef, outer: &mut Scope) -> Result<()> {
        let (directives, hidden) = (self.directives, self.hidden.len());
        self.direct(function.decorator_list.iter(), Target::Function)?;
        definitions::name_parameters(function);
        let written = function.parameters.iter_mut().flat_map(|it| &mut it.c_type);
        let result = function.c.iter_mut().flat_map(|c| &mut c.signature.result);
        written.chain(result).for_each(|ty| self.types.names.rename_containers(ty));
        let locals = definitions::apply_decorators(self.types, function, outer)?;
        definitions::signature(&self.annotations(), function, &locals, outer.kind);
        calling::promote(self.types.names, &self.directives, function, outer);
        self.examples.note(self.types.sources, &self.directives, function, outer);
        docstrings::embed_signature(self.types, &self.directives, function, outer);
        docstrings::as_for_slot(function, outer);
        calling::adjust_calls(&self.directives, function, outer);

        function.parameters.iter().for_each(|parameter| self.hide(&parameter.name));
        bound_names(&function.body, &mut |name| self.hide(name));
        let mut scope = Scope { hoisted: locals, ..Scope::new(ScopeKind::Function) };
        self.block(&mut function.body, &mut scope)?;
        definitions::declare_locals(function, scope.hoisted);
        if function.yields() {
            generators::take_gil_for_yields(&mut function.body);
        }
        self.directives = directives;
        self.hidden.truncate(hidden);
        Ok(())
    }

    /// A prototype stays as it is: its annotations are hints, and its decorators are meant for its
    /// definition.
    fn pxd_functions(&mut self, body: &mut [Stmt], kind: ScopeKind) -> Result<()> {
        for statement in body {
            match &mut statement.kind {
                StmtKind::FunctionDef(function) if !function.body.is_empty() => {
                    self.function(Arc::make_mut(function), &mut Scope::new(kind))?;
                }
                StmtKind::ClassDef(class) => {
                    self.pxd_functions(&mut Arc::make_mut(class).body, ScopeKind::ExtensionClass)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn class(&mut self, class: &mut ClassDef, outer: &Scope) -> Result<()> {
        let find = |name: &str| {
            outer.pxd.iter().rev().find_map(|statement| match &statement.kind {
                StmtKind::ClassDef(it) if it.name == name => Some(it),
                _ => None,
            })
        };
        let declared = find(&class.name);
        // A `def` also overrides the C methods that only its bases declare. Bases may be circular.
        let lineage = std::iter::successors(declared, |it| find(it.bases.first()?.as_name()?));
        let pxd: &Vec<_> = &lineage.take(outer.pxd.len()).flat_map(|it| it.body.clone()).collect();
        let mut take = |name| {
            class.decorator_list.extract_if(.., |it| self.types.names.is_special(it, name)).last()
        };
        let (cclass, dataclass) = (take("cclass"), take("dataclasses.dataclass"));
        let (directives, hidden) = (self.directives, self.hidden.len());
        self.direct(class.decorator_list.iter(), Target::Class)?;
        let is_ordered = |it: &Expr| self.types.names.is_special(it, "total_ordering");
        if cclass.is_some()
            || declared.is_some()
            || dataclass.is_some()
            || class.decorator_list.iter().any(is_ordered)
        {
            class.c.get_or_insert_default();
        }
        for decorator in class.decorator_list.iter_mut().filter(|_| class.c.is_some()) {
            // Later stages know it by the last part of its name, and never evaluate it.
            if decorator.as_name().is_some_and(|name| self.orderings.iter().any(|it| it == name)) {
                *decorator = decorator.take().attribute("total_ordering");
            }
        }
        for base in class.bases.iter_mut().filter(|_| class.c.is_some()) {
            // `Dict[K, V]` and `Base[T]` derive from what they are made of.
            if let ExprKind::Subscript { value, .. } = &mut base.kind {
                let builtin = value.as_path().and_then(|path| annotations::container(path.last()?));
                *base = builtin.map_or(value.take(), |name| Expr::name(name, base.span));
            }
        }
        let is_standard = |it: &mut Expr| class.c.is_some() && dataclasses::is_decorator(it);
        let standard = class.decorator_list.extract_if(.., is_standard).last();
        if let Some(decorator) = dataclass.or(standard) {
            let (types, hidden, give_types) =
                (self.types, &self.hidden, self.directives.annotation_typing);
            self.dataclasses.expand(
                &Annotations { types, hidden, give_types },
                class,
                &decorator,
            )?;
        } else {
            self.dataclasses.inherit(class);
        }
        let kind = if class.c.is_some() { ScopeKind::ExtensionClass } else { ScopeKind::Class };
        let (name, is_in_function) = (Some(class.name.clone()), outer.is_in_function);
        let mut scope = Scope { pxd, class: name, is_in_function, ..Scope::new(kind) };
        self.block(&mut class.body, &mut scope)?;
        scope
            .constructor
            .iter()
            .for_each(|signature| docstrings::embed_constructor(class, signature));
        self.directives = directives;
        self.hidden.truncate(hidden);
        Ok(())
    }
}
