//! The memory of constant strings and bytes.
//!
//! A constant is a view of this memory with no owner, so using one counts no reference. It may be
//! stored in a container that outlives the code which named it, so the memory is never freed. Only
//! the compiler adds to it, and equal constants share it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

struct Pool {
    by_contents: BTreeSet<&'static [u8]>,
    by_address: BTreeMap<u64, &'static [u8]>,
}

/// Used only under the lock of compilation, so `fork` never finds it locked.
static POOL: Mutex<Pool> =
    Mutex::new(Pool { by_contents: BTreeSet::new(), by_address: BTreeMap::new() });

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The address of a lasting copy of `bytes`, or zero if there are none.
pub fn address_of(bytes: &[u8]) -> u64 {
    if bytes.is_empty() {
        return 0;
    }
    let mut pool = pool();
    let copy = pool.by_contents.get(bytes).copied().unwrap_or_else(|| Box::leak(bytes.into()));
    let address = copy.as_ptr().expose_provenance() as u64;
    pool.by_contents.insert(copy);
    pool.by_address.insert(address, copy);
    address
}

/// The bytes from `address` to the end of the constant that it lies in, if it lies in one.
pub fn bytes_from(address: u64) -> Option<&'static [u8]> {
    let (start, bytes) =
        pool().by_address.range(..=address).map(|it| (*it.0, *it.1)).next_back()?;
    bytes.get((address - start) as usize..).filter(|rest| !rest.is_empty())
}
