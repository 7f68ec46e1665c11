//! What a call of a routine or of a C function does.
//!
//! A result that the interpreter cannot compute depends on data only if some argument does. Otherwise it
//! can be any value, and an address that is made of it meets all others within its bounds.

use hotloop_ir::{Callee, Effect, Routine, Scalar};

use crate::contents::Contents;
use crate::memory::{Allocations, Start};
use crate::operations::Operand;
use crate::region::Mode;
use crate::trace::Access;
use crate::value::{Abstract, Choice, Origin, Shape};

pub(crate) struct ExternalCall<'a> {
    pub access: Access<'a>,
    pub allocations: &'a mut Allocations,
    pub arguments: &'a [Operand<'a>],
    pub result: Option<Scalar>,
}

impl ExternalCall<'_> {
    /// Gives the result, if there is one.
    pub fn run(mut self, callee: Callee) -> Abstract {
        let arguments = self.arguments;
        let (argument, state) = (|at: usize| arguments[at].value, &mut *self.access.state);
        match callee {
            Callee::Routine(Routine::Allocate) => {
                let is_zeroed = argument(1).as_constant() != Some(0);
                return self.allocate(Start { is_zeroed, has_header: true });
            }
            Callee::Routine(Routine::AllocateCells) => {
                return self.allocate(Start { is_zeroed: true, has_header: true });
            }
            Callee::Routine(routine @ (Routine::Malloc | Routine::Calloc)) => {
                let is_zeroed = routine == Routine::Calloc;
                return self.allocate(Start { is_zeroed, has_header: false });
            }
            Callee::Routine(Routine::CallPython) => {
                return Self { arguments: &arguments[2..], ..self }.pure_routine(true);
            }
            Callee::Routine(Routine::SetThreadNumber) => {
                let is_member = |it: &Abstract| it.form().is_some() && it.as_constant() != Some(-1);
                let member = Some(argument(0).clone()).filter(is_member);
                return std::mem::replace(&mut state.member, member)
                    .unwrap_or(Abstract::data(true));
            }
            Callee::Routine(Routine::Memcpy | Routine::Memmove) => {
                self.access.copy(argument(0), argument(1), argument(2));
                return argument(0).clone();
            }
            Callee::Routine(Routine::Memset) => {
                let contents = match argument(1).as_constant() {
                    Some(0) => Contents::zeros(),
                    _ => Contents::unknown(argument(1).choice()),
                };
                self.access.fill(argument(0), contents.into(), argument(2));
                return argument(0).clone();
            }
            Callee::Routine(routine @ (Routine::WillRead | Routine::WillWrite)) => {
                let mode = if routine == Routine::WillRead { Mode::Read } else { Mode::Write };
                let axes = [[argument(2), argument(3)], [argument(4), argument(5)]];
                self.access.visit(mode, argument(0), argument(1), axes);
            }
            _ if callee.has(Effect::Copies) => {
                self.access.fill(argument(0), Contents::data(true).into(), &Abstract::data(true));
            }
            _ if callee.has(Effect::Rearranges) => {
                state.memory.scribble(self.access.symbols, argument(0), &Contents::default());
            }
            _ if callee.has(Effect::Allocates) || callee.has(Effect::Stateless) => {
                return self.pure_routine(callee.has(Effect::Allocates));
            }
            _ if callee.has(Effect::IdentifiesThread) => {
                let own = Abstract { shape: Shape::Opaque(Origin::Thread), varies: true };
                return state.member.clone().unwrap_or(own);
            }
            _ if callee.has(Effect::Locks) => state.is_locked = true,
            _ if callee.has(Effect::Unlocks) => state.is_locked = false,
            _ => return self.unknown_function(callee),
        }
        Abstract::data(true)
    }

    fn allocate(&mut self, start: Start) -> Abstract {
        self.access.state.memory.allocate(self.allocations.next(self.access.site), start)
    }

    /// One that goes only by its arguments. If it `makes` a value or has no result, it writes through the
    /// first.
    fn pure_routine(&mut self, makes: bool) -> Abstract {
        let mut inputs = Choice::default();
        for Operand { scalar, value, .. } in self.arguments {
            let input = match value.sites(*scalar) {
                Some(_) => self.access.state.memory.influence(value),
                None if *scalar == Scalar::Ptr && value.varies => Choice::VARYING_DATA,
                None => value.choice(),
            };
            // Data that is the same in every iteration, such as a format, is as good as a constant.
            inputs |= Choice { is_data: input.is_data && input.varies, ..input };
        }
        if let Some(out) = self.arguments.first().filter(|_| makes || self.result.is_none()) {
            let mut contents = Contents::unknown(inputs);
            if makes {
                let new = self.allocate(Start { is_zeroed: false, has_header: true });
                self.access.state.memory.scribble(self.access.symbols, &new, &contents);
                contents.sites = new.sites(Scalar::Ptr).unwrap_or_default();
            }
            self.access.state.memory.scribble(self.access.symbols, out.value, &contents);
        }
        match self.result {
            Some(scalar) if !inputs.is_data => {
                Abstract::any(self.access.symbols, scalar, inputs.varies)
            }
            _ => Abstract::data(inputs.varies),
        }
    }

    /// It may write to all that its arguments lead to. One that takes nothing gives what is not in the
    /// program, such as the time.
    fn unknown_function(&mut self, callee: Callee) -> Abstract {
        let Access { symbols, state, .. } = &mut self.access;
        // An address may be passed as an integer.
        let kind = |it: &Operand| it.value.block(Scalar::Ptr).map_or(it.scalar, |_| Scalar::Ptr);
        let is_computed = |it: &Operand| match it.value.sites(kind(it)) {
            Some(sites) => !sites.is_empty() && state.memory.is_self_contained(it.value),
            None => it.scalar != Scalar::Ptr && !it.value.is_opaque(),
        };
        let is_formula = !self.arguments.is_empty()
            && !matches!(callee, Callee::Routine(_))
            && self.result != Some(Scalar::Ptr)
            && self.arguments.iter().all(is_computed);
        for argument in self.arguments {
            match argument.value.sites(kind(argument)) {
                Some(_) if is_formula => state.memory.hand_over(symbols, argument.value),
                _ => state.memory.escape(symbols, argument.value, kind(argument)),
            }
        }
        match self.result.filter(|_| is_formula) {
            Some(scalar) => Abstract::any(symbols, scalar, true),
            None => Abstract::data(true),
        }
    }
}
