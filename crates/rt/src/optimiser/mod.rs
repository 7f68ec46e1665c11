//! The client of the optimiser: a process of its own, started on demand, that runs LLVM.
//!
//! The client has no thread. [`submit`] appends to a file in memory, and whoever next asks about a
//! [`Ticket`] collects every reply that has arrived. `channel` describes what the two processes
//! share, and `spawn` how the optimiser comes to be nobody's child.
//!
//! A crash or a hang of LLVM fails one ticket. An optimiser that itself dies or cannot start is not
//! started again: it costs one warning, and then every ticket fails at once. A forked child starts
//! afresh.

mod channel;
mod spawn;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::fork::{self, Lock, PerProcess};
use crate::warnings;
use channel::{Channel, Reply, Request};

/// The command that runs the optimiser's script.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Object,
    Assembly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The ticket is from before a `fork`. Submit the text again.
    Abandoned,
    /// The optimiser died or could not start. The user has been warned.
    Unavailable,
    /// LLVM refused the text, or crashed or hung on it.
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

type Outcome = Result<Vec<u8>, Error>;

static LAUNCHER: Lock<Option<Launcher>> = Lock::new(None);
static CLIENT: PerProcess<Client> = PerProcess::new();

/// Says how to start the optimiser, and starts nothing.
pub fn configure(launcher: Launcher) {
    LAUNCHER.with(|current| *current = Some(launcher));
}

/// Starts the optimiser ahead of a request that is sure to come.
pub fn start() {
    let client = CLIENT.get();
    client.state.with(|state| {
        if state.failure.is_none()
            && let Err(reason) = client.start()
        {
            state.give_up(&reason);
        }
    });
}

/// Queues LLVM text to be compiled for the named instruction set. It never waits for the optimiser.
pub fn submit(text: String, isa_name: &str, output: Output) -> Ticket {
    let (client, outcome) = (CLIENT.get(), Arc::new(OnceLock::new()));
    let id = client.state.with(|state| {
        state.last_id += 1;
        state.waiting.insert(state.last_id, Arc::clone(&outcome));
        if let Some(error) = state.failure.clone() {
            state.fail_all(&error);
        } else if let Err(reason) = client.start() {
            state.give_up(&reason);
        } else {
            client.send(state, state.last_id, Request::Compile { text: &text, isa_name, output });
        }
        state.last_id
    });
    Ticket { client, id, outcome, generation: fork::generation(), asked: AtomicU32::new(0) }
}

/// A compilation that was asked for. Dropping it withdraws the request.
pub struct Ticket {
    client: &'static Client,
    id: u64,
    outcome: Arc<OnceLock<Outcome>>,
    generation: u32,
    /// Roughly how often `is_ready` has said no.
    asked: AtomicU32,
}

impl Ticket {
    /// Whether [`Self::poll`] has an answer.
    ///
    /// This is a few loads, unless a reply has just arrived. A killed optimiser announces nothing,
    /// so one call in a thousand also asks the system whether it lives.
    #[inline]
    pub fn is_ready(&self) -> bool {
        if self.outcome.get().is_some() || self.is_abandoned() {
            return true;
        }
        let asked = self.asked.load(Relaxed).wrapping_add(1);
        self.asked.store(asked, Relaxed);
        (self.client.has_news() || asked.is_multiple_of(1024)) && self.refresh()
    }

    /// The answer, if there is one yet. It can be asked for again.
    pub fn poll(&self) -> Option<Outcome> {
        if self.outcome.get().is_none() && !self.is_abandoned() {
            self.refresh();
        }
        self.answer()
    }

    /// Waits for the answer, and puts this request ahead of those that nobody waits for.
    pub fn wait(&self, timeout: Duration) -> Option<Outcome> {
        if self.outcome.get().is_some() || self.is_abandoned() {
            return self.answer();
        }
        let (client, start) = (self.client, Instant::now());
        client.state.with(|state| client.send(state, self.id, Request::Hurry));
        while !self.refresh() && start.elapsed() < timeout {
            client.sleep(&self.outcome, timeout.saturating_sub(start.elapsed()));
        }
        self.answer()
    }

    #[inline]
    fn is_abandoned(&self) -> bool {
        self.generation != fork::generation()
    }

    #[cold]
    fn refresh(&self) -> bool {
        self.client.state.with(|state| self.client.collect(state));
        self.outcome.get().is_some()
    }

