//! The walk over a body, in the order in which it runs, that fills in [`Names`].

use std::collections::HashSet;

use hotloop_syntax::ast::{
    CType, CTypeKind, Comprehension, Expr, ExprKind, NodeId, Stmt, StmtKind,
};
use hotloop_syntax::scoping::{Mentions, bindings};
use hotloop_syntax::visit::walk_statements;

use super::flow::{Flow, Time};
use super::threads::may_ask_for_thread;
use super::usage::Usages;
use super::{
    Capture, Meaning, Names, Origin, Region, Variable, VariableId, builtin_consumes, unpacks,
};
use crate::model::magic::Magic;
use crate::model::symbols::{self, Declarations, Function, ScopeId, Symbol};
use crate::model::symbols::{Enclosure, Passing};

struct Resolver<'a> {
    declarations: &'a Declarations,
    function: &'a Function,
    scope: ScopeId,
    usages: Usages<'a>,
    names: Names<'a>,
    flow: Flow,
    /// The variables of the comprehensions and the region around this point.
    inner: Vec<VariableId>,
    region: Option<Region>,
    /// The number of assignments to undeclared locals so far.
    definitions: usize,
    /// These wait for the end of the walk, since they depend on what follows them: the regions
    /// with their ends, and the captures with the time from which an assignment changes them.
    regions: Vec<(NodeId, Region, Time)>,
    captures: Vec<(VariableId, Capture, Option<Time>)>,
}

pub fn resolve<'a>(declarations: &'a Declarations, function: &'a Function) -> Names<'a> {
    let (body, written) = match &function.origin {
        symbols::Origin::Defined(definition) => {
            (&definition.body[..], Some(&definition.parameters))
        }
        symbols::Origin::Statements(body) => (&body[..], None),
        symbols::Origin::Extern(_) | symbols::Origin::Header(_) | symbols::Origin::Imported => {
            (&[][..], None)
        }
    };
    let mut resolver = Resolver {
        declarations,
        function,
        scope: function.scope,
        usages: Usages::new(declarations, function.scope, body),
        names: Names { body, ..Names::default() },
        flow: Flow::default(),
        inner: Vec::new(),
        region: None,
        definitions: 0,
        regions: Vec::new(),
        captures: Vec::new(),
    };
    // A default sees no variable of the function.
    function
        .parameters
        .iter()
        .flat_map(|it| &it.default)
        .for_each(|default| resolver.expression(default));
    for (position, parameter) in function.parameters.iter().enumerate() {
        let written = written.into_iter().flatten().find(|it| it.name == parameter.name);
        let written = written.and_then(|it| it.c_type.as_ref());
        let id = resolver.add(&parameter.name, Origin::Parameter(position), written);
        resolver.names.locals.insert(&parameter.name, id);
        resolver.flow.assign(id);
    }
    if let Some(enclosure) = &function.enclosure {
        resolver.declare_outer(enclosure);
    }
    if written.is_some() {
        resolver.declare_locals(body);
    }
    resolver.block(body);
    resolver.finish()
}

impl<'a> Resolver<'a> {
    fn add(&mut self, name: &'a str, origin: Origin, written: Option<&'a CType>) -> VariableId {
        let usage = *self.usages.of(name);
        self.names.variables.push(Variable { name, origin, written, usage, captures: Vec::new() });
        VariableId(self.names.variables.len() - 1)
    }

    fn declare_outer(&mut self, Enclosure { captures, .. }: &'a Enclosure) {
        for (position, capture) in captures.iter().enumerate() {
            // Any call may change a variable that is shared.
            let usage = self.usages.of(&capture.name);
            usage.is_nonlocal = capture.passing != Passing::Value;
            usage.is_volatile = usage.is_nonlocal;
            let id = self.add(&capture.name, Origin::Captured(position, capture.passing), None);
            self.names.locals.insert(&capture.name, id);
            self.flow.assign(id);
        }
    }

    fn declare_locals(&mut self, body: &'a [Stmt]) {
        let (mut globals, mut declared, mut candidates) =
            (HashSet::new(), HashSet::new(), Vec::new());
        walk_statements(body, &mut |statement| match &statement.kind {
            StmtKind::Global(names) => globals.extend(names.iter().map(String::as_str)),
            StmtKind::CVariables(variables) => {
                for variable in variables {
                    candidates.push((&*variable.name, Some(&variable.c_type)));
                    if !declared.insert(&variable.name) {
                        self.names.redeclared = Some((&variable.name, variable.span));
                    }
                }
            }
            StmtKind::AnnAssign { target, .. } => {
                candidates.extend(target.as_name().zip(Some(None)))
            }
            _ => {}
        });
        candidates.extend(bindings(body).iter().map(|binding| (binding.name, None)));
        for (name, written) in candidates.into_iter().filter(|(name, _)| !globals.contains(name)) {
            let id = self
                .names
                .locals
                .get(name)
                .copied()
                .unwrap_or_else(|| self.add(name, Origin::Local, None));
            self.names.locals.insert(name, id);
            self.names.variables[id.0].written = written.or(self.names[id].written);
        }
    }

