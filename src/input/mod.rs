//! Reads perf.data files and snapshots into one [`Recording`].

mod bare;
mod error;
mod limits;
mod open;
mod perf;
mod recording;
mod snapshot;
mod spool;

pub use error::{Defect, InputError};
pub use open::{Input, open, open_live};
pub use perf::*;
pub use recording::*;
