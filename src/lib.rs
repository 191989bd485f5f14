//! A decoder for processor trace: Arm CoreSight (ETMv3, PTM, ETMv4 and ETE) and Intel PT.
//!
//! This is the library under the `csdecode` command. A [`Recording`] gives its execution as
//! [packets](Recording::packets), which are ranges of instructions and what came between them, or
//! as the [samples](Recording::samples) that `csdecode script` prints. Bad trace is no error: it
//! is a [`Loss`] among the rest, after which decoding goes on. It also gives
//! [call stacks](Recording::for_each_sample), a [call tree](Recording::call_tree) and
//! [edge counts](Recording::edges).
//!
//! A [`Decoder`] suits a fuzzer or a debugger, which has many small traces of the same code. It is
//! all that is left with `default-features = false`. The feature `files` adds [`Recording`], and
//! the default feature `cli` adds the command.
//!
//! # A recording in a file
//!
//! ```
//! use csdecode::{Event, OpenOptions, Packet, Sampling};
//!
//! let recording = OpenOptions::new().symfs("fixtures/sort/sysroot").open("fixtures/sort/perf.data")?;
//!
//! let mut instructions = 0;
//! for (_queue, packet) in recording.packets() {
//!     match packet {
//!         Packet::Range(range) => instructions += range.count(),
//!         Packet::Loss(loss) => eprintln!("lost trace: {}", loss.cause),
//!         _ => {}
//!     }
//! }
//! assert!(instructions > 10_000);
//!
//! let first = recording.samples(Sampling::instructions(1)).next().unwrap();
//! let Event::Instruction(instruction) = first.event else { panic!("{first:?}") };
//! assert_eq!(first.context.name(), "sort");
//! assert_eq!(instruction.symbol(), Some(("_start", 0)));
//! # Ok::<(), csdecode::OpenError>(())
//! ```
//!
//! # Bare trace, and your own memory
//!
//! ```
//! use csdecode::{Address, Etm4Registers, MemoryRegion, Packet, Protocol, Recording};
//!
//! // again: subs x0, x0, #1; b.ne again; ret
//! let code = [0xf100_0400_u32, 0x54ff_ffe1, 0xd65f_03c0].map(u32::to_le_bytes).concat();
//! // For code in several places, give a closure: see `Memory`.
//! let memory = MemoryRegion::new(Address(0x1000), code);
//!
//! let trace = [
//!     &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80][..], // a sync point
//!     &[0x01, 0x00, 0x04],                          // Trace Info, Trace On
//!     &[0x82, 0x00, 0x08, 0x00, 0x00, 0x30],        // at 0x1000, in AArch64 at EL0
//!     &[0xfb],                                      // taken, taken, not taken
//! ];
//! let mut registers = Etm4Registers::default();
//! registers.idr1 = 0x4100_f440; // and so on, from the trace unit
//! let recording = Recording::from_raw(Protocol::Etm4(registers), trace.concat(), memory);
//!
//! let ranges = recording.packets().filter_map(|(_, packet)| match packet {
//!     Packet::Range(range) => Some((range.last().address().0, range.ends_in_taken_branch())),
//!     _ => None,
//! });
//! assert_eq!(Vec::from_iter(ranges), [(0x1004, true), (0x1004, true), (0x1004, false)]);
//! ```

#![deny(missing_docs, unsafe_code)]
// Shared layers have parts that only the command uses. The default build finds what nothing uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
#![cfg_attr(not(feature = "files"), allow(rustdoc::broken_intra_doc_links))]

#[cfg(feature = "files")]
mod analysis;
mod api;
mod base;
#[cfg(feature = "cli")]
mod cli;
mod code;
mod decode;
#[cfg(feature = "files")]
mod demangle;
#[cfg_attr(not(feature = "files"), path = "diagnostics/causes.rs")]
mod diagnostics;
#[cfg(feature = "files")]
mod frontend;
#[cfg_attr(not(feature = "files"), path = "image/without_files.rs")]
mod image;
mod input;
#[cfg(feature = "internals")]
mod internals;
mod isa;
#[cfg(feature = "cli")]
mod output;
#[cfg(feature = "files")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code, reason = "`record` uses more"))]
mod perf_data;
#[cfg_attr(not(feature = "files"), path = "platform/processor.rs")]
mod platform;
mod process;
mod queue;
#[cfg(feature = "cli")]
#[cfg(all(any(target_os = "linux", target_os = "android"), any(target_arch = "aarch64", target_arch = "x86_64")))]
mod record;
#[cfg(feature = "files")]
mod session;
mod workers;

#[cfg(feature = "files")]
pub use api::recording::{
    BinaryEdges, BranchCount, CallStack, CallTree, CallTreeNode, Caller, Edges, Event, OpenError, OpenErrorKind,
    OpenOptions, Packets, RangeCount, Recording, Sample, Samples, Sampling, SourceLine,
};
pub use api::{Context, DecodeSummary, Decoder, Instruction, Loss, MemoryReader, Packet, Range};
pub use base::{
    Address, CoreProfile, Cpu, Etm3Registers, Etm4Registers, ExceptionClass, ExceptionLevel, IntelPtConfig, Pid,
    Protocol, Tid, TraceId,
};
pub use code::{Memory, MemoryRegion};
pub use decode::MemoryContext;
pub use decode::element::Security;
#[cfg(feature = "files")]
pub use frontend::BranchKind;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub use internals::{fuzzing, stages};
pub use isa::Isa;
pub use queue::{LossCause, QueueId};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use {cli::main, platform::Allocator};
