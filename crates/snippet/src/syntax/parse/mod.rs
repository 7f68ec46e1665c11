//! A recursive-descent parser: its cursor, and what it knows about names.
//!
//! C++ cannot be parsed without knowing which names are types and templates, so the parser keeps
//! scopes of its own. They record only that much.

mod declarations;
mod expressions;
mod lambdas;
mod records;
mod statements;
mod types;

use std::collections::HashMap;

use bumpalo::Bump;
use hotloop_ir::Span;
use hotloop_ir::limits::MAX_NESTING;

use super::lex::{Kind, Token};
use crate::error::{Failure, Fallible, error, unsupported};
use crate::library;
use crate::limits::{StackGauge, too_deep};

/// Keywords of what snippets leave out: the construct, and what to write instead.
const REFUSED: &[(&str, &str, &str)] = &[
    ("asm", "inline assembly", "write the operation in C"),
    ("__asm__", "inline assembly", "write the operation in C"),
    ("__asm", "inline assembly", "write the operation in C"),
    ("new", "`new`", "use a local array of constant size, or pass a `raw` array"),
    ("delete", "`delete`", "use a local array of constant size, or pass a `raw` array"),
    ("throw", "an exception", "use `assert`, or write a flag to an output"),
    ("try", "an exception", "use `assert`, or write a flag to an output"),
    ("virtual", "a virtual function", "make the type a template parameter"),
    ("dynamic_cast", "`dynamic_cast`", "use `static_cast`"),
    ("typeid", "`typeid`", "use `std::is_same`"),
    ("__int128", "a 128-bit integer", "use `__umul64hi` for the upper half of a product"),
    ("...", "a variadic function or template", "write an overload for each number of arguments"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Type,
    TypeTemplate,
    /// A function or variable template.
    ValueTemplate,
    Value,
}

pub struct Names<'a> {
    scopes: Vec<HashMap<&'a str, NameKind>>,
    /// What was last declared under each name in any namespace or struct. It stands in for a
    /// real search after `::` and `.`.
    members: HashMap<&'a str, NameKind>,
}

impl<'a> Names<'a> {
    pub fn new() -> Self {
        Self { scopes: vec![HashMap::new()], members: HashMap::new() }
    }

    pub fn enter(&mut self) {
        self.scopes.push(HashMap::new());
    }

    pub fn declare(&mut self, name: &'a str, kind: NameKind) {
        if let Some(scope) = self.scopes.last_mut() {
            merge(scope, name, kind);
        }
    }

    fn kind(&self, name: &str) -> Option<NameKind> {
        let declared = self.scopes.iter().rev().find_map(|scope| scope.get(name).copied());
        declared.or_else(|| library::kind(name))
    }

    fn member_kind(&self, name: &str) -> Option<NameKind> {
        self.members.get(name).copied().or_else(|| library::kind(name)).or_else(|| self.kind(name))
    }
}

/// A name that has any template among its overloads stays a template's name.
fn merge<'a>(names: &mut HashMap<&'a str, NameKind>, name: &'a str, kind: NameKind) {
    let known = names.entry(name).or_insert(kind);
    if (*known, kind) != (NameKind::ValueTemplate, NameKind::Value) {
        *known = kind;
    }
}

pub struct Parser<'a> {
    arena: &'a Bump,
    stack: StackGauge,
    /// Ends with [`Kind::End`], which the cursor never passes.
    tokens: Vec<Token<'a>>,
    position: usize,
    pub(super) names: Names<'a>,
    depth: usize,
    /// How many more tokens may be read again after backtracking. Attempts nest, so this keeps
    /// parsing from taking exponential time.
    patience: usize,
    /// The error for a limit that has been reached. Backtracking does not clear it.
    exhausted: Option<Failure>,
    /// Whether `>` ends a list of template arguments here.
    in_angles: bool,
}

impl<'a> Parser<'a> {
    pub(super) fn new(
        arena: &'a Bump,
        stack: StackGauge,
        tokens: Vec<Token<'a>>,
        names: Names<'a>,
    ) -> Self {
        let patience = 10_000 + 16 * tokens.len();
        let (position, depth, exhausted, in_angles) = (0, 0, None, false);
        Self { arena, stack, tokens, position, names, depth, patience, exhausted, in_angles }
    }

    /// Applies a rule that must use up the text.
    pub(super) fn whole<T>(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        let parsed = rule(self);
        match (self.exhausted.take(), parsed) {
            (Some(failure), _) | (_, Err(failure)) => Err(failure),
            (_, parsed) if self.at_end() => parsed,
            _ => Err(self.expected("the end of the text")),
        }
    }

    fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn at(&self, text: &str) -> bool {
        self.tokens[self.position].text == text
    }

