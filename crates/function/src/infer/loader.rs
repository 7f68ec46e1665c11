//! Gets each function's text from the host, and parses and resolves it once.

use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::{Diagnostic, SourceId, Sources, Span};
use hotloop_syntax::ast::NodeId;
use hotloop_syntax::parse_callable;
use rustc_hash::FxHashMap;

use crate::infer::error::{Error, Result};
use crate::resolve::{FunctionScope, Resolution, resolve};
use crate::types::Closure;
use crate::{Definition, Handle, Host, Type};

/// A resolved function, with the options that apply to it.
#[derive(Clone)]
pub struct Source {
    pub scope: Rc<FunctionScope>,
    /// That of the decorated function that it is, or that it lies in. So are the next two.
    pub resolution: Rc<Resolution>,
    pub handle: Handle,
    pub definition: Rc<Definition>,
    /// For an inner function, the globals of the variant that defines it.
    outer_globals: Option<Handle>,
}

impl Source {
    /// The globals of its variant for `arguments`, when one with the globals `caller` calls it.
    pub fn globals(
        &self,
        host: &mut dyn Host,
        arguments: &[Type],
        caller: Option<Handle>,
    ) -> Result<Handle> {
        let globals =
            self.outer_globals.map_or_else(|| host.globals(self.handle, arguments, caller), Ok);
        globals.map_err(|reason| Diagnostic::new(reason, self.scope.tree.span).into())
    }
}

#[derive(Default)]
pub struct Loader {
    pub sources: Sources,
    files: Vec<(Arc<str>, SourceId)>,
    decorated: FxHashMap<Handle, Rc<Source>>,
    inner: FxHashMap<NodeId, Rc<Source>>,
}

impl Loader {
    /// `used_at` is where to point if the host has no source for it.
    pub fn load(
        &mut self,
        host: &mut dyn Host,
        handle: Handle,
        used_at: Option<Span>,
    ) -> Result<Rc<Source>> {
        if let Some(source) = self.decorated.get(&handle) {
            return Ok(source.clone());
        }
        let definition =
            host.definition(handle).map_err(|reason| Diagnostic::new(reason, used_at))?;
        let is_same = |(text, id): &&(Arc<str>, SourceId)| {
            self.sources.name(*id) == definition.file && Arc::ptr_eq(text, &definition.text)
        };
        let file = self.files.iter().find(is_same).map(|file| file.1).unwrap_or_else(|| {
            let id = self.sources.share(&definition.file, definition.text.clone());
            if let Some(lines) = host.line_table(handle) {
                self.sources.renumber(id, lines);
            }
            self.files.push((definition.text.clone(), id));
            id
        });
        let (resolution, scope) = resolve(&parse_callable(&self.sources, file, definition.offset)?);
        let (resolution, definition) = (Rc::new(resolution), Rc::new(definition));
        let source = Source { scope, resolution, handle, definition, outer_globals: None };
        Ok(self.decorated.entry(handle).or_insert(Rc::new(source)).clone())
    }

    /// Notes that a variant of `outer` with these globals defines the inner function `scope`.
    pub fn define_inner(&mut self, outer: &Source, globals: Handle, scope: Rc<FunctionScope>) {
        self.inner.insert(
            scope.id,
            Rc::new(Source { scope, outer_globals: Some(globals), ..outer.clone() }),
        );
    }

    pub fn inner(&self, closure: &Closure) -> Result<Rc<Source>> {
        self.inner.get(&closure.function).cloned().ok_or(Error::Consequent)
    }
}
