//! Learns in a first pass which callers the returns reveal, so that a second can show them from the start.

use rustc_hash::FxHashMap;

use super::frame::FrameKey;
use super::{BranchTarget, FlowObserver, Frame, StackBreak, StackId, SuspensionId};
use crate::queue::{Chunk, Context, Packet, Range};

/// A link's place in the list of all.
type LinkId = u32;

/// The callers that were waiting when each episode began. It is the observer of the first pass.
#[derive(Default)]
pub struct Foresight<'p> {
    /// By stack.
    threads: Vec<ThreadEpisodes>,
    /// Chains of callers share their inner ends, so that an episode takes a few bytes however deep it began.
    links: Vec<ChainLink<'p>>,
    link_ids: FxHashMap<(Option<LinkId>, FrameKey), LinkId>,
}

#[derive(Default)]
struct ThreadEpisodes {
    /// In order.
    episodes: Vec<Episode>,
    /// The places of those that a caller lay under if it is revealed now.
    open: Vec<usize>,
    /// Those that were open when a gap in the kernel came.
    set_aside: Vec<usize>,
}

struct Episode {
    /// How many instructions its thread had run before it.
    start: u64,
    outermost: Option<LinkId>,
    resumes: Option<SuspensionId>,
}

struct ChainLink<'p> {
    frame: Frame<'p>,
    inner: Option<LinkId>,
}

impl<'p> FlowObserver<'p> for Foresight<'p> {
    fn begin(&mut self, stack: StackId, start: u64) {
        let thread = stack.entry(&mut self.threads);
        // An episode that taught nothing needs no room.
        if thread.set_aside.is_empty() {
            thread.episodes.pop_if(|last| last.outermost.is_none() && last.resumes.is_none());
        }
        thread.open.clear();
        thread.open.push(thread.episodes.len());
        thread.episodes.push(Episode { start, outermost: None, resumes: None });
    }

    fn reveal(&mut self, stack: StackId, frames: &[Frame<'p>]) {
        let thread = stack.entry(&mut self.threads);
        for &place in &thread.open {
            let outermost = &mut thread.episodes[place].outermost;
            for &frame in frames.iter().rev() {
                let inner = *outermost;
                *outermost = Some(*self.link_ids.entry((inner, frame.key())).or_insert_with(|| {
                    self.links.push(ChainLink { frame, inner });
                    self.links.len() as LinkId - 1
                }));
            }
        }
    }

    fn resume(&mut self, stack: StackId, suspension: SuspensionId) {
        let thread = stack.entry(&mut self.threads);
        if let Some(&place) = thread.open.last() {
            thread.episodes[place].resumes = Some(suspension);
        }
    }

    fn forget(&mut self, stack: StackId, cause: StackBreak) {
        let thread = stack.entry(&mut self.threads);
        if cause == StackBreak::GapInKernel {
            std::mem::swap(&mut thread.set_aside, &mut thread.open);
        }
        thread.open.clear();
    }

    fn rejoin(&mut self, stack: StackId) {
        let thread = stack.entry(&mut self.threads);
        thread.set_aside.append(&mut thread.open);
        std::mem::swap(&mut thread.set_aside, &mut thread.open);
    }
}

/// Shows an observer stacks that have their unseen callers from the start of each episode.
pub struct WithForesight<'a, 'p, O> {
    foresight: Foresight<'p>,
    /// By stack, the frames that the observer has been told of.
    frames: Vec<Vec<Frame<'p>>>,
    stack: StackId,
    pub observer: &'a mut O,
}

impl<'a, 'p, O> WithForesight<'a, 'p, O> {
    /// `foresight` must have observed the same execution.
    pub fn new(foresight: Foresight<'p>, observer: &'a mut O) -> Self {
        Self { foresight, frames: Vec::new(), stack: StackId::default(), observer }
    }
}

impl<'p, O: FlowObserver<'p>> FlowObserver<'p> for WithForesight<'_, 'p, O> {
    const WATCHES_JUMPS: bool = O::WATCHES_JUMPS;

    fn begin(&mut self, stack: StackId, start: u64) {
        let Foresight { threads, links, .. } = &mut self.foresight;
        let episodes = &stack.entry(threads).episodes;
        let latest = episodes[..episodes.partition_point(|episode| episode.start <= start)].last();
        let Some(episode) = latest.filter(|episode| episode.start == start) else { return };
        if let Some(suspension) = episode.resumes {
            self.observer.resume(stack, suspension);
        }
        for link in std::iter::successors(episode.outermost, |&link| links[link as usize].inner) {
            let frame = &links[link as usize].frame;
            stack.entry(&mut self.frames).push(*frame);
            self.observer.push_unseen(stack, frame);
        }
    }

    fn forget(&mut self, stack: StackId, cause: StackBreak) {
        self.observer.forget(stack, cause);
        stack.entry(&mut self.frames).drain(..).for_each(|_| self.observer.pop(stack));
    }

    #[inline]
    fn push(&mut self, stack: StackId, frame: &Frame<'p>) {
        stack.entry(&mut self.frames).push(*frame);
        self.observer.push(stack, frame);
    }

    fn push_unseen(&mut self, stack: StackId, frame: &Frame<'p>) {
        stack.entry(&mut self.frames).push(*frame);
        self.observer.push_unseen(stack, frame);
    }

    #[inline]
    fn pop(&mut self, stack: StackId) {
        if stack.entry(&mut self.frames).pop().is_some() {
            self.observer.pop(stack);
        }
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>, _: &[Frame<'p>]) {
        self.observer.range(range, self.stack.entry(&mut self.frames));
    }

    fn before_event(&mut self, packet: &Packet, _: &[Frame<'p>]) {
        self.observer.before_event(packet, self.stack.entry(&mut self.frames));
    }

    fn attribute(&mut self, stack: StackId, context: &Context) {
        self.stack = stack;
        self.observer.attribute(stack, context);
    }

    fn chunk(&mut self, chunk: &Chunk) {
        // This is the stack of a queue that has no context yet.
        self.stack = StackId::default();
        self.observer.chunk(chunk);
    }

    fn event(&mut self, packet: &Packet) {
        self.observer.event(packet);
    }

    #[inline]
    fn call(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        self.observer.call(stack, callee);
    }

    fn call_from_untraced(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        self.observer.call_from_untraced(stack, callee);
    }

    fn tail_call(&mut self, stack: StackId, callee: &BranchTarget<'p>) {
        self.observer.tail_call(stack, callee);
    }
}
