//! Dataclasses that are extension classes. Such a class cannot be changed once it exists, so its
//! methods are written into its body, and Python's own module only describes the fields.

use std::collections::HashMap;
use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};

use super::annotations::{Annotations, qualified};
use super::{Result, is_true};
use crate::model::query::{call_parts, keyword};
use crate::pure::spelling;
use hotloop_syntax::ast::*;
use hotloop_syntax::scoping::bound_names;

/// A field may be called `self`.
const SELF: &str = "__dataclass_self__";

/// Whether this is the standard library's decorator, with or without options.
pub(super) fn is_decorator(decorator: &Expr) -> bool {
    let (named, ..) = call_parts(decorator);
    matches!(named.as_path().as_deref(), Some(["dataclass"] | ["dataclasses", "dataclass"]))
}

/// The keyword arguments of `dataclass(...)` or `field(...)`.
#[derive(Clone)]
struct Options(Vec<Keyword>);

impl Options {
    /// Of a field that is assigned `value`.
    fn of_field(value: Option<Expr>) -> Self {
        Self(match value {
            Some(Expr { kind: ExprKind::Call { func, keywords, .. }, .. })
                if is_named(&func, "field") =>
            {
                keywords
            }
            Some(value) => vec![Keyword { arg: Some("default".into()), span: value.span, value }],
            None => Vec::new(),
        })
    }

    fn get(&self, name: &str) -> Option<&Expr> {
        keyword(&self.0, name)
    }

    fn flag(&self, name: &str, default: bool) -> bool {
        self.get(name).filter(|it| !it.is_none()).map_or(default, is_true)
    }
}

#[derive(Clone)]
struct Field {
    name: String,
    c_type: CType,
    /// The text of its annotation, or else of its type.
    annotation: String,
    /// It is a `cdef` attribute that Python cannot see.
    is_private: bool,
    options: Options,
    /// An `InitVar` is only handed to `__post_init__`, which may set its attribute.
    is_stored: bool,
    /// Python can see neither its value nor its default.
    is_opaque: bool,
    /// Unless its own options say otherwise.
    is_keyword_only: bool,
}

/// The fields of each dataclass so far, for the classes that derive from it.
#[derive(Default)]
pub(super) struct Dataclasses(HashMap<String, Vec<Field>>);

impl Dataclasses {
    /// A class that is no dataclass passes on the fields of its base.
    pub fn inherit(&mut self, class: &ClassDef) {
        if let Some(fields) = class.bases.first().and_then(|base| self.0.get(base.as_name()?)) {
            self.0.insert(class.name.clone(), fields.clone());
        }
    }

    pub fn expand(
        &mut self,
        annotations: &Annotations,
        class: &mut ClassDef,
        decorator: &Expr,
    ) -> Result<()> {
        let span = decorator.span;
        let options = Options(call_parts(decorator).2.to_vec());
        let is_frozen = options.flag("frozen", false);
        let base = class.bases.first().and_then(|base| self.0.get(base.as_name()?));
        let mut fields = base.cloned().unwrap_or_default();
        take_fields(annotations, &mut class.body, &options, &mut fields);
        self.0.insert(class.name.clone(), fields.clone());
        let mut defined = Vec::new();
        bound_names(&class.body, &mut |name| defined.push(name.to_owned()));
        let defines = |name: &str| defined.iter().any(|it| it == name);

        let writer = Writer { class: &class.name, fields: &fields, span };
        let mut methods = Vec::new();
        if options.flag("init", true) {
            methods.push(writer.init(defines("__post_init__"))?);
        }
        if options.flag("repr", true) {
            methods.push(writer.repr());
        }
        let has_equality = options.flag("eq", true);
        let orders = [("lt", CmpOp::Lt), ("le", CmpOp::LtE), ("gt", CmpOp::Gt), ("ge", CmpOp::GtE)];
        let orders = orders.into_iter().filter(|_| options.flag("order", false));
        let comparisons = orders.chain(has_equality.then_some(("eq", CmpOp::Eq)));
        methods.extend(comparisons.map(|(name, op)| writer.comparison(name, op)));
        if options.flag("unsafe_hash", false) || (has_equality && is_frozen) {
            let hash = Expr::name("hash", span).call([writer.values(SELF, "hash")]);
            methods.push(writer.method("__hash__", [], vec![hash.into_return()]));
        }
        methods.retain(|method| !defines(&method.name));
        let description = writer.description(options, defines("__match_args__"));
        // Definitions are told apart by their spans, so each ends at another letter of `dataclass`.
        class.body.extend(methods.into_iter().zip(0..).map(|(method, number)| {
            let span = Span { end: span.start + number, ..span };
            Stmt::new(StmtKind::FunctionDef(Arc::new(FunctionDef { span, ..method })), span)
        }));
        class.body.extend(description);
        Ok(())
    }
}

