//! Functions, stubs, classes, properties and islands.

use std::sync::Arc;

use hotloop_ir::Span;

use super::super::symbols::Origin;
use super::super::types::{Integer, Type};
use super::super::unit::{Island, IslandCode};
use super::scopes::{Local, Scope, variables};
use super::{Lowering, Result, runtime, runtime_call};
use crate::python::syntax::ast::*;
use crate::python::syntax::build::prepend;
use crate::python::syntax::visit::bound_names;

impl Lowering<'_, '_> {
    /// Returns whether Python sees the function.
    pub(super) fn function(&mut self, function: &mut FunctionDef) -> Result<bool> {
        let span = function.span;
        let native = if self.names.in_function() { None } else { self.unit.native_at(span)? };
        if native.is_none() && function.c.is_some() {
            return Ok(false);
        }
        self.decorators(&mut function.decorator_list)?;
        function.returns.iter_mut().for_each(|annotation| self.annotation(annotation));
        for (position, parameter) in function.parameters.iter_mut().enumerate() {
            parameter.annotation.iter_mut().for_each(|annotation| self.annotation(annotation));
            parameter.default.iter_mut().try_for_each(|default| self.expression(default))?;
            if parameter.name.is_empty() {
                parameter.name = format!("arg{position}");
            }
        }
        if let Some(row) = native {
            function.body.truncate(docstring(&function.body).is_some().into());
            function
                .body
                .push(Stmt { kind: StmtKind::Pass, span: Span { end: span.start, ..span } });
            function.decorator_list.push(runtime_call(
                "function",
                row,
                Span { end: span.start, ..span },
            ));
            return Ok(true);
        }
        let scope = self.names.function_scope(function)?;
        self.within(scope, |this| {
            let prologue = this.prologue(function)?;
            this.block(&mut function.body)?;
            prepend(&mut function.body, prologue);
            Ok(true)
        })
    }

    fn decorators(&mut self, decorators: &mut Vec<Expr>) -> Result {
        decorators.retain(|decorator| !self.names.is_directive(decorator));
        decorators.iter_mut().try_for_each(|decorator| self.expression(decorator))
    }

    /// Cython keeps annotations as their text.
    pub(super) fn annotation(&self, annotation: &mut Expr) {
        let Span { source, start, end } = annotation.span;
        let text = self.unit.sources.text(source).get(start as usize..end as usize);
        let text = match annotation.as_str() {
            Some(quoted) if !quoted.contains(['\'', '\\', '\n']) => format!("'{quoted}'"),
            _ => text.unwrap_or_default().to_owned(),
        };
        *annotation = Expr::string(text, annotation.span);
    }

    /// Converts the arguments, and gives declared variables their first values.
    fn prologue(&mut self, function: &FunctionDef) -> Result<Vec<Stmt>> {
        let mut prologue = Vec::new();
        for Parameter { name, accepts_none, span, .. } in &function.parameters {
            let is_nullable = match self.names.local(name) {
                Some(Local::Typed(ty)) => matches!(ty, Type::Object { .. } | Type::View(_)),
                _ => true,
            };
            if *accepts_none == Some(false) && is_nullable {
                prologue.push(refuse_none(name, *span));
            }
            self.bind(name, *span, &mut prologue)?;
        }
        for CVariable { name, span, .. } in variables(&function.body) {
            let zero = match self.names.local(name) {
                Some(Local::Typed(ty)) => self.zero(ty, *span),
                _ => Expr::constant(Constant::None, *span),
            };
            prologue.push(Expr::name(name, *span).assign(zero));
        }
        Ok(prologue)
    }

    /// What a zeroed value of this type is as an object.
    fn zero(&self, ty: &Type, span: Span) -> Expr {
        let kind = match ty {
            Type::Int(Integer::Bint) => ExprKind::Constant(Constant::Bool(false)),
            Type::Int(Integer::Ucs4) => ExprKind::Constant(Constant::Str("\0".into())),
            Type::Int(_) | Type::Enum(_) => ExprKind::Constant(Constant::Int(0)),
            Type::Float(_) => ExprKind::Constant(Constant::Float(0.0)),
            Type::Complex(_) => ExprKind::Constant(Constant::Imaginary(0.0)),
            Type::Tuple(items) => {
                ExprKind::Tuple(items.iter().map(|it| self.zero(it, span)).collect())
            }
            Type::Struct(id) => {
                let fields = self.declarations[*id].fields.iter();
                ExprKind::Dict(
                    fields
                        .map(|it| (Some(Expr::string(&it.name, span)), self.zero(&it.ty, span)))
                        .collect(),
                )
            }
            Type::Array(element, length) => {
                let iter = Expr::name("range", span).call([Expr::integer(*length, span)]);
                let each = Comprehension {
                    target: Expr::name("_", span),
                    iter,
                    ifs: vec![],
                    is_async: false,
                };
                ExprKind::ListComp {
                    elt: Box::new(self.zero(element, span)),
                    generators: vec![each],
                }
            }
            _ => ExprKind::Constant(Constant::None),
        };
        Expr { kind, span }
    }

