//! The calls that are open on one track, and how they lie among the frames of its stack.
//!
//! A frame can have several calls above it. A function that jumps to another, as in a tail call, has not returned until
//! that one has.
//!
//! ```text
//! calls    main │ handle  send@plt  send │ write
//! frames        0                        1
//! ```

use super::clocks::{TrackClocks, TrackStep};
use super::{CallKind, CallStart, TrackChange, TrackId};
use crate::analysis::call_tree::PlaceId;
use crate::base::{Address, ExceptionLevel};

/// A further jump takes the place of the last, so that an interpreter's endless tail calls do not nest.
const MOST_JUMPS: usize = 8;

/// What is kept of a frame.
#[derive(Clone, Copy)]
pub struct OpenFrame {
    /// `None` for an exception or a signal.
    pub return_address: Option<Address>,
    /// The caller's level.
    pub level: ExceptionLevel,
}

/// A track's open calls. Each change to them is recorded on the track.
pub struct OpenCalls {
    pub track: TrackId,
    calls: Vec<(PlaceId, CallKind)>,
    /// Each with the number of calls under it.
    frames: Vec<(OpenFrame, usize)>,
}

impl OpenCalls {
    pub fn new(track: TrackId) -> Self {
        Self { track, calls: Vec::new(), frames: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn frames(&self) -> impl DoubleEndedIterator<Item = OpenFrame> + ExactSizeIterator {
        self.frames.iter().map(|&(frame, _)| frame)
    }

    /// How many calls lie under the innermost frame.
    #[inline]
    fn callers(&self) -> usize {
        self.frames.last().map_or(0, |&(_, callers)| callers)
    }

    /// How many calls there are without the inlined ones that are running.
    #[inline]
    fn without_inlined(&self) -> usize {
        let innermost = self.calls[self.callers()..].iter().rev();
        self.calls.len() - innermost.take_while(|&&(_, kind)| kind == CallKind::Inlined).count()
    }

    /// The function that was called last, or the one that it jumped to. `None` straight after a frame is pushed.
    #[inline]
    pub fn running(&self) -> Option<PlaceId> {
        self.calls[self.callers()..self.without_inlined()].last().map(|&(function, _)| function)
    }

    #[inline]
    pub fn begin<'p>(&mut self, start: CallStart<'p>, clocks: &mut TrackClocks<'p>) {
        self.calls.push((start.function, start.kind));
        clocks.record(self.track, TrackStep::Change(TrackChange::Begin(start)));
    }

    /// Says which inlined functions the running one is in, outermost first.
    pub fn set_inlined(&mut self, functions: &[PlaceId], clocks: &mut TrackClocks<'_>) {
        let outer = self.without_inlined();
        let kept = self.calls[outer..].iter().zip(functions).take_while(|((open, _), new)| open == *new).count();
        self.end_down_to(outer + kept, true, clocks);
        for &function in &functions[kept..] {
            self.begin(CallStart { function, site: None, is_seen: true, kind: CallKind::Inlined }, clocks);
        }
    }

    /// Goes from the running function to another, with no call or return.
    pub fn jump(&mut self, function: PlaceId, is_entry: bool, clocks: &mut TrackClocks<'_>) {
        self.end_down_to(self.without_inlined(), true, clocks);
        let callers = self.callers();
        let is_open = self.calls[callers..].iter().rposition(|&(open, _)| open == function);
        match is_open {
            Some(place) if !is_entry => return self.end_down_to(callers + place + 1, true, clocks),
            None if !is_entry && self.frames.is_empty() => {
                // The outermost function has returned to a caller that was never seen.
                self.end_down_to(0, true, clocks);
                return self.begin(CallStart { function, site: None, is_seen: false, kind: CallKind::Call }, clocks);
            }
            _ => self.end_down_to(callers + MOST_JUMPS, true, clocks),
        }
        self.begin(CallStart { function, site: None, is_seen: true, kind: CallKind::Jump }, clocks);
    }

    #[inline]
    pub fn push(&mut self, frame: OpenFrame) {
        self.frames.push((frame, self.calls.len()));
    }

    #[inline]
    pub fn pop(&mut self, clocks: &mut TrackClocks<'_>) {
        self.end_innermost(true, clocks);
        self.frames.pop();
    }

    /// Ends the calls above the innermost frame, which stays.
    #[inline]
    pub fn end_innermost(&mut self, is_seen: bool, clocks: &mut TrackClocks<'_>) {
        self.end_down_to(self.callers(), is_seen, clocks);
    }

    /// Leaves so many frames, and the function that made the next.
    pub fn truncate(&mut self, depth: usize, is_seen: bool, clocks: &mut TrackClocks<'_>) {
        if let Some(&(_, callers)) = self.frames.get(depth) {
            self.end_down_to(callers, is_seen, clocks);
            self.frames.truncate(depth);
        }
    }

    /// Ends all calls, as ones whose ends are not seen.
    pub fn cut(&mut self, clocks: &mut TrackClocks<'_>) {
        self.frames.clear();
        self.end_down_to(0, false, clocks);
    }

    #[inline]
    fn end_down_to(&mut self, calls: usize, is_seen: bool, clocks: &mut TrackClocks<'_>) {
        while self.calls.len() > calls {
            self.calls.pop();
            clocks.record(self.track, TrackStep::Change(TrackChange::End { is_seen }));
        }
    }
}
