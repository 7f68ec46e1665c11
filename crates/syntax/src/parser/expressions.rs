//! Expressions, by precedence climbing.

use super::super::ast::*;
use super::super::lexer::Token;
use super::super::literals;
use super::{Parsed, Parser, fail};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Or,
    And,
    Not,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Unary,
    Power,
}

enum Infix {
    Boolean(BoolOp),
    Comparison,
    Binary(Operator),
}

/// An infix operator, its precedence, and the least precedence of its right operand.
fn infix(text: &str) -> Option<(Infix, Precedence, Precedence)> {
    use Precedence::*;
    let binary = |op, own, right| (Infix::Binary(op), own, right);
    Some(match text {
        "or" => (Infix::Boolean(BoolOp::Or), Or, And),
        "and" => (Infix::Boolean(BoolOp::And), And, Not),
        "==" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "is" | "in" | "not" => {
            (Infix::Comparison, Comparison, BitOr)
        }
        "|" => binary(Operator::BitOr, BitOr, BitXor),
        "^" => binary(Operator::BitXor, BitXor, BitAnd),
        "&" => binary(Operator::BitAnd, BitAnd, Shift),
        "<<" => binary(Operator::LShift, Shift, Sum),
        ">>" => binary(Operator::RShift, Shift, Sum),
        "+" => binary(Operator::Add, Sum, Product),
        "-" => binary(Operator::Sub, Sum, Product),
        "*" => binary(Operator::Mult, Product, Unary),
        "@" => binary(Operator::MatMult, Product, Unary),
        "/" => binary(Operator::Div, Product, Unary),
        "//" => binary(Operator::FloorDiv, Product, Unary),
        "%" => binary(Operator::Mod, Product, Unary),
        "**" => binary(Operator::Pow, Power, Unary),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn at_expression(&self) -> bool {
        match (self.lexer.token, self.lexer.text) {
            (Token::Keyword, word) => {
                matches!(word, "None" | "True" | "False" | "not" | "lambda" | "await")
            }
            (Token::Symbol, "<" | "&" | "`") => self.is_cython(),
            (Token::Symbol, text) => {
                matches!(text, "(" | "[" | "{" | "-" | "+" | "~" | "*" | "...")
            }
            (token, _) => !matches!(token, Token::Newline | Token::End),
        }
    }

    /// One item, or a tuple of them without brackets.
    pub(super) fn tuple_of(&mut self, item: fn(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        let start = self.lexer.start;
        let first = item(self)?;
        if !self.at(",") {
            return Ok(first);
        }
        let mut elements = vec![first];
        while self.eat(",") && self.at_expression() {
            elements.push(item(self)?);
        }
        Ok(self.expr(start, ExprKind::Tuple(elements)))
    }

    pub(super) fn expressions(&mut self) -> Parsed<Expr> {
        self.tuple_of(|parser| parser.starred_or(Self::expression))
    }

    /// What may follow `=`.
    pub(super) fn value(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        if !self.eat("yield") {
            return self.expressions();
        }
        let kind = if self.eat("from") {
            ExprKind::YieldFrom(Box::new(self.expression()?))
        } else {
            ExprKind::Yield(self.optional(Self::expressions)?.map(Box::new))
        };
        Ok(self.expr(start, kind))
    }

    pub(super) fn optional(
        &mut self,
        parse: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Option<Expr>> {
        self.at_expression().then(|| parse(self)).transpose()
    }

    pub(super) fn starred_or(&mut self, parse: fn(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        let start = self.lexer.start;
        let is_starred = self.eat("*");
        let value = parse(self)?;
        Ok(if is_starred { self.expr(start, ExprKind::Starred(Box::new(value))) } else { value })
    }

    pub(super) fn element(&mut self) -> Parsed<Expr> {
        self.starred_or(Self::named_expression)
    }

    /// An expression that stops before `in` and other comparisons.
    pub(super) fn operand(&mut self) -> Parsed<Expr> {
        self.binary(Precedence::BitOr)
    }

    pub(super) fn target(&mut self) -> Parsed<Expr> {
        let target = self.starred_or(Self::operand)?;
        check_target(&target)?;
        Ok(target)
    }

    pub(super) fn named_expression(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        let target = self.expression()?;
        if target.as_name().is_none() || !self.eat(":=") {
            return Ok(target);
        }
        let value = Box::new(self.expression()?);
        Ok(self.expr(start, ExprKind::NamedExpr { target: Box::new(target), value }))
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        if self.at("lambda") {
            let function = self.nested(Self::lambda)?;
            return Ok(self.expr(start, ExprKind::Lambda(function)));
        }
        let body = self.binary(Precedence::Or)?;
        if !self.eat("if") {
            return Ok(body);
        }
        let test = Box::new(self.binary(Precedence::Or)?);
        self.expect("else")?;
        let orelse = Box::new(self.nested(Self::expression)?);
        Ok(self.expr(start, ExprKind::IfExp { test, body: Box::new(body), orelse }))
    }

    /// An expression whose operators bind at least as tightly as `least`.
    pub(super) fn binary(&mut self, least: Precedence) -> Parsed<Expr> {
        self.nested(|parser| {
            let start = parser.lexer.start;
            let mut left = parser.prefixed(least)?;
            while let Some((operator, own, right)) = infix(parser.lexer.text)
                && own >= least
            {
                parser.lengthen_chain()?;
                let kind = parser.operation(left, operator, right)?;
                left = parser.expr(start, kind);
            }
            Ok(left)
        })
    }

    fn operation(&mut self, left: Expr, operator: Infix, right: Precedence) -> Parsed<ExprKind> {
        Ok(match operator {
            Infix::Binary(op) => {
                self.advance();
                ExprKind::BinOp { left: Box::new(left), op, right: Box::new(self.binary(right)?) }
            }
            Infix::Boolean(op) => {
                let mut values = vec![left];
                while self.eat(op.symbol()) {
                    self.lengthen_chain()?;
                    values.push(self.binary(right)?);
                }
                ExprKind::BoolOp { op, values }
            }
            Infix::Comparison => {
                let (mut ops, mut comparators) = (Vec::new(), Vec::new());
                while let Some(op) = self.comparison()? {
                    self.lengthen_chain()?;
                    ops.push(op);
                    comparators.push(self.binary(right)?);
                }
                ExprKind::Compare { left: Box::new(left), ops, comparators }
            }
        })
    }

    pub(super) fn comparison(&mut self) -> Parsed<Option<CmpOp>> {
        if self.eat("not") {
            self.expect("in")?;
            return Ok(Some(CmpOp::NotIn));
        }
        if self.at("<>") {
            if !self.is_cython() {
                return fail("write `!=` for `<>`", self.here());
            }
            self.advance();
            return Ok(Some(CmpOp::NotEq));
        }
        let op = CmpOp::ALL.iter().copied().find(|op| self.eat(op.symbol()));
        Ok(if op == Some(CmpOp::Is) && self.eat("not") { Some(CmpOp::IsNot) } else { op })
    }

    fn prefixed(&mut self, least: Precedence) -> Parsed<Expr> {
        let (start, text) = (self.lexer.start, self.lexer.text);
        let mut unary = |op, precedence| -> Parsed<ExprKind> {
            self.advance();
            Ok(ExprKind::UnaryOp { op, operand: Box::new(self.binary(precedence)?) })
        };
        let kind = match text {
            "not" if least <= Precedence::Not => unary(UnaryOp::Not, Precedence::Not)?,
            "-" => unary(UnaryOp::USub, Precedence::Unary)?,
            "+" => unary(UnaryOp::UAdd, Precedence::Unary)?,
            "~" => unary(UnaryOp::Invert, Precedence::Unary)?,
            "await" => {
                self.advance();
                ExprKind::Await(Box::new(self.primary()?))
            }
            "&" if self.is_cython() => {
                self.advance();
                ExprKind::AddressOf(Box::new(self.binary(Precedence::Unary)?))
            }
            "<" if self.is_cython() => {
                self.advance();
                let target = Box::new(self.type_name()?);
                let checked = self.eat("?");
                self.expect(">")?;
                let operand = Box::new(self.binary(Precedence::Unary)?);
                ExprKind::Cast { target, operand, checked }
            }
            _ => return self.primary(),
        };
        Ok(self.expr(start, kind))
    }

    fn primary(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        let mut value = self.atom()?;
        while let opener @ ("." | "(" | "[") = self.lexer.text {
            self.lengthen_chain()?;
            self.advance();
            let inner = Box::new(value);
            let kind = match opener {
                "." => ExprKind::Attribute { value: inner, attr: self.name()? },
                "[" => ExprKind::Subscript { value: inner, slice: Box::new(self.indices()?) },
                _ => {
                    // Cython reads the keywords of these as a dictionary of types.
                    let name = inner.as_path().and_then(|mut path| path.pop());
                    let (args, keywords) =
                        self.arguments(matches!(name, Some("locals" | "declare")))?;
                    ExprKind::Call { func: inner, args, keywords }
                }
            };
            value = self.expr(start, kind);
        }
        Ok(value)
    }

    /// What follows the `(` of a call.
    pub(super) fn arguments(
        &mut self,
        last_keyword_counts: bool,
    ) -> Parsed<(Vec<Expr>, Vec<Keyword>)> {
        let opener = self.lexer.previous_end - 1;
        let (mut args, mut keywords) = (Vec::new(), Vec::<Keyword>::new());
        self.until(")", |parser| {
            let start = parser.lexer.start;
            if parser.eat("**") {
                let value = parser.expression()?;
                keywords.push(Keyword { arg: None, value, span: parser.since(start) });
                return Ok(());
            }
            let mut value = parser.element()?;
            if parser.at("=")
                && let ExprKind::Name(name) = value.kind
            {
                keywords
                    .retain(|earlier| !last_keyword_counts || earlier.arg.as_ref() != Some(&name));
                if keywords.iter().any(|earlier| earlier.arg.as_ref() == Some(&name)) {
                    return fail(format!("the argument `{name}` is given twice"), value.span);
                }
                parser.advance();
                let value = parser.expression()?;
                keywords.push(Keyword { arg: Some(name), value, span: parser.since(start) });
                return Ok(());
            }
            if parser.at_comprehension() {
                let (elt, generators) = (Box::new(value), parser.comprehensions()?);
                if !args.is_empty() || !parser.at(")") {
                    return fail("this generator needs its own brackets", parser.since(start));
                }
                let span = parser.span(opener, parser.lexer.end());
                value = Expr::new(ExprKind::GeneratorExp { elt, generators }, span);
            }
            if !keywords.is_empty() && !matches!(value.kind, ExprKind::Starred(_)) {
                return fail("a positional argument cannot follow a keyword argument", value.span);
            }
            args.push(value);
            Ok(())
        })?;
        Ok((args, keywords))
    }

    fn indices(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        let mut index = self.index()?;
        if self.at(",") || matches!(index.kind, ExprKind::Starred(_)) {
            let mut elements = vec![index];
            while self.eat(",") && !self.at("]") {
                elements.push(self.index()?);
            }
            index = self.expr(start, ExprKind::Tuple(elements));
        }
        self.expect("]")?;
        Ok(index)
    }

    pub(super) fn index(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        if self.at_type() {
            return self.type_or_expression();
        }
        let mut lower = None;
        if !self.at(":") {
            let index = self.element()?;
            if !self.at(":") {
                return Ok(index);
            }
            lower = Some(Box::new(index));
        }
        self.advance();
        let upper = self.optional(Self::expression)?.map(Box::new);
        let step = self.after(":", |parser| parser.optional(Self::expression))?;
        Ok(self.expr(start, ExprKind::Slice { lower, upper, step: step.flatten().map(Box::new) }))
    }

    pub(super) fn atom(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        let kind = match (self.lexer.token, self.lexer.text) {
            (Token::Name, "NULL") if self.is_cython() => ExprKind::Null,
            (Token::Name, "sizeof") if self.is_cython() && self.lexer.following().text == "(" => {
                self.advance();
                self.advance();
                let operand = Box::new(self.type_or_expression()?);
                self.expect(")")?;
                return Ok(self.expr(start, ExprKind::SizeOf(operand)));
            }
            (Token::Name, "new")
                if self.is_cython() && self.lexer.following().token == Token::Name =>
            {
                self.advance();
                let class = Box::new(self.base_type()?);
                return Ok(self.expr(start, ExprKind::New(class)));
            }
            _ if self.at_due_name() => {
                let name = self.name()?;
                return Ok(self.expr(start, ExprKind::Name(name)));
            }
            (Token::String | Token::FormatStart, _) => return self.strings(),
            (Token::Number, text) => {
                literals::number(text, self.dialect).or_else(|why| fail(why, self.here()))?
            }
            (_, "None") => ExprKind::Constant(Constant::None),
            (_, "True") => ExprKind::Constant(Constant::Bool(true)),
            (_, "False") => ExprKind::Constant(Constant::Bool(false)),
            (_, "...") => ExprKind::Constant(Constant::Ellipsis),
            (_, "(" | "[" | "{") => return self.display(),
            // Python 2's spelling of `repr`.
            (_, "`") if self.is_cython() => {
                self.advance();
                let (func, args) =
                    (Expr::name("repr", self.since(start)).into(), vec![self.expression()?]);
                self.expect("`")?;
                return Ok(self.expr(start, ExprKind::Call { func, args, keywords: Vec::new() }));
            }
            _ => return self.expected("an expression"),
        };
        self.advance();
        Ok(self.expr(start, kind))
    }

    /// Anything in brackets that is not a call or a subscript.
    fn display(&mut self) -> Parsed<Expr> {
        let (start, opener) = (self.lexer.start, self.lexer.text);
        let (closer, collect): (_, fn(_) -> _) = match opener {
            "(" => (")", ExprKind::Tuple),
            "[" => ("]", ExprKind::List),
            _ => ("}", ExprKind::Set),
        };
        self.advance();
        if opener == "{" && (self.at("}") || self.at("**")) {
            return self.unpacking_dictionary(start);
        }
        if self.eat(closer) {
            return Ok(self.expr(start, collect(Vec::new())));
        }
        let is_yield = opener == "(" && self.at("yield");
        let first = if is_yield { self.value()? } else { self.element()? };
        if opener == "(" && self.eat(")") {
            return Ok(first);
        }
        let value = if opener == "{" { self.after(":", Self::expression)? } else { None };
        let kind = if self.at_comprehension() {
            let (elt, generators) = (Box::new(first), self.comprehensions()?);
            self.expect(closer)?;
            match (opener, value) {
                ("(", _) => ExprKind::GeneratorExp { elt, generators },
                ("[", _) => ExprKind::ListComp { elt, generators },
                (_, None) => ExprKind::SetComp { elt, generators },
                (_, Some(value)) => {
                    ExprKind::DictComp { key: elt, value: Box::new(value), generators }
                }
            }
        } else if !self.eat(",") && !self.at(closer) {
            return self.unclosed(start, closer);
        } else if let Some(value) = value {
            let mut items = self.until(closer, Self::dictionary_item)?;
            items.insert(0, (Some(first), value));
            ExprKind::Dict(items)
        } else {
            let mut elements = self.until(closer, Self::element)?;
            elements.insert(0, first);
            collect(elements)
        };
        Ok(self.expr(start, kind))
    }

    /// The rest of a dictionary that is empty or starts with `**`. As a comprehension, it has the
    /// starred mapping for its key, and `None` for its value.
    fn unpacking_dictionary(&mut self, start: usize) -> Parsed<Expr> {
        if self.eat("}") {
            return Ok(self.expr(start, ExprKind::Dict(Vec::new())));
        }
        let (_, first) = self.dictionary_item()?;
        let kind = if self.at_comprehension() {
            let (span, generators) = (first.span, self.comprehensions()?);
            self.expect("}")?;
            let key = Box::new(Expr::new(ExprKind::Starred(first.into()), span));
            ExprKind::DictComp {
                key,
                value: Expr::constant(Constant::None, span).into(),
                generators,
            }
        } else if self.eat(",") || self.at("}") {
            let mut items = self.until("}", Self::dictionary_item)?;
            items.insert(0, (None, first));
            ExprKind::Dict(items)
        } else {
            return self.unclosed(start, "}");
        };
        Ok(self.expr(start, kind))
    }

    fn dictionary_item(&mut self) -> Parsed<(Option<Expr>, Expr)> {
        if self.eat("**") {
            return Ok((None, self.operand()?));
        }
        let key = self.expression()?;
        self.expect(":")?;
        Ok((Some(key), self.expression()?))
    }

    fn at_comprehension(&self) -> bool {
        self.at("for") || self.at("async")
    }

    fn comprehensions(&mut self) -> Parsed<Vec<Comprehension>> {
        let mut generators = Vec::new();
        while self.at_comprehension() {
            self.lengthen_chain()?;
            let is_async = self.eat("async");
            self.expect("for")?;
            let target = self.tuple_of(Self::target)?;
            let iter = if self.is_cython() && self.at("from") {
                self.for_from(target.clone())?.as_range()
            } else {
                self.expect("in")?;
                self.binary(Precedence::Or)?
            };
            let mut ifs = Vec::new();
            while self.eat("if") {
                self.lengthen_chain()?;
                ifs.push(self.binary(Precedence::Or)?);
            }
            generators.push(Comprehension { target, iter, ifs, is_async });
        }
        Ok(generators)
    }
}

pub(super) fn check_target(target: &Expr) -> Parsed<()> {
    match &target.kind {
        ExprKind::Name(_) | ExprKind::Attribute { .. } | ExprKind::Subscript { .. } => Ok(()),
        ExprKind::Starred(inner) => check_target(inner),
        ExprKind::Tuple(all) | ExprKind::List(all) => all.iter().try_for_each(check_target),
        _ => fail("this expression cannot be assigned to or deleted", target.span),
    }
}
