//! The `match` statement and its patterns.

use super::super::ast::*;
use super::super::lexer::Token;
use super::expressions::Precedence;
use super::{Parsed, Parser, fail};

impl Parser<'_> {
    /// `None` if this `match` is an ordinary name.
    pub(super) fn match_statement(&mut self) -> Parsed<Option<StmtKind>> {
        let before = self.lexer;
        self.advance();
        let subject = self.tuple_of(Self::element).ok();
        let opens_block = self.at(":") && self.lexer.following().token == Token::Newline;
        let Some(subject) = subject.filter(|_| opens_block) else {
            self.lexer = before;
            return Ok(None);
        };
        let mut cases = Vec::new();
        self.suite(|parser| {
            parser.expect("case")?;
            let pattern = parser.open_pattern()?;
            let guard = parser.after("if", Self::named_expression)?;
            cases.push(MatchCase { pattern, guard, body: parser.block()? });
            Ok(())
        })?;
        Ok(Some(StmtKind::Match { subject, cases }))
    }

    /// A pattern, or a sequence of them without brackets.
    fn open_pattern(&mut self) -> Parsed<Pattern> {
        let start = self.lexer.start;
        let first = self.pattern()?;
        if !self.at(",") && !matches!(first.kind, PatternKind::Star(_)) {
            return Ok(first);
        }
        let mut patterns = vec![first];
        while self.eat(",") && self.at_expression() {
            patterns.push(self.pattern()?);
        }
        Ok(Pattern { kind: PatternKind::Sequence(patterns), span: self.since(start) })
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        let start = self.lexer.start;
        let mut choices = self.separated("|", |parser| parser.nested(Self::closed_pattern))?;
        let pattern = match choices.len() {
            1 => choices.remove(0),
            _ => Pattern { kind: PatternKind::Or(choices), span: self.since(start) },
        };
        let Some(name) = self.after("as", Self::name)? else { return Ok(pattern) };
        let kind = PatternKind::As { pattern: Some(Box::new(pattern)), name: Some(name) };
        Ok(Pattern { kind, span: self.since(start) })
    }

    fn closed_pattern(&mut self) -> Parsed<Pattern> {
        let start = self.lexer.start;
        let capture = |name: String| (name != "_").then_some(name);
        let kind = if self.eat("*") {
            PatternKind::Star(capture(self.name()?))
        } else if self.eat("[") {
            PatternKind::Sequence(self.until("]", Self::pattern)?)
        } else if self.eat("(") {
            let mut patterns = Vec::new();
            if !self.at(")") {
                patterns.push(self.pattern()?);
                if self.eat(")") {
                    return Ok(patterns.remove(0));
                }
                self.expect(",")?;
            }
            patterns.extend(self.until(")", Self::pattern)?);
            PatternKind::Sequence(patterns)
        } else if self.eat("{") {
            self.mapping_pattern()?
        } else {
            let value = self.pattern_value()?;
            match value.kind {
                _ if self.eat("(") => self.class_pattern(value)?,
                ExprKind::Name(name) => PatternKind::As { pattern: None, name: capture(name) },
                ExprKind::Constant(only @ (Constant::None | Constant::Bool(_))) => {
                    PatternKind::Singleton(only)
                }
                _ => PatternKind::Value(value),
            }
        };
        Ok(Pattern { kind, span: self.since(start) })
    }

    /// A literal or a dotted name.
    fn pattern_value(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        if !self.at_name() {
            let mut literal = self.binary(Precedence::Sum)?;
            drop_plus(&mut literal);
            if let ExprKind::BinOp { left, right, .. } = &mut literal.kind {
                [left, right].into_iter().for_each(|part| drop_plus(part));
            }
            return Ok(literal);
        }
        let mut value = self.atom()?;
        while let Some(attr) = self.after(".", Self::name)? {
            self.lengthen_chain()?;
            value = self.expr(start, ExprKind::Attribute { value: Box::new(value), attr });
        }
        Ok(value)
    }

    fn mapping_pattern(&mut self) -> Parsed<PatternKind> {
        let (mut keys, mut patterns, mut rest) = (Vec::new(), Vec::new(), None);
        self.until("}", |parser| {
            if rest.is_some() {
                return parser.expected("`}`");
            }
            rest = parser.after("**", Self::name)?;
            if rest.is_none() {
                keys.push(parser.pattern_value()?);
                parser.expect(":")?;
                patterns.push(parser.pattern()?);
            }
            Ok(())
        })?;
        Ok(PatternKind::Mapping { keys, patterns, rest })
    }

    fn class_pattern(&mut self, cls: Expr) -> Parsed<PatternKind> {
        let (mut patterns, mut keywords) = (Vec::new(), Vec::new());
        self.until(")", |parser| {
            if parser.lexer.following().text == "=" {
                let name = parser.name()?;
                parser.advance();
                keywords.push((name, parser.pattern()?));
            } else if keywords.is_empty() {
                patterns.push(parser.pattern()?);
            } else {
                return fail("a positional pattern cannot follow a keyword pattern", parser.here());
            }
            Ok(())
        })?;
        Ok(PatternKind::Class { cls, patterns, keywords })
    }
}

/// Only the newest Python takes that sign before a number in a pattern.
fn drop_plus(number: &mut Expr) {
    use Constant::{BigInt, Float, Imaginary, Int};
    if let ExprKind::UnaryOp { op: UnaryOp::UAdd, operand } = &mut number.kind
        && matches!(operand.kind, ExprKind::Constant(Int(_) | BigInt(_) | Float(_) | Imaginary(_)))
    {
        *number = operand.take();
    }
}
