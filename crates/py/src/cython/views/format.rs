//! The format strings of the buffer protocol: compared with a C type, and written for one.

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::fmt::Write;

use hotloop_driver::cython::tables::{Record, Shape, View};
use hotloop_driver::cython::types::{Float, Integer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    /// A `char` or an enum, which matches any item of its size.
    Char,
    Real,
    Complex,
    Object,
    Pointer,
}

/// One number within an element.
#[derive(Clone, Copy, Debug)]
struct Item {
    kind: Kind,
    size: usize,
    offset: usize,
    name: &'static str,
}

/// An element with more numbers than this is compared only that far.
const MAX_ITEMS: usize = 1 << 16;
const MAX_NESTING: usize = 32;

impl Item {
    fn suits(&self, other: &Self) -> bool {
        let is_char = self.kind == Kind::Char || other.kind == Kind::Char;
        self.size == other.size && (self.kind == other.kind || is_char)
    }
}

fn item_of_code(code: u8, is_complex: bool, is_native: bool) -> Option<Item> {
    let long = if is_native { 8 } else { 4 };
    let (kind, size, name) = match (code, is_complex) {
        (b'f', true) => (Kind::Complex, 8, "complex float"),
        (b'd', true) => (Kind::Complex, 16, "complex double"),
        (b'g', true) => (Kind::Complex, 32, "complex long double"),
        (b'?', _) => (Kind::Unsigned, 1, "bool"),
        (b'c' | b's' | b'p', _) => (Kind::Char, 1, "char"),
        (b'b', _) => (Kind::Signed, 1, "signed char"),
        (b'B', _) => (Kind::Unsigned, 1, "unsigned char"),
        (b'h', _) => (Kind::Signed, 2, "short"),
        (b'H', _) => (Kind::Unsigned, 2, "unsigned short"),
        (b'i', _) => (Kind::Signed, 4, "int"),
        (b'I' | b'w', _) => (Kind::Unsigned, 4, "unsigned int"),
        (b'l', _) => (Kind::Signed, long, "long"),
        (b'L', _) => (Kind::Unsigned, long, "unsigned long"),
        (b'q' | b'n', _) => (Kind::Signed, 8, "long long"),
        (b'Q' | b'N', _) => (Kind::Unsigned, 8, "unsigned long long"),
        (b'e', _) => (Kind::Real, 2, "half"),
        (b'f', _) => (Kind::Real, 4, "float"),
        (b'd', _) => (Kind::Real, 8, "double"),
        (b'g', _) => (Kind::Real, 16, "long double"),
        (b'O', _) => (Kind::Object, 8, "Python object"),
        (b'P', _) => (Kind::Pointer, 8, "pointer"),
        _ => return None,
    };
    Some(Item { kind, size, offset: 0, name })
}

/// `None` for an array or a record, which has several items.
fn item_of_shape(shape: &Shape) -> Option<Item> {
    let (kind, name) = match shape {
        Shape::Int(Integer::Char) => (Kind::Char, "char"),
        Shape::Int(integer) if integer.scalar().is_signed() => (Kind::Signed, integer.name()),
        Shape::Int(integer) => (Kind::Unsigned, integer.name()),
        Shape::Truth(_) => (Kind::Char, "bint"),
        Shape::Int128 { is_signed: true } => (Kind::Signed, "__int128_t"),
        Shape::Int128 { is_signed: false } => (Kind::Unsigned, "__uint128_t"),
        Shape::Enum(..) => (Kind::Char, "enum"),
        Shape::Float(float) => (Kind::Real, float.name()),
        Shape::Complex(Float::Single) => (Kind::Complex, "float complex"),
        Shape::Complex(Float::Double) => (Kind::Complex, "double complex"),
        Shape::Complex(Float::Extended) => (Kind::Complex, "long double complex"),
        Shape::Object(_) => (Kind::Object, "Python object"),
        Shape::Opaque | Shape::String => (Kind::Pointer, "pointer"),
        Shape::Void | Shape::Array(..) | Shape::Record(_) | Shape::View(_) => return None,
    };
    Some(Item { kind, size: shape.size() as usize, offset: 0, name })
}

/// An item of a C type.
struct Wanted<'a> {
    item: Item,
    /// The innermost struct that holds it, and its field there.
    place: Option<(&'a Record, &'a str)>,
}

impl Wanted<'_> {
    /// This and the next item as one complex number, if a struct holds just them and they are alike.
    fn as_complex(&self) -> Option<Item> {
        let (record, field) = self.place?;
        let [(first, _, real @ Shape::Float(_)), (_, _, imaginary)] = &record.fields[..] else {
            return None;
        };
        let size = 2 * self.item.size;
        (first == field && real == imaginary && record.size as usize == size).then_some(Item {
            kind: Kind::Complex,
            size,
            ..self.item
        })
    }
}

