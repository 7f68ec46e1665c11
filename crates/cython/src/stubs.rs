//! Writes a module's `.pyi` file: what Python sees of it, with the types that C's become.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hotloop_syntax::ast::{
    CEnum, CType, ClassDef, Constant, Expr, ExprKind, FunctionDef, Operator, ParameterKind, Stmt,
    StmtKind, Visibility,
};
use hotloop_syntax::visit::walk_statements;

use crate::model::builtins::Builtin;
use crate::model::lookup::generic_type;
use crate::model::symbols::{Construct, Declarations, ScopeId, Symbol};
use crate::model::types::{Contents, Integer, ObjectClass, Type};

const HEADER: &str = "# Written by hotloop from the module's source.\n\
                      # mypy: disable-error-code=\"misc, override\"\n";
const ANY: &str = "Any";

/// The packages that an annotation may name. A type checker may not know any other.
const TYPED_PACKAGES: [&str; 8] =
    ["collections", "datetime", "decimal", "enum", "fractions", "numpy", "pathlib", "typing"];

/// Special methods that Python does not see.
const HIDDEN_METHODS: [&str; 4] =
    ["__dealloc__", "__getbuffer__", "__releasebuffer__", "__richcmp__"];

pub fn write(declarations: &Declarations, module: &[Stmt]) -> String {
    let mut types = TypeNames::new(declarations, module);
    // The first round finds the names that hide a builtin.
    Block::new(&mut types, None).write(module);
    let body = Block::new(&mut types, None).write(module);
    format!("{HEADER}{}\n{body}", String::from_iter(types.imports))
}

/// Spells types, and gathers the imports that they need.
struct TypeNames<'a> {
    declarations: &'a Declarations,
    /// The module's names that an annotation may use, each with its import statement, if any.
    known: BTreeMap<String, String>,
    imports: BTreeSet<String>,
    /// All that the module and its classes define.
    defined: HashSet<String>,
}

impl<'a> TypeNames<'a> {
    fn new(declarations: &'a Declarations, module: &[Stmt]) -> Self {
        let is_typed =
            |path: &str| path.split('.').next().is_some_and(|it| TYPED_PACKAGES.contains(&it));
        let mut known = BTreeMap::new();
        for statement in module {
            let (start, aliases) = match &statement.kind {
                StmtKind::Import(aliases) => (None, aliases),
                StmtKind::ImportFrom { module: Some(from), names, level: 0 } => (Some(from), names),
                StmtKind::ClassDef(class) => {
                    known.insert(class.name.clone(), String::new());
                    continue;
                }
                _ => continue,
            };
            for alias in aliases.iter().filter(|it| is_typed(start.unwrap_or(&it.name))) {
                let from = start.map_or(String::new(), |from| format!("from {from} "));
                let renamed = alias.asname.as_ref().map_or(String::new(), |it| format!(" as {it}"));
                let bound = alias.asname.as_deref().or(alias.name.split('.').next());
                known.insert(
                    bound.unwrap_or_default().into(),
                    format!("{from}import {}{renamed}\n", alias.name),
                );
            }
        }
        let imports = ["from typing import Any\n".into()].into();
        Self { declarations, known, imports, defined: HashSet::new() }
    }

    fn builtin(&mut self, name: &str) -> String {
        if !self.defined.contains(name) {
            return name.into();
        }
        self.imports.insert("import builtins\n".into());
        format!("builtins.{name}")
    }

    fn imported(&mut self, module: &str, name: &str) -> String {
        self.imports.insert(format!("from {module} import {name}\n"));
        name.into()
    }

    /// The C type if there is one, or else the annotation.
    fn of(
        &mut self,
        written: Option<&CType>,
        annotation: Option<&Expr>,
        is_result: bool,
    ) -> String {
        let ty =
            written.and_then(|it| generic_type(self.declarations, ScopeId::MAIN.into(), it).ok());
        let hint = annotation.and_then(|it| self.annotation(it));
        match (ty, hint) {
            (None | Some(Type::Object { .. }), Some(hint)) => hint,
            (Some(ty), _) => self.name(&ty, is_result),
            (None, None) => ANY.into(),
        }
    }

