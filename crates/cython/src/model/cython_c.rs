//! How Cython's C writes a declaration.
//!
//! Cython checks a cimported function by the text of its C declaration, typedefs and all, such as
//! `int (__pyx_t_3lib_real *, long)`. Our types see through typedefs, so that text is made from the
//! declaration as it is written. The headers for `public` and `api` declarations use it too.

use std::sync::Arc;

use hotloop_syntax::ast::{CSignature, CType, CTypeKind, Expr, ExprKind, FunctionDef, Parameter};

use crate::model::constants::evaluate_constant;
use crate::model::cpp::Member;
use crate::model::lookup::generic_type;
use crate::model::symbols::{
    Declarations, Environment, Function, FunctionKind, ScopeId, Symbol, Value,
};
use crate::model::types::{Integer, ObjectClass, Type};

/// Cython shortens a longer name with a hash.
const LONGEST_TUPLE_NAME: usize = 63;

pub const VIEW: &str = "__Pyx_memviewslice";
/// The macro that stands for the keyword before the name of a scoped enum.
pub const SCOPED_ENUM: &str = "__PYX_ENUM_CLASS_DECL";
pub const TUPLE_PREFIX: &str = "__pyx_ctuple_";

/// What Cython's C has for a declared name.
#[derive(Clone, Debug)]
pub struct CName {
    /// The module that declares it.
    pub home: ScopeId,
    pub meaning: Meaning,
}

#[derive(Clone, Debug)]
pub enum Meaning {
    /// A typedef, a struct, a C++ class, an enum or a member of one, such as `struct __pyx_t_3lib_Point`.
    Text(String),
    /// A class, with the struct of its instances.
    Class(String),
    /// A fused type, with its members as written.
    Fused(Arc<[CType]>),
}

/// The name that Cython's C gives to something that the module of this name declares.
pub fn mangled(prefix: &str, module: &str, name: &str) -> String {
    let parts = module.split('.').map(|part| format!("{}{part}_", part.len()));
    format!("{prefix}{}{name}", parts.collect::<String>())
}

/// What comes before a name that belongs to this specialisation of a function.
pub fn specialisation_prefix(function: &Function) -> String {
    let choices: Vec<_> = function.specialisation.iter().map(|it| it.choice.to_string()).collect();
    if choices.is_empty() { String::new() } else { format!("__pyx_fuse_{}", choices.join("_")) }
}

/// Writes the declarations of one scope. A method gives `None` for a type that it cannot write.
#[derive(Clone, Copy)]
pub struct Speller<'a> {
    pub declarations: &'a Declarations,
    pub environment: Environment<'a>,
    /// Whether the length of an array keeps the names of enums' members, which a header may lack.
    pub names_lengths: bool,
}

impl<'a> Speller<'a> {
    /// The declaration of `entity` as this function of a module.
    pub fn function(
        self,
        function: &'a Function,
        written: &FunctionDef,
        entity: &str,
    ) -> Option<String> {
        let this = Self { environment: function.environment(), ..self };
        let mut further = Vec::new();
        if function.kind == FunctionKind::Cpdef {
            further.push(Some("int __pyx_skip_dispatch".into()));
        }
        if function.signature.optional > 0 {
            let module = &self.declarations[function.scope].name;
            let name = mangled("__pyx_opt_args_", module, &function.name);
            let prefix = specialisation_prefix(function);
            further.push(Some(format!("struct {prefix}{name} *__pyx_optional_args")));
        }
        let required = written.parameters.get(..function.signature.required())?;
        let parameter = |(written, ty): (&Parameter, &Type)| match written.c_type {
            // `@cython.locals` may have given it the type.
            None => this.named(std::slice::from_ref(&written.name), ty, ""),
            Some(_) => this.parameter(written),
        };
        let required = required.iter().zip(&function.signature.parameters).map(parameter);
        this.with_parameters(required.chain(further), &written.c.as_ref()?.signature, entity)
    }

    /// The declaration of `entity`, which may be empty, as having the type `written`.
    pub fn declare(self, written: &CType, entity: &str) -> Option<String> {
        let ty = generic_type(self.declarations, self.environment, written).ok()?;
        match (&written.kind, &ty) {
            (_, Type::View(_)) => Some(declarator(VIEW, entity)),
            (CTypeKind::Named(path), _)
                if let Some((name, outer)) = path.split_last()
                    && let Some(Symbol::Type(Type::Cpp(_))) =
                        self.declarations.lookup_path(self.environment.scope, outer) =>
            {
                let outer = CType { kind: CTypeKind::Named(outer.into()), span: written.span };
                Some(declarator(&self.nested(&outer, name)?, entity))
            }
            (CTypeKind::Named(path), _) => self.named(path, &ty, entity),
            (CTypeKind::Const(inner), _) => self.declare(inner, &format!("const {entity}")),
            (CTypeKind::Pointer(inner), _) => self.declare(inner, &format!("*{entity}")),
            (CTypeKind::Reference(inner), _) => self.declare(inner, &format!("&{entity}")),
            (CTypeKind::Indexed { base, args, .. }, Type::Cpp(_)) => {
                Some(declarator(&self.instance(base, args)?, entity))
            }
            (CTypeKind::Array { element, size: Some(size) }, Type::Cpp(_)) => {
                Some(declarator(&self.instance(element, std::slice::from_ref(size))?, entity))
            }
            (CTypeKind::Nested { outer, name }, _) => {
                Some(declarator(&self.nested(outer, name)?, entity))
            }
            (CTypeKind::Indexed { base, .. }, Type::Object { .. }) => self.declare(base, entity),
            (CTypeKind::Indexed { base, args, .. }, _) => self.array(base, args.first(), entity),
            (CTypeKind::Array { element, size }, _) => self.array(element, size.as_deref(), entity),
            (CTypeKind::Function { parameters, signature }, _) => self.with_parameters(
                parameters.iter().map(|it| self.parameter(it)),
                signature,
                entity,
            ),
            (CTypeKind::Tuple(items), _) => Some(declarator(&self.tuple(items)?, entity)),
            _ => None,
        }
    }

