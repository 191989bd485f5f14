//! What a timeline is made of.

use super::Reading;
use crate::analysis::call_tree::{PlaceId, Symbolizer};
use crate::analysis::taken_exception::TakenException;
use crate::base::Cpu;
use crate::code::Location;
use crate::process::Thread;
use crate::queue::LossCause;

/// Identifies a track. They are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrackId(pub(super) u32);

impl TrackId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One sequence of calls: that of a thread, of one of its coroutines, or of a CPU whose trace names no thread.
#[derive(Clone)]
pub struct Track {
    pub thread: Thread,
    /// The thread's name, escaped.
    pub name: String,
    /// Where it first ran.
    pub cpu: Cpu,
    pub coroutine: Option<Coroutine>,
}

/// A further stack of a thread.
#[derive(Clone, Copy)]
pub struct Coroutine {
    /// The track of the thread's first stack.
    pub parent: TrackId,
    /// They are numbered from 1 in each thread. All that the trace cannot tell apart share the number 0.
    pub number: u32,
}

/// Something that happened on a track, and the track's clocks at that moment. Those never go back.
pub struct TimelineEntry<'p> {
    pub track: TrackId,
    pub reading: Reading,
    pub change: TrackChange<'p>,
}

/// What starts, ends or happens at one point of a track.
pub enum TrackChange<'p> {
    Begin(CallStart<'p>),
    /// The innermost call is over, or else the trace does not show how it went on.
    End {
        is_seen: bool,
    },
    Mark(Mark<'p>),
}

/// The start of a call, or the first that is seen of it.
#[derive(Clone, Copy)]
pub struct CallStart<'p> {
    pub function: PlaceId,
    /// The call instruction, if one led here.
    pub site: Option<Location<'p>>,
    /// Whether the trace shows the call being made.
    pub is_seen: bool,
    pub kind: CallKind,
}

/// How a function was reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    /// By a call instruction or an exception, or in a way that is not known.
    Call,
    /// By a jump, as in a tail call.
    Jump,
    /// Its code is inlined in its caller's.
    Inlined,
}

/// What interrupts the calls of a track.
#[derive(Clone, Copy)]
pub enum Mark<'p> {
    /// The track was not traced as running for the `length` in nanoseconds that ends here.
    Pause {
        cause: PauseCause<'p>,
        length: u64,
    },
    /// An exception whose handler is traced, or that the track never came back from.
    Exception(TakenException<'p>),
    Loss(LossCause),
}

/// Why a track stopped running.
#[derive(Clone, Copy)]
pub enum PauseCause<'p> {
    /// An exception's handler was not traced.
    Exception(TakenException<'p>),
    /// Another thread took the CPU.
    OtherThread,
    /// The thread ran on another stack.
    OtherCoroutine,
    /// Trace was off, or a filter left it out.
    NotTraced,
}

/// A function that a timeline has calls of.
pub struct TracedFunction<'p> {
    pub name: String,
    /// Its first instruction, if that is known.
    pub entry: Option<Location<'p>>,
}

impl TracedFunction<'_> {
    /// Whether a place in it is its first instruction, in whichever process.
    pub(super) fn is_entered_at(&self, at: Location<'_>) -> bool {
        let offset = |location: Location<'_>| location.loaded_image.map(|image| image.dso_offset(location.address));
        self.entry.is_some_and(|entry| match (entry.loaded_image, at.loaded_image) {
            (Some(one), Some(other)) if std::ptr::eq(one, other) => entry.address == at.address,
            _ => offset(entry) == offset(at),
        })
    }
}

/// The functions and the tracks that entries refer to.
#[derive(Default)]
pub struct TimelineNames<'p> {
    /// By [`PlaceId::index`].
    pub(super) functions: Vec<Option<TracedFunction<'p>>>,
    /// By [`TrackId::index`]. A thread has the latest name that it ran under.
    pub tracks: Vec<Track>,
}

impl<'p> TimelineNames<'p> {
    /// Names a function, unless it has its name.
    #[inline]
    pub(super) fn add(
        &mut self,
        id: PlaceId,
        symbolizer: &Symbolizer<'p>,
        entry: impl FnOnce() -> Option<Location<'p>>,
    ) {
        if self.functions.get(id.index()).is_none_or(Option::is_none) {
            self.functions.resize_with(self.functions.len().max(id.index() + 1), || None);
            let name = symbolizer.all()[id.index()].function_name();
            self.functions[id.index()] = Some(TracedFunction { name, entry: entry() });
        }
    }

    pub fn function(&self, id: PlaceId) -> &TracedFunction<'p> {
        self.functions[id.index()].as_ref().expect("a function is named before its first call")
    }

    pub fn functions(&self) -> impl Iterator<Item = &TracedFunction<'p>> {
        self.functions.iter().flatten()
    }

    pub fn track(&self, id: TrackId) -> &Track {
        &self.tracks[id.index()]
    }
}