    fn at_end(&self) -> bool {
        self.peek().kind == Kind::End
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Fallible<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    /// As in CuPy, the last statement of a text needs no semicolon.
    fn semicolon(&mut self) -> Fallible<()> {
        if self.eat(";") || self.at_end() {
            return Ok(());
        }
        let mut failure = self.expected("`;`");
        if self.peek().starts_line && self.position > 0 {
            failure.span = Some(self.tokens[self.position - 1].span);
        }
        Err(failure)
    }

    fn expected(&self, what: &str) -> Failure {
        let token = self.peek();
        match REFUSED.iter().find(|(keyword, ..)| *keyword == token.text) {
            Some((_, construct, help)) => unsupported(construct, help, token.span),
            None if self.at_end() => {
                error(format!("expected {what}, but the text ends"), token.span)
            }
            None => {
                let mut failure =
                    error(format!("expected {what}, found `{}`", token.text), token.span);
                failure.help = self
                    .habit_of_python(what)
                    .map(|it| format!("a snippet is C, not Python: write {it}"));
                failure
            }
        }
    }

    /// What to write instead, if the current token is where Python would have it.
    fn habit_of_python(&self, expected: &str) -> Option<&'static str> {
        let (before, token) = (self.tokens[self.position.saturating_sub(1)].text, self.peek());
        Some(match (before, token.text, expected) {
            (_, "#", _) => "`//` before a comment",
            (_, "if", "`;`" | "`)`") if !token.starts_line => "`condition ? a : b`",
            ("if" | "while", _, "`(`") => "the condition in parentheses, and the body in braces",
            ("for", _, "`(`") => "`for (int k = 0; k < n; k++) { ... }`",
            _ => return None,
        })
    }

    fn identifier(&mut self) -> Fallible<&'a str> {
        if is_identifier(self.peek()) {
            Ok(self.advance().text)
        } else {
            Err(self.expected("a name"))
        }
    }

    /// From `start` to the last token read.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.position.saturating_sub(1)].span)
    }

    fn alloc<T>(&self, node: T) -> &'a T {
        self.arena.alloc(node)
    }

    fn slice<T: Copy>(&self, nodes: &[T]) -> &'a [T] {
        self.arena.alloc_slice_copy(nodes)
    }

    /// Checks the limits on nesting. Every recursion in the grammar passes through here.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<T>) -> Fallible<T> {
        let span = self.peek().span;
        if self.depth == MAX_NESTING || self.patience == 0 || self.stack.check(span).is_err() {
            self.exhausted.get_or_insert_with(|| too_deep(span));
        }
        if let Some(failure) = &self.exhausted {
            return Err(failure.clone());
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    /// Tries a rule, and backtracks if it fails or finds nothing.
    fn attempt<T>(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<Option<T>>) -> Option<T> {
        let start = self.position;
        let parsed = rule(self).ok().flatten();
        if parsed.is_none() {
            self.patience = self.patience.saturating_sub(self.position - start);
            self.position = start;
        }
        parsed
    }

    /// Lookahead: whether a rule would match here. It consumes no tokens.
    fn foresee(&mut self, rule: impl FnOnce(&mut Self) -> Fallible<bool>) -> bool {
        let mut answer = false;
        self.attempt(|parser| {
            answer = rule(parser)?;
            Ok(None::<()>)
        });
        answer
    }

    fn with_angles<T>(&mut self, in_angles: bool, rule: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.in_angles, in_angles);
        let parsed = rule(self);
        self.in_angles = outer;
        parsed
    }

    fn scoped<T>(&mut self, rule: impl FnOnce(&mut Self) -> T) -> T {
        self.names.enter();
        let parsed = rule(self);
        self.names.scopes.pop();
        parsed
    }

    /// The scope of a namespace or a struct, whose names can be reached from outside.
    fn member_scope<T>(&mut self, rule: impl FnOnce(&mut Self) -> T) -> T {
        self.names.enter();
        let parsed = rule(self);
        for (name, kind) in self.names.scopes.pop().unwrap_or_default() {
            merge(&mut self.names.members, name, kind);
        }
        parsed
    }

    /// Brings the types and templates of namespaces or base classes into scope.
    fn import_members(&mut self) {
        self.patience = self.patience.saturating_sub(self.names.members.len() / 8);
        for (name, kind) in self.names.members.clone() {
            if kind != NameKind::Value && self.names.kind(name).is_none() {
                self.names.declare(name, kind);
            }
        }
    }

    /// Items with commas between them, then `close`. The opening bracket has been read.
    fn list<T: Copy>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Fallible<T>,
    ) -> Fallible<&'a [T]> {
        self.with_angles(close == ">", |parser| {
            let mut items = Vec::new();
            // Only braces may end with a comma.
            while !(parser.at(close) && (items.is_empty() || close == "}")) {
                items.push(item(parser)?);
                if !parser.eat(",") {
                    break;
                }
            }
            parser.expect(close)?;
            Ok(parser.slice(&items))
        })
    }
}

fn is_identifier(token: Token) -> bool {
    token.kind == Kind::Word
        && !types::is_type_keyword(token.text)
        && !REFUSED.iter().any(|(keyword, ..)| *keyword == token.text)
        && !matches!(
            token.text,
            "if" | "else"
                | "for"
                | "while"
                | "do"
                | "switch"
                | "case"
                | "default"
                | "break"
                | "continue"
                | "return"
                | "goto"
                | "sizeof"
                | "operator"
                | "template"
                | "namespace"
                | "using"
                | "this"
                | "true"
                | "false"
                | "nullptr"
                | "decltype"
                | "static_cast"
                | "reinterpret_cast"
                | "const_cast"
                | "static_assert"
        )
}
