//! Runs kernels on NVIDIA GPUs.
//!
//! A call on device arrays is checked, broadcast and specialised by the same code as any other.
//! Where that would run a loop, `launch::cuda` hands the axes to this folder instead:
//!
//! | Module | Job |
//! |---|---|
//! | `lower` | Makes a specialisation's element functions ready for CUDA C, once. |
//! | `geometry` | Picks a kernel's layout and its grid from the axes of a call. |
//! | `run` | Compiles for a layout, fills the frame and launches. |
//! | `failure` | Turns a failure that the device recorded into an error. |
//! | `raw` | Kernels written wholly in CUDA C++. |
//! | `parameters` | Learns the types of such a kernel's parameters. |

mod failure;
mod geometry;
mod lower;
mod parameters;
mod raw;
mod recursion;
mod run;

use std::cell::OnceCell;

use hotloop_ir::ErrorKind;
use hotloop_rt::cuda::{self, Entered, Stream};

pub use failure::check;
pub(crate) use geometry::Geometry;
pub(crate) use lower::Lowered;
pub use raw::{RawArgument, RawKernel};
pub(crate) use run::Call;

use crate::Error;

/// What a call on the GPU is to do.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Run(&'a Entered, Stream),
    /// Compile, describe the result here, and run nothing. It needs NVRTC but no GPU.
    Explain(&'a OnceCell<Report>),
}

/// What a launch would do.
#[derive(Clone, Debug)]
pub struct Report {
    /// Each parameter, with the type and form that the code sees.
    pub types: Vec<(String, String)>,
    pub elements: usize,
    /// The compute capability, such as 90 for 9.0.
    pub architecture: u32,
    /// How many neighbouring elements a thread takes at once.
    pub lanes: u8,
    pub axes: u8,
    pub index_bits: u8,
    pub ir: String,
    pub source: String,
    pub binary: Vec<u8>,
}

/// The architecture that `explain` compiles for: that of the GPU, if there is one.
fn architecture_to_explain() -> u32 {
    cuda::Device::current().map_or(80, |device| device.architecture)
}

impl From<cuda::Error> for Box<Error> {
    #[cold]
    fn from(error: cuda::Error) -> Self {
        Box::new(match error {
            cuda::Error::OutOfMemory => Error::Memory(error.to_string()),
            cuda::Error::Compile(log) => Error::Compile(log),
            _ => Error::Failed(ErrorKind::Runtime, error.to_string()),
        })
    }
}