    fn name(&mut self, ty: &Type, is_result: bool) -> String {
        let declarations = self.declarations;
        match ty {
            Type::Void => "None".into(),
            Type::Int(Integer::Ucs4) => self.builtin("str"),
            Type::Int(integer) if integer.is_truth() => self.builtin("bool"),
            Type::Enum(id, _)
                if is_result
                    && declarations[*id].is_visible
                    && declarations[*id].scope == ScopeId::MAIN =>
            {
                declarations[*id].name.clone()
            }
            Type::Int(_) | Type::Enum(..) => self.builtin("int"),
            Type::Int128 { .. } => self.builtin("int"),
            Type::Float(_) => self.builtin("float"),
            Type::Complex(_) => self.builtin("complex"),
            _ if ty.is_string() => self.builtin("bytes"),
            Type::Array(element, _) => {
                format!("{}[{}]", self.builtin("list"), self.name(element, is_result))
            }
            Type::Tuple(items) => {
                let items = Vec::from_iter(items.iter().map(|item| self.name(item, is_result)));
                format!("{}[{}]", self.builtin("tuple"), items.join(", "))
            }
            Type::Struct(_) => format!("{}[{}, Any]", self.builtin("dict"), self.builtin("str")),
            // Before Python 3.12, NumPy's stubs do not say that an array is a buffer.
            Type::View(_) if !is_result => {
                let buffer = self.imported("typing_extensions", "Buffer");
                format!("{buffer} | {}[Any]", self.imported("numpy.typing", "NDArray"))
            }
            Type::Fused(id) if !is_result => {
                let members = declarations[*id].members.iter().filter(|it| it.1 != Type::Void);
                let names = BTreeSet::from_iter(members.map(|it| self.name(&it.1, false)));
                Vec::from_iter(names).join(" | ")
            }
            Type::Object { class: ObjectClass::Class(id), .. } => match &declarations[*id] {
                class
                    if class.extern_module.as_deref() == Some("numpy")
                        && class.name == "ndarray" =>
                {
                    self.imported("numpy.typing", "NDArray") + "[Any]"
                }
                class if class.scope == ScopeId::MAIN && class.extern_module.is_none() => {
                    class.name.clone()
                }
                _ => ANY.into(),
            },
            Type::Object { class: ObjectClass::Builtin(class), contents, .. } => {
                let item = match contents.as_deref() {
                    Some(Contents::Uniform(item)) => self.name(item, is_result),
                    _ => ANY.into(),
                };
                let name = self.builtin(class.name());
                match class.name() {
                    "list" | "set" | "frozenset" => format!("{name}[{item}]"),
                    "tuple" => format!("{name}[{item}, ...]"),
                    "dict" => format!("{name}[Any, Any]"),
                    _ => name,
                }
            }
            _ => ANY.into(),
        }
    }

    /// An annotation or a base as it is written, if a type checker will know all its names.
    fn annotation(&mut self, written: &Expr) -> Option<String> {
        let mut list = |items: &[Expr]| {
            Some(items.iter().map(|it| self.annotation(it)).collect::<Option<Vec<_>>>()?.join(", "))
        };
        Some(match &written.kind {
            ExprKind::Constant(Constant::None) => "None".into(),
            ExprKind::Constant(Constant::Ellipsis) => "...".into(),
            ExprKind::Tuple(items) if !items.is_empty() => list(items)?,
            ExprKind::List(items) => format!("[{}]", list(items)?),
            ExprKind::Attribute { value, attr } => format!("{}.{attr}", self.annotation(value)?),
            ExprKind::Subscript { value, slice } => {
                format!("{}[{}]", self.annotation(value)?, self.annotation(slice)?)
            }
            ExprKind::BinOp { left, op: Operator::BitOr, right } => {
                format!("{} | {}", self.annotation(left)?, self.annotation(right)?)
            }
            ExprKind::Name(name) if let Some(import) = self.known.get(name) => {
                self.imports.insert(import.clone());
                name.clone()
            }
            ExprKind::Name(name) if name == "object" || Builtin::named(name).is_some() => {
                self.builtin(name)
            }
            _ => return None,
        })
    }
}

