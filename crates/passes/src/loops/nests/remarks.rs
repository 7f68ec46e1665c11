//! What `explain` says about a nest.

use std::fmt;

/// What keeps a nest from being changed, or from being shared among threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    MayFail,
    Call,
    EarlyExit,
    Carried,
    Irregular,
    ManyArrays,
    Dependence,
}

/// Something that was done to a loop, or could not be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark {
    /// It runs on threads without `prange`, if it is long and its guard holds.
    Shared,
    /// Its first and last iterations run apart from the others.
    Split,
    Interchanged,
    Lanes(u32),
    LanesAcross(u32),
    Jammed(u32),
    Wavefront(u32),
    WavefrontInLanes(u32),
    Blocked,
    Tiled {
        rows: u32,
        columns: u32,
    },
    /// It was transformed, but runs on one thread.
    Unshared(Hindrance),
    AsWritten(Hindrance),
}

impl Remark {
    /// Whether several iterations of the loop advance together.
    pub fn is_grouped(self) -> bool {
        matches!(self, Self::LanesAcross(_) | Self::Jammed(_) | Self::Tiled { .. } | Self::Lanes(_))
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MayFail => "no test before it can show that it will not raise",
            Self::Call => "it makes a call that is not inlined, or allocates",
            Self::EarlyExit => "it can end early",
            Self::Carried => "a variable passes a value between its iterations, or out of it",
            Self::Irregular => "an index is not linear in the variables of the loops",
            Self::ManyArrays => "it accesses too many places to test them for overlap",
            Self::Dependence => "an iteration may touch what another one stores",
        })
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared => write!(f, "on threads if long and independent"),
            Self::Split => write!(f, "split into its interior and its boundaries"),
            Self::Interchanged => write!(f, "interchanged with the loops inside it"),
            Self::Lanes(count) => write!(f, "in lanes, {count} iterations at a time"),
            Self::LanesAcross(count) => {
                write!(f, "in lanes with its inner loops, {count} iterations at a time")
            }
            Self::Jammed(rows) => write!(f, "unrolled and jammed, {rows} iterations at a time"),
            Self::Wavefront(rows) => write!(f, "as a wavefront, {rows} iterations at a time"),
            Self::WavefrontInLanes(rows) => {
                write!(f, "as a wavefront in lanes, {rows} iterations at a time")
            }
            Self::Blocked => write!(f, "in blocks that fit the cache"),
            Self::Tiled { rows, columns } => {
                write!(f, "tiled for the caches, with {rows} by {columns} totals in registers")
            }
            Self::Unshared(hindrance) => write!(f, "on one thread, since {hindrance}"),
            Self::AsWritten(hindrance) => write!(f, "left as written, since {hindrance}"),
        }
    }
}
