//! Loads machine code, and shows it to the debuggers and profilers that the settings ask for.

use hotloop_ir::{Module, SourceMap, Sources};
use hotloop_jit::{Code, Image, Symbols};
use hotloop_rt::settings::{self, DebugSetting};
use hotloop_rt::{debugging, perf_map};

/// Has the back ends tag a finished module's code with its lines, if a tool wants them.
pub(crate) fn add_lines(module: &mut Module, sources: &Sources) {
    if debugging::is_on() {
        module.source_map = Some(SourceMap::new(module, sources).into());
    }
}

/// Makes an image executable. `owner` is the user's name for it.
pub(crate) fn load(
    image: Image,
    owner: &str,
    symbols: Symbols,
) -> Result<Code, hotloop_jit::Error> {
    let tier = if image.is_optimised { "optimized" } else { "baseline" };
    let symbol = |name: &str, is_entry: bool| match is_entry && name.starts_with("hotloop_") {
        true => format!("hotloop::{owner} [{tier}]"),
        false => format!("hotloop::{owner}::{name} [{tier}]"),
    };
    let code = match image.has_debug_info() {
        true => {
            let lasts = settings::get().debug_info == DebugSetting::On;
            image.load_as_library(symbols, &symbol, &|file| debugging::load(file, lasts))?
        }
        false => image.load(symbols)?,
    };
    if settings::get().perf_map {
        perf_map::record(code.pin_functions().map(|(name, address, size)| {
            (address, size, symbol(name, address == code.entry().addr()))
        }));
    }
    Ok(code)
}