    /// An instance of a C++ template.
    fn instance(self, template: &CType, arguments: &[Expr]) -> Option<String> {
        let argument = |written| self.declare(&CType::from_expression(written)?, "");
        let arguments = arguments.iter().map(argument).collect::<Option<Vec<_>>>()?;
        Some(format!("{}<{}> ", self.declare(template, "")?, arguments.join(",")))
    }

    /// A type that a C++ class declares.
    fn nested(self, outer: &CType, name: &str) -> Option<String> {
        let declarations = self.declarations;
        let class = generic_type(declarations, self.environment, outer).ok()?.as_class()?.class;
        let own = match declarations[class].members.get(name) {
            Some(Member::Class(inner)) => &declarations[*inner].c_name,
            _ => name,
        };
        Some(format!("{}::{own}", self.declare(outer, "")?))
    }

    fn with_parameters(
        self,
        parameters: impl Iterator<Item = Option<String>>,
        signature: &CSignature,
        entity: &str,
    ) -> Option<String> {
        let mut list: Vec<_> = parameters.collect::<Option<_>>()?;
        list.extend(signature.variadic.then(|| "...".into()));
        let list = if list.is_empty() { "void".into() } else { list.join(", ") };
        let entity = format!("{}({list})", grouped(entity));
        match &signature.result {
            Some(result) => self.declare(result, &entity),
            None => Some(format!("PyObject *{entity}")),
        }
    }

    fn parameter(self, parameter: &Parameter) -> Option<String> {
        let Some(written) = &parameter.c_type else {
            // A prototype may give only the type, which then reads as a name.
            let named = CType::named(&parameter.name, parameter.span);
            return self.declare(&named, "").or_else(|| Some("PyObject *".into()));
        };
        match (&written.kind, generic_type(self.declarations, self.environment, written).ok()?) {
            (CTypeKind::Array { element, .. }, Type::Array(..) | Type::Pointer { .. })
            | (CTypeKind::Indexed { base: element, .. }, Type::Array(..)) => {
                self.declare(element, "*")
            }
            _ => self.declare(written, ""),
        }
    }

    fn array(self, element: &CType, length: Option<&Expr>, entity: &str) -> Option<String> {
        let length = length.map_or(Some(String::new()), |it| self.length(it))?;
        self.declare(element, &format!("{}[{length}]", grouped(entity)))
    }

    fn length(self, written: &Expr) -> Option<String> {
        let (declarations, scope) = (self.declarations, self.environment.scope);
        let is_member = |it: &Expr| {
            let symbol = it.as_path().and_then(|path| declarations.lookup_path(scope, &path));
            matches!(symbol, Some(Symbol::Constant(_, Some(_))))
        };
        let mut has_member = false;
        written.walk(&mut |inner| has_member |= is_member(inner));
        match (&written.kind, written.as_path()) {
            _ if !has_member || !self.names_lengths => {
                let value = evaluate_constant(declarations, self.environment, written).ok();
                value.as_ref().and_then(Value::as_integer).map(|it| it.to_string())
            }
            (_, Some(path)) => match self.name_in_c(&path) {
                Some(CName { meaning: Meaning::Text(text), .. }) => Some(text.clone()),
                _ => path.last().map(|name| (*name).into()),
            },
            (ExprKind::BinOp { left, op, right }, _) => {
                Some(format!("({} {} {})", self.length(left)?, op.symbol(), self.length(right)?))
            }
            _ => None,
        }
    }

