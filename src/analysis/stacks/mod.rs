//! A shadow call stack for each thread, rebuilt from the calls, returns and exceptions in the trace.
//!
//! A stack never holds a call that was not made. Where the trace cannot tell who the callers are, it is cut short.
//! The files in `thread/` give the rules and their reasons.

mod foresight;
mod forks;
mod frame;
mod frames;
mod functions;
mod gaps;
mod observer;
mod replay;
mod suspended;
mod target;
mod thread;
mod transfer;

pub use foresight::{Foresight, WithForesight};
pub use frame::{Frame, FrameKind, StackId};
pub use functions::{FunctionPosition, FunctionRole, Functions};
pub use gaps::Resumption;
pub use observer::{FlowObserver, StackBreak, SuspensionId};
pub use replay::{Leap, StackReplay};
pub use target::BranchTarget;
pub use transfer::Transfer;
