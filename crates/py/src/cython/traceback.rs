//! Raises the exceptions of compiled code, and adds its lines to tracebacks.
//!
//! A *site* is a place in the source that can raise. Machine code knows only its number.

#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::ptr::null_mut;
use std::sync::OnceLock;

use hotloop_driver::ErrorKind;
use hotloop_driver::cython::tables::Site;
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, ffi};

use super::abi::{Returned, api, guard, own, with_exception_saved};
use super::module::Module;
use crate::gil::attached;

impl Module {
    /// Sets the site's own exception, if it has one, and adds its frame to the traceback.
    pub fn raise_at(&self, py: Python<'_>, number: u32) {
        guard(py, || {
            let site = &self.tables.sites[number as usize];
            if self.text(site.kind) != ErrorKind::Raised.name() {
                let class = self.builtins.bind(py).as_any().get_item(self.text(site.kind))?;
                let message = Some(self.text(site.message)).filter(|message| !message.is_empty());
                // This call also sets `__context__`.
                api::PyErr_SetObject(
                    class.as_borrowed(),
                    message.into_bound_py_any(py)?.as_borrowed(),
                );
            }
            Ok(())
        });
        self.add_traceback(py, number);
    }

    /// Adds a frame for the site to the traceback of the exception that is set, if one is.
    pub fn add_traceback(&self, py: Python<'_>, number: u32) {
        guard(py, || {
            let (sites, number) = (&self.tables.sites, number as usize);
            if sites[number].line == 0 || !PyErr::occurred(py) {
                return Ok(());
            }
            let frames =
                self.frames.get_or_init(|| sites.iter().map(|_| OnceLock::new()).collect());
            if frames[number].get().is_none()
                && let Some(frame) =
                    with_exception_saved(py, || self.make_frame(py, &sites[number]))
            {
                _ = frames[number].set(frame.unbind());
            }
            if let Some(frame) = frames[number].get() {
                // SAFETY: the GIL is held, an exception is set, and the object is a frame.
                unsafe { ffi::PyTraceBack_Here(frame.as_ptr().cast()) };
            }
            Ok(())
        })
    }

    #[cold]
    fn make_frame<'py>(&self, py: Python<'py>, site: &Site) -> Returned<'py> {
        let function = format!("{}.{}", self.name, self.text(site.function));
        let file =
            attached(py, |py| self.sources.get().file_name(py, self.text(site.file).as_ref()));
        let [file, function] = [file.into_os_string().into_encoded_bytes(), function.into()]
            .map(|name| CString::new(name).unwrap_or_default());
        // SAFETY: the GIL is held, the names are C strings, and each call returns a new reference
        // or null. The frame takes its own references.
        unsafe {
            let code = ffi::PyCode_NewEmpty(file.as_ptr(), function.as_ptr(), site.line as i32);
            let (code, thread) = (own(py, code.cast())?, ffi::PyThreadState_Get());
            own(
                py,
                ffi::PyFrame_New(thread, code.as_ptr().cast(), self.globals.as_ptr(), null_mut())
                    .cast(),
            )
        }
    }

    /// The file, the function and the line of a site.
    pub fn describe_site(&self, py: Python<'_>, number: u32) -> (OsString, &str, u32) {
        let site = &self.tables.sites[number as usize];
        let file = self.sources.get().file_name(py, self.text(site.file).as_ref());
        (file.into(), self.text(site.function), site.line)
    }

    fn text(&self, row: u32) -> &str {
        &self.tables.strings[row as usize]
    }
}