    fn answer(&self) -> Option<Outcome> {
        self.outcome.get().cloned().or_else(|| {
            let message = "the compilation belongs to the process that forked this one";
            self.is_abandoned()
                .then(|| Err(Error { kind: ErrorKind::Abandoned, message: message.into() }))
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.outcome.get().is_none() && !self.is_abandoned() {
            self.client.state.with(|state| {
                state.waiting.remove(&self.id);
                self.client.send(state, self.id, Request::Withdraw);
            });
        }
    }
}

impl std::fmt::Debug for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ticket").field("id", &self.id).finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Client {
    /// Set, written and read under `state`'s lock. Only its news and its bell are used without.
    channel: OnceLock<Channel>,
    /// No other kind of lock is taken first, so tickets may be used inside any [`Lock`].
    state: Lock<State>,
    /// Whether a thread is asleep on the bell. Only one can be, since hearing it silences it.
    has_listener: Mutex<bool>,
    /// Signalled when the listener wakes.
    listened: Condvar,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: HashMap<u64, Arc<OnceLock<Outcome>>>,
    failure: Option<Error>,
}

impl State {
    fn fail_all(&mut self, error: &Error) {
        for (_, outcome) in self.waiting.drain() {
            outcome.get_or_init(|| Err(error.clone()));
        }
    }

    fn give_up(&mut self, reason: &str) {
        let message = format!("hotloop's optimiser {reason}");
        warnings::push(format!("{message}. Kernels run on slower baseline code from here on."));
        let error = Error { kind: ErrorKind::Unavailable, message };
        self.fail_all(&error);
        self.failure = Some(error);
    }
}

impl Client {
    #[inline]
    fn has_news(&self) -> bool {
        self.channel.get().is_some_and(Channel::has_news)
    }

    fn start(&self) -> Result<(), String> {
        if self.channel.get().is_none() {
            let launcher = LAUNCHER.with(|launcher| launcher.clone());
            let launcher = launcher.ok_or("has not been told how to start")?;
            let channel = Channel::open(&launcher).map_err(|error| {
                format!("could not be started with `{}`: {error}", launcher.program.display())
            })?;
            self.channel.get_or_init(|| channel);
        }
        Ok(())
    }

    fn live_channel(&self, state: &mut State) -> Option<&Channel> {
        let channel = self.channel.get().filter(|_| state.failure.is_none())?;
        if !channel.is_intact() {
            state.give_up("has been cut off: the program closed its file descriptors");
            return None;
        }
        Some(channel)
    }

    fn send(&self, state: &mut State, id: u64, request: Request) {
        if let Some(channel) = self.live_channel(state)
            && let Err(error) = channel.send(id, request)
        {
            channel.close();
            state.give_up(&format!("could not be reached: {error}"));
        }
    }

    /// Hands out the replies that have arrived, and notices the optimiser's end.
    fn collect(&self, state: &mut State) {
        let Some(channel) = self.live_channel(state) else { return };
        // Asked first, so that its last replies are not missed.
        let has_ended = channel.has_ended();
        let received = channel.receive(|Reply { id, output }| {
            if let Some(outcome) = state.waiting.remove(&id) {
                let rejected = |message| Error { kind: ErrorKind::Rejected, message };
                outcome.get_or_init(|| output.map_err(rejected));
            }
        });
        let reason = match received {
            Err(error) => format!("could not be heard: {error}"),
            Ok(()) if has_ended => format!("has stopped: {}", channel.last_words()),
            Ok(()) => return,
        };
        channel.close();
        state.give_up(&reason);
    }

    /// Sleeps until there may be a reply.
    ///
    /// A reply is counted before its bell rings, and stays news until it has been handed out. So
    /// if there is neither news nor an outcome, in that order, the bell is still to ring.
    fn sleep(&self, outcome: &OnceLock<Outcome>, time: Duration) {
        let lock = || self.has_listener.lock().unwrap_or_else(PoisonError::into_inner);
        let mut has_listener = lock();
        let Some(channel) = self.channel.get() else { return };
        if channel.has_news() || outcome.get().is_some() {
            return;
        }
        if *has_listener {
            return drop(self.listened.wait_timeout(has_listener, time));
        }
        *has_listener = true;
        drop(has_listener);
        channel.listen(time);
        *lock() = false;
        self.listened.notify_all();
    }
}
