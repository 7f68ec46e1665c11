//! Stencils. A call of one is a nest of loops in the caller, around a call of its kernel.
//!
//! ```text
//! @stencil                            out = frame(a, ((-1, 1),))
//! def smooth(a):              =>      for i in range(1, len(a) - 1):
//!     return a[-1] + a[1]                 out[i] = smooth(Relative(a, (i,)))
//! ```
//!
//! A subscript of a parameter that holds an [`Internal::Relative`] has the position added to it, and
//! is then an ordinary subscript. So the passes see what they would see of loops written by hand.

use std::rc::Rc;

use hotloop_ir::{Diagnostic, Schedule};
use hotloop_syntax::ast::Expr;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::arrays::views::{require_writable, store, view_at};
use crate::infer::operations::calls::{Arguments, call, compute_all};
use crate::infer::operations::convert::{as_index, present, unwrapped};
use crate::infer::operations::invoke::call_scalar;
use crate::infer::operations::library::{call_library, take_arguments};
use crate::infer::operations::subscripts::new_slice;
use crate::resolve::Symbol;
use crate::resolve::stencil::Kernel;
use crate::typed::{Operand, Word};
use crate::{Internal, Static, Type};

/// Each option is `None` unless it was given.
pub struct Stencil {
    kernel: Operand,
    /// For each axis, the least and the greatest offset.
    neighborhood: Operand,
    /// The value of the border.
    cval: Operand,
    /// The names of the parameters whose subscripts are not relative.
    standard_indexing: Operand,
    /// For each axis, a number that is added to every offset.
    index_offsets: Operand,
}

/// An argument whose subscripts in the kernel are relative.
struct Window {
    parameter: Symbol,
    /// Its place among the arguments.
    place: usize,
}

/// `stencil(kernel, ...)` in compiled code. Without a kernel it gives a decorator.
pub fn new_stencil(cx: &mut Context, arguments: &mut Arguments) -> Result<Operand> {
    compute_all(cx, arguments)?;
    let names = ["func_or_mode", "neighborhood", "cval", "standard_indexing", "index_offsets"];
    Ok(Operand::internal(Internal::Stencil, &take_arguments(cx, arguments, names, 0)?))
}

impl Stencil {
    /// `members` are the kernel and then the options, in the order of the fields.
    pub fn new(members: impl IntoIterator<Item = Operand>) -> Self {
        let mut members = members.into_iter();
        let [kernel, neighborhood, cval, standard_indexing, index_offsets] =
            std::array::from_fn(|_| members.next().unwrap_or_else(Operand::none));
        Self { kernel, neighborhood, cval, standard_indexing, index_offsets }
    }

    pub fn apply(self, cx: &mut Context, mut arguments: Arguments) -> Result<Operand> {
        compute_all(cx, &mut arguments)?;
        let is_mode = self.kernel.constant_text().as_deref() == Some("constant");
        if let ([kernel], true) =
            (&arguments.positional[..], is_mode || self.kernel.ty == Type::None)
        {
            let Self { neighborhood, cval, standard_indexing, index_offsets, .. } = self;
            let members = [kernel.clone(), neighborhood, cval, standard_indexing, index_offsets];
            return Ok(Operand::internal(Internal::Stencil, &members));
        }
        // A call from Python has no line in compiled code, so its errors point at the kernel.
        let (source, call) = (self.source(cx)?, cx.location);
        if cx.is_library() {
            cx.location.span = source.scope.tree.span;
        }
        let outcome = self.nest(cx, &source, arguments);
        cx.location = call;
        outcome
    }

