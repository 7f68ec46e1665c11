//! The order in which Cython offers a Python number to the members of a fused type.
//!
//! The number goes to the first member whose Python type it has. Cython sorts the members so that
//! wider ones come first, but it does not compare two typedefs, which therefore stay as written:
//!
//! | Members | An `int` goes to |
//! |---|---|
//! | `int`, `long` | `long` |
//! | `short`, `unsigned int` | `short`, which has a sign |
//! | `int32_t`, `int64_t` | `int32_t` |
//!
//! Its comparison is no total order, so the outcome depends on the steps of Python's `list.sort`,
//! which [`Fused::dispatch_order`] repeats.

use crate::model::lookup::shadow_type;
use crate::model::symbols::Fused;
use crate::model::types::{Float, Integer, Type};

/// What Cython's comparison looks at.
#[derive(Clone, Copy)]
struct Member {
    is_typedef: bool,
    /// `None` unless it is a number.
    number: Option<Number>,
}

#[derive(Clone, Copy)]
struct Number {
    /// Higher for a wider type.
    rank: u8,
    /// 0 if it is unsigned, 2 if it is explicitly signed, and otherwise 1.
    sign: u8,
    is_complex: bool,
}

impl Number {
    fn of(name: &str, ty: &Type) -> Option<Self> {
        use Integer::*;
        let float = |float: &Float| 8 + 2 * *float as u8;
        let (rank, sign, is_complex) = match ty {
            Type::Int(integer) => {
                let integer = &integer.as_declared();
                let rank = match integer {
                    Bool | Char | SignedChar | UnsignedChar => 0,
                    Short | UnsignedShort => 1,
                    Bint | Int | UnsignedInt => 2,
                    Ucs4 => 3,
                    Long | UnsignedLong => 4,
                    SsizeT | SizeT | HashT | PtrdiffT => 5,
                    LongLong | UnsignedLongLong | Loose { .. } => 6,
                };
                let is_explicit =
                    matches!(integer, SsizeT | HashT | PtrdiffT) || name.starts_with("signed");
                (rank, u8::from(integer.scalar().is_signed()) + u8::from(is_explicit), false)
            }
            Type::Float(real) => (float(real), 1, false),
            Type::Complex(part) => (float(part) + 1, 1, true),
            _ => return None,
        };
        Some(Self { rank, sign, is_complex })
    }
}

impl Member {
    fn new((name, ty): &(String, Type)) -> Self {
        let number = Number::of(name, ty);
        let is_builtin = name.contains(' ') || shadow_type(name).is_some();
        Self { is_typedef: number.is_some() && !is_builtin, number }
    }

    fn precedes(self, other: Self) -> bool {
        match (self.number, other.number) {
            _ if self.is_typedef => !other.is_typedef,
            (Some(own), others) if own.is_complex => {
                !other.is_typedef && others.is_some_and(|it| it.is_complex && own.rank > it.rank)
            }
            (Some(own), Some(others)) => own.rank > others.rank && own.sign >= others.sign,
            (own, _) => own.is_some(),
        }
    }
}

impl Fused {
    /// The positions of the members, starting with the one that is offered a number first.
    pub(crate) fn dispatch_order(&self) -> Vec<usize> {
        let members = Vec::from_iter(self.members.iter().map(Member::new));
        let precedes = |a: usize, b: usize| members[a].precedes(members[b]);
        // The sort takes the run that the list starts with, and inserts the rest by bisection.
        let descends = members.len() > 1 && precedes(1, 0);
        let run = (1..members.len()).find(|&at| precedes(at, at - 1) != descends);
        let mut order = Vec::from_iter(0..run.unwrap_or(members.len()));
        if descends {
            order.reverse();
        }
        for next in order.len()..members.len() {
            let (mut low, mut high) = (0, order.len());
            while low < high {
                let middle = low.midpoint(high);
                if precedes(next, order[middle]) { high = middle } else { low = middle + 1 }
            }
            order.insert(low, next);
        }
        order
    }
}
