//! Spells for a macro a type that involves the module's own structs, which its header cannot know.

use crate::model::header::spell_in_c;
use crate::model::symbols::{Declarations, Field, ScopeId, StructId};
use crate::model::types::Type;

/// As [`spell`], but it defines on the spot any struct that C has no name for.
pub(crate) fn spell_whole(declarations: &Declarations, ty: &Type) -> Option<String> {
    let mut records =
        Records { declarations, named: Vec::new(), defined: Vec::new(), text: String::new() };
    let (spelled, mut next) = (records.spell(ty, true)?, 0);
    while let Some(&id) = records.named.get(next) {
        records.define(id);
        next += 1;
    }
    let Records { named, text, .. } = records;
    Some(if named.is_empty() {
        spelled
    } else {
        format!("__typeof__(*({{ {text}({spelled} *)0; }}))")
    })
}

/// Writes C's definitions of the module's own structs. Each is a union, which gives every field its
/// offset whatever the others are.
struct Records<'a> {
    declarations: &'a Declarations,
    /// The position of each is its tag.
    named: Vec<StructId>,
    defined: Vec<StructId>,
    text: String,
}

impl Records<'_> {
    /// A struct that `is_value` must be defined first.
    fn spell(&mut self, ty: &Type, is_value: bool) -> Option<String> {
        Some(match ty {
            Type::Pointer { target, is_const } => {
                let stars = if *is_const { "const *" } else { "*" };
                format!("{} {stars}", self.spell(target, false).as_deref().unwrap_or("void"))
            }
            Type::Array(item, length) => {
                format!("__typeof__({}[{length}])", self.spell(item, true)?)
            }
            Type::Struct(id)
                if let record = &self.declarations[*id]
                    && record.c_name.is_none()
                    && !record.is_partial =>
            {
                if !self.named.contains(id) {
                    self.named.push(*id);
                }
                if is_value {
                    self.define(*id);
                }
                self.tag(*id)
            }
            _ => spell_in_c(self.declarations, ScopeId::MAIN, None, ty)?,
        })
    }

    fn tag(&self, id: StructId) -> String {
        format!("union hotloop_record_{}", self.named.iter().take_while(|it| **it != id).count())
    }

    fn define(&mut self, id: StructId) {
        let record = &self.declarations[id];
        if self.defined.contains(&id) || !record.is_complete {
            return;
        }
        self.defined.push(id);
        let mut members = format!("char hotloop_bytes[{}]; ", record.layout.size);
        for (at, Field { name, ty, offset, .. }) in record.fields.iter().enumerate() {
            if let Some(ty) = self.spell(ty, true) {
                members += &format!(
                    "struct __attribute__((packed)) {{ char hotloop_gap_{at}[{offset}]; {ty} {name}; }}; "
                );
            }
        }
        let (tag, align) = (self.tag(id), record.layout.align);
        self.text += &format!("{tag} {{ {members}}} __attribute__((aligned({align}))); ");
    }
}
