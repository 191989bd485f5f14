//! Keeps the clocks of each track, from those of the queues that it runs on.

use super::interpolation::{Interpolator, QueueReading};
use super::{Mark, PauseCause, Reading, TimelineEntry, TraceClocks, TrackChange, TrackId};
use crate::base::RecordTime;
use crate::platform::prefetch;
use crate::queue::Chunk;

/// How far ahead the room for further entries is fetched.
const ENTRIES_AHEAD: usize = 16;

/// What happens to a track, before its time is known.
pub enum TrackStep<'p> {
    /// It starts to run. A pause ends with that, unless it has no cause.
    Resume(Option<PauseCause<'p>>),
    Stop,
    Change(TrackChange<'p>),
}

struct HeldStep<'p> {
    track: TrackId,
    instructions: u64,
    step: TrackStep<'p>,
}

struct QueueClock<'p> {
    steps: Interpolator<HeldStep<'p>>,
    /// When its latest fragment was recorded, which stands in for a first timestamp that never comes.
    recorded: RecordTime,
}

/// A track as far as it has been traced.
struct TrackPosition {
    instructions: u64,
    /// The queue that holds its latest steps.
    queue: usize,
}

/// A track as far as its steps have their times.
#[derive(Default)]
struct SettledTrack {
    reading: Reading,
    /// Its queue's cycles at the last step, unless that was a stop.
    running_at: Option<u64>,
}

#[derive(Default)]
struct SettledEntries<'p> {
    tracks: Vec<SettledTrack>,
    entries: Vec<TimelineEntry<'p>>,
}

/// Turns the steps of tracks into entries with readings, as the timestamps and cycle counts after them come.
pub struct TrackClocks<'p> {
    clocks: TraceClocks,
    queues: Vec<QueueClock<'p>>,
    tracks: Vec<TrackPosition>,
    settled: SettledEntries<'p>,
    /// The queue whose packets are being taken.
    queue: usize,
}

impl<'p> SettledEntries<'p> {
    #[inline]
    fn add(&mut self, queue: QueueReading, HeldStep { track, instructions, step }: HeldStep<'p>) {
        let SettledTrack { reading, running_at } = &mut self.tracks[track.index()];
        // A step back in time would give a call a negative length.
        let elapsed = queue.time.saturating_sub(reading.time);
        reading.instructions = instructions;
        if let Some(cycles) = running_at {
            reading.time += elapsed;
            reading.running += elapsed;
            reading.cycles += queue.cycles - *cycles;
            *cycles = queue.cycles;
        }
        let change = match step {
            TrackStep::Change(change) => change,
            TrackStep::Stop => return *running_at = None,
            TrackStep::Resume(cause) => {
                reading.time += elapsed;
                *running_at = Some(queue.cycles);
                let Some(cause) = cause else { return };
                TrackChange::Mark(Mark::Pause { cause, length: elapsed })
            }
        };
        // The buffer may have been read on another core since it was last filled.
        prefetch(&self.entries, self.entries.len() + ENTRIES_AHEAD);
        self.entries.push(TimelineEntry { track, reading: *reading, change });
    }
}

impl<'p> TrackClocks<'p> {
    pub fn new(clocks: TraceClocks) -> Self {
        Self { clocks, queues: Vec::new(), tracks: Vec::new(), settled: SettledEntries::default(), queue: 0 }
    }

    pub fn add_track(&mut self) -> TrackId {
        self.tracks.push(TrackPosition { instructions: 0, queue: self.queue });
        self.settled.tracks.push(SettledTrack::default());
        TrackId(self.tracks.len() as u32 - 1)
    }

    pub fn enter(&mut self, chunk: &Chunk) {
        self.queue = chunk.queue.index();
        let new = || QueueClock { steps: Interpolator::new(self.clocks), recorded: chunk.recorded };
        self.queues.resize_with(self.queues.len().max(self.queue + 1), new);
        self.queues[self.queue].recorded = chunk.recorded;
    }

    /// Counts instructions of the current queue, and of a track if they are one's.
    #[inline]
    pub fn run(&mut self, track: Option<TrackId>, instructions: u64) {
        self.queues[self.queue].steps.run(instructions);
        if let Some(track) = track {
            self.tracks[track.index()].instructions += instructions;
        }
    }

    #[inline]
    pub fn record(&mut self, track: TrackId, step: TrackStep<'p>) {
        if matches!(step, TrackStep::Resume(_)) {
            self.claim(track);
        }
        let TrackPosition { instructions, queue } = self.tracks[track.index()];
        let step = HeldStep { track, instructions, step };
        if !self.clocks.has_time && !self.clocks.has_cycles {
            return self.settled.add(QueueReading::default(), step);
        }
        self.queues[queue].steps.hold(step);
        if self.queues[queue].steps.is_full() {
            self.force(queue, None);
        }
    }

    pub fn take_timestamp(&mut self, time: u64) {
        if self.clocks.has_time {
            self.queues[self.queue].steps.take_timestamp(time);
            self.release(self.queue);
        }
    }

    pub fn take_cycles(&mut self, cycles: u32) {
        self.queues[self.queue].steps.take_cycles(cycles);
        self.release(self.queue);
    }

    pub fn note_pause(&mut self) {
        self.queues[self.queue].steps.note_pause();
    }

    pub fn note_gap(&mut self) {
        self.queues[self.queue].steps.note_gap();
    }

    /// Settles all that is still held.
    pub fn finish(&mut self) {
        (0..self.queues.len()).for_each(|queue| self.force(queue, None));
    }

    /// The entries that are settled, and have not been taken out.
    pub fn entries(&mut self) -> &mut Vec<TimelineEntry<'p>> {
        &mut self.settled.entries
    }

    /// Moves a track to the current queue. What it did on another must be settled first.
    fn claim(&mut self, track: TrackId) {
        let earlier = std::mem::replace(&mut self.tracks[track.index()].queue, self.queue);
        if earlier != self.queue {
            self.force(earlier, self.queues[self.queue].steps.time());
        }
    }

    fn force(&mut self, queue: usize, limit: Option<u64>) {
        let QueueClock { steps, recorded } = &mut self.queues[queue];
        steps.guess(limit.or(steps.time().is_none().then_some(recorded.0)));
        self.release(queue);
    }

    fn release(&mut self, queue: usize) {
        self.queues[queue].steps.release(|reading, step| self.settled.add(reading, step));
    }
}
