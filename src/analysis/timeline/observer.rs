//! What each step of the execution does to a timeline.

use super::open_calls::OpenFrame;
use super::row::FrameMatch;
use super::{Mark, PauseCause, Timeline};
use crate::analysis::call_tree::RangeSymbols;
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, FrameKind, StackBreak, StackId, SuspensionId};
use crate::analysis::taken_exception::TakenException;
use crate::code::Location;
use crate::queue::{Chunk, Context, Packet, Range};

impl<'p> FlowObserver<'p> for Timeline<'p> {
    fn chunk(&mut self, chunk: &Chunk) {
        self.count_instructions();
        self.queue = chunk.queue.index();
        self.last_rows.resize(self.last_rows.len().max(self.queue + 1), None);
        self.clocks.enter(chunk);
    }

    fn attribute(&mut self, stack: StackId, context: &Context) {
        self.count_instructions();
        self.row = stack.index();
        self.introduce(*context);
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>, _: &[Frame<'p>]) {
        match self.symbolizer.of_range(range) {
            RangeSymbols::Within(function) if self.running == Some(function) => {}
            RangeSymbols::Within(function) => self.run_in(function, range.first()),
            RangeSymbols::Across(span) => return self.run_across(range, span),
        }
        self.uncounted += u64::from(range.instructions);
    }

    fn filtered_range(&mut self, range: &Range<'p>) {
        self.count_instructions();
        let row = &mut self.rows[self.row];
        // Code that is left out still runs within the calls that are shown.
        let is_within_call = self.filters_code && !row.calls.is_empty();
        if is_within_call {
            self.resume_row(self.row);
        } else {
            row.stop(None, &mut self.clocks);
        }
        self.clocks.run(is_within_call.then(|| self.rows[self.row].calls.track), range.instructions.into());
    }

    fn event(&mut self, packet: &Packet) {
        // Timestamps are frequent, and the function that runs stays the same.
        let running = self.running;
        self.count_instructions();
        match *packet {
            Packet::Timestamp(time) => {
                self.clocks.take_timestamp(time);
                self.running = running;
            }
            Packet::Cycles(cycles) => {
                self.clocks.take_cycles(cycles);
                self.running = running;
            }
            Packet::Context(_) if self.last_rows[self.queue] != Some(self.row) => {
                self.stop_queue(PauseCause::OtherThread)
            }
            Packet::Pause => {
                self.stop_queue(PauseCause::NotTraced);
                self.clocks.note_pause();
            }
            Packet::Exception(exception) => {
                let Some(row) = self.rows.get_mut(self.row).filter(|row| !row.calls.is_empty()) else { return };
                // An exception can come as soon as the thread is back from the last.
                if row.exception.is_some() {
                    self.resume_row(self.row);
                }
                let row = &mut self.rows[self.row];
                row.exception = Some(TakenException::new(self.recording, row.context.cpu, exception));
            }
            Packet::Loss(loss) => {
                if self.rows.get(self.row).is_some_and(|row| !row.is_lost) {
                    self.resume_row(self.row);
                    let row = &mut self.rows[self.row];
                    row.mark(Mark::Loss(loss.cause), &mut self.clocks);
                    row.stop(None, &mut self.clocks);
                    row.is_lost = true;
                }
                self.clocks.note_gap();
            }
            _ => {}
        }
    }

    #[inline]
    fn push(&mut self, stack: StackId, frame: &Frame<'p>) {
        let is_handler = frame.kind != FrameKind::Call && self.rows[stack.index()].exception.is_some();
        self.push_unseen(stack, frame);
        self.rows[stack.index()].is_call_seen = is_handler;
    }

    #[inline]
    fn push_unseen(&mut self, stack: StackId, frame: &Frame<'p>) {
        self.count_instructions();
        if self.rows[stack.index()].has_left_stack {
            self.resume_unidentified(stack.index());
        }
        self.resume_row(stack.index());
        let is_call = frame.kind == FrameKind::Call;
        let open = OpenFrame { return_address: is_call.then_some(frame.return_address), level: frame.level };
        let row = &mut self.rows[stack.index()];
        row.depth += 1;
        if row.restore(open, &mut self.clocks) {
            return;
        }
        let caller = self.symbolizer.of_frame(frame);
        let interrupted = || {
            let loaded_image = frame.return_mapping.map(|mapping| &**self.program.loaded_image(mapping));
            Location { address: frame.return_address, loaded_image }
        };
        self.go_to(stack.index(), caller, if is_call { frame.site.into() } else { interrupted() });
        let row = &mut self.rows[stack.index()];
        row.calls.push(open);
        row.site = is_call.then(|| frame.site.into());
        row.is_call_seen = false;
    }

    #[inline]
    fn pop(&mut self, stack: StackId) {
        self.count_instructions();
        let row = &mut self.rows[stack.index()];
        if row.forgotten_frames > 0 {
            row.forgotten_frames -= 1;
            return;
        }
        if matches!(row.frame_match, FrameMatch::Restoring(_)) {
            row.finish_restoring(row.level, &mut self.clocks);
        }
        row.depth = row.depth.saturating_sub(1);
        row.calls.pop(&mut self.clocks);
        row.site = None;
    }

    fn forget(&mut self, stack: StackId, cause: StackBreak) {
        self.count_instructions();
        let Some(row) = self.rows.get_mut(stack.index()) else { return };
        row.forgotten_frames += std::mem::take(&mut row.depth);
        row.site = None;
        row.is_call_seen = false;
        match cause {
            StackBreak::Switch(suspension) => self.suspend(stack.index(), suspension),
            StackBreak::GapInKernel => row.cut_kernel(&mut self.clocks),
            _ => row.cut(&mut self.clocks),
        }
    }

    fn resume(&mut self, stack: StackId, suspension: SuspensionId) {
        self.count_instructions();
        let Some(calls) = self.suspended.remove(&suspension) else { return };
        let row = &mut self.rows[stack.index()];
        row.cut(&mut self.clocks);
        row.stop(None, &mut self.clocks);
        row.frame_match = FrameMatch::Restoring(0);
        let track = calls.track;
        row.move_to(calls, Some(PauseCause::OtherCoroutine));
        // A shared track that another thread takes up is no longer its first thread's to fill.
        let is_shared = self.names.track(track).coroutine.is_some_and(|coroutine| coroutine.number == 0);
        if is_shared && row.shared_track != Some(track) {
            self.rows.iter_mut().for_each(|row| _ = row.shared_track.take_if(|shared| *shared == track));
        }
    }

    #[inline]
    fn call(&mut self, stack: StackId, _: &BranchTarget<'p>) {
        self.rows[stack.index()].is_call_seen = true;
    }

    fn call_from_untraced(&mut self, stack: StackId, _: &BranchTarget<'p>) {
        self.count_instructions();
        let row = &mut self.rows[stack.index()];
        row.calls.end_innermost(true, &mut self.clocks);
        row.site = None;
        row.is_call_seen = true;
    }
}
