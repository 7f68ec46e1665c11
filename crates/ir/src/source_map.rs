//! The files and lines of a finished module's origins, which the back ends tag its code with.

use std::collections::HashMap;

use crate::visit::walk;
use crate::{Function, FunctionId, Module, Origin, OriginId, SourceId, Sources, Span};

/// One line of one function, as it was reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub function: String,
    /// The number of its file's name.
    pub file: usize,
    pub line: u32,
    /// The number of the position that this function was inlined at, which is a lower one.
    pub caller: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceMap {
    /// The name of each source.
    pub files: Vec<String>,
    pub positions: Vec<Position>,
    numbers: HashMap<(FunctionId, OriginId), u32>,
}

impl SourceMap {
    pub fn new(module: &Module, sources: &Sources) -> Self {
        let files = sources.ids().map(|id| sources.name(id).into()).collect();
        let (lines, known) = Default::default();
        let mut mapper = Mapper { sources, lines, known, map: Self { files, ..Self::default() } };
        for (index, function) in module.functions.iter().enumerate() {
            walk(&function.body, &mut |stmt| {
                let id = function.origin_of_statement(stmt);
                let key = (FunctionId::new(index), id);
                if let Some(origin) = function.origin(id)
                    && !mapper.map.numbers.contains_key(&key)
                {
                    let number = mapper.number(function, origin) as u32;
                    mapper.map.numbers.insert(key, number);
                }
            });
        }
        mapper.map
    }

    /// The number of the position of a statement's origin.
    pub fn number(&self, function: FunctionId, origin: OriginId) -> Option<u32> {
        self.numbers.get(&(function, origin)).copied()
    }
}

struct Mapper<'a> {
    sources: &'a Sources,
    /// For each source, its line numbers by the byte from which each holds.
    lines: HashMap<SourceId, Vec<(u32, u32)>>,
    known: HashMap<Position, usize>,
    map: SourceMap,
}

impl Mapper<'_> {
    fn number(&mut self, owner: &Function, origin: &Origin) -> usize {
        let call = origin.inlined.as_deref();
        let position = Position {
            function: written_name(call.map_or(&owner.name, |call| &call.callee)).into(),
            file: origin.span.source.index(),
            line: self.line(origin.span),
            caller: call.and_then(|call| Some(self.number(owner, call.origin.as_ref()?))),
        };
        let positions = &mut self.map.positions;
        *self.known.entry(position).or_insert_with_key(|position| {
            positions.push(position.clone());
            positions.len() - 1
        })
    }

    fn line(&mut self, span: Span) -> u32 {
        let lines =
            self.lines.entry(span.source).or_insert_with(|| self.sources.line_starts(span.source));
        lines[..lines.partition_point(|it| it.0 <= span.start)].last().map_or(1, |it| it.1)
    }
}

/// A function's name without what front ends and passes add, as in `Tree.insert.12.body`.
fn written_name(name: &str) -> &str {
    let is_number = |at: &usize| name[at + 1..].starts_with(|next: char| next.is_ascii_digit());
    &name[..name.match_indices('.').map(|(at, _)| at).find(is_number).unwrap_or(name.len())]
}
