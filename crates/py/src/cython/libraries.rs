//! Finds C functions by name: in the libraries that a module names, in libm, in the process, in
//! the module's shim, and in NumPy's table.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use hotloop_driver::cython::shim::{
    SHARED, START, TABLE, after_jumps, is_wrapper, relocated_constants,
};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

pub struct Libraries {
    /// They are never closed.
    handles: Vec<usize>,
    /// The addresses of what a shim shares, and of its wrappers if an extension module has them.
    pub linked: HashMap<String, usize>,
    /// Where the shim keeps the addresses of the functions that it calls.
    shim_constants: Range<usize>,
}

impl Libraries {
    /// Opens each library by the first of its names that works. A relative path starts at `root`.
    /// The error is a message.
    pub fn open(libraries: &[Vec<String>], root: &Path) -> Result<Self, String> {
        let mut handles = Vec::new();
        for names in libraries.iter().map(Vec::as_slice).chain([&["libm.so.6".to_owned()][..]]) {
            let open = |name: &String| {
                let path = if name.contains('/') { root.join(name) } else { name.into() };
                let name = CString::new(path.as_os_str().as_encoded_bytes()).ok()?;
                // SAFETY: a C string. What the library does when loaded is its user's choice.
                let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
                (!handle.is_null()).then(|| handle.expose_provenance())
            };
            let missing = || format!("cannot open a shared library; tried {}", names.join(", "));
            handles.push(names.iter().find_map(open).ok_or_else(missing)?);
        }
        handles.push(libc::RTLD_DEFAULT.expose_provenance());
        Ok(Self { handles, linked: HashMap::new(), shim_constants: 0..0 })
    }

    /// Adds a shim's library, given its contents. The error is the system's reason.
    pub fn add_from_memory(&mut self, contents: &[u8]) -> Result<(), String> {
        static LOADED: AtomicUsize = AtomicUsize::new(0);
        let file = anonymous_file(contents).map_err(|error| error.to_string())?;
        // The dynamic linker takes equal paths for one library, and descriptors are reused. So each
        // path is made unique by a counter, whose bits are written as a redundant `/` or `./`.
        let number = format!("{:b}", LOADED.fetch_add(1, Ordering::Relaxed));
        let steps = number.replace('0', "/").replace('1', "./");
        let path = format!("/proc/self/fd/{steps}{}", file.as_raw_fd());
        let c_path = CString::new(path.as_str()).map_err(|error| error.to_string())?;
        // SAFETY: the path is a C string, and so is what `dlerror` gives after a failure. What the
        // library does when loaded is its user's choice.
        unsafe {
            let handle = libc::dlopen(c_path.as_ptr(), libc::RTLD_NOW);
            if handle.is_null() {
                let reason = CStr::from_ptr(libc::dlerror()).to_string_lossy();
                return Err(reason.replace(&format!("{path}: "), ""));
            }
            self.handles.push(handle.expose_provenance());
        }
        Ok(())
    }

    /// Lets the shim, if there is one, import the C APIs that its headers use.
    pub fn start_shim(&mut self, py: Python<'_>) -> PyResult<()> {
        let Some(address) = self.address(START) else { return Ok(()) };
        self.linked.extend(self.shared_by_shim());
        self.shim_constants = relocated_constants(address);
        // SAFETY: every shim defines the function so, and it needs only the GIL.
        let status = unsafe { std::mem::transmute::<usize, extern "C" fn() -> c_int>(address)() };
        if status < 0 { Err(PyErr::fetch(py)) } else { Ok(()) }
    }

    /// The functions and variables to which inlined wrappers refer, as the shim has linked them.
    fn shared_by_shim(&self) -> Vec<(String, usize)> {
        let (Some(address), mut shared) = (self.address(TABLE), Vec::new()) else {
            return Vec::new();
        };
        type Table = extern "C" fn() -> *const *const c_char;
        // SAFETY: a shim defines the function so, and its rows are as `TABLE` says.
        unsafe {
            let mut row = std::mem::transmute::<usize, Table>(address)();
            while !row.read().is_null() {
                let name = CStr::from_ptr(row.read()).to_string_lossy();
                shared.push((format!("{SHARED}{name}"), row.add(1).read().expose_provenance()));
                row = row.add(2);
            }
        }
        shared
    }

    /// Needs no GIL. Where a function's declaration matches its prototype, the C compiler has made
    /// its wrapper a mere jump, and this gives the function itself.
    pub fn address(&self, name: &str) -> Option<usize> {
        let address = self.linked.get(name).copied().or_else(|| self.search(name))?;
        if !is_wrapper(name) {
            return Some(address);
        }
        // SAFETY: a wrapper is a function of a library that is never closed.
        Some(unsafe { after_jumps(address, &self.shim_constants) })
    }

    fn search(&self, name: &str) -> Option<usize> {
        let name = CString::new(name.strip_prefix(SHARED).unwrap_or(name)).ok()?;
        // SAFETY: an open handle and a C string.
        let find =
            |handle: &usize| unsafe { libc::dlsym(*handle as *mut c_void, name.as_ptr()) }.addr();
        self.handles.iter().map(find).find(|address| *address != 0)
    }
}

fn anonymous_file(contents: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    let mut file = unsafe {
        match libc::memfd_create(c"hotloop-shim".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    file.write_all(contents).map(|()| file)
}

/// The name of a capsule and the address in it. Cython's names are C declarations.
pub fn open_capsule(capsule: &Bound<'_, PyAny>) -> PyResult<(String, usize)> {
    let capsule = capsule.cast::<PyCapsule>()?;
    // SAFETY: no Python code runs while the name is in use, so nothing can rename the capsule.
    let name = capsule.name()?.map(|name| unsafe { name.as_cstr() });
    let address = capsule.pointer_checked(name)?.as_ptr().expose_provenance();
    Ok((name.unwrap_or_default().to_string_lossy().into(), address))
}

/// The function that our `numpy.pxd` calls `numpy.N`.
pub fn numpy_function(py: Python<'_>, name: &str) -> Option<usize> {
    /// The length of NumPy 2.0's table.
    const ENTRIES: usize = 366;
    let index = name.strip_prefix("numpy.")?.parse().ok().filter(|index| *index < ENTRIES)?;
    let capsule = py.import("numpy._core._multiarray_umath").ok()?.getattr("_ARRAY_API").ok()?;
    let (_, table) = open_capsule(&capsule).ok()?;
    // SAFETY: the capsule holds that table, which lives as long as NumPy.
    Some(unsafe { *(table as *const usize).add(index) })
}

/// `omp_get_max_threads`.
pub extern "C" fn max_threads() -> c_int {
    hotloop_rt::threads::get() as c_int
}

/// `omp_set_num_threads`.
pub extern "C" fn set_threads(count: c_int) {
    hotloop_rt::threads::set(count.max(1) as usize);
}
