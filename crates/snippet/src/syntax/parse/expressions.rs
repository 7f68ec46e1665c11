//! Expressions, by precedence climbing.

use hotloop_ir::Span;
use hotloop_lower::c::NumberType;

use super::types::is_number_keyword;
use super::{Parser, is_identifier};
use crate::error::Fallible;
use crate::syntax::ast::{
    ADD, COMMA, Expr, ExprKind, Operation, Operator, Prefix, SHIFT_RIGHT, SUBTRACT, TypeExpr,
    TypeOrValue,
};
use crate::syntax::lex::Kind;
use crate::syntax::literal;

impl<'a> Parser<'a> {
    pub(super) fn node(&self, kind: ExprKind<'a>, start: Span) -> &'a Expr<'a> {
        self.alloc(Expr { kind, span: self.since(start) })
    }

    pub fn expression(&mut self) -> Fallible<&'a Expr<'a>> {
        let mut left = self.assignment()?;
        while self.eat(",") {
            let right = self.assignment()?;
            left = self.node(ExprKind::Binary(COMMA, left, right), left.span);
        }
        Ok(left)
    }

    /// A text that is one expression, with or without a semicolon.
    pub fn lone_expression(&mut self) -> Fallible<&'a Expr<'a>> {
        let expr = self.expression()?;
        self.eat(";");
        Ok(expr)
    }

