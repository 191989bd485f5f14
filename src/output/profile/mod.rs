//! The texts that AutoFDO, llvm-profgen and BOLT read. They can be read back without the binary.

mod read;
#[cfg(test)]
mod tests;
mod text;

pub use read::read_profiles;
pub use text::write_like_simpleperf;
