//! A row for each thread, with a slice for each time that it was in a function.

mod interpolation;

use self::interpolation::Interpolator;
use crate::analysis::call_tree::{Place, PlaceDetail, PlaceId, RangeSymbols, Symbolizer};
use crate::analysis::stacks::{FlowObserver, Frame, StackId};
use crate::base::{Pid, RecordTime, Tid};
use crate::code::Program;
use crate::process::{History, Thread};
use crate::queue::{Chunk, Context, LossCause, Packet, Range};

/// What the time axis of a timeline measures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeAxis {
    /// Kernel time, from the trace's timestamps.
    Time,
    /// The thread's own instructions, shown as a nanosecond each.
    Instructions,
}

/// Identifies a row of the timeline. It is never 0.
pub type TrackId = u64;

/// One step in drawing a timeline. A track is described before its first change.
pub enum TimelineEntry {
    /// A track that is no thread's, such as an idle CPU's.
    Track {
        track: TrackId,
        name: String,
    },
    Process {
        track: TrackId,
        pid: Pid,
        name: String,
    },
    Thread {
        track: TrackId,
        pid: Pid,
        tid: Tid,
        name: String,
    },
    /// Times never go back on a track.
    Change {
        time: u64,
        event: TrackChange,
    },
}

/// Turns the flow of execution into the entries of a timeline, as they become known.
pub struct Timeline<'p> {
    history: &'p History,
    axis: TimeAxis,
    symbolizer: Symbolizer<'p>,
    ready: ReadyEntries,
    /// By stack.
    rows: Vec<ThreadRow>,
    queues: Vec<QueueClock>,
    queue: usize,
    row: usize,
    last_track: TrackId,
    has_run: bool,
}

#[derive(Default)]
struct QueueClock {
    times: Interpolator<TrackChange>,
    row: Option<usize>,
    /// When its latest fragment was recorded, which stands in for a first timestamp that never comes.
    recorded: RecordTime,
}

/// Its open slices are those of `callers`, and within them that of `leaf`.
#[derive(Default)]
struct ThreadRow {
    track: TrackId,
    thread: Option<Thread>,
    callers: Vec<PlaceId>,
    leaf: Option<PlaceId>,
    instructions: u64,
    /// The queue that holds its latest events.
    queue: usize,
}

/// What happened on a track.
pub struct TrackChange {
    pub change: SliceChange,
    pub track: TrackId,
    /// How many instructions the thread has run.
    pub instructions: u64,
}

/// What starts or ends at one point of a track.
pub enum SliceChange {
    Begin(PlaceId),
    End,
    Loss(LossCause),
    /// The thread ran until here.
    Stop,
}

/// The entries whose times are settled.
#[derive(Default)]
struct ReadyEntries {
    entries: Vec<TimelineEntry>,
    /// For each track, the time of its last change.
    latest: Vec<u64>,
}

impl ReadyEntries {
    fn add(&mut self, time: u64, event: TrackChange) {
        self.latest.resize(self.latest.len().max(event.track as usize + 1), 0);
        // A viewer sorts by time, so a step back would tear slices apart.
        let latest = &mut self.latest[event.track as usize];
        *latest = time.max(*latest);
        self.entries.push(TimelineEntry::Change { time: *latest, event });
    }
}

impl<'p> Timeline<'p> {
    pub fn new(program: &'p Program, axis: TimeAxis) -> Self {
        let symbolizer = Symbolizer::new(program, PlaceDetail::Function);
        let (ready, rows, queues) = Default::default();
        Self {
            history: &program.history,
            axis,
            symbolizer,
            ready,
            rows,
            queues,
            queue: 0,
            row: 0,
            last_track: 0,
            has_run: false,
        }
    }

