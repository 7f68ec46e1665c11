//! The places in the source that tracebacks and the build's report name.

use std::collections::HashMap;

use hotloop_ir::{self as ir, SourceId, Span};

use crate::model::symbols::FunctionId;
use crate::unit::Unit;
use crate::unit::tables::{self, Tables};

/// What a line of a typed function needs of the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PythonUse {
    Object,
    Gil,
}

#[derive(Default)]
pub struct Sites {
    /// The function of each site of the IR.
    owners: Vec<FunctionId>,
    python_uses: Vec<(Span, PythonUse)>,
}

impl Sites {
    /// Gives `owner` the sites that have been added since the last claim.
    pub fn claim(&mut self, module: &ir::Module, owner: FunctionId) {
        self.owners.resize(module.sites.len(), owner);
    }

    /// Records, for the build's report, that this place needs the interpreter.
    pub fn note(&mut self, span: Span, need: PythonUse) {
        self.python_uses.push((span, need));
    }

    /// Fills the table of sites, and returns the file and line of each place that was noted.
    pub fn locate(&self, unit: &Unit, tables: &mut Tables) -> Vec<(String, u32, PythonUse)> {
        let (declarations, sources) = (unit.declarations, unit.sources);
        let mut line_starts: HashMap<SourceId, Vec<usize>> = HashMap::new();
        let mut line = |span: Span| {
            let newlines =
                || sources.text(span.source).match_indices('\n').map(|(at, _)| at).collect();
            let newlines = line_starts.entry(span.source).or_insert_with(newlines);
            newlines.partition_point(|at| *at < span.start as usize) as u32 + 1
        };
        let (strings, mut known) = (&mut tables.strings, HashMap::new());
        let mut intern = |text: &str| match known.get(text) {
            Some(&position) => position,
            None => {
                strings.push(text.to_owned());
                known.insert(text.to_owned(), strings.len() as u32 - 1);
                strings.len() as u32 - 1
            }
        };
        let sites = unit.module.sites.iter().zip(&self.owners).map(|(site, owner)| {
            let function = &declarations[*owner];
            let span = site.span.unwrap_or(function.span);
            tables::Site {
                kind: intern(site.kind.name()),
                message: intern(&site.message),
                file: intern(sources.name(span.source)),
                function: intern(&function.qualified_name()),
                line: if site.span.is_none() && site.kind == ir::ErrorKind::Raised {
                    0
                } else {
                    line(span)
                },
            }
        });
        tables.sites = sites.collect();
        let python_uses = self
            .python_uses
            .iter()
            .map(|&(span, need)| (sources.name(span.source).to_owned(), line(span), need));
        let mut python_uses: Vec<_> =
            python_uses.filter(|(file, ..)| !file.starts_with('<')).collect();
        python_uses.sort();
        python_uses.dedup();
        python_uses
    }
}
