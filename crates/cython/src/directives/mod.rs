//! Compiler directives, from the command line, comments, decorators and `with` blocks.
//!
//! [`Directives`] holds the values that the compiler obeys. [`table`] lists every directive of
//! Cython 3.3, with where it may be written and what becomes of it.

mod table;
mod values;

use hotloop_ir::Diagnostic;

use crate::model::symbols::Value;
use hotloop_syntax::ast::{Expr, ExprKind};
use table::{Effect, Row, TABLE};
pub use values::{Collection, Encoding, LanguageLevel, SignatureFormat, StringType};

macro_rules! directives {
    ($($(#[$doc:meta])* $name:ident: $ty:ty = $default:expr,)*) => {
        /// The directives that change what code does. A field has its directive's name, with `_`
        /// for a dot, unless it says otherwise.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Directives {
            $($(#[$doc])* pub $name: $ty,)*
        }

        impl Default for Directives {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }
    };
}

directives! {
    allow_none_for_extension_args: bool = true,
    always_allow_keywords: bool = true,
    annotation_typing: bool = true,
    auto_cpdef: bool = false,
    /// Unset, a class is picklable if all its fields are.
    auto_pickle: Option<bool> = None,
    autotestdict: bool = true,
    autotestdict_all: bool = false,
    autotestdict_cdef: bool = false,
    binding: bool = true,
    boundscheck: bool = true,
    c_api_binop_methods: bool = false,
    c_string_encoding: Encoding = Encoding::Unset,
    c_string_type: StringType = StringType::Bytes,
    cdivision: bool = false,
    cdivision_warnings: bool = false,
    collection_type: Option<Collection> = None,
    /// Unset, it is `False` except where a power goes straight to a C number.
    cpow: Option<bool> = None,
    cpp_locals: bool = false,
    embedsignature: bool = false,
    embedsignature_format: SignatureFormat = SignatureFormat::C,
    freethreading_compatible: bool = false,
    /// No directive: the module has `from __future__ import division`.
    future_division: bool = false,
    future_generator_stop: bool = false,
    error_on_unknown_names: bool = true,
    /// Unset, only what is safe is inferred.
    infer_types: Option<bool> = None,
    initializedcheck: bool = true,
    internal: bool = false,
    /// `cython.final`.
    is_final: bool = false,
    iterable_coroutine: bool = false,
    language_level: LanguageLevel = LanguageLevel::Three,
    legacy_implicit_noexcept: bool = false,
    linetrace: bool = false,
    no_gc: bool = false,
    no_gc_clear: bool = false,
    /// Unset unless the source or the build says either.
    nonecheck: Option<bool> = None,
    overflowcheck: bool = false,
    profile: bool = false,
    py2_import: bool = false,
    total_ordering: bool = false,
    unraisable_tracebacks: bool = true,
    type_version_tag: bool = true,
    wraparound: bool = true,
}

/// Where a directive is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A `# cython:` comment, or an option of the build.
    Module,
    Function,
    /// A class of either kind.
    Class,
    /// A `with` statement.
    Block,
}

impl Target {
    fn description(self) -> &'static str {
        match self {
            Self::Module => "a whole module",
            Self::Function => "a function",
            Self::Class => "a class",
            Self::Block => "a `with` block",
        }
    }
}

/// The rows that `name` stands for: its own, or for `warn.all` all those that start with `warn.`.
fn rows(name: &str) -> impl Iterator<Item = &'static Row> {
    let own = TABLE.iter().find(|row| row.name == name);
    let family = name.strip_suffix("all").filter(|prefix| own.is_none() && prefix.ends_with('.'));
    let members = TABLE.iter().filter(move |row| family.is_some_and(|it| row.name.starts_with(it)));
    own.into_iter().chain(members)
}

impl Directives {
    pub fn has(name: &str) -> bool {
        rows(name).next().is_some()
    }

    /// Whether a `# cython:` comment can set a directive of this name.
    pub fn is_for_modules(name: &str) -> bool {
        rows(name).any(|row| row.targets.contains(&Target::Module))
    }

    pub fn is_python2(&self) -> bool {
        self.language_level == LanguageLevel::Two
    }

    /// Whether a `StopIteration` that leaves a generator becomes a `RuntimeError`.
    pub fn has_generator_stop(&self) -> bool {
        !self.is_python2() || self.future_generator_stop
    }

    /// Whether `/` on C integers rounds down.
    pub fn has_classic_division(&self) -> bool {
        self.is_python2() && !self.future_division
    }

    /// `None` restores the default. The error is a message.
    pub fn set(&mut self, name: &str, value: &Value, target: Target) -> Result<(), String> {
        let text = match value {
            Value::None => None,
            Value::Str(text) => Some(text.clone()).filter(|text| text != "None"),
            Value::Int(number) => Some(number.to_string()),
            Value::Bool(flag) => Some(flag.to_string()),
            _ => return Err(format!("the directive `{name}` cannot have such a value")),
        };
        if !Self::has(name) {
            return Err(format!("there is no directive `{name}`"));
        }
        rows(name).try_for_each(|row| self.set_row(row, text.as_deref(), target))
    }

    fn set_row(&mut self, row: &Row, text: Option<&str>, target: Target) -> Result<(), String> {
        let Row { name, targets, effect } = row;
        if !targets.contains(&target) {
            let allowed: Vec<_> = targets.iter().map(|it| it.description()).collect();
            let (allowed, here) = (allowed.join(" or "), target.description());
            return Err(format!("the directive `{name}` is for {allowed}, and not for {here}"));
        }
        match effect {
            Effect::Obeyed(set) => set(self, text)
                .map_err(|expected| format!("the directive `{name}` must be {expected}")),
            Effect::Refused(advice) if !text.is_none_or(values::is_off) => {
                Err(format!("`cython.{name}` is not supported; {advice}"))
            }
            Effect::Refused(_) | Effect::Declaration | Effect::Inert => Ok(()),
        }
    }

    /// Applies `name=value, name=value`, as in a `# cython:` comment.
    pub fn set_all(&mut self, list: &str) -> Result<(), String> {
        list.split(',').filter(|item| !item.trim().is_empty()).try_for_each(|item| {
            let (name, value) = item
                .split_once('=')
                .ok_or_else(|| format!("`{}` is not of the form directive=value", item.trim()))?;
            self.set(name.trim(), &Value::Str(value.trim().into()), Target::Module)
        })
    }

    /// Applies a decorator or a `with` item, `written`, that names or calls the directive `name`.
    /// A keyword sets a dotted directive, as in `cython.overflowcheck(True, fold=False)`.
    pub fn apply(
        &mut self,
        name: &str,
        written: &Expr,
        target: Target,
        evaluate: impl Fn(&Expr) -> Result<Value, Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let mut set = |name: &str, value: Value| {
            self.set(name, &value, target).map_err(|message| Diagnostic::new(message, written.span))
        };
        let has_value = rows(name).any(|row| !matches!(row.effect, Effect::Declaration));
        let (ExprKind::Call { args, keywords, .. }, true) = (&written.kind, has_value) else {
            return set(name, Value::Bool(true));
        };
        for keyword in keywords {
            let member = keyword.arg.as_deref().unwrap_or("**");
            set(&format!("{name}.{member}"), evaluate(&keyword.value)?)?;
        }
        if args.is_empty() && keywords.is_empty() {
            return set(name, Value::Bool(true));
        }
        args.iter().try_for_each(|value| set(name, evaluate(value)?))
    }
}