/// The top level of the module, or the body of a class.
struct Block<'a, 'b> {
    types: &'a mut TypeNames<'b>,
    class: Option<&'a ClassDef>,
    /// A stub may define each only once.
    names: HashSet<String>,
    text: String,
}

impl<'a, 'b> Block<'a, 'b> {
    fn new(types: &'a mut TypeNames<'b>, class: Option<&'a ClassDef>) -> Self {
        Self { types, class, names: HashSet::new(), text: String::new() }
    }

    fn write(mut self, body: &[Stmt]) -> String {
        self.statements(body, body);
        self.text
    }

    fn statements(&mut self, block: &[Stmt], body: &[Stmt]) {
        for statement in block {
            if let StmtKind::Property { name, .. } = &statement.kind {
                self.variable(name, ANY);
            } else {
                self.statement(statement, body);
                statement.blocks(|inner| self.statements(inner, body));
            }
        }
    }

    fn is_new(&mut self, name: &str) -> bool {
        self.types.defined.insert(name.into());
        !name.starts_with("__hotloop") && self.names.insert(name.into())
    }

    fn variable(&mut self, name: &str, ty: &str) {
        let is_special = name.starts_with("__") && name.ends_with("__");
        if !is_special && self.is_new(name) {
            self.text += &format!("{name}: {ty}\n");
        }
    }

    fn statement(&mut self, statement: &Stmt, siblings: &[Stmt]) {
        let declarations = self.types.declarations;
        let is_c_variable = |name: &str| {
            self.class.is_none()
                && matches!(declarations.lookup(ScopeId::MAIN, name), Some(Symbol::Variable(_)))
        };
        match &statement.kind {
            StmtKind::FunctionDef(function) => self.function(function, siblings),
            StmtKind::ClassDef(class) if !class.body.is_empty() => self.class(class),
            StmtKind::CEnum(written) if written.overridable => self.enumeration(written),
            StmtKind::Assign { targets, value } => {
                let ty = match &value.kind {
                    ExprKind::Constant(Constant::Bool(_)) => "bool",
                    ExprKind::Constant(Constant::Int(_)) => "int",
                    ExprKind::Constant(Constant::Float(_)) => "float",
                    ExprKind::Constant(Constant::Str(_)) => "str",
                    _ => ANY,
                };
                let ty = &self.types.builtin(ty);
                let names = targets.iter().flat_map(Expr::as_elements).filter_map(Expr::as_name);
                for name in Vec::from_iter(names.filter(|name| !is_c_variable(name))) {
                    self.variable(name, ty);
                }
            }
            StmtKind::AnnAssign { target, annotation, .. }
                if let Some(name) = target.as_name().filter(|name| !is_c_variable(name)) =>
            {
                let ty = self.types.of(None, Some(annotation), true);
                self.variable(name, &ty);
            }
            _ => {}
        }
    }

    fn enumeration(&mut self, written: &CEnum) {
        let name = written.name.as_deref().unwrap_or("int");
        if written.name.is_some() && self.is_new(name) {
            let members = written.items.iter().map(|item| format!("    {} = ...\n", item.name));
            let base = self.types.imported("enum", "IntFlag");
            self.text += &format!("\nclass {name}({base}):\n{}\n", String::from_iter(members));
        }
        written.items.iter().for_each(|item| self.variable(&item.name, name));
    }

