//! The `HOTLOOP_*` environment variables.
//!
//! [`TABLE`] declares each one once. They are read together on first use, and a bad value costs one
//! warning and leaves the default. To add one, add a field, a row, and a row in `docs/settings.md`.

use std::ffi::{OsStr, OsString};
use std::path::{self, PathBuf};
use std::time::Duration;

use crate::fork::{Lock, OnceCell};
use crate::system::{ISA_HELP, ISA_NAMES, affinity};
use crate::threads::{self, MAX_THREADS};
use crate::warnings;

/// The settings in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The count that the environment asks for. [`threads::get`] has the count to use.
    pub num_threads: Option<ThreadsSetting>,
    pub bind: BindSetting,
    pub caller_works: bool,
    /// How long an idle worker spins before it sleeps.
    pub spin: Duration,
    pub tier: TierSetting,
    /// `native`, or the name of the best target that generated code may use.
    pub isa: &'static str,
    /// An absolute path, or `None` if the cache is off or there is no home to put it in.
    pub cache_dir: Option<PathBuf>,
    /// Whether the names of compiled code go to [`crate::perf_map`].
    pub perf_map: bool,
    /// [`crate::debugging::is_on`] has what follows from it.
    pub debug_info: DebugSetting,
    /// The variables that held a good value.
    from_environment: Vec<&'static str>,
}

/// A thread count, and the variable that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadsSetting {
    pub count: usize,
    pub variable: &'static str,
}

/// Where workers run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindSetting {
    None,
    Cores,
    List(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TierSetting {
    Auto,
    Baseline,
    /// A function's baseline code hands each long loop to optimised code at once. It is for tests.
    Mixed,
    Optimized,
}

/// Whether compiled code is shown to debuggers and profilers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugSetting {
    /// If the process runs under a debugger.
    Auto,
    On,
    Off,
}

/// One variable.
pub struct Setting {
    pub name: &'static str,
    /// The default, as the manual words it.
    pub default: &'static str,
    /// The values that it takes, worded to follow "expected".
    pub help: &'static str,
    /// Stores a good value; returns `None` and changes nothing for a bad one.
    parse: fn(&mut Settings, &OsStr) -> Option<()>,
    show: fn(&Settings) -> String,
}

const NUM_THREADS: &str = "HOTLOOP_NUM_THREADS";
/// Other libraries' variables that give the thread count if hotloop's does not, in order.
const OTHER_NUM_THREADS: [&str; 2] = ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS"];
pub(crate) const CACHE_DIR: &str = "HOTLOOP_CACHE_DIR";
const DEFAULT_SPIN: Duration = Duration::from_micros(50);
const MAX_SPIN_US: u64 = 1_000_000;

/// The spellings of a setting that takes one of a few words.
type Words<T> = &'static [(&'static str, T)];

const BINDINGS: Words<BindSetting> = &[("none", BindSetting::None), ("cores", BindSetting::Cores)];
const DEBUGGING: Words<DebugSetting> =
    &[("auto", DebugSetting::Auto), ("1", DebugSetting::On), ("0", DebugSetting::Off)];
const SWITCH: Words<bool> = &[("1", true), ("0", false)];
const TIERS: Words<TierSetting> = &[
    ("auto", TierSetting::Auto),
    ("baseline", TierSetting::Baseline),
    ("mixed", TierSetting::Mixed),
    ("optimized", TierSetting::Optimized),
];

