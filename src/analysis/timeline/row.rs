//! What a timeline keeps of one thread: whether it runs, and which of its calls are open.

use super::clocks::{TrackClocks, TrackStep};
use super::open_calls::{OpenCalls, OpenFrame};
use super::{Mark, PauseCause, TrackChange, TrackId};
use crate::analysis::stacks::SuspensionId;
use crate::analysis::taken_exception::TakenException;
use crate::base::{ExceptionClass, ExceptionLevel};
use crate::code::Location;
use crate::queue::Context;

/// Whether a track is running.
#[derive(Clone, Copy)]
pub enum Activity<'p> {
    /// It runs on this queue.
    Running(usize),
    /// The cause is `None` before it first runs, and after a loss.
    Stopped(Option<PauseCause<'p>>),
}

/// How the open calls stand to the frames that the stack has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameMatch {
    Same,
    /// The stack is being given its frames again, and has so many of them.
    Restoring(usize),
    /// The stack has only frames of the kernel. The user's calls wait under them.
    KernelOnly,
}

/// A thread, or a CPU that runs none, with the track that it is on.
pub struct ThreadRow<'p> {
    pub context: Context,
    pub calls: OpenCalls,
    pub activity: Activity<'p>,
    pub frame_match: FrameMatch,
    /// How many frames the stack has.
    pub depth: usize,
    /// How many of the pops to come only clear a stack that was forgotten, and so are no returns.
    pub forgotten_frames: usize,
    /// The exception that was taken since the last range.
    pub exception: Option<TakenException<'p>>,
    /// The call instruction of the innermost frame, until its callee has begun.
    pub site: Option<Location<'p>>,
    /// Whether the trace shows how the next call to begin was made.
    pub is_call_seen: bool,
    /// The level of its last range.
    pub level: ExceptionLevel,
    /// Whether a loss has been marked since its last range.
    pub is_lost: bool,
    /// The track of its first stack, and how many further ones it has had.
    pub own_track: TrackId,
    pub coroutines: u32,
    /// The track for the stacks that it resumes without the trace saying which they are, and its last suspension.
    pub shared_track: Option<TrackId>,
    pub shared_suspension: Option<SuspensionId>,
    /// Whether it has left its calls with a suspended stack, and needs others before it goes on.
    pub has_left_stack: bool,
}

impl<'p> ThreadRow<'p> {
    pub fn new(context: Context, track: TrackId) -> Self {
        Self {
            context,
            calls: OpenCalls::new(track),
            activity: Activity::Stopped(None),
            frame_match: FrameMatch::Same,
            depth: 0,
            forgotten_frames: 0,
            exception: None,
            site: None,
            is_call_seen: false,
            level: context.level,
            is_lost: false,
            own_track: track,
            coroutines: 0,
            shared_track: None,
            shared_suspension: None,
            has_left_stack: false,
        }
    }

    /// Makes sure that it runs on a queue. An exception that made no pause is marked.
    #[inline]
    pub fn resume(&mut self, queue: usize, clocks: &mut TrackClocks<'p>) {
        if matches!(self.activity, Activity::Running(other) if other != queue) {
            self.stop(Some(PauseCause::NotTraced), clocks);
        }
        if let Activity::Stopped(cause) = self.activity {
            let cause = cause.map(|cause| self.exception.take().map_or(cause, PauseCause::Exception));
            clocks.record(self.calls.track, TrackStep::Resume(cause));
            self.activity = Activity::Running(queue);
        }
        self.mark_exception(clocks);
    }

    /// Takes up the calls of another track, which has been stopped.
    pub fn move_to(&mut self, calls: OpenCalls, cause: Option<PauseCause<'p>>) {
        self.calls = calls;
        self.activity = Activity::Stopped(cause);
        self.has_left_stack = false;
    }

    pub fn stop(&mut self, cause: Option<PauseCause<'p>>, clocks: &mut TrackClocks<'p>) {
        if matches!(self.activity, Activity::Running(_)) {
            clocks.record(self.calls.track, TrackStep::Stop);
            self.activity = Activity::Stopped(cause);
        }
    }

    #[inline]
    pub fn mark_exception(&mut self, clocks: &mut TrackClocks<'p>) {
        if let Some(exception) = self.exception.take() {
            self.mark(Mark::Exception(exception), clocks);
        }
    }

    pub fn mark(&self, mark: Mark<'p>, clocks: &mut TrackClocks<'p>) {
        clocks.record(self.calls.track, TrackStep::Change(TrackChange::Mark(mark)));
    }

    /// Ends all calls, as ones whose ends are not seen.
    pub fn cut(&mut self, clocks: &mut TrackClocks<'p>) {
        // An interrupt is only what trace happens to stop at.
        self.exception.take_if(|exception| exception.class == ExceptionClass::Interrupt && !exception.is_fault());
        self.mark_exception(clocks);
        self.calls.cut(clocks);
        self.frame_match = FrameMatch::Same;
    }

    /// Ends the kernel's calls, and keeps the user's for when the thread returns to them.
    pub fn cut_kernel(&mut self, clocks: &mut TrackClocks<'p>) {
        self.mark_exception(clocks);
        let entry = OpenFrame { return_address: None, level: ExceptionLevel::El0 };
        let innermost_of_user = self.calls.frames().rposition(|frame| frame.level == entry.level);
        match innermost_of_user {
            _ if self.level == entry.level
                && self.calls.running().is_some()
                && self.frame_match == FrameMatch::Same =>
            {
                self.calls.push(entry);
            }
            Some(place) => {
                self.calls.truncate(place + 1, false, clocks);
                self.calls.end_innermost(false, clocks);
            }
            None => return self.cut(clocks),
        }
        self.frame_match = FrameMatch::KernelOnly;
    }

    /// Takes a frame of a stack that is being restored. Tells whether it is open already.
    pub fn restore(&mut self, frame: OpenFrame, clocks: &mut TrackClocks<'p>) -> bool {
        if self.frame_match == FrameMatch::KernelOnly && frame.level == ExceptionLevel::El0 {
            self.frame_match = FrameMatch::Restoring(0);
        }
        let FrameMatch::Restoring(count) = self.frame_match else { return false };
        let is_open = self.calls.frames().nth(count).is_some_and(|open| open.return_address == frame.return_address);
        if is_open {
            self.frame_match = FrameMatch::Restoring(count + 1);
        } else {
            self.finish_restoring(frame.level, clocks);
        }
        is_open
    }

    /// Ends the calls that the stack has not been given again, now that it goes on at a level.
    #[inline]
    pub fn finish_restoring(&mut self, level: ExceptionLevel, clocks: &mut TrackClocks<'p>) {
        let count = match self.frame_match {
            FrameMatch::Restoring(count) => count,
            FrameMatch::KernelOnly if level == ExceptionLevel::El0 => 0,
            _ => return,
        };
        // A stack is resumed by a return from the function that left it, or from the exception.
        let has_returned = self.calls.frames().len() <= count + 1;
        self.calls.truncate(count, has_returned, clocks);
        self.frame_match = FrameMatch::Same;
    }
}
