//! Structs: types with named fields. They stand for the instances of classes, and for whatever else
//! needs a mutable record on the heap.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use crate::{Handle, Type};

/// A heap block describes the owners among the first 64 words of each of its cells.
const OWNERS_IN_A_CELL: usize = 64;

/// How a struct is held, and what it is to Python.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StructKind {
    /// An owner, whose block has the fields. Python refers to the same block.
    Shared,
    /// The same for a copy of a Python object, which lasts for one call. Each field is stored after
    /// its [`FieldState`].
    Reflected { is_frozen: bool },
    /// The parts of each field, as in a tuple. It cannot be changed.
    Inline,
    /// An owner, which is null or holds a Python object. It has no fields.
    Object,
}

/// What has happened to a field of a [`StructKind::Reflected`] struct.
#[derive(Clone, Copy)]
pub enum FieldState {
    Unset = 0,
    /// It has the value of the Python object's attribute.
    Copied = 1,
    Assigned = 2,
}

/// A struct of the host's is *nominal*: it equals only itself, and its fields may lead back to it.
/// One that the compiler makes is told apart by its name and its fields.
pub struct StructType {
    pub name: String,
    pub kind: StructKind,
    /// The host's type object, if it is nominal.
    pub class: Option<Handle>,
    fields: OnceLock<Fields>,
}

#[derive(Default)]
struct Fields {
    names: Vec<String>,
    types: Vec<Type>,
    layout: BlockLayout,
}

/// Where a struct's words lie in its block. Each cell starts with its share of the owners, so any
/// number of them can be described. Nearly every struct has one cell.
#[derive(Default)]
pub struct BlockLayout {
    pub cells: usize,
    pub words_in_a_cell: usize,
    /// A bit for each word of a cell that is an owner.
    pub owners: u64,
    /// For each field, the position in the block of each word of its stored type.
    pub positions: Vec<Vec<usize>>,
}

impl BlockLayout {
    fn new(stored: &[Type]) -> Self {
        let parts: Vec<_> = stored.iter().map(Type::parts).collect();
        let count = |is_owner| parts.iter().flatten().filter(|it| it.is_owner == is_owner).count();
        let cells = count(true).div_ceil(OWNERS_IN_A_CELL).max(1);
        let [plain, owning] = [false, true].map(|is_owner| count(is_owner).div_ceil(cells));
        let mut placed = [0, 0];
        let mut place = |is_owner: bool| {
            let (share, first) = if is_owner { (owning, 0) } else { (plain, owning) };
            let number = placed[usize::from(is_owner)];
            placed[usize::from(is_owner)] += 1;
            number / share * (owning + plain) + first + number % share
        };
        let positions =
            parts.iter().map(|field| field.iter().map(|it| place(it.is_owner)).collect()).collect();
        let owners = (0..owning).map(|word| 1 << word).sum();
        Self { cells, words_in_a_cell: owning + plain, owners, positions }
    }
}

impl StructType {
    /// A nominal struct, which has no fields until [`Self::define`] gives it them.
    pub fn declare(name: String, kind: StructKind, class: Handle) -> Arc<Self> {
        Arc::new(Self { name, kind, class: Some(class), fields: OnceLock::new() })
    }

    /// A [`StructKind::Shared`] struct of the compiler's own.
    pub fn anonymous(name: String, fields: Vec<(String, Type)>) -> Arc<Self> {
        let made = Self { name, kind: StructKind::Shared, class: None, fields: OnceLock::new() };
        made.define(fields);
        Arc::new(made)
    }

    pub fn define(&self, fields: Vec<(String, Type)>) {
        let (names, types): (_, Vec<_>) = fields.into_iter().unzip();
        let layout = BlockLayout::new(&Vec::from_iter(types.iter().map(|ty| self.stored(ty))));
        _ = self.fields.set(Fields { names, types, layout });
    }