    /// Gives out the entries that are ready, with the places that they name. None is until something has run.
    pub fn take_entries(&mut self) -> (impl Iterator<Item = TimelineEntry>, &[Place<'p>]) {
        let count = if self.has_run { self.ready.entries.len() } else { 0 };
        (self.ready.entries.drain(..count), self.symbolizer.all())
    }

    /// Ends the slices that are still open at their thread's last instruction, which makes all entries ready.
    pub fn finish(&mut self) {
        for queue in 0..self.queues.len() {
            self.queue = queue;
            self.stop();
            self.release(queue, None);
        }
        for ThreadRow { track, callers, leaf, instructions, .. } in std::mem::take(&mut self.rows) {
            for _ in callers.into_iter().chain(leaf) {
                self.ready.add(0, TrackChange { change: SliceChange::End, track, instructions });
            }
        }
    }

    fn release(&mut self, queue: usize, limit: Option<u64>) {
        let QueueClock { times, recorded, .. } = &mut self.queues[queue];
        let limit = limit.or(times.time().is_none().then_some(recorded.0));
        times.guess(limit, |time, event| self.ready.add(time, event));
    }

    /// Moves a row to the current queue. What it did on another must be written first.
    fn claim(&mut self, row: usize) {
        let earlier = std::mem::replace(&mut self.rows[row].queue, self.queue);
        if earlier != self.queue {
            self.release(earlier, self.queues[self.queue].times.time());
        }
    }

    fn record(&mut self, row: usize, change: SliceChange) {
        let ThreadRow { track, instructions, .. } = self.rows[row];
        let event = TrackChange { change, track, instructions };
        if self.axis == TimeAxis::Instructions {
            return self.ready.add(instructions, event);
        }
        self.claim(row);
        self.queues[self.queue].times.hold(event);
        if self.queues[self.queue].times.is_full() {
            self.release(self.queue, None);
        }
    }

    /// Notes how far the queue's thread has got, unless it has gone on elsewhere since.
    fn stop(&mut self) {
        if let Some(row) = self.queues[self.queue].row.take().filter(|&row| self.rows[row].queue == self.queue) {
            self.record(row, SliceChange::Stop);
        }
    }

    #[inline]
    fn set_leaf(&mut self, row: usize, leaf: Option<PlaceId>) {
        let old = std::mem::replace(&mut self.rows[row].leaf, leaf);
        if old == leaf {
            return;
        }
        if old.is_some() {
            self.record(row, SliceChange::End);
        }
        if let Some(place) = leaf {
            self.record(row, SliceChange::Begin(place));
        }
    }

    #[inline]
    fn run(&mut self, place: PlaceId, instructions: u32) {
        self.has_run = true;
        self.claim(self.row);
        self.set_leaf(self.row, Some(place));
        self.rows[self.row].instructions += u64::from(instructions);
        let queue = &mut self.queues[self.queue];
        queue.times.run(instructions.into());
        queue.row = Some(self.row);
    }

    /// Names the current row, after giving it a new track if its thread is another process's.
    fn introduce(&mut self, Context { thread, cpu, .. }: Context) {
        let old = self.rows[self.row].thread.replace(thread);
        if old.is_none_or(|old| old.process != thread.process) {
            self.set_leaf(self.row, None);
        }
        let row = &mut self.rows[self.row];
        if old.is_none_or(|old| old.process != thread.process && old.pid != thread.pid) {
            // The next number is for the process.
            self.last_track += 2;
            row.track = self.last_track - 1;
        }
        let (track, tid, name) = (row.track, thread.tid, self.history.name(&thread));
        let entries = &mut self.ready.entries;
        if tid.0 <= 0 {
            return entries.push(TimelineEntry::Track { track, name: format!("{name} on CPU {}", cpu.0) });
        }
        let pid = if thread.pid.0 > 0 { thread.pid } else { Pid(tid.0) };
        if pid.0 == tid.0 {
            entries.push(TimelineEntry::Process { track: track + 1, pid, name: name.clone() });
        }
        entries.push(TimelineEntry::Thread { track, pid, tid, name });
    }
}

impl<'p> FlowObserver<'p> for Timeline<'p> {
    fn push(&mut self, stack: StackId, frame: &Frame<'p>) {
        let caller = self.symbolizer.of_frame(frame);
        self.set_leaf(stack.index(), Some(caller));
        let row = &mut self.rows[stack.index()];
        row.callers.extend(row.leaf.take());
    }

    fn pop(&mut self, stack: StackId) {
        self.set_leaf(stack.index(), None);
        let row = &mut self.rows[stack.index()];
        row.leaf = row.callers.pop();
    }

    fn chunk(&mut self, chunk: &Chunk) {
        self.queue = chunk.queue.index();
        self.queues.resize_with(self.queues.len().max(self.queue + 1), QueueClock::default);
        self.queues[self.queue].recorded = chunk.recorded;
    }

    fn attribute(&mut self, stack: StackId, _: &Context) {
        self.row = stack.index();
        let queue = self.queue;
        self.rows.resize_with(self.rows.len().max(self.row + 1), || ThreadRow { queue, ..ThreadRow::default() });
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>, _: &[Frame<'p>]) {
        match self.symbolizer.of_range(range) {
            RangeSymbols::Within(place) => self.run(place, range.instructions),
            RangeSymbols::Across(span) => {
                for (place, instructions) in self.symbolizer.stretches(span).collect::<Vec<_>>() {
                    self.run(place, instructions);
                }
            }
        }
    }

    fn filtered_range(&mut self, range: &Range<'p>) {
        self.set_leaf(self.row, None);
        self.rows[self.row].instructions += u64::from(range.instructions);
        self.queues[self.queue].times.run(range.instructions.into());
    }

    fn event(&mut self, packet: &Packet) {
        match *packet {
            Packet::Timestamp(time) => {
                self.queues[self.queue].times.reach(time, |time, event| self.ready.add(time, event));
            }
            Packet::Context(context) => {
                self.stop();
                if self.rows[self.row].thread != Some(context.thread) {
                    self.introduce(context);
                }
            }
            Packet::Pause => {
                self.stop();
                self.queues[self.queue].times.note_pause();
            }
            Packet::Loss(loss) => {
                self.set_leaf(self.row, None);
                self.record(self.row, SliceChange::Loss(loss.cause));
                self.queues[self.queue].times.note_gap();
            }
            _ => {}
        }
    }
}