    fn class(&mut self, class: &ClassDef) {
        if class.c.as_ref().is_some_and(|c| c.module.is_some()) || !self.is_new(&class.name) {
            return;
        }
        let bases =
            class.bases.iter().map(|base| self.types.annotation(base).unwrap_or(ANY.into()));
        let mut bases = Vec::from_iter(bases);
        bases.dedup();
        let declarations = self.types.declarations;
        let mut inner = Block::new(self.types, Some(class));
        if let Some(Construct::Class(id)) = declarations.constructs.get(&class.span) {
            for field in &declarations[*id].fields {
                let (name, ty) = (&field.name, inner.types.name(&field.ty, true));
                match field.visibility {
                    Visibility::Public => inner.variable(name, &ty),
                    Visibility::Readonly if inner.is_new(name) => {
                        inner.text += &format!("@property\ndef {name}(self) -> {ty}: ...\n");
                    }
                    _ => {}
                }
            }
        }
        let body = inner.write(&class.body);
        let lines = body.lines().filter(|it| !it.is_empty()).map(|line| format!("    {line}\n"));
        let body = if body.is_empty() { "    ...\n".into() } else { String::from_iter(lines) };
        let bases =
            if bases.is_empty() { String::new() } else { format!("({})", bases.join(", ")) };
        self.text += &format!("\nclass {}{bases}:\n{body}\n", class.name);
    }

    fn function(&mut self, function: &FunctionDef, siblings: &[Stmt]) {
        let is_init =
            |it: &Stmt| matches!(&it.kind, StmtKind::FunctionDef(it) if it.name == "__init__");
        let name = match &*function.name {
            _ if function.c.as_ref().is_some_and(|c| !c.overridable) => return,
            "__cinit__" if !siblings.iter().any(is_init) => "__init__",
            name if name == "__cinit__" || HIDDEN_METHODS.contains(&name) => return,
            name => name,
        };
        // Only a run can tell which of several definitions holds.
        let mut count = 0;
        walk_statements(siblings, &mut |it| {
            count += usize::from(matches!(&it.kind, StmtKind::FunctionDef(it)
                if it.name == name && it.decorator_list.is_empty() && !it.body.is_empty()));
        });
        if count > 1 {
            return self.variable(name, ANY);
        }
        let decorators = function.decorator_list.iter().filter_map(Expr::as_path).filter(|path| {
            matches!(
                path[..],
                ["property" | "staticmethod" | "classmethod"] | [_, "setter" | "deleter"]
            )
        });
        let decorators = Vec::from_iter(decorators);
        if !decorators.iter().any(|path| path.len() == 2) && !self.is_new(name) {
            return;
        }
        let has_receiver = self.class.is_some() && !function.has_decorator("staticmethod");
        let parameters = self.parameters(function, has_receiver).join(", ");
        let written = function.c.as_ref().and_then(|c| c.signature.result.as_ref());
        let result = match name {
            "__init__" => "None".into(),
            _ => self.types.of(
                written.or(function.result_type.as_ref()),
                function.returns.as_ref(),
                true,
            ),
        };
        self.text.extend(decorators.iter().map(|path| format!("@{}\n", path.join("."))));
        let keyword = if function.is_async && !function.yields() { "async def" } else { "def" };
        self.text += &format!("{keyword} {name}({parameters}) -> {result}: ...\n");
    }

    fn parameters(&mut self, function: &FunctionDef, has_receiver: bool) -> Vec<String> {
        use ParameterKind::*;
        let (mut written, mut before) = (Vec::new(), PositionalOrKeyword);
        for (position, parameter) in function.parameters.iter().enumerate() {
            let kind = parameter.kind;
            written.extend((before == PositionalOnly && kind != before).then(|| "/".into()));
            let needs_star = kind == KeywordOnly && !matches!(before, KeywordOnly | VarPositional);
            written.extend(needs_star.then(|| "*".into()));
            before = kind;
            let mut text = match kind {
                VarPositional => format!("*{}", parameter.name),
                VarKeyword => format!("**{}", parameter.name),
                _ => parameter.name.clone(),
            };
            if !(has_receiver && position == 0 && kind != VarPositional) {
                let ty =
                    self.types.of(parameter.c_type.as_ref(), parameter.annotation.as_ref(), false);
                let default = parameter.default.as_ref().map(|it| &it.kind);
                let takes_none = matches!(default, Some(ExprKind::Constant(Constant::None)));
                let none =
                    if takes_none && ty != ANY && !ty.ends_with("None") { " | None" } else { "" };
                text += &format!(": {ty}{none}{}", default.map_or("", |_| " = ..."));
            }
            written.push(text);
        }
        written.extend((before == PositionalOnly).then(|| "/".into()));
        written
    }
}
