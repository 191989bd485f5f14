//! Every call that depends on the host's operating system.

mod map;
mod paths;
mod stdio;

pub use map::map_file;
pub use paths::recorded_path;
pub use stdio::{raw_stdin, raw_stdout};
