//! From text to a syntax tree: tokens, the preprocessor and the parser.
//!
//! Tokens and trees borrow from the sources and from one arena, so they are cheap to copy and
//! are freed without recursion.

pub mod ast;
mod attributes;
mod condition;
mod gotos;
mod lex;
mod literal;
mod macros;
mod parse;
mod preprocess;

use bumpalo::Bump;
use hotloop_ir::SourceId;

pub use parse::{NameKind, Parser};

use super::error::Fallible;
use super::limits::StackGauge;
use parse::Names;
use preprocess::Preprocessor;

/// Reads the texts of one kernel in order. Macros and names carry over from each to the next.
pub struct Reader<'a> {
    arena: &'a Bump,
    stack: StackGauge,
    preprocessor: Preprocessor<'a>,
    names: Names<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(arena: &'a Bump, stack: StackGauge) -> Self {
        Self { arena, stack, preprocessor: Preprocessor::new(arena, stack), names: Names::new() }
    }

    /// Tells the parser of a name that the texts do not declare.
    pub fn declare(&mut self, name: &'a str, kind: NameKind) {
        self.names.declare(name, kind);
    }

    /// Leaves the global scope for that of a kernel with these parameters.
    pub fn enter_kernel(&mut self, parameters: impl Iterator<Item = &'a str>) {
        self.names.enter();
        parameters.chain(["i"]).for_each(|name| self.declare(name, NameKind::Value));
    }

    /// Preprocesses `text` and parses all of it with `rule`.
    pub fn read<T>(
        &mut self,
        source: SourceId,
        text: &'a str,
        rule: impl FnOnce(&mut Parser<'a>) -> Fallible<T>,
    ) -> Fallible<T> {
        let tokens = self.preprocessor.run(source, text)?;
        let names = std::mem::replace(&mut self.names, Names::new());
        let mut parser = Parser::new(self.arena, self.stack, tokens, names);
        let parsed = parser.whole(rule);
        self.names = parser.names;
        parsed
    }
}
