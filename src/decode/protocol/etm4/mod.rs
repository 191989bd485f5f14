//! ETMv4 and its successor ETE.

mod config;
mod describe;
mod fast_path;
mod interpret;
mod packet;
mod parse;
mod speculation;

pub use config::Config;
pub use interpret::Interpreter;
pub use parse::Parser;
