//! `with` statements. Only a few context managers can be compiled, and `objmode` is the main one:
//! its block is one call of the interpreter, which takes some variables and gives others back.

use std::collections::BTreeSet;

use hotloop_syntax::ast;
use hotloop_syntax::ast::{ExprKind, Keyword, WithItem};
use hotloop_syntax::scoping::bound_names;

use crate::infer::effects::note_write;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::convert::{as_type, force};
use crate::infer::operations::interpreter::for_python;
use crate::infer::walk::Walker;
use crate::infer::walk::states::State;
use crate::resolve::{Jumps, Symbol, has_yield, live_at_entry};
use crate::typed::{Op, Operand, Origin};
use crate::{BlockInput, Container, InterpretedBlock, Static, StructKind, Type};

impl Walker<'_, '_, '_> {
    pub(super) fn with_statement(
        &mut self,
        statement: &ast::Stmt,
        items: &[WithItem],
        body: &[ast::Stmt],
    ) -> Result<()> {
        let [WithItem { context_expr: context, optional_vars }, rest @ ..] = items else {
            self.statements(body);
            return Ok(());
        };
        let (manager, arguments, keywords) = match &context.kind {
            ExprKind::Call { func, args, keywords } => (&**func, &args[..], &keywords[..]),
            _ => (context, &[][..], &[][..]),
        };
        self.cx.location.span = context.span;
        let manager = self.expression(manager)?;
        let name = if let Type::Static(Static::Library(name)) = &manager.ty { name } else { "" };
        match (name, arguments) {
            ("hotloop.objmode", _) if !rest.is_empty() => {
                refuse!(self.cx, "objmode must come last"; "write another with statement inside it")
            }
            ("hotloop.objmode" | "numpy.errstate", _) if optional_vars.is_some() => {
                refuse!(self.cx, "this context manager gives no value"; "leave out `as`")
            }
            ("hotloop.objmode", []) => return self.interpreted(statement, keywords, body),
            ("hotloop.objmode", _) => refuse!(self.cx, "objmode takes only keyword arguments"),
            ("numpy.errstate", []) => self.require_no_traps(keywords)?,
            // The scheduler sizes its tasks by measuring them.
            ("hotloop.parallel_chunksize", [size]) => _ = self.expression(size)?,
            _ => refuse!(self.cx, "compiled code cannot use this context manager";
                "put it around the call, or inside a `with objmode():` block"
            ),
        }
        self.with_statement(statement, rest, body)
    }

    /// Compiled code never looks at the floating-point flags, so it can only ignore them.
    fn require_no_traps(&mut self, settings: &[Keyword]) -> Result<()> {
        for setting in settings {
            let action = self.expression(&setting.value)?.constant_text();
            if !matches!(action.as_deref(), Some("ignore" | "warn")) {
                refuse!(self.cx, "errstate in compiled code takes only \"ignore\" and \"warn\"";
                    "test the results with np.isfinite"
                );
            }
        }
        Ok(())
    }

    fn interpreted(
        &mut self,
        statement: &ast::Stmt,
        keywords: &[Keyword],
        body: &[ast::Stmt],
    ) -> Result<()> {
        let Jumps { breaks, continues, returns, .. } = Jumps::of(body);
        if breaks || continues || returns || has_yield(body) {
            refuse!(self.cx, "an objmode block cannot be left by return, break, continue or yield";
                "assign a variable in it, and test that afterwards"
            );
        }
        let (resolution, scope) = (&self.source.resolution, &self.source.scope);
        let mut assigned = BTreeSet::new();
        bound_names(body, &mut |name| assigned.extend(scope.symbol_named(name)));
        let outputs = keywords.iter().map(|keyword| self.output(keyword, &assigned));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        // A path through the block may leave an output as it was.
        let live = live_at_entry(resolution, scope, body, outputs.iter().map(|output| output.0));
        let (mut inputs, mut values) = (Vec::new(), Vec::new());
        for symbol in live {
            let is_output = outputs.iter().any(|output| output.0 == symbol);
            if let Some((input, value)) = self.input(symbol, is_output)? {
                inputs.push(input);
                values.push(value);
            }
        }
        let named = |(symbol, ty): &(Symbol, Type)| (self.variables.name(*symbol), ty.clone());
        let (sources, span) = (&self.cx.variants.loader.sources, statement.span);
        let (before, rest) = sources.text(span.source).split_at(span.start as usize);
        let block = InterpretedBlock {
            text: rest[..(span.end - span.start) as usize].into(),
            indent: before.rsplit('\n').next().unwrap_or_default().into(),
            line: sources.line_number(span),
            inputs,
            outputs: outputs.iter().map(named).collect(),
        };
        let globals = self.cx.globals();
        let record = self.cx.ask(|host| host.interpreted_block(globals, &block))?;
        note_write(self.cx, Origin::Unknown);
        let ty = Type::tuple(outputs.iter().map(|output| output.1.clone()));
        let results = self.cx.op(
            Op::CallPython { function: "objmode".into(), record, is_block: true },
            values,
            ty,
        );
        self.cx.provenance.note_declared(&results);
        for ((symbol, _), value) in outputs.iter().zip(results.members()) {
            assigned.remove(symbol);
            self.assign_name(*symbol, value, false)?;
        }
        assigned.into_iter().try_for_each(|symbol| self.lose(symbol))
    }

    /// The variable that a keyword of `objmode` names, and its type.
    fn output(&mut self, keyword: &Keyword, assigned: &BTreeSet<Symbol>) -> Result<(Symbol, Type)> {
        let name = keyword.arg.as_deref().unwrap_or("**");
        let Some(symbol) = self.source.scope.symbol_named(name).filter(|it| assigned.contains(it))
        else {
            refuse!(self.cx, "objmode gives a type for '{name}', which its block does not assign");
        };
        let mut given = self.expression(&keyword.value)?;
        if let Some(text) = given.as_constant().filter(|_| given.ty == Type::Str) {
            let parse = "hotloop.types.parse_type";
            given = Operand::from(&self.cx.ask(|host| host.evaluate(parse, &[text]))?);
        }
        Ok((symbol, as_type(self.cx, &given)?))
    }

    /// How the block gets a variable, unless that has no value here.
    fn input(&mut self, symbol: Symbol, is_output: bool) -> Result<Option<(BlockInput, Operand)>> {
        let name = self.variables.name(symbol);
        let bound_flag = match self.variables.state(symbol) {
            None => return Ok(None),
            Some(State::Bound(binding)) => binding.bound_flag,
            Some(State::Undeclared) if is_output => return Ok(None),
            Some(_) => None,
        };
        let read = |this: &mut Self| {
            let value = this.variable(symbol)?;
            let value = force(this.cx, value)?;
            this.hand_over(&name, &value)?;
            for_python(this.cx, vec![value])?.pop().ok_or(Error::Consequent)
        };
        let value = match bound_flag {
            Some(flag) => {
                let is_bound = self.cx.builder.get(flag).words[0];
                let in_tuple = |this: &mut Self| Ok(Operand::tuple(&[read(this)?]));
                self.choose(is_bound, in_tuple, |_| Ok(Operand::none()))?
            }
            None => read(self)?,
        };
        let input = BlockInput { name, ty: value.ty.clone(), may_be_unbound: bound_flag.is_some() };
        Ok(Some((input, value)))
    }

    /// Notes that the interpreter may change a value in any way.
    fn hand_over(&mut self, name: &str, value: &Operand) -> Result<()> {
        let is_copied = |ty: &Type| match ty {
            Type::Struct(inner) => inner.kind == StructKind::Reflected { is_frozen: false },
            _ => matches!(ty, Type::Container(Container::List | Container::Set, _)),
        };
        if value.ty.contains(&is_copied) {
            refuse!(self.cx, "an objmode block would get only a copy of '{name}', which is {}", value.ty;
                "pass it a typed.List, an array or a tuple"
            );
        }
        let is_store = |ty: &&Type| matches!(ty, Type::Container(..)) || ty.is_nominal();
        for store in value.ty.reachable().into_iter().filter(is_store) {
            self.cx.effects.note_resized(store);
        }
        Ok(())
    }

    /// Notes that a variable has been assigned in the interpreter, and has not come back.
    fn lose(&mut self, symbol: Symbol) -> Result<()> {
        if self.variables.cell(symbol).is_some() {
            let name = self.variables.name(symbol);
            refuse!(self.cx, "an inner function shares '{name}', which this block assigns";
                "give its type, as in objmode({name}=\"float64\")"
            );
        }
        self.variables.set_state(symbol, State::Undeclared);
        Ok(())
    }
}
