//! Adjacent string literals, and the inside of f-strings and t-strings.

use super::super::ast::{Constant, Expr, ExprKind};
use super::super::lexer::{Token, UNTERMINATED, opening_quotes};
use super::super::literals::Text;
use super::{Parsed, Parser, fail};

/// The parts of a string so far: `text` follows the last of `values`.
#[derive(Default)]
struct Parts {
    values: Vec<Expr>,
    text: Text,
}

/// How the f-string being read began.
#[derive(Clone, Copy)]
struct Opening<'text> {
    start: usize,
    quotes: &'text str,
    is_raw: bool,
}

/// Whether a comment in the first two lines says that the file is not in UTF-8.
fn names_other_encoding(source: &str) -> bool {
    let comments = source.lines().take(2).filter(|line| line.starts_with('#'));
    comments
        .map(str::to_ascii_lowercase)
        .any(|line| line.contains("coding") && !line.contains("utf-8") && !line.contains("utf8"))
}

impl Parser<'_> {
    pub(super) fn at_string(&self) -> bool {
        matches!(self.lexer.token, Token::String | Token::FormatStart)
    }

    /// A string that must be plain text, such as a file name.
    pub(super) fn plain_string(&mut self) -> Parsed<String> {
        if !self.at_string() {
            return self.expected("a string");
        }
        match self.strings()? {
            Expr { kind: ExprKind::Constant(Constant::Str(text)), .. } => Ok(text),
            other => fail("expected a plain string", other.span),
        }
    }

    pub(super) fn strings(&mut self) -> Parsed<Expr> {
        let start = self.lexer.start;
        let mut parts = Parts::default();
        let (mut family, mut is_formatted) = (None, false);
        while self.at_string() {
            let token = self.lexer.text;
            let (prefix, quoted) = token.split_at(token.find(['"', '\'']).unwrap_or_default());
            let has = |letter: u8| prefix.bytes().any(|byte| byte.to_ascii_lowercase() == letter);
            let own_family = b"bct".iter().copied().find(|&letter| has(letter));
            if *family.get_or_insert(own_family) != own_family {
                return fail("strings of different kinds cannot be joined", self.here());
            }
            let (quotes, is_raw) = (opening_quotes(quoted), has(b'r'));
            if self.lexer.token == Token::FormatStart {
                is_formatted = true;
                let (opening, brackets) =
                    (Opening { start: self.lexer.start, quotes, is_raw }, self.lexer.brackets);
                let end = self.formatted(self.lexer.end(), opening, false, &mut parts)?;
                self.lexer.resume(end + quotes.len(), brackets);
                continue;
            }
            let content = &quoted[quotes.len()..quoted.len() - quotes.len()];
            let spelled: String;
            let content = if own_family.is_none() || content.is_ascii() {
                content
            } else if self.is_cython() && !names_other_encoding(self.lexer.source) {
                // As in Python 2, a character stands for its bytes in the file.
                spelled = content.bytes().map(char::from).collect();
                &spelled
            } else {
                return fail("bytes can hold only ASCII characters and escapes", self.here());
            };
            if is_raw {
                parts.text.push_raw(content);
            } else if let Err(why) = parts.text.push_escaped(content, own_family.is_some()) {
                return fail(why, self.here());
            }
            self.advance();
        }
        let kind = match family.flatten() {
            Some(b'b') => ExprKind::Constant(Constant::Bytes(parts.text.into_bytes())),
            Some(b'c') => match parts.text.into_bytes()[..] {
                [byte] if self.is_cython() => ExprKind::CCharacter(byte),
                _ => return fail("`c'x'` is Cython's, and holds one character", self.since(start)),
            },
            _ if !is_formatted => ExprKind::Constant(parts.text.into_string()),
            template => {
                self.flush(&mut parts, start);
                let join =
                    if template.is_some() { ExprKind::TemplateStr } else { ExprKind::JoinedStr };
                join(parts.values)
            }
        };
        Ok(self.expr(start, kind))
    }

    fn flush(&self, parts: &mut Parts, start: usize) {
        if !parts.text.is_empty() {
            let text = std::mem::take(&mut parts.text).into_string();
            parts.values.push(self.expr(start, ExprKind::Constant(text)));
        }
    }

    /// Reads text and fields from `at`. Returns the offset of the closing quotes, or of the `}`
    /// that ends a format specification.
    fn formatted(
        &mut self,
        mut at: usize,
        opening: Opening<'_>,
        is_specification: bool,
        parts: &mut Parts,
    ) -> Parsed<usize> {
        let source = self.lexer.source;
        let whole = self.span(opening.start, at);
        let mut literal = at;
        loop {
            let rest = &source.as_bytes()[at..];
            let is_closed = rest.starts_with(opening.quotes.as_bytes());
            match rest {
                [] => return fail(UNTERMINATED, whole),
                [b'\n', ..] if opening.quotes.len() == 1 => return fail(UNTERMINATED, whole),
                [b'\\', b'N', b'{', ..] if !opening.is_raw => {
                    at += source[at..].find('}').map_or(rest.len(), |end| end + 1);
                    continue;
                }
                [b'\\', next, ..] if !matches!(next, b'{' | b'}') => {
                    at += 2;
                    continue;
                }
                [b'{' | b'}', ..] => {}
                _ if is_closed => {}
                _ => {
                    at += 1;
                    continue;
                }
            }
            if opening.is_raw {
                parts.text.push_raw(&source[literal..at]);
            } else if let Err(why) = parts.text.push_escaped(&source[literal..at], false) {
                return fail(why, whole);
            }
            match rest {
                [b'}', ..] if is_specification => return Ok(at),
                [b'{', b'{', ..] | [b'}', b'}', ..] if !is_specification => {
                    parts.text.push_raw(&source[at..=at]);
                    at += 2;
                }
                [b'{', ..] => at = self.nested(|parser| parser.field(at, opening, parts))?,
                [b'}', ..] => return fail("write `}}` for a `}`", self.span(at, at + 1)),
                _ if is_specification => return fail("expected `}`", self.span(at, at + 1)),
                _ => return Ok(at),
            }
            literal = at;
        }
    }

    /// Reads the field whose `{` is at `start`, and returns the offset after its `}`.
    fn field(&mut self, start: usize, opening: Opening<'_>, parts: &mut Parts) -> Parsed<usize> {
        self.lexer.resume(start + 1, 1);
        let (first, value) = (self.lexer.start, Box::new(self.value()?));
        let (sign, shows_source) = (self.lexer.start, self.eat("="));
        if shows_source {
            let source = self.lexer.source;
            parts.text.push_raw(&without_comments(&source[start + 1..first]));
            parts.text.push_raw(&source[first..sign]);
            parts.text.push_raw(&without_comments(&source[sign..self.lexer.start]));
        }
        self.flush(parts, opening.start);
        let mut conversion = None;
        if self.eat("!") {
            if !matches!(self.lexer.text, "r" | "s" | "a") {
                return self.expected("`r`, `s` or `a`");
            }
            conversion = self.lexer.text.chars().next();
            self.advance();
        }
        let (mut closer, mut format_spec) = (self.lexer.start, None);
        if self.lexer.text.starts_with(':') {
            let (colon, mut inner) = (closer, Parts::default());
            closer = self.formatted(colon + 1, opening, true, &mut inner)?;
            self.flush(&mut inner, colon);
            let kind = ExprKind::JoinedStr(inner.values);
            format_spec = Some(Box::new(Expr::new(kind, self.span(colon, closer))));
        } else if !self.at("}") {
            return self.expected("`}`");
        } else if shows_source {
            conversion.get_or_insert('r');
        }
        let kind = ExprKind::FormattedValue { value, conversion, format_spec };
        parts.values.push(Expr::new(kind, self.span(start, closer + 1)));
        Ok(closer + 1)
    }
}

/// The text between two tokens.
fn without_comments(gap: &str) -> String {
    let lines = gap.split('\n').map(|line| line.split_once('#').map_or(line, |(code, _)| code));
    lines.collect::<Vec<_>>().join("\n")
}
