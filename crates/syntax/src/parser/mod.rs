//! A recursive-descent parser. This file has its state, its limits and its handling of blocks.

mod c_statements;
mod c_types;
mod cpp;
mod definitions;
mod expressions;
mod patterns;
mod statements;
mod strings;

use std::cmp::Ordering;

use hotloop_ir::limits::{MAX_CHAIN, MAX_NESTING};
use hotloop_ir::{Diagnostic, SourceId, Sources, Span};
use unicode_normalization::UnicodeNormalization;

use super::Dialect;
use super::ast::{Expr, ExprKind, Stmt, StmtKind};
use super::deeper;
use super::lexer::{Indent, Lexer, Token};

/// Boxed to keep the many results on the parser's stack small.
type Parsed<T> = Result<T, Box<Diagnostic>>;

pub struct Parser<'text> {
    lexer: Lexer<'text>,
    source: SourceId,
    dialect: Dialect,
    /// Of the block being parsed.
    indent: Indent,
    nesting: usize,
    /// At least the height of the tallest tree finished at this level of nesting.
    /// Operators and `elif` raise it with no nesting in the text, and later stages recurse as deep.
    height: usize,
}

impl<'text> Parser<'text> {
    pub fn new(
        sources: &'text Sources,
        source: SourceId,
        dialect: Dialect,
        offset: usize,
        in_brackets: bool,
    ) -> Result<Self, Diagnostic> {
        sources.check_size(source)?;
        let text = sources.text(source);
        let lexer = Lexer::new(text, text.floor_char_boundary(offset), in_brackets.into());
        Ok(Self { lexer, source, dialect, indent: Indent::default(), nesting: 0, height: 0 })
    }

    pub fn module(mut self) -> Parsed<Vec<Stmt>> {
        let mut body = Vec::new();
        self.lines(|parser| parser.statement(&mut body))?;
        Ok(body)
    }

    pub fn whole_expression(mut self) -> Parsed<Expr> {
        let value = if self.at_type() { self.type_or_expression()? } else { self.expressions()? };
        if self.lexer.token == Token::End { Ok(value) } else { self.expected("nothing more") }
    }

    /// Narrows the text to what is between the quotes of the current token, if it is a string.
    pub fn inside_quotes(mut self) -> Self {
        let Lexer { source, text, start, token, .. } = self.lexer;
        if let (Token::String, Some(quote)) = (token, text.find(['"', '\''])) {
            self.lexer = Lexer::new(&source[..self.lexer.end() - 1], start + quote + 1, 1);
        }
        self
    }

    fn is_cython(&self) -> bool {
        self.dialect == Dialect::Cython
    }

    #[inline]
    fn at(&self, text: &str) -> bool {
        self.lexer.text == text
    }

    fn at_name(&self) -> bool {
        self.lexer.token == Token::Name
    }

    /// Cython reserves fewer words than Python, so these are names where a name is due.
    fn at_due_name(&self) -> bool {
        self.at_name() || (self.is_cython() && matches!(self.lexer.text, "as" | "async" | "await"))
    }

    fn at_newline(&self) -> bool {
        self.lexer.token == Token::Newline
    }

    fn advance(&mut self) {
        self.lexer.advance();
    }

