//! Runs each `filetests/PASS/NAME.ir` through one pass, and compares the output with `NAME.snap`.
//!
//! `docs/testing.md` describes the files, and how to update the expected output.

use std::collections::HashMap;
use std::fmt::Write;
use std::panic::catch_unwind;
use std::path::Path;

use hotloop_ir::interpret::{Failure, Memory};
use hotloop_ir::target::x86_64;
use hotloop_ir::visit::walk_mut;
use hotloop_ir::{
    Callee, Expr, Function, Module, Routine, Scalar, Schedule, SourceId, Span, Stmt, Target, verify,
};
use hotloop_passes::inline::Inlining;
use hotloop_passes::loops::nests::Done;
use hotloop_passes::pipeline::{Kind, Options};
use hotloop_passes::vectorise::Outcome;
use hotloop_passes::{
    coverage, failure, hoist, inline, legalise, loops, math, parallel, poll, simplify, split,
    vectorise,
};
use hotloop_races::{Inspector, Slice};

use crate::harness::{Events, Machine};

#[test]
fn each_pass_gives_the_expected_output() {
    insta::glob!("../../filetests", "*/*.ir", |path| {
        let output = catch_unwind(|| output_of(path));
        let output =
            output.unwrap_or_else(|_| panic!("the failure above is in {}", path.display()));
        insta::with_settings!({
            snapshot_path => path.parent().unwrap(),
            snapshot_suffix => "",
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, {
            insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), output);
        });
    });
}

/// Runs the pass that a folder is named for, and returns what it reports.
fn apply(pass: &str, module: &mut Module, target: &'static Target) -> Vec<String> {
    let options = Options { kind: Kind::Function, target, fast: false };
    let (mut outcomes, mut remarks) = (Vec::new(), Vec::new());
    match pass {
        "coverage" => {
            let ranges = coverage::of_returned_ranges(&module.functions[0]);
            remarks.extend(ranges.iter().map(|coverage| format!("coverage: {coverage:?}")));
        }
        "dead_cycles" => module.functions.iter_mut().for_each(simplify::remove_dead_cycles),
        "failure" => failure::lower(module),
        "fuel" => poll::fuel::expand(module),
        "continuations" => *module = hotloop_passes::handover::Regions::of(module).continuations(),
        "handover" => *module = hotloop_passes::handover::Regions::of(module).baseline(4096),
        "hoist" => hoist::run(module),
        "inline" => inline::run(module, Inlining::BySize),
        "legalise" => legalise::run(module, target),
        "loops" => _ = loops::run(module, options, &Done::default(), &mut outcomes),
        "math" => math::expand(module, math::Options { fma: target.has_fma, fast: false }),
        "nests" => _ = loops::nests::run(module, options, &mut outcomes),
        "parallel" => _ = parallel::lower(module, true),
        "pin" => math::pin_formulas(module),
        "poll" => {
            poll::check_recursion(module);
            poll::fuel::insert(module, false);
        }
        "poll_kernel" => poll::fuel::insert(module, true),
        "races" => remarks.push(keep_slice(module).into()),
        "simplify" => simplify::run(module),
        "split" => split::run(module, 1),
        "unroll" => module.rewrite_functions(|_, function| loops::unroll_fully(function)),
        "vectorise" => outcomes = vectorise::run(module, target),
        "vectorise_serial" => {
            let plans = loops::run(module, options, &Done::default(), &mut outcomes);
            vectorise::serial::run(module, options, &plans);
        }
        "wraparound" => loops::finish(module, options),
        _ => panic!("no pass is called {pass}"),
    }
    let describe = |outcome| match outcome {
        Outcome::Vectorised { lanes, interleave } => {
            format!("vectorised: {interleave} x {lanes} lanes")
        }
        Outcome::Nest(remark, _) => remark.to_string(),
        Outcome::Scalar(obstacle, _) => format!("stays scalar: {obstacle}"),
    };
    remarks.into_iter().chain(outcomes.into_iter().map(describe)).collect()
}

/// Replaces the module by the slice of the loop that ends function 0.
fn keep_slice(module: &mut Module) -> &'static str {
    let function = &module.functions[0];
    let Some(Stmt::For(counted)) = function.body.last() else { return "no loop" };
    let Some(slice) = Slice::of(module, function, counted) else { return "no shared store" };
    *module = slice.module;
    if Inspector::new(module.clone()).always_races() { "always races" } else { "is inspected" }
}

fn output_of(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let pass = path.parent().and_then(Path::file_name).unwrap().to_str().unwrap();
    let directives = |name| text.lines().filter_map(move |line| line.strip_prefix(name));
    let mut before: Module = text.parse().unwrap_or_else(|error| panic!("{error}"));
    before.functions.iter_mut().for_each(give_spans);
    verify(&before).unwrap_or_else(|error| panic!("the input is invalid: {error}"));

    let (names, mut output) = (directives("; target: ").next(), String::new());
    for name in names.unwrap_or(x86_64::SSE4.name).split(' ') {
        let target = x86_64::ALL.iter().find(|target| target.name == name).expect("a known target");
        let mut after = before.clone();
        let mut remarks = apply(pass, &mut after, target);
        verify(&after).unwrap_or_else(|error| panic!("the output is invalid: {error}\n{after}"));
        for arguments in directives("; run: ") {
            let expected = interpret(&before, arguments);
            assert_eq!(interpret(&after, arguments), expected, "with {arguments}:\n{after}");
            remarks.push(format!("run: {arguments} => {}", expected.summary));
        }
        remarks.splice(0..0, names.map(|_| format!("target: {name}")));
        remarks.iter().for_each(|remark| _ = writeln!(output, "; {remark}"));
        if after.to_string() == before.to_string() {
            output += "; unchanged\n";
        } else if directives("; show: remarks").next().is_none() {
            output += &after.to_string();
        }
    }
    output
}