    /// A text that is the arguments of a call, without their brackets.
    pub fn lone_arguments(&mut self) -> Fallible<&'a [Expr<'a>]> {
        let mut arguments = Vec::new();
        while !self.at_end() && (arguments.is_empty() || self.eat(",")) {
            arguments.push(*self.assignment()?);
        }
        Ok(self.slice(&arguments))
    }

    pub(super) fn parenthesized(&mut self) -> Fallible<&'a Expr<'a>> {
        self.expect("(")?;
        let expr = self.with_angles(false, Self::expression)?;
        self.expect(")")?;
        Ok(expr)
    }

    /// The opening bracket has been read.
    pub(super) fn arguments(&mut self, close: &str) -> Fallible<&'a [Expr<'a>]> {
        self.list(close, |parser| parser.assignment().copied())
    }

    pub(super) fn assignment(&mut self) -> Fallible<&'a Expr<'a>> {
        self.nested(|parser| {
            let target = parser.conditional()?;
            let Some(symbol) = parser.peek().text.strip_suffix('=') else { return Ok(target) };
            parser.advance();
            let (operator, value) = (Operator::from_symbol(symbol), parser.assignment()?);
            Ok(parser.node(ExprKind::Assign(operator, target, value), target.span))
        })
    }

    pub(super) fn conditional(&mut self) -> Fallible<&'a Expr<'a>> {
        let condition = self.binary(1)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.with_angles(false, Self::expression)?;
        self.expect(":")?;
        let otherwise = self.assignment()?;
        Ok(self.node(ExprKind::Conditional(condition, then, otherwise), condition.span))
    }

    /// The binary operator that comes next, and the number of its tokens.
    fn operator(&self) -> Option<(&'static Operator, usize)> {
        let (token, next) = (self.peek(), self.ahead(1));
        match token.text {
            ">" if self.in_angles => None,
            ">" if next.text == ">" && !next.spaced => Some((SHIFT_RIGHT, 2)),
            symbol => Operator::from_symbol(symbol).map(|operator| (operator, 1)),
        }
    }

    fn binary(&mut self, least_precedence: u8) -> Fallible<&'a Expr<'a>> {
        let mut left = self.unary()?;
        while let Some((operator, length)) = self.operator()
            && operator.operation != Operation::Comma
            && operator.precedence >= least_precedence
        {
            self.position += length;
            let right = self.binary(operator.precedence + 1)?;
            left = self.node(ExprKind::Binary(operator, left, right), left.span);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Fallible<&'a Expr<'a>> {
        let token = self.peek();
        let prefix = match token.text {
            "+" => Prefix::Plus,
            "-" => Prefix::Minus,
            "!" => Prefix::Not,
            "~" => Prefix::Complement,
            "*" => Prefix::Dereference,
            "&" => Prefix::AddressOf,
            "++" | "--" => {
                let operator = self.step_operator();
                let operand = self.nested(Self::unary)?;
                return Ok(
                    self.node(ExprKind::Step { operator, operand, postfix: false }, token.span)
                );
            }
            "sizeof" | "alignof" => return self.size_query(),
            "(" => {
                let Some(ty) = self.attempt(Self::cast_type) else { return self.postfix() };
                let operand = self.nested(Self::unary)?;
                return Ok(self.node(ExprKind::Cast(ty, operand), token.span));
            }
            _ => return self.postfix(),
        };
        self.advance();
        let operand = self.nested(Self::unary)?;
        Ok(self.node(ExprKind::Prefix(prefix, operand), token.span))
    }

    fn step_operator(&mut self) -> &'static Operator {
        if self.advance().text == "++" { ADD } else { SUBTRACT }
    }

    /// The `(type)` of a cast.
    fn cast_type(&mut self) -> Fallible<Option<&'a TypeExpr<'a>>> {
        self.expect("(")?;
        // Nothing but a cast has an operand straight after the bracket, whatever the name is.
        let is_sure = |parser: &mut Self| {
            let ty = parser.type_name()?;
            let operand = parser.ahead(1);
            let follows = is_identifier(operand) || operand.kind == Kind::Number;
            Ok((parser.at(")") && follows).then_some(ty))
        };
        let unknown = self.at_path() && self.names.kind(self.peek().text).is_none();
        let ty = match unknown.then(|| self.attempt(is_sure)).flatten() {
            None => self.with_angles(false, Self::known_type)?,
            sure => sure,
        };
        Ok(ty.filter(|_| self.eat(")")))
    }

    fn size_query(&mut self) -> Fallible<&'a Expr<'a>> {
        let keyword = self.advance();
        let operand = match self.attempt(Self::cast_type) {
            Some(ty) => TypeOrValue::Type(ty),
            None => TypeOrValue::Value(self.nested(Self::unary)?),
        };
        let query = if keyword.text == "sizeof" { ExprKind::SizeOf } else { ExprKind::AlignOf };
        Ok(self.node(query(operand), keyword.span))
    }

    fn postfix(&mut self) -> Fallible<&'a Expr<'a>> {
        let start = self.peek().span;
        let mut expr = self.primary()?;
        loop {
            let kind = match self.peek().text {
                "(" => {
                    self.advance();
                    ExprKind::Call(expr, self.arguments(")")?)
                }
                "[" => {
                    self.advance();
                    let index = self.with_angles(false, Self::expression)?;
                    self.expect("]")?;
                    ExprKind::Index(expr, index)
                }
                "." | "->" => {
                    let arrow = self.advance().text == "->";
                    let member = self.segment(true)?;
                    ExprKind::Member { object: expr, member: self.alloc(member), arrow }
                }
                "++" | "--" => {
                    ExprKind::Step { operator: self.step_operator(), operand: expr, postfix: true }
                }
                _ => return Ok(expr),
            };
            expr = self.node(kind, start);
        }
    }

    fn primary(&mut self) -> Fallible<&'a Expr<'a>> {
        let token = self.peek();
        let kind = match token.text {
            "(" => {
                let inner = self.parenthesized()?;
                // An operator's span then covers the brackets too.
                return Ok(self.node(inner.kind, token.span));
            }
            "{" => {
                self.advance();
                ExprKind::List(self.arguments("}")?)
            }
            "[" => self.lambda()?,
            "static_cast" | "reinterpret_cast" | "const_cast" => self.named_cast()?,
            "typename" | "decltype" => self.typed_primary()?,
            word if is_number_keyword(word) => self.typed_primary()?,
            _ if self.at_path() => self.named_primary()?,
            _ => self.literal()?,
        };
        Ok(self.node(kind, token.span))
    }

    fn named_cast(&mut self) -> Fallible<ExprKind<'a>> {
        let keyword = self.advance();
        self.expect("<")?;
        let ty = self.type_name()?;
        self.expect(">")?;
        let operand = self.parenthesized()?;
        Ok(match ty {
            // This is the only way in which C++'s casts differ here: it never converts the value.
            TypeExpr::Reference(_, target) if keyword.text == "reinterpret_cast" => {
                let address = self.node(ExprKind::Prefix(Prefix::AddressOf, operand), keyword.span);
                let cast = ExprKind::Cast(self.alloc(TypeExpr::Pointer(target)), address);
                ExprKind::Prefix(Prefix::Dereference, self.node(cast, keyword.span))
            }
            _ => ExprKind::Cast(ty, operand),
        })
    }

    fn named_primary(&mut self) -> Fallible<ExprKind<'a>> {
        let path = self.path()?;
        let path = self.alloc(path);
        if self.at("{") && self.names_type(path) {
            return Ok(ExprKind::Cast(self.alloc(TypeExpr::Named(path)), self.primary()?));
        }
        Ok(ExprKind::Name(path))
    }

    /// `float(x)`, `int{}`, `decltype(x)(0)` or `decltype(x)::ndim`.
    fn typed_primary(&mut self) -> Fallible<ExprKind<'a>> {
        let ty = self.leading_type()?;
        let start = self.peek().span;
        let operand = match ty {
            _ if self.at("{") => self.primary()?,
            TypeExpr::Named(path) => return Ok(ExprKind::Name(path)),
            _ => {
                self.expect("(")?;
                match self.arguments(")")? {
                    [only] => only,
                    several => self.node(ExprKind::List(several), start),
                }
            }
        };
        Ok(ExprKind::Cast(ty, operand))
    }

    fn literal(&mut self) -> Fallible<ExprKind<'a>> {
        let token = self.peek();
        let number = |(ty, bits)| ExprKind::Number(ty, bits);
        let kind = match (token.kind, token.text) {
            (Kind::Number, _) => number(literal::number(token)?),
            (Kind::Character, _) => number(literal::character(token)?),
            (Kind::String, _) => {
                let mut bytes = literal::string(token);
                while self.ahead(1).kind == Kind::String {
                    self.advance();
                    bytes.extend(literal::string(self.peek()));
                }
                ExprKind::String(self.slice(&bytes))
            }
            (_, "true" | "false") => number((NumberType::Bool, (token.text == "true").into())),
            (_, "nullptr") => ExprKind::Null,
            (_, "this") => ExprKind::This,
            _ => return Err(self.expected("an expression")),
        };
        self.advance();
        Ok(kind)
    }
}
