//! Every call that depends on the host's operating system or processor.

#[cfg(unix)]
mod bus_error;
mod fatal;
mod inputs;
mod map;
mod pages;
mod paths;
mod processor;
#[cfg(feature = "cli")]
#[cfg(all(any(target_os = "linux", target_os = "android"), any(target_arch = "aarch64", target_arch = "x86_64")))]
pub mod recording;
mod stdio;
mod temporary;
mod vdso;

pub use fatal::{Allocator, own_the_process};
pub use inputs::{is_input, note_input};
pub use map::map_file;
pub use pages::populate;
pub use paths::recorded_path;
pub use processor::{prefetch, with_newer_instructions};
pub use stdio::{inherited_file, raw_stdin, raw_stdout};
pub use temporary::RemovedOnSignal;
pub use vdso::read_vdso;
