//! Our own `.pxd` files for the common parts of `libcpp`, which serve where Cython is not installed.
//!
//! They are read as a user's files are, so the headers decide. What containers and iterators have in
//! common is declared once, in bases that C++ never sees: see `shared.pxd`.

/// The text that declares a module.
pub fn find(name: &str) -> Option<&'static str> {
    Some(match name.strip_prefix("libcpp.")? {
        "_shared" => include_str!("shared.pxd"),
        "algorithm" => include_str!("algorithm.pxd"),
        "deque" | "list" | "queue" | "stack" | "vector" => include_str!("sequences.pxd"),
        "map" | "set" | "unordered_map" | "unordered_set" => include_str!("associative.pxd"),
        "cast" | "pair" | "utility" => include_str!("utility.pxd"),
        "memory" => include_str!("memory.pxd"),
        "string" => include_str!("string.pxd"),
        _ => return None,
    })
}
