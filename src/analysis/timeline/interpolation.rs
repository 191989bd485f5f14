//! Gives times to the events between two timestamps, in proportion to the instructions run.

/// Holds one queue's events until its next timestamp.
pub struct Interpolator<Event> {
    /// Each with the number of instructions between `time` and it.
    held: Vec<(u64, Event)>,
    instructions: u64,
    time: Option<u64>,
    /// Whether the time since the last timestamp includes some in which nothing was traced.
    has_gap: bool,
    /// Whether no instruction has run since the last pause.
    is_paused: bool,
}

impl<Event> Default for Interpolator<Event> {
    fn default() -> Self {
        Self { held: Vec::new(), instructions: 0, time: None, has_gap: false, is_paused: false }
    }
}

impl<Event> Interpolator<Event> {
    /// How many events wait at most, before they get their times without a timestamp to end them.
    const MOST_HELD: usize = 1 << 18;

    pub fn time(&self) -> Option<u64> {
        self.time
    }

    pub fn is_full(&self) -> bool {
        self.held.len() >= Self::MOST_HELD
    }

    #[inline]
    pub fn run(&mut self, instructions: u64) {
        self.instructions += instructions;
        self.is_paused = false;
    }

    pub fn hold(&mut self, event: Event) {
        self.held.push((self.instructions, event));
    }

    /// A pause can be told twice, around the timestamp at which it ends.
    pub fn note_pause(&mut self) {
        self.has_gap |= !std::mem::replace(&mut self.is_paused, true);
    }

    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    /// Takes a timestamp, and gives out the events before it.
    pub fn reach(&mut self, time: u64, take: impl FnMut(u64, Event)) {
        match self.time {
            Some(start) if !self.has_gap => self.spread(start, time.saturating_sub(start), take),
            _ => self.guess(Some(time), take),
        }
        (self.time, self.has_gap) = (Some(time), false);
    }

    /// Gives out the events at a nanosecond an instruction, or faster if that would pass `limit`.
    pub fn guess(&mut self, limit: Option<u64>, take: impl FnMut(u64, Event)) {
        let start = self.time.or(limit.map(|limit| limit.saturating_sub(self.instructions))).unwrap_or(0);
        let span = self.instructions.min(limit.unwrap_or(u64::MAX).saturating_sub(start));
        self.spread(start, span, take);
        self.time = self.time.map(|_| start + span);
    }

    fn spread(&mut self, start: u64, span: u64, mut take: impl FnMut(u64, Event)) {
        let all = u128::from(std::mem::take(&mut self.instructions).max(1));
        for (before, event) in self.held.drain(..) {
            take(start + (u128::from(span) * u128::from(before) / all) as u64, event);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Interpolator;

    /// The times of events after 0, 10 and 40 instructions, of 40 between `first` and 1400.
    fn times(first: Option<u64>, has_gap: bool) -> Vec<u64> {
        let (mut interpolator, mut times) = (Interpolator::default(), Vec::new());
        first.inspect(|&time| interpolator.reach(time, |_, ()| {}));
        for instructions in [0, 10, 30] {
            interpolator.run(instructions);
            interpolator.hold(());
        }
        if has_gap {
            interpolator.note_gap();
        }
        interpolator.reach(1400, |time, ()| times.push(time));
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
