//! Carries out a [`GilPolicy`] during a function's call, and looks for Ctrl-C.

use hotloop_driver::function::Effects;
use hotloop_rt::sharing::{self, CallerState};
use hotloop_rt::system::{self, interrupt};
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::callback;
use super::claims::{self, Claim, Request};
use crate::gil::{Gil, GilPolicy};

pub struct CallGuard<'a, 'py> {
    /// The first field, so that the GIL is taken back before the claim is dropped.
    gil: Gil<'py>,
    policy: GilPolicy,
    effects: &'a Effects,
    /// The containers that the call has yet to claim.
    blocks: SmallVec<[u64; 4]>,
    claim: Option<Claim>,
    /// How often SIGINT had arrived when the call first polled.
    signals_before: Option<usize>,
}

impl<'a, 'py> CallGuard<'a, 'py> {
    #[inline(always)]
    pub fn new(py: Python<'py>, effects: &'a Effects, nogil: bool) -> Self {
        Self {
            gil: Gil::new(py),
            policy: GilPolicy::of_function(effects, nogil),
            effects,
            blocks: SmallVec::new(),
            claim: None,
            signals_before: None,
        }
    }

    /// Comes just before the call, whose arguments are in `frame`.
    #[inline(always)]
    pub fn start(&mut self, frame: &[u64]) -> PyResult<()> {
        let effects = self.effects;
        if self.policy == GilPolicy::Released && effects.has_containers_at_risk() {
            self.find_blocks(frame);
            self.acquire()?;
        }
        match self.policy {
            GilPolicy::Kept if !effects.containers.is_empty() => {
                self.find_blocks(frame);
                if claims::are_any() || effects.calls_python || effects.foreign_calls.plain {
                    self.acquire()?;
                }
            }
            GilPolicy::Kept => {}
            _ if effects.calls_c && self.gil.should_stop() => {
                return Err(PyErr::fetch(self.gil.take()));
            }
            GilPolicy::Released => self.gil.release(),
            GilPolicy::ReleasedWhenLong => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn find_blocks(&mut self, frame: &[u64]) {
        self.blocks.extend(self.effects.containers.iter().filter_map(|it| Some(frame[it.word?])));
    }

    fn request(&self) -> Request {
        Request::of_call(self.effects, &self.blocks)
    }

    #[cold]
    fn acquire(&mut self) -> PyResult<()> {
        self.claim = Some(Claim::acquire(self.gil.take(), self.request())?);
        Ok(())
    }

    /// Returns true with a signal handler's exception set.
    pub fn should_stop(&mut self) -> bool {
        let signals_before = *self.signals_before.get_or_insert_with(|| {
            // A GIL that is still held gets the handler armed when it is released.
            if self.policy != GilPolicy::ReleasedWhenLong {
                interrupt::arm();
            }
            interrupt::arrivals()
        });
        if self.policy != GilPolicy::Kept {
            return self.gil.should_stop();
        }
        if self.claim.is_none() && !self.effects.containers.is_empty() {
            self.claim = Some(Claim::at_once(self.request()));
        }
        if self.must_lend() {
            return self.gil.should_stop();
        }
        if interrupt::arrivals() != signals_before {
            if system::is_main_thread() {
                interrupt::take();
            } else {
                // Only the main thread runs handlers. This lets it in whenever it asks.
                self.gil.release();
            }
        }
        self.gil.run_signal_handlers()
    }

    /// Whether the workers of a parallel loop need the GIL. They then have it until the loop ends.
    fn must_lend(&self) -> bool {
        match sharing::caller_state() {
            CallerState::Alone => false,
            // C code that takes the GIL does not say so, and may be what the wait is for.
            CallerState::Waiting if self.effects.foreign_calls.plain => true,
            _ => self.gil.is_released() || (self.effects.calls_python && callback::is_gil_wanted()),
        }
    }
}
