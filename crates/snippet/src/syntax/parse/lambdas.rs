//! Lambda expressions.

use hotloop_ir::Span;

use super::{NameKind, Parser, is_identifier};
use crate::error::Fallible;
use crate::syntax::ast::{
    Capture, CaptureMode, Expr, ExprKind, Function, Initializer, Lambda, Path, Prefix, Specifiers,
    THIS, TemplateParameter, TypeExpr,
};

impl<'a> Parser<'a> {
    pub(super) fn lambda(&mut self) -> Fallible<ExprKind<'a>> {
        let span = self.advance().span;
        self.with_angles(false, |parser| parser.scoped(|parser| parser.rest_of_lambda(span)))
    }

    fn rest_of_lambda(&mut self, span: Span) -> Fallible<ExprKind<'a>> {
        let mut default = None;
        if matches!(self.peek().text, "=" | "&") && matches!(self.ahead(1).text, "," | "]") {
            default = Some(if self.advance().text == "=" {
                CaptureMode::Copy
            } else {
                CaptureMode::Reference
            });
            self.eat(",");
        }
        let (captures, first) = (self.list("]", Self::capture)?, self.position);
        let mut parameters = if self.at("(") { self.parameters()?.to_vec() } else { Vec::new() };
        // Each `auto` among the parameters is a parameter of a template.
        let mut template = Vec::new();
        parameters.iter_mut().for_each(|it| it.ty = self.without_auto(it.ty, &mut template, span));
        let mut is_const = true;
        while self.at("mutable") || self.at("constexpr") {
            is_const &= self.advance().text != "mutable";
        }
        let trailing_result = self.eat("->");
        let result = if trailing_result { self.type_name()? } else { &TypeExpr::Deduced };
        let function = Function {
            path: Path::simple("operator()", span),
            template: (!template.is_empty()).then(|| self.slice(&template)),
            specifiers: Specifiers::default(),
            parameters: self.slice(&parameters),
            result,
            trailing_result,
            is_const,
            member_initializers: &[],
            body: Some(self.function_body()?),
        };
        let pairs = self.tokens[first - 1..self.position].windows(2);
        let free =
            pairs.filter(|it| is_identifier(it[1]) && !matches!(it[0].text, "." | "->" | "::"));
        let mut mentioned = Vec::from_iter(free.map(|it| it[1].text));
        mentioned.retain(|name| parameters.iter().all(|it| it.name != *name));
        mentioned.sort_unstable();
        mentioned.dedup();
        Ok(ExprKind::Lambda(self.alloc(Lambda {
            default,
            captures,
            mentioned: self.slice(&mentioned),
            function,
        })))
    }

    fn capture(&mut self) -> Fallible<Capture<'a>> {
        let span = self.peek().span;
        let node = |parser: &Self, kind| parser.alloc(Expr { kind, span });
        if self.at("this") || (self.at("*") && self.ahead(1).text == "this") {
            let mode = if self.eat("*") { CaptureMode::Copy } else { CaptureMode::Reference };
            self.advance();
            let value =
                node(self, ExprKind::Prefix(Prefix::Dereference, node(self, ExprKind::This)));
            return Ok(Capture { name: THIS, mode, value, is_new: false });
        }
        let mode = if self.eat("&") { CaptureMode::Reference } else { CaptureMode::Copy };
        let name = self.identifier()?;
        let value = match self.initializer()? {
            Initializer::None => {
                let value = node(self, ExprKind::Name(self.alloc(Path::simple(name, span))));
                return Ok(Capture { name, mode, value, is_new: false });
            }
            Initializer::Value(Expr { kind: ExprKind::List([only]), .. })
            | Initializer::Arguments([only]) => only,
            Initializer::Value(value) => value,
            Initializer::Arguments(_) => return Err(self.expected("one value")),
        };
        self.names.declare(name, NameKind::Value);
        Ok(Capture { name, mode, value, is_new: true })
    }

    fn without_auto(
        &self,
        ty: &'a TypeExpr<'a>,
        template: &mut Vec<TemplateParameter<'a>>,
        span: Span,
    ) -> &'a TypeExpr<'a> {
        self.alloc(match *ty {
            TypeExpr::Deduced => {
                let name = self.arena.alloc_str(&format!("auto {}", template.len() + 1));
                template.push(TemplateParameter { name, ty: None, default: None });
                TypeExpr::Named(self.alloc(Path::simple(name, span)))
            }
            TypeExpr::Const(inner) => TypeExpr::Const(self.without_auto(inner, template, span)),
            TypeExpr::Pointer(inner) => TypeExpr::Pointer(self.without_auto(inner, template, span)),
            TypeExpr::Reference(kind, inner) => {
                TypeExpr::Reference(kind, self.without_auto(inner, template, span))
            }
            other => other,
        })
    }
}
