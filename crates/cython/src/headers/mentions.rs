//! Finds the declared names that a module may use, so that the compiler is asked about no others.
//!
//! It goes by words alone. A name is wanted if the module's text has it, or the declaration of a
//! wanted name does. One that is wanted in vain costs a probe, and is never an error.

use std::collections::{HashMap, HashSet};

use hotloop_ir::{SourceId, Sources, Span};

use super::words;

#[derive(Debug, Default)]
pub struct NameMentions {
    /// The files of the module itself, with the parts of each that only declare.
    own: HashMap<SourceId, Vec<Span>>,
    /// Those of its declarations that Python sees, and that are therefore used.
    exposed: Vec<Span>,
    /// Where each name is declared.
    declarations: HashMap<String, Vec<Span>>,
    /// The names that `cimport ... as` has given each other name.
    originals: HashMap<String, Vec<String>>,
}

impl NameMentions {
    pub fn add_own_file(&mut self, source: SourceId) {
        self.own.entry(source).or_default();
    }

    /// Says that a name in this part of the module's own text is not thereby used.
    pub fn exclude(&mut self, span: Span) {
        self.own.entry(span.source).or_default().push(span);
    }

    pub fn expose(&mut self, span: Span) {
        self.exposed.push(span);
    }

    pub fn declare(&mut self, name: &str, span: Span) {
        self.declarations.entry(name.into()).or_default().push(span);
    }

    pub fn rename(&mut self, original: &str, alias: &str) {
        self.originals.entry(alias.into()).or_default().push(original.into());
    }

    pub fn wanted(&self, sources: &Sources) -> HashSet<String> {
        let text = |span: &Span| {
            sources
                .text(span.source)
                .get(span.start as usize..span.end as usize)
                .unwrap_or_default()
        };
        let mut pending: Vec<_> = self.exposed.iter().map(text).collect();
        for (&source, excluded) in &self.own {
            let (mut excluded, mut start) = (excluded.clone(), 0);
            excluded.sort_by_key(|span| span.start);
            for span in excluded {
                pending.push(text(&Span { source, start, end: span.start }));
                start = start.max(span.end);
            }
            pending.push(sources.text(source).get(start as usize..).unwrap_or_default());
        }
        let (mut wanted, mut seen) = (HashSet::new(), HashSet::new());
        while let Some(part) = pending.pop() {
            for word in words(part).filter(|word| wanted.insert(*word)) {
                let spans = self.declarations.get(word).into_iter().flatten();
                pending.extend(spans.filter(|span| seen.insert(**span)).map(text));
                pending.extend(self.originals.get(word).into_iter().flatten().map(String::as_str));
            }
        }
        wanted.into_iter().map(str::to_owned).collect()
    }
}
