//! A whole recording, and the questions that can be asked of it.

mod call_stack;
mod call_tree;
mod edges;
mod open;
mod packets;
mod samples;
mod symbols;

use std::fmt;
use std::num::NonZeroUsize;
use std::path::Path;

pub use call_stack::{CallStack, Caller};
pub use call_tree::{CallTree, CallTreeNode};
pub use edges::{BinaryEdges, BranchCount, Edges, RangeCount};
pub use open::{OpenError, OpenErrorKind, OpenOptions};
pub use packets::Packets;
pub use samples::{Event, Sample, Samples, Sampling};
pub use symbols::SourceLine;

use super::{Context, DecodeSummary, Instruction, Loss, Packet};
use crate::base::{Protocol, SharedBytes, TraceId};
use crate::code::{Memory, Program};
use crate::decode::{DecodeInput, DecodeOptions};
use crate::input::{self, Framing, UnitId};
use crate::session::Session;

/// Trace, and the code that it ran. It can be decoded many times, also from several threads at once.
pub struct Recording(pub(crate) Session);

impl Recording {
    /// Opens a perf.data file of perf or simpleperf, or the folder of an Arm snapshot or of
    /// `perf record --kcore`. Binaries are looked for at their recorded paths and in `~/.debug`;
    /// [`OpenOptions`] names other places.
    ///
    /// # Errors
    ///
    /// If nothing can be read, or there is no CoreSight or Intel PT trace. A file that is damaged in part
    /// opens, and has [`Self::defects`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        OpenOptions::new().open(path)
    }

    /// Takes the bytes of one trace unit, without frames, as TRBE writes them. Its CPU is 0.
    pub fn from_raw(protocol: Protocol, trace: impl AsRef<[u8]> + Send + Sync + 'static, memory: impl Memory) -> Self {
        Self::bare(
            input::Recording::bare(&[(None, protocol)], Framing::Raw(UnitId(0)), SharedBytes::new(trace)),
            memory,
        )
    }

    /// Takes the 16-byte frames that a sink such as an ETR writes. A unit's CPU is its place in
    /// `units`, and bytes under other trace IDs are passed over.
    pub fn from_frames(
        units: &[(TraceId, Protocol)],
        frames: impl AsRef<[u8]> + Send + Sync + 'static,
        memory: impl Memory,
    ) -> Self {
        let units: Vec<_> = units.iter().map(|&(id, protocol)| (Some(id), protocol)).collect();
        Self::bare(input::Recording::bare(&units, Framing::Frames, SharedBytes::new(frames)), memory)
    }

    fn bare(recording: input::Recording, memory: impl Memory) -> Self {
        let program = Program::in_memory(&recording, memory);
        Self(Session::new(DecodeInput::new(recording, program, DecodeOptions::default())))
    }

    /// Decodes on the calling thread, as far as the iterator is taken. Each queue's packets are in
    /// order, and the queues are merged by time where the trace has timestamps.
    pub fn packets(&self) -> Packets<'_> {
        Packets::new(&self.0)
    }

    /// Like [`Self::packets`], but makes samples of them.
    pub fn samples(&self, sampling: Sampling) -> Samples<'_> {
        Samples::new(&self.0, sampling)
    }

    /// Sets how many threads decode for [`Self::for_each_sample`], [`Self::edges`] and
    /// [`Self::call_tree`]. It is 1 at first, and no result depends on it.
    #[must_use]
    pub fn with_jobs(self, jobs: NonZeroUsize) -> Self {
        Self(self.0.with_jobs(jobs))
    }

    /// Gives `consumer` each of the [samples](Self::samples) with its call stack, on the calling thread.
    ///
    /// ```
    /// use csdecode::{OpenOptions, Sampling};
    ///
    /// let recording = OpenOptions::new().symfs("fixtures/sort/sysroot").open("fixtures/sort/perf.data")?;
    /// let mut stacks = Vec::new();
    /// recording.for_each_sample(Sampling::instructions(5000), |_sample, stack| {
    ///     let symbols = stack.callers().filter_map(|caller| caller.instruction.symbol());
    ///     stacks.push(Vec::from_iter(symbols.map(|(name, _offset)| name)));
    /// });
    /// assert!(stacks[0].ends_with(&["quicksort", "main", "run_main", "_start"]));
    /// # Ok::<(), csdecode::OpenError>(())
    /// ```
    pub fn for_each_sample<'r>(
        &'r self,
        sampling: Sampling,
        consumer: impl FnMut(Sample<'r>, CallStack<'_, 'r>),
    ) -> DecodeSummary {
        call_stack::for_each_sample(&self.0, sampling.0, consumer)
    }

    /// Counts how often each range of instructions and each taken branch ran.
    ///
    /// ```
    /// let options = csdecode::OpenOptions::new().symfs("fixtures/sort/sysroot");
    /// let recording = options.open("fixtures/sort/perf.data")?.with_jobs(std::thread::available_parallelism()?);
    /// let edges = recording.edges();
    /// assert_eq!(edges.summary.losses, 0);
    ///
    /// let sort = edges.binaries.iter().find(|counts| counts.binary.ends_with("/sort")).unwrap();
    /// let hottest = sort.branches.iter().max_by_key(|branch| branch.count).unwrap();
    /// assert!(hottest.count > 100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn edges(&self) -> Edges<'_> {
        Edges::count(&self.0)
    }

    /// Counts the instructions of each function under each chain of callers.
    ///
    /// ```
    /// let options = csdecode::OpenOptions::new().symfs("fixtures/sort/sysroot");
    /// let recording = options.open("fixtures/sort/perf.data")?;
    /// let tree = recording.call_tree();
    ///
    /// let main = tree.nodes.iter().find(|node| node.symbol == Some("main")).unwrap();
    /// assert_eq!((main.depth, main.calls), (2, 1));
    /// assert!(main.total_instructions > main.own_instructions);
    /// # Ok::<(), csdecode::OpenError>(())
    /// ```
    pub fn call_tree(&self) -> CallTree<'_> {
        CallTree::build(&self.0)
    }

    /// Whether times are nanoseconds of the kernel's clock. If not, they only put trace in order.
    pub fn has_kernel_time(&self) -> bool {
        self.0.has_kernel_time()
    }

    /// What is wrong with the file, such as that it is cut short, in words.
    pub fn defects(&self) -> impl Iterator<Item = String> {
        self.0.recording().defects.iter().map(ToString::to_string)
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input::Recording { units, fragments, .. } = self.0.recording();
        f.debug_struct("Recording").field("units", &units.len()).field("fragments", &fragments.len()).finish()
    }
}
