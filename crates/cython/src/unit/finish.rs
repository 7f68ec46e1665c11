//! Puts the rows that were gathered into one set of tables, once no more can be added.

use std::collections::HashSet;

use hotloop_ir::limits::{MAX_C_FRAME_BYTES, in_units};
use hotloop_ir::{self as ir, Diagnostic, Expr, Stmt, visit};

use crate::model::limits::check_bytes;
use crate::model::symbols::{Declarations, ScopeId};
use crate::unit::entries::Entries;
use crate::unit::interface::Offered;
use crate::unit::stack_guards::StackGuards;
use crate::unit::tables::{Address, CStrings, ClassSource, Slot, Tables};
use crate::unit::{PythonUse, Unit};

pub struct Finished {
    pub module: ir::Module,
    pub tables: Tables,
    pub guards: StackGuards,
    pub python_uses: Vec<(String, u32, PythonUse)>,
    pub wrappers: Vec<crate::headers::Export>,
}

pub fn finish(
    mut unit: Unit,
    entries: Entries,
    Offered { exports, publics }: Offered,
) -> Result<Finished, Diagnostic> {
    let declarations = unit.declarations;
    unit.module.functions.iter_mut().for_each(ir::Function::flatten_ladders);
    let mut tables = Tables::default();
    let python_uses = unit.sites.locate(&unit, &mut tables);
    let guards = StackGuards::of(&unit);
    let Unit { mut module, state, types, spellings, wrappers, .. } = unit;
    let (state_size, slots) = state.finish();
    check_storage(&module, state_size)?;
    let tables = Tables {
        state_size,
        imports: import_order(declarations, &slots),
        slots,
        shapes: types.shapes,
        classes: types.classes,
        enums: types.enums,
        callables: entries.callables,
        thunks: entries.thunks,
        accessors: entries.accessors,
        exports,
        spellings: spellings.0,
        publics,
        c_strings: CStrings::of(&declarations[ScopeId::MAIN].directives),
        traces_lines: declarations[ScopeId::MAIN].directives.linetrace,
        cimports_numpy: declarations.scopes.iter().skip(1).any(|it| it.name == "numpy"),
        ..tables
    };
    set_linkage(&mut module, &tables);
    Ok(Finished { module, tables, guards, python_uses, wrappers: wrappers.into_values().collect() })
}

/// Lists the cimported modules in the order in which Cython imports them, which decides whether
/// modules that import each other can load: those with classes, used or not, then those with
/// variables, and then those whose functions are called.
fn import_order(declarations: &Declarations, slots: &[(u32, Slot)]) -> Vec<String> {
    let classes = declarations.classes.iter().filter(|class| class.extern_module.is_none());
    let variables =
        declarations.variables.iter().filter(|it| it.symbol.is_none() && it.accessors.is_none());
    let is_called = |scope: &ScopeId| {
        let name = &declarations[*scope].name;
        slots.iter().any(|it| matches!(&it.1, Slot::Import { module, .. } if module == name))
    };
    let groups: [HashSet<_>; 3] = [
        classes.map(|class| class.scope).collect(),
        variables.map(|variable| variable.scope).collect(),
        declarations.cimported.iter().copied().filter(is_called).collect(),
    ];
    let mut seen = HashSet::new();
    let scopes = groups
        .iter()
        .flat_map(|group| declarations.cimported.iter().filter(|it| group.contains(it)));
    scopes
        .filter(|scope| seen.insert(**scope))
        .map(|scope| declarations[*scope].name.clone())
        .collect()
}

/// Exports the functions that a row names or whose address is taken. The rest may be inlined
/// away.
fn set_linkage(module: &mut ir::Module, tables: &Tables) {
    let variants = tables.callables.iter().flat_map(|callable| &callable.variants);
    let methods = tables.classes.iter().flat_map(|class| match &class.source {
        ClassSource::Defined(definition) => &definition.vtable[..],
        _ => &[],
    });
    let addresses = variants.map(|variant| &variant.function).chain(methods.flatten());
    let exports = tables.exports.iter().map(|export| &export.address);
    let addresses = addresses.chain(exports).chain(tables.publics.iter().map(|public| &public.1));
    let symbols = addresses.filter_map(|address| match address {
        Address::Symbol(name) => Some(name),
        Address::State(_) | Address::Indirect(_) => None,
    });
    let behind_trampolines = tables.slots.iter().filter_map(|(_, slot)| match slot {
        Slot::Trampoline { for_c, own } => Some(for_c.iter().chain([own])),
        _ => None,
    });
    let named: HashSet<_> = symbols.chain(behind_trampolines.flatten()).collect();
    let mut taken = HashSet::new();
    for function in &module.functions {
        visit::walk(&function.body, &mut |stmt| {
            if let Stmt::Let(_, Expr::FunctionAddress(id)) = stmt {
                taken.insert(id.index());
            }
        });
    }
    for (index, function) in module.functions.iter_mut().enumerate() {
        if taken.contains(&index) || named.contains(&function.name) {
            function.linkage = ir::Linkage::C;
        }
    }
}

fn check_storage(module: &ir::Module, state_size: u32) -> Result<(), Diagnostic> {
    for function in &module.functions {
        let mut total = 0;
        visit::walk(&function.body, &mut |stmt| {
            if let Stmt::Let(_, Expr::Slot(bytes)) = stmt {
                total += *bytes as usize;
            }
        });
        if total > MAX_C_FRAME_BYTES {
            let name = function.name.rsplit_once('.').map_or(&*function.name, |it| it.0);
            let most = in_units(MAX_C_FRAME_BYTES);
            let message = format!("the local variables of `{name}` take more than {most}");
            let help = "make large arrays global, or allocate them with NumPy or `malloc`";
            return Err(Diagnostic::new(message, None).with_help(help));
        }
    }
    check_bytes("the memory for C globals", state_size, None)
}