fn flatten<'a>(
    shape: &'a Shape,
    offset: usize,
    place: Option<(&'a Record, &'a str)>,
    items: &mut Vec<Wanted<'a>>,
) {
    match shape {
        _ if items.len() >= MAX_ITEMS => {}
        Shape::Array(element, length) => {
            for at in 0..*length as usize {
                flatten(element, offset + at * element.size() as usize, place, items);
            }
        }
        Shape::Record(record) => {
            for (name, start, field) in &record.fields {
                flatten(field, offset + *start as usize, Some((record, name)), items);
            }
        }
        _ => items
            .extend(item_of_shape(shape).map(|it| Wanted { item: Item { offset, ..it }, place })),
    }
}

struct Parser<'a> {
    rest: &'a [u8],
    /// The last of `@`, `^`, `=` and `<`.
    mode: u8,
    offset: usize,
    items: Vec<Item>,
}

impl Parser<'_> {
    fn take_until(&mut self, end: u8) -> &[u8] {
        let length = self.rest.iter().position(|byte| *byte == end).unwrap_or(self.rest.len());
        let taken = &self.rest[..length];
        self.rest = self.rest.get(length + 1..).unwrap_or_default();
        taken
    }

    /// Reads up to the end of the text or of the enclosing `T{`. The error is a message.
    fn members(&mut self, depth: usize) -> Result<(), String> {
        let (mut dimensions, mut digits, mut is_complex) = (1usize, None::<usize>, false);
        while let Some((&code, rest)) = self.rest.split_first() {
            self.rest = rest;
            let count = dimensions.saturating_mul(digits.unwrap_or(1));
            match code {
                b'}' => break,
                b' ' | b'\r' | b'\n' => continue,
                b'>' | b'!' => {
                    return Err("Big-endian buffer not supported on little-endian compiler".into());
                }
                b'@' | b'^' | b'=' | b'<' => {
                    self.mode = code;
                    continue;
                }
                b'Z' => {
                    is_complex = true;
                    continue;
                }
                b'0'..=b'9' => {
                    digits = Some(
                        digits.unwrap_or(0).saturating_mul(10).saturating_add((code - b'0').into()),
                    );
                    continue;
                }
                b'(' => {
                    let extents = String::from_utf8_lossy(self.take_until(b')')).into_owned();
                    dimensions = extents
                        .split(',')
                        .fold(1, |all, it| all.saturating_mul(it.trim().parse().unwrap_or(0)));
                    continue;
                }
                b':' => _ = self.take_until(b':'),
                b'x' => self.offset = self.offset.saturating_add(count),
                b'T' if depth < MAX_NESTING && count <= MAX_ITEMS => {
                    let body = self.rest.get(1..).unwrap_or_default();
                    for _ in 0..count.max(1) {
                        self.rest = body;
                        self.members(depth + 1)?;
                    }
                }
                _ => {
                    let item = item_of_code(code, is_complex, matches!(self.mode, b'@' | b'^'));
                    let unknown = || {
                        format!(
                            "Does not understand character buffer dtype format string ('{}')",
                            char::from(code)
                        )
                    };
                    self.repeat(item.ok_or_else(unknown)?, count);
                }
            }
            (dimensions, digits, is_complex) = (1, None, false);
        }
        Ok(())
    }

    fn repeat(&mut self, item: Item, count: usize) {
        if self.mode == b'@' {
            let alignment = if item.kind == Kind::Complex { item.size / 2 } else { item.size };
            self.offset = self.offset.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        }
        for _ in 0..count.min(MAX_ITEMS - self.items.len()) {
            self.items.push(Item { offset: self.offset, ..item });
            self.offset = self.offset.saturating_add(item.size);
        }
    }
}

#[inline]
pub fn matches(format: &[u8], itemsize: isize, element: &Shape) -> bool {
    match (format, item_of_shape(element)) {
        (&[code], Some(wanted)) => {
            item_of_code(code, false, true).is_some_and(|given| given.suits(&wanted))
                && itemsize as usize == wanted.size
        }
        _ => compare(format, itemsize, element, &str::to_owned).is_ok(),
    }
}

/// Why the format does not [match](matches).
#[cold]
pub fn mismatch(format: &[u8], itemsize: isize, element: &Shape) -> String {
    compare(format, itemsize, element, &str::to_owned).err().unwrap_or_default()
}

/// As [`mismatch`], with the elements named as the view's declaration has them.
#[cold]
pub fn mismatch_with(format: &[u8], itemsize: isize, view: &View) -> String {
    let qualifier = if view.is_written_const { "const " } else { "" };
    let spell = |name: &str| format!("{qualifier}{}", view.typedef.as_deref().unwrap_or(name));
    match view.is_cast {
        true => wrong_size(itemsize, &view.element, &spell),
        false => compare(format, itemsize, &view.element, &spell).err().unwrap_or_default(),
    }
}

