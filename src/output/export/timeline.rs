//! A row for each thread, with a slice for each time that it was in a function.

use std::io::{self, Write};

use super::interpolation::Interpolator;
use super::perfetto::{Encoder, Stamp, TrackId};
use crate::analysis::call_tree::{CallSink, Detail, PlaceId, RangeSymbols, Symbolizer};
use crate::analysis::stacks::{Frame, StackId, StackObserver};
use crate::base::{Pid, RecordTime};
use crate::code::Program;
use crate::process::{History, Thread};
use crate::queue::{Context, LossCause, Packet, QueueId, Range};

/// Perfetto drops the start of a slice within 512 others, and takes its end for that of an outer one.
/// The last level is left for marks.
const MOST_OPEN_SLICES: usize = 511;
/// How many bytes are worth a write.
const WRITE_SIZE: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Clock {
    /// Kernel time, from the trace's timestamps
    Time,
    /// The thread's own instructions, shown as a nanosecond each
    Instructions,
}

pub struct Timeline<'p> {
    history: &'p History,
    clock: Clock,
    writer: Writer<'p>,
    /// By stack.
    rows: Vec<Row>,
    queues: Vec<Queue>,
    queue: usize,
    row: usize,
    last_track: TrackId,
}

#[derive(Default)]
struct Queue {
    times: Interpolator<Event>,
    row: Option<usize>,
    /// When its latest fragment was recorded, which stands in for a first timestamp that never comes.
    recorded: RecordTime,
}

/// Its open slices are those of `callers`, and within them that of `leaf`.
#[derive(Default)]
struct Row {
    track: TrackId,
    thread: Option<Thread>,
    callers: Vec<PlaceId>,
    leaf: Option<PlaceId>,
    instructions: u64,
    /// The queue that holds its latest events.
    queue: usize,
}

struct Event {
    change: Change,
    track: TrackId,
    instructions: u64,
}

enum Change {
    Begin(PlaceId),
    End,
    Loss(LossCause),
    /// The thread ran until here.
    Stop,
}

struct Writer<'p> {
    places: Symbolizer<'p>,
    encoder: Encoder,
    tracks: Vec<Track>,
}

#[derive(Clone, Copy, Default)]
struct Track {
    /// The time of its last event.
    time: u64,
    /// Those that are too deep to be written count too.
    open_slices: usize,
}

impl Writer<'_> {
    fn write(&mut self, time: u64, Event { change, track, instructions }: Event) {
        self.tracks.resize(self.tracks.len().max(track as usize + 1), Track::default());
        let Track { time: latest, open_slices } = &mut self.tracks[track as usize];
        // Perfetto sorts by time, so a step back would tear slices apart.
        *latest = time.max(*latest);
        let stamp = Stamp { track, time: *latest, instructions };
        match change {
            Change::Begin(place) => {
                *open_slices += 1;
                if *open_slices <= MOST_OPEN_SLICES {
                    self.encoder.begin(stamp, place.index(), || self.places.all()[place.index()].function_name());
                }
            }
            Change::End => {
                if *open_slices <= MOST_OPEN_SLICES {
                    self.encoder.end(stamp);
                }
                *open_slices = open_slices.saturating_sub(1);
            }
            Change::Loss(cause) => self.encoder.instant(stamp, format!("trace lost: {cause}")),
            Change::Stop => {}
        }
    }
}

impl<'p> Timeline<'p> {
    pub fn new(program: &'p Program, clock: Clock) -> Self {
        let places = Symbolizer::new(program, Detail::Function);
        let writer = Writer { places, encoder: Encoder::default(), tracks: Vec::new() };
        let (rows, queues) = Default::default();
        Self { history: &program.history, clock, writer, rows, queues, queue: 0, row: 0, last_track: 0 }
    }

    /// Writes what is ready, if there is enough of it.
    pub fn write_some(&mut self, out: &mut impl Write) -> io::Result<()> {
        let bytes = &mut self.writer.encoder.bytes;
        if bytes.len() >= WRITE_SIZE {
            out.write_all(bytes)?;
            bytes.clear();
        }
        Ok(())
    }

