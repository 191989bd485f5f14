//! The frames of one stack, with the indexes that find a caller in constant time.

use rustc_hash::FxHashMap;

use super::functions::{FunctionKey, Functions};
use super::{BranchTarget, FlowObserver, Frame, FrameKind, StackBreak, StackId};
use crate::base::{Address, ExceptionLevel};

/// The most frames that a stack holds. One more makes it forget its outer half.
const DEEPEST_STACK: usize = 1 << 16;

pub(super) struct Frames<'p> {
    id: StackId,
    frames: Vec<Frame<'p>>,
    /// The places of the frames that are not calls.
    interruptions: Vec<usize>,
    /// The calls of `setjmp` whose callers are still active, the outermost first.
    saved_contexts: Vec<SavedContext>,
    /// The innermost frame of each caller, among those in `indexed`.
    innermost: FxHashMap<CallerKey<'p>, usize>,
    /// The callers of the outer frames. It is filled only when a search needs it, so each frame's symbol is looked up
    /// once at most.
    indexed: Vec<IndexedFrame<'p>>,
}

/// Where `longjmp` can make `setjmp` return a second time.
#[derive(PartialEq)]
struct SavedContext {
    return_address: Address,
    /// The depth at which the caller of `setjmp` runs.
    depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CallerKey<'p> {
    Function(FunctionKey<'p>),
    ReturningTo(Address),
}

struct IndexedFrame<'p> {
    caller: CallerKey<'p>,
    /// The next frame outwards that has the same caller.
    outer: Option<usize>,
}

impl<'p> Frames<'p> {
    pub fn new(id: StackId) -> Self {
        Self {
            id,
            frames: Vec::new(),
            interruptions: Vec::new(),
            saved_contexts: Vec::new(),
            innermost: FxHashMap::default(),
            indexed: Vec::new(),
        }
    }

    pub fn id(&self) -> StackId {
        self.id
    }

    #[inline]
    pub fn all(&self) -> &[Frame<'p>] {
        &self.frames
    }

    /// The innermost exception or signal, and its place.
    pub fn interruption(&self) -> Option<(usize, Frame<'p>)> {
        self.interruptions.last().map(|&place| (place, self.frames[place]))
    }

    /// The frames of user code, if the innermost of them is an exception into the kernel.
    pub fn below_kernel(&self) -> Option<&[Frame<'p>]> {
        let place = *self.interruptions.iter().rfind(|&&place| self.frames[place].level == ExceptionLevel::El0)?;
        (self.frames[place].kind == FrameKind::Exception).then(|| &self.frames[..=place])
    }

    #[inline]
    pub fn push(&mut self, frame: Frame<'p>, observer: &mut impl FlowObserver<'p>) {
        if self.frames.len() >= DEEPEST_STACK {
            self.forget_outer_half(observer);
        }
        self.add(frame);
        observer.push(self.id, &frame);
    }

    #[inline]
    fn add(&mut self, frame: Frame<'p>) {
        if frame.kind != FrameKind::Call {
            self.interruptions.push(self.frames.len());
        }
        self.frames.push(frame);
    }

    /// Gives an empty stack the frames that turn out to have been on it all along, outermost first.
    pub fn reveal(&mut self, frames: &[Frame<'p>], observer: &mut impl FlowObserver<'p>) {
        if !frames.is_empty() {
            self.saved_contexts.iter_mut().for_each(|saved| saved.depth += frames.len());
            frames.iter().for_each(|&frame| self.add(frame));
            observer.reveal(self.id, frames);
        }
    }

    /// Notes that the call which is about to be pushed may return again later.
    pub fn save_context(&mut self, return_address: Address) {
        let saved = SavedContext { return_address, depth: self.frames.len() };
        if !self.saved_contexts.iter().rev().take_while(|other| other.depth == saved.depth).any(|other| *other == saved)
        {
            self.saved_contexts.push(saved);
        }
    }

    #[cold]
    fn forget_outer_half(&mut self, observer: &mut impl FlowObserver<'p>) {
        let kept = self.frames[DEEPEST_STACK / 2..].to_vec();
        self.forget(StackBreak::TooDeep, observer);
        for frame in kept {
            self.add(frame);
            observer.push_unseen(self.id, &frame);
        }
    }

    #[inline]
    pub fn pop(&mut self, observer: &mut impl FlowObserver<'p>) {
        if self.frames.pop().is_none() {
            return;
        }
        let depth = self.frames.len();
        self.interruptions.pop_if(|&mut place| place == depth);
        while self.saved_contexts.pop_if(|saved| saved.depth > depth).is_some() {}
        if self.indexed.len() > depth {
            self.unindex_one();
        }
        observer.pop(self.id);
    }

    #[cold]
    fn unindex_one(&mut self) {
        match self.indexed.pop() {
            Some(IndexedFrame { caller, outer: Some(outer) }) => self.innermost.insert(caller, outer),
            Some(IndexedFrame { caller, outer: None }) => self.innermost.remove(&caller),
            None => None,
        };
    }

    pub fn truncate(&mut self, depth: usize, observer: &mut impl FlowObserver<'p>) {
        while self.frames.len() > depth {
            self.pop(observer);
        }
    }

    /// Ends the episode.
    pub fn forget(&mut self, cause: StackBreak, observer: &mut impl FlowObserver<'p>) {
        observer.forget(self.id, cause);
        self.truncate(0, observer);
        self.saved_contexts.clear();
    }

    /// The depth at which the code at `target` runs, if a `longjmp` or a C++ exception is known to lead there.
    pub fn depth_of_landing(&mut self, target: &BranchTarget<'p>, functions: &Functions<'p>) -> Option<usize> {
        let address = target.address();
        if let Some(saved) = self.saved_contexts.iter().rfind(|saved| saved.return_address == address) {
            return Some(saved.depth);
        }
        self.find_caller(target, functions, |frame| {
            frame.site.view.loaded_image.landing_pad(frame.site.address()) == Some(address)
        })
    }

    /// The place of the innermost frame that is in the function around `target`, and that `is_wanted`.
    pub fn find_caller(
        &mut self,
        target: &BranchTarget<'p>,
        functions: &Functions<'p>,
        is_wanted: impl Fn(&Frame<'p>) -> bool,
    ) -> Option<usize> {
        /// Bounds the time that a jump takes which leaves a deep recursion where it was.
        const MOST_TRIED: usize = 1 << 10;
        let caller =
            |within, address| functions.around(&within).map_or(CallerKey::ReturningTo(address), CallerKey::Function);
        for (place, frame) in self.frames.iter().enumerate().skip(self.indexed.len()) {
            let caller = caller(BranchTarget::Ran(frame.site), frame.return_address);
            self.indexed.push(IndexedFrame { caller, outer: self.innermost.insert(caller, place) });
        }
        let innermost = self.innermost.get(&caller(*target, target.address())).copied();
        // A recursion mostly repeats one call, which needs only one look.
        let mut previous = None;
        std::iter::successors(innermost, |&place| self.indexed[place].outer)
            .filter(|&place| {
                previous.replace(self.frames[place].return_address) != Some(self.frames[place].return_address)
            })
            .take(MOST_TRIED)
            .find(|&place| is_wanted(&self.frames[place]))
    }
}
