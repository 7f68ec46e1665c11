//! An `objmode` block: one call of the interpreter, which takes some variables and gives others back.

use std::collections::BTreeSet;

use hotloop_syntax::ast;
use hotloop_syntax::ast::Keyword;
use hotloop_syntax::scoping::bound_names;

use crate::infer::effects::note_write;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::convert::{as_type, force};
use crate::infer::operations::interpreter::for_python;
use crate::infer::walk::expressions::expression;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::names::{assign_name, read_variable};
use crate::infer::walk::states::State;
use crate::resolve::{Jumps, Symbol, has_yield, live_at_entry};
use crate::typed::{Op, Operand, Origin};
use crate::{BlockInput, Container, InterpretedBlock, StructKind, Type};

pub fn objmode_block(
    flow: &mut Flow,
    statement: &ast::Stmt,
    keywords: &[Keyword],
    body: &[ast::Stmt],
) -> Result<()> {
    let Jumps { breaks, continues, returns, .. } = Jumps::of(body);
    if breaks || continues || returns || has_yield(body) {
        refuse!(flow.cx, "an objmode block cannot be left by return, break, continue or yield";
            "assign a variable in it, and test that afterwards"
        );
    }
    let (resolution, scope) = (&flow.source.resolution, &flow.source.scope);
    let mut assigned = BTreeSet::new();
    bound_names(body, &mut |name| assigned.extend(scope.symbol_named(name)));
    let outputs = keywords.iter().map(|keyword| block_output(flow, keyword, &assigned));
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    // A path through the block may leave an output as it was.
    let live = live_at_entry(resolution, scope, body, outputs.iter().map(|output| output.0));
    let (mut inputs, mut values) = (Vec::new(), Vec::new());
    for symbol in live {
        let is_output = outputs.iter().any(|output| output.0 == symbol);
        if let Some((input, value)) = block_input(flow, symbol, is_output)? {
            inputs.push(input);
            values.push(value);
        }
    }
    let named = |(symbol, ty): &(Symbol, Type)| (flow.variables.name(*symbol), ty.clone());
    let (sources, span) = (&flow.cx.variants.loader.sources, statement.span);
    let (before, rest) = sources.text(span.source).split_at(span.start as usize);
    let block = InterpretedBlock {
        text: rest[..(span.end - span.start) as usize].into(),
        indent: before.rsplit('\n').next().unwrap_or_default().into(),
        line: sources.line_number(span),
        inputs,
        outputs: outputs.iter().map(named).collect(),
    };
    let globals = flow.cx.globals();
    let record = flow.cx.ask(|host| host.interpreted_block(globals, &block))?;
    note_write(flow.cx, Origin::Unknown);
    let ty = Type::tuple(outputs.iter().map(|output| output.1.clone()));
    let results = flow.cx.op(
        Op::CallPython { function: "objmode".into(), record, is_block: true },
        values,
        ty,
    );
    flow.cx.provenance.note_declared(&results);
    for ((symbol, _), value) in outputs.iter().zip(results.members()) {
        assigned.remove(symbol);
        assign_name(flow, *symbol, value, false)?;
    }
    assigned.into_iter().try_for_each(|symbol| lose(flow, symbol))
}

/// The variable that a keyword of `objmode` names, and its type.
fn block_output(
    flow: &mut Flow,
    keyword: &Keyword,
    assigned: &BTreeSet<Symbol>,
) -> Result<(Symbol, Type)> {
    let name = keyword.arg.as_deref().unwrap_or("**");
    let Some(symbol) = flow.source.scope.symbol_named(name).filter(|it| assigned.contains(it))
    else {
        refuse!(flow.cx, "objmode gives a type for '{name}', which its block does not assign");
    };
    let mut given = expression(flow, &keyword.value)?;
    if let Some(text) = given.as_constant().filter(|_| given.ty == Type::Str) {
        let parse = "hotloop.types.parse_type";
        given = Operand::from(&flow.cx.ask(|host| host.evaluate(parse, &[text]))?);
    }
    Ok((symbol, as_type(flow.cx, &given)?))
}

/// How the block gets a variable, unless that has no value here.
fn block_input(
    flow: &mut Flow,
    symbol: Symbol,
    is_output: bool,
) -> Result<Option<(BlockInput, Operand)>> {
    let name = flow.variables.name(symbol);
    let bound_flag = match flow.variables.state(symbol) {
        None => return Ok(None),
        Some(State::Bound(binding)) => binding.bound_flag,
        Some(State::Undeclared) if is_output => return Ok(None),
        Some(_) => None,
    };
    let read = |flow: &mut Flow| {
        let value = read_variable(flow, symbol)?;
        let value = force(flow.cx, value)?;
        hand_over(flow, &name, &value)?;
        for_python(flow.cx, vec![value])?.pop().ok_or(Error::Consequent)
    };
    let value = match bound_flag {
        Some(flag) => {
            let is_bound = flow.cx.builder.get(flag).words[0];
            let in_tuple = |flow: &mut Flow| Ok(Operand::tuple(&[read(flow)?]));
            flow.choose(is_bound, in_tuple, |_| Ok(Operand::none()))?
        }
        None => read(flow)?,
    };
    let input = BlockInput { name, ty: value.ty.clone(), may_be_unbound: bound_flag.is_some() };
    Ok(Some((input, value)))
}

/// Notes that the interpreter may change a value in any way.
fn hand_over(flow: &mut Flow, name: &str, value: &Operand) -> Result<()> {
    let is_copied = |ty: &Type| match ty {
        Type::Struct(inner) => inner.kind == StructKind::Reflected { is_frozen: false },
        _ => matches!(ty, Type::Container(Container::List | Container::Set, _)),
    };
    if value.ty.contains(&is_copied) {
        refuse!(flow.cx, "an objmode block would get only a copy of '{name}', which is {}", value.ty;
            "pass it a typed.List, an array or a tuple"
        );
    }
    let is_store = |ty: &&Type| matches!(ty, Type::Container(..)) || ty.is_nominal();
    for store in value.ty.reachable().into_iter().filter(is_store) {
        flow.cx.effects.note_resized(store);
    }
    Ok(())
}

/// Notes that a variable has been assigned in the interpreter, and has not come back.
fn lose(flow: &mut Flow, symbol: Symbol) -> Result<()> {
    if flow.variables.cell(symbol).is_some() {
        let name = flow.variables.name(symbol);
        refuse!(flow.cx, "an inner function shares '{name}', which this block assigns";
            "give its type, as in objmode({name}=\"float64\")"
        );
    }
    flow.variables.set_state(symbol, State::Undeclared);
    Ok(())
}
