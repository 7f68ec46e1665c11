//! Compiler directives, from the command line, comments, decorators and `with` blocks.

use super::symbols::Value;

macro_rules! directives {
    ($($name:ident = $default:literal,)*) => {
        /// The directives that change what code does. `is_final` is `cython.final`.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Directives {
            $(pub $name: bool,)*
            pub is_final: bool,
            /// Unset, only what is safe is inferred.
            pub infer_types: Option<bool>,
            /// Unset, a class is picklable if all its fields are.
            pub auto_pickle: Option<bool>,
            /// `language_level=2`: `/` on integers rounds down.
            pub is_python2: bool,
            /// `c_string_type=str`: `char *` converts to `str`.
            pub decodes_strings: bool,
            /// `c_string_encoding` is ASCII or UTF-8: `str` converts to `char *`.
            pub encodes_strings: bool,
        }

        impl Default for Directives {
            fn default() -> Self {
                Self {
                    $($name: $default,)*
                    is_final: false,
                    infer_types: None,
                    auto_pickle: None,
                    is_python2: false,
                    decodes_strings: false,
                    encodes_strings: false,
                }
            }
        }

        impl Directives {
            fn flag(&mut self, name: &str) -> Option<&mut bool> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    "final" => Some(&mut self.is_final),
                    _ => None,
                }
            }
        }
    };
}

directives! {
    allow_none_for_extension_args = true,
    annotation_typing = true,
    boundscheck = true,
    cdivision = false,
    cpow = false,
    initializedcheck = true,
    internal = false,
    legacy_implicit_noexcept = false,
    no_gc = false,
    no_gc_clear = false,
    nonecheck = false,
    overflowcheck = false,
    total_ordering = false,
    wraparound = true,
}

/// These only shape Cython's C or its warnings. So do all with a dot in their name.
const WITHOUT_EFFECT: &[&str] = &[
    "always_allow_keywords",
    "auto_cpdef",
    "autotestdict",
    "binding",
    "c_api_binop_methods",
    "cdivision_warnings",
    "collection_type",
    "cpp_locals",
    "critical_section",
    "embedsignature",
    "emit_code_comments",
    "fast_getattr",
    "fast_gil",
    "freelist",
    "freethreading_compatible",
    "inline",
    "iterable_coroutine",
    "linetrace",
    "locals",
    "profile",
    "py2_import",
    "remove_unreachable",
    "show_performance_hints",
    "subinterpreters_compatible",
    "trashcan",
    "type_version_tag",
    "unraisable_tracebacks",
    "warn",
];

impl Directives {
    /// Whether there is a directive of this name.
    pub fn has(name: &str) -> bool {
        name == "ufunc" || Self::default().set(name, &Value::Bool(true)).is_ok()
    }

    /// The error is a message.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
        let text = match value {
            Value::Str(text) => text.to_lowercase(),
            Value::Int(number) => number.to_string(),
            Value::Bool(flag) => flag.to_string(),
            _ => "none".into(),
        };
        let as_flag = || match text.as_str() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(format!("the directive `{name}` must be True or False")),
        };
        let as_choice = || if text == "none" { Ok(None) } else { as_flag().map(Some) };
        if let Some(flag) = self.flag(name) {
            *flag = as_flag()?;
            return Ok(());
        }
        match name {
            "infer_types" => self.infer_types = as_choice()?,
            "auto_pickle" => self.auto_pickle = as_choice()?,
            "language_level" => self.is_python2 = text == "2",
            "c_string_type" => self.decodes_strings = matches!(text.as_str(), "str" | "unicode"),
            "c_string_encoding" => {
                self.encodes_strings =
                    matches!(text.as_str(), "ascii" | "utf8" | "utf-8" | "default");
            }
            "ufunc" => {
                return Err("`cython.ufunc` is not supported; use `hotloop.vectorize`".into());
            }
            _ if name.contains('.') || WITHOUT_EFFECT.contains(&name) => {}
            _ => return Err(format!("there is no directive `{name}`")),
        }
        Ok(())
    }

    /// Applies `name=value, name=value`, as in a `# cython:` comment.
    pub fn set_all(&mut self, list: &str) -> Result<(), String> {
        list.split(',').filter(|item| !item.trim().is_empty()).try_for_each(|item| {
            let (name, value) = item
                .split_once('=')
                .ok_or_else(|| format!("`{}` is not of the form directive=value", item.trim()))?;
            self.set(name.trim(), &Value::Str(value.trim().into()))
        })
    }
}
