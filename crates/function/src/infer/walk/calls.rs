//! The arguments of calls, and the calls that depend on how an argument is written.

use hotloop_syntax::ast::{Expr, ExprKind, Keyword};

use crate::infer::error::{Result, refuse};
use crate::infer::operations::attributes::attribute;
use crate::infer::operations::calls::{Arguments, call, call_method};
use crate::infer::operations::containers::new_container;
use crate::infer::operations::convert::present;
use crate::infer::operations::instances;
use crate::infer::walk::Walker;
use crate::typed::Operand;
use crate::{Container, Static, Type};

/// The functions that only read a list which is written out as an argument, so it is made a tuple.
/// Its length is then known, and its items may differ in type.
fn takes_displays(name: &str) -> bool {
    match name.split_once('.').unwrap_or_default() {
        ("numpy", function) => matches!(
            function,
            "array"
                | "asarray"
                | "zeros"
                | "ones"
                | "empty"
                | "full"
                | "ndarray"
                | "concatenate"
                | "stack"
                | "hstack"
                | "vstack"
                | "dstack"
                | "column_stack"
                | "block"
                | "choose"
                | "piecewise"
                | "reshape"
                | "transpose"
                | "moveaxis"
                | "broadcast_to"
                | "tile"
                | "expand_dims"
                | "flip"
                | "histogram2d"
                | "linalg.multi_dot"
                | "fft.fftshift"
                | "fft.ifftshift"
        ),
        other => other == ("hotloop", "literal_unroll"),
    }
}

impl Walker<'_, '_, '_> {
    pub(super) fn call_expression(
        &mut self,
        func: &Expr,
        args: &[Expr],
        keywords: &[Keyword],
    ) -> Result<Operand> {
        let outer = self.cx.waiting.len();
        let callee = match &func.kind {
            ExprKind::Attribute { value, attr } if let Some(own) = self.super_call(value)? => {
                let arguments = self.arguments(own, args, keywords)?;
                self.cx.waiting.truncate(outer);
                return instances::call_inherited(self.cx, attr, arguments);
            }
            ExprKind::Attribute { value, attr } => {
                let receiver = self.operand(value)?;
                let receiver = present(self.cx, receiver);
                if matches!(receiver.ty, Type::Static(_)) {
                    self.at(func, |this| attribute(this.cx, receiver, attr))?
                } else if let Type::Tuple(Some(class), _) = &receiver.ty
                    && class.fields.contains(attr)
                {
                    attribute(self.cx, receiver, attr)?
                } else {
                    let is_numpy = receiver.array().is_some();
                    let arguments = match is_numpy && takes_displays(&format!("numpy.{attr}")) {
                        true => self.with_tuples(args, keywords)?,
                        false => self.arguments(Vec::new(), args, keywords)?,
                    };
                    self.cx.waiting.truncate(outer);
                    return call_method(self.cx, receiver, attr, arguments);
                }
            }
            _ => self.expression(func)?,
        };
        let name = if let Type::Static(Static::Library(name)) = &callee.ty { name } else { "" };
        let arguments = match args.first().map(|first| &first.kind) {
            Some(ExprKind::List(items)) if items.is_empty() && name.ends_with("array") => {
                let floats = new_container(self.cx, Container::List, [Type::FLOAT].into());
                self.arguments(vec![floats], &args[1..], keywords)?
            }
            _ if takes_displays(name) => self.with_tuples(args, keywords)?,
            Some(
                ExprKind::GeneratorExp { elt, generators } | ExprKind::ListComp { elt, generators },
            ) if name == "builtins.tuple"
                && self.source.resolution.function(args[0].id).is_none() =>
            {
                let mut items = Vec::new();
                self.generate(generators, true, &mut |this| {
                    let item = this.expression(elt)?;
                    this.check_closures(&item.ty, generators)?;
                    this.cx.keep(&item);
                    items.push(item);
                    Ok(())
                })?;
                return Ok(Operand::tuple(&items));
            }
            _ => self.arguments(Vec::new(), args, keywords)?,
        };
        self.cx.waiting.truncate(outer);
        call(self.cx, callee, arguments)
    }

    /// If this is `super()` in a method, the instance and the class whose body has that method.
    fn super_call(&mut self, expr: &Expr) -> Result<Option<Vec<Operand>>> {
        let ExprKind::Call { func, args, .. } = &expr.kind else { return Ok(None) };
        let is_super = func.as_name() == Some("super") && args.is_empty();
        let first = self.source.scope.tree.parameters.first().filter(|_| is_super);
        let Some(symbol) = first.and_then(|it| self.source.scope.symbol_named(&it.name)) else {
            return Ok(None);
        };
        let (instance, globals) = (self.variables.read(self.cx, symbol)?, self.cx.globals());
        let class = self.cx.ask(|host| host.global(globals, "__class__"))?;
        Ok(class.filter(|_| instance.ty.is_nominal()).map(|it| vec![instance, Operand::from(&it)]))
    }

    /// The arguments, with a tuple for each list that is written out.
    fn with_tuples(&mut self, args: &[Expr], keywords: &[Keyword]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for arg in args {
            match arg.kind {
                ExprKind::List(_) => arguments.positional.push(self.display_as_tuple(arg)?),
                _ => arguments.positional.extend(self.lazy_items(std::slice::from_ref(arg))?),
            }
        }
        for keyword in keywords {
            match (&keyword.arg, &keyword.value.kind) {
                (Some(name), ExprKind::List(_)) => {
                    arguments.keywords.push((name.clone(), self.display_as_tuple(&keyword.value)?))
                }
                _ => {
                    let named = self.arguments(Vec::new(), &[], std::slice::from_ref(keyword))?;
                    arguments.keywords.extend(named.keywords);
                }
            }
        }
        Ok(arguments)
    }

    fn arguments(
        &mut self,
        first: Vec<Operand>,
        args: &[Expr],
        keywords: &[Keyword],
    ) -> Result<Arguments> {
        let mut arguments = Arguments::from([first, self.lazy_items(args)?].concat());
        for keyword in keywords {
            let Some(name) = &keyword.arg else {
                refuse!(self.cx, "** cannot be compiled in a call")
            };
            arguments.keywords.push((name.clone(), self.operand(&keyword.value)?));
        }
        Ok(arguments)
    }
}