/// Adds to `fields` those of `body`, whose annotated names become visible attributes.
fn take_fields(
    annotations: &Annotations,
    body: &mut [Stmt],
    options: &Options,
    fields: &mut Vec<Field>,
) {
    let is_frozen = options.flag("frozen", false);
    let visibility = if is_frozen { Visibility::Readonly } else { Visibility::Public };
    let mut is_keyword_only = options.flag("kw_only", false);
    let add = |fields: &mut Vec<Field>, field: Field| match fields
        .iter_mut()
        .find(|it| it.name == field.name)
    {
        Some(inherited) => {
            *inherited = field;
            true
        }
        None => {
            fields.push(field);
            false
        }
    };
    for Stmt { kind, span, .. } in body {
        match kind {
            StmtKind::AnnAssign { annotation, .. } if is_named(annotation, "KW_ONLY") => {
                (is_keyword_only, *kind) = (true, StmtKind::Pass);
            }
            StmtKind::AnnAssign { target, annotation, value, simple: true } => {
                let (annotation, is_stored) = match &annotation.kind {
                    ExprKind::Subscript { value, slice } if is_named(value, "InitVar") => {
                        (&**slice, false)
                    }
                    _ => (&*annotation, !is_named(annotation, "InitVar")),
                };
                let (Some(name), Some(c_type)) =
                    (target.as_name(), annotations.field_type(annotation))
                else {
                    continue;
                };
                let is_opaque = is_opaque(annotations, &c_type);
                let visibility = if is_opaque { Visibility::Private } else { visibility };
                let variable =
                    CVariable { visibility, ..CVariable::new(name, c_type.clone(), *span) };
                let (name, options) = (name.to_owned(), Options::of_field(value.take()));
                let annotation = spelling::expression(annotations.types.sources, annotation);
                let is_inherited = add(
                    fields,
                    Field {
                        name,
                        c_type,
                        annotation,
                        is_private: false,
                        options,
                        is_stored,
                        is_opaque,
                        is_keyword_only,
                    },
                );
                *kind = match is_inherited {
                    false => StmtKind::CVariables(vec![variable]),
                    true => StmtKind::Pass,
                };
            }
            StmtKind::CVariables(variables) => {
                variables.retain(|it| qualified(&it.c_type, "ClassVar").is_none());
                for CVariable { name, c_type, value, visibility, .. } in variables {
                    let passed = qualified(c_type, "InitVar");
                    let is_stored = passed.is_none();
                    *c_type = passed.unwrap_or_else(|| c_type.clone());
                    let is_opaque = is_opaque(annotations, c_type);
                    let (name, c_type, options) =
                        (name.clone(), c_type.clone(), Options::of_field(value.take()));
                    add(
                        fields,
                        Field {
                            name,
                            annotation: spelling::text(annotations.types.sources, c_type.span),
                            c_type,
                            is_private: *visibility == Visibility::Private,
                            options,
                            is_stored,
                            is_opaque,
                            is_keyword_only,
                        },
                    );
                }
            }
            // The default of a `cdef` attribute is on a line of its own.
            StmtKind::Assign { targets, value } => {
                if let Some(field) =
                    fields.iter_mut().find(|it| targets[0].as_name() == Some(&it.name))
                {
                    (field.options, *kind) =
                        (Options::of_field(Some(value.take())), StmtKind::Pass);
                }
            }
            _ => {}
        }
    }
}

