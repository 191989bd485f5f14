//! The vocabulary that every layer shares. It depends on no other layer.

mod bytes;
mod collections;
#[cfg(feature = "files")]
pub mod compression;
mod core;
#[cfg(feature = "files")]
mod duration;
#[cfg(feature = "files")]
mod exception_name;
mod mapping;
mod numbers;
mod text;
#[cfg(feature = "files")]
pub mod text_file;
mod unit;

pub use bytes::{SharedBytes, until_nul};
pub use collections::{boxed_array, sort_and_sum};
pub use core::{Architecture, ExceptionClass, ExceptionLevel, intel_pt_exception_number};
#[cfg(feature = "files")]
pub use duration::Nanoseconds;
#[cfg(feature = "files")]
pub use exception_name::{exception_name, names_an_error};
pub use mapping::{BuildId, KERNEL_NAME, Mapping, MappingKind};
pub use numbers::{Address, Cpu, Pid, RecordTime, Tid, TraceId};
pub use text::Escaped;
pub use unit::{CoreProfile, Etm3Registers, Etm4Registers, FRAME_LEN, IntelPtConfig, PSB, Protocol};
