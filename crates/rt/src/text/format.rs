//! Python's `format` of integers, floats and strings.
//!
//! The result is `None` for a specification that is not valid, that depends on the locale or that
//! is rare, such as `c`. The caller leaves those to the interpreter.

use std::fmt::{self, Write};
use std::iter::{Peekable, repeat, repeat_n};

use smallvec::SmallVec;

use super::{Optional, Out, Text, deliver};

/// The widths and precisions that are formatted here are below this, as Rust's must be.
const MAX_COUNT: usize = 10_000;

type Ascii = SmallVec<[u8; 64]>;

/// What a routine here gives: `None` if there is no room, and else the result if there is one.
type Formatted = Option<Option<Text>>;

/// `[[fill]align][sign][z][#][0][width][grouping][.precision][type]`
#[derive(Default)]
struct Spec {
    fill: Option<u32>,
    align: Option<u8>,
    sign: Option<u8>,
    drops_negative_zero: bool,
    is_alternate: bool,
    pads_with_zeros: bool,
    width: usize,
    grouping: Option<u8>,
    precision: Option<usize>,
    presentation: Option<u8>,
}

/// Takes the next code point if it is one of `letters`.
fn take(codes: &mut Peekable<impl Iterator<Item = u32>>, letters: &[u8]) -> Option<u8> {
    codes.next_if(|code| letters.iter().any(|it| u32::from(*it) == *code)).map(|code| code as u8)
}

fn take_count(codes: &mut Peekable<impl Iterator<Item = u32>>) -> Option<usize> {
    let digits = std::iter::from_fn(|| take(codes, b"0123456789")).map(|it| usize::from(it - b'0'));
    digits.reduce(|count, digit| (10 * count + digit).min(MAX_COUNT))
}

impl Spec {
    fn parse(text: &Text) -> Option<Self> {
        const ALIGNMENTS: &[u8] = b"<>=^";
        if text.is_empty() {
            return Some(Self::default());
        }
        let codes = &mut text.codes().peekable();
        let has_fill = take(&mut text.codes().skip(1).peekable(), ALIGNMENTS).is_some();
        let fill = codes.next_if(|_| has_fill);
        let spec = Self {
            fill,
            align: take(codes, ALIGNMENTS),
            sign: take(codes, b"+- "),
            drops_negative_zero: take(codes, b"z").is_some(),
            is_alternate: take(codes, b"#").is_some(),
            pads_with_zeros: fill.is_none() && take(codes, b"0").is_some(),
            width: take_count(codes).unwrap_or(0),
            grouping: take(codes, b",_"),
            precision: match take(codes, b".") {
                Some(_) => Some(take_count(codes)?),
                None => None,
            },
            presentation: take(codes, b"bdeEfFgGosxX%"),
        };
        let is_small = spec.width.max(spec.precision.unwrap_or(0)) < MAX_COUNT;
        (is_small && codes.next().is_none()).then_some(spec)
    }

    fn fill(&self) -> u32 {
        self.fill.unwrap_or(if self.pads_with_zeros { b'0' } else { b' ' }.into())
    }

    /// How much fill goes before `length` characters, after their sign, and after them.
    fn padding(&self, align: u8, length: usize) -> [usize; 3] {
        let missing = self.width.saturating_sub(length);
        match align {
            b'<' => [0, 0, missing],
            b'^' => [missing / 2, 0, missing - missing / 2],
            b'=' => [0, missing, 0],
            _ => [missing, 0, 0],
        }
    }
}

/// A number before it is signed, grouped and padded.
struct Numeral<'a> {
    is_negative: bool,
    /// As in `0x`.
    prefix: &'a [u8],
    digits: &'a [u8],
    digits_in_group: usize,
    /// The fraction and the exponent, or a word such as `inf`.
    rest: &'a [u8],
}

impl Numeral<'_> {
    fn lay_out(&self, spec: &Spec) -> Option<Text> {
        let sign = if self.is_negative { Some(b'-') } else { spec.sign.filter(|it| *it != b'-') };
        let align = spec.align.unwrap_or(if spec.pads_with_zeros { b'=' } else { b'>' });
        let mut all = Ascii::new();
        all.extend(sign);
        all.extend_from_slice(self.prefix);
        let head = all.len();
        match spec.grouping.filter(|_| !self.digits.is_empty()) {
            None => all.extend_from_slice(self.digits),
            Some(separator) => {
                // Zeros that pad the digits are grouped with them.
                let is_padded = align == b'=' && spec.fill() == u32::from(b'0');
                let least = if is_padded { spec.width.saturating_sub(self.rest.len()) } else { 0 };
                let digits = self.digits.iter().rev().chain(repeat(&b'0'));
                for (count, digit) in digits.enumerate() {
                    if count >= self.digits.len() && all.len() >= least {
                        break;
                    }
                    all.extend(
                        (count > 0 && count % self.digits_in_group == 0).then_some(separator),
                    );
                    all.push(*digit);
                }
                all[head..].reverse();
            }
        }
        all.extend_from_slice(self.rest);
        if all.len() >= spec.width {
            return Text::from_bytes(&all);
        }
        let [before, between, after] =
            spec.padding(align, all.len()).map(|count| repeat_n(spec.fill(), count));
        let [head, tail] = [&all[..head], &all[head..]].map(|it| it.iter().copied().map(u32::from));
        Text::from_codes(before.chain(head).chain(between).chain(tail).chain(after))
    }
}

