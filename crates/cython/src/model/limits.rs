//! Checks on what a short module can make very large, by building each thing from the last.

use hotloop_ir::limits::{
    MAX_C_DATA_BYTES, MAX_CONSTANT_SIZE, MAX_TYPE_NESTING, MAX_TYPE_PARTS, in_units,
};
use hotloop_ir::{Diagnostic, Span};

use crate::model::symbols::{Declarations, Value};
use crate::model::types::Type;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// The size of a type or a constant as a tree.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    depth: usize,
    parts: usize,
}

impl Extent {
    fn around(members: impl IntoIterator<Item = Self>) -> Self {
        members.into_iter().fold(Self { depth: 0, parts: 1 }, |all, member| Self {
            depth: all.depth.max(member.depth + 1),
            parts: all.parts + member.parts,
        })
    }

    fn check(self, what: &str, most_parts: usize, span: Span) -> Result<Self> {
        if self.depth > MAX_TYPE_NESTING {
            return Err(Diagnostic::new(format!("this {what} is nested too deeply"), span));
        } else if self.parts > most_parts {
            return Err(Diagnostic::new(format!("this {what} is too large"), span));
        }
        Ok(self)
    }
}

/// Nothing follows a pointer into a struct's fields, so those count only if `is_held`.
fn extent_of(declarations: &Declarations, ty: &Type, is_held: bool) -> Extent {
    let around = |types: &[Type], is_held| {
        Extent::around(types.iter().map(|member| extent_of(declarations, member, is_held)))
    };
    match ty {
        Type::Struct(id) if is_held => declarations[*id].extent,
        Type::Cpp(class) => {
            Extent::around(class.arguments.iter().map(|it| extent_of(declarations, &it.ty, false)))
        }
        Type::Pointer { target, .. } | Type::Reference { target, .. } => {
            Extent::around([extent_of(declarations, target, false)])
        }
        Type::Array(element, _) => Extent::around([extent_of(declarations, element, is_held)]),
        Type::Tuple(items) => around(items, is_held),
        Type::Function(it) => Extent::around([
            around(&it.parameters, false),
            extent_of(declarations, &it.result, false),
        ]),
        Type::View(view) | Type::Object { buffer: Some(view), .. } => {
            Extent::around([extent_of(declarations, &view.element, is_held)])
        }
        Type::Object { contents: Some(contents), .. } => Extent::around(
            contents.types().into_iter().map(|item| extent_of(declarations, item, is_held)),
        ),
        _ => Extent::around([]),
    }
}

pub(crate) fn check_type(declarations: &Declarations, ty: &Type, span: Span) -> Result {
    extent_of(declarations, ty, true).check("type", MAX_TYPE_PARTS, span)?;
    // The compiler is asked for the size of a class only where a value needs it.
    if matches!(ty, Type::Cpp(_)) {
        Ok(())
    } else {
        check_bytes("this type", declarations.size_of(ty), span)
    }
}

pub(crate) fn extent_of_struct<'a>(
    declarations: &Declarations,
    fields: impl Iterator<Item = &'a Type>,
    span: Span,
) -> Result<Extent> {
    Extent::around(fields.map(|ty| extent_of(declarations, ty, true))).check(
        "struct",
        MAX_TYPE_PARTS,
        span,
    )
}

pub(crate) fn check_constant(value: &Value, span: Span) -> Result {
    fn extent(value: &Value) -> Extent {
        match value {
            Value::Tuple(items) => Extent::around(items.iter().map(extent)),
            Value::Str(text) => Extent { depth: 0, parts: text.len().max(1) },
            Value::Bytes(bytes) => Extent { depth: 0, parts: bytes.len().max(1) },
            _ => Extent::around([]),
        }
    }
    extent(value).check("constant", MAX_CONSTANT_SIZE, span).map(drop)
}

pub(crate) fn check_bytes(what: &str, bytes: u32, span: impl Into<Option<Span>>) -> Result {
    if bytes as usize <= MAX_C_DATA_BYTES {
        return Ok(());
    }
    let message = format!("{what} is too large: the limit is {}", in_units(MAX_C_DATA_BYTES));
    Err(Diagnostic::new(message, span).with_help("allocate large arrays with NumPy or `malloc`"))
}