    fn nest(&self, cx: &mut Context, source: &Source, mut arguments: Arguments) -> Result<Operand> {
        let out = present(cx, arguments.remove("out").unwrap_or_else(Operand::none));
        if !arguments.keywords.is_empty() {
            refuse!(cx, "a stencil takes its arguments by position, apart from `out`");
        }
        let given = arguments.positional;
        let Some(first) = given.first().filter(|first| !first.shape().is_empty()) else {
            refuse!(cx, "the first argument of a stencil must be an array with dimensions");
        };
        let ndim = first.shape().len();
        let windows = self.windows(cx, source, &given)?;
        let relative_to = |position: &[Word]| {
            let mut arguments = given.clone();
            for Window { place, .. } in &windows {
                let members = [given[*place].clone(), Operand::ints(position)];
                arguments[*place] = Operand::internal(Internal::Relative, &members);
            }
            arguments
        };
        let anywhere = cx.builder.placeholder(&Type::tuple(vec![Type::INT; ndim]));
        let sample = relative_to(&anywhere.words);
        let (_, result) = cx.block(|cx| self.call_kernel(cx, sample.clone()))?;
        let Some(element) = result.ty.as_element() else {
            refuse!(cx, "the kernel of a stencil must return a number, not {}", result.ty);
        };
        let neighborhood = match self.neighborhood.ty {
            Type::None => infer_neighborhood(cx, source, &windows, &sample, ndim)?,
            _ => self.neighborhood.clone(),
        };
        if out.ty != Type::None {
            require_writable(cx, &out)?;
        }
        let others: Vec<_> = windows.iter().map(|window| given[window.place].clone()).collect();
        let (others, dtype) = (Operand::tuple(&others), Operand::class(element.ty()));
        let question = [first.clone(), others, neighborhood, self.cval.clone(), dtype, out];
        let frame = call_library(cx, "hotloop.stencil._frame", question.into())?.members();
        let [out, starts, stops] = &frame[..] else { return Err(Error::Consequent) };

        let (offsets, mut schedule) = (self.offsets(cx, ndim)?, self.schedule(cx, &given));
        let (nest, ()) = cx.block(|cx| {
            let (mut position, mut centre) = (Vec::new(), Vec::new());
            for ((start, stop), offset) in starts.words.iter().zip(&stops.words).zip(offsets) {
                let schedule = std::mem::replace(&mut schedule, Schedule::Serial);
                let (index, _) = cx.begin_for(Operand::range(*start, *stop, Word::ONE), schedule);
                position.push(index);
                centre.push(cx.builder.add(index, offset));
            }
            let statement = cx.builder.begin_statement();
            let stored = self.call_kernel(cx, relative_to(&centre)).and_then(|value| {
                let element = view_at(cx, out, &position);
                store(cx, &element, value)
            });
            cx.builder.end_statement(statement, true);
            stored
        })?;
        cx.builder.extend(nest);
        Ok(out.clone())
    }

    fn source(&self, cx: &mut Context) -> Result<Rc<Source>> {
        match &self.kernel.ty {
            Type::Static(Static::Function(function)) => cx.load(*function),
            Type::Internal(Internal::Closure(closure), _) => cx.variants.loader.inner(closure),
            other => refuse!(cx, "the kernel of a stencil cannot be {other}";
                "write it as a lambda or an inner function, or decorate it with stencil"
            ),
        }
    }

    fn call_kernel(&self, cx: &mut Context, arguments: Vec<Operand>) -> Result<Operand> {
        let result = match self.kernel.ty {
            Type::Static(Static::Function(function)) => call_scalar(cx, function, arguments.into()),
            _ => call(cx, self.kernel.clone(), arguments.into()),
        };
        result.map(|result| unwrapped(cx, result))
    }

    /// That of the outermost loop. Threads do not share a kernel that could free memory which
    /// another one uses, as by resizing a list.
    fn schedule(&self, cx: &Context, given: &[Operand]) -> Schedule {
        let is_store = |ty: &Type| matches!(ty, Type::Container(..) | Type::Cells(_));
        let has_store = given.iter().chain([&self.kernel]).any(|it| it.ty.contains(&is_store));
        if cx.may_start_threads() && !has_store { Schedule::Parallel } else { Schedule::Serial }
    }

    fn offsets(&self, cx: &mut Context, ndim: usize) -> Result<Vec<Word>> {
        match self.index_offsets.ty.members().len() {
            _ if self.index_offsets.ty == Type::None => Ok(vec![Word::ZERO; ndim]),
            count if count != ndim => refuse!(cx, "index_offsets needs an integer for each axis"),
            _ => {
                let offsets = self.index_offsets.members().into_iter();
                offsets.map(|offset| as_index(cx, offset, "an offset")).collect()
            }
        }
    }

    /// The places of the parameters that `standard_indexing` names.
    fn standard_places(&self, cx: &Context, source: &Source) -> Result<Vec<usize>> {
        let names = self.standard_indexing.clone().one_or_many();
        let place = |name: &Operand| {
            let Some(name) = name.constant_text() else {
                refuse!(cx, "standard_indexing takes a tuple of constant strings");
            };
            match source.scope.tree.parameters.iter().position(|it| *it.name == *name) {
                Some(0) => refuse!(cx, "the first argument of a stencil is indexed relatively"),
                Some(place) => Ok(place),
                None => refuse!(cx, "standard_indexing names '{name}', which is no parameter"),
            }
        };
        names.iter().filter(|name| name.ty != Type::None).map(place).collect()
    }