/// What a formatting macro writes, which cannot fail.
fn ascii(arguments: fmt::Arguments) -> Ascii {
    struct Sink(Ascii);
    impl Write for Sink {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.extend_from_slice(text.as_bytes());
            Ok(())
        }
    }
    let mut sink = Sink(Ascii::new());
    _ = sink.write_fmt(arguments);
    sink.0
}

/// `str` of an integer, which is the usual case and needs none of the above.
pub extern "C" fn decimal(out: &mut Out<Text>, mut magnitude: u64, is_negative: bool) -> bool {
    let (mut letters, mut start) = ([b'-'; 21], 21);
    while start == letters.len() || magnitude != 0 {
        start -= 1;
        letters[start] = b'0' + (magnitude % 10) as u8;
        magnitude /= 10;
    }
    deliver(out, Text::from_bytes(&letters[start - usize::from(is_negative)..]))
}

fn format_integer(magnitude: u64, is_negative: bool, spec: &Spec) -> Formatted {
    let (prefix, digits) = match spec.presentation {
        None | Some(b'd') => ("", ascii(format_args!("{magnitude}"))),
        Some(b'b') => ("0b", ascii(format_args!("{magnitude:b}"))),
        Some(b'o') => ("0o", ascii(format_args!("{magnitude:o}"))),
        Some(b'x') => ("0x", ascii(format_args!("{magnitude:x}"))),
        Some(b'X') => ("0X", ascii(format_args!("{magnitude:X}"))),
        _ => return format_float(if is_negative { -1.0 } else { 1.0 } * magnitude as f64, spec),
    };
    let is_decimal = prefix.is_empty();
    if spec.precision.is_some()
        || spec.drops_negative_zero
        || (spec.grouping == Some(b',') && !is_decimal)
    {
        return Some(None);
    }
    let prefix = if spec.is_alternate { prefix.as_bytes() } else { &[] };
    let digits_in_group = if is_decimal { 3 } else { 4 };
    Numeral { is_negative, prefix, digits: &digits, digits_in_group, rest: &[] }
        .lay_out(spec)
        .map(Some)
}

/// The significant digits of a float that is not negative, and the power of ten of the first.
struct Digits {
    digits: Ascii,
    exponent: i32,
}

impl Digits {
    fn of_scientific(text: &[u8]) -> Self {
        let (mantissa, exponent) =
            text.split_at(text.iter().position(|it| *it == b'e').unwrap_or(0));
        let exponent = str::from_utf8(&exponent[1..]).ok().and_then(|it| it.parse().ok());
        let digits = mantissa.iter().copied().filter(u8::is_ascii_digit).collect();
        Self { digits, exponent: exponent.unwrap_or(0) }
    }

    fn rounded(value: f64, count: usize) -> Self {
        Self::of_scientific(&ascii(format_args!("{value:.*e}", count - 1)))
    }

    /// The fewest that give the float back.
    fn shortest(value: f64) -> Self {
        let shortest = Self::of_scientific(&ascii(format_args!("{value:e}")));
        // Between two that are as near, Rust takes the larger and Python the even one. A float
        // that lies halfway has 18 digits at most, and so 60 bits at most after its point.
        let is_odd = shortest.digits.last().is_some_and(|digit| digit % 2 == 1);
        if is_odd && shortest.digits.len() > 15 && (value * 2f64.powi(60)).fract() == 0.0 {
            let even = ascii(format_args!("{value:.*e}", shortest.digits.len() - 1));
            if str::from_utf8(&even).is_ok_and(|text| text.parse() == Ok(value)) {
                return Self::of_scientific(&even);
            }
        }
        shortest
    }

    fn without_trailing_zeros(mut self) -> Self {
        self.digits.truncate(self.digits.iter().rposition(|it| *it != b'0').unwrap_or(0) + 1);
        self
    }

