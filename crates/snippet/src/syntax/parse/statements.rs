//! Statements.

use hotloop_ir::Span;
use hotloop_ir::limits::MAX_CHAIN;
use hotloop_lower::c::NumberType;

use super::declarations::Context;
use super::{NameKind, Parser, is_identifier};
use crate::error::{Fallible, advise};
use crate::syntax::ast::{
    ADD, Declaration, Expr, ExprKind, Initializer, LESS, Loop, Path, Reference, Section,
    Specifiers, Stmt, StmtKind, TypeExpr, Variable,
};
use crate::syntax::gotos;

impl<'a> Parser<'a> {
    /// A text of statements. What it declares stays in scope for later texts.
    pub fn statements(&mut self) -> Fallible<&'a [Stmt<'a>]> {
        let statements = self.statements_until(&[""])?;
        gotos::rewrite(self.arena, self.stack, statements)
    }

    /// A text of statements with a scope of its own.
    pub fn scoped_statements(&mut self) -> Fallible<&'a [Stmt<'a>]> {
        self.scoped(Self::statements)
    }

    fn statements_until(&mut self, ends: &[&str]) -> Fallible<&'a [Stmt<'a>]> {
        let mut statements = Vec::new();
        while !self.at_end() && !ends.contains(&self.peek().text) {
            statements.push(self.statement()?);
        }
        Ok(self.slice(&statements))
    }

    pub(super) fn function_body(&mut self) -> Fallible<&'a [Stmt<'a>]> {
        let statements = self.block()?;
        gotos::rewrite(self.arena, self.stack, statements)
    }

    fn block(&mut self) -> Fallible<&'a [Stmt<'a>]> {
        self.expect("{")?;
        let statements = self.scoped(|parser| parser.statements_until(&["}"]))?;
        self.expect("}")?;
        Ok(statements)
    }

    fn statement(&mut self) -> Fallible<Stmt<'a>> {
        let span = self.peek().span;
        Ok(Stmt { kind: self.nested(Self::statement_kind)?, span })
    }

    fn statement_kind(&mut self) -> Fallible<StmtKind<'a>> {
        let token = self.peek();
        let kind = match token.text {
            "{" => return self.block().map(StmtKind::Block),
            "if" => return self.scoped(Self::if_statement),
            "switch" => return self.scoped(Self::switch_statement),
            "for" => return self.scoped(Self::for_loop),
            "while" => return self.scoped(Self::while_loop),
            "do" => self.scoped(Self::do_loop)?,
            "case" | "default" => {
                let help = "put each label directly inside the braces of its `switch`";
                return Err(advise("this label is not directly in a `switch`", help, token.span));
            }
            "break" | "continue" => {
                if self.advance().text == "break" {
                    StmtKind::Break
                } else {
                    StmtKind::Continue
                }
            }
            "return" => {
                self.advance();
                let has_value = !self.at(";") && !self.at_end();
                StmtKind::Return(has_value.then(|| self.expression()).transpose()?)
            }
            _ if is_identifier(token) && self.ahead(1).text == ":" => {
                self.position += 2;
                return Ok(StmtKind::Label(token.text));
            }
            "goto" => {
                self.advance();
                StmtKind::Goto(self.identifier()?)
            }
            _ => return self.simple_statement(),
        };
        self.semicolon()?;
        Ok(kind)
    }

    /// A declaration, an expression or nothing, with its semicolon.
    fn simple_statement(&mut self) -> Fallible<StmtKind<'a>> {
        if self.eat(";") || self.at_end() {
            return Ok(StmtKind::Block(&[]));
        }
        if self.at_declaration() {
            let mut declarations = Vec::new();
            self.declaration(Context::Block, &mut declarations)?;
            return Ok(StmtKind::Declare(self.slice(&declarations)));
        }
        let expr = self.expression()?;
        self.semicolon()?;
        Ok(StmtKind::Expr(expr))
    }

    /// The brackets after `if`, `switch` or `while`: what they declare, and the value to test.
    fn header(&mut self) -> Fallible<(Option<Stmt<'a>>, &'a Expr<'a>)> {
        self.expect("(")?;
        let (mut start, span) = (None, self.peek().span);
        let condition = if self.at_declaration() {
            let (_, base) = self.specified_type(None)?;
            let (ty, name) = self.named_declarator(base)?;
            let initializer = self.initializer()?;
            start = Some(self.declare(name, ty, initializer, span));
            if self.eat(";") { self.expression()? } else { self.name(name, span) }
        } else {
            self.expression()?
        };
        self.expect(")")?;
        Ok((start, condition))
    }

    fn named_declarator(
        &mut self,
        base: &'a TypeExpr<'a>,
    ) -> Fallible<(&'a TypeExpr<'a>, &'a str)> {
        let (ty, path) = self.declarator(base, true)?;
        let name = path.and_then(|path| path.word()).ok_or_else(|| self.expected("a name"))?;
        self.names.declare(name, NameKind::Value);
        Ok((ty, name))
    }

    fn name(&self, name: &'a str, span: Span) -> &'a Expr<'a> {
        self.alloc(Expr { kind: ExprKind::Name(self.alloc(Path::simple(name, span))), span })
    }

    fn declare(
        &self,
        name: &'a str,
        ty: &'a TypeExpr<'a>,
        initializer: Initializer<'a>,
        span: Span,
    ) -> Stmt<'a> {
        let specifiers = Specifiers::default();
        let variable = Variable { name, span, ty, initializer, template: None, specifiers };
        let declaration = Declaration::Variable(self.alloc(variable));
        Stmt { kind: StmtKind::Declare(self.slice(&[declaration])), span }
    }

    /// `kind`, in one scope with the declaration that comes before it.
    fn after(&self, start: Option<Stmt<'a>>, kind: StmtKind<'a>) -> StmtKind<'a> {
        start.map_or(kind, |start| StmtKind::Block(self.slice(&[start, Stmt { kind, ..start }])))
    }

    fn branch(&mut self) -> Fallible<&'a Stmt<'a>> {
        // A label is an item of its own in a list.
        let mut all = vec![self.scoped(Self::statement)?];
        while matches!(all[all.len() - 1].kind, StmtKind::Label(_)) {
            all.push(self.scoped(Self::statement)?);
        }
        let kind = if all.len() == 1 { all[0].kind } else { StmtKind::Block(self.slice(&all)) };
        Ok(self.alloc(Stmt { kind, span: all[0].span }))
    }

    /// Reads a whole `else if` chain in a loop, so that it does not count as nesting.
    fn if_statement(&mut self) -> Fallible<StmtKind<'a>> {
        let mut arms = Vec::new();
        let mut otherwise = loop {
            let span = self.advance().span;
            if arms.len() > MAX_CHAIN {
                return Err(advise("this chain of `else if` is too long", "use a table", span));
            }
            arms.push((span, self.eat("constexpr"), self.header()?, self.branch()?));
            if !self.eat("else") {
                break None;
            } else if !self.at("if") {
                break Some(self.branch()?);
            }
        };
        for (span, constexpr, (start, condition), then) in arms.into_iter().rev() {
            let kind = self.after(start, StmtKind::If { constexpr, condition, then, otherwise });
            otherwise = Some(self.alloc(Stmt { kind, span }));
        }
        Ok(otherwise.map_or(StmtKind::Block(&[]), |first| first.kind))
    }

    fn switch_statement(&mut self) -> Fallible<StmtKind<'a>> {
        self.advance();
        let (start, value) = self.header()?;
        self.expect("{")?;
        let mut sections = Vec::new();
        while !self.at("}") && !self.at_end() {
            let mut labels = Vec::new();
            while self.at("case") || self.at("default") {
                let is_case = self.advance().text == "case";
                labels.push(is_case.then(|| self.conditional()).transpose()?);
                self.expect(":")?;
            }
            let body = self.statements_until(&["case", "default", "}"])?;
            sections.push(Section { labels: self.slice(&labels), body });
        }
        self.expect("}")?;
        Ok(self.after(start, StmtKind::Switch(value, self.slice(&sections))))
    }

    fn looping(&self, condition: Option<&'a Expr<'a>>, body: Stmt<'a>) -> Loop<'a> {
        Loop { start: None, condition, step: None, body, tests_first: true }
    }

    fn while_loop(&mut self) -> Fallible<StmtKind<'a>> {
        let span = self.advance().span;
        let (declared, condition) = self.header()?;
        let then = self.branch()?;
        let repeated = if declared.is_none() {
            self.looping(Some(condition), *then)
        } else {
            let otherwise = Some(self.alloc(Stmt { kind: StmtKind::Break, span }));
            let test = StmtKind::If { constexpr: false, condition, then, otherwise };
            self.looping(None, Stmt { kind: self.after(declared, test), span })
        };
        Ok(StmtKind::Loop(self.alloc(repeated)))
    }

    fn do_loop(&mut self) -> Fallible<StmtKind<'a>> {
        self.advance();
        let body = *self.branch()?;
        self.expect("while")?;
        let condition = Some(self.parenthesized()?);
        Ok(StmtKind::Loop(self.alloc(Loop { tests_first: false, ..self.looping(condition, body) })))
    }

    fn for_loop(&mut self) -> Fallible<StmtKind<'a>> {
        let span = self.advance().span;
        self.expect("(")?;
        let element = |parser: &mut Self| {
            let (_, base) = parser.specified_type(None)?;
            let declared = parser.named_declarator(base)?;
            Ok(parser.eat(":").then_some(declared))
        };
        if self.at_declaration()
            && let Some((ty, name)) = self.attempt(element)
        {
            return self.range_loop(ty, name, span);
        }
        let start = Some(Stmt { kind: self.simple_statement()?, span });
        let condition = (!self.at(";")).then(|| self.expression()).transpose()?;
        self.expect(";")?;
        let step = (!self.at(")")).then(|| self.expression()).transpose()?;
        self.expect(")")?;
        let body = *self.branch()?;
        Ok(StmtKind::Loop(self.alloc(Loop { start, step, ..self.looping(condition, body) })))
    }

    /// Rewrites `for (T x : array)` as a loop over indices. No user can write the names it adds.
    fn range_loop(
        &mut self,
        ty: &'a TypeExpr<'a>,
        name: &'a str,
        span: Span,
    ) -> Fallible<StmtKind<'a>> {
        const RANGE: &str = "the range";
        const INDEX: &str = "the index";
        let array = self.expression()?;
        self.expect(")")?;
        let body = *self.branch()?;
        let node = |kind| self.alloc(Expr { kind, span: array.span });
        let [range, index] = [RANGE, INDEX].map(|name| self.name(name, array.span));
        let mut std_size = Path::simple("size", array.span);
        std_size.qualifiers = self.slice(&[Path::simple("std", span).last]);
        let size = node(ExprKind::Name(self.alloc(std_size)));
        let length = node(ExprKind::Call(size, std::slice::from_ref(range)));
        let element = Initializer::Value(node(ExprKind::Index(range, index)));
        let body = self.slice(&[self.declare(name, ty, element, span), body]);
        let repeated = Loop {
            start: Some(self.declare(
                INDEX,
                &TypeExpr::Number(NumberType::LongLong),
                Initializer::None,
                span,
            )),
            condition: Some(node(ExprKind::Binary(LESS, index, length))),
            step: Some(node(ExprKind::Step { operator: ADD, operand: index, postfix: false })),
            body: Stmt { kind: StmtKind::Block(body), span },
            tests_first: true,
        };
        let reference = &TypeExpr::Reference(Reference::Rvalue, &TypeExpr::Deduced);
        let start = self.declare(RANGE, reference, Initializer::Value(array), span);
        Ok(self.after(Some(start), StmtKind::Loop(self.alloc(repeated))))
    }
}
