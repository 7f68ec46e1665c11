//! The data file of a built module: its sources, its tables and its machine code.

#![no_main]

use hotloop_driver::cython::data_file::{DataFile, Product, unpack};
use hotloop_driver::cython::load;

const MAGIC_BYTES: usize = 8;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(DataFile::read(bytes));
    // Damage gets past the checksum only if that is mended.
    let Some((header, contents)) = bytes.split_at_checked(MAGIC_BYTES + 4) else { return };
    let checksum = crc32fast::hash(contents).to_le_bytes();
    let mended = [&header[..MAGIC_BYTES], &checksum, contents].concat();
    let Ok(file) = DataFile::read(&mended) else { return };
    drop((unpack(file.sources), file.cache_key("")));
    if let Ok(product) = Product::read(file.product) {
        drop(load("module", product.code, &|_| Some(1)));
    }
});
