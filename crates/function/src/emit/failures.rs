//! Raising exceptions, and recognising them in handlers.
//!
//! A failure carries the number of its site and two words. A handler looks that number up in a
//! table, which is filled last, since a recursive function can catch what it raises further down.

use hotloop_ir::{BinaryOp, ErrorKind, Expr, Scalar, SiteId, Stmt, Table, TableId, Value};
use rustc_hash::FxHashMap;

use super::code::Code;
use super::output::{Output, SiteTest};
use crate::typed::Handler;
use crate::{Host, Raise, Static, Type};
use hotloop_ir::Site;

pub fn emit_raise(code: &mut Code, raise: &Raise, mut values: Vec<Value>) {
    if raise.is_in_block {
        let one = code.builder.index(1);
        let block = code.allocate_cells(&raise.arguments, one);
        let address = code.cell_address(block, &raise.arguments, None);
        code.replace_words(address, &raise.arguments, &values);
        values = vec![block];
    }
    let as_word = |part: Value| {
        let scalar = code.builder.scalar_of(part);
        let bits =
            if scalar.is_float() { code.builder.bitcast(part, scalar.unsigned()) } else { part };
        code.builder.convert(bits, Scalar::I64)
    };
    let values = values.into_iter().map(as_word).collect();
    // One statement may raise differently in two variants, which must not share a site.
    let site = code.site(ErrorKind::Raised, &format!("{raise:?}"));
    code.output.raises.insert(site, raise.clone());
    code.builder.push(Stmt::Fail { site, values });
}

/// Whether the site of the caught failure passes a test. Its entry is then its number plus one, so
/// the site that a pass adds later, for Ctrl-C, matches no entry.
fn test_site(code: &mut Code, test: SiteTest) -> Value {
    let (builder, tables) = (&mut code.builder, &mut code.output.module.tables);
    let table = TableId::new(tables.len());
    tables.push(Table { scalar: Scalar::U32, entries: Vec::new() });
    code.output.site_tests.push((table, test));
    let site = builder.emit(Scalar::U32, Expr::CaughtSite);
    let entry = builder.emit(Scalar::U32, Expr::Lookup(table, site));
    let wanted = builder.binary_with(BinaryOp::Add, site, 1);
    builder.eq(entry, wanted)
}

/// Whether the caught failure is of one of a handler's classes.
pub fn handler_matches(code: &mut Code, handler: &Handler) -> Value {
    let matches = test_site(code, SiteTest::IsSubclass(handler.classes.clone()));
    if !code.output.raises_from_python {
        return matches;
    }
    // Only the interpreter knows the class of what it has raised.
    let (verdict, condition) = (code.builder.var(matches), test_site(code, SiteTest::IsFromPython));
    code.builder.open();
    code.span = handler.span;
    let exception = code.builder.emit(Scalar::I64, Expr::CaughtValue);
    let answer =
        code.call_python("builtins.isinstance", handler.isinstance, &[exception], &Type::BOOL);
    code.builder.set(verdict, answer[0]);
    let then = code.builder.close();
    code.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
    code.builder.get(verdict)
}

/// The block that holds the caught exception or its arguments, or null.
pub fn caught_block(code: &mut Code) -> Value {
    let null = code.address(0);
    if !code.output.raises_blocks {
        return null;
    }
    let has_block = test_site(code, SiteTest::HasBlock);
    let word = code.builder.emit(Scalar::I64, Expr::CaughtValue);
    let block = code.builder.convert(word, Scalar::Ptr);
    code.builder.select(has_block, block, null)
}

/// Takes over the reference to [`caught_block`].
pub fn take_caught_block(code: &mut Code) -> Value {
    let block = caught_block(code);
    if code.output.raises_blocks {
        code.adopt(&[block]);
    }
    block
}

pub fn fill_handler_tables(output: &mut Output, host: &mut dyn Host) {
    if !output.site_tests.is_empty() {
        // The pass that limits recursion adds an equal site, which so gets a number that is known here.
        let (kind, message) = (ErrorKind::Recursion, "maximum recursion depth exceeded".into());
        output.module.add_site(Site { kind, message, span: None });
    }
    for (table, test) in &output.site_tests {
        let mut verdicts = FxHashMap::default();
        let mut entries = vec![0; output.module.sites.len().next_power_of_two()];
        for (number, site) in output.module.sites.iter().enumerate() {
            let raise = output.raises.get(&SiteId::new(number));
            let is_from_python = site.kind == ErrorKind::Raised && raise.is_none();
            let passes = match test {
                SiteTest::IsFromPython => is_from_python,
                SiteTest::HasBlock => raise.map_or(is_from_python, |raise| raise.is_in_block),
                SiteTest::IsSubclass(_) if is_from_python => false,
                SiteTest::IsSubclass(bases) => {
                    let builtin = || Static::Library(format!("builtins.{}", site.kind).into());
                    let class = raise.map_or_else(builtin, |raise| raise.class.clone());
                    *verdicts.entry(class).or_insert_with_key(|class| {
                        bases.iter().any(|base| host.is_subclass(class, base))
                    })
                }
            };
            entries[number] = if passes { number as u64 + 1 } else { 0 };
        }
        output.module.tables[table.index()].entries = entries;
    }
}
