//! Splits the text form into words and punctuation, and steps through them.

use std::str::FromStr;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: expected {expected}, found `{found}`")]
pub struct ParseError {
    line: usize,
    expected: String,
    found: String,
}

pub(super) type Result<T> = std::result::Result<T, ParseError>;

const PUNCTUATION: &str = "(){}[],:=";

pub(super) struct Tokens<'a> {
    /// Each token with its line.
    tokens: Vec<(&'a str, usize)>,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        for (number, line) in text.lines().enumerate() {
            let mut rest = line.trim_start();
            while let Some(first) = rest.chars().next().filter(|first| *first != ';') {
                let length = match first {
                    '"' => rest[1..].find('"').map(|inside| inside + 2),
                    _ if PUNCTUATION.contains(first) => Some(1),
                    _ => rest.find(|c: char| c.is_whitespace() || PUNCTUATION.contains(c)),
                };
                let (token, after) = rest.split_at(length.unwrap_or(rest.len()));
                tokens.push((token, number + 1));
                rest = after.trim_start();
            }
        }
        Self { tokens, position: 0 }
    }

    /// The names that follow `keyword` anywhere in the text.
    pub fn declared(&self, keyword: &str) -> Vec<&'a str> {
        let starts = self.tokens.windows(3).filter(|start| start[0].0 == keyword);
        starts
            .map(|start| if start[1].0.starts_with('@') { start[1].0 } else { start[2].0 })
            .collect()
    }

    /// The token `ahead` places on, or an empty string past the end.
    pub fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.position + ahead).map_or("", |token| token.0)
    }

    pub fn error(&self, expected: &str) -> ParseError {
        let line = self.tokens.get(self.position).or(self.tokens.last()).map_or(1, |token| token.1);
        ParseError { line, expected: expected.into(), found: self.peek(0).into() }
    }

    /// Consumes the next token if `read` makes something of it.
    pub fn read<T>(
        &mut self,
        expected: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        let item = read(self.peek(0)).ok_or_else(|| self.error(expected))?;
        self.position += 1;
        Ok(item)
    }

    pub fn eat(&mut self, wanted: &str) -> bool {
        let found = self.peek(0) == wanted;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        self.read(wanted, |token| (token == wanted).then_some(()))
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        self.read("a number", |token| token.parse().ok())
    }

    /// A name without its sigil.
    pub fn name(&mut self, sigil: char) -> Result<&'a str> {
        self.read(&format!("a name that starts with {sigil}"), |token| token.strip_prefix(sigil))
    }

    /// Items between two brackets, separated by commas.
    pub fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}