/// From C's name for the type of the elements to that in a message.
type Spell<'a> = &'a dyn Fn(&str) -> String;

fn compare(format: &[u8], itemsize: isize, element: &Shape, spell: Spell) -> Result<(), String> {
    let mut parser = Parser { rest: format, mode: b'@', offset: 0, items: Vec::new() };
    parser.members(0)?;
    let mut wanted = Vec::new();
    flatten(element, 0, None, &mut wanted);
    let (mut wanted, mut given) = (wanted.iter(), parser.items.iter());
    loop {
        let (next, found) = match (wanted.next(), given.next()) {
            (None, None) => break,
            (Some(next), Some(found)) if next.item.suits(found) => (next, found),
            (Some(next), Some(found)) if next.as_complex().is_some_and(|it| it.suits(found)) => {
                wanted.next();
                (next, found)
            }
            (next, found) => return Err(wrong_item(next, found, spell)),
        };
        if next.item.offset != found.offset {
            let (given, wanted) = (found.offset, next.item.offset);
            return Err(format!(
                "Buffer dtype mismatch; next field is at offset {given} but {wanted} expected"
            ));
        }
    }
    match itemsize as usize == element.size() as usize {
        true => Ok(()),
        false => Err(wrong_size(itemsize, element, spell)),
    }
}

fn wrong_item(wanted: Option<&Wanted>, given: Option<&Item>, spell: Spell) -> String {
    let given = match given {
        Some(item) if item.kind == Kind::Object => item.name.to_owned(),
        Some(item) => format!("'{}'", item.name),
        None => "end".into(),
    };
    let problem = match wanted {
        Some(Wanted { item, place: Some((record, field)) }) => {
            format!("'{}' but got {given} in '{}.{field}'", item.name, record.name)
        }
        Some(Wanted { item, place: None }) => format!("'{}' but got {given}", spell(item.name)),
        None => format!("end but got {given}"),
    };
    format!("Buffer dtype mismatch, expected {problem}")
}

fn wrong_size(itemsize: isize, element: &Shape, spell: Spell) -> String {
    let bytes = |count: isize| format!("{count} byte{}", if count == 1 { "" } else { "s" });
    let name = spell(match element {
        Shape::Record(record) => &record.name,
        _ => item_of_shape(element).map_or("array", |item| item.name),
    });
    let (given, wanted) = (bytes(itemsize), bytes(element.size() as isize));
    format!("Item size of buffer ({given}) does not match size of '{name}' ({wanted})")
}

/// The format of a buffer with these elements.
pub fn of_element(element: &Shape) -> Cow<'static, CStr> {
    if let Some(format) = of_item(element) {
        return format.into();
    }
    // A struct's padding is spelled out, so `^` says that none is implied.
    let mut text = String::from(if matches!(element, Shape::Record(_)) { "^" } else { "" });
    describe(element, &mut text);
    CString::new(text).unwrap_or_default().into()
}

/// That of a number, an object or a pointer.
fn of_item(shape: &Shape) -> Option<&'static CStr> {
    #[rustfmt::skip]
    const FORMATS: [&CStr; 16] = [
        c"d", c"f", c"l", c"L", c"i", c"I", c"h", c"H", c"b", c"B", c"g", c"O", c"P", c"Zd", c"Zf", c"Zg",
    ];
    let mut wanted = item_of_shape(shape)?;
    if wanted.kind == Kind::Char {
        wanted.kind = Kind::Signed;
    }
    FORMATS.into_iter().find(|format| {
        let bytes = format.to_bytes();
        let item = item_of_code(bytes[bytes.len() - 1], bytes.len() > 1, true);
        item.is_some_and(|item| item.suits(&wanted))
    })
}

/// Appends the format of elements of this shape.
fn describe(shape: &Shape, format: &mut String) {
    match shape {
        Shape::Array(element, length) => {
            let (mut element, mut extents) = (element, vec![length.to_string()]);
            while let Shape::Array(inner, length) = &**element {
                extents.push(length.to_string());
                element = inner;
            }
            _ = write!(format, "({})", extents.join(","));
            describe(element, format);
        }
        Shape::Record(record) => {
            let mut end = 0;
            format.push_str("T{");
            for (name, offset, field) in &record.fields {
                if *offset < end {
                    continue;
                }
                format.extend((end..*offset).map(|_| 'x'));
                describe(field, format);
                _ = write!(format, ":{name}:");
                end = offset + field.size();
            }
            format.extend((end..record.size).map(|_| 'x'));
            format.push('}');
        }
        _ => format.extend(of_item(shape).map(CStr::to_string_lossy)),
    }
}