pub static TABLE: [Setting; 9] = [
    Setting {
        name: NUM_THREADS,
        default: "NUMBA_NUM_THREADS, else OMP_NUM_THREADS, else the smaller of the affinity mask and the cgroup quota",
        help: "a whole number from 1 to 1024",
        parse: |all, value| {
            thread_count(text(value)?, NUM_THREADS).map(|count| all.num_threads = Some(count))
        },
        show: |all| {
            all.num_threads.map_or_else(|| threads::default_count().0, |it| it.count).to_string()
        },
    },
    Setting {
        name: "HOTLOOP_BIND",
        default: "none",
        help: "none, cores, or a CPU list such as 0-3,8",
        parse: |all, value| {
            let list = || affinity::parse_list(text(value)?).map(BindSetting::List);
            choose(BINDINGS, value).or_else(list).map(|bind| all.bind = bind)
        },
        show: |all| match &all.bind {
            BindSetting::List(cpus) => Vec::from_iter(cpus.iter().map(usize::to_string)).join(","),
            word => spell(BINDINGS, word),
        },
    },
    Setting {
        name: "HOTLOOP_CALLER_WORKS",
        default: "1",
        help: "1 or 0",
        parse: |all, value| choose(SWITCH, value).map(|works| all.caller_works = works),
        show: |all| spell(SWITCH, &all.caller_works),
    },
    Setting {
        name: "HOTLOOP_SPIN_US",
        default: "50",
        help: "microseconds, from 0 to 1000000",
        parse: |all, value| {
            let micros = text(value)?.parse().ok().filter(|&micros| micros <= MAX_SPIN_US);
            micros.map(|micros| all.spin = Duration::from_micros(micros))
        },
        show: |all| all.spin.as_micros().to_string(),
    },
    Setting {
        name: "HOTLOOP_TIER",
        default: "auto",
        help: "auto, baseline, mixed or optimized",
        parse: |all, value| choose(TIERS, value).map(|tier| all.tier = tier),
        show: |all| spell(TIERS, &all.tier),
    },
    Setting {
        name: "HOTLOOP_ISA",
        default: "native",
        help: ISA_HELP,
        parse: |all, value| {
            let given = text(value)?;
            ISA_NAMES
                .iter()
                .find(|name| name.eq_ignore_ascii_case(given))
                .map(|name| all.isa = name)
        },
        show: |all| all.isa.into(),
    },
    Setting {
        name: CACHE_DIR,
        default: "$XDG_CACHE_HOME/hotloop, else ~/.cache/hotloop",
        help: "a folder, or off",
        parse: |all, value| {
            // Made absolute now, so that a later `chdir` does not move the cache.
            let off = choose(&[("off", ())], value).is_some();
            all.cache_dir = if off { None } else { Some(path::absolute(value).ok()?) };
            Some(())
        },
        show: |all| all.cache_dir.as_ref().map_or("off".into(), |it| it.display().to_string()),
    },
    Setting {
        name: "HOTLOOP_PERF_MAP",
        default: "0",
        help: "1 or 0",
        parse: |all, value| choose(SWITCH, value).map(|writes| all.perf_map = writes),
        show: |all| spell(SWITCH, &all.perf_map),
    },
    Setting {
        name: "HOTLOOP_DEBUG_INFO",
        default: "auto",
        help: "auto, 1 or 0",
        parse: |all, value| choose(DEBUGGING, value).map(|shows| all.debug_info = shows),
        show: |all| spell(DEBUGGING, &all.debug_info),
    },
];

fn text(value: &OsStr) -> Option<&str> {
    value.to_str().map(str::trim)
}

fn choose<T: Clone>(words: Words<T>, value: &OsStr) -> Option<T> {
    let text = text(value)?;
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, it)| it.clone())
}

fn spell<T: PartialEq>(words: Words<T>, value: &T) -> String {
    words.iter().filter(|(_, it)| it == value).map(|(word, _)| *word).collect()
}

fn thread_count(text: &str, variable: &'static str) -> Option<ThreadsSetting> {
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_THREADS).contains(count))?;
    Some(ThreadsSetting { count, variable })
}

impl Settings {
    /// Reads the settings from `environment`, and returns them with a warning for each bad value.
    fn read(environment: impl Fn(&str) -> Option<OsString>) -> (Self, Vec<String>) {
        // `NAME= command` is the shell's way to switch a variable off.
        let lookup = |name: &str| environment(name).filter(|value| !value.is_empty());
        let folder = |name| lookup(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let user_cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        let mut all = Self {
            num_threads: None,
            bind: BindSetting::None,
            caller_works: true,
            spin: DEFAULT_SPIN,
            tier: TierSetting::Auto,
            isa: ISA_NAMES[0],
            cache_dir: user_cache.map(|folder| folder.join("hotloop")),
            perf_map: false,
            debug_info: DebugSetting::Auto,
            from_environment: Vec::new(),
        };

        let mut complaints = Vec::new();
        let mut complain = |name: &str, value: &OsStr, expected: &str| {
            complaints.push(format!("ignoring {name}={value:?}: expected {expected}"));
        };
        for setting in &TABLE {
            let Some(value) = lookup(setting.name) else { continue };
            match (setting.parse)(&mut all, &value) {
                Some(()) => all.from_environment.push(setting.name),
                None => complain(setting.name, &value, setting.help),
            }
        }
        for variable in OTHER_NUM_THREADS {
            let (None, Some(value)) = (all.num_threads, lookup(variable)) else { continue };
            // OpenMP takes a count for each level of nesting. The outermost is the one that fits.
            let outermost = text(&value).and_then(|list| list.split(',').next());
            all.num_threads = outermost.and_then(|count| thread_count(count, variable));
            match all.num_threads {
                Some(_) => all.from_environment.push(NUM_THREADS),
                None => complain(variable, &value, TABLE[0].help),
            }
        }
        (all, complaints)
    }

    /// Whether the environment gave the setting called `name` its value.
    pub fn is_from_environment(&self, name: &str) -> bool {
        self.from_environment.contains(&name)
    }
}

static SETTINGS: OnceCell<Settings> = OnceCell::new();

/// The settings, read from the environment on first use.
#[inline]
pub fn get() -> &'static Settings {
    SETTINGS.get().unwrap_or_else(read_once)
}