    fn fields(&self) -> &Fields {
        static NONE: OnceLock<Fields> = OnceLock::new();
        self.fields.get().unwrap_or_else(|| NONE.get_or_init(Fields::default))
    }

    pub fn names(&self) -> &[String] {
        &self.fields().names
    }

    pub fn types(&self) -> &[Type] {
        &self.fields().types
    }

    pub fn layout(&self) -> &BlockLayout {
        &self.fields().layout
    }

    pub fn is_reflected(&self) -> bool {
        matches!(self.kind, StructKind::Reflected { .. })
    }

    /// Whether its fields lie in a block, where they can be assigned to.
    pub fn is_mutable(&self) -> bool {
        self.kind == StructKind::Shared || self.is_reflected()
    }

    /// What the block holds for a field of type `ty`.
    pub fn stored(&self, ty: &Type) -> Type {
        if self.is_reflected() { Type::tuple([Type::INT, ty.clone()]) } else { ty.clone() }
    }

    /// A word of the field's stored type that is zero only if the field has no value. A field that
    /// has no such word starts as the value whose words are all zero, such as an empty array.
    pub fn presence_word(&self, field: usize) -> Option<usize> {
        if self.is_reflected() { Some(0) } else { nonzero_word(&self.types()[field]) }
    }

    /// The message of the `AttributeError` for a field that has no value.
    pub fn unset_message(&self, field: usize) -> String {
        format!("the field '{}' of {} has not been given a value", self.names()[field], self.name)
    }
}

/// A word that no valid value of this type has zero in, since it is followed without a check.
fn nonzero_word(ty: &Type) -> Option<usize> {
    match ty {
        Type::Container(..) => Some(0),
        Type::Struct(inner) if inner.is_mutable() => Some(0),
        Type::Record(..) => Some(1),
        Type::Array(array) if array.ndim == 0 => Some(1),
        _ => {
            let mut before = 0;
            ty.members().iter().find_map(|member| {
                let word = nonzero_word(member).map(|word| before + word);
                before += member.word_count();
                word
            })
        }
    }
}

impl PartialEq for StructType {
    fn eq(&self, other: &Self) -> bool {
        let is_alike = || {
            (&self.name, self.names(), self.types()) == (&other.name, other.names(), other.types())
        };
        self.class == other.class && (self.class.is_some() || is_alike())
    }
}

impl Eq for StructType {}

impl Hash for StructType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.class {
            Some(class) => class.hash(state),
            None => self.types().hash(state),
        }
    }
}

impl fmt::Debug for StructType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Type {
    pub fn as_struct(&self) -> Option<&Arc<StructType>> {
        if let Self::Struct(inner) = self { Some(inner) } else { None }
    }

    /// Whether it is a struct of the host's, whose methods and operators the host knows.
    pub fn is_nominal(&self) -> bool {
        self.as_struct().is_some_and(|inner| inner.class.is_some())
    }

    /// The types of all that a value of this type leads to. Unlike [`Self::inner`], this follows
    /// the fields of nominal structs, so it has this type itself if that is recursive.
    pub fn reachable(&self) -> Vec<&Self> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(ty) = pending.pop() {
            for inner in ty.as_struct().map_or(ty.inner(), |it| it.types()) {
                if !inner.is_nominal() || !found.contains(&inner) {
                    found.push(inner);
                    pending.push(inner);
                }
            }
        }
        found
    }

    /// Whether `test` holds for this type or for one that is [`Self::reachable`].
    pub fn reaches(&self, test: impl Fn(&Self) -> bool) -> bool {
        test(self) || self.reachable().into_iter().any(test)
    }

    pub fn is_reflected(&self) -> bool {
        self.as_struct().is_some_and(|inner| inner.is_reflected())
    }

    pub fn is_shared_struct(&self) -> bool {
        self.as_struct().is_some_and(|inner| inner.kind == StructKind::Shared)
    }
}
