//! Dataclasses that are extension classes. Such a class cannot be changed once it exists, so its
//! methods are written into its body, and Python's own module only describes the fields.

use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};

use super::{Result, Rewriter, is_true};
use crate::python::syntax::ast::*;
use crate::python::syntax::visit::bound_names;

/// Whether this is the standard library's decorator, with or without options.
pub(super) fn is_decorator(decorator: &Expr) -> bool {
    let named = match &decorator.kind {
        ExprKind::Call { func, .. } => func,
        _ => decorator,
    };
    matches!(named.as_path().as_deref(), Some(["dataclass"] | ["dataclasses", "dataclass"]))
}

/// The keyword arguments of `dataclass(...)` or `field(...)`.
#[derive(Default)]
struct Options(Vec<Keyword>);

impl Options {
    fn get(&self, name: &str) -> Option<&Expr> {
        self.0.iter().find(|it| it.arg.as_deref() == Some(name)).map(|keyword| &keyword.value)
    }

    fn flag(&self, name: &str, default: bool) -> bool {
        self.get(name).map_or(default, is_true)
    }
}

struct Field {
    name: String,
    c_type: CType,
    options: Options,
}

impl Rewriter<'_> {
    pub(super) fn dataclass(&self, class: &mut ClassDef, decorator: &Expr) -> Result<()> {
        if class.bases.iter().any(|base| base.as_name() != Some("object")) {
            let message = "an extension class that is a dataclass cannot have a base class";
            return Err(Diagnostic::new(message, class.span));
        }
        let span = decorator.span;
        let options = match &decorator.kind {
            ExprKind::Call { keywords, .. } => Options(keywords.clone()),
            _ => Options::default(),
        };
        let is_frozen = options.flag("frozen", false);
        let fields = self.take_fields(&mut class.body, is_frozen);
        let mut defined = Vec::new();
        bound_names(&class.body, &mut |name| defined.push(name.to_owned()));
        let defines = |name: &str| defined.iter().any(|it| it == name);

        let writer = Writer { class: &class.name, fields: &fields, span };
        let mut methods = Vec::new();
        if options.flag("init", true) {
            methods.push(writer.init(options.flag("kw_only", false), defines("__post_init__")));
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
            let hash = Expr::name("hash", span).call([writer.compared("self")]);
            methods.push(writer.method("__hash__", [], vec![hash.into_return()]));
        }
        methods.retain(|method| !defines(&method.name));
        let description = writer.description(options);
        // Definitions are told apart by their spans, so each ends at another letter of `dataclass`.
        class.body.extend(methods.into_iter().zip(0..).map(|(method, number)| {
            let span = Span { end: span.start + number, ..span };
            Stmt { kind: StmtKind::FunctionDef(Arc::new(FunctionDef { span, ..method })), span }
        }));
        class.body.extend(description);
        Ok(())
    }

    /// Turns the annotated names of `body` into visible attributes.
    fn take_fields(&self, body: &mut [Stmt], is_frozen: bool) -> Vec<Field> {
        let mut fields = Vec::new();
        for Stmt { kind, span } in body {
            if let StmtKind::AnnAssign { target, annotation, value, simple: true } = kind
                && let (Some(name), Some(c_type)) = (target.as_name(), self.field_type(annotation))
            {
                let options = Options(match value.take() {
                    Some(Expr { kind: ExprKind::Call { func, keywords, .. }, .. })
                        if func.as_path().is_some_and(|path| path.ends_with(&["field"])) =>
                    {
                        keywords
                    }
                    Some(value) => {
                        vec![Keyword { arg: Some("default".into()), value, span: *span }]
                    }
                    None => Vec::new(),
                });
                fields.push(Field { name: name.to_owned(), c_type: c_type.clone(), options });
                let visibility = if is_frozen { Visibility::Readonly } else { Visibility::Public };
                let variable = CVariable { visibility, ..CVariable::new(name, c_type, *span) };
                *kind = StmtKind::CVariables(vec![variable]);
            } else if let StmtKind::CVariables(variables) = kind {
                fields.extend(variables.iter_mut().map(|variable| {
                    let default = variable.value.take().into_iter();
                    let default = default.map(|value| Keyword {
                        arg: Some("default".into()),
                        value,
                        span: *span,
                    });
                    let (name, c_type) = (variable.name.clone(), variable.c_type.clone());
                    Field { name, c_type, options: Options(default.collect()) }
                }));
            }
        }
        fields
    }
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
        Expr { kind, span: self.span }
    }

    fn compare(&self, left: Expr, op: CmpOp, right: Expr) -> Expr {
        self.expr(ExprKind::Compare {
            left: Box::new(left),
            ops: vec![op],
            comparators: vec![right],
        })
    }

    fn module(&self) -> Expr {
        self.name("__import__").call([Expr::string("dataclasses", self.span)])
    }

    fn with(&self, option: &str) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.options.flag(option, true))
    }

    fn method(
        &self,
        name: &str,
        rest: impl IntoIterator<Item = Parameter>,
        body: Vec<Stmt>,
    ) -> FunctionDef {
        let parameters = [Parameter::new("self", None, self.span)].into_iter().chain(rest);
        FunctionDef::new(name, parameters.collect(), body, self.span)
    }

    fn init(&self, is_keyword_only: bool, has_post_init: bool) -> FunctionDef {
        let (mut parameters, mut body) = (Vec::new(), Vec::new());
        for Field { name, c_type, options } in self.fields {
            let made = options.get("default_factory").map(|factory| factory.clone().call([]));
            let mut value = made.clone().or(options.get("default").cloned());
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
                if options.flag("kw_only", is_keyword_only) {
                    parameter.kind = ParameterKind::KeywordOnly;
                }
                parameters.push(parameter);
            }
            body.extend(value.map(|value| self.name("self").attribute(name).assign(value)));
        }
        parameters.sort_by_key(|parameter| parameter.kind == ParameterKind::KeywordOnly);
        body.push(match has_post_init {
            true => self.name("self").attribute("__post_init__").call([]).into_statement(),
            false => Stmt { kind: StmtKind::Pass, span: self.span },
        });
        self.method("__init__", parameters, body)
    }

    fn repr(&self) -> FunctionDef {
        let shown: Vec<_> = self.with("repr").map(|field| format!("{}=%r", field.name)).collect();
        let class = self.name("type").call([self.name("self")]).attribute("__qualname__");
        let values = self.with("repr").map(|field| self.name("self").attribute(&field.name));
        let values = self.expr(ExprKind::Tuple([class].into_iter().chain(values).collect()));
        let text = Expr::string(format!("%s({})", shown.join(", ")), self.span);
        self.method("__repr__", [], vec![text.binary(Operator::Mod, values).into_return()])
    }

    /// The tuple of the fields of `owner` that take part in comparisons.
    fn compared(&self, owner: &str) -> Expr {
        let target = Box::new(CType::named(self.class, self.span));
        let owner = self.expr(ExprKind::Cast {
            target,
            operand: Box::new(self.name(owner)),
            checked: false,
        });
        let values = self.with("compare").map(|field| owner.clone().attribute(&field.name));
        self.name("tuple").call([self.expr(ExprKind::List(values.collect()))])
    }

    fn comparison(&self, name: &str, op: CmpOp) -> FunctionDef {
        let class_of = |owner| self.name("type").call([self.name(owner)]);
        let result = ExprKind::IfExp {
            test: Box::new(self.compare(class_of("other"), CmpOp::Is, class_of("self"))),
            body: Box::new(self.compare(self.compared("self"), op, self.compared("other"))),
            orelse: Box::new(self.name("NotImplemented")),
        };
        let other = Parameter::new("other", None, self.span);
        self.method(&format!("__{name}__"), [other], vec![self.expr(result).into_return()])
    }

    /// Assigns what `dataclasses.fields` and `match` read, from a Python dataclass made alike.
    fn description(&self, options: Options) -> Vec<Stmt> {
        let call = |function, args, keywords| {
            self.expr(ExprKind::Call {
                func: Box::new(self.module().attribute(function)),
                args,
                keywords,
            })
        };
        let fields = self.fields.iter().map(|field| {
            let described = call("field", Vec::new(), field.options.0.clone());
            let name = Expr::string(&field.name, self.span);
            self.expr(ExprKind::Tuple(vec![name, self.name("object"), described]))
        });
        let args =
            vec![Expr::string(self.class, self.span), self.expr(ExprKind::List(fields.collect()))];
        let twin = self.name("__twin__");
        let copies =
            ["__dataclass_fields__", "__dataclass_params__", "__match_args__"].map(|name| {
                let fallback = self.expr(ExprKind::Tuple(Vec::new()));
                let args = [twin.clone(), Expr::string(name, self.span), fallback];
                self.name(name).assign(self.name("getattr").call(args))
            });
        let make = twin.clone().assign(call("make_dataclass", args, options.0));
        [make].into_iter().chain(copies).chain([twin.delete()]).collect()
    }
}