#[cold]
fn read_once() -> &'static Settings {
    // Threads that race here must not each warn.
    static READING: Lock<()> = Lock::new(());
    READING.with(|()| {
        SETTINGS.get_or_init(|| {
            let (settings, complaints) = Settings::read(|name| std::env::var_os(name));
            complaints.into_iter().for_each(warnings::push);
            settings
        })
    })
}

/// Each setting's name, its value in force, and whether that came from the environment.
pub fn describe() -> Vec<(&'static str, String, bool)> {
    let all = get();
    TABLE.iter().map(|it| (it.name, (it.show)(all), all.is_from_environment(it.name))).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<String>) {
        Settings::read(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
    }

    #[test]
    fn the_manual_lists_the_table() {
        let manual = include_str!("../../../docs/settings.md").replace('`', "");
        let rows: Vec<_> = manual.lines().filter(|line| line.starts_with("| HOTLOOP_")).collect();
        assert_eq!(rows.len(), TABLE.len());
        for (row, Setting { name, help, default, .. }) in rows.iter().zip(&TABLE) {
            let start = format!("| {name} | {help} | {default} | ");
            let advice = row.strip_prefix(&start).unwrap_or_else(|| panic!("expected {start}"));
            assert!(advice.len() > 20, "say when to change {name}");
        }
    }

    #[test]
    fn the_table_states_the_real_defaults_and_limits() {
        let (defaults, complaints) = read(&[]);
        assert!(complaints.is_empty());
        for setting in TABLE.iter().filter(|it| ![NUM_THREADS, CACHE_DIR].contains(&it.name)) {
            assert_eq!((setting.show)(&defaults), setting.default);
        }
        assert!(TABLE[0].help.ends_with(&format!(" {MAX_THREADS}")));
        assert!(TABLE[3].help.ends_with(&format!(" {MAX_SPIN_US}")));
    }

    #[test]
    fn good_values_apply() {
        let given = [" 3 ", "4,0-1", "0", "0", "Optimized", "sse4", "/a b", "1", "0"];
        let shown = ["3", "4,0,1", "0", "0", "optimized", "sse4", "/a b", "1", "0"];
        let (all, complaints) = read(&Vec::from_iter(TABLE.iter().map(|it| it.name).zip(given)));
        assert!(complaints.is_empty());
        assert_eq!(TABLE.each_ref().map(|it| (it.show)(&all)), shown);
        assert!(TABLE.iter().all(|it| all.is_from_environment(it.name)));
    }

    #[test]
    fn a_bad_value_warns_once_and_changes_nothing() {
        let names = TABLE.iter().map(|it| it.name).filter(|&name| name != CACHE_DIR);
        for name in names.chain(OTHER_NUM_THREADS) {
            for bad in [&b"-1"[..], b"fast", b"1.5", b"99999999", b"\xff"] {
                let (all, complaints) =
                    Settings::read(|it| (it == name).then(|| OsString::from_vec(bad.into())));
                assert_eq!(all, read(&[]).0);
                assert!(matches!(&complaints[..], [one] if one.contains(name)), "{complaints:?}");
            }
            assert_eq!(read(&[(name, "")]), read(&[]));
        }
    }

    #[test]
    fn other_libraries_give_the_fallback_for_the_thread_count() {
        const OMP_NUM_THREADS: &str = OTHER_NUM_THREADS[1];
        let both = read(&[(OMP_NUM_THREADS, "4"), (OTHER_NUM_THREADS[0], "3")]).0;
        assert_eq!(both.num_threads.map(|it| it.count), Some(3));
        let count = |ours| {
            let (all, complaints) = read(&[(NUM_THREADS, ours), (OMP_NUM_THREADS, "4,2")]);
            (all.num_threads.map(|it| (it.count, it.variable)), complaints.len())
        };
        assert_eq!(count("1024"), (Some((1024, NUM_THREADS)), 0));
        assert_eq!(count(""), (Some((4, OMP_NUM_THREADS)), 0));
        assert_eq!(count("0"), (Some((4, OMP_NUM_THREADS)), 1));
        assert_eq!(count("1025"), (Some((4, OMP_NUM_THREADS)), 1));
    }

    #[test]
    fn the_cache_folder_is_absolute_or_absent() {
        let folder = |variables: &[_]| read(variables).0.cache_dir;
        let home = ("HOME", "/h");
        assert_eq!(folder(&[home, ("XDG_CACHE_HOME", "/x")]), Some("/x/hotloop".into()));
        assert_eq!(folder(&[home, ("XDG_CACHE_HOME", "x")]), Some("/h/.cache/hotloop".into()));
        assert_eq!(folder(&[home, (CACHE_DIR, "OFF")]), None);
        assert_eq!(folder(&[]), None);
        assert_eq!(folder(&[(CACHE_DIR, "c")]), Some(std::env::current_dir().unwrap().join("c")));
    }
}