    fn finish(mut self) -> Names<'a> {
        for (id, mut capture, from) in self.captures {
            let variable = &mut self.names.variables[id.0];
            let always = variable.usage.is_addressed
                || matches!(variable.origin, Origin::Comprehension { .. });
            capture.may_change =
                from.is_some_and(|from| always || self.flow.is_assigned_after(id, from));
            variable.captures.push(capture);
        }
        for (node, mut region, end) in self.regions {
            let escapes = |it: &Variable| it.usage.is_addressed || !it.captures.is_empty();
            let escaping = self.names.iter().filter(|(_, it)| escapes(it)).map(|(id, _)| id);
            region.live_after =
                self.flow.live_at(end).chain(escaping).chain(region.copies.clone()).collect();
            self.names.regions.insert(node, region);
        }
        self.names
    }

    fn find(&self, name: &str) -> Option<VariableId> {
        self.names.find(&self.inner, name)
    }

    /// Lets [`Names::variable_at`] answer for this node.
    fn note_scope(&mut self, node: NodeId) {
        if !self.inner.is_empty() {
            self.names.inner.insert(node, self.inner.clone());
        }
    }

    fn bind(&mut self, name: &str) {
        if let Some(id) = self.find(name) {
            self.definitions += usize::from(self.names[id].is_inferred());
            self.flow.assign(id);
        }
    }

    /// Walks code that may not run, or may not run to its end.
    fn branch(&mut self, walk: impl FnOnce(&mut Self)) {
        let mark = self.flow.enter();
        walk(self);
        self.flow.leave(mark);
    }

    fn repeated(&mut self, walk: impl FnOnce(&mut Self)) {
        self.flow.enter_loop();
        self.branch(walk);
        self.flow.leave_loop();
    }

    fn block(&mut self, body: &'a [Stmt]) {
        for statement in body {
            let before = self.definitions;
            self.note_scope(statement.id);
            self.statement(statement);
            if self.definitions > before {
                self.names.definitions.insert(statement.id);
            }
        }
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::Assign { targets, value } => {
                self.expression(value);
                targets.iter().for_each(|target| self.target(target));
            }
            StmtKind::AnnAssign { target, value, .. } => {
                if let Some(value) = value {
                    self.expression(value);
                    self.target(target);
                }
            }
            StmtKind::AugAssign { target, .. } => {
                statement.expressions(|it| self.expression(it));
                target.target_names(&mut |name| self.bind(name));
            }
            StmtKind::Delete(targets) => {
                for target in targets {
                    self.expression(target);
                    target.target_names(&mut |name| self.bind(name));
                }
            }
            StmtKind::CVariables(variables) => {
                for variable in variables {
                    self.written_type(&variable.c_type);
                    if let Some(value) = &variable.value {
                        self.expression(value);
                        self.bind(&variable.name);
                    }
                }
            }
            StmtKind::For { target, iter, body, orelse, .. } => {
                self.expression(iter);
                if self.names.magic_call(iter) == Some(Magic::Prange) {
                    self.parallel_loop(statement.id, target, body);
                } else {
                    self.repeated(|this| {
                        this.target(target);
                        this.block(body);
                    });
                }
                self.branch(|this| this.block(orelse));
            }
            StmtKind::ForFrom(header) => {
                [&header.start, &header.stop]
                    .into_iter()
                    .chain(&header.step)
                    .for_each(|it| self.expression(it));
                self.repeated(|this| {
                    this.target(&header.target);
                    this.block(&header.body);
                });
                self.branch(|this| this.block(&header.orelse));
            }
            StmtKind::While { test, body, orelse } => {
                self.repeated(|this| {
                    this.expression(test);
                    this.block(body);
                });
                self.branch(|this| this.block(orelse));
            }
            StmtKind::Continue => self.flow.note_continue(),
            StmtKind::With { items, body, .. } => self.branch(|this| {
                for item in items {
                    this.expression(&item.context_expr);
                    item.optional_vars.iter().for_each(|it| this.target(it));
                }
                if items
                    .iter()
                    .any(|item| this.names.magic_call(&item.context_expr) == Some(Magic::Parallel))
                {
                    let assigned = bindings(body).into_iter().map(|it| it.name);
                    this.region(statement.id, body, assigned, |this| this.block(body));
                } else {
                    this.block(body);
                }
            }),
            StmtKind::Try { body, handlers, orelse, finalbody, .. } => {
                self.branch(|this| this.block(body));
                for handler in handlers {
                    self.branch(|this| {
                        handler.class.iter().for_each(|class| this.expression(class));
                        handler.name.iter().for_each(|name| this.bind(name));
                        this.block(&handler.body);
                    });
                }
                [orelse, finalbody]
                    .into_iter()
                    .for_each(|block| self.branch(|this| this.block(block)));
            }
            StmtKind::Match { subject, cases } => {
                self.expression(subject);
                // Each pattern is a closure that runs at once.
                let mut mentions = Mentions::default();
                statement.expressions(|it| {
                    if it.id != subject.id
                        && cases.iter().flat_map(|case| &case.guard).all(|guard| guard.id != it.id)
                    {
                        it.walk(&mut |part| mentions.names.extend(part.as_name()));
                    }
                });
                self.closure(statement.id, &mentions);
                for case in cases {
                    self.branch(|this| {
                        case.pattern.captures(&mut |name| this.bind(name));
                        case.guard.iter().for_each(|guard| this.expression(guard));
                        this.block(&case.body);
                    });
                }
            }
            StmtKind::FunctionDef(_)
            | StmtKind::ClassDef(_)
            | StmtKind::TypeAlias { .. }
            | StmtKind::Import(_)
            | StmtKind::ImportFrom { .. } => {
                if let StmtKind::FunctionDef(inner) = &statement.kind {
                    inner.decorator_list.iter().for_each(|it| self.expression(it));
                }
                let alone = std::slice::from_ref(statement);
                self.closure(statement.id, &Mentions::of(alone));
                bindings(alone).iter().for_each(|binding| self.bind(binding.name));
            }
            _ => self.branch(|this| {
                statement.expressions(|it| this.expression(it));
                statement.blocks(|block| this.branch(|this| this.block(block)));
            }),
        }
    }

    fn parallel_loop(&mut self, node: NodeId, target: &'a Expr, body: &'a [Stmt]) {
        let assigned: Vec<_> =
            bindings(body).iter().map(|it| it.name).chain(target.as_name()).collect();
        self.region(node, body, assigned.iter().copied(), |this| {
            this.repeated(|this| {
                this.target(target);
                this.block(body);
                let assigned = assigned.iter().filter_map(|name| this.find(name));
                let conditional: Vec<_> =
                    assigned.filter(|id| !this.flow.is_always_assigned(*id)).collect();
                if let Some(region) = &mut this.region {
                    region.conditional.extend(conditional);
                }
            })
        });
    }

    fn region(
        &mut self,
        node: NodeId,
        body: &[Stmt],
        assigned: impl Iterator<Item = &'a str>,
        walk: impl FnOnce(&mut Self),
    ) {
        if self.region.is_some() {
            return walk(self);
        }
        for name in assigned {
            if let (None, Some(Symbol::Variable(global))) =
                (self.find(name), self.declarations.lookup(self.scope, name))
                && !self.declarations[global].ty.is_object()
            {
                let copy = self.add(name, Origin::CopyOf(global), None);
                self.inner.push(copy);
            }
        }
        self.note_scope(node);
        let asks_for_thread = may_ask_for_thread(self.declarations, self.scope, body);
        self.region =
            Some(Region { copies: self.inner.clone(), asks_for_thread, ..Region::default() });
        walk(self);
        self.inner.clear();
        self.regions.extend(self.region.take().map(|region| (node, region, self.flow.tick())));
    }

    fn target(&mut self, target: &'a Expr) {
        match &target.kind {
            ExprKind::Name(name) => {
                self.name(target.id, name);
                self.bind(name);
            }
            ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
                target.children(|part| self.target(part))
            }
            _ => self.expression(target),
        }
    }

    fn name(&mut self, node: NodeId, name: &str) {
        let meaning = match self.find(name).or_else(|| self.find(&self.function.mangled(name))) {
            Some(id) => Meaning::Variable(id),
            None if let Some(symbol) = self.declarations.lookup(self.scope, name) => {
                Meaning::Declared(symbol)
            }
            None if self.declarations[self.scope].python_names.contains(name) => Meaning::Global,
            None => Meaning::Builtin,
        };
        self.names.meanings.insert(node, meaning);
    }

    fn expression(&mut self, expression: &'a Expr) {
        match &expression.kind {
            ExprKind::Name(name) => {
                self.name(expression.id, name);
                self.find(name).into_iter().for_each(|id| self.flow.read(id));
            }
            ExprKind::Attribute { value, attr } => {
                self.expression(value);
                if let Some(member) =
                    self.names.symbol(value).and_then(|it| self.declarations.member(it, attr))
                {
                    self.names.meanings.insert(expression.id, Meaning::Declared(member));
                }
            }
            // What is around it may be conditional.
            ExprKind::NamedExpr { target, value } => {
                self.expression(value);
                self.branch(|this| this.target(target));
            }
            ExprKind::Call { func, args, keywords } => {
                self.note_scope(expression.id);
                self.callee(func);
                let is_consumed =
                    !unpacks(args, keywords) && self.consumes(func, args.len() + keywords.len());
                for (position, argument) in
                    args.iter().chain(keywords.iter().map(|it| &it.value)).enumerate()
                {
                    match &argument.kind {
                        ExprKind::GeneratorExp { elt, generators }
                            if is_consumed && position == 0 && !args.is_empty() =>
                        {
                            self.comprehension(generators, &[elt], true)
                        }
                        _ => self.expression(argument),
                    }
                }
            }
            ExprKind::ListComp { elt, generators } | ExprKind::SetComp { elt, generators } => {
                self.comprehension(generators, &[elt], false)
            }
            ExprKind::DictComp { key, value, generators } => {
                self.comprehension(generators, &[key, value], false)
            }
            ExprKind::Lambda(_) | ExprKind::GeneratorExp { .. } | ExprKind::TemplateStr(_) => {
                self.closure(expression.id, &Mentions::of_expression(expression));
                // Only the type of a receiver may show that a method consumes it.
                if let ExprKind::GeneratorExp { elt, generators } = &expression.kind {
                    self.comprehension(generators, &[elt], true);
                }
            }
            ExprKind::Cast { target, operand, .. } => {
                self.expression(operand);
                self.written_type(target);
            }
            ExprKind::Type(written) => self.written_type(written),
            _ => expression.children(|child| self.expression(child)),
        }
    }

    fn callee(&mut self, callee: &'a Expr) {
        self.expression(callee);
        if matches!(self.names.builtin(callee), Some("dir" | "eval" | "exec" | "locals" | "vars")) {
            self.names.iter().for_each(|(id, _)| self.flow.read(id));
        }
    }

    /// Whether a call with `count` arguments certainly runs through its first one in line.
    fn consumes(&self, callee: &Expr, count: usize) -> bool {
        match (&callee.kind, self.names.builtin(callee)) {
            (_, Some("all" | "any" | "max" | "min" | "sum")) => count == 1,
            (_, Some(name)) => builtin_consumes(name),
            (ExprKind::Attribute { value, attr }, _) => attr == "join" && value.as_str().is_some(),
            _ => false,
        }
    }

    /// The expressions in a type that can mention variables.
    fn written_type(&mut self, written: &'a CType) {
        match &written.kind {
            CTypeKind::TypeOf(operand) => self.expression(operand),
            CTypeKind::MemoryView { element, axes } => {
                self.written_type(element);
                axes.iter().for_each(|axis| self.expression(axis));
            }
            _ => {}
        }
    }

    /// The variables of a generator expression do not take the types of those that they hide.
    fn comprehension(
        &mut self,
        loops: &'a [Comprehension],
        elements: &[&'a Expr],
        is_generator: bool,
    ) {
        let [first, rest @ ..] = loops else {
            return elements.iter().for_each(|it| self.expression(it));
        };
        self.expression(&first.iter);
        let outer = self.inner.len();
        first.target.target_names(&mut |name| {
            let id = self.add(
                name,
                Origin::Comprehension { hides: self.find(name).filter(|_| !is_generator) },
                None,
            );
            self.inner.push(id);
        });
        self.repeated(|this| {
            this.target(&first.target);
            first.ifs.iter().for_each(|test| this.expression(test));
            this.comprehension(rest, elements, is_generator);
        });
        self.inner.truncate(outer);
    }

    fn closure(&mut self, node: NodeId, mentions: &Mentions) {
        self.note_scope(node);
        for name in &mentions.names {
            let Some(id) = self.find(name) else { continue };
            let may_be_unbound =
                self.flow.latest(id).is_none() || !self.names[id].usage.stays_bound();
            let capture =
                Capture { in_parallel: self.region.is_some(), may_be_unbound, may_change: false };
            let from = mentions.deferred.contains(name).then(|| self.flow.earliest_to_follow());
            self.captures.push((id, capture, from));
        }
    }
}
