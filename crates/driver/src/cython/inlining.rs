//! Has LLVM compile a module together with the bitcode of its wrappers, which it inlines.

use std::collections::HashSet;

use hotloop_ir::{Module, Routine, Target};
use hotloop_jit::{Image, loader};
use hotloop_rt::optimiser::{self, Output};

use super::shim::SHARED;
use crate::Result;
use crate::program::await_reply;

/// The image of `module`, whose LLVM text is `text`. `None` if the bitcode is of no use, as when it
/// comes from a later LLVM. `has_symbol` looks in the libraries of every process.
pub(super) fn with_wrappers(
    module: &Module,
    text: &str,
    bitcode: &[u8],
    target: &Target,
    has_symbol: &dyn Fn(&str) -> bool,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<Option<Image<'static>>> {
    if bitcode.is_empty() {
        return Ok(None);
    }
    let digits = bitcode.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let mut request = format!("{text}\n; bitcode ");
    request.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
    let ticket = optimiser::submit(request, target.name, Output::Object);
    let Ok(object) = await_reply(&ticket, should_stop)? else { return Ok(None) };
    // LLVM turns some operations into calls of its own library, which no process need have.
    let own: HashSet<_> = module.externals.iter().map(|it| it.name.as_str()).collect();
    let resolve = |name: &str| {
        let is_known = own.contains(name) || Routine::from_symbol(name).is_some();
        (is_known || name.starts_with(SHARED) || has_symbol(name)).then_some(1)
    };
    let can_load = loader::load(&object, &resolve).is_ok();
    Ok(loader::link(&object, None).ok().filter(|_| can_load))
}
