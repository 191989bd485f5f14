//! Lets a user of the library supply the code, for each context that the trace goes through.

use crate::base::{Address, ExceptionLevel};
use crate::decode::element::Security;
use crate::image::Code;

/// The state of the core that decides which memory an address means. What the trace has not
/// given is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct MemoryContext {
    /// The exception level. ETMv3 and PTM give it only in Hyp mode.
    pub level: Option<ExceptionLevel>,
    /// The security state.
    pub security: Option<Security>,
    /// The context ID, which Linux can set to the thread's ID.
    pub context_id: Option<u32>,
    /// The virtual machine's ID.
    pub vmid: Option<u32>,
}

/// Gives the code around an address. It is lent to a follower whose [`CodeSource`](super::CodeSource) is `Reader`.
pub type CodeReader<'r> = dyn FnMut(Address, MemoryContext) -> Option<Code> + 'r;