    fn scientific(&self, needs_point: bool) -> Ascii {
        let mut text = Ascii::from_slice(&self.digits);
        if needs_point || text.len() > 1 {
            text.insert(1, b'.');
        }
        text.extend_from_slice(&ascii(format_args!("e{:+03}", self.exponent)));
        text
    }

    /// `ending` follows a whole number.
    fn positional(&self, ending: &[u8]) -> Ascii {
        let mut text = Ascii::from_elem(b'0', (-self.exponent).max(0) as usize);
        text.extend_from_slice(&self.digits);
        let point = self.exponent.max(0) as usize + 1;
        if point < text.len() {
            text.insert(point, b'.');
        } else {
            text.resize(point, b'0');
            text.extend_from_slice(ending);
        }
        text
    }
}

/// A finite float that is not negative, in the presentation `e`, `f` or `g`, or in that of `repr`.
fn finite(value: f64, presentation: Option<u8>, spec: &Spec) -> Ascii {
    let (precision, needs_point) = (spec.precision.unwrap_or(6), spec.is_alternate);
    let point: &[u8] = if needs_point { b"." } else { b"" };
    let significant = || {
        let digits = Digits::rounded(value, precision.max(1));
        if needs_point { digits } else { digits.without_trailing_zeros() }
    };
    let (digits, limit, ending): (_, _, &[u8]) = match presentation {
        Some(b'e') => return Digits::rounded(value, precision + 1).scientific(needs_point),
        Some(b'f') => {
            let mut text = ascii(format_args!("{value:.precision$}"));
            text.extend_from_slice(if precision == 0 { point } else { b"" });
            return text;
        }
        Some(_) => (significant(), precision.max(1), point),
        None if spec.precision.is_some() => (significant(), precision.max(1) - 1, b".0"),
        None => (Digits::shortest(value), 16, b".0"),
    };
    match (-4..limit as i32).contains(&digits.exponent) {
        true => digits.positional(ending),
        false => digits.scientific(needs_point),
    }
}

fn format_float(value: f64, spec: &Spec) -> Formatted {
    let (value, presentation) = match spec.presentation.map(|it| it.to_ascii_lowercase()) {
        Some(b'%') => (value * 100.0, Some(b'f')),
        presentation @ (None | Some(b'e' | b'f' | b'g')) => (value, presentation),
        _ => return Some(None),
    };
    let mut text = match value.is_finite() {
        true => finite(value.abs(), presentation, spec),
        false => Ascii::from_slice(if value.is_nan() { b"nan" } else { b"inf" }),
    };
    let is_zero = || text.iter().take_while(|it| **it != b'e').all(|it| b"0.".contains(it));
    let is_negative =
        value.is_sign_negative() && !value.is_nan() && !(spec.drops_negative_zero && is_zero());
    match spec.presentation {
        Some(b'%') => text.push(b'%'),
        Some(b'E' | b'F' | b'G') => text.make_ascii_uppercase(),
        _ => {}
    }
    let (digits, rest) = text.split_at(text.iter().take_while(|it| it.is_ascii_digit()).count());
    Numeral { is_negative, prefix: &[], digits, digits_in_group: 3, rest }.lay_out(spec).map(Some)
}

fn format_string(text: &Text, spec: &Spec) -> Formatted {
    let has_flag = spec.sign.or(spec.grouping).is_some() || spec.is_alternate;
    let is_numeric = has_flag || spec.drops_negative_zero || spec.align == Some(b'=');
    if is_numeric || spec.presentation.is_some_and(|it| it != b's') {
        return Some(None);
    }
    let codes = text.codes().take(spec.precision.unwrap_or(usize::MAX));
    let padding = spec.padding(spec.align.unwrap_or(b'<'), codes.len());
    let [before, _, after] = padding.map(|count| repeat_n(spec.fill(), count));
    Text::from_codes(before.chain(codes).chain(after)).map(Some)
}

pub extern "C" fn of_integer(
    out: &mut Out<Optional<Text>>,
    magnitude: u64,
    is_negative: bool,
    spec: &Text,
) -> bool {
    let format = |spec| format_integer(magnitude, is_negative, &spec);
    deliver(out, Spec::parse(spec).map_or(Some(None), format))
}

pub extern "C" fn of_float(out: &mut Out<Optional<Text>>, value: f64, spec: &Text) -> bool {
    deliver(out, Spec::parse(spec).map_or(Some(None), |spec| format_float(value, &spec)))
}

pub extern "C" fn of_string(out: &mut Out<Optional<Text>>, text: &Text, spec: &Text) -> bool {
    deliver(out, Spec::parse(spec).map_or(Some(None), |spec| format_string(text, &spec)))
}