    /// Ends the slices that are still open at their thread's last instruction, and writes the rest.
    pub fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        for queue in 0..self.queues.len() {
            self.queue = queue;
            self.stop();
            self.release(queue, None);
        }
        for Row { track, callers, leaf, instructions, .. } in self.rows {
            for _ in callers.into_iter().chain(leaf) {
                self.writer.write(0, Event { change: Change::End, track, instructions });
            }
        }
        out.write_all(&self.writer.encoder.bytes)
    }

    fn release(&mut self, queue: usize, limit: Option<u64>) {
        let Queue { times, recorded, .. } = &mut self.queues[queue];
        let limit = limit.or(times.time().is_none().then_some(recorded.0));
        times.guess(limit, |time, event| self.writer.write(time, event));
    }

    /// Moves a row to the current queue. What it did on another must be written first.
    fn claim(&mut self, row: usize) {
        let earlier = std::mem::replace(&mut self.rows[row].queue, self.queue);
        if earlier != self.queue {
            self.release(earlier, self.queues[self.queue].times.time());
        }
    }

    fn record(&mut self, row: usize, change: Change) {
        let Row { track, instructions, .. } = self.rows[row];
        let event = Event { change, track, instructions };
        if self.clock == Clock::Instructions {
            return self.writer.write(instructions, event);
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
            self.record(row, Change::Stop);
        }
    }

    #[inline]
    fn set_leaf(&mut self, row: usize, leaf: Option<PlaceId>) {
        let old = std::mem::replace(&mut self.rows[row].leaf, leaf);
        if old != leaf {
            old.inspect(|_| self.record(row, Change::End));
            leaf.inspect(|&place| self.record(row, Change::Begin(place)));
        }
    }

    #[inline]
    fn run(&mut self, place: PlaceId, instructions: u32) {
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
        let (encoder, name) = (&mut self.writer.encoder, self.history.name(&thread));
        if thread.tid.0 <= 0 {
            return encoder.describe_track(row.track, format!("{name} on CPU {}", cpu.0));
        }
        let pid = if thread.pid.0 > 0 { thread.pid } else { Pid(thread.tid.0) };
        if pid.0 == thread.tid.0 {
            encoder.describe_process(row.track + 1, pid, name.clone());
        }
        encoder.describe_thread(row.track, pid, thread.tid, name);
    }
}

impl<'p> StackObserver<'p> for Timeline<'p> {
    fn push(&mut self, stack: StackId, frame: &Frame<'p>) {
        let caller = self.writer.places.of_frame(frame);
        self.set_leaf(stack.index(), Some(caller));
        let row = &mut self.rows[stack.index()];
        row.callers.extend(row.leaf.take());
    }

    fn pop(&mut self, stack: StackId) {
        self.set_leaf(stack.index(), None);
        let row = &mut self.rows[stack.index()];
        row.leaf = row.callers.pop();
    }
}

impl<'p> CallSink<'p> for Timeline<'p> {
    fn queue(&mut self, queue: QueueId, recorded: RecordTime) {
        self.queue = queue.index();
        self.queues.resize_with(self.queues.len().max(self.queue + 1), Queue::default);
        self.queues[self.queue].recorded = recorded;
    }

    fn attribute(&mut self, stack: StackId, _: &Context) {
        self.row = stack.index();
        let queue = self.queue;
        self.rows.resize_with(self.rows.len().max(self.row + 1), || Row { queue, ..Row::default() });
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>) {
        match self.writer.places.of_range(range) {
            RangeSymbols::Within(place) => self.run(place, range.instructions),
            RangeSymbols::Across(span) => {
                for (place, instructions) in self.writer.places.stretches(span).collect::<Vec<_>>() {
                    self.run(place, instructions);
                }
            }
        }
    }

    fn event(&mut self, packet: &Packet) {
        match *packet {
            Packet::Timestamp(time) => {
                self.queues[self.queue].times.reach(time, |time, event| self.writer.write(time, event));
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
                self.record(self.row, Change::Loss(loss.cause));
                self.queues[self.queue].times.note_gap();
            }
            _ => {}
        }
    }
}
