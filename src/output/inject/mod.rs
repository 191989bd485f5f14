//! A perf.data file in which samples take the place of the trace.
//!
//! Workers encode the samples. One thread puts the recording's own records between them, so that a
//! reader that knows nothing of trace still gives each sample the right name and binary.

mod events;
mod features;
mod in_sequence;
mod interleaver;
mod reader_state;
mod samples;

use crate::output::Destination;
use std::io;

pub use events::InjectOptions;

use self::events::OutputEvents;
use self::in_sequence::InSequence;
use self::interleaver::Interleaver;
use self::samples::{EncodedSamples, SampleEncoder};
use super::ordered::render_batches;
use crate::code::Program;
use crate::frontend::{Batcher, SerialSampler};
use crate::input::{PerfData, Recording};
use crate::perf_data::{FileForm, PerfWriter};
use crate::queue::{ChunkSource, Merger};
use crate::workers::Workers;

/// A recording that is being rewritten.
pub struct Injection<'p> {
    recording: &'p Recording,
    perf: &'p PerfData,
    program: &'p Program,
    events: OutputEvents,
}

impl<'p> Injection<'p> {
    /// `None` unless the recording is a perf.data file.
    pub fn new(recording: &'p Recording, program: &'p Program, options: InjectOptions) -> Option<Self> {
        let perf = recording.perf.as_ref()?;
        Some(Self { recording, perf, program, events: OutputEvents::new(recording, perf, options) })
    }

    /// Calls `watch` now and then. Returns how many samples were made from the trace.
    pub fn write<S: ChunkSource>(
        &'p self,
        workers: &Workers<'p>,
        drain: &mut Merger<S>,
        mut watch: impl FnMut(&S),
        form: FileForm,
        file: &mut Destination,
    ) -> io::Result<u64> {
        let features = features::of(self.recording, self.perf, &self.events);
        let mut writer = PerfWriter::start(file, form, &self.events.list, features)?;
        let mut interleaver = Interleaver::new(self.recording, self.perf, self.program, &self.events);
        let mut samples = 0;
        let mut write = |encoded: &mut EncodedSamples<'p>| {
            samples += encoded.samples;
            interleaver.write(encoded, &mut writer).map(|()| encoded.clear())
        };
        let InjectOptions { sampling, call_chain, skip, .. } = self.events.options;
        if call_chain.is_some() || skip > 0 {
            let mut player = SerialSampler::new(self.program, sampling, call_chain.is_some());
            let mut audience =
                InSequence::new(SampleEncoder::new(&self.events), call_chain.map_or(0, usize::from), skip);
            while drain.turn(|turn| player.take_turn(turn, &mut audience)).is_some() {
                write(&mut audience.encoder.encoded)?;
                watch(drain.supply());
            }
            player.finish(&mut audience);
            write(&mut audience.encoder.encoded)?;
        } else {
            let mut batcher = Batcher::new(self.program, sampling);
            let batches = std::iter::from_fn(|| batcher.next(drain).inspect(|_| watch(drain.supply())));
            render_batches(workers, || SampleEncoder::new(&self.events), SampleEncoder::encode, batches, write)?;
        }
        interleaver.finish(&mut writer)?;
        writer.finish()?;
        Ok(samples)
    }
}
