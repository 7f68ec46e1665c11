//! Copies statements with fresh names, within a function or into another.

use std::sync::Arc;

use hotloop_ir::visit::walk_mut;
use hotloop_ir::{Block, Function, InlinedCall, Label, Local, OriginId, Stmt, Value};
use rustc_hash::FxHashMap;

/// The new name of each entity. What is not listed keeps its name.
#[derive(Clone, Default)]
pub(crate) struct Renaming {
    pub values: FxHashMap<Value, Value>,
    pub locals: FxHashMap<Local, Local>,
    pub labels: FxHashMap<Label, Label>,
    /// The call that the copy replaces, if it is an inlined one.
    pub call: Option<Arc<InlinedCall>>,
    origins: FxHashMap<OriginId, OriginId>,
}

impl Renaming {
    /// `block`, which is part of `source` (or of `target` itself), with a new name in `target` for
    /// everything that it defines.
    pub fn copy(
        &mut self,
        block: &[Stmt],
        source: Option<&Function>,
        target: &mut Function,
    ) -> Block {
        let mut block = block.to_vec();
        walk_mut(&mut block, &mut |stmt| {
            let mut own = source.unwrap_or(target).origin_of_statement(stmt);
            if let Some(source) = source {
                own = self.origin(own, source, target);
            }
            target.follow(own);
            if let Stmt::Store { origin, .. } | Stmt::Call { origin, .. } = stmt {
                *origin = own;
            }
            stmt.operands_mut(|value| *value = *self.values.get(value).unwrap_or(value));
            stmt.definitions_mut(|value| {
                let fresh = target.new_value(source.unwrap_or(target).type_of(*value));
                target.mark_fast_if(fresh, source.unwrap_or(target).is_fast(*value));
                self.values.insert(std::mem::replace(value, fresh), fresh);
            });
            if let Stmt::Var(local, _) = *stmt {
                let fresh = target.new_local(source.unwrap_or(target).local_type(local));
                self.locals.insert(local, fresh);
            }
            if let Some(label) = stmt.label() {
                let fresh = target.new_label(source.unwrap_or(target).label_span(label));
                self.labels.insert(label, fresh);
            }
            if let Some(local) = stmt.local_mut() {
                let is_fast = source.unwrap_or(target).is_fast_total(*local);
                *local = *self.locals.get(local).unwrap_or(local);
                target.mark_fast_total_if(*local, is_fast);
            }
            if let Some(label) = stmt.label_mut() {
                *label = *self.labels.get(label).unwrap_or(label);
            }
        });
        block
    }

    /// The name in `target` of an origin in `source`.
    fn origin(&mut self, id: OriginId, source: &Function, target: &mut Function) -> OriginId {
        let Some(origin) = source.origin(id) else { return id };
        *self.origins.entry(id).or_insert_with(|| {
            let inlined = self.call.as_ref().map(|call| origin.inlined_by(call));
            target.add_origin(inlined.unwrap_or_else(|| origin.clone()))
        })
    }
}
