//! Keeps a call's typed containers whole while other Python code runs in the middle of it.
//!
//! The GIL protects them until the call prints, runs a signal's handler or calls C, any of which can
//! let another thread in. So the call first *claims* them. Only compiled code changes a container,
//! and a call that would free memory in a claimed one waits for the claim to end. So does any call
//! on a container whose claimant frees memory in it.
//!
//! A shared struct is claimed too, by the calls that use a field with memory of its own. A call with
//! `nogil=True` holds its claim from start to end. Calls that free nothing never wait for each other.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hotloop_driver::function::{Effects, Type};
use hotloop_rt::fork::{self, PerProcess};
use hotloop_rt::{parallel, sharing};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use smallvec::{SmallVec, smallvec};

use crate::gil::Gil;

/// How often a call that waits looks again.
const WAIT_SLICE: Duration = Duration::from_micros(200);

static REGISTRY: PerProcess<Registry> = PerProcess::new();

#[derive(Default)]
struct Registry {
    /// In the order of their arrival, which is the order that conflicting ones are granted in.
    entries: Mutex<Vec<Entry>>,
    count: AtomicUsize,
    arrivals: AtomicUsize,
}

impl Registry {
    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Entry {
    number: usize,
    thread: usize,
    is_granted: bool,
    request: Request,
}

/// Whether any call has a claim, or waits for one.
#[inline]
pub fn are_any() -> bool {
    REGISTRY.peek().is_some_and(|registry| registry.count.load(Relaxed) > 0)
}

/// What a claim is for.
pub struct Request(SmallVec<[Claimed; 2]>);

struct Claimed {
    ty: Type,
    /// One without a block may be any of its type.
    block: Option<u64>,
    frees: bool,
}

impl Request {
    /// `blocks` has the word of each of the containers in `effects` that lies in the frame.
    pub fn of_call(effects: &Effects, blocks: &[u64]) -> Self {
        let mut blocks = blocks.iter().copied();
        let all = effects.containers.iter().map(|it| (it, it.word.and_then(|_| blocks.next())));
        let at_risk = all.filter(|(it, _)| it.is_at_risk);
        Self(
            at_risk
                .map(|(it, block)| Claimed { ty: it.ty.clone(), block, frees: it.may_free })
                .collect(),
        )
    }

    pub fn to_read(ty: Type, block: u64) -> Self {
        Self(smallvec![Claimed { ty, block: Some(block), frees: false }])
    }

    /// Whether it may free memory in a container that `other` claims.
    fn frees_in(&self, other: &Self) -> bool {
        let may_be_same = |a: &Claimed, b: &Claimed| {
            a.block.zip(b.block).map_or_else(|| a.ty == b.ty, |(a, b)| a == b)
        };
        self.0.iter().any(|own| own.frees && other.0.iter().any(|it| may_be_same(own, it)))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        self.frees_in(other) || other.frees_in(self)
    }
}

pub struct Claim {
    number: usize,
    generation: u32,
}

impl Claim {
    /// For a call that has held the GIL since there were no claims, so that none can conflict.
    pub fn at_once(request: Request) -> Self {
        Self::enter(request, true)
    }

    fn enter(request: Request, is_granted: bool) -> Self {
        let registry = REGISTRY.get();
        let (number, thread) = (registry.arrivals.fetch_add(1, Relaxed), sharing::current_thread());
        registry.entries().push(Entry { number, thread, is_granted, request });
        registry.count.fetch_add(1, Relaxed);
        Self { number, generation: fork::generation() }
    }

    /// Waits for the conflicting claims to end, without the GIL.
    #[cold]
    pub fn acquire(py: Python<'_>, request: Request) -> PyResult<Self> {
        let claim = Self::enter(request, false);
        while !claim.try_grant()? {
            let mut gil = Gil::new(py);
            gil.release();
            std::thread::sleep(WAIT_SLICE);
            gil.take().check_signals()?;
        }
        Ok(claim)
    }

    fn try_grant(&self) -> PyResult<bool> {
        let mut entries = REGISTRY.get().entries();
        let Some(position) = self.position(&entries) else { return Ok(true) };
        let own = &entries[position];
        // A call from inside another cannot wait for that one, nor for any that does.
        let may_be_outer = |other: &Entry| other.thread == own.thread || parallel::is_in_loop();
        let is_nested = entries[..position].iter().any(may_be_outer);
        for (at, other) in entries.iter().enumerate() {
            let is_ahead = other.is_granted || (at < position && !is_nested);
            if at == position || !is_ahead || !own.request.conflicts_with(&other.request) {
                continue;
            }
            if !may_be_outer(other) {
                return Ok(false);
            }
            if own.request.frees_in(&other.request) {
                return Err(PyRuntimeError::new_err(
                    "a typed container or an instance cannot be resized, or have an item or a field \
                     replaced, from inside a compiled call that is using it; change it after that \
                     call, or pass that a copy",
                ));
            }
        }
        entries[position].is_granted = true;
        Ok(true)
    }

    /// A forked child starts with no claims.
    fn position(&self, entries: &[Entry]) -> Option<usize> {
        let position = entries.iter().position(|entry| entry.number == self.number);
        position.filter(|_| self.generation == fork::generation())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let registry = REGISTRY.get();
        let mut entries = registry.entries();
        if let Some(position) = self.position(&entries) {
            entries.remove(position);
            registry.count.fetch_sub(1, Relaxed);
        }
    }
}