    fn name_in_c(self, path: &[impl AsRef<str>]) -> Option<&'a CName> {
        let (name, modules) = path.split_last()?;
        let scope = match self.declarations.lookup_path(self.environment.scope, modules) {
            Some(Symbol::Module(scope)) => scope,
            _ => self.environment.scope,
        };
        self.declarations[scope].names_in_cython_c.get(name.as_ref())
    }

    fn in_scope(self, scope: ScopeId) -> Self {
        Self { environment: scope.into(), ..self }
    }

    fn named(self, path: &[String], ty: &Type, entity: &str) -> Option<String> {
        let base = match (self.name_in_c(path).map(|it| &it.meaning), ty) {
            // Cython sees through a typedef of a complex type.
            (_, Type::Complex(part)) => {
                format!("__pyx_t_{}_complex", part.name().replace(' ', "_"))
            }
            _ if let Some((scope, member)) = self.chosen_member(path) => {
                return self.in_scope(scope).declare(member, entity);
            }
            (Some(Meaning::Text(text)), _) => text.clone(),
            (Some(Meaning::Class(record)), _) => return Some(format!("{record} *{entity}")),
            (_, Type::Object { class: ObjectClass::Class(id), .. }) => {
                return Some(format!("{} *{entity}", self.declarations[*id].c_name.as_ref()?));
            }
            (_, &Type::TYPE) => return Some(format!("PyTypeObject *{entity}")),
            (_, Type::Object { .. }) => return Some(format!("PyObject *{entity}")),
            (_, Type::Struct(id)) => self.declarations[*id].c_name.clone()?,
            _ if let name @ ("Py_UNICODE" | "Py_hash_t" | "ptrdiff_t") = &**path.last()? => {
                name.into()
            }
            (_, Type::Int(Integer::Bint)) => "int".into(),
            (_, Type::Void | Type::Int(_) | Type::Float(_)) => {
                self.declarations.type_name(ty).replace("long long", "PY_LONG_LONG")
            }
            _ => return None,
        };
        Some(declarator(&base, entity))
    }

    /// What a fused type of the user's stands for, and the scope in which that is written.
    fn chosen_member(self, path: &[String]) -> Option<(ScopeId, &'a CType)> {
        let Some(Symbol::Type(Type::Fused(id))) =
            self.declarations.lookup_path(self.environment.scope, path)
        else {
            return None;
        };
        let bound = self.environment.specialisation.iter().find(|it| it.fused == id)?;
        let members = self.members(path)?;
        let is_complete = members.len() == self.declarations[id].members.len();
        members.get(bound.choice).copied().flatten().filter(|_| is_complete)
    }

    /// The members of a fused type, with those of any fused member in its place. The types of the
    /// `cython` module have none that are written.
    fn members(self, path: &[String]) -> Option<Vec<Option<(ScopeId, &'a CType)>>> {
        let Some(Symbol::Type(Type::Fused(id))) =
            self.declarations.lookup_path(self.environment.scope, path)
        else {
            return None;
        };
        let Some(CName { home, meaning: Meaning::Fused(written) }) = self.name_in_c(path) else {
            return Some(vec![None; self.declarations[id].members.len()]);
        };
        let flattened = |member: &'a CType| match &member.kind {
            CTypeKind::Named(path) if let Some(inner) = self.in_scope(*home).members(path) => inner,
            _ => vec![Some((*home, member))],
        };
        Some(written.iter().flat_map(flattened).collect())
    }

    /// The name of the struct for a C tuple.
    fn tuple(self, items: &[CType]) -> Option<String> {
        let identifier = |item: &CType| {
            let home = match &item.kind {
                CTypeKind::Named(path) => match self.chosen_member(path) {
                    Some((scope, CType { kind: CTypeKind::Named(path), .. })) => {
                        self.in_scope(scope).name_in_c(path)
                    }
                    _ => self.name_in_c(path),
                },
                _ => None,
            };
            let text = self.declare(item, "")?;
            let home = home.filter(|it| matches!(it.meaning, Meaning::Text(_)));
            Some(as_identifier(&match home {
                Some(it) => mangled("", &self.declarations[it.home].name, &text),
                None => text,
            }))
        };
        let name = items.iter().map(identifier).collect::<Option<Vec<_>>>()?.join("__and_");
        (name.len() <= LONGEST_TUPLE_NAME).then(|| format!("{TUPLE_PREFIX}{name}"))
    }
}

fn declarator(base: &str, entity: &str) -> String {
    if entity.is_empty() { base.into() } else { format!("{base} {entity}") }
}

/// A pointer needs parentheses before the brackets of an array or a function.
fn grouped(entity: &str) -> String {
    if entity.starts_with('*') { format!("({entity})") } else { entity.into() }
}

/// A C type with words for its punctuation. One of those takes the place of the spaces around it.
fn as_identifier(text: &str) -> String {
    const WORDS: [(&str, &str); 4] =
        [("__", "__dunder"), ("const ", "__const_"), ("*", "__ptr"), (" ", "__space_")];
    let (text, mut identifier) = (text.replace(" *", "*"), String::new());
    let mut rest = &*text;
    while let Some(letter) = rest.chars().next() {
        let found = [rest.strip_prefix(' ').unwrap_or(rest), rest].into_iter().find_map(|start| {
            WORDS.iter().find_map(|(sign, word)| Some((word, start.strip_prefix(sign)?)))
        });
        rest = match found {
            Some((word, after)) => {
                identifier.push_str(word);
                after.strip_prefix(' ').unwrap_or(after)
            }
            None => {
                identifier.push(letter);
                &rest[letter.len_utf8()..]
            }
        };
    }
    identifier
}