    #[inline]
    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    /// Parses what follows `text`, if that is next.
    fn after<T>(
        &mut self,
        text: &str,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        if self.eat(text) { parse(self).map(Some) } else { Ok(None) }
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    fn end_line(&mut self) -> Parsed<()> {
        if self.eat(";") && !self.at_newline() {
            let error = Diagnostic::new("nothing more can follow on this line", self.here());
            return Err(Box::new(error.with_help("start a new line here")));
        } else if !self.at_newline() {
            return self.expected("the end of the line");
        }
        self.advance();
        Ok(())
    }

    fn name(&mut self) -> Parsed<String> {
        if !self.at_due_name() {
            return self.expected("a name");
        }
        let text = self.lexer.text;
        self.advance();
        Ok(if text.is_ascii() { text.to_owned() } else { text.nfkc().collect() })
    }

    fn dotted_name(&mut self) -> Parsed<Vec<String>> {
        self.separated(".", Self::name)
    }

    /// One or more items with `separator` between them.
    fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items with commas between and perhaps after them, then `closer`.
    fn until<T>(
        &mut self,
        closer: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let opener = self.lexer.previous_end.saturating_sub(1);
        let mut items = Vec::new();
        while !self.eat(closer) {
            if self.lexer.token == Token::End {
                return self.unclosed(opener, closer);
            }
            items.push(item(self)?);
            if !self.eat(",") && !self.at(closer) {
                return self.unclosed(opener, closer);
            }
        }
        Ok(items)
    }

    /// The error for a list that does not go on. If the next token is on a later line, the
    /// mistake is more likely at the bracket than there.
    fn unclosed<T>(&self, opener: usize, closer: &str) -> Parsed<T> {
        let gap = &self.lexer.source[self.lexer.previous_end..self.lexer.start];
        if self.lexer.token == Token::End
            || (self.lexer.token == Token::Keyword && gap.contains('\n'))
        {
            return fail(
                format!("the closing `{closer}` is missing"),
                self.span(opener, opener + 1),
            );
        }
        self.expected(&format!("`,` or `{closer}`"))
    }

    fn span(&self, start: usize, end: usize) -> Span {
        Span { source: self.source, start: start as u32, end: end.max(start) as u32 }
    }

    fn here(&self) -> Span {
        self.span(self.lexer.start, self.lexer.end())
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: usize) -> Span {
        self.span(start, self.lexer.previous_end)
    }

    fn expr(&self, start: usize, kind: ExprKind) -> Expr {
        Expr::new(kind, self.since(start))
    }

    fn stmt(&self, start: usize, kind: StmtKind) -> Stmt {
        Stmt::new(kind, self.since(start))
    }

    #[cold]
    fn expected<T>(&self, wanted: &str) -> Parsed<T> {
        let found = match self.lexer.token {
            Token::Invalid(message) => return fail(message, self.here()),
            Token::Newline => "the end of the line".to_owned(),
            Token::End => {
                let end = self.lexer.previous_end;
                return fail(format!("expected {wanted}, but the text ends"), self.span(end, end));
            }
            Token::String | Token::FormatStart => "a string".to_owned(),
            _ => format!("`{}`", self.lexer.text),
        };
        let mut error = Diagnostic::new(format!("expected {wanted}, found {found}"), self.here());
        error.help = self.habit_of_c(wanted).filter(|_| self.is_cython()).map(str::to_owned);
        Err(Box::new(error))
    }

    /// What to write instead, if the current token is where C would have it.
    fn habit_of_c(&self, wanted: &str) -> Option<&'static str> {
        let before = &self.lexer.source[..self.lexer.previous_end];
        Some(match wanted {
            _ if self.at("->") => "a field is reached with `.`, also through a pointer",
            _ if before.ends_with("++") || before.ends_with("--") => "write `+= 1` or `-= 1`",
            "the end of the line" if self.at_name() => "a C declaration starts with `cdef`",
            "`(`" if self.at_name() => "only `cdef` and `cpdef` functions have a result type",
            _ => return None,
        })
    }

    /// Every cycle in the grammar goes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return fail("the code is nested too deeply", self.here());
        }
        let siblings = std::mem::take(&mut self.height);
        self.nesting += 1;
        let result = deeper(|| parse(self));
        self.nesting -= 1;
        self.height = siblings.max(self.height + 1);
        result
    }

    /// Accounts for a node that a loop puts on top of what it has parsed.
    fn lengthen_chain(&mut self) -> Parsed<()> {
        self.height += 1;
        if self.height > MAX_CHAIN {
            let error = Diagnostic::new("this chain of operations is too long", self.here());
            return Err(Box::new(error.with_help("split it into several statements")));
        }
        Ok(())
    }

    /// Whether the current token, which starts a line, is in the current block.
    fn continues_block(&self) -> Parsed<bool> {
        if self.lexer.token == Token::End {
            return Ok(false);
        }
        match self.compare_indent()? {
            Ordering::Greater => fail("this indentation matches no open block", self.here()),
            order => Ok(order.is_eq()),
        }
    }

    fn compare_indent(&self) -> Parsed<Ordering> {
        let (line, block) = (self.lexer.indent, self.indent);
        let order = line.columns.cmp(&block.columns);
        if order != line.characters.cmp(&block.characters) {
            return fail("the indentation mixes tabs and spaces inconsistently", self.here());
        }
        Ok(order)
    }

    /// Takes `word` if it starts the next clause of the current statement.
    fn eat_clause(&mut self, word: &str) -> bool {
        self.lexer.indent == self.indent && self.eat(word)
    }

    fn lines(&mut self, mut line: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while self.continues_block()? {
            self.nested(&mut line)?;
        }
        Ok(())
    }

    /// A colon, then the rest of its line or each line of an indented block.
    fn suite(&mut self, line: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.expect(":")?;
        if !self.at_newline() {
            return self.nested(line);
        }
        self.advance();
        if self.lexer.token == Token::End || self.compare_indent()?.is_le() {
            return self.expected("an indented block");
        }
        let outer = std::mem::replace(&mut self.indent, self.lexer.indent);
        self.lines(line)?;
        self.indent = outer;
        Ok(())
    }

    fn block(&mut self) -> Parsed<Vec<Stmt>> {
        let is_indented = self.lexer.following().token == Token::Newline;
        let line = if is_indented { Self::statement } else { Self::simple_statements };
        let mut body = Vec::new();
        self.suite(|parser| line(parser, &mut body))?;
        Ok(body)
    }
}

#[cold]
fn fail<T>(message: impl Into<String>, span: Span) -> Parsed<T> {
    Err(Box::new(Diagnostic::new(message, span)))
}
