//! Encodes a [`Type`] as a short run of integers, which a call can produce without allocating.
//!
//! A code means nothing but the type that [`TypeCode::decode`] gives for it, and only this file
//! knows its bits. One type may have two encodings, which lead to the same specialisation.

use std::collections::HashMap;
use std::sync::Arc;

use hotloop_ir::DType;
use hotloop_rt::fork::Lock;

use super::{ArrayType, Container, Exporter, Layout, Static, TimeKind, TimeType, TimeUnit, Type};

/// A tag in the low bits, and what goes with it in the rest. The types of a tuple's items, a slice's
/// bounds and a list's or set's item follow as further type codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeCode(pub u32);

const TAG_BITS: u32 = 4;

const NONE: u32 = 0;
const NUMBER: u32 = 1;
const STR: u32 = 2;
const ARRAY: u32 = 3;
const TUPLE: u32 = 4;
const NAMED_TUPLE: u32 = 5;
const RANGE: u32 = 6;
const SLICE: u32 = 7;
const LIST: u32 = 8;
const INTERNED: u32 = 9;
const TIME: u32 = 10;

const EXPORTERS: [Exporter; 3] = [Exporter::NumPy, Exporter::MemoryView, Exporter::Sequence];
const LAYOUTS: [Layout; 3] = [Layout::C, Layout::F, Layout::Any];

/// The types that have no shorter form, and the position of each.
type Interned = (Vec<Type>, Option<HashMap<Type, u32>>);
static INTERNED_TYPES: Lock<Interned> = Lock::new((Vec::new(), None));

impl TypeCode {
    pub const NONE: Self = Self(NONE);
    pub const STR: Self = Self(STR);
    pub const BYTES: Self = Self::new(STR, 1);
    pub const RANGE: Self = Self(RANGE);
    pub const SLICE: Self = Self(SLICE);
    pub const LIST: Self = Self(LIST);
    /// Followed by the type code of the class, and then by a plain tuple.
    pub const NAMED_TUPLE: Self = Self(NAMED_TUPLE);

    #[inline]
    const fn new(tag: u32, payload: usize) -> Self {
        Self(tag | (payload as u32) << TAG_BITS)
    }

    #[inline]
    pub const fn number(dtype: DType) -> Self {
        Self::new(NUMBER, dtype as usize)
    }

    pub fn time(time: TimeType) -> Self {
        Self::new(TIME, (time.unit as usize) << 1 | time.kind as usize)
    }

    /// Followed by the type code of its element.
    #[inline]
    pub fn array(ndim: usize, layout: Layout, writable: bool) -> Self {
        let layout = LAYOUTS.iter().position(|known| *known == layout).unwrap_or_default();
        Self::new(ARRAY, ndim << 5 | layout << 1 | usize::from(writable))
    }

    /// The code of an array that is the memory of some other object.
    pub fn exported_by(self, exporter: Exporter) -> Self {
        Self(self.0 | (exporter as u32) << (3 + TAG_BITS))
    }

    #[inline]
    pub fn tuple(length: usize) -> Self {
        Self::new(TUPLE, length)
    }

    /// One type code for any type, which stays known for the life of the process.
    pub fn intern(ty: &Type) -> Self {
        INTERNED_TYPES.with(|(types, positions)| {
            let position =
                positions.get_or_insert_default().entry(ty.clone()).or_insert_with(|| {
                    types.push(ty.clone());
                    types.len() as u32 - 1
                });
            Self::new(INTERNED, *position as usize)
        })
    }

    /// The types that `codes` spell, one after another.
    pub fn decode(mut codes: &[u32]) -> Vec<Type> {
        std::iter::from_fn(|| next(&mut codes)).collect()
    }
}

fn next(codes: &mut &[u32]) -> Option<Type> {
    let code = *codes.split_off_first()?;
    let payload = (code >> TAG_BITS) as usize;
    let mut several = |count| (0..count).map(|_| next(codes)).collect::<Option<Arc<[Type]>>>();
    Some(match code % (1 << TAG_BITS) {
        NONE => Type::None,
        NUMBER => Type::Number(DType::ALL[payload]),
        TIME => Type::Time(TimeType {
            kind: [TimeKind::Datetime, TimeKind::Timedelta][payload & 1],
            unit: TimeUnit::from_position(payload >> 1)?,
        }),
        STR if payload == 0 => Type::Str,
        STR => Type::Bytes,
        RANGE => Type::Range,
        TUPLE => Type::Tuple(None, several(payload)?),
        SLICE => Type::Slice(several(3)?),
        LIST => Type::Container(Container::List, several(1)?),
        NAMED_TUPLE => match &*several(2)? {
            [Type::Static(Static::TupleClass(class)), Type::Tuple(_, items)] => {
                Type::Tuple(Some(class.clone()), items.clone())
            }
            _ => return None,
        },
        ARRAY => Type::Array(ArrayType {
            element: next(codes)?.as_element()?,
            ndim: payload >> 5,
            layout: LAYOUTS[payload >> 1 & 3],
            writable: payload & 1 != 0,
            exporter: EXPORTERS[payload >> 3 & 3],
        }),
        _ => INTERNED_TYPES.with(|(types, _)| types[payload].clone()),
    })
}