/// Marks every loop as one of the user's, except the independent loops of a kernel.
fn give_spans(function: &mut Function) {
    let (mut body, mut renamed) = (std::mem::take(&mut function.body), HashMap::new());
    walk_mut(&mut body, &mut |stmt| {
        let is_kernel = matches!(stmt, Stmt::For(each) if each.schedule == Schedule::Independent);
        let span = (stmt.is_loop() && !is_kernel).then_some(Span {
            source: SourceId::new(0),
            start: 0,
            end: 0,
        });
        if let Some(label) = stmt.label_mut() {
            *label = *renamed.entry(*label).or_insert_with(|| function.new_label(span));
        }
    });
    function.body = body;
}

/// All that a call can be seen to do.
#[derive(Debug, PartialEq)]
struct Behaviour {
    /// What it returns, or how it fails.
    summary: String,
    arrays: Vec<Vec<u8>>,
    events: Vec<String>,
}

/// Calls function 0 with the arguments of a `run` directive.
fn interpret(module: &Module, arguments: &str) -> Behaviour {
    let (module, events) = (with_tasks_called_directly(module), Events::default());
    let (function, mut machine) = (&module.functions[0], Machine::new(&module, &events));
    let (mut bits, mut arrays) = (Vec::new(), Vec::new());
    assert_eq!(arguments.split(", ").count(), function.parameters.len(), "in {arguments}");
    for (text, parameter) in arguments.split(", ").zip(&function.parameters) {
        bits.push(if let Some((scalar, count)) = text.trim_end_matches(']').split_once('[') {
            let (scalar, count) = (Scalar::from_name(scalar).unwrap(), count.parse().unwrap());
            let address = array(&mut machine.0.memory, scalar, count, bits.len() as u64);
            arrays.push((address, (count * u64::from(scalar.bytes())) as usize));
            address
        } else if let Some((other, bytes)) = text.trim_start_matches('&').split_once('+') {
            bits[other.parse::<usize>().unwrap()] + bytes.parse::<u64>().unwrap()
        } else {
            number(function.type_of(*parameter).scalar, text)
        });
    }
    let summary = match machine.run(&bits) {
        Ok(results) => {
            let show = |(scalar, bits): (&Scalar, u64)| match scalar.is_float() {
                true => format!("{:?}", scalar.to_float(bits)),
                false => scalar.to_integer(bits).to_string(),
            };
            format!(
                "({})",
                Vec::from_iter(function.results.iter().zip(results).map(show)).join(", ")
            )
        }
        Err(Failure { site, values }) => format!("fails at site {} with {values:?}", site.index()),
    };
    let read = |(address, length)| machine.0.memory.bytes(address, length).unwrap().to_vec();
    Behaviour { summary, arrays: arrays.into_iter().map(read).collect(), events: events.take() }
}

fn number(scalar: Scalar, text: &str) -> u64 {
    match scalar.is_float() {
        true => scalar.float_bits(text.parse().unwrap()),
        false => text.parse::<i64>().unwrap() as u64,
    }
}

/// Allocates an array of whole numbers from -3 to 9, in an order that depends on `position`.
fn array(memory: &mut Memory, scalar: Scalar, count: u64, position: u64) -> u64 {
    let item = |index: u64| ((5 * index + 3 * position + 4) % 13) as i64 - 3;
    let bytes = |index| number(scalar, &item(index).to_string()).to_le_bytes();
    let size = scalar.bytes() as usize;
    memory.allocate((0..count).flat_map(|index| bytes(index).into_iter().take(size)).collect())
}

/// Stands in for the runtime's threads: each parallel loop calls its task once, for all the work.
fn with_tasks_called_directly(module: &Module) -> Module {
    let mut module = module.clone();
    module.rewrite_functions(|_, mut function| {
        let mut body = std::mem::take(&mut function.body);
        walk_mut(&mut body, &mut |stmt| {
            if let Stmt::Call { callee: Callee::Routine(Routine::Parallel), arguments, .. } = stmt {
                let [context, task, frame, count, ..] = arguments[..] else { unreachable!() };
                let (first, label) = (function.new_value(Scalar::I64), function.new_label(None));
                let (callee, arguments) =
                    (Callee::Indirect(task), vec![context, frame, first, count]);
                let call = Stmt::Call {
                    results: Vec::new(),
                    callee,
                    arguments,
                    origin: Default::default(),
                };
                *stmt = Stmt::Block { label, body: vec![Stmt::Let(first, Expr::Const(0)), call] };
            }
        });
        function.body = body;
        function
    });
    module
}
