//! The vocabulary that every layer shares. It depends on no other layer.

mod bytes;
mod core;
mod mapping;
mod numbers;
pub mod saved_text;
mod text;
mod unit;

pub use bytes::Bytes;
pub use core::{ExceptionClass, ExceptionLevel};
pub use mapping::{BuildId, Mapping, MappingKind};
pub use numbers::{Address, Cpu, Moment, Pid, Tid, TraceId};
pub use text::Escaped;
pub use unit::{CoreProfile, Etm3Registers, Etm4Registers, Protocol};

/// A large array, made on the heap rather than passed through the stack.
pub fn boxed_array<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    vec![value; N].try_into().unwrap_or_else(|_| unreachable!("the vector has N elements"))
}