    pub(super) fn class(&mut self, class: &mut ClassDef) -> Result {
        self.decorators(&mut class.decorator_list)?;
        let span = Span { end: class.span.start, ..class.span };
        if let Some(row) = self.unit.class_at(class.span) {
            let value = runtime_call("extension", row, span);
            class.bases.clear();
            class.keywords = vec![Keyword { arg: Some("metaclass".into()), value, span }];
        } else {
            let keywords = class.keywords.iter_mut().map(|keyword| &mut keyword.value);
            class.bases.iter_mut().chain(keywords).try_for_each(|base| self.expression(base))?;
        }
        self.within(self.names.class_scope(class), |this| this.block(&mut class.body))
    }

    /// The old `property name:` block.
    pub(super) fn property(
        &mut self,
        name: &str,
        body: &mut Vec<Stmt>,
        span: Span,
        out: &mut Vec<Stmt>,
    ) -> Result {
        let span = Span { end: span.start, ..span };
        let documentation = docstring(body).map(|text| Expr::string(text, span));
        let mut defined = Vec::new();
        bound_names(body, &mut |method| defined.push(method.to_owned()));
        let methods = ["__get__", "__set__", "__del__"]
            .map(|method| defined.iter().any(|it| it == method).then(|| Expr::name(method, span)));
        body.retain(|statement| matches!(statement.kind, StmtKind::FunctionDef(_)));
        self.block(body)?;
        out.append(body);
        let args = methods.iter().cloned().chain([documentation]);
        let args: Vec<_> =
            args.map(|it| it.unwrap_or(Expr::constant(Constant::None, span))).collect();
        out.push(Expr::name(name, span).assign(Expr::name("property", span).call(args)));
        out.extend(methods.into_iter().flatten().map(Expr::delete));
        Ok(())
    }

    pub(super) fn islands(&mut self) -> Result<Vec<Stmt>> {
        let islands = std::mem::take(&mut self.unit.islands);
        let lowered = islands.iter().zip(0..).map(|(island, row)| self.island(island, row));
        let lowered = lowered.collect::<Result<Vec<_>>>();
        self.unit.islands = islands;
        Ok(lowered?.into_iter().flatten().collect())
    }

    /// Defines an island under the names of the function and the classes that it is from, which
    /// gives what it makes the right qualified names and private names. Islands come first in the
    /// module, when those names are still free.
    fn island(&mut self, island: &Island, row: u32) -> Result<Vec<Stmt>> {
        let home = &self.declarations[island.function];
        let (mut body, results) = match &island.code {
            IslandCode::Expression(value) => (vec![value.clone().into_return()], None),
            IslandCode::Statements { body, results } => (body.clone(), Some(results)),
        };
        let span = body.first().map_or(home.span, |first| first.span);
        let span = Span { end: span.start, ..span };
        if let Some(results) = results {
            let kind = ExprKind::Tuple(results.iter().map(|name| Expr::name(name, span)).collect());
            body.push(Expr { kind, span }.into_return());
        }
        let outer = match &home.origin {
            Origin::Defined(definition) => Scope::of(&definition.body),
            _ => Scope::default(),
        };
        let mut globals = Vec::new();
        bound_names(&body, &mut |name| {
            let is_local = outer.names.get(name).is_some_and(|it| !matches!(it, Local::Global));
            if !is_local && !island.parameters.iter().any(|it| it == name) {
                globals.push(name.to_owned());
            }
        });
        if !globals.is_empty() {
            body.insert(0, Stmt { kind: StmtKind::Global(globals), span });
        }
        let mut scope = Scope::of(&body);
        scope.names.extend(island.parameters.iter().map(|name| (name.clone(), Local::Inferred)));
        self.within(scope, |this| this.block(&mut body))?;

        let parameters = island.parameters.iter().map(|name| Parameter::new(name, None, span));
        let function = FunctionDef::new(&home.name, parameters.collect(), body, span);
        let hand_over =
            runtime("island", span).call([Expr::integer(row, span), Expr::name(&home.name, span)]);
        let mut statements = vec![
            Stmt { kind: StmtKind::FunctionDef(Arc::new(function)), span },
            hand_over.into_statement(),
        ];
        let mut name = &home.name;
        for class in home.enclosing.iter().rev() {
            statements.push(Expr::name(std::mem::replace(&mut name, class), span).delete());
            let class = ClassDef {
                name: class.clone(),
                bases: Vec::new(),
                keywords: Vec::new(),
                body: statements,
                decorator_list: Vec::new(),
                type_params: Vec::new(),
                c: None,
                span,
            };
            statements = vec![Stmt { kind: StmtKind::ClassDef(Arc::new(class)), span }];
        }
        statements.push(Expr::name(name, span).delete());
        Ok(statements)
    }
}

fn refuse_none(name: &str, span: Span) -> Stmt {
    let message = Expr::string(format!("Argument '{name}' must not be None"), span);
    let exc = Some(Expr::name("TypeError", span).call([message]));
    let (left, none) = (Box::new(Expr::name(name, span)), Expr::constant(Constant::None, span));
    let test = Expr {
        kind: ExprKind::Compare { left, ops: vec![CmpOp::Is], comparators: vec![none] },
        span,
    };
    let body = vec![Stmt { kind: StmtKind::Raise { exc, cause: None }, span }];
    Stmt { kind: StmtKind::If { test, body, orelse: Vec::new() }, span }
}
