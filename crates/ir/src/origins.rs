//! Where in the source each value, call and store came from, for debuggers and annotated listings.
//!
//! A front end says where it is, and all that it makes from then on has that origin. A pass that
//! rewrites a statement *follows* that statement's origin. Origins never decide what code is made,
//! so a pass that drops one loses only a line number: the code then counts as the line before it.

use std::sync::Arc;

use crate::{Function, Span, Stmt, Value};

/// One of a function's origins. The default is that of code which no source line asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct OriginId(u32);

impl OriginId {
    /// Its position in [`Function::origins`].
    pub fn index(self) -> Option<usize> {
        (self.0 as usize).checked_sub(1)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub span: Span,
    /// `None` for the function's own code.
    pub inlined: Option<Arc<InlinedCall>>,
}

#[derive(Debug, PartialEq)]
pub struct InlinedCall {
    pub callee: String,
    pub origin: Option<Origin>,
}

impl Origin {
    /// The same place, after its function has been inlined by `call`.
    pub fn inlined_by(&self, call: &Arc<InlinedCall>) -> Self {
        let inlined = self.inlined.as_ref().map_or_else(
            || call.clone(),
            |inner| {
                let origin = match &inner.origin {
                    Some(origin) => Some(origin.inlined_by(call)),
                    None => call.origin.clone(),
                };
                Arc::new(InlinedCall { callee: inner.callee.clone(), origin })
            },
        );
        Self { span: self.span, inlined: Some(inlined) }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Origins {
    table: Vec<Origin>,
    /// Values are numbered as they are made, so each origin covers a run of them from its first.
    runs: Vec<(u32, OriginId)>,
}

impl Function {
    /// Gives what is made from now on this place in the source.
    pub fn move_to(&mut self, span: Span) {
        if self.origin(self.current_origin()).is_none_or(|current| current.span != span) {
            let origin = self.add_origin(Origin { span, inlined: None });
            self.follow(origin);
        }
    }

    /// Gives what is made from now on the origin of something that the function has already.
    pub fn follow(&mut self, origin: OriginId) {
        let next = self.value_count() as u32;
        match self.origins.runs.last_mut() {
            Some((_, current)) if *current == origin => {}
            Some((first, current)) if *first == next => *current = origin,
            _ => self.origins.runs.push((next, origin)),
        }
    }

    pub fn add_origin(&mut self, origin: Origin) -> OriginId {
        self.origins.table.push(origin);
        OriginId(self.origins.table.len() as u32)
    }

    pub fn current_origin(&self) -> OriginId {
        self.origins.runs.last().map(|run| run.1).unwrap_or_default()
    }

    pub fn origin_of(&self, value: Value) -> OriginId {
        let runs = &self.origins.runs;
        let after = runs.partition_point(|run| run.0 as usize <= value.index());
        runs[..after].last().map(|run| run.1).unwrap_or_default()
    }

    /// The origin of a statement that computes, stores or calls. Control flow has none of its own.
    pub fn origin_of_statement(&self, stmt: &Stmt) -> OriginId {
        match stmt {
            Stmt::Let(value, _) | Stmt::Atomic { result: value, .. } => self.origin_of(*value),
            Stmt::For(counted) => self.origin_of(counted.index),
            Stmt::Store { origin, .. } | Stmt::Call { origin, .. } => *origin,
            _ => OriginId::default(),
        }
    }

    /// As [`Self::follow`], for what stands in for `stmt`.
    pub fn follow_statement(&mut self, stmt: &Stmt) {
        let origin = self.origin_of_statement(stmt);
        if origin != OriginId::default() {
            self.follow(origin);
        }
    }

    pub fn origin(&self, id: OriginId) -> Option<&Origin> {
        self.origins.table.get(id.index()?)
    }

    pub fn origins(&self) -> &[Origin] {
        &self.origins.table
    }
}
