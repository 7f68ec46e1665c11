//! The text of a signature, in the formats of `embedsignature`.

use hotloop_ir::Sources;

use super::names::Names;
use crate::directives::{Directives, SignatureFormat};
use crate::model::lookup::{PYTHON_NUMBERS, fundamental};
use crate::model::types::Type;
use crate::pure::spelling;
use hotloop_syntax::ast::*;

pub(super) struct Printer<'a> {
    pub sources: &'a Sources,
    pub names: &'a Names,
    pub directives: &'a Directives,
    /// The function is a method of an extension class.
    pub is_member: bool,
}

impl Printer<'_> {
    fn format(&self) -> SignatureFormat {
        self.directives.embedsignature_format
    }

    /// Leaves out the first `skipped` parameters.
    pub fn signature(&self, name: &str, function: &FunctionDef, skipped: usize) -> String {
        use ParameterKind::*;
        let mut parts = Vec::new();
        let parameters = &function.parameters;
        for (at, parameter) in parameters.iter().enumerate().skip(skipped) {
            let previous = at.checked_sub(1).map(|at| parameters[at].kind);
            if parameter.kind == KeywordOnly
                && !matches!(previous, Some(KeywordOnly | VarPositional))
            {
                parts.push("*".to_owned());
            }
            let is_receiver = self.is_member && at == 0 && !function.has_decorator("staticmethod");
            parts.push(match self.format() {
                SignatureFormat::Clinic if is_receiver && function.has_decorator("classmethod") => {
                    "$type".into()
                }
                SignatureFormat::Clinic if is_receiver => "$self".into(),
                _ => self.parameter(parameter, is_receiver),
            });
            if parameter.kind == PositionalOnly
                && parameters.get(at + 1).is_none_or(|it| it.kind != PositionalOnly)
            {
                parts.push("/".to_owned());
            }
        }
        let result = match (&function.c, &function.returns) {
            _ if self.format() == SignatureFormat::Clinic => None,
            (Some(c), _) => c.signature.result.as_ref().and_then(|result| self.type_name(result)),
            (None, returns) => returns.as_ref().map(|returns| self.expression(returns)),
        };
        let result = result.map(|result| format!(" -> {result}")).unwrap_or_default();
        format!("{name}({}){result}", parts.join(", "))
    }

    fn parameter(&self, parameter: &Parameter, is_receiver: bool) -> String {
        let stars = match parameter.kind {
            ParameterKind::VarPositional => "*",
            ParameterKind::VarKeyword => "**",
            _ => "",
        };
        let name = format!("{stars}{}", parameter.name);
        let ty =
            parameter.c_type.as_ref().filter(|_| !is_receiver).and_then(|ty| self.type_name(ty));
        let written = parameter.annotation.as_ref().map(|annotation| self.expression(annotation));
        let (name, annotation) = match (self.format(), ty) {
            (SignatureFormat::Clinic, _) => (name, None),
            (SignatureFormat::C, Some(ty)) if ty.ends_with('*') => (format!("{ty}{name}"), written),
            (SignatureFormat::C, Some(ty)) => (format!("{ty} {name}"), written),
            (_, ty) => (name, written.or(ty)),
        };
        match (annotation, parameter.default.as_ref().map(|default| self.expression(default))) {
            (Some(annotation), Some(default)) => format!("{name}: {annotation} = {default}"),
            (Some(annotation), None) => format!("{name}: {annotation}"),
            (None, Some(default)) => format!("{name}={default}"),
            (None, None) => name,
        }
    }

    /// `None` for `object`.
    fn type_name(&self, ty: &CType) -> Option<String> {
        let name = Some(self.declaration(ty)).filter(|name| name != "object")?;
        if self.format() != SignatureFormat::Python {
            return Some(name);
        }
        let known = self.fundamental(ty);
        let python = known.and_then(|ty| ty.python_name(self.directives));
        Some(python.map_or_else(|| name.replace(' ', "_").replace('*', "p"), str::to_owned))
    }

    /// The type, if it is made of C's own by pointers and the module's typedefs.
    fn fundamental(&self, ty: &CType) -> Option<Type> {
        match &self.names.without_typedef(ty).kind {
            CTypeKind::Named(_) => fundamental(&self.declaration(self.names.without_typedef(ty))),
            CTypeKind::Const(inner) => self.fundamental(inner),
            CTypeKind::Pointer(target) | CTypeKind::Array { element: target, .. } => {
                self.fundamental(target).map(|target| target.pointer())
            }
            _ => None,
        }
    }

    fn declaration(&self, ty: &CType) -> String {
        match &ty.kind {
            CTypeKind::Named(path) => {
                let name = path.last().map_or("", String::as_str);
                let number = PYTHON_NUMBERS.iter().find(|(declared, _)| *declared == name);
                number.map_or(if name == "bint" { "bool" } else { name }, |it| it.1).to_owned()
            }
            CTypeKind::Const(inner) => format!("const {}", self.declaration(inner)),
            CTypeKind::Pointer(target) => {
                format!("{} *", self.declaration(target)).replace("* *", "**")
            }
            CTypeKind::MemoryView { element, axes } => {
                format!("{}[{}]", self.declaration(element), spelling::list(self.sources, axes))
            }
            CTypeKind::Indexed { base, .. } => self.declaration(base),
            _ => spelling::text(self.sources, ty.span),
        }
    }

    fn expression(&self, expression: &Expr) -> String {
        match expression.kind {
            ExprKind::Lambda(_) => "...".into(),
            _ => spelling::expression(self.sources, expression),
        }
    }
}
