//! Gives times and cycles to the events between two timestamps or cycle counts, in proportion to the instructions run.

use super::TraceClocks;

/// How many events wait at most, before they are given out without a timestamp to end them.
const MOST_HELD: usize = 1 << 16;

/// A queue's clocks at one event.
#[derive(Clone, Copy, Default)]
pub struct QueueReading {
    pub time: u64,
    /// All that the queue has counted so far.
    pub cycles: u64,
}

struct HeldEvent<Event> {
    /// How many instructions the queue ran before it.
    position: u64,
    reading: QueueReading,
    event: Event,
}

/// How far one clock is known.
#[derive(Default)]
struct ClockProgress {
    position: u64,
    /// How many of the held events have their value of it.
    events: usize,
}

/// Holds one queue's events until its next timestamp and its next cycle count.
pub struct Interpolator<Event> {
    clocks: TraceClocks,
    held: Vec<HeldEvent<Event>>,
    /// How many instructions the queue has run.
    position: u64,
    time: Option<u64>,
    timed: ClockProgress,
    cycles: u64,
    counted: ClockProgress,
    /// Whether the time since the last timestamp includes some in which nothing was traced.
    has_gap: bool,
    /// The position of the last pause.
    paused_at: Option<u64>,
}

impl ClockProgress {
    /// Shares `span` out among the events since the clock was last known, and gives each its share so far.
    fn advance<Event>(
        &mut self,
        held: &mut [HeldEvent<Event>],
        position: u64,
        span: u64,
        set: impl Fn(&mut QueueReading, u64),
    ) {
        let all = (position - self.position).max(1);
        for event in &mut held[self.events..] {
            let before = event.position - self.position;
            let wide = || (u128::from(span) * u128::from(before) / u128::from(all)) as u64;
            set(&mut event.reading, span.checked_mul(before).map_or_else(wide, |product| product / all));
        }
        *self = Self { position, events: held.len() };
    }
}

impl<Event> Interpolator<Event> {
    pub fn new(clocks: TraceClocks) -> Self {
        Self {
            clocks,
            held: Vec::new(),
            position: 0,
            time: None,
            timed: ClockProgress::default(),
            cycles: 0,
            counted: ClockProgress::default(),
            has_gap: false,
            paused_at: None,
        }
    }

    pub fn time(&self) -> Option<u64> {
        self.time
    }

    pub fn is_full(&self) -> bool {
        self.held.len() >= MOST_HELD
    }

    #[inline]
    pub fn run(&mut self, instructions: u64) {
        self.position += instructions;
    }

    #[inline]
    pub fn hold(&mut self, event: Event) {
        self.held.push(HeldEvent { position: self.position, reading: QueueReading::default(), event });
    }

    /// A pause can be told twice, around the timestamp at which it ends.
    pub fn note_pause(&mut self) {
        if self.paused_at != Some(self.position) {
            self.note_gap();
        }
    }

    /// The cycles since the last count are never told.
    pub fn note_gap(&mut self) {
        self.has_gap = true;
        self.paused_at = Some(self.position);
        self.spread_cycles(0);
    }

    pub fn take_timestamp(&mut self, time: u64) {
        match self.time {
            Some(start) if !self.has_gap => self.spread_time(start, time.saturating_sub(start)),
            _ => self.guess_time(Some(time)),
        }
        self.time = Some(time);
        self.has_gap = false;
    }

    /// A count that comes before any instruction after a pause is that of the pause.
    pub fn take_cycles(&mut self, cycles: u32) {
        if self.paused_at != Some(self.position) {
            self.spread_cycles(cycles.into());
        }
    }

    /// Settles all events without waiting: at a nanosecond an instruction, or faster if that would pass `limit`.
    pub fn guess(&mut self, limit: Option<u64>) {
        if self.clocks.has_time {
            self.guess_time(limit);
        }
        self.spread_cycles(0);
    }

    /// Gives out the events that have their values of all the trace's clocks.
    pub fn release(&mut self, mut take: impl FnMut(QueueReading, Event)) {
        let known = |is_traced, clock: &ClockProgress| if is_traced { clock.events } else { self.held.len() };
        let count = known(self.clocks.has_time, &self.timed).min(known(self.clocks.has_cycles, &self.counted));
        self.held.drain(..count).for_each(|held| take(held.reading, held.event));
        self.timed.events = self.timed.events.saturating_sub(count);
        self.counted.events = self.counted.events.saturating_sub(count);
    }

    fn guess_time(&mut self, limit: Option<u64>) {
        let instructions = self.position - self.timed.position;
        let start = self.time.or(limit.map(|limit| limit.saturating_sub(instructions))).unwrap_or(0);
        let span = instructions.min(limit.unwrap_or(u64::MAX).saturating_sub(start));
        self.spread_time(start, span);
        self.time = self.time.map(|_| start + span);
    }

    fn spread_time(&mut self, start: u64, span: u64) {
        self.timed.advance(&mut self.held, self.position, span, |reading, share| reading.time = start + share);
    }

    fn spread_cycles(&mut self, span: u64) {
        let start = self.cycles;
        self.counted.advance(&mut self.held, self.position, span, |reading, share| reading.cycles = start + share);
        self.cycles += span;
    }
}

#[cfg(test)]
mod tests {
    use super::{Interpolator, TraceClocks};

    /// The times of events after 0, 10 and 40 instructions, of 40 between `first` and 1400.
    fn times(first: Option<u64>, has_gap: bool) -> Vec<u64> {
        let (mut interpolator, mut times) =
            (Interpolator::new(TraceClocks { has_time: true, has_cycles: false }), Vec::new());
        if let Some(time) = first {
            interpolator.take_timestamp(time);
        }
        for instructions in [0, 10, 30] {
            interpolator.run(instructions);
            interpolator.hold(());
        }
        if has_gap {
            interpolator.note_gap();
        }
        interpolator.take_timestamp(1400);
        interpolator.release(|reading, ()| times.push(reading.time));
        times
    }

    #[test]
    fn events_are_spread_by_instructions_but_not_over_a_pause() {
        assert_eq!(times(Some(1000), false), [1000, 1100, 1400]);
        assert_eq!(times(Some(1000), true), [1000, 1010, 1040]);
        assert_eq!(times(Some(1380), true), [1380, 1385, 1400]);
        assert_eq!(times(None, false), [1360, 1370, 1400]);
    }
}
