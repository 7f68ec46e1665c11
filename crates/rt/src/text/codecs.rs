//! Encodes and decodes UTF-8, Latin-1 and ASCII.
//!
//! A codec goes by the number of code points that it has. The result is `None` if the input is not
//! valid, and the caller then leaves it to Python's error handler.

use super::{Optional, Out, Text, deliver};

const ASCII: u32 = 0x80;
const LATIN_1: u32 = 0x100;

pub extern "C" fn encode(out: &mut Out<Optional<Text>>, text: &Text, codec: u32) -> bool {
    let letters = || text.codes().map(char::from_u32);
    let encoded = match codec {
        _ if let Some(ascii) = text.as_ascii() => Some(Text::from_bytes(ascii)),
        ASCII | LATIN_1 => {
            text.codes().all(|code| code < codec).then(|| Text::from_codes(text.codes()))
        }
        _ => {
            letters().map(|letter| Some(letter?.len_utf8())).sum::<Option<usize>>().map(|length| {
                Text::filled(length, 1, |units| {
                    letters()
                        .flatten()
                        .fold(0, |at, it| at + it.encode_utf8(&mut units[at..]).len());
                })
            })
        }
    };
    deliver(out, encoded.map_or(Some(None), |text| text.map(Some)))
}

pub extern "C" fn decode(out: &mut Out<Optional<Text>>, bytes: &Text, codec: u32) -> bool {
    let decoded = match (codec, bytes.units()) {
        (_, units) if codec == LATIN_1 || units.is_ascii() => Some(Text::from_bytes(units)),
        (ASCII, _) => None,
        (_, units) => {
            str::from_utf8(units).ok().map(|it| Text::from_codes(it.chars().map(u32::from)))
        }
    };
    deliver(out, decoded.map_or(Some(None), |text| text.map(Some)))
}
