//! The frames of one stack, with the indexes that find a caller in constant time.

use rustc_hash::FxHashMap;

use super::target::{Function, Functions};
use super::{BranchTarget, FlowObserver, Frame, FrameKind, StackId};
use crate::base::Address;

/// The most frames that a stack holds. One more makes it forget its outer half.
pub const DEEPEST_STACK: usize = 1 << 16;

pub(super) struct Frames<'p> {
    id: StackId,
    frames: Vec<Frame<'p>>,
    /// For each frame, a number that no other frame of this stack has had.
    serials: Vec<u64>,
    pushes: u64,
    /// The serial that stands for whatever called the outermost frame.
    base: u64,
    /// The places of the frames that are not calls.
    interruptions: Vec<usize>,
    /// By return address, the depth of the latest call and the serial of the frame under it. This
    /// outlives the call, since `longjmp` returns from `setjmp` a second time.
    latest_calls: FxHashMap<Address, (usize, u64)>,
    /// The innermost frame of each caller, among those in `indexed`.
    innermost: FxHashMap<CallerKey<'p>, usize>,
    /// For the outer frames, their caller and the frame that they hide in `innermost`. It is filled
    /// only when a search needs it, so each frame's symbol is looked up once at most.
    indexed: Vec<(CallerKey<'p>, Option<usize>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CallerKey<'p> {
    Named(Function<'p>),
    ReturningTo(Address),
}

impl<'p> Frames<'p> {
    pub fn new(id: StackId) -> Self {
        Self {
            id,
            frames: Vec::new(),
            serials: Vec::new(),
            pushes: 0,
            base: 0,
            interruptions: Vec::new(),
            latest_calls: FxHashMap::default(),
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

    #[inline]
    pub fn push(&mut self, frame: Frame<'p>, observer: &mut impl FlowObserver<'p>) {
        if self.frames.len() == DEEPEST_STACK {
            self.forget_outer_half(observer);
        }
        let depth = self.frames.len();
        if frame.kind == FrameKind::Call {
            self.latest_calls.insert(frame.return_address, (depth, self.serials.last().copied().unwrap_or(self.base)));
        } else {
            self.interruptions.push(depth);
        }
        self.pushes += 1;
        self.serials.push(self.pushes);
        self.frames.push(frame);
        observer.push(self.id, &frame);
    }

    #[cold]
    fn forget_outer_half(&mut self, observer: &mut impl FlowObserver<'p>) {
        let kept = self.frames[DEEPEST_STACK / 2..].to_vec();
        self.clear(observer);
        kept.into_iter().for_each(|frame| self.push(frame, observer));
    }

    #[inline]
    pub fn pop(&mut self, observer: &mut impl FlowObserver<'p>) {
        if self.frames.pop().is_none() {
            return;
        }
        let depth = self.frames.len();
        self.serials.pop();
        self.interruptions.pop_if(|&mut place| place == depth);
        if self.indexed.len() > depth {
            self.unindex_one();
        }
        observer.pop(self.id);
    }

    #[cold]
    fn unindex_one(&mut self) {
        match self.indexed.pop() {
            Some((caller, Some(hidden))) => self.innermost.insert(caller, hidden),
            Some((caller, None)) => self.innermost.remove(&caller),
            None => None,
        };
    }

    pub fn truncate(&mut self, depth: usize, observer: &mut impl FlowObserver<'p>) {
        while self.frames.len() > depth {
            self.pop(observer);
        }
    }

    /// Leaves all frames, for a caller that was never seen.
    pub fn clear(&mut self, observer: &mut impl FlowObserver<'p>) {
        observer.forget(self.id, super::StackBreak::Gap);
        self.truncate(0, observer);
        self.pushes += 1;
        self.base = self.pushes;
    }

    /// The depth at which the code at `target` runs, if it belongs to a function that is active.
    pub fn depth_of(&mut self, target: &BranchTarget<'p>, functions: &Functions<'p>) -> Option<usize> {
        let is_live = |&&(depth, under): &&(usize, u64)| {
            depth.checked_sub(1).map_or(Some(&self.base), |place| self.serials.get(place)) == Some(&under)
        };
        if let Some(&(depth, _)) = self.latest_calls.get(&target.address()).filter(is_live) {
            return Some(depth);
        }
        let caller =
            |within, address| functions.around(&within).map_or(CallerKey::ReturningTo(address), CallerKey::Named);
        for (place, frame) in self.frames.iter().enumerate().skip(self.indexed.len()) {
            let caller = caller(BranchTarget::Ran(frame.site), frame.return_address);
            self.indexed.push((caller, self.innermost.insert(caller, place)));
        }
        self.innermost.get(&caller(*target, target.address())).copied()
    }
}
