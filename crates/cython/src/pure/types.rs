//! C types that are written as Python expressions.

use hotloop_ir::{Diagnostic, Sources};

use super::Result;
use super::names::{Names, Special};
use hotloop_syntax::ast::*;
use hotloop_syntax::parse_quoted;

#[derive(Clone, Copy)]
pub(super) struct TypeReader<'a> {
    pub sources: &'a Sources,
    pub names: &'a Names,
}

impl TypeReader<'_> {
    /// The type that `written` must be, as in `cython.declare` or `cython.cast`.
    pub(super) fn c_type(&self, written: &Expr) -> Result<CType> {
        let span = written.span;
        let inner = |part: &Expr| self.c_type(part).map(Box::new);
        let tuple = |items: &[Expr]| {
            items.iter().map(|it| self.c_type(it)).collect::<Result<_>>().map(CTypeKind::Tuple)
        };
        let (head, args) = match &written.kind {
            ExprKind::Constant(Constant::Str(_)) => {
                return self.c_type(&parse_quoted(self.sources, span)?);
            }
            ExprKind::Call { func, args, .. } => (&**func, &args[..]),
            ExprKind::Subscript { value, slice } => (&**value, slice.as_elements()),
            _ => (written, &[][..]),
        };
        let kind = match (self.names.in_cython(head).as_deref(), args, &written.kind) {
            (Some("pointer"), [target], _) => CTypeKind::Pointer(inner(target)?),
            (Some("const"), [target], _) => match self.c_type(target)?.kind {
                CTypeKind::MemoryView { element, axes } => {
                    let element = Box::new(CType { kind: CTypeKind::Const(element), span });
                    CTypeKind::MemoryView { element, axes }
                }
                kind => CTypeKind::Const(Box::new(CType { kind, span })),
            },
            (Some("volatile" | "restrict"), [target], _) => return self.c_type(target),
            (Some("array"), [element, size], _) => {
                CTypeKind::Array { element: inner(element)?, size: Some(Box::new(size.clone())) }
            }
            (_, items, ExprKind::Subscript { .. }) if self.is_c_tuple(head, items) => tuple(items)?,
            (_, _, ExprKind::Tuple(items)) => tuple(items)?,
            (_, _, ExprKind::Subscript { .. }) => {
                return Ok(self.c_type(head)?.indexed(args.to_vec(), Vec::new(), span));
            }
            _ => {
                let named = CType::from_expression(written);
                return named.ok_or_else(|| Diagnostic::new("this is not a type", span));
            }
        };
        Ok(CType { kind, span })
    }

    /// Whether `head[items]` is a `tuple` of C numbers.
    fn is_c_tuple(&self, head: &Expr, items: &[Expr]) -> bool {
        head.as_name() == Some("tuple") && items.iter().all(|it| self.names.is_c_number(it))
    }

    /// The variables of a call such as `cython.locals(x=cython.int)`.
    pub(super) fn variables(&self, call: &Special) -> Result<Vec<CVariable>> {
        let variable = |keyword: &Keyword| match (&keyword.arg, call.args) {
            (Some(name), []) => {
                Ok(CVariable::new(name, self.c_type(&keyword.value)?, keyword.span))
            }
            _ => call.misused("name=type, ..."),
        };
        call.keywords.iter().map(variable).collect()
    }

    /// The declaration that `name = call` is, if the call makes a type.
    pub(super) fn type_definition(&self, name: &str, call: &Special) -> Result<Option<StmtKind>> {
        let name = name.to_owned();
        Ok(Some(match (&*call.name, call.args) {
            ("struct" | "union", _) => {
                let (is_union, fields) = (call.name == "union", Some(self.variables(call)?));
                StmtKind::CStruct(CStruct {
                    name,
                    c_name: None,
                    is_union,
                    is_typedef: false,
                    packed: false,
                    is_public: false,
                    fields,
                })
            }
            ("typedef", [target]) => StmtKind::CTypedef {
                name,
                c_name: None,
                target: self.c_type(target)?,
                is_public: false,
            },
            ("typedef", _) => return call.misused("type"),
            ("fused_type", []) => return call.misused("type, ..."),
            ("fused_type", members) => {
                let types = members.iter().map(|member| self.c_type(member));
                StmtKind::CFused { name, types: types.collect::<Result<_>>()? }
            }
            _ => return Ok(None),
        }))
    }
}