/// Whether the type is a pointer that is no string.
fn is_opaque(annotations: &Annotations, c_type: &CType) -> bool {
    let plain = |ty| &annotations.types.names.without_typedef(ty).kind;
    let CTypeKind::Pointer(target) = plain(c_type) else { return false };
    let target = if let CTypeKind::Const(inner) = plain(target) { inner } else { target };
    !matches!(plain(target), CTypeKind::Named(path) if path.last().is_some_and(|it| it.ends_with("char")))
}

fn is_named(expression: &Expr, last: &str) -> bool {
    expression.as_path().is_some_and(|path| path.ends_with(&[last]))
}

struct Writer<'a> {
    class: &'a str,
    fields: &'a [Field],
    span: Span,
}

impl Writer<'_> {
    fn name(&self, name: &str) -> Expr {
        Expr::name(name, self.span)
    }

    fn expr(&self, kind: ExprKind) -> Expr {
        Expr::new(kind, self.span)
    }

    fn compare(&self, left: Expr, op: CmpOp, right: Expr) -> Expr {
        self.expr(ExprKind::Compare { left: left.into(), ops: vec![op], comparators: vec![right] })
    }

    fn module(&self) -> Expr {
        self.name("__import__").call([Expr::string("dataclasses", self.span)])
    }

    fn with(&self, option: &str) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |Field { is_stored, options, .. }| {
            *is_stored && options.flag(option, option != "hash" || options.flag("compare", true))
        })
    }

    fn method(
        &self,
        name: &str,
        rest: impl IntoIterator<Item = Parameter>,
        body: Vec<Stmt>,
    ) -> FunctionDef {
        let parameters = [Parameter::new(SELF, None, self.span)].into_iter().chain(rest);
        FunctionDef::new(name, parameters.collect(), body, self.span)
    }

    fn init(&self, has_post_init: bool) -> Result<FunctionDef> {
        let mut handed_on = Vec::new();
        let (mut parameters, mut body) = (Vec::new(), Vec::new());
        for Field { name, c_type, options, is_stored, is_keyword_only, .. } in self.fields {
            let made = options.get("default_factory").map(|factory| factory.clone().call([]));
            let mut value = made.clone().or(options.get("default").cloned());
            // All instances share the one default that the class has evaluated.
            if let Some(default) =
                value.as_mut().filter(|_| made.is_none() && !options.flag("init", true))
                && !matches!(default.kind, ExprKind::Constant(_))
            {
                let fields = self.name(SELF).attribute("__dataclass_fields__");
                *default = fields.subscript(Expr::string(name, self.span)).attribute("default");
            }
            if options.flag("init", true) {
                let mut parameter = Parameter::new(name, Some(c_type.clone()), self.span);
                parameter.default = value.replace(self.name(name));
                if let Some(made) = made {
                    let missing = self.module().attribute("MISSING");
                    (parameter.c_type, parameter.default) = (None, Some(missing.clone()));
                    let test = Box::new(self.compare(self.name(name), CmpOp::Is, missing));
                    let (body, orelse) = (Box::new(made), Box::new(self.name(name)));
                    value = Some(self.expr(ExprKind::IfExp { test, body, orelse }));
                }
                if options.flag("kw_only", *is_keyword_only) {
                    parameter.kind = ParameterKind::KeywordOnly;
                }
                parameters.push(parameter);
            }
            if *is_stored {
                body.extend(value.map(|value| self.name(SELF).attribute(name).assign(value)));
            } else {
                handed_on.extend(value);
            }
        }
        parameters.sort_by_key(|parameter| parameter.kind == ParameterKind::KeywordOnly);
        let positional = parameters.iter().filter(|it| it.kind != ParameterKind::KeywordOnly);
        if let Some(late) =
            positional.skip_while(|it| it.default.is_none()).find(|it| it.default.is_none())
        {
            let message =
                format!("the field `{}` needs a default, as one before it has one", late.name);
            return Err(Diagnostic::new(message, self.span));
        }
        body.push(match has_post_init {
            true => self.name(SELF).attribute("__post_init__").call(handed_on).into_statement(),
            false => Stmt::new(StmtKind::Pass, self.span),
        });
        Ok(self.method("__init__", parameters, body))
    }

    fn repr(&self) -> FunctionDef {
        let shown: Vec<_> = self.with("repr").map(|field| format!("{}=%r", field.name)).collect();
        let class = self.name("type").call([self.name(SELF)]).attribute("__qualname__");
        let values = self.with("repr").map(|field| self.name(SELF).attribute(&field.name));
        let values = self.expr(ExprKind::Tuple([class].into_iter().chain(values).collect()));
        let text = Expr::string(format!("%s({})", shown.join(", ")), self.span);
        let method =
            self.method("__repr__", [], vec![text.binary(Operator::Mod, values).into_return()]);
        let reprlib = self.name("__import__").call([Expr::string("reprlib", self.span)]);
        FunctionDef { decorator_list: vec![reprlib.attribute("recursive_repr").call([])], ..method }
    }

    /// The tuple of the fields of `owner` that have this option.
    fn values(&self, owner: &str, option: &str) -> Expr {
        let target = Box::new(CType::named(self.class, self.span));
        let operand = Box::new(self.name(owner));
        let owner = self.expr(ExprKind::Cast { target, operand, checked: false });
        let values = self.with(option).map(|field| match owner.clone().attribute(&field.name) {
            pointer if field.is_opaque => {
                let target = Box::new(CType::named("size_t", self.span));
                self.expr(ExprKind::Cast { target, operand: pointer.into(), checked: false })
            }
            value => value,
        });
        self.name("tuple").call([self.expr(ExprKind::List(values.collect()))])
    }

    fn comparison(&self, name: &str, op: CmpOp) -> FunctionDef {
        let class_of = |owner| self.name("type").call([self.name(owner)]);
        let [own, others] = [SELF, "other"].map(|owner| self.values(owner, "compare"));
        let result = ExprKind::IfExp {
            test: Box::new(self.compare(class_of("other"), CmpOp::Is, class_of(SELF))),
            body: Box::new(self.compare(own, op, others)),
            orelse: Box::new(self.name("NotImplemented")),
        };
        let other = Parameter::new("other", None, self.span);
        self.method(&format!("__{name}__"), [other], vec![self.expr(result).into_return()])
    }

    /// Assigns what `dataclasses.fields` and `match` read, from a Python dataclass made alike.
    fn description(&self, options: Options, has_match_args: bool) -> Vec<Stmt> {
        let call = |function, args, keywords| {
            let func = Box::new(self.module().attribute(function));
            self.expr(ExprKind::Call { func, args, keywords })
        };
        let fields = self.fields.iter().map(|field| {
            let mut keywords = field.options.0.clone();
            keywords.retain(|it| {
                !field.is_opaque
                    || !matches!(it.arg.as_deref(), Some("default" | "default_factory"))
            });
            if field.is_keyword_only && field.options.get("kw_only").is_none() {
                let value = Expr::constant(Constant::Bool(true), self.span);
                keywords.push(Keyword { arg: Some("kw_only".into()), value, span: self.span });
            }
            let described = call("field", Vec::new(), keywords);
            let kind = match field.is_stored {
                true => Expr::string(&field.annotation, self.span),
                false => self.module().attribute("InitVar"),
            };
            let name = Expr::string(&field.name, self.span);
            self.expr(ExprKind::Tuple(vec![name, kind, described]))
        });
        let args =
            vec![Expr::string(self.class, self.span), self.expr(ExprKind::List(fields.collect()))];
        let twin = self.name("__twin__");
        let matches =
            (options.flag("match_args", true) && !has_match_args).then_some("__match_args__");
        let copied = ["__dataclass_fields__", "__dataclass_params__"].into_iter().chain(matches);
        let copies = copied.map(|name| self.name(name).assign(twin.clone().attribute(name)));
        let make = twin.clone().assign(call("make_dataclass", args, options.0));
        // `__init__` reads the default of a field that it does not take from there.
        let hidden = self.fields.iter().filter(|it| {
            it.is_private && (it.options.flag("init", true) || it.options.get("default").is_none())
        });
        let hidden = hidden.map(|it| {
            self.name("__dataclass_fields__").subscript(Expr::string(&it.name, self.span)).delete()
        });
        [make].into_iter().chain(copies).chain(hidden).chain([twin.clone().delete()]).collect()
    }
}
