//! Places in the user's source, and the messages that point at them.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::limits::{MAX_SOURCE_BYTES, in_units};

entity! {
    /// One text of a [`Sources`].
    SourceId
}

/// A range of bytes in one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub source: SourceId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of a later one in the same source.
    pub fn to(self, later: Self) -> Self {
        if self.source == later.source {
            Self { end: later.end.max(self.end), ..self }
        } else {
            self
        }
    }
}

/// The named texts that make up one kernel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sources {
    texts: Vec<(String, Arc<str>)>,
    line_tables: Vec<(SourceId, LineTable)>,
}

/// For a text that stands in for a file: bytes of the text in ascending order, each with the line
/// of the file that the text stands for from there on.
pub type LineTable = Arc<[(u32, u32)]>;

impl Sources {
    /// Adds a text, dropping a byte-order mark and turning every line ending into `\n`.
    pub fn add(&mut self, name: impl Into<String>, text: &str) -> SourceId {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        self.share(name, text.into())
    }

    /// Adds a text without copying it. It has no byte-order mark, and only `\n` ends its lines.
    pub fn share(&mut self, name: impl Into<String>, text: Arc<str>) -> SourceId {
        self.texts.push((name.into(), text));
        SourceId::new(self.texts.len() - 1)
    }

    /// Gives a text the line numbers of the file that it stands in for.
    pub fn renumber(&mut self, source: SourceId, lines: LineTable) {
        self.line_tables.push((source, lines));
    }

    pub fn name(&self, source: SourceId) -> &str {
        &self.texts[source.index()].0
    }

    pub fn text(&self, source: SourceId) -> &str {
        &self.texts[source.index()].1
    }

    /// A parser calls this first, and its spans then fit in 32 bits.
    pub fn check_size(&self, source: SourceId) -> Result<(), Diagnostic> {
        if self.text(source).len() <= MAX_SOURCE_BYTES {
            return Ok(());
        }
        let (name, most) = (self.name(source), in_units(MAX_SOURCE_BYTES));
        Err(Diagnostic::new(format!("{name} is too large: the limit is {most}"), None))
    }

    /// The number, from 1, of the line on which `span` starts.
    pub fn line_number(&self, span: Span) -> usize {
        let table = self.line_tables.iter().find(|table| table.0 == span.source);
        let entry = table.and_then(|table| table.1.iter().rfind(|entry| entry.0 <= span.start));
        entry.map_or_else(|| self.up_to_line(span).matches('\n').count() + 1, |it| it.1 as usize)
    }

    pub fn ids(&self) -> impl Iterator<Item = SourceId> {
        (0..self.texts.len()).map(SourceId::new)
    }

    /// Bytes of a text in ascending order, each with the line number that holds from there on.
    pub fn line_starts(&self, source: SourceId) -> Vec<(u32, u32)> {
        match self.line_tables.iter().find(|table| table.0 == source) {
            Some((_, table)) => table.to_vec(),
            None => {
                let ends = self.text(source).match_indices('\n').map(|(at, _)| at as u32 + 1);
                std::iter::once(0).chain(ends).zip(1..).collect()
            }
        }
    }

    /// Each line of a text, with the number that messages give to its last word.
    pub fn numbered_lines(&self, source: SourceId) -> Vec<(u32, String)> {
        let (starts, mut end) = (self.line_starts(source), 0);
        let numbered = |line: &str| {
            end += line.len() as u32;
            let start = starts[..starts.partition_point(|it| it.0 < end)].last();
            (start.map_or(1, |it| it.1), line.trim_end().into())
        };
        self.text(source).split_inclusive('\n').map(numbered).collect()
    }

    /// The text up to the end of the line on which `span` starts.
    pub fn up_to_line(&self, span: Span) -> &str {
        &self.text(span.source)[..self.line_range(span).end]
    }

    /// The line on which `span` starts.
    pub fn line(&self, span: Span) -> &str {
        &self.text(span.source)[self.line_range(span)]
    }

    /// `NAME, line N`.
    pub fn location(&self, span: Span) -> String {
        format!("{}, line {}", self.name(span.source), self.line_number(span))
    }

    fn line_range(&self, span: Span) -> Range<usize> {
        let text = self.text(span.source);
        let at = text.floor_char_boundary(span.start as usize);
        let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        start..text[at..].find('\n').map_or(text.len(), |newline| at + newline)
    }
}

/// Why something cannot be compiled, or what went wrong at a place in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub message: String,
    pub span: Option<Span>,
    /// What to write instead.
    pub help: Option<String>,
    /// Context, such as the calls that led to the place, innermost first.
    pub notes: Vec<String>,
}

/// Keeps a message to about ten lines however deep the chain of calls is.
const MAX_NOTES: usize = 3;

impl Diagnostic {
    pub fn new(message: impl Into<String>, span: impl Into<Option<Span>>) -> Self {
        Self { message: message.into(), span: span.into(), help: None, notes: Vec::new() }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The message, then the source line with carets under the span, then notes and help.
    pub fn render(&self, sources: &Sources) -> String {
        let mut group =
            Level::ERROR.no_name().primary_title(&self.message).elements(self.span.map(|span| {
                let (text, line) = (sources.text(span.source), sources.line_range(span));
                let within = |at: u32| text.floor_char_boundary(at as usize).min(line.end);
                let start = within(span.start);
                let marked = start - line.start..within(span.end).max(start) - line.start;
                Snippet::source(sources.line(span))
                    .line_start(sources.line_number(span))
                    .path(sources.name(span.source))
                    .annotation(AnnotationKind::Primary.span(marked))
            }));
        let skipped = self.notes.len().saturating_sub(MAX_NOTES);
        let kept = self.notes.iter().take(1).chain(self.notes.iter().skip(1 + skipped));
        group = group.elements(kept.map(|note| Level::NOTE.message(note)));
        group = group.elements(self.help.iter().map(|help| Level::HELP.message(help)));
        Renderer::plain().term_width(100).render(&[group])
    }
}
