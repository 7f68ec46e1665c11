//! Whether compiled code is shown to debuggers and profilers, and the files through which it is.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::fork::OnceCell;
use crate::settings::{self, DebugSetting};
use crate::system::debugger;

pub fn is_on() -> bool {
    static IS_DEBUGGED: OnceCell<bool> = OnceCell::new();
    match settings::get().debug_info {
        DebugSetting::Auto => *IS_DEBUGGED.get_or_init(debugger::is_attached),
        setting => setting == DebugSetting::On,
    }
}

/// Loads a shared library for good, and returns its address. If it `lasts`, its file stays in the
/// temporary folder, where a profiler reads it after the process has ended.
pub fn load(library: &[u8], lasts: bool) -> io::Result<usize> {
    let path = if lasts { store(library)? } else { debugger::file_in_memory(library)? };
    debugger::load_library(&path)
}

fn store(library: &[u8]) -> io::Result<PathBuf> {
    static FOLDER: OnceCell<PathBuf> = OnceCell::new();
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let folder = match FOLDER.get() {
        Some(folder) => folder,
        None => {
            // The temporary folder is shared, so one that is there already is not used.
            let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
            let folder = std::env::temp_dir().join(format!("hotloop-debug-{time:x}"));
            DirBuilder::new().mode(0o700).create(&folder)?;
            FOLDER.get_or_init(|| folder)
        }
    };
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    let path = folder.join(format!("compiled-{}-{number}.so", std::process::id()));
    OpenOptions::new().write(true).create_new(true).open(&path)?.write_all(library)?;
    Ok(path)
}
