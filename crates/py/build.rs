//! Defines `Py_GIL_DISABLED`, `Py_3_12` and the like for the interpreter that is built for.

fn main() {
    pyo3_build_config::use_pyo3_cfgs();
}
