//! Expressions and parameters as nodes of Python's `ast`.

use super::super::ast::*;
use super::{Each, Field, Marker, Writer};

/// An expression with its context: `Load`, `Store` or `Del`.
pub(super) struct InContext<'a>(&'a Expr, Marker);

pub(super) fn stored(target: &Expr) -> InContext<'_> {
    InContext(target, Marker("Store"))
}

pub(super) fn deleted(target: &Expr) -> InContext<'_> {
    InContext(target, Marker("Del"))
}

impl Field for Expr {
    fn write(&self, writer: &mut Writer) {
        InContext(self, Marker("Load")).write(writer);
    }
}

impl Field for InContext<'_> {
    fn write(&self, writer: &mut Writer) {
        use ExprKind::*;
        let Self(Expr { kind, span, .. }, context) = *self;
        let within = |inner| InContext(inner, context);
        let mut node = |class, fields: &[&dyn Field]| writer.node(class, *span, fields);
        match kind {
            Name(name) => node("Name", &[name, &context]),
            Constant(value) => node("Constant", &[value]),
            BoolOp { op, values } => node("BoolOp", &[&Marker(op.name()), values]),
            NamedExpr { target, value } => node("NamedExpr", &[&stored(target), value]),
            BinOp { left, op, right } => node("BinOp", &[left, &Marker(op.name()), right]),
            UnaryOp { op, operand } => node("UnaryOp", &[&Marker(op.name()), operand]),
            Lambda(function) => match &function.body[..] {
                [Stmt { kind: StmtKind::Return(Some(value)), .. }] => {
                    writer.definition("Lambda", *span, &[&Parameters(&function.parameters), value]);
                }
                _ => writer.refuse(*span),
            },
            IfExp { test, body, orelse } => node("IfExp", &[test, body, orelse]),
            Dict(items) => {
                let keys = Each(items.iter().map(|(key, _)| key));
                node("Dict", &[&keys, &Each(items.iter().map(|(_, value)| value))]);
            }
            Set(elements) => node("Set", &[elements]),
            List(elements) => node("List", &[&Each(elements.iter().map(within)), &context]),
            Tuple(elements) => node("Tuple", &[&Each(elements.iter().map(within)), &context]),
            ListComp { elt, generators } => node("ListComp", &[elt, generators]),
            SetComp { elt, generators } => node("SetComp", &[elt, generators]),
            DictComp { key, value, generators } => node("DictComp", &[key, value, generators]),
            GeneratorExp { elt, generators } => node("GeneratorExp", &[elt, generators]),
            Await(value) => node("Await", &[value]),
            Yield(value) => node("Yield", &[value]),
            YieldFrom(value) => node("YieldFrom", &[value]),
            Compare { left, ops, comparators } => {
                let ops = Each(ops.iter().map(|op| Marker(op.name())));
                node("Compare", &[left, &ops, comparators]);
            }
            Call { func, args, keywords } => node("Call", &[func, args, keywords]),
            JoinedStr(values) => node("JoinedStr", &[values]),
            TemplateStr(values) => node("TemplateStr", &[&Each(values.iter().map(TemplatePart))]),
            FormattedValue { value, conversion, format_spec } => {
                node("FormattedValue", &[value, &conversion_code(*conversion), format_spec]);
            }
            Attribute { value, attr } => node("Attribute", &[value, attr, &context]),
            Subscript { value, slice } => node("Subscript", &[value, slice, &context]),
            Starred(value) => node("Starred", &[&within(value), &context]),
            Slice { lower, upper, step } => node("Slice", &[lower, upper, step]),
            Cast { .. } | AddressOf(_) | SizeOf(_) | New(_) | Null => writer.refuse(*span),
            CInteger { .. } | CCharacter(_) | Type(_) => writer.refuse(*span),
        }
    }
}

fn conversion_code(conversion: Option<char>) -> i128 {
    conversion.map_or(-1, |letter| u32::from(letter).into())
}

struct TemplatePart<'a>(&'a Expr);

impl Field for TemplatePart<'_> {
    fn write(&self, writer: &mut Writer) {
        let ExprKind::FormattedValue { value, conversion, format_spec } = &self.0.kind else {
            return self.0.write(writer);
        };
        let text = &writer.sources.text(value.span.source)
            [value.span.start as usize..value.span.end as usize];
        let fields: [&dyn Field; _] = [value, &text, &conversion_code(*conversion), format_spec];
        writer.node("Interpolation", self.0.span, &fields);
    }
}

impl Field for Keyword {
    fn write(&self, writer: &mut Writer) {
        writer.node("keyword", self.span, &[&self.arg, &self.value]);
    }
}

impl Field for Comprehension {
    fn write(&self, writer: &mut Writer) {
        let Self { target, iter, ifs, is_async } = self;
        writer.node("comprehension", None, &[&stored(target), iter, ifs, &i128::from(*is_async)]);
    }
}

pub(super) struct Parameters<'a>(pub &'a [Parameter]);

impl Field for Parameters<'_> {
    fn write(&self, writer: &mut Writer) {
        use ParameterKind::*;
        let of = |kind| self.0.iter().filter(move |parameter| parameter.kind == kind);
        let positional = of(PositionalOnly).chain(of(PositionalOrKeyword));
        let fields: [&dyn Field; _] = [
            &Each(of(PositionalOnly)),
            &Each(of(PositionalOrKeyword)),
            &of(VarPositional).next(),
            &Each(of(KeywordOnly)),
            &Each(of(KeywordOnly).map(|parameter| &parameter.default)),
            &of(VarKeyword).next(),
            &Each(positional.flat_map(|parameter| &parameter.default)),
        ];
        writer.node("arguments", None, &fields);
    }
}

impl Field for Parameter {
    fn write(&self, writer: &mut Writer) {
        writer.node("arg", self.span, &[&self.name, &self.annotation]);
    }
}

impl Field for TypeParam {
    fn write(&self, writer: &mut Writer) {
        let Self { name, kind, bound, default, span } = self;
        match kind {
            TypeParamKind::TypeVar => writer.node("TypeVar", *span, &[name, bound, default]),
            TypeParamKind::TypeVarTuple => writer.node("TypeVarTuple", *span, &[name, default]),
            TypeParamKind::ParamSpec => writer.node("ParamSpec", *span, &[name, default]),
        }
    }
}
