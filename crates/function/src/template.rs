//! The shape of an f-string, and of the `%` and `format` of a constant, which mean the same.

use std::fmt::{self, Write};

/// Its fields take their values in order, and a field's own value comes before those in its
/// specification.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template(pub(crate) Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    Literal(String),
    /// `{!conversion:spec}`, where the conversion is `s`, `r` or `a`.
    Field {
        conversion: Option<char>,
        spec: Template,
    },
}

impl Template {
    pub(crate) fn push(&mut self, piece: Piece) {
        match (self.0.last_mut(), piece) {
            (_, Piece::Literal(text)) if text.is_empty() => {}
            (Some(Piece::Literal(last)), Piece::Literal(text)) => *last += &text,
            (_, piece) => self.0.push(piece),
        }
    }
}

/// As `str.format` takes it.
impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Literal(text) => f.write_str(&text.replace('{', "{{").replace('}', "}}")),
            Piece::Field { conversion, spec } => {
                f.write_char('{')?;
                conversion.map_or(Ok(()), |letter| write!(f, "!{letter}"))?;
                write!(f, ":{spec}}}")
            }
        })
    }
}
