//! Prepares the inspection of each parallel loop, by which the runtime keeps racing iterations apart.
//!
//! The loop's slice goes into a table of the module, as text. Before the loop, a record gets the
//! table's address and the values that the slice takes from outside. So a loop that is not shared pays
//! only for a few stores. [`hotloop_races`] describes the rest.

use std::hash::{DefaultHasher, Hash, Hasher};

use hotloop_ir::{
    Builder, Expr, For, Label, Module, Scalar, Schedule, Span, Stmt, Table, TableId, Value,
};
use hotloop_races::{Input, Inspector, Slice};
use rustc_hash::FxHashMap;

use crate::captures::store_all;

pub(crate) struct Inspection {
    table: TableId,
    inputs: Vec<Input>,
}

#[derive(Default)]
pub(crate) struct Races {
    /// By a function's number and a loop's label. A loop that stores to no shared memory has none.
    pub inspections: FxHashMap<usize, FxHashMap<Label, Inspection>>,
    /// The loops whose iterations all store to one place, unless an option skips that.
    pub certain: Vec<Span>,
}

/// It must run before any loop is outlined, since a slice follows calls.
pub(crate) fn find(module: &mut Module) -> Races {
    let mut races = Races::default();
    for number in 0..module.functions.len() {
        let (function, mut loops) = (&module.functions[number], Vec::new());
        outermost_parallel_loops(&function.body, &mut loops);
        let slice = |counted: &For| Some((counted.label, Slice::of(module, function, counted)?));
        for (label, Slice { module: slice, inputs }) in
            Vec::from_iter(loops.into_iter().filter_map(slice))
        {
            let inspection = Inspection { table: module.add_table(table_of(&slice)), inputs };
            races.inspections.entry(number).or_default().insert(label, inspection);
            let span = module.functions[number].label_span(label);
            races.certain.extend(span.filter(|_| Inspector::new(slice).always_races()));
        }
    }
    races
}

/// A parallel loop inside another is never shared.
fn outermost_parallel_loops<'a>(block: &'a [Stmt], found: &mut Vec<&'a For>) {
    for stmt in block {
        match stmt {
            Stmt::For(counted) if counted.schedule == Schedule::Parallel => found.push(counted),
            _ => stmt.blocks().for_each(|inner| outermost_parallel_loops(inner, found)),
        }
    }
}

/// The hash of the text, its length and its bytes.
fn table_of(slice: &Module) -> Table {
    let lines = slice.to_string();
    let text = Vec::from_iter(lines.lines().map(str::trim_start)).join("\n");
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    let entries =
        [hasher.finish(), text.len() as u64].into_iter().chain(text.as_bytes().chunks(8).map(word));
    Table { scalar: Scalar::U64, entries: entries.collect() }
}

impl Inspection {
    /// Emits the record for a loop of so many `iterations`, which runs in units of `chunk`.
    pub fn emit(&self, builder: &mut Builder, iterations: Value, chunk: Value) -> Value {
        let mut words =
            vec![builder.emit(Scalar::Ptr, Expr::TableAddress(self.table)), iterations, chunk];
        for input in &self.inputs {
            let mut value = match *input {
                Input::Value(value) => value,
                Input::Local(local) => builder.get(local),
                Input::Symbol(external) => builder.emit(Scalar::Ptr, Expr::Symbol(external)),
                Input::Routine(routine) => builder.routine_result(routine, &[]),
            };
            // Whole words can be compared with those of an earlier run.
            let scalar = builder.scalar_of(value);
            if scalar == Scalar::F32 {
                value = builder.bitcast(value, Scalar::U32);
            }
            words.push(if scalar.bytes() < 8 {
                builder.convert(value, Scalar::I64)
            } else {
                value
            });
        }
        let record = builder.slot(8 * words.len() as u32);
        store_all(builder, record, 0, &words);
        record
    }
}
