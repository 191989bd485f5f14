//! A decoder for Arm CoreSight processor trace.

mod base;
mod cli;
mod code;
mod decode;
mod frontend;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod fuzzing;
mod image;
mod input;
mod isa;
mod output;
mod platform;
mod process;
mod queue;
mod workers;

#[doc(hidden)]
pub use cli::main;