    fn windows(&self, cx: &Context, source: &Source, given: &[Operand]) -> Result<Vec<Window>> {
        let kernel = Kernel { resolution: &source.resolution, scope: &source.scope };
        let (standard, mut windows) = (self.standard_places(cx, source)?, Vec::new());
        for (place, (written, argument)) in
            source.scope.tree.parameters.iter().zip(given).enumerate()
        {
            let name = &written.name;
            let parameter = source.scope.symbol_named(name).ok_or(Error::Consequent)?;
            if let Some(target) = kernel.store_to(parameter) {
                let error =
                    error_at(target, "the kernel of a stencil cannot assign to its arguments");
                return Err(error.help("return the value"));
            } else if standard.contains(&place) {
                continue;
            } else if argument.array().is_some() && kernel.is_renamed(parameter) {
                refuse!(cx, "the kernel assigns '{name}', renames it or uses it in an inner function";
                    "index the parameter itself, or name it in standard_indexing"
                );
            } else if kernel.indices_of(parameter).is_empty() {
                continue;
            } else if argument.shape().len() != given[0].shape().len() {
                refuse!(cx, "'{name}' is indexed relatively, but is {} beside {}", argument.ty, given[0].ty;
                    "name it in standard_indexing"
                );
            }
            windows.push(Window { parameter, place });
        }
        Ok(windows)
    }
}

fn error_at(expr: &Expr, message: &str) -> Error {
    Diagnostic::new(message, expr.span).into()
}

/// The least and the greatest offset along each axis. `arguments` are those of the kernel.
fn infer_neighborhood(
    cx: &mut Context,
    source: &Source,
    windows: &[Window],
    arguments: &[Operand],
    ndim: usize,
) -> Result<Operand> {
    if windows.is_empty() {
        refuse!(cx, "the kernel of this stencil indexes no array relatively"; "give a neighborhood");
    }
    let kernel = Kernel { resolution: &source.resolution, scope: &source.scope };
    let (caller, types) = (cx.globals(), Operand::tuple(arguments).ty);
    let globals = source.globals(cx.variants.host, types.members(), Some(caller))?;
    let mut look_up = |expr: &Expr| {
        let name = expr.as_name()?;
        let value = match source.resolution.symbol(expr) {
            None => Operand::from(&cx.variants.host.global(globals, name).ok()??),
            Some(symbol) if source.resolution.variable(symbol).has_one_binding => {
                let place = source.scope.tree.parameters.iter().position(|it| it.name == name)?;
                arguments.get(place)?.clone()
            }
            Some(_) => return None,
        };
        value.constant_int()?.try_into().ok()
    };
    let mut reach = vec![[0, 0]; ndim];
    for index in windows.iter().flat_map(|window| kernel.indices_of(window.parameter)) {
        let Some(offsets) = kernel.offsets(index, &mut look_up) else {
            let error = error_at(index, "this offset is not a constant integer");
            return Err(error.help("give the stencil a neighborhood, as in ((-1, 1),)"));
        };
        for ([least, greatest], offset) in reach.iter_mut().zip(offsets) {
            (*least, *greatest) = (offset.min(*least), offset.max(*greatest));
        }
    }
    let pairs: Vec<_> = reach.iter().map(|pair| Operand::ints(&pair.map(Word::int))).collect();
    Ok(Operand::tuple(&pairs))
}

/// The index that a relative one stands for at `position`.
pub fn shifted(cx: &mut Context, index: Operand, position: &[Word]) -> Result<Operand> {
    let items = index.one_or_many();
    if items.len() != position.len() {
        refuse!(cx, "a relative index needs an offset for each of the {} axes", position.len());
    }
    let shift = |(item, centre): (Operand, &Word)| {
        let mut add = |offset: Operand| {
            let offset = as_index(cx, offset, "an offset")?;
            Ok::<_, Error>(Operand::int(cx.builder.add(*centre, offset)))
        };
        match (&item.ty, &item.members()[..]) {
            (Type::Slice(bounds), _) if bounds[..2].contains(&Type::None) => {
                refuse!(cx, "a relative slice needs a start and a stop")
            }
            (Type::Slice(_), [start, stop, step]) => {
                let bounds = [add(start.clone())?, add(stop.clone())?, step.clone()];
                new_slice(cx, bounds)
            }
            _ => add(item),
        }
    };
    let items = items.into_iter().zip(position).map(shift).collect::<Result<Vec<_>>>()?;
    Ok(Operand::tuple(&items))
}
