//! Moves elements between memory and the code, changing byte order and type on the way, so that
//! neither ever needs a buffer.

use hotloop_ir::{Builder, DType, UnaryOp, Value};
use hotloop_lower::{FloatToInteger, Number};

use super::Storage;

pub(crate) fn load(
    builder: &mut Builder,
    address: Value,
    storage: Storage,
    to: DType,
) -> Vec<Value> {
    let part = storage.dtype.part();
    let addresses = part_addresses(builder, address, storage.dtype);
    let load_part = |address| {
        let loaded = builder.load(part, address);
        swap(builder, loaded, storage)
    };
    let parts: Vec<_> = addresses.into_iter().map(load_part).collect();
    cast(builder, &parts, [storage.dtype, to], storage.rule)
}

pub(crate) fn store(
    builder: &mut Builder,
    address: Value,
    parts: &[Value],
    from: DType,
    storage: Storage,
) {
    let parts = cast(builder, parts, [from, storage.dtype], storage.rule);
    let parts: Vec<_> = parts.into_iter().map(|part| swap(builder, part, storage)).collect();
    // The stores stand side by side, which lets the vectoriser interleave them.
    for (address, part) in part_addresses(builder, address, storage.dtype).into_iter().zip(parts) {
        builder.store(address, part);
    }
}

fn part_addresses(builder: &mut Builder, address: Value, dtype: DType) -> Vec<Value> {
    let bytes = i64::from(dtype.part().bytes());
    (0..dtype.part_count() as i64).map(|part| builder.offset_by(address, part * bytes)).collect()
}

fn swap(builder: &mut Builder, part: Value, storage: Storage) -> Value {
    let scalar = storage.dtype.part();
    if !storage.swapped || scalar.bytes() == 1 {
        return part;
    }
    let bits = builder.bitcast(part, scalar.unsigned());
    let swapped = builder.unary(UnaryOp::SwapBytes, bits);
    builder.bitcast(swapped, scalar)
}

pub(crate) fn cast(
    builder: &mut Builder,
    parts: &[Value],
    [from, to]: [DType; 2],
    rule: FloatToInteger,
) -> Vec<Value> {
    Number::new(from, parts).cast(builder, to, rule).parts()
}
